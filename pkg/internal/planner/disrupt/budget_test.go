package disrupt_test

import (
	"context"
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/planner/disrupt"
	. "github.com/stowage-sh/stowage/pkg/internal/planner/plantest"
	"github.com/stowage-sh/stowage/pkg/plan"
)

var _ = Describe("a round", func() {
	type budget = karpv1.Budget
	reasons := func(names ...karpv1.DisruptionReason) []karpv1.DisruptionReason { return names }
	emptyNodes := func(count int, budgets ...budget) []any {
		pool := Pool("general", Budgets(budgets...))
		objects := []any{pool}
		for i := range count {
			objects = append(objects, Node(fmt.Sprint("node-", i), pool, "m5.large", A))
		}
		return objects
	}

	// It is noon on a Thursday.
	DescribeTable("of eleven empty nodes removes",
		func(want int, budgets ...budget) {
			result := round(emptyNodes(11, budgets...))
			Expect(result.Remove).To(HaveLen(want))
			Expect(result.Blocked).To(HaveLen(11 - want))
		},
		Entry("all without a budget", 11),
		Entry("a count", 3, budget{Nodes: "3"}),
		Entry("a percentage, rounded up", 2, budget{Nodes: "10%"}),
		Entry("the strictest", 1, budget{Nodes: "50%"}, budget{Nodes: "1"}),
		Entry("what a budget for the reason allows", 4, budget{Nodes: "0", Reasons: reasons("Drifted")}, budget{Nodes: "4", Reasons: reasons("Empty")}),
		Entry("none in a window that opened yesterday", 0, budget{Nodes: "0", Schedule: "0 18 * * wed", Duration: "18h1m"}),
		Entry("none as a window opens", 0, budget{Nodes: "0", Schedule: "0 12 * * *", Duration: "1m"}),
		Entry("all as a window closes", 11, budget{Nodes: "0", Schedule: "@daily", Duration: "12h"}),
		Entry("none if a schedule cannot be read", 0, budget{Nodes: "100%", Schedule: "61 * * * *", Duration: "1h"}),
	)

	It("reads schedules in UTC, whatever the zone of the present time", func() {
		cluster := Cluster(emptyNodes(1, budget{Nodes: "0", Schedule: "0 12 * * *", Duration: "1h"}))
		cluster.Now = Now.In(time.FixedZone("far east", 9*3600))
		Expect(roundOf(cluster)).To(keeps("node-0", plan.HoldBudget, `for 1h after "0 12 * * *" UTC`))
	})

	It("counts nodes that are unready, being deleted or in a move against the budget", func() {
		cluster := Cluster(emptyNodes(8, budget{Nodes: "4"}))
		cluster.Nodes[7].Status.Conditions[0].Status = corev1.ConditionUnknown
		cluster.Nodes[6].DeletionTimestamp = &metav1.Time{Time: Now}
		Add(cluster, claimOf(cluster.Nodes[5]), claimOf(cluster.Nodes[6], karpv1.ConditionInstanceTerminating))
		cluster.Leaving = map[string]bool{"claim-node-5": true}
		Expect(removals(roundOf(cluster))).To(Equal([]string{"node-0 Empty"}))
	})

	pool := Pool("general")
	// The node "spare" belongs to no pool, and has room for every pod.
	oversized := func(pods ...any) []any {
		return append(pods, pool, Node("node", pool, "m5.2xlarge", A), Node("spare", nil, "m5.4xlarge", A))
	}
	started := func(ago time.Duration) PodOption {
		return func(pod *corev1.Pod) { pod.Status.StartTime = &metav1.Time{Time: Now.Add(-ago)} }
	}
	protected := func(value string) PodOption { return annotated(karpv1.DoNotDisruptAnnotationKey, value) }
	unready := func(pod *corev1.Pod) {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionFalse}}
	}
	lenient := PDB("web", "web", 0)
	lenient.Spec.UnhealthyPodEvictionPolicy = new(policyv1.AlwaysAllow)
	stale := PDB("web", "web", 1)
	stale.Generation, stale.Status.ObservedGeneration = 2, 1

	DescribeTable("keeps a node",
		func(cause plan.Hold, words string, pods ...any) {
			Expect(round(oversized(pods...))).To(keeps("node", cause, words))
		},
		Entry("with a protected pod", plan.HoldDoNotDisrupt, "default/web-node", running("web", "node", protected("true"))),
		Entry("with a pod within its duration", plan.HoldDoNotDisrupt, "=2h", running("web", "node", protected("2h"), started(time.Hour))),
		Entry("under a spent PDB", plan.HoldPDB, "default/web allows no", running("web", "node"), PDB("web", "web", 0)),
		Entry("under a spent PDB, with an unready pod", plan.HoldPDB, "allows no", running("web", "node", unready), PDB("web", "web", 0)),
		Entry("under AlwaysAllow, with a ready pod", plan.HoldPDB, "allows no", running("web", "node"), lenient),
		Entry("under a PDB whose status is stale", plan.HoldPDB, "allows no", running("web", "node"), stale),
		Entry("under two PDBs", plan.HoldPDB, "one and two", running("web", "node"), PDB("one", "web", 5), PDB("two", "web", 5)),
		Entry("with a pod that no drain would evict, under a PDB", plan.HoldPDB, "tolerates the taint", running("web", "node", Tolerating("")), PDB("web", "web", 1)),
		Entry("with a pod that has no controller", plan.HoldUnknown, "no controller", Pod("bare", On("node"))),
		Entry("with another scheduler's pod", plan.HoldUnknown, `"volcano"`, running("web", "node", func(pod *corev1.Pod) { pod.Spec.SchedulerName = "volcano" })),
		Entry("with resource claims", plan.HoldUnknown, "resource claims",
			running("web", "node", func(pod *corev1.Pod) { pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu"}} })),
	)

	DescribeTable("lets a node go",
		func(pods ...any) {
			Expect(removals(round(oversized(pods...)))).To(Equal([]string{"node Underutilized"}))
		},
		Entry("once a duration is over", running("web", "node", protected("2h"), started(3*time.Hour))),
		Entry("with a value that means nothing", running("web", "node", protected("yes"))),
		Entry("with an unready pod under AlwaysAllow", running("web", "node", unready), lenient),
		Entry("with several pods that a PDB lets go in turn", Replicas("web", 3, On("node")), PDB("web", "web", 1)),
	)

	It("treats a node whose protected pod has finished as empty", func() {
		done := running("job", "node", protected("true"), func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodSucceeded })
		Expect(removals(roundOf(Cluster(oversized(done))))).To(Equal([]string{"node Empty"}))
	})

	It("keeps an annotated node even if it is empty", func() {
		node := Node("node", pool, "m5.large", A)
		node.Annotations = map[string]string{karpv1.DoNotDisruptAnnotationKey: "true"}
		Expect(round(pool, node)).To(keeps("node", plan.HoldDoNotDisrupt, "The node has"))
	})

	It("does not spend one disruption on two nodes", func() {
		result := round(oversized(Node("other", pool, "m5.xlarge", A), running("web", "node"), running("web", "other"), PDB("web", "web", 1)))
		Expect(removals(result)).To(Equal([]string{"node Underutilized"}))
	})

	It("merges two such nodes in one move when nothing else saves", func() {
		merging := Pool("general", OfTypes("c5.xlarge", "m5.xlarge"))
		result := round(merging, Node("a", merging, "c5.xlarge", A), Node("b", merging, "c5.xlarge", A),
			running("web", "a", Size("1500m", "5Gi")), running("web", "b", Size("1500m", "5Gi")), PDB("web", "web", 1))
		Expect(result.Moves).To(ConsistOf(HaveField("Nodes", ConsistOf("a", "b"))))
	})

	Describe("consolidateAfter", func() {
		patient := Pool("general", disruption(func(d *karpv1.Disruption) { d.ConsolidateAfter = "10m" }))

		It("counts from a claim's last pod event", func() {
			node := Node("node", patient, "m5.large", A, aged(time.Hour))
			claim := claimOf(node)
			claim.Status.LastPodEventTime = metav1.NewTime(Now.Add(-9 * time.Minute))
			Expect(round(patient, node, claim)).To(keeps("node", plan.HoldConsolidateAfter, "10m"))
			claim.Status.LastPodEventTime = metav1.NewTime(Now.Add(-10 * time.Minute))
			Expect(round(patient, node, claim).Remove).To(HaveLen(1))
		})

		It("moves no pod onto a node that is not quiet yet", func() {
			Expect(round(patient, Node("old", patient, "m5.large", A, aged(time.Hour)), Node("new", patient, "m5.large", A, aged(time.Minute)),
				running("a", "old"), running("b", "new"))).To(keeps("old", plan.HoldNoSaving, ""))
		})

		It("keeps even an empty node if it is Never", func() {
			never := Pool("general", disruption(func(d *karpv1.Disruption) { d.ConsolidateAfter = karpv1.Never }))
			Expect(round(never, Node("node", never, "m5.large", A))).To(keeps("node", plan.HoldPolicy, "Never"))
		})
	})

	It("spends no budget on a Node without a claim, if told that it cannot remove one", func() {
		cluster := Cluster(emptyNodes(2, budget{Nodes: "1"}))
		Add(cluster, claimOf(cluster.Nodes[1]))
		Expect(removals(disrupt.Plan(context.Background(), cluster, disrupt.Options{ClaimsOnly: true}))).To(Equal([]string{"node-1 Empty"}))
	})

	It("keeps the nodes of a static pool, and of a pool whose class is not ready", func() {
		static := Pool("static", func(pool *karpv1.NodePool) { pool.Spec.Replicas = new(int64(1)) })
		Expect(round(static, Node("node", static, "m5.large", A))).To(keeps("node", plan.HoldPolicy, "is static"))

		cluster := Cluster(oversized(running("web", "node")))
		cluster.InstanceTypes = nil
		Expect(roundOf(cluster)).To(keeps("node", plan.HoldPolicy, "not ready"))
	})
})
