package wiring_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/controllers"
)

var _ = Describe("a node that is not as expected", func() {
	var class *awsv1.EC2NodeClass
	BeforeEach(func() { class = startWithClass() })

	It("lowers its type's allocatable, also once it is gone, until the class changes", func() {
		claim := createClaim()
		node := boot(claim)
		editStatus(node, func() {
			node.Status.Allocatable[corev1.ResourceCPU], node.Status.Allocatable[corev1.ResourceMemory] = resource.MustParse("3"), resource.MustParse("0")
		})
		awaitPlan()
		Expect(api.Delete(ctx, claim)).To(Succeed())
		Eventually(ticking(claim)).Should(BeNil())
		createPool()
		pod := unschedulable("big", "3500m")
		awaitPlan()
		Eventually(messages(pod, "FailedScheduling")).ShouldNot(BeEmpty())
		stepFor(time.Minute)
		Expect(claims()).To(BeEmpty())

		edit(class, func() { class.Spec.Role = "other" })
		awaitClaims(1)
	})

	It("says nothing of its type if it was launched from an earlier class", func() {
		node := boot(createClaim())
		editStatus(node, func() { node.Status.Allocatable[corev1.ResourceCPU] = resource.MustParse("3") })
		edit(class, func() { class.Spec.Role = "other" })
		createPool()
		unschedulable("big", "3500m")
		awaitClaims(2)
	})

	It("is inconsistent while it has under 90% of a requested resource", func() {
		claim := createClaim(func(claim *karpv1.NodeClaim) {
			claim.Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")}
		})
		node := boot(claim)
		Expect(get(claim)).To(haveCondition(karpv1.ConditionConsistentStateFound, "True"))
		editStatus(node, func() { node.Status.Capacity[corev1.ResourceCPU] = resource.MustParse("3599m") })
		Eventually(current(claim)).Should(And(haveCondition(karpv1.ConditionConsistentStateFound, "False"), haveCondition(karpv1.ConditionReady, "True")))
		Eventually(messages(claim, "FailedConsistencyCheck")).Should(ConsistOf(ContainSubstring("3599m of cpu where 4 was expected")))
		editStatus(node, func() {
			node.Status.Capacity[corev1.ResourceCPU], node.Status.Capacity[corev1.ResourceMemory] = resource.MustParse("3600m"), resource.MustParse("1Gi")
		})
		Eventually(current(claim)).Should(haveCondition(karpv1.ConditionConsistentStateFound, "True"))
	})

	It("keeps its pods' places if it never initialises, and tells them why", func() {
		createPool(func(pool *karpv1.NodePool) {
			pool.Spec.Template.Spec.StartupTaints = []corev1.Taint{{Key: "cni", Effect: corev1.TaintEffectNoSchedule}}
		})
		pod := unschedulable("a", "1")
		claim := awaitClaims(1)[0]
		node := join(claim)
		setReady(node, corev1.ConditionTrue)
		Eventually(current(claim)).Should(haveCondition(karpv1.ConditionInitialized, "Unknown", "StartupTaintsExist"))
		pass(16 * time.Minute)
		awaitPlan()
		Eventually(messages(pod, "FailedScheduling")).Should(ContainElement(And(ContainSubstring(node.Name), HaveSuffix("cni:NoSchedule; check the agent that should remove it"))))
		Expect(claims()).To(ConsistOf(beIntact()))
	})

	It("is left alone while its instance lacks the cluster's tags", func() {
		claim := createClaim()
		node := boot(claim)
		pod := running("a", node)
		setReady(node, corev1.ConditionUnknown)
		ec2.set(func(s *cloudState) { s.untagged = true })
		collect(2 * controllers.VisibilityDelay)
		Eventually(messages(claim, "InstanceNotOwned")).ShouldNot(BeEmpty())
		Expect(get(claim)).To(beIntact())

		Expect(api.Delete(ctx, claim)).To(Succeed())
		Eventually(messages(node, "InstanceNotOwned")).ShouldNot(BeEmpty())
		clk.Step(10 * time.Second)
		reconcileNow(claim, node)
		Expect(get(pod)).To(beIntact())
		Expect(get(node).Finalizers).To(ConsistOf(karpv1.TerminationFinalizer))
		Expect(get(claim).Finalizers).To(ConsistOf(karpv1.TerminationFinalizer))

		ec2.set(func(s *cloudState) { s.untagged = false })
		Eventually(current(pod)).Should(beTerminating())
	})

	It("gets back a finalizer that it has lost", func() {
		node := boot(createClaim())
		edit(node, func() { node.Finalizers = nil })
		Eventually(current(node)).Should(HaveField("Finalizers", ConsistOf(karpv1.TerminationFinalizer)))
	})

	DescribeTable("is drained although it lost its finalizer while no controller ran",
		func(remove func(*karpv1.NodeClaim)) {
			claim := createClaim()
			node := boot(claim)
			pod := running("a", node)
			stop()
			edit(node, func() { node.Finalizers = nil })
			remove(claim)
			clk.Step(2 * time.Minute)
			start()
			Eventually(current(pod)).Should(beTerminating())
			Expect(ec2.running()).To(HaveLen(1))
		},
		Entry("when its claim is deleted", func(claim *karpv1.NodeClaim) { Expect(api.Delete(ctx, claim)).To(Succeed()) }),
		Entry("when its claim is gone", func(claim *karpv1.NodeClaim) { forceDelete(claim) }),
	)
})
