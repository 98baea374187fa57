package disrupt_test

import (
	"context"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/disrupt"
	. "github.com/stowage-sh/stowage/pkg/internal/planner/plantest"
	"github.com/stowage-sh/stowage/pkg/internal/planner/provision"
	"github.com/stowage-sh/stowage/pkg/plan"
)

var _ = Describe("drift", func() {
	noConsolidation := disruption(func(d *karpv1.Disruption) { d.ConsolidateAfter = karpv1.Never })
	pool := Pool("general", Allowing(Zone, A, B), noConsolidation)

	It("replaces a node in a zone that the pool has left, past one whose pod has nowhere to go", func() {
		result := round(pool, Node("stuck", pool, "m5.large", C), Node("free", pool, "m5.large", C), running("pinned", "stuck", Selecting(Zone, C)), running("web", "free"))
		Expect(removals(result)).To(Equal([]string{"free Drifted"}))
		Expect(result.Launch).To(HaveLen(1))
		Expect(result).To(blocks("stuck", plan.HoldNoPlace, "Pod default/pinned-stuck has nowhere to go. The pod selects"))
	})

	It("is not held up by a neighbour's anti-affinity on a key that new nodes lack", func() {
		const key = "failure-domain.beta.kubernetes.io/hostname"
		result := round(pool, Node("old", pool, "m5.large", C), Node("kept", pool, "m5.large", A, func(node *corev1.Node) { node.Labels[key] = "kept" }),
			running("web", "old", Avoiding("web", Host)), running("web", "kept", Avoiding("web", key)))
		Expect(removals(result)).To(Equal([]string{"old Drifted"}))
	})

	It("does not take a missing label for drift", func() {
		picky := Pool("general", Allowing(awsv1.InstanceCategoryLabelKey, "m"), noConsolidation)
		Expect(round(picky, Node("node", picky, "m5.large", A, func(node *corev1.Node) { delete(node.Labels, awsv1.InstanceCategoryLabelKey) })).Remove).To(BeEmpty())
	})

	It("moves several nodes at once, within the budget and at the pool's limit", func() {
		tight := Pool("general", noConsolidation, Budgets(karpv1.Budget{Nodes: "2"}), Limits("nodes", "3"))
		objects := []any{tight}
		for _, name := range []string{"a", "b", "c"} {
			node := Node(name, tight, "m5.large", A)
			objects = append(objects, node, claimOf(node, karpv1.ConditionDrifted), running("web", name, Size("1500m", "1Gi")))
		}
		result := round(objects...)
		Expect(result.Moves).To(HaveLen(2))
		Expect(result).To(blocks("c", plan.HoldBudget, "Drifted, but stays"))
	})

	It("lets a drifted node be consolidated while its own budget is closed", func() {
		frozen := Pool("general", Allowing(Zone, A), Budgets(karpv1.Budget{Nodes: "0", Reasons: []karpv1.DisruptionReason{"Drifted"}}))
		result := round(frozen, Node("large", frozen, "m5.2xlarge", C), Node("small", frozen, "m5.large", C), running("a", "large", Size("1", "1Gi")), running("b", "small", Size("1", "1Gi")))
		Expect(removals(result)).To(Equal([]string{"large Underutilized"}))
		Expect(result).To(blocks("small", plan.HoldBudget, "Drifted, but stays"))
	})

	It("uses the room of a node that is not quiet, or that is empty but may not go", func() {
		patient := Pool("general", Allowing(Zone, A), disruption(func(d *karpv1.Disruption) { d.ConsolidateAfter = "1h" }),
			Budgets(karpv1.Budget{Nodes: "0", Reasons: []karpv1.DisruptionReason{"Empty"}}))
		for _, age := range []time.Duration{time.Minute, 2 * time.Hour} {
			result := round(patient, Node("old", patient, "m5.large", C), Node("other", patient, "m5.large", A, aged(age)), running("web", "old"))
			Expect(result.Place).To(ConsistOf(HaveField("Node", "other")))
		}
	})

	It("keeps to the pace of a PDB that allows something, even with a terminationGracePeriod", func() {
		bounded := Pool("general", Allowing(Zone, A), func(pool *karpv1.NodePool) { pool.Spec.Template.Spec.TerminationGracePeriod = "1m" })
		Expect(round(bounded, Node("a", bounded, "m5.large", C), Node("b", bounded, "m5.large", C), running("web", "a"), running("web", "b"), PDB("web", "web", 1)).Remove).To(HaveLen(1))
	})

	It("overrides pods only if the claim has a terminationGracePeriod", func() {
		node := Node("node", pool, "m5.large", A)
		claim := claimOf(node, karpv1.ConditionDrifted)
		objects := []any{pool, node, claim, running("web", "node", annotated(karpv1.DoNotDisruptAnnotationKey, "true")), PDB("web", "web", 0)}
		Expect(round(objects...)).To(keeps("node", plan.HoldDoNotDisrupt, "default/web-node"))
		claim.Spec.TerminationGracePeriod = "1h"
		Expect(removals(round(objects...))).To(Equal([]string{"node Drifted"}))
	})
})

