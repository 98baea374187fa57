package provision_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	karpv1alpha1 "github.com/stowage-sh/stowage/apis/karpenter/v1alpha1"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
	. "github.com/stowage-sh/stowage/pkg/internal/planner/plantest"
	"github.com/stowage-sh/stowage/pkg/internal/planner/provision"
	"github.com/stowage-sh/stowage/pkg/plan"
)

var _ = Describe("a static pool", func() {
	pool := Pool("fixed", Static(4), OfTypes("m5.large", "m5.xlarge"), Allowing(karpv1.CapacityTypeLabelKey, "on-demand"))

	It("gets its cheapest nodes in the emptiest zones, with fallbacks that stay there", func() {
		result := planFor(pool, Node("a-1", pool, "m5.large", A), Node("a-2", pool, "m5.large", A))
		Expect(zones(result)).To(Equal([]string{B, C}))
		Expect(result.Launch).To(HaveEach(And(HaveField("InstanceType", "m5.large"), HaveField("Static", true))))
		Expect(result.StaticPools).To(Equal([]plan.StaticPool{{Name: "fixed", Replicas: 4, Nodes: 2}}))

		for _, launch := range planFor(Pool("spot", Static(3), Allowing(karpv1.CapacityTypeLabelKey, "spot"))).Launch {
			Expect(launch.Fallbacks).To(HaveEach(HaveField("Zone", launch.Zone)))
		}
	})

	It("takes pods on its new nodes, and launches none for them", func() {
		result := planFor(pool, Replicas("web", 5, Size("1500m", "1Gi")))
		Expect(result.Launch).To(And(HaveLen(4), HaveEach(HaveField("Pods", HaveLen(1)))))
		Expect(result.Unschedulable).To(ConsistOf(HaveField("Reason", ContainSubstring("raise its replicas"))))
	})

	It("makes up for a node that is being deleted", func() {
		going := Node("going", pool, "m5.large", A, func(node *corev1.Node) { node.DeletionTimestamp = &metav1.Time{Time: Now} })
		Expect(planFor(pool, going).Launch).To(HaveLen(4))
	})

	It("holds its count in the other zones while one has no capacity", func() {
		cluster := Cluster(pool)
		cluster.InstanceTypes[Class] = EditOfferings(Types(), func(_ string, offering *catalog.Offering) bool {
			offering.Unavailable = lo.Ternary(offering.Zone == A, "no capacity", "")
			return true
		})
		Expect(zones(planOf(cluster))).To(Equal([]string{B, B, C, C}))
	})

	It("stops at its limit and at the cluster's cap, and says so", func() {
		limited := planFor(Pool("fixed", Static(4), Limits("nodes", "3")))
		Expect(limited.Launch).To(HaveLen(3))
		Expect(limited.Warnings).To(ConsistOf(ContainSubstring("its limit of 3 nodes")))

		capped := provision.Plan(context.Background(), Cluster(pool), provision.Options{Caps: model.Caps{Nodes: 1}})
		Expect(capped.Launch).To(HaveLen(1))
		Expect(capped.StaticPools).To(ConsistOf(HaveField("Reason", ContainSubstring("MAX_NODES"))))
	})
})

