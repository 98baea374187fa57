package wiring_test

import (
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/cloud"
	"github.com/stowage-sh/stowage/pkg/internal/executor"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/drain"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/nomination"
)

func replica(pod *corev1.Pod) {
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "web", UID: "web", Controller: new(true)}}
}

// poolNode has the pool launch a node, which is then open and runs these replicas.
func poolNode(names ...string) (*karpv1.NodeClaim, *corev1.Node, []*corev1.Pod) {
	GinkgoHelper()
	before := len(claims())
	seed := unschedulable(fmt.Sprint("seed-", before), "4")
	claim, _ := lo.Find(awaitClaims(before+1), annotations.HasPods)
	node := boot(claim)
	pods := lo.Map(names, func(name string, _ int) *corev1.Pod { return running(name, node, replica) })
	forceDelete(seed)
	Eventually(current(claim)).Should(WithTransform(annotations.HasPods, BeFalse()))
	return claim, node, pods
}

func awaitReplacement() *karpv1.NodeClaim {
	GinkgoHelper()
	held := func() []*karpv1.NodeClaim {
		return lo.Filter(claims(), func(claim *karpv1.NodeClaim, _ int) bool { return annotations.HeldFor(claim) != "" })
	}
	Eventually(held).Should(HaveLen(1))
	return held()[0]
}

// allow plays the controller of PDBs.
func allow(pdb *policyv1.PodDisruptionBudget, disruptions int32) {
	GinkgoHelper()
	editStatus(pdb, func() {
		pdb.Status = policyv1.PodDisruptionBudgetStatus{
			ObservedGeneration: pdb.Generation, DisruptionsAllowed: disruptions, DesiredHealthy: 1, CurrentHealthy: 1 + disruptions, ExpectedPods: 2,
		}
	})
}

func guard(disruptions int32) *policyv1.PodDisruptionBudget {
	GinkgoHelper()
	pdb := create[policyv1.PodDisruptionBudget](`{metadata: {namespace: default, name: guard}, spec: {minAvailable: 1, selector: {matchLabels: {app: web}}}}`)
	allow(pdb, disruptions)
	return pdb
}

func evicted(pods ...*corev1.Pod) func() []*corev1.Pod {
	return func() []*corev1.Pod {
		return lo.Filter(pods, func(pod *corev1.Pod, _ int) bool { return get(pod).DeletionTimestamp != nil })
	}
}

func beUnmarked() types.GomegaMatcher {
	return And(beIntact(), WithTransform(annotations.HasMove, BeFalse()), Not(haveCondition(karpv1.ConditionDisruptionReason, "True")))
}

