package wiring_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/annotations/drifthash"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
)

var _ = Describe("a node of a pool that allows no disruption", func() {
	var (
		class *awsv1.EC2NodeClass
		pool  *karpv1.NodePool
		claim *karpv1.NodeClaim
		node  *corev1.Node
	)
	BeforeEach(func() {
		class = createClass()
		pool = createPool(func(pool *karpv1.NodePool) {
			pool.Spec.Disruption = karpv1.Disruption{ConsolidateAfter: "1m", Budgets: []karpv1.Budget{{Nodes: "0"}}}
		})
		start()
		Eventually(current(pool)).Should(haveCondition(karpv1.ConditionReady, "True"))
		claim = createClaim(func(claim *karpv1.NodeClaim) {
			claim.Labels, claim.Spec.ExpireAfter = map[string]string{karpv1.NodePoolLabelKey: pool.Name}, "24h"
			drifthash.OfPool(pool).Apply(claim)
		})
		node = boot(claim)
	})
	lack := func(kind string) OmegaMatcher {
		return HaveField("Status.Conditions", Not(ContainElement(HaveField("Type", kind))))
	}
	expectDrift := func(reason string) {
		GinkgoHelper()
		Eventually(current(claim)).Should(haveCondition(karpv1.ConditionDrifted, "True", reason))
		reconcileNow(node)
		Expect(get(node)).NotTo(haveTaint(stowage.OutgoingTaintKey), "a taint would outweigh the soft spreads of new pods")
	}
	expectNoDrift := func() {
		GinkgoHelper()
		Eventually(current(claim)).Should(lack(karpv1.ConditionDrifted))
		Eventually(current(node)).ShouldNot(haveTaint(stowage.OutgoingTaintKey))
	}

	It("drifts with its pool and class, and back", func() {
		edit(pool, func() { pool.Spec.Template.Labels["team"] = "db" })
		expectDrift("NodePoolDrifted")
		edit(pool, func() { pool.Spec.Template.Labels["team"] = "web" })
		expectNoDrift()

		edit(pool, func() {
			pool.Spec.Template.Spec.Requirements = []karpv1.Requirement{{Key: corev1.LabelTopologyZone, Operator: "In", Values: []string{"b"}}}
		})
		expectDrift("RequirementsDrifted")
		edit(pool, func() { pool.Spec.Template.Spec.Requirements[0].Values = []string{"a", "b"} })
		expectNoDrift()

		editStatus(claim, func() { claim.Status.ImageID = "ami-1" })
		editStatus(class, func() {
			class.Status.AMIs = []awsv1.AMI{{ID: "ami-2", Requirements: []corev1.NodeSelectorRequirement{}}}
		})
		expectDrift("AMIDrift")
		edit(class, func() { class.Spec.Role = "other" })
		expectDrift("NodeClassDrift")

		ec2.set(func(s *cloudState) { s.noSubnets = true })
		edit(class, func() { class.Spec.SubnetSelectorTerms[0].ID = "subnet-2" })
		expectNoDrift()
	})

	It("drifts by its subnet only on a recent listing", func() {
		moveTo := func(subnet string) {
			ec2.set(func(s *cloudState) {
				for id, instance := range s.instances {
					s.instances[id] = new(*instance)
					s.instances[id].SubnetID = subnet
				}
			})
		}
		selectSubnet := func(subnet string) {
			editStatus(class, func() { class.Status.Subnets = []awsv1.Subnet{{ID: subnet, Zone: "a"}} })
		}
		moveTo("subnet-1")
		// The listing from the start lacks the instance.
		clk.Step(time.Minute)
		selectSubnet("subnet-2")
		expectDrift("SubnetDrift")

		ec2.set(func(s *cloudState) { s.listFails = true })
		pass(time.Minute, claim)
		expectNoDrift()

		ec2.set(func(s *cloudState) { s.listFails = false })
		pass(time.Minute, claim)
		expectDrift("SubnetDrift")
		selectSubnet("subnet-1")
		expectNoDrift()

		moveTo("subnet-3")
		clk.Step(10 * time.Second)
		selectSubnet("subnet-3")
		reconcileNow(claim)
		Expect(get(claim)).To(lack(karpv1.ConditionDrifted))
	})

	It("loses the taint that an earlier release gave a drifted node", func() {
		edit(pool, func() { pool.Spec.Template.Labels["team"] = "db" })
		edit(node, func() { kube.SetTaint(node, kube.AvoidedTaint, true) })
		Eventually(ticking(node)).ShouldNot(haveTaint(stowage.OutgoingTaintKey))
	})

	It("records its last pod event, and is consolidatable once that is old", func() {
		showEventAt := func(at time.Time) OmegaMatcher {
			return HaveField("Status.LastPodEventTime.Time", BeTemporally("==", at.Truncate(time.Second)))
		}
		Expect(get(claim)).To(lack(karpv1.ConditionConsolidatable))
		pass(time.Minute, claim)
		Eventually(current(claim)).Should(haveCondition(karpv1.ConditionConsolidatable, "True"))

		running("agent", node, func(pod *corev1.Pod) {
			pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "DaemonSet", Name: "agent", UID: "agent"}}
		})
		Consistently(current(claim)).Should(haveCondition(karpv1.ConditionConsolidatable, "True"))

		pod, bound := createPod("job", "1"), clk.Now()
		bind(pod, node)
		Eventually(current(claim)).Should(And(showEventAt(bound), lack(karpv1.ConditionConsolidatable)))

		By("holding back an event that follows within ten seconds")
		clk.Step(9 * time.Second)
		finished := clk.Now()
		editStatus(pod, func() { pod.Status.Phase = corev1.PodSucceeded })
		Consistently(current(claim)).Should(showEventAt(bound))
		clk.Step(time.Second)
		Eventually(current(claim)).Should(showEventAt(finished))

		By("counting a pod that left while no controller ran")
		stop()
		clk.Step(30 * time.Second)
		forceDelete(pod)
		start()
		Eventually(current(claim)).Should(showEventAt(clk.Now()))

		edit(pool, func() { pool.Spec.Disruption.ConsolidateAfter = "0s" })
		Eventually(current(claim)).Should(haveCondition(karpv1.ConditionConsolidatable, "True"))
		edit(pool, func() { pool.Spec.Disruption.ConsolidateAfter = karpv1.Never })
		Eventually(current(claim)).Should(lack(karpv1.ConditionConsolidatable))
	})
})

var _ = It("says which of a pool's settings are not honoured", func() {
	pool := createPool()
	static := createPool(func(pool *karpv1.NodePool) { pool.Name, pool.Spec.Replicas = "static", new(int64(1)) })
	start()
	Eventually(current(pool)).Should(haveCondition(stowage.ConditionFullyHonored, "True"))
	Eventually(current(static)).Should(haveCondition(stowage.ConditionFullyHonored, "False", "SettingsNotActedOn"))
	edit(pool, func() {
		pool.Spec.Disruption.Budgets = []karpv1.Budget{{Nodes: "1", Schedule: "@daily", Duration: "1h"}, {Nodes: "1", Schedule: "0 25 * * *", Duration: "1h"}}
	})
	Eventually(current(pool)).Should(HaveField("Status.Conditions", ContainElement(And(
		HaveField("Reason", "InvalidBudget"), HaveField("Message", HavePrefix("spec.disruption.budgets[1].schedule"))))))
})