var _ = Describe("an overlay", func() {
	pool := Pool("default", OfTypes("m5.large", "m5.xlarge"), Allowing(karpv1.CapacityTypeLabelKey, "on-demand"))
	const kind = corev1.LabelInstanceTypeStable
	pod := Pod("web", Size("1", "1Gi"))

	It("sets the price if it is the heaviest to match", func() {
		result := planFor(pool, pod, Overlay("light", Adjusting("+5", 1), kind, "m5.xlarge"), Overlay("heavy", Adjusting("-75%", 2), kind, "m5.xlarge", Zone, B))
		Expect(result.Launch).To(ConsistOf(And(HaveField("InstanceType", "m5.xlarge"), HaveField("Zone", B), HaveField("PriceOverlays", ConsistOf("heavy")))))
		Expect(result.HourlyCost).To(BeNumerically("~", HourlyCost(Cluster(Node("n", pool, "m5.xlarge", B)))/4, 1e-6))
		Expect(result.Warnings).To(BeEmpty())
	})

	It("leaves a free offering on sale, and the catalog as it was", func() {
		Expect(types(planFor(pool, pod, Overlay("free", Adjusting("-100%", 1), kind, "m5.xlarge")))).To(Equal([]string{"m5.xlarge"}))
		Expect(types(planFor(pool, pod))).To(Equal([]string{"m5.large"}))
	})

	It("holds only for the pool that it names", func() {
		result := planFor(pool, pod, Overlay("other", Adjusting("-90%", 1), kind, "m5.xlarge", karpv1.NodePoolLabelKey, "other"))
		Expect(types(result)).To(Equal([]string{"m5.large"}))
	})

	giving := func(pairs ...string) func(*karpv1alpha1.NodeOverlaySpec) {
		return func(spec *karpv1alpha1.NodeOverlaySpec) { spec.Capacity = Resources(pairs...) }
	}
	It("adds resources together with others, also to a node that is on its way", func() {
		overlays := []any{Overlay("fuse", giving("example.com/fuse", "2"), Zone, C), Overlay("kvm", giving("example.com/kvm", "9"))}
		pods := Replicas("vm", 4, Size("100m", "100Mi", "example.com/fuse", "1", "example.com/kvm", "1"))
		result := planFor(pool, overlays, pods)
		Expect(zones(result)).To(Equal([]string{C, C}))
		Expect(result.Launch).To(HaveEach(HaveField("CapacityOverlays", ConsistOf("fuse", "kvm"))))

		booting := Node("booting", pool, "m5.large", C, func(node *corev1.Node) { delete(node.Labels, karpv1.InitializedLabelKey) })
		Expect(planFor(pool, overlays, pods, booting).Launch).To(HaveLen(1))
		By("taking a running node at its word")
		Expect(planFor(pool, overlays, pods, Node("running", pool, "m5.large", C)).Launch).To(HaveLen(2))
	})

	It("takes huge pages out of memory", func() {
		Expect(types(planFor(pool, Pod("db", Size("1", "5Gi")), Overlay("pages", giving("hugepages-2Mi", "4Gi"))))).To(Equal([]string{"m5.xlarge"}))
	})

	DescribeTable("is left out with a warning, while the others hold",
		func(faulty *karpv1alpha1.NodeOverlay, words string) {
			result := planFor(pool, pod, faulty, Overlay("sound", Adjusting("-75%", 5), kind, "m5.xlarge"))
			Expect(types(result)).To(Equal([]string{"m5.xlarge"}))
			Expect(result.Warnings).To(ConsistOf(And(HavePrefix(`NodeOverlay "faulty" is not applied`), ContainSubstring(words))))
		},
		Entry("in a conflict", Overlay("faulty", Adjusting("+9", 5), Zone, A), `"sound" has the same weight`),
		Entry("without a sign", Overlay("faulty", Adjusting("10%", 9)), "spec.priceAdjustment"),
		Entry("below nothing", Overlay("faulty", Adjusting("-101%", 9)), "spec.priceAdjustment"),
		Entry("with too great a weight", Overlay("faulty", Adjusting("+9", 10001)), "spec.weight"),
		Entry("on CPU", Overlay("faulty", giving("cpu", "64")), "cpu cannot be overlaid"),
	)
})

