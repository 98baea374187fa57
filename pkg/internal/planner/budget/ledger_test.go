package budget_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/budget"
	. "github.com/stowage-sh/stowage/pkg/internal/planner/plantest"
	"github.com/stowage-sh/stowage/pkg/plan"
)

var _ = Describe("the ledger, with a replica on each of two nodes,", func() {
	var (
		cluster *model.Cluster
		ledger  *budget.Ledger
		a, b    *model.Node
	)
	BeforeEach(func() {
		pool := Pool("general", Budgets(karpv1.Budget{Nodes: "100%"}))
		cluster = Cluster(pool)
		for _, name := range []string{"a", "b"} {
			Add(cluster, Node(name, pool, "m5.large", A), Pod("web-"+name, Labelled("app", "web"), OwnedBy("ReplicaSet", "web"), On(name)))
		}
	})
	open := func(pdbs ...any) {
		Add(cluster, pdbs...)
		snap := model.New(cluster)
		nodes := lo.KeyBy(snap.Existing, func(node *model.Node) string { return node.Name })
		ledger, a, b = budget.New(snap, cluster, false), nodes["a"], nodes["b"]
	}
	admit := func(pace budget.Pace, nodes ...*model.Node) *budget.Hold {
		return ledger.Admit(nodes, plan.ReasonUnderutilized, pace)
	}
	mayEvictFrom := func(node *model.Node, pace budget.Pace) bool { return ledger.AdmitEviction(node.Pods[0], node, pace) }
	held := func(cause plan.Hold, words string) OmegaMatcher {
		return And(HaveField("Cause", cause), HaveField("Problem", ContainSubstring(words)))
	}
	taken := held(plan.HoldBudget, "default/web is taken")

	It("lets both nodes go at once if the budget has a disruption for each", func() {
		open(PDB("web", "web", 2))
		Expect(admit(budget.AtOnce, a, b)).To(BeNil())
	})

	It("lets them share one disruption only in waves, and spends nothing by being asked", func() {
		open(PDB("web", "web", 1))
		Expect(admit(budget.AtOnce, a, b)).To(taken)
		Expect(admit(budget.InWaves, a, b)).To(BeNil())
		Expect(admit(budget.AtOnce, b)).To(BeNil())
	})

	It("charges a node's removal to later removals and evictions", func() {
		open(PDB("web", "web", 1))
		ledger.Spend([]*model.Node{a})
		Expect(admit(budget.InWaves, b)).To(taken)
		Expect(mayEvictFrom(b, budget.InWaves)).To(BeFalse())
	})

	It("charges an eviction to later removals, and to evictions that do not take turns", func() {
		open(PDB("web", "web", 1))
		ledger.SpendEviction(a.Pods[0])
		Expect(admit(budget.AtOnce, b)).To(taken)
		Expect(mayEvictFrom(b, budget.AtOnce)).To(BeFalse())
		Expect(mayEvictFrom(b, budget.InWaves)).To(BeTrue())
	})

	It("charges a node that is already being deleted", func() {
		cluster.Nodes[0].DeletionTimestamp = &metav1.Time{Time: Now}
		open(PDB("web", "web", 1))
		Expect(admit(budget.AtOnce, b)).To(taken)
	})

	It("keeps the node of an unready pod that could be evicted now, as it may become ready", func() {
		cluster.Pods[0].Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionFalse}}
		pdb := PDB("web", "web", 0)
		pdb.Status.DesiredHealthy, pdb.Status.CurrentHealthy = 1, 1
		open(pdb)
		Expect(mayEvictFrom(a, budget.AtOnce)).To(BeTrue())
		Expect(admit(budget.AtOnce, a)).To(held(plan.HoldPDB, "allows no disruption"))
	})

	DescribeTable("passes over a budget that can never agree only for drift with a deadline",
		func(words string, pdbs ...any) {
			cluster.NodePools[0].Spec.Template.Spec.TerminationGracePeriod = "1h"
			open(pdbs...)
			Expect(admit(budget.AtOnce, a)).To(held(plan.HoldPDB, words))
			Expect(ledger.Admit([]*model.Node{a}, plan.ReasonDrifted, budget.AtOnce)).To(BeNil())
		},
		Entry("one with nothing to spare", "allows no disruption", PDB("web", "web", 0)),
		Entry("one of two", "under two PodDisruptionBudgets", PDB("web", "web", 1), PDB("other", "web", 1)),
	)
})
