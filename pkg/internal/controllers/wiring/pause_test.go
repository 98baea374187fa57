package wiring_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
)

var _ = Describe("a pause", func() {
	It("rolls back the move in flight, and stops even a forced expiry, until it ends", func() {
		createClass()
		pool := createPool(func(pool *karpv1.NodePool) { pool.Spec.Template.Spec.ExpireAfter = "1h" })
		start()
		claim, node, pods := poolNode("a")
		edit(pool, func() { pool.Spec.Template.Labels["team"] = "api" })
		replacement := awaitReplacement()

		settings.PauseDisruption = true
		start()
		Eventually(messages(node, "DisruptionRolledBack")).Should(ConsistOf(ContainSubstring("PAUSE_DISRUPTION")))
		Expect(get(claim)).To(beUnmarked())
		Expect(get(node)).NotTo(haveTaint(karpv1.DisruptedTaintKey))
		Eventually(current(replacement)).Should(Or(BeNil(), beTerminating()))
		Eventually(messages(node, "DisruptionBlocked")).Should(ContainElement(ContainSubstring("PAUSE_DISRUPTION=false")))

		pass(3 * time.Hour)
		edit(pool, func() { pool.Spec.Weight = new(int32(1)) })
		stepFor(time.Minute)
		Expect(get(claim)).To(beUnmarked())
		Expect(evicted(pods...)()).To(BeEmpty())

		settings.PauseDisruption = false
		start()
		Eventually(current(claim)).Should(Or(beTerminating(), WithTransform(annotations.HasMove, BeTrue())))
	})

	It("of adopted nodes lets them expire", func() {
		createClass()
		pool := createPool(func(pool *karpv1.NodePool) { pool.Spec.Template.Spec.ExpireAfter = "3m" })
		start()
		claim, node, _ := poolNode("a")
		edit(claim, func() { claim.Annotations[karpv1.NodePoolHashVersionAnnotationKey] = "v3" })
		Eventually(current(claim)).Should(HaveField("Annotations", HaveKey(stowage.AdoptedAnnotation)))
		stepFor(10 * time.Second)
		Eventually(messages(node, "DisruptionBlocked")).Should(ContainElement(ContainSubstring("DISRUPT_ADOPTED_NODES=true")))

		pass(4 * time.Minute)
		edit(pool, func() { pool.Spec.Weight = new(int32(1)) })
		awaitReplacement()
		stepFor(time.Minute)
		Expect(get(claim)).To(haveCondition(karpv1.ConditionDisruptionReason, "True", "Expired"))
	})
})