var _ = Describe("expiry", func() {
	const week = 168 * time.Hour
	weekly := func(options ...PoolOption) *karpv1.NodePool {
		pool := Pool("general", options...)
		pool.Spec.Template.Spec.ExpireAfter, pool.Spec.Disruption.ConsolidateAfter = "168h", karpv1.Never
		return pool
	}

	It("moves pods to new nodes, and not to one that has itself expired", func() {
		pool := weekly()
		result := round(pool, Node("a", pool, "m5.large", A, aged(week+time.Hour)), Node("b", pool, "m5.large", A, aged(week+2*time.Hour)), running("x", "a"), running("y", "b"))
		Expect(removals(result)).To(Equal([]string{"b Expired", "a Expired"}))
		Expect(result.Place).To(BeEmpty())
	})

	DescribeTable("waits, but only for its grace period",
		func(cause plan.Hold, stranded int, pool *karpv1.NodePool, options ...PodOption) {
			overdue := func(by time.Duration) *model.Cluster {
				return Cluster(pool, Node("node", pool, "m5.large", A, aged(week+by)), running("web", "node", options...))
			}
			Expect(roundOf(overdue(disrupt.DefaultExpiryGrace))).To(keeps("node", cause, "Expired, but stays"))
			result := roundOf(overdue(disrupt.DefaultExpiryGrace + time.Second))
			Expect(result.Moves).To(ConsistOf(And(HaveField("Reason", "Expired"), HaveField("Forced", true))))
			Expect(result.Unschedulable).To(HaveLen(stranded))
		},
		Entry("for budget", plan.HoldBudget, 0, weekly(Budgets(karpv1.Budget{Nodes: "0"}))),
		Entry("for a protected pod", plan.HoldDoNotDisrupt, 0, weekly(), annotated(karpv1.DoNotDisruptAnnotationKey, "true")),
		Entry("for room", plan.HoldNoPlace, 1, weekly(), Selecting(Host, "node")),
	)

	It("is the reason of a blocked node that has also drifted", func() {
		pool := weekly(Budgets(karpv1.Budget{Nodes: "0"}))
		old, drifted := Node("old", pool, "m5.large", A), Node("drifted", pool, "m5.large", A)
		both := claimOf(old, karpv1.ConditionInitialized, karpv1.ConditionDrifted)
		both.CreationTimestamp, both.Spec.ExpireAfter = metav1.NewTime(Now.Add(-week-time.Hour)), "168h"
		result := round(pool, old, both, drifted, claimOf(drifted, karpv1.ConditionInitialized, karpv1.ConditionDrifted),
			Node("empty", pool, "m5.large", A, aged(time.Hour)), Node("used", pool, "m5.large", A, aged(time.Hour)), running("web", "used"))
		Expect(lo.SliceToMap(result.Blocked, func(b plan.Blocked) (string, string) { return b.Node, b.RemovalReason })).To(Equal(map[string]string{
			"old": plan.ReasonExpired, "drifted": plan.ReasonDrifted, "empty": plan.ReasonEmpty, "used": plan.ReasonUnderutilized,
		}))
	})

	It("is not put off by a pending pod that fits the node", func() {
		pool := weekly()
		result := round(pool, Node("node", pool, "m5.large", A, aged(2*week)), running("web", "node"), Pod("pending"))
		Expect(removals(result)).To(Equal([]string{"node Expired"}))
		Expect(result.Launch).To(ConsistOf(HaveField("Pods", HaveLen(2))))
	})

	It("reads a claim's own expireAfter, and waits no longer than that again", func() {
		pool := weekly(Budgets(karpv1.Budget{Nodes: "0"}))
		node := Node("node", pool, "m5.large", A)
		claim := claimOf(node)
		claim.CreationTimestamp, claim.Spec.ExpireAfter = metav1.NewTime(Now.Add(-121*time.Minute)), "1h"
		Expect(removals(round(pool, node, claim))).To(Equal([]string{"node Expired"}))
	})
})

