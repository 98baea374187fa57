package rebalance_test

import (
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/descheduler"
	. "github.com/stowage-sh/stowage/pkg/internal/planner/plantest"
	"github.com/stowage-sh/stowage/pkg/internal/planner/rebalance"
)

func protected(pod *corev1.Pod) {
	pod.Annotations = map[string]string{karpv1.DoNotDisruptAnnotationKey: "true"}
}

func live(options rebalance.Options, periodic bool) rebalance.Options {
	options.Live = &rebalance.Live{
		Periodic: periodic, BackingOff: func(pod *corev1.Pod, _ descheduler.Strategy) bool { return pod.Labels["app"] == "backoff" },
		Begin: func(*descheduler.Rule) func() { return func() {} },
	}
	return options
}

var _ = Describe("A tainted node", func() {
	bad, good := node("bad", A, tainted("fault")), node("good", B)

	It("is left alone without a policy", func() {
		Expect(round(rebalance.Options{}, bad, good, running(2, "web", "bad")).Evict).To(BeEmpty())
	})

	It("loses the pods that do not tolerate the taint, to one new node if need be", func() {
		result := round(rules(taints), Pool("general", neverConsolidating), bad,
			running(6, "web", "bad", Size("500m", "1Gi")), running(1, "probe", "bad", Tolerating("fault")))
		Expect(routes(result)).To(And(HaveLen(6), HaveEach(HavePrefix("web bad>new"))))
		Expect(result.HourlyCost).To(BeNumerically("<=", 0.192))
	})

	It("keeps the pods that have nowhere to go", func() {
		Expect(routes(round(rules(taints), bad, good, running(2, "web", "bad", Size("3", "1Gi"))))).To(ConsistOf("web bad>good"))
	})

	DescribeTable("keeps its pods",
		func(options rebalance.Options, objects ...any) {
			Expect(round(options, append(objects, good)...).Evict).To(BeEmpty())
		},
		Entry("under do-not-disrupt", rules(taints), bad, running(1, "web", "bad", protected)),
		Entry("under its own do-not-disrupt", rules(taints), running(1, "web", "bad"), node("bad", A, tainted("fault"), func(n *corev1.Node) {
			n.Annotations = map[string]string{karpv1.DoNotDisruptAnnotationKey: "true"}
		})),
		Entry("under a spent budget", rules(taints), bad, running(1, "web", "bad"), PDB("web", "web", 0)),
		Entry("under two budgets", rules(taints), bad, running(1, "web", "bad"), PDB("one", "web", 1), PDB("two", "web", 1)),
		Entry("that nothing would recreate", rules(taints), bad, Pod("bare", On("bad"))),
		Entry("that the evictor protects", rules(taints, "DefaultEvictor {minReplicas: 2}"), bad, running(1, "web", "bad")),
		Entry("that fit no node that nodeFit selects", rules(taints, "DefaultEvictor {nodeFit: true, nodeSelector: a=b}"), bad, running(1, "web", "bad")),
		Entry("outside the node selector", rules(taints, "nodeSelector: a=b"), bad, running(1, "web", "bad")),
		Entry("that are backing off", live(rules(taints), true), bad, running(1, "backoff", "bad")),
		Entry("for a cordon", rules(taints), running(1, "web", "bad"), node("bad", A, func(n *corev1.Node) { n.Spec.Unschedulable = true })),
		Entry("for Stowage's own taints", rules(taints), running(1, "web", "bad"),
			node("bad", A, tainted(karpv1.DisruptedTaintKey), tainted(stowage.RebalancingTaintKey))),
	)

	DescribeTable("loses no more than is allowed",
		func(options rebalance.Options, evictions int, objects ...any) {
			Expect(round(options, append(objects, bad, node("worse", A, tainted("fault")), good,
				running(3, "web", "bad"), running(3, "api", "worse", Namespace("other")))...).Evict).To(HaveLen(evictions))
		},
		Entry("by node", rules(taints, "maxNoOfPodsToEvictPerNode: 2"), 4),
		Entry("by namespace", rules(taints, "maxNoOfPodsToEvictPerNamespace: 1"), 2),
		Entry("in all", rules(taints, "maxNoOfPodsToEvictTotal: 5"), 5),
		Entry("by a PodDisruptionBudget", rules(taints), 4, PDB("web", "web", 1)),
		Entry("by one that a controller obeys in turn", live(rules(taints), true), 6, PDB("web", "web", 1)),
	)

	It("is drained although a budget pauses the pool's other rebalancing", func() {
		pool := Pool("general", neverConsolidating, Budgets(karpv1.Budget{Nodes: "0"}))
		Expect(routes(round(rules(taints, duplicates), pool, Node("bad", pool, "m5.large", A, tainted("fault")), Node("twins", pool, "m5.large", A), good,
			running(1, "web", "bad"), running(2, "api", "twins")))).To(ConsistOf("web bad>good"))
	})

	It("sends a pod where its spread holds, to spare it a second move", func() {
		Expect(routes(round(rules(taints, spreads), Pool("general", neverConsolidating), bad, good, node("c", C),
			running(1, "web", "bad", Spread(Zone, Soft)), running(1, "web", "good", Spread(Zone, Soft)), running(1, "web", "c", Spread(Zone, Soft))))).
			To(ConsistOf("web bad>new " + A))
	})

	It("buys no node while one that would do is closed for a moment, but prefers one that is open", func() {
		objects := []any{Pool("general", neverConsolidating), bad, node("closed", A, tainted(stowage.RebalancingTaintKey)), running(1, "web", "bad")}
		Expect(routes(roundOf(rules(taints), Cluster(objects...)))).To(ConsistOf("web bad>closed"))
		Expect(routes(roundOf(rules(taints), Cluster(objects, good, running(1, "big", "good", Size("3", "8Gi")))))).To(ConsistOf("web bad>good"))
	})

	DescribeTable("sends no pod where one that is shutting down would keep it out",
		func(first, second []PodOption, want ...string) {
			Expect(routes(round(rules(taints), node("a", A, tainted("mild")), bad, good, running(1, "first", "a", first...),
				running(1, "second", "bad", append(second, Tolerating("mild"), Selecting(Zone, A))...)))).To(Equal(want))
		},
		Entry("by a port", []PodOption{HostPort(80, corev1.ProtocolTCP, "")}, []PodOption{HostPort(80, corev1.ProtocolTCP, "")}, "first a>good"),
		Entry("by its own anti-affinity", nil, []PodOption{Avoiding("first", Host)}, "first a>good"),
		Entry("by the other's anti-affinity", []PodOption{Avoiding("second", Host)}, nil, "first a>good"),
		Entry("but does if they can share a node", nil, nil, "first a>good", "second bad>a"),
	)

	It("waits for the node that an earlier round launched", func() {
		pool := Pool("general", neverConsolidating)
		claim := &karpv1.NodeClaim{ObjectMeta: metav1.ObjectMeta{
			Name: "coming", Labels: Node("coming", pool, "m5.large", A).Labels, Annotations: map[string]string{stowage.ReplacementAnnotation: annotations.Rebalancing},
		}}
		delete(claim.Labels, karpv1.InitializedLabelKey)
		claim.Spec.NodeClassRef.Name = Class
		result := roundOf(rules(taints), Cluster(pool, bad, claim, running(2, "web", "bad")))
		Expect(routes(result)).To(ConsistOf("web bad>coming", "web bad>coming"))
		Expect(result.Launch).To(BeEmpty())
	})
})

