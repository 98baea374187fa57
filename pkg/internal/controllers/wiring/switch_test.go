package wiring_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/kube/conditions"
)

var _ = Describe("an edit after Karpenter's last look", func() {
	var (
		class *awsv1.EC2NodeClass
		pool  *karpv1.NodePool
		claim *karpv1.NodeClaim
	)
	BeforeEach(func() {
		class, pool = createClass(), createPool()
		edit(class, func() {
			class.Annotations = map[string]string{awsv1.NodeClassHashAnnotationKey: "1", awsv1.NodeClassHashVersionAnnotationKey: "v6"}
		})
		edit(pool, func() {
			pool.Annotations = map[string]string{karpv1.NodePoolHashAnnotationKey: "2", karpv1.NodePoolHashVersionAnnotationKey: "v3"}
		})
		editStatus(class, func() { conditions.Edit(class, &class.Status.Conditions, clk.Now()).True(karpv1.ConditionReady) })
		editStatus(pool, func() { conditions.Edit(pool, &pool.Status.Conditions, clk.Now()).True(karpv1.ConditionReady) })
		claim = createClaim(func(claim *karpv1.NodeClaim) {
			claim.Labels = map[string]string{karpv1.NodePoolLabelKey: pool.Name, "team": "web"}
			claim.Annotations = map[string]string{
				awsv1.NodeClassHashAnnotationKey: "1", awsv1.NodeClassHashVersionAnnotationKey: "v6",
				karpv1.NodePoolHashAnnotationKey: "2", karpv1.NodePoolHashVersionAnnotationKey: "v3",
			}
		})
		editStatus(claim, func() {
			claim.Status.ProviderID = "aws:///a/i-karpenter"
			conditions.Edit(claim, &claim.Status.Conditions, clk.Now()).True(karpv1.ConditionLaunched)
		})
	})
	// driftAtTakeOver returns the reason for which the claim has drifted, or "".
	driftAtTakeOver := func() string {
		GinkgoHelper()
		start()
		Eventually(current(class)).Should(haveCondition(awsv1.ConditionSubnetsReady, "True"))
		Eventually(current(pool)).Should(haveCondition(karpv1.ConditionNodeClassReady, "True"))
		reconcileNow(claim)
		if drifted := meta.FindStatusCondition(get(claim).Status.Conditions, karpv1.ConditionDrifted); drifted != nil {
			return drifted.Reason
		}
		return ""
	}
	addTaint := func() {
		edit(pool, func() {
			pool.Spec.Template.Spec.Taints = []corev1.Taint{{Key: "data", Effect: corev1.TaintEffectNoSchedule}}
		})
	}
	setWeight := func() { edit(pool, func() { pool.Spec.Weight = new(int32(10)) }) }
	setRole := func(role string) { edit(class, func() { class.Spec.Role = role }) }

	DescribeTable("drifts the nodes that it concerns",
		func(change func(), reason string) {
			change()
			Expect(driftAtTakeOver()).To(Equal(reason))
			Expect(append(messages(pool, "EditNotCompared")(), messages(class, "EditNotCompared")()...)).To(BeEmpty())
		},
		Entry("for a pool's taint, with other edits after it", func() { addTaint(); setWeight() }, "NodePoolDrifted"),
		Entry("for a label that is removed", func() { edit(pool, func() { pool.Spec.Template.Labels = nil }) }, "NodePoolDrifted"),
		Entry("for a class's role", func() { setRole("other") }, "NodeClassDrift"),
		Entry("for a replacement that has lost the hashes", func() {
			edit(class, func() { class.Spec.Role, class.Annotations = "other", nil })
		}, "NodeClassDrift"),
		Entry("but not for a pool's weight", setWeight, ""),
		Entry("nor for a class's selector", func() {
			edit(class, func() {
				class.Spec.SubnetSelectorTerms = append(class.Spec.SubnetSelectorTerms, awsv1.SubnetSelectorTerm{ID: "subnet-2"})
			})
		}, ""),
		Entry("nor for an edit that was undone", func() { setRole("other"); setRole("node") }, ""),
		Entry("nor a node that Karpenter launched after an edit that only its hash shows", func() {
			setRole("other")
			edit(class, func() { class.Annotations[awsv1.NodeClassHashAnnotationKey] = "3" })
			edit(claim, func() { claim.Annotations[awsv1.NodeClassHashAnnotationKey] = "3" })
		}, ""),
	)

	It("drifts them no longer once it is undone", func() {
		setRole("other")
		Expect(driftAtTakeOver()).To(Equal("NodeClassDrift"))
		setRole("node")
		Eventually(func() any { return get(class).Annotations[awsv1.NodeClassHashAnnotationKey] }).Should(Equal(get(claim).Annotations[awsv1.NodeClassHashAnnotationKey]))
		Eventually(current(claim)).ShouldNot(haveCondition(karpv1.ConditionDrifted, "True"))
	})

	Describe("that the API server has forgotten", func() {
		BeforeEach(func() { network.compacted.Store(true) })

		DescribeTable("is found in a pool by what its claims have copied",
			func(change func(), reason string) {
				change()
				Expect(driftAtTakeOver()).To(Equal(reason))
			},
			Entry("for a taint", addTaint, "NodePoolDrifted"),
			Entry("for a label", func() { edit(pool, func() { pool.Spec.Template.Labels["team"] = "db" }) }, "NodePoolDrifted"),
			Entry("but not for a weight", setWeight, ""),
		)

		It("is reported for a class, and drifts no node on a guess", func() {
			setRole("other")
			Expect(driftAtTakeOver()).To(BeEmpty())
			Eventually(messages(class, "EditNotCompared")).Should(HaveLen(1))
			Expect(messages(pool, "EditNotCompared")()).To(BeEmpty())
		})
	})
})