var _ = Describe("an active move", func() {
	pool := Pool("general")
	active := disrupt.ActiveMove{Reason: plan.ReasonUnderutilized, Sources: []string{"claim-old"}, Replacements: []string{"claim-new"}}
	withActiveMove := func(pods ...any) *model.Cluster {
		old, replacement := Node("old", pool, "m5.2xlarge", A), Node("new", pool, "m5.large", A)
		cluster := Cluster(pool, old, claimOf(old), replacement, claimOf(replacement), Node("other", pool, "m5.large", A), pods,
			running("held", "old", Size("1800m", "1Gi")), running("a-small", "old", Size("500m", "1Gi")), running("large", "old", Size("1", "1Gi")))
		cluster.Leaving, cluster.Assignments = map[string]bool{"claim-old": true}, map[string]string{"default/held-old": "claim-new"}
		return cluster
	}
	check := func(cluster *model.Cluster) disrupt.Verdict {
		return disrupt.Check(context.Background(), cluster, usual, active)
	}

	It("evicts the largest pods for existing nodes first, and those for replacements last", func() {
		Expect(check(withActiveMove())).To(Equal(disrupt.Verdict{Place: []plan.Placement{
			{Node: "other", Pods: []string{"default/large-old", "default/a-small-old"}},
			{Node: "new", NodeClaim: "claim-new", Pods: []string{"default/held-old"}},
		}}))
	})

	It("stops when its room has been taken", func() {
		Expect(check(withActiveMove(running("intruder", "other", Size("1", "1Gi")))).Obstacle).To(ContainSubstring("no longer has a place"))
	})

	It("stops when a pod becomes protected, but not for a spent PDB", func() {
		Expect(check(withActiveMove(running("job", "old", annotated(karpv1.DoNotDisruptAnnotationKey, "true")))).Obstacle).To(ContainSubstring("default/job-old"))
		Expect(check(withActiveMove(PDB("large", "large", 0))).Obstacle).To(BeEmpty())
	})

	It("stops when a pod has arrived that would have kept the node", func() {
		Expect(check(withActiveMove(Pod("bare", On("old")))).Obstacle).To(ContainSubstring("no controller"))
		wasEmpty := disrupt.ActiveMove{Reason: plan.ReasonEmpty, Sources: active.Sources}
		Expect(disrupt.Check(context.Background(), withActiveMove(), usual, wasEmpty).Obstacle).To(ContainSubstring("no longer empty"))
	})

	It("holds its replacement's room against provisioning, which launches nothing for it", func() {
		result := provision.Plan(context.Background(), withActiveMove(Replicas("late", 2, Size("1800m", "1Gi"))), provision.Options{})
		Expect(result.Place).To(ContainElement(plan.Placement{Node: "new", NodeClaim: "claim-new", Pods: []string{"default/held-old"}}))
		Expect(result.Launch).To(ConsistOf(HaveField("Pods", ConsistOf(HavePrefix("default/late")))))
	})
})