var _ = It("drains a node with a problem detector's condition, and closes it meanwhile", func() {
	deadlocked := node("bad", A, func(n *corev1.Node) {
		n.Status.Conditions = append(n.Status.Conditions, corev1.NodeCondition{Type: "KernelDeadlock", Status: corev1.ConditionTrue})
	})
	objects := []any{deadlocked, node("good", A), running(1, "web", "bad"), running(1, "big", "good", Size("2", "4Gi"))}
	Expect(round(rules(taints), objects...).Evict).To(ConsistOf(And(HaveField("To", "good"), HaveField("Avoid", ConsistOf("bad")))))
	Expect(round(rules("RemovePodsViolatingNodeTaints {excludedTaints: [stowage.sh/condition]}"), objects...).Evict).To(BeEmpty())
})

var _ = It("drains no node for a condition that over a fifth of them have", func() {
	deadlock := func(n *corev1.Node) {
		n.Status.Conditions = append(n.Status.Conditions, corev1.NodeCondition{Type: "KernelDeadlock", Status: corev1.ConditionTrue})
	}
	result := round(rules(taints), node("a", A, deadlock), node("b", A, deadlock), node("good", A), running(1, "web", "a"), running(1, "api", "b"))
	Expect(result.Evict).To(BeEmpty())
	Expect(result.Warnings).To(ContainElement(ContainSubstring("Over 20% of the nodes")))
})

