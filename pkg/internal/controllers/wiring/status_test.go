package wiring_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/annotations/drifthash"
)

var _ = Describe("pools and classes", func() {
	It("become ready together", func() {
		pool := createPool()
		start()
		Eventually(current(pool)).Should(haveCondition(karpv1.ConditionNodeClassReady, "False", karpv1.ReasonNodeClassNotFound))

		ec2.set(func(s *cloudState) { s.noSubnets = true })
		class := createClass()
		Eventually(current(pool)).Should(HaveField("Status.Conditions", ContainElement(And(
			HaveField("Type", karpv1.ConditionReady), HaveField("Message", ContainSubstring("no subnet matches"))))))

		ec2.set(func(s *cloudState) { s.noSubnets = false })
		edit(class, func() { class.Spec.SubnetSelectorTerms[0].ID = "subnet-2" })
		Eventually(current(pool)).Should(And(haveCondition(karpv1.ConditionReady, "True"), haveCondition(stowage.ConditionFullyHonored, "True")))
	})

	It("tell the pool and its pods that the pool is invalid", func() {
		createClass()
		pool := createPool(func(pool *karpv1.NodePool) {
			taints := []corev1.Taint{{Key: "a", Effect: corev1.TaintEffectPreferNoSchedule}}
			pool.Spec.Template.Spec.Taints, pool.Spec.Template.Spec.StartupTaints = taints, taints
		})
		pod := unschedulable("a", "1")
		start()
		Eventually(current(pool)).Should(haveCondition(karpv1.ConditionValidationSucceeded, "False", karpv1.ReasonNodePoolValidationFailed))
		Eventually(messages(pod, "FailedScheduling")).Should(ConsistOf(ContainSubstring("startupTaints[0]")))
		Expect(claims()).To(BeEmpty())
	})

	It("count a pool's nodes, in its status and in metrics", func() {
		createClass()
		pool, pod := createPool(), unschedulable("a", "1")
		start()
		bind(pod, boot(awaitClaims(1)[0]))
		Eventually(current(pool)).Should(And(
			HaveField("Status.Nodes", BeEquivalentTo(1)), HaveField("Status.Resources", HaveKeyWithValue(corev1.ResourceCPU, quantity("4"))),
			haveCondition(karpv1.ConditionNodeRegistrationHealthy, "True")))
		Eventually(cpuGauges).Should(And(
			HaveKeyWithValue("karpenter_nodepools_usage", 4.0), HaveKeyWithValue("karpenter_nodes_allocatable", 4.0),
			HaveKeyWithValue("karpenter_nodes_total_pod_requests", 1.0)))
	})

	It("keep a deleted class until its last claim is gone", func() {
		class := startWithClass()
		claim := createClaim()
		Eventually(current(claim)).Should(haveCondition(karpv1.ConditionLaunched, "True"))
		Expect(api.Delete(ctx, class)).To(Succeed())
		Eventually(messages(class, "WaitingOnNodeClaimTermination")).Should(HaveLen(1))
		Expect(get(class).Finalizers).To(ConsistOf(awsv1.TerminationFinalizer))

		Expect(api.Delete(ctx, claim)).To(Succeed())
		Eventually(current(class)).Should(BeNil())
		ec2.set(func(s *cloudState) { Expect(s.released).To(ContainElement("default")) })
	})

	It("take over Karpenter's hashes without changing what has drifted", func() {
		stamped := func(hash string) map[string]string {
			return map[string]string{karpv1.NodePoolHashVersionAnnotationKey: "v3", karpv1.NodePoolHashAnnotationKey: hash}
		}
		createClass()
		pool := createPool(func(pool *karpv1.NodePool) { pool.Annotations = stamped("1") })
		adopted := lo.Map([]string{"1", "2"}, func(hash string, _ int) *karpv1.NodeClaim {
			return createClaim(func(claim *karpv1.NodeClaim) {
				claim.Labels, claim.Annotations = map[string]string{karpv1.NodePoolLabelKey: pool.Name}, stamped(hash)
			})
		})
		start()
		ours := HaveKeyWithValue(karpv1.NodePoolHashVersionAnnotationKey, drifthash.Version)
		Eventually(current(pool)).Should(HaveField("Annotations", ours))
		sameHash := HaveKeyWithValue(karpv1.NodePoolHashAnnotationKey, get(pool).Annotations[karpv1.NodePoolHashAnnotationKey])
		Expect(get(adopted[0]).Annotations).To(And(ours, sameHash))
		Expect(get(adopted[1]).Annotations).To(And(ours, Not(sameHash)))
	})
})

// cpuGauges sums, by name, the served gauges whose resource_type is cpu.
func cpuGauges() (map[string]float64, error) {
	families, err := ctrlmetrics.Registry.Gather()
	sums := map[string]float64{}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			for _, label := range metric.GetLabel() {
				if label.GetName() == "resource_type" && label.GetValue() == "cpu" {
					sums[family.GetName()] += metric.GetGauge().GetValue()
				}
			}
		}
	}
	return sums, err
}
