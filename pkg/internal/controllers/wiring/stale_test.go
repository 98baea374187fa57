package wiring_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
)

var _ = Describe("with a stale cache", func() {
	var pool *karpv1.NodePool
	BeforeEach(func() {
		createClass()
		pool = createPool()
		start()
	})
	drift := func() { edit(pool, func() { pool.Spec.Template.Labels["team"] = "api" }) }

	It("a move evicts no pod that has gained do-not-disrupt unseen", func() {
		_, _, pods := poolNode("a", "b")
		guard(2)
		drift()
		replacement := awaitReplacement()
		network.laggingPods.Store(true)
		edit(pods[0], func() { doNotDisrupt(pods[0]) })
		boot(replacement)
		Eventually(evicted(pods[1])).Should(HaveLen(1))
		stepFor(10 * time.Second)
		Expect(evicted(pods[0])()).To(BeEmpty())
	})

	It("a drain evicts no such pod either", func() {
		claim, node, pods := poolNode("a")
		awaitPlan()
		network.laggingPods.Store(true)
		edit(pods[0], func() { doNotDisrupt(pods[0]) })
		// The drain does not wait longer than this for a new node.
		pass(11 * time.Minute)
		beginDrain(claim)
		Eventually(messages(node, "FailedDraining")).Should(ContainElement(ContainSubstring("do-not-disrupt")))
		Expect(evicted(pods...)()).To(BeEmpty())
	})

	It("the node of a claim that has been deleted is not initialised", func() {
		awaitPlan()
		claim := createClaim()
		node := join(claim)
		Eventually(current(claim)).Should(HaveField("Annotations", Not(HaveKey(stowage.LaunchTokenAnnotation))))
		awaitPlan()
		network.lagging.Store(true)
		Expect(api.Delete(ctx, claim)).To(Succeed())
		setReady(node, corev1.ConditionTrue)
		reconcileNow(claim)
		Expect(get(node)).NotTo(HaveField("Labels", HaveKey(karpv1.InitializedLabelKey)))
	})

	It("a roll-back removes a taint that the cache has yet to show", func() {
		claim, node, _ := poolNode("a")
		network.laggingNodes.Store(true)
		drift()
		replacement := awaitReplacement()
		Expect(get(node)).To(haveTaint(karpv1.DisruptedTaintKey))
		Expect(api.Delete(ctx, replacement)).To(Succeed())
		Eventually(current(claim)).Should(beUnmarked())
		Expect(get(node)).NotTo(haveTaint(karpv1.DisruptedTaintKey))
	})
})

var _ = Describe("a move that is undone", func() {
	It("leaves a replacement that is initialised to consolidation and its budget", func() {
		createClass()
		pool := createPool(func(pool *karpv1.NodePool) { pool.Spec.Disruption.ConsolidateAfter = "1h" })
		start()
		claim, _, pods := poolNode("a")
		pdb := guard(1)
		edit(pool, func() { pool.Spec.Template.Labels["team"] = "api" })
		replacement := awaitReplacement()
		allow(pdb, 0)
		boot(replacement)
		edit(pods[0], func() { doNotDisrupt(pods[0]) })
		Eventually(current(claim)).Should(beUnmarked())
		Eventually(current(replacement)).Should(And(beIntact(), WithTransform(annotations.HeldFor, BeEmpty())))
		Expect(lo.CountBy(claims(), annotations.HasMove)).To(BeZero())
	})
})