var _ = Describe("Affinity", func() {
	It("moves a pod whose required node affinity is broken, and one that has a node it prefers", func() {
		Expect(routes(round(rules(affinity), node("a", A), node("b", B),
			running(1, "must", "a", Requiring(Term(Zone, "In", B))), running(1, "may", "a", Preferring(1, Term(Zone, "In", B))),
			running(1, "cannot", "a", Preferring(1, Term(Zone, "In", C)))))).To(ConsistOf("must a>b", "may a>b"))
	})

	It("separates pods that must avoid each other with the fewest moves", func() {
		Expect(routes(round(rules(antiAffinity), node("a", A), node("b", B), node("c", C), running(2, "web", "a", Avoiding("web", Host))))).To(HaveLen(1))
	})

	It("evicts nothing for a pod that is already leaving", func() {
		Expect(round(rules(antiAffinity), node("a", A), node("b", B),
			running(1, "web", "a", Avoiding("old", Host)), running(1, "old", "a", Terminating)).Evict).To(BeEmpty())
	})
})

var _ = Describe("A spread", func() {
	zones := []any{node("a", A), node("b", B), node("c", C)}

	It("goes from 6/3/0 to 3/3/3 in three moves", func() {
		Expect(routes(round(rules(spreads), zones, running(6, "web", "a", Spread(Zone)), running(3, "web", "b", Spread(Zone))))).
			To(Equal([]string{"web a>c", "web a>c", "web a>c"}))
	})

	It("buys one node in the empty zone, and moves nothing to the others meanwhile", func() {
		result := round(rules(spreads), Pool("general", neverConsolidating), zones[:2], running(6, "web", "a", Spread(Zone, Soft)), running(3, "web", "b", Spread(Zone, Soft)))
		Expect(routes(result)).To(And(HaveLen(3), HaveEach("web a>new "+C)))
		Expect(result.Launch).To(HaveLen(1))
	})

	It("is left alone if it is soft and the policy repairs only hard ones", func() {
		Expect(round(rules("RemovePodsViolatingTopologySpreadConstraint {}"), zones, running(3, "web", "a", Spread(Zone, Soft))).Evict).To(BeEmpty())
	})

	It("moves no pod that only matches its selector, and names it", func() {
		result := round(rules(spreads), zones[:2], running(1, "web", "b", Spread(Zone)), running(3, "web", "a", OwnedBy("Job", "sync")))
		Expect(result.Evict).To(BeEmpty())
		Expect(result.Warnings).To(ConsistOf(HavePrefix("Job/sync skews")))
	})

	It("counts no pods for an empty selector", func() {
		everything := func(c *corev1.TopologySpreadConstraint) { c.LabelSelector = &metav1.LabelSelector{} }
		Expect(round(rules(spreads), zones, running(3, "web", "a", Spread(Zone, everything))).Evict).To(BeEmpty())
	})

	It("over hosts is not repaired against one over zones", func() {
		both := []PodOption{Spread(Zone), Spread(Host, Soft)}
		Expect(round(rules(spreads), zones, node("a2", A), node("a3", A), running(1, "web", "a", both...), running(1, "web", "a2", both...),
			running(2, "web", "b", both...), running(2, "web", "c", both...)).Evict).To(BeEmpty())
	})

	It("over hosts buys no node while the hosts are level", func() {
		Expect(round(rules(spreads), Pool("general"), zones[:2], running(3, "web", "a", Spread(Host, Soft)), running(3, "web", "b", Spread(Host, Soft))).Evict).To(BeEmpty())
	})

	It("closes the nodes that kube-scheduler would choose over the emptiest zone's", func() {
		objects := func(options ...PodOption) []any {
			options = append(options, Spread(Zone, Soft), Size("10m", "10Mi"))
			return []any{zones[:2], node("a2", A), running(1, "big", "b", Size("3500m", "12Gi")), running(11, "web", "a", options...), running(9, "web", "b", options...)}
		}
		Expect(round(rules(spreads), objects()...).Evict).To(ConsistOf(And(HaveField("To", "b"), HaveField("Avoid", ConsistOf("a", "a2")))))
		Expect(round(rules(spreads), objects(Tolerating(stowage.RebalancingTaintKey))...).Evict).To(BeEmpty())
	})
})

