package disrupt_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/planner/disrupt"
	. "github.com/stowage-sh/stowage/pkg/internal/planner/plantest"
	"github.com/stowage-sh/stowage/pkg/plan"
)

var _ = Describe("consolidation", func() {
	pool := Pool("general")
	policy := func(name karpv1.ConsolidationPolicy) PoolOption {
		return disruption(func(d *karpv1.Disruption) { d.ConsolidationPolicy = name })
	}

	It("deletes the dearer node when its pods fit the other", func() {
		result := round(pool, Node("small", pool, "m5.large", A), Node("large", pool, "m5.xlarge", A), running("a", "small"), running("b", "large"))
		Expect(result.Moves).To(Equal([]plan.Move{{
			Reason: "Underutilized", Nodes: []string{"large"}, Launches: []string{}, HourlySaving: 0.192,
			Place: []plan.Placement{{Node: "small", Pods: []string{"default/b-large"}}},
		}}))
		Expect(result).To(blocks("small", plan.HoldBusy, "about to receive pods"))
	})

	It("replaces a node with a cheaper one, and lists only fallbacks that save too", func() {
		general := GeneralPool("general")
		result := round(general, Node("node", general, "m5.large", A), running("web", "node"))
		Expect(result.Launch).To(HaveLen(1))
		Expect(result.Launch[0].Fallbacks).To(HaveEach(HaveField("HourlyPrice", BeNumerically("<=", 0.096-disrupt.DefaultMinSaving))))
	})

	It("merges pairs into another family, zone by zone", func() {
		merging := Pool("general", OfTypes("c5.xlarge", "m5.xlarge"))
		objects := []any{merging}
		for name, zone := range map[string]string{"a1": A, "a2": A, "b1": B, "b2": B} {
			objects = append(objects, Node(name, merging, "c5.xlarge", zone), running("cache", name, Size("1500m", "5Gi"), Selecting(Zone, zone)))
		}
		result := round(objects...)
		Expect(result.Remove).To(HaveLen(4))
		Expect(launched(result)).To(Equal([]string{"m5.xlarge", "m5.xlarge"}))
	})

	It("repacks many nodes into several, although another pod has no place", func() {
		// Each node is full, and one large node pays only for three or more of them.
		mixed := Pool("general", OfTypes("c5.xlarge", "r5.2xlarge"))
		objects := []any{mixed, Pod("impossible", Size("99", "1Gi"))}
		for _, app := range []string{"a", "b", "c", "d"} {
			for _, node := range []string{app + "1", app + "2"} {
				objects = append(objects, Node(node, mixed, "c5.xlarge", A), running(app, node, Size("500m", "5Gi"), Avoiding(app, Host)))
			}
		}
		result := round(objects...)
		Expect(result.Moves).To(ConsistOf(HaveField("Nodes", HaveLen(8))))
		Expect(launched(result)).To(Equal([]string{"r5.2xlarge", "r5.2xlarge"}))
	})

	It("takes the move that saves most for each pod when the budget allows one", func() {
		one := Pool("general", Budgets(karpv1.Budget{Nodes: "1"}))
		Expect(removals(round(one, Node("spare", nil, "m5.4xlarge", A), Node("crowded", one, "m5.2xlarge", A), Node("sparse", one, "m5.xlarge", A),
			Replicas("many", 12, On("crowded")), running("few", "sparse")))).To(Equal([]string{"sparse Underutilized"}))
	})

	It("skips a saving under the minimum", func() {
		near := Pool("general", OfTypes("m5.large", "m5a.large"))
		cluster := Cluster(near, Node("node", near, "m5.large", A), running("web", "node", Size("1", "1Gi")))
		Expect(disrupt.Plan(context.Background(), cluster, disrupt.Options{MinSaving: 0.011})).To(keeps("node", plan.HoldNoSaving, "$0.0100 an hour, under the minimum of $0.0110"))
		Expect(launched(disrupt.Plan(context.Background(), cluster, disrupt.Options{MinSaving: 0.009}))).To(Equal([]string{"m5a.large"}))
	})

	It("asks more of a move that disturbs many pods", func() {
		near := Pool("general", OfTypes("m5.xlarge", "m5a.xlarge"))
		Expect(round(near, Node("node", near, "m5.xlarge", A), Replicas("web", 4, On("node"))).Remove).To(HaveLen(1))
		Expect(round(near, Node("node", near, "m5.xlarge", A), Replicas("web", 19, On("node")))).To(keeps("node", plan.HoldNoSaving, "minimum of $0.0400"))
	})

	It("buys no node for a modest saving while the pool is still shedding others", func() {
		near := Pool("general", OfTypes("m5.xlarge", "m5a.xlarge"))
		result := round(near, Node("spare", nil, "m5.large", A), Node("light", near, "m5.xlarge", A), Node("heavy", near, "m5.xlarge", A),
			running("a", "light", Size("1", "1Gi")), running("b", "heavy", Size("3500m", "1Gi")))
		Expect(removals(result)).To(Equal([]string{"light Underutilized"}))
		Expect(result).To(blocks("heavy", plan.HoldBusy, "waits until"))
	})

	It("removes only empty nodes under WhenEmpty", func() {
		lazy := Pool("general", policy(karpv1.ConsolidationPolicyWhenEmpty))
		result := round(lazy, DaemonSet("agent"), Node("empty", lazy, "m5.large", A), Node("large", lazy, "m5.4xlarge", A), running("web", "large"),
			Pod("agent-1", OwnedBy("DaemonSet", "agent"), On("empty")))
		Expect(removals(result)).To(Equal([]string{"empty Empty"}))
		Expect(result).To(blocks("large", plan.HoldPolicy, "WhenEmpty"))
	})

	It("counts a node as empty if its pods cost nothing to move and fit elsewhere", func() {
		lazy := Pool("general", policy(karpv1.ConsolidationPolicyWhenEmpty))
		objects := []any{lazy, Node("node", lazy, "m5.xlarge", A), running("filler", "node", annotated(corev1.PodDeletionCost, "-2147483647"))}
		Expect(round(objects...)).To(keeps("node", plan.HoldNoPlace, "fits no other node"))
		Expect(removals(round(objects, Node("spare", nil, "m5.large", A)))).To(Equal([]string{"node Empty"}))
	})

	It("asks for a larger saving under Balanced", func() {
		cluster := func(name karpv1.ConsolidationPolicy) []any {
			near := Pool("general", OfTypes("m5.xlarge", "m5a.xlarge"), policy(name))
			return []any{near, Node("node", near, "m5.xlarge", A), running("web", "node", Size("3", "1Gi"))}
		}
		Expect(round(cluster(karpv1.ConsolidationPolicyWhenEmptyOrUnderutilized)).Remove).To(HaveLen(1))
		Expect(round(cluster(karpv1.ConsolidationPolicyBalanced))).To(keeps("node", plan.HoldNoSaving, "Balanced"))
	})

	It("keeps an empty node that a pending pod is about to use", func() {
		Expect(round(pool, Node("node", pool, "m5.large", A), Pod("web"))).To(keeps("node", plan.HoldBusy, "about to receive"))
	})

	It("does not count on room that an active move is going to take", func() {
		leaving := Node("leaving", pool, "m5.large", A)
		cluster := Cluster(pool, leaving, claimOf(leaving), Node("node", pool, "m5.large", A), Node("spare", nil, "m5.large", A),
			running("a", "leaving", Size("1500m", "1Gi")), running("b", "node", Size("1500m", "1Gi")))
		cluster.Leaving = map[string]bool{"claim-leaving": true}
		Expect(roundOf(cluster)).To(keeps("node", plan.HoldNoSaving, ""))
	})

	It("does not count on a packing that kube-scheduler would miss", func() {
		// The pods fit only if the large one takes the fuller node, which the scheduler avoids.
		one := Pool("general", OfTypes("m5.xlarge"))
		Expect(round(one, Node("node", one, "m5.xlarge", A), Node("fuller", nil, "m5.xlarge", A), Node("emptier", nil, "m5.xlarge", A),
			Pod("x", On("fuller"), Size("2900m", "1Gi")), Pod("y", On("emptier"), Size("2500m", "1Gi")),
			running("large", "node", Size("1", "1Mi")), Replicas("small", 2, On("node"), Size("700m", "1Mi")))).To(keeps("node", plan.HoldNoSaving, ""))
	})

	DescribeTable("leaves three replicas on their three nodes",
		func(rule PodOption) {
			Expect(round(pool, Node("a", pool, "m5.large", A), Node("b", pool, "m5.large", B), Node("c", pool, "m5.large", C),
				running("web", "a", rule), running("web", "b", rule), running("web", "c", rule)).Remove).To(BeEmpty())
		},
		Entry("for a zone spread", Spread(Zone)),
		Entry("for a soft zone spread", Spread(Zone, Soft)),
		Entry("for a soft host spread", Spread(Host, Soft)),
		Entry("for anti-affinity", Avoiding("web", Host)),
		Entry("for preferred anti-affinity", RatherAvoiding("web", Zone)),
	)

	Describe("when the pool cannot launch again where a pod is", func() {
		// The limit stands for anything that keeps a pool from launching.
		frozen := Pool("general", Limits("nodes", "0"))
		cluster := func(pods ...any) []any {
			return append(pods, frozen, Node("node", frozen, "m5.large", A), Node("spare", nil, "m5.xlarge", B))
		}

		DescribeTable("keeps the node",
			func(words string, pods ...any) {
				Expect(round(cluster(pods...))).To(keeps("node", plan.HoldPreference, words))
			},
			Entry("for a node preference", "prefers less", running("web", "node", Preferring(1, Term(Zone, "In", A)))),
			Entry("for a soft spread", "spread", running("web", "node", Spread(Zone, Soft)), running("web", "spare", Spread(Zone, Soft))),
			Entry("for a required spread, whose domain would vanish", "spread", running("web", "node", Spread(Zone)), running("web", "spare", Spread(Zone))),
			Entry("for the spread of a pod that stays", "spread", running("web", "node"), running("web", "spare", Spread(Zone, Soft))),
			Entry("for preferred anti-affinity", "PodAntiAffinity", running("web", "node", RatherAvoiding("db", Host)), running("db", "spare")),
			Entry("for a pod that follows one of its own", "default/web-full", running("db", "node"),
				Node("full", nil, "m5.large", A), running("web", "full", Size("1900m", "1Gi"), Near("db", Zone))),
		)

		It("lets it go if the preference is not met now either", func() {
			Expect(round(cluster(running("web", "node", Preferring(1, Term(Zone, "In", C))))).Remove).To(HaveLen(1))
		})
	})

	Describe("spot", func() {
		both := Allowing(karpv1.CapacityTypeLabelKey, "spot", "on-demand")
		asSpot := func(node *corev1.Node) { node.Labels[karpv1.CapacityTypeLabelKey] = "spot" }
		gated := disrupt.Options{SpotToSpot: true}

		It("replaces on-demand", func() {
			mixed := Pool("general", both)
			Expect(round(mixed, Node("node", mixed, "m5.large", A), running("web", "node")).Launch).To(ConsistOf(HaveField("CapacityType", "spot")))
		})

		It("replaces spot only behind its gate", func() {
			wide := GeneralPool("general", both)
			cluster := Cluster(wide, Node("node", wide, "m5.4xlarge", A, asSpot), running("web", "node"))
			Expect(roundOf(cluster)).To(keeps("node", plan.HoldPolicy, "SpotToSpotConsolidation"))
			Expect(len(disrupt.Plan(context.Background(), cluster, gated).Launch[0].Fallbacks)).To(BeNumerically(">=", 14))
		})

		It("and only with 15 cheaper offerings", func() {
			narrow := Pool("general", both)
			cluster := Cluster(narrow, Node("node", narrow, "m5.4xlarge", A, asSpot), running("web", "node"))
			Expect(disrupt.Plan(context.Background(), cluster, gated)).To(keeps("node", plan.HoldNoSaving, "Only 9 spot offerings"))
		})
	})
})