var _ = Describe("a buffer", func() {
	pool := Pool("default", OfTypes("m5.large"), Allowing(karpv1.CapacityTypeLabelKey, "on-demand"))
	half := Size("900m", "1Gi")

	It("gets the room that pods leave, and nodes for the rest", func() {
		result := planFor(pool, Node("node", pool, "m5.large", A), Pod("pending", half), Buffer("web", 4, half))
		Expect(result.Place).To(Equal([]plan.Placement{{Node: "node", Pods: []string{"default/pending"}}}))
		Expect(result.Buffers).To(Equal([]plan.Buffer{{Name: "default/web", Replicas: 4, Ready: 1, Launching: 3, Nodes: []string{"node"}}}))
		Expect(result.Launch).To(And(HaveLen(2), HaveEach(And(HaveField("Pods", BeEmpty()), HaveField("Headroom", HaveKey("default/web"))))))
	})

	It("does not count on a node that is not ready", func() {
		unready := Node("unready", pool, "m5.large", A, func(node *corev1.Node) { node.Status.Conditions[0].Status = corev1.ConditionFalse })
		Expect(planFor(pool, unready, Buffer("web", 1)).Buffers).To(ConsistOf(HaveField("Launching", 1)))
	})

	It("has fallbacks that hold it", func() {
		launch := planFor(Pool("spot", Allowing(karpv1.CapacityTypeLabelKey, "spot")), Buffer("web", 1, Size("3", "1Gi"))).Launch[0]
		Expect(launch.Fallbacks).To(HaveEach(WithTransform(func(o plan.Offering) int64 { return Type(o.InstanceType).Allocatable.Cpu().MilliValue() }, BeNumerically(">=", 3000))))
	})

	It("obeys the rules of real pods, which never count on it", func() {
		apart := Avoiding("web", Host)
		result := planFor(pool, Node("node", pool, "m5.large", A), Pod("web-1", Labelled("app", "web"), apart, On("node")), Buffer("web", 1, apart))
		Expect(result.Buffers).To(ConsistOf(HaveField("Launching", 1)))

		Expect(refused(planFor(pool, Buffer("cache", 1), Pod("client", Near("cache", Host))))).To(ConsistOf("client"))
	})

	It("comes after real pods at a limit, and says why it is short", func() {
		result := planFor(Pool("default", OfTypes("m5.large"), Limits("nodes", "1")), Replicas("real", 2, half), Buffer("web", 2, half, Priority(1000)))
		Expect(result.Unschedulable).To(BeEmpty())
		Expect(result.Buffers).To(ConsistOf(And(HaveField("Launching", 0), HaveField("Reason", ContainSubstring("limit")))))
	})
})

var _ = Describe("a DaemonSet that does not fit", func() {
	pool, agent := Pool("default"), DaemonSet("agent", Size("500m", "100Mi"))
	node, tenant := Node("full", pool, "m5.large", A), func(options ...PodOption) *corev1.Pod {
		return With(Pod("tenant", Size("1700m", "1Gi"), On("full")), options...)
	}

	It("is reported with what its pod lacks", func() {
		result := planFor(pool, agent, node, tenant(), Awaiting(agent, "full"))
		Expect(result.Starved).To(ConsistOf(And(HaveField("Pod", "default/agent-full"), HaveField("Reason", HavePrefix("Node full lacks 270m of cpu")))))
		Expect(result.Launch).To(BeEmpty())
	})

	It("gets a warning before its rollout reaches the node", func() {
		result := planFor(pool, agent, node, tenant(), Pod("agent-old", Size("100m", "100Mi"), OwnedBy("DaemonSet", "agent"), On("full")))
		Expect(result.Starved).To(BeEmpty())
		Expect(result.Warnings).To(ConsistOf(HavePrefix("DaemonSet default/agent has no room on full")))
	})

	It("is not starved while room is being made for it", func() {
		Expect(planFor(pool, agent, node, tenant(Terminating), Awaiting(agent, "full")).Starved).To(BeEmpty())
		nominated := With(Awaiting(agent, "full"), func(pod *corev1.Pod) { pod.Status.NominatedNodeName = "full" })
		Expect(planFor(pool, agent, node, tenant(), nominated).Starved).To(BeEmpty())
	})
})