var _ = Describe("A rollout", func() {
	// revision returns two pods on node a.
	revision := func(kind, hash string, age time.Duration) []*corev1.Pod {
		owner, label := "web", appsv1.StatefulSetRevisionLabel
		if kind == "ReplicaSet" {
			owner, label = "web-"+hash, appsv1.DefaultDeploymentUniqueLabelKey
		}
		return running(2, "web", "a", Spread(Zone), OwnedBy(kind, owner), Labelled(label, hash), func(pod *corev1.Pod) {
			pod.Name, pod.CreationTimestamp = pod.Name+hash, metav1.NewTime(Now.Add(-age))
		})
	}

	DescribeTable("puts off moves",
		func(kind, second string, age time.Duration, evictions int) {
			young := revision(kind, second, age)
			for _, pod := range young {
				pod.Name += "-young"
			}
			Expect(round(rules(spreads), node("a", A), node("b", B), revision(kind, "v1", time.Hour), young).Evict).To(HaveLen(evictions))
		},
		Entry("of a Deployment", "ReplicaSet", "v2", time.Minute, 0),
		Entry("of a StatefulSet", "StatefulSet", "v2", time.Minute, 0),
		Entry("but not once it has stalled", "ReplicaSet", "v2", 10*time.Minute, 2),
		Entry("which scaling up does not", "ReplicaSet", "v1", time.Minute, 2),
	)

	It("does not put off the drain of a tainted node", func() {
		Expect(round(rules(taints), node("a", A, tainted("fault")), node("b", A),
			revision("ReplicaSet", "v1", time.Hour), revision("ReplicaSet", "v2", time.Minute)).Evict).To(HaveLen(4))
	})
})

var _ = It("gives each rule its turn, however much an earlier one has to judge", func() {
	objects := []any{node("a", A), node("b", B), running(2, "web", "a", Size("0", "0"), Spread(Zone))}
	for i := range 25 {
		name := fmt.Sprint("bad-", i)
		objects = append(objects, node(name, A, tainted("fault")), lo.Times(900, func(j int) *corev1.Pod {
			return running(1, fmt.Sprint("stuck", j), name, Selecting("no", "where"))[0]
		}))
	}
	result := roundOf(rules(taints, spreads), Cluster(objects...))
	Expect(routes(result)).To(ConsistOf("web a>b"))
	Expect(result.Warnings).To(ConsistOf(HavePrefix("RemovePodsViolatingNodeTaints has more pods to judge")))
})

var _ = Describe("Duplicates", func() {
	It("move only where they fit, and buy no node", func() {
		Expect(routes(round(rules(duplicates), Pool("general"), Node("big", nil, "m5.4xlarge", A), Node("small", nil, "m5.large", A),
			running(2, "heavy", "big", Size("3", "1Gi")), running(2, "light", "big")))).To(ConsistOf("light big>small"))
	})

	It("are not made by consolidation", func() {
		pool := Pool("general", OfTypes("m5.large"))
		objects := []any{pool, Node("a", pool, "m5.large", A), node("b", A), node("full", A), running(1, "big", "full", Size("3900m", "1Gi")),
			running(1, "web", "a"), running(1, "web", "b")}
		Expect(round(rules(taints), objects...).Remove).To(HaveLen(1))
		Expect(round(rules(duplicates), objects...).Blocked).To(ConsistOf(HaveField("Reason", ContainSubstring("RemoveDuplicates"))))
	})
})

