package disrupt_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/model/buffer"
	"github.com/stowage-sh/stowage/pkg/internal/planner/disrupt"
	. "github.com/stowage-sh/stowage/pkg/internal/planner/plantest"
	"github.com/stowage-sh/stowage/pkg/plan"
)

var onDemand = Allowing(karpv1.CapacityTypeLabelKey, karpv1.CapacityTypeOnDemand)

var _ = Describe("a static pool", func() {
	It("is scaled down past its budget, in the order of what is least missed", func() {
		order := []string{"unlaunched", "empty", "light", "heavy", "protected"}
		for surplus := range len(order) + 1 {
			pool := Pool("fixed", Static(int64(len(order)-surplus)), Budgets(karpv1.Budget{Nodes: "0"}))
			unlaunched := claimOf(Node("n", pool, "m5.large", A))
			unlaunched.Name, unlaunched.Status.ProviderID, unlaunched.Labels = "unlaunched", "", map[string]string{karpv1.NodePoolLabelKey: pool.Name}
			cluster := Cluster(pool, unlaunched, running("a", "light"), running("a", "heavy"), running("b", "heavy"),
				running("c", "protected", annotated(karpv1.DoNotDisruptAnnotationKey, "true")))
			for _, name := range order[1:] {
				node := Node(name, pool, "m5.large", A)
				Add(cluster, node, claimOf(node))
			}
			result := roundOf(cluster)
			Expect(removals(result)).To(Equal(lo.Map(order[:surplus], func(name string, _ int) string { return name + " ScaledDown" })))
			Expect(result.Launch).To(BeEmpty())
		}
	})

	It("is scaled down in its fullest zone, and not while paused", func() {
		pool := Pool("fixed", Static(2))
		cluster := Cluster(pool, Node("a", pool, "m5.large", A), Node("b-1", pool, "m5.large", B), Node("b-2", pool, "m5.large", B))
		Expect(removals(roundOf(cluster))).To(Equal([]string{"b-1 ScaledDown"}))

		paused := disrupt.Options{Kept: disrupt.Kept{"a": {}, "b-1": {}, "b-2": {}}}
		Expect(disrupt.Plan(context.Background(), cluster, paused).Remove).To(BeEmpty())
	})

	It("gives up an unready node first, and one with resource claims last", func() {
		pool := Pool("fixed", Static(1))
		claiming := func(pod *corev1.Pod) { pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu"}} }
		unready := Node("c", pool, "m5.large", A, func(node *corev1.Node) { node.Status.Conditions[0].Status = corev1.ConditionFalse })
		Expect(removals(roundOf(Cluster(pool, Node("a", pool, "m5.large", A), Node("b", pool, "m5.large", A), unready,
			running("train", "a", claiming), running("web", "b"), running("web", "c"))))).To(Equal([]string{"c ScaledDown", "b ScaledDown"}))
	})

	It("loses no node for a Node that has no claim, or while one of its nodes is kept", func() {
		pool := Pool("fixed", Static(1))
		a, b := Node("a", pool, "m5.large", A), Node("b", pool, "m5.large", B)
		Expect(roundOf(Cluster(pool, a, claimOf(a), b)).Remove).To(BeEmpty())
		Expect(disrupt.Plan(context.Background(), Cluster(pool, a, b), disrupt.Options{Kept: disrupt.Kept{"b": {}}}).Remove).To(BeEmpty())
	})

	It("has a long-expired node forced out only if it can launch another", func() {
		overdue := func(instanceType string) *plan.Plan {
			pool := Pool("fixed", Static(1), OfTypes(instanceType), Limits("nodes", "1"), func(pool *karpv1.NodePool) { pool.Spec.Template.Spec.ExpireAfter = "1h" })
			return roundOf(Cluster(pool, Node("old", pool, "m5.large", A, aged(9*time.Hour))))
		}
		Expect(overdue("m5.large").Moves).To(ConsistOf(And(HaveField("Forced", true), HaveField("Launches", HaveLen(1)))))
		Expect(overdue("m5.none").Remove).To(BeEmpty())
	})

	drifted := func(options ...PoolOption) *model.Cluster {
		pool := Pool("fixed", append(options, Static(3), onDemand, OfTypes("m5.large", "m5.xlarge"))...)
		cluster := Cluster(pool)
		for _, zone := range []string{A, B, C} {
			node := Node(zone, pool, "m5.xlarge", zone)
			Add(cluster, node, claimOf(node, karpv1.ConditionDrifted))
		}
		return cluster
	}

	It("replaces a drifted node one for one, in its zone and with room for its pods", func() {
		cluster := drifted(Budgets(karpv1.Budget{Nodes: "3"}))
		Add(cluster, running("large", B, Size("3", "1Gi")))
		result := roundOf(cluster)
		Expect(result.Moves).To(And(HaveLen(3), HaveEach(HaveField("Launches", HaveLen(1)))))
		Expect(lo.Map(result.Launch, func(l plan.Launch, _ int) string { return fmt.Sprint(l.Zone, " ", l.InstanceType, l.Pods) })).
			To(ConsistOf(A+" m5.large[]", B+" m5.xlarge[default/large-"+B+"]", C+" m5.large[]"))
	})

	It("replaces no more than its budget and its limit allow", func() {
		Expect(roundOf(drifted(Budgets(karpv1.Budget{Nodes: "1"}))).Moves).To(HaveLen(1))
		Expect(roundOf(drifted(Budgets(karpv1.Budget{Nodes: "3"}), Limits("nodes", "5"))).Moves).To(HaveLen(2))
		Expect(roundOf(drifted(Limits("nodes", "3")))).To(keeps(A, plan.HoldPolicy, "keep limits.nodes above replicas"))
	})

	DescribeTable("neither launches nor removes for an active move",
		func(replacement map[string]string) {
			pool := Pool("fixed", Static(2))
			source := Node("source", pool, "m5.large", A)
			cluster := Cluster(pool, source, claimOf(source), Node("other", pool, "m5.large", B))
			cluster.Leaving = map[string]bool{"claim-source": true}
			if replacement != nil {
				node := Node("replacement", pool, "m5.large", A)
				claim := claimOf(node)
				claim.Annotations = replacement
				Add(cluster, node, claim)
			}
			Expect(roundOf(cluster)).To(And(HaveField("Launch", BeEmpty()), HaveField("Remove", BeEmpty())))
		},
		Entry("before its replacement exists", nil),
		Entry("while that is held", map[string]string{stowage.ReplacementAnnotation: "move"}),
		Entry("once that is released", map[string]string{}),
	)
})

var _ = It("consolidates by the prices that overlays give", func() {
	pool := Pool("default", onDemand, OfTypes("m5.large", "m5.xlarge"))
	objects := []any{pool, Node("node", pool, "m5.xlarge", A), running("web", "node")}
	Expect(launched(roundOf(Cluster(objects)))).To(Equal([]string{"m5.large"}))
	committed := Overlay("committed", Adjusting("-60%", 1), corev1.LabelInstanceTypeStable, "m5.xlarge")
	Expect(roundOf(Cluster(objects, committed))).To(keeps("node", plan.HoldNoSaving, ""))
})

var _ = Describe("a buffer", func() {
	half := Size("900m", "1Gi")
	everyNode := Budgets(karpv1.Budget{Nodes: "100%"})
	pool := Pool("default", onDemand, OfTypes("m5.large", "m5.2xlarge"), everyNode)

	It("keeps as many empty nodes as it needs", func() {
		result := roundOf(Cluster(pool, Buffer("web", 3, half), Node("a", pool, "m5.large", A), Node("b", pool, "m5.large", A), Node("c", pool, "m5.large", A)))
		Expect(removals(result)).To(Equal([]string{"a Empty"}))
		Expect(result).To(And(blocks("b", plan.HoldBuffer, "default/web"), blocks("c", plan.HoldBuffer, "default/web")))
	})

	It("keeps pods from being packed into its room", func() {
		objects := []any{pool, Node("a", pool, "m5.large", A), Node("b", pool, "m5.large", A), running("x", "a", half), running("x", "b", half)}
		Expect(roundOf(Cluster(objects)).Remove).To(HaveLen(1))
		Expect(roundOf(Cluster(objects, Buffer("web", 2, half))).Remove).To(BeEmpty())
	})

	It("does not trade a ready node for one that is starting", func() {
		booting := Node("booting", pool, "m5.large", A, func(node *corev1.Node) { delete(node.Labels, karpv1.InitializedLabelKey) })
		Expect(roundOf(Cluster(pool, Buffer("web", 1, half), Node("ready", pool, "m5.large", A), booting))).To(keeps("ready", plan.HoldBuffer, ""))
	})

	It("moves to a cheaper node, unless its pool removes only empty ones", func() {
		result := roundOf(Cluster(pool, Buffer("web", 2, half), Node("large", pool, "m5.2xlarge", A)))
		Expect(removals(result)).To(Equal([]string{"large Underutilized"}))
		Expect(result.Launch).To(ConsistOf(And(HaveField("InstanceType", "m5.large"), HaveField("Headroom", HaveKeyWithValue("default/web", 2)))))

		wary := Pool("default", disruption(func(d *karpv1.Disruption) { d.ConsolidationPolicy = karpv1.ConsolidationPolicyWhenEmpty }))
		Expect(roundOf(Cluster(wary, Buffer("web", 2, half), Node("large", wary, "m5.2xlarge", A)))).To(keeps("large", plan.HoldBuffer, ""))
	})

	It("has its room replaced before a drifted node goes", func() {
		node := Node("old", pool, "m5.large", A)
		result := roundOf(Cluster(pool, Buffer("web", 2, half), node, claimOf(node, karpv1.ConditionDrifted)))
		Expect(result.Moves).To(ConsistOf(And(HaveField("Reason", plan.ReasonDrifted), HaveField("Launches", HaveLen(1)))))
	})

	It("keeps every node while it cannot be read", func() {
		unread := buffer.Buffer{Object: Buffer("web", 0).Object, Problem: "no answer", Unknown: true}
		Expect(roundOf(Cluster(pool, unread, Node("node", pool, "m5.large", A)))).To(keeps("node", plan.HoldUnknown, "no answer"))
	})

	It("stays filled while a halved cluster settles, and causes no churn", func() {
		for seed := range uint64(6) {
			random := rand.New(rand.NewPCG(seed, 1))
			cluster := Services(60, random)
			for i := range 1 + random.IntN(3) {
				app := fmt.Sprint("burst-", i)
				rule := lo.NthOr([]PodOption{Avoiding(app, Host), Spread(Zone)}, random.IntN(4), func(*corev1.Pod) {})
				Add(cluster, Buffer(app, 1+random.IntN(8), Size(fmt.Sprint(200+random.IntN(2500), "m"), fmt.Sprint(256+random.IntN(6000), "Mi")), rule))
			}
			cluster, _ = halved(cluster, random)
			for number := 1; ; number++ {
				Expect(number).To(BeNumerically("<", 60), "seed %d", seed)
				result := roundOf(cluster)
				for _, b := range result.Buffers {
					Expect(b.Ready).To(Equal(b.Replicas), "seed %d, round %d", seed, number)
				}
				if len(result.Remove) == 0 {
					break
				}
				Apply(cluster, result, number)
			}
		}
	})
})

var _ = Describe("a node that starves a DaemonSet", func() {
	agent := DaemonSet("agent", Size("500m", "100Mi"))
	withSetting := func(pool *karpv1.NodePool, options ...PodOption) *plan.Plan {
		cluster := Cluster(pool, agent)
		for _, name := range []string{"a", "b"} {
			Add(cluster, Node(name, pool, "m5.large", A), With(running("web", name, Size("1700m", "1Gi")), options...), Awaiting(agent, name))
		}
		Expect(roundOf(cluster).Remove).To(BeEmpty())
		settings := usual
		settings.ReplaceForDaemonSets = true
		return disrupt.Plan(context.Background(), cluster, settings)
	}
	poolWith := func(budget karpv1.Budget, types ...string) *karpv1.NodePool {
		return Pool("default", onDemand, OfTypes(append(types, "m5.large")...), Budgets(budget), disruption(func(d *karpv1.Disruption) { d.ConsolidateAfter = karpv1.Never }))
	}
	one := karpv1.Budget{Nodes: "1"}

	It("is replaced only behind the setting, and within the budget", func() {
		result := withSetting(poolWith(one, "m5.xlarge"))
		Expect(removals(result)).To(Equal([]string{"a DaemonSetDoesNotFit"}))
		Expect(launched(result)).To(Equal([]string{"m5.xlarge"}))
		Expect(result).To(blocks("b", plan.HoldBudget, "DaemonSetDoesNotFit, but stays"))
	})

	Describe("without the setting", func() {
		// An m5.large has 1930m, so these pods leave the agent 370m short.
		crowded := func(pool *karpv1.NodePool, nodes []string, options ...PodOption) *model.Cluster {
			cluster := Cluster(pool, agent)
			for _, name := range nodes {
				Add(cluster, Node(name, pool, "m5.large", A), Awaiting(agent, name))
				for app, cpu := range map[string]string{"tiny": "100m", "small": "300m", "middle": "400m", "large": "1000m"} {
					Add(cluster, With(running(app, name, Size(cpu, "100Mi")), options...))
				}
			}
			return cluster
		}

		It("loses the fewest and smallest pods that make room, within the budget", func() {
			result := roundOf(crowded(poolWith(one), []string{"a", "b"}))
			Expect(result.Remove).To(BeEmpty())
			Expect(result.Launch).To(HaveLen(1))
			Expect(result.Evict).To(ConsistOf(And(
				HaveField("Pod", ContainSubstring("middle")), HaveField("From", "a"), HaveField("To", result.Launch[0].Name), HaveField("Reason", plan.ReasonDaemonSet))))
		})

		It("loses two pods where no movable one is enough, and uses room that there is", func() {
			pool := poolWith(one)
			cluster := crowded(pool, []string{"a"}, func(pod *corev1.Pod) {
				if pod.Spec.Containers[0].Resources.Requests.Cpu().MilliValue() >= 400 {
					pod.Spec.RestartPolicy = corev1.RestartPolicyNever
				}
			})
			Add(cluster, Node("roomy", pool, "m5.large", A))
			result := roundOf(cluster)
			Expect(result.Launch).To(BeEmpty())
			Expect(result.Evict).To(ConsistOf(HaveField("Pod", ContainSubstring("small")), HaveField("Pod", ContainSubstring("tiny"))))
		})

		It("loses no pod if that is forbidden, or would not make room", func() {
			Expect(roundOf(crowded(poolWith(karpv1.Budget{Nodes: "0", Reasons: []karpv1.DisruptionReason{"Drifted"}}), []string{"a"})).Evict).To(BeEmpty())
			Expect(roundOf(crowded(poolWith(one), []string{"a"}, func(pod *corev1.Pod) {
				if pod.Spec.Containers[0].Resources.Requests.Cpu().MilliValue() > 100 {
					annotated(karpv1.DoNotDisruptAnnotationKey, "true")(pod)
				}
			})).Evict).To(BeEmpty())
		})
	})

	It("stays if the new node would starve it too", func() {
		late := DaemonSet("late", Size("500m", "100Mi"), Selecting("example.com/discovered", "true"))
		pool, settings := poolWith(one, "m5.xlarge"), usual
		settings.ReplaceForDaemonSets = true
		cluster := Cluster(pool, late, Awaiting(late, "a"), running("web", "a", Size("1700m", "1Gi")),
			Node("a", pool, "m5.large", A, func(node *corev1.Node) { node.Labels["example.com/discovered"] = "true" }))
		Expect(disrupt.Plan(context.Background(), cluster, settings)).To(keeps("a", plan.HoldUnknown, "add that label"))
	})

	It("stays under a budget for drift, for do-not-disrupt, for a bare pod, and where no type would do", func() {
		Expect(withSetting(poolWith(karpv1.Budget{Nodes: "0", Reasons: []karpv1.DisruptionReason{"Drifted"}}, "m5.xlarge"))).To(keeps("a", plan.HoldBudget, ""))
		Expect(withSetting(poolWith(one, "m5.xlarge"), annotated(karpv1.DoNotDisruptAnnotationKey, "true"))).To(keeps("a", plan.HoldDoNotDisrupt, ""))
		Expect(withSetting(poolWith(one, "m5.xlarge"), func(pod *corev1.Pod) { pod.OwnerReferences = nil })).To(keeps("a", plan.HoldUnknown, "no controller"))
		Expect(withSetting(poolWith(one))).To(keeps("a", plan.HoldNoPlace, ""))
	})
})