var _ = Describe("a move", func() {
	var pool *karpv1.NodePool
	begin := func(changes ...func(*karpv1.NodePool)) {
		createClass()
		pool = createPool(changes...)
		start()
	}
	drift := func() { edit(pool, func() { pool.Spec.Template.Labels["team"] = "api" }) }
	consolidate := func() { edit(pool, func() { pool.Spec.Disruption.ConsolidateAfter = "0s" }) }
	expectRolledBack := func(claim *karpv1.NodeClaim, node *corev1.Node, cause string) {
		GinkgoHelper()
		Eventually(messages(node, "DisruptionRolledBack")).Should(ConsistOf(ContainSubstring(cause)))
		Expect(get(claim)).To(beUnmarked())
		Expect(get(node)).NotTo(haveTaint(karpv1.DisruptedTaintKey))
	}

	It("launches once, evicts only into ready room and within the PDB, and survives restarts", func() {
		begin()
		claim, node, pods := poolNode("a", "b")
		pdb := guard(1)
		network.lostCreates.Store(1)
		drift()
		replacement := awaitReplacement()
		Expect(get(claim)).To(And(WithTransform(annotations.HasMove, BeTrue()), haveCondition(karpv1.ConditionDisruptionReason, "True", "Drifted")))
		Expect(get(node)).To(haveTaint(karpv1.DisruptedTaintKey))
		Eventually(messages(replacement, "DisruptionWaitingReadiness")).ShouldNot(BeEmpty())

		start()
		target := join(replacement)
		stepFor(10 * time.Second)
		Expect(evicted(pods...)()).To(BeEmpty())
		Expect(get(target)).To(beAt(nomination.Tainted))
		setReady(target, corev1.ConditionTrue)
		Eventually(evicted(pods...)).Should(HaveLen(1))
		Expect(get(target)).To(beAt(nomination.Open))
		running("a2", target, replica)
		Eventually(current(target)).Should(beAt(nomination.Tainted), "the room that is left is for the second pod")

		start()
		stepFor(10 * time.Second)
		Expect(evicted(pods...)()).To(HaveLen(1))
		Expect(get(claim)).To(beIntact())
		allow(pdb, 1)
		Eventually(evicted(pods...)).Should(HaveLen(2))
		running("b2", target, replica)
		stepFor(10 * time.Second)
		Expect(get(claim)).To(beIntact(), "the replacement is held until the pods have stopped")
		forceDelete(pods[0])
		forceDelete(pods[1])
		Eventually(current(claim)).Should(beTerminating())
		Eventually(messages(node, "DisruptionTerminating")).Should(ConsistOf(And(ContainSubstring("Drifted"), ContainSubstring("$0.0000"))))
		Expect(get(replacement)).To(And(beIntact(), WithTransform(annotations.HeldFor, BeEmpty())))
		Expect(get(target)).To(beAt(nomination.Open))
		// A restart may repeat a launch, which its token makes harmless.
		Expect(lo.UniqMap(ec2.requests(), func(request cloud.LaunchRequest, _ int) string { return request.Token })).To(HaveLen(2))
	})

	It("waits for a slow successor across a restart and a stale cache, and stops at one that never gets ready", func() {
		begin()
		claim, node, pods := poolNode("a", "b", "c")
		drift()
		replacement := awaitReplacement()
		awaitPlan()
		network.laggingPods.Store(true)
		target := boot(replacement)
		Eventually(evicted(pods...)).Should(HaveLen(1))
		stepFor(30 * time.Second)
		first := evicted(pods...)()
		Expect(first).To(HaveLen(1))
		network.laggingPods.Store(false)
		pods = lo.Without(pods, first[0])
		forceDelete(first[0])
		slow := createPod("slow", "1", replica, func(pod *corev1.Pod) { pod.Spec.NodeName = target.Name })

		start()
		stepFor(10 * time.Second)
		pass(15 * time.Minute)
		stepFor(10 * time.Second)
		Expect(evicted(pods...)()).To(BeEmpty())
		Expect(get(claim)).To(WithTransform(annotations.HasMove, BeTrue()))
		Eventually(messages(node, "DisruptionWaitingSuccessor")).Should(ContainElement(ContainSubstring("default/slow")))

		editStatus(slow, func() {
			slow.Status.Phase, slow.Status.Conditions = corev1.PodRunning, []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		})
		Eventually(ticking(claim)).Should(Satisfy(func(*karpv1.NodeClaim) bool { return len(evicted(pods...)()) == 1 }))
		second := evicted(pods...)()[0]
		forceDelete(second)
		createPod("broken", "1", replica, func(pod *corev1.Pod) { pod.Spec.NodeName = target.Name })
		stepFor(10 * time.Second)
		pass(31 * time.Minute)
		expectRolledBack(claim, node, "default/broken has not got ready")
		Expect(evicted(lo.Without(pods, second)...)()).To(BeEmpty())
	})

	It("ends when a bad template is reverted, along with the replacement that could not start", func() {
		begin()
		claim, node, pods := poolNode("a")
		edit(pool, func() {
			pool.Spec.Template.Spec.StartupTaints = []corev1.Taint{{Key: "example.com/never", Effect: "NoSchedule"}}
		})
		replacement := awaitReplacement()
		setReady(join(replacement), corev1.ConditionTrue)
		edit(pool, func() { pool.Spec.Template.Spec.StartupTaints = nil })
		Eventually(ticking(replacement)).Should(BeNil())
		Eventually(current(claim)).Should(beUnmarked())
		Expect(get(node)).NotTo(haveTaint(karpv1.DisruptedTaintKey))
		Expect(evicted(pods...)()).To(BeEmpty())
	})

	It("ends when its node has not drifted after all", func() {
		begin()
		claim, node, _ := poolNode("a")
		team := pool.Spec.Template.Labels["team"]
		drift()
		awaitReplacement()
		edit(pool, func() { pool.Spec.Template.Labels["team"] = team })
		expectRolledBack(claim, node, "no longer drifted")
	})

	DescribeTable("is not needed for a node that never initialises, whose pods get another", func(then func()) {
		begin(func(pool *karpv1.NodePool) {
			pool.Spec.Template.Spec.StartupTaints = []corev1.Taint{{Key: "example.com/never", Effect: "NoSchedule"}}
		})
		unschedulable("web", "1")
		dead := awaitClaims(1)[0]
		setReady(join(dead), corev1.ConditionTrue)
		Eventually(current(dead)).Should(haveCondition(karpv1.ConditionInitialized, "Unknown", "StartupTaintsExist"))
		then()
		pass(0, dead)
		Eventually(ticking(dead)).Should(BeNil())
		Expect(messages(dead, "NotInitialized")()).To(ConsistOf(ContainSubstring("example.com/never")))
		Eventually(ec2.requests).Should(ContainElement(HaveField("Claim.Name", Not(Equal(dead.Name)))))
	},
		Entry("once its template has changed", func() { edit(pool, func() { pool.Spec.Template.Spec.StartupTaints = nil }) }),
		Entry("after 30 minutes", func() { pass(31 * time.Minute) }))

	It("replaces a node that never initialises but runs a workload, and promises it no pod", func() {
		begin(func(pool *karpv1.NodePool) {
			pool.Spec.Template.Spec.StartupTaints = []corev1.Taint{{Key: "example.com/never", Effect: "NoSchedule"}}
		})
		seed := unschedulable("seed", "1")
		dead := awaitClaims(1)[0]
		node := join(dead)
		setReady(node, corev1.ConditionTrue)
		pod := running("tolerant", node, replica)
		forceDelete(seed)
		awaitPlan()
		pass(31*time.Minute, dead)
		Eventually(ticking(dead)).Should(haveCondition(karpv1.ConditionDrifted, "True", "NotInitialized"))
		Eventually(current(node)).Should(haveTaint(stowage.OutgoingTaintKey))
		Eventually(ec2.requests).Should(ContainElement(HaveField("Claim", WithTransform(annotations.HeldFor, Not(BeEmpty())))))
		Expect(evicted(pod)()).To(BeEmpty())
	})

	It("closes the other drifted nodes for a wave, and only so long", func() {
		begin(func(pool *karpv1.NodePool) { pool.Spec.Disruption.Budgets = []karpv1.Budget{{Nodes: "1"}} })
		_, first, pods := poolNode("a")
		_, second, more := poolNode("b")
		drift()
		replacement := awaitReplacement()
		waiting := lo.Ternary(kube.HasTaint(get(first).Spec.Taints, drain.Taint), second, first)
		Expect(get(waiting)).NotTo(haveTaint(stowage.RebalancingTaintKey))
		boot(replacement)
		Eventually(current(waiting)).Should(haveTaint(stowage.RebalancingTaintKey))
		Eventually(evicted(append(pods, more...)...)).Should(HaveLen(1))
		Eventually(ticking(waiting)).ShouldNot(haveTaint(stowage.RebalancingTaintKey))
	})

	It("leaves the empty node for which a pod's volume is being made", func() {
		begin()
		claim, node, _ := poolNode()
		create[storagev1.StorageClass](`{metadata: {name: slow}, provisioner: example.com/disk, volumeBindingMode: WaitForFirstConsumer}`)
		create[corev1.PersistentVolumeClaim](fmt.Sprintf(`{metadata: {namespace: default, name: data, annotations: {volume.kubernetes.io/selected-node: %s}},
			spec: {storageClassName: slow, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`, node.Name))
		pod := createPod("db", "1", func(pod *corev1.Pod) {
			pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}}}
		})
		awaitPlan()
		consolidate()
		stepFor(time.Minute)
		Expect(get(claim)).To(beUnmarked())
		forceDelete(pod)
		Eventually(ticking(claim)).Should(Or(BeNil(), beTerminating()))
	})

	It("closes a drifted node that runs a Job, and begins once that has finished", func() {
		begin()
		claim, node, _ := poolNode()
		job := running("job", node, replica, func(pod *corev1.Pod) { pod.Spec.RestartPolicy = corev1.RestartPolicyNever })
		awaitPlan()
		drift()
		closed := HaveField("Spec.Taints", ContainElement(corev1.Taint{Key: stowage.OutgoingTaintKey, Effect: corev1.TaintEffectNoSchedule}))
		Eventually(current(node)).Should(closed)
		Eventually(messages(node, "DisruptionBlocked")).Should(ContainElement(ContainSubstring("default/job runs to completion")))
		Expect(get(claim)).To(beUnmarked())
		edit(pool, func() { pool.Spec.Limits = corev1.ResourceList{karpv1.ResourceNodes: resource.MustParse("1")} })
		Eventually(func() *corev1.Node { pass(0, node); return get(node) }).ShouldNot(closed, "a pool at its limit has no other node for new pods")
		editStatus(job, func() { job.Status.Phase = corev1.PodSucceeded })
		Eventually(ticking(claim)).Should(Or(BeNil(), beTerminating()))
	})

	It("waits for budget when its node has expired, and is forced once the grace is over", func() {
		begin(func(pool *karpv1.NodePool) {
			pool.Spec.Template.Spec.ExpireAfter, pool.Spec.Disruption.Budgets = "1h", []karpv1.Budget{{Nodes: "0"}}
		})
		claim, node, _ := poolNode("a")
		// A change to the pool asks for a round at once.
		replan := func(weight int32) { edit(pool, func() { pool.Spec.Weight = &weight }) }
		pass(90 * time.Minute)
		replan(1)
		stepFor(10 * time.Second)
		Expect(get(claim)).To(beUnmarked())
		// A budget's hold gets its event only once it has lasted.
		pass(3 * time.Minute)
		replan(2)
		Eventually(messages(node, "DisruptionBlocked")).Should(ContainElement(ContainSubstring("Expired, but stays")))

		pass(28 * time.Minute)
		replan(3)
		Eventually(current(claim)).Should(beTerminating())
		Eventually(ec2.requests).Should(HaveLen(2))
	})

	It("is undone when its replacement never becomes ready, and is tried again only later", func() {
		begin()
		claim, node, pods := poolNode("a")
		drift()
		replacement := awaitReplacement()
		join(replacement)
		pass(executor.LaunchTimeout)
		expectRolledBack(claim, node, "not ready")
		Eventually(current(replacement)).Should(Or(BeNil(), beTerminating()))
		Eventually(messages(node, "DisruptionBlocked")).Should(ContainElement(ContainSubstring("last move failed")))
		Expect(evicted(pods...)()).To(BeEmpty())
		Expect(ec2.requests()).To(HaveLen(2))

		pass(time.Minute)
		Eventually(current(node)).Should(haveTaint(karpv1.DisruptedTaintKey))
	})

	It("is undone when its replacement is lost", func() {
		begin()
		claim, node, _ := poolNode("a")
		drift()
		replacement := awaitReplacement()
		Expect(api.Delete(ctx, replacement)).To(Succeed())
		expectRolledBack(claim, node, replacement.Name)
	})

	It("is undone when a pod gains do-not-disrupt", func() {
		begin()
		claim, node, pods := poolNode("a", "b")
		drift()
		replacement := awaitReplacement()
		edit(pods[0], func() { doNotDisrupt(pods[0]) })
		boot(replacement)
		expectRolledBack(claim, node, "default/a")
		Expect(evicted(pods...)()).To(BeEmpty())
	})

	It("is undone when a PDB stalls it, and keeps a replacement that has pods", func() {
		begin()
		claim, node, pods := poolNode("a", "b")
		guard(1)
		drift()
		replacement := awaitReplacement()
		target := boot(replacement)
		Eventually(evicted(pods...)).Should(HaveLen(1))
		Expect(get(node).Labels).To(HaveKey(corev1.LabelNodeExcludeBalancers))
		running("a2", target, replica)
		forceDelete(evicted(pods...)()[0])
		stepFor(10 * time.Second)
		pass(executor.StallTimeout)
		expectRolledBack(claim, node, "default/guard")
		Expect(get(node).Labels).NotTo(HaveKey(corev1.LabelNodeExcludeBalancers))
		Eventually(current(target)).Should(beAt(nomination.Open))
		Expect(get(replacement)).To(beIntact())
	})

	It("leaves protected pods of a drifted node to the deadline of its drain", func() {
		begin(func(pool *karpv1.NodePool) { pool.Spec.Template.Spec.TerminationGracePeriod = "1h" })
		claim, _, pods := poolNode("a")
		edit(pods[0], func() { doNotDisrupt(pods[0]) })
		drift()
		replacement := awaitReplacement()
		stepFor(10 * time.Second)
		Expect(get(claim)).To(beIntact())
		boot(replacement)
		Eventually(current(claim)).Should(beTerminating())
		stepFor(10 * time.Second)
		Expect(claims()).To(HaveLen(2))
		Expect(evicted(pods...)()).To(BeEmpty())
	})

	It("spends a budget once, however stale the cache is", func() {
		begin()
		for _, name := range []string{"a", "b", "c"} {
			poolNode(name)
		}
		guard(0)
		drift()
		Eventually(claims).Should(HaveEach(haveCondition(karpv1.ConditionDrifted, "True")))
		awaitPlan()
		network.lagging.Store(true)
		allow(&policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "guard"}}, 3)
		awaitReplacement()
		for i := range 3 {
			edit(pool, func() { pool.Spec.Weight = new(int32(i + 1)) })
			stepFor(10 * time.Second)
			Expect(lo.CountBy(claims(), annotations.HasMove)).To(Equal(1))
		}
		Expect(claims()).To(HaveLen(4))
	})

	It("merges two nodes, and then writes nothing", func() {
		begin()
		_, _, first := poolNode("a")
		_, other, second := poolNode("b", "c")
		consolidate()
		Eventually(evicted(first...)).Should(HaveLen(1))
		running("a2", other, replica)
		forceDelete(first[0])
		Eventually(func() []*karpv1.NodeClaim { clk.Step(time.Second); return claims() }).Should(HaveLen(1))
		Eventually(messages(other, "Unconsolidatable")).ShouldNot(BeEmpty())
		Expect(evicted(second...)()).To(BeEmpty())
		Eventually(func() int32 { network.writes.Store(0); time.Sleep(time.Second); return network.writes.Load() }).Should(BeZero())
		edit(other, func() { other.Labels["unrelated"] = "label" })
		stepFor(time.Minute)
		Consistently(network.writes.Load).Should(BeZero(), "the reconcilers and the writer of events run by themselves")
	})

	It("gives the source back, and launches nothing, if a successor has lost its room", func() {
		begin()
		claim, node, pods := poolNode("a", "b")
		_, other, _ := poolNode("c", "d")
		edit(other, func() { other.Annotations[karpv1.DoNotDisruptAnnotationKey] = "true" })
		guard(1)
		consolidate()
		Eventually(evicted(pods...)).Should(HaveLen(1))
		forceDelete(evicted(pods...)()[0])
		running("intruder", other)
		successor := unschedulable("a2", "1", replica)
		expectRolledBack(claim, node, "default/a2")
		Eventually(messages(successor, "Nominated")).Should(HaveLen(1))
		Expect(ec2.requests()).To(HaveLen(2))
	})

	It("leaves no stray marks or replacements", func() {
		begin()
		claim, node, _ := poolNode("a")
		stop()
		edit(node, func() { node.Spec.Taints = append(node.Spec.Taints, drain.Taint) })
		edit(claim, func() { claim.Annotations[stowage.MoveAnnotation] = "{damaged" })
		stray := createClaim(func(claim *karpv1.NodeClaim) {
			claim.Annotations = map[string]string{stowage.ReplacementAnnotation: "gone"}
		})
		start()
		Eventually(current(node)).ShouldNot(haveTaint(karpv1.DisruptedTaintKey))
		Eventually(current(claim)).Should(beUnmarked())
		Eventually(current(stray)).Should(BeNil())
	})
})