var _ = Describe("Utilisation", func() {
	worker := Size("900m", "256Mi")

	It("is brought within its target, by pods that lower it", func() {
		Expect(routes(round(rules(low), node("busy", A), node("idle", A), running(3, "worker", "busy", worker),
			running(1, "aside", "busy", Size("0", "0"))))).To(ConsistOf("worker busy>idle"))
	})

	It("by requests is skipped where consolidation judges by them", func() {
		pool := Pool("general", Budgets(karpv1.Budget{Nodes: "0", Reasons: []karpv1.DisruptionReason{"Underutilized"}}))
		result := round(rules(low), pool, Node("busy", pool, "m5.xlarge", A), node("idle", A), running(3, "worker", "busy", worker))
		Expect(result.Evict).To(BeEmpty())
		Expect(result.Warnings).To(ConsistOf(ContainSubstring(`skipped on NodePool "general"`)))
	})

	It("follows metrics-server, but only for pods that it has measured, and once an interval", func() {
		options := rules("metricsProviders: [{source: KubernetesMetrics}]",
			"LowNodeUtilization {thresholds: {cpu: 20}, targetThresholds: {cpu: 50}, metricsUtilization: {source: KubernetesMetrics}}")
		objects := []any{node("busy", A), node("idle", A), node("unmeasured", A), running(1, "hot", "busy"), running(2, "unknown", "busy")}
		Expect(round(options, objects...)).To(And(HaveField("Evict", BeEmpty()), HaveField("Warnings", ConsistOf(ContainSubstring("no measurements")))))
		options.Usage = descheduler.Usage{
			Nodes: map[string]corev1.ResourceList{"busy": Resources("cpu", "3500m"), "idle": Resources("cpu", "100m")},
			Pods:  map[string]corev1.ResourceList{"default/hot-busy-0": Resources("cpu", "1")},
		}
		Expect(routes(round(live(options, true), objects...))).To(ConsistOf("hot busy>idle"))
		Expect(round(live(options, false), objects...).Evict).To(BeEmpty())
	})

	It("follows Prometheus with one pod a node", func() {
		options := rules("metricsProviders: [{source: Prometheus, prometheus: {url: 'https://prometheus.example'}}]",
			"LowNodeUtilization {thresholds: {MetricResource: 20}, targetThresholds: {MetricResource: 50}, metricsUtilization: {source: Prometheus, prometheus: {query: load}}}")
		options.Usage.Queries = map[string]map[string]float64{"load": {"busy": 0.9, "idle": 0.1}}
		Expect(routes(round(options, node("busy", A), node("idle", A), running(3, "web", "busy")))).To(ConsistOf("web busy>idle"))
	})

	It("empties an underused node, but only if all of its pods can go", func() {
		objects := []any{node("busy", A), node("idle", A), running(2, "worker", "busy", worker), running(2, "web", "idle")}
		Expect(round(rules(high), objects...).Evict).To(And(HaveLen(2), HaveEach(And(HaveField("To", "busy"), HaveField("Avoid", ConsistOf("idle"))))))
		Expect(round(rules(high), objects, running(1, "pinned", "idle", protected)).Evict).To(BeEmpty())
	})
})

var _ = Describe("Cleaning up", func() {
	aged := func(pod *corev1.Pod) {
		pod.CreationTimestamp = metav1.NewTime(Now.Add(-2 * time.Hour))
		pod.Status.StartTime = &pod.CreationTimestamp
	}
	lifetime := rules("PodLifeTime {maxPodLifeTimeSeconds: 3600}")

	It("needs no better place, and runs once an interval", func() {
		young := func(pod *corev1.Pod) { pod.CreationTimestamp = metav1.NewTime(Now) }
		objects := []any{node("only", A), running(1, "old", "only", aged), running(1, "young", "only", young)}
		Expect(routes(round(lifetime, objects...))).To(ConsistOf("old only>only"))
		Expect(round(live(lifetime, false), objects...).Evict).To(BeEmpty())
	})

	It("says so if the successor will have no place", func() {
		result := round(lifetime, node("only", A, tainted("fault")), running(1, "old", "only", aged))
		Expect(routes(result)).To(ConsistOf("old only>"))
		Expect(result.Unschedulable).To(HaveLen(1))
	})

	It("removes a failed pod, whatever its PodDisruptionBudget", func() {
		cluster := Cluster(node("only", A), PDB("job", "job", 0))
		cluster.Finished = running(1, "job", "only", aged, func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodFailed })
		Expect(roundOf(rules("RemoveFailedPods {}"), cluster)).To(And(HaveField("Evict", HaveLen(1)), HaveField("Place", BeEmpty())))
	})

	It("restarts a pod that keeps restarting", func() {
		crashing := func(pod *corev1.Pod) { pod.Status.ContainerStatuses = []corev1.ContainerStatus{{RestartCount: 5}} }
		Expect(routes(round(rules("RemovePodsHavingTooManyRestarts {podRestartThreshold: 5}"), node("only", A),
			running(1, "crashing", "only", crashing), running(1, "web", "only")))).To(ConsistOf("crashing only>only"))
	})
})
