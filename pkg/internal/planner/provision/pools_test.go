package provision_test

import (
	"context"
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
	. "github.com/stowage-sh/stowage/pkg/internal/planner/plantest"
	"github.com/stowage-sh/stowage/pkg/internal/planner/provision"
	"github.com/stowage-sh/stowage/pkg/plan"
)

var _ = Describe("choosing nodes", func() {
	pool := Pool("general")

	It("buys two small GPU nodes when they beat one large", func() {
		gpus := Pool("gpu", OfTypes(), Allowing(awsv1.InstanceFamilyLabelKey, "g5"))
		Expect(types(checked(gpus, Replicas("model", 2, Size("1500m", "6Gi", GPU, "1"))))).To(Equal([]string{"g5.xlarge", "g5.xlarge"}))
	})

	It("pairs a pod heavy on CPU with one heavy on memory", func() {
		mixed := Pool("mixed", OfTypes("c5.xlarge", "m5.xlarge", "r5.large", "r5.xlarge"))
		Expect(types(checked(mixed, Pod("cpu", Size("3500m", "1Gi")), Pod("memory", Size("200m", "12Gi"))))).To(Equal([]string{"m5.xlarge"}))
	})

	It("charges each type for its own DaemonSets only", func() {
		result := checked(pool,
			DaemonSet("light", Size("200m", "256Mi"), Requiring(Term(awsv1.InstanceCPULabelKey, "Lt", "5"))),
			DaemonSet("heavy", Size("3", "256Mi"), Requiring(Term(awsv1.InstanceCPULabelKey, "Gt", "4"))),
			Pod("small", Size("1500m", "256Mi"), Selecting(Zone, A)), Pod("large", Size("6", "256Mi"), Selecting(Zone, B)))
		Expect(types(result)).To(Equal([]string{"m5.4xlarge", "m5.large"}))
	})

	It("reports what the pods and DaemonSets of a node request", func() {
		requests := checked(pool, DaemonSet("agent"), Pod("web", Size("1", "1Gi"))).Launch[0].Requests
		Expect([]string{requests.Cpu().String(), requests.Memory().String(), requests.Pods().String()}).To(Equal([]string{"1100m", "1152Mi", "2"}))
	})

	It("keeps pods off a host port that a DaemonSet or a twin holds", func() {
		result := checked(pool, DaemonSet("agent", HostPort(8125, "TCP", "")), Pod("tcp", HostPort(8125, "TCP", "")), Replicas("udp", 2, HostPort(8125, "UDP", "")))
		Expect(refused(result)).To(Equal([]string{"tcp"}))
		Expect(result.Launch).To(HaveLen(2))
	})

	It("plans for more kinds of resource than one packing problem holds", func() {
		node := Node("devices", nil, "m5.4xlarge", A)
		cluster := Cluster(node)
		for i := range 12 {
			name := fmt.Sprint("example.com/device-", i)
			node.Status.Allocatable = lo.Assign(node.Status.Allocatable, Resources(name, "1"))
			Add(cluster, Replicas(fmt.Sprint("user", i), 2, Size("100m", "1Mi", name, "1")))
		}
		Expect(checkedCluster(cluster).Place[0].Pods).To(HaveLen(12))
	})

	DescribeTable("gives a custom label the value that the pod needs",
		func(requirement karpv1.Requirement, wish PodOption, want map[string]string) {
			requirement.Key = "team"
			Expect(checked(Pool("teams", Require(requirement)), Pod("web", wish)).Launch[0].Labels).To(Equal(want))
		},
		Entry("from a list", karpv1.Requirement{Operator: "In", Values: []string{"a", "b"}}, Selecting("team", "b"), map[string]string{"team": "b"}),
		Entry("when any will do", karpv1.Requirement{Operator: "Exists"}, Selecting("team", "x"), map[string]string{"team": "x"}),
		Entry("between bounds", karpv1.Requirement{Operator: "Gt", Values: []string{"3"}}, Requiring(Term("team", "Gt", "7")), map[string]string{"team": "8"}),
		Entry("or none, if none is needed", karpv1.Requirement{Operator: "NotIn", Values: []string{"a"}}, Priority(0), map[string]string{}),
	)

	It("reads a deprecated key as the current one", func() {
		old := Pool("old", Allowing(corev1.LabelFailureDomainBetaZone, B, C))
		Expect(zones(planFor(old, Pod("web", Selecting("topology.ebs.csi.aws.com/zone", C))))).To(Equal([]string{C}))
	})

	It("avoids a zone without capacity", func() {
		cluster := Cluster(pool, Replicas("web", 4, Spread(Zone)))
		cluster.InstanceTypes[Class] = EditOfferings(Types(), func(_ string, offering *catalog.Offering) bool {
			offering.Unavailable = lo.Ternary(offering.Zone == A, "no capacity", "")
			return true
		})
		Expect(podsBy(checkedCluster(cluster), "web", byZone)).To(Equal(map[string]int{B: 2, C: 2}))
	})

	Describe("weights and limits", func() {
		It("fills the heavier pool to its limit first", func() {
			result := checked(Pool("committed", Weight(100), Limits("cpu", "16")), Pool("overflow", Weight(10), OfTypes("c6a.xlarge")),
				Replicas("worker", 6, Size("3", "2Gi"), Avoiding("worker", Host)))
			Expect(podsBy(result, "worker", byPool)).To(Equal(map[string]int{"committed": 4, "overflow": 2}))
		})

		It("goes to a lighter pool only for the zones that a spread needs", func() {
			result := checked(Pool("heavy", Weight(100), Allowing(Zone, A)), Pool("light", OfTypes("c5.large")), Replicas("web", 4, Spread(Zone)))
			Expect(podsBy(result, "web", byPool)).To(Equal(map[string]int{"heavy": 2, "light": 2}))
		})

		DescribeTable("leaves a limited pool to the pods that have no other",
			func(weight int32) {
				result := checked(Pool("scarce", Weight(weight), OfTypes("c6a.xlarge"), Limits("cpu", "8")), Pool("plenty", Weight(1)),
					Replicas("anywhere", 10, Size("1800m", "1Gi"), Priority(5)), Replicas("captive", 4, Size("1700m", "1Gi"), Selecting("pool", "scarce")))
				Expect(result.Unschedulable).To(BeEmpty())
			},
			Entry("when it is heavier", int32(50)),
			Entry("when it is only cheaper", int32(1)),
		)

		It("counts the nodes that exist", func() {
			limited := Pool("limited", Limits("cpu", "6"))
			result := checked(limited, Node("old", limited, "m5.xlarge", A), Replicas("web", 5, Size("1800m", "1Gi")))
			Expect(types(result)).To(Equal([]string{"m5.large"}))
			Expect(result.Unschedulable).To(HaveLen(2))
		})

		It("buys dearer, larger nodes when the limit is on their number", func() {
			few := Pool("few", OfTypes("c6a.large", "m5.4xlarge"), Limits("nodes", "2"))
			result := checked(few, Replicas("web", 16, Size("1800m", "1Gi")))
			Expect(result.Unschedulable).To(BeEmpty())
		})

		It("keeps a spread level when the limit holds only a part of it", func() {
			result := checked(Pool("limited", Limits("cpu", "24")), Replicas("web", 60, Size("1800m", "1Gi"), Spread(Zone)))
			Expect(podsBy(result, "web", byZone)).To(Equal(map[string]int{A: 4, B: 4, C: 4}))
		})

		It("serves the higher priority when the limit binds", func() {
			result := checked(Pool("limited", Limits("cpu", "4")), Replicas("batch", 8, Size("900m", "1Gi")), Pod("urgent", Priority(100), Size("3500m", "1Gi")))
			Expect(podsBy(result, "", byPool)).To(Equal(map[string]int{"limited": 1}))
			Expect(refused(result)).NotTo(ContainElement("urgent"))
		})
	})

	Describe("breadth", func() {
		families := Pool("varied", OfTypes(), Allowing(awsv1.InstanceSizeLabelKey, "2xlarge"),
			Require(karpv1.Requirement{Key: awsv1.InstanceFamilyLabelKey, Operator: "In", Values: []string{"c5", "m5", "r5"}, MinValues: new(3)}))
		spot := Allowing(karpv1.CapacityTypeLabelKey, karpv1.CapacityTypeSpot)

		It("packs a node only as full as minValues allows", func() {
			result := checked(families, Replicas("worker", 4, Size("1", "6Gi")), Pod("cache", Size("1", "20Gi")))
			Expect(lo.Values(podsBy(result, "worker", byNode))).To(Equal([]int{2, 2}))
			Expect(result.Unschedulable).To(ConsistOf(HaveField("Cause", plan.CauseMinValues)))
		})

		It("launches anyway under BestEffort, and says so", func() {
			result := provision.Plan(context.Background(), Cluster(families, Pod("cache", Size("1", "20Gi"))), provision.Options{BestEffortMinValues: true})
			Expect(result.Launch).To(ConsistOf(HaveField("MinValuesRelaxed", true)))
		})

		DescribeTable("keeps 15 offerings for each spot node",
			func(rules ...PodOption) {
				result := checked(GeneralPool("spot", spot), Replicas("web", 30, append(rules, Size("7", "20Gi"))...))
				Expect(result.Launch).To(HaveEach(HaveField("Fallbacks", WithTransform(func(f []plan.Offering) int { return len(f) }, BeNumerically(">=", 14)))))
			},
			Entry("in any zone"),
			Entry("in its own zone, when that is binding", Spread(Zone)),
		)

		It("still launches spot for a pod that few types hold", func() {
			both := Pool("both", OfTypes(), Allowing(awsv1.InstanceFamilyLabelKey, "m5"), Allowing(karpv1.CapacityTypeLabelKey, "spot", "on-demand"))
			Expect(checked(both, Pod("huge", Size("90", "1Gi"))).Launch).To(ConsistOf(HaveField("CapacityType", "spot")))
		})

		It("lists fallbacks at a near price, in other zones only if the zone is free", func() {
			free := checked(GeneralPool("general"), Pod("web")).Launch[0]
			Expect(lo.Uniq(lo.Map(free.Fallbacks, func(o plan.Offering, _ int) string { return o.Zone }))).To(ConsistOf(A, B, C))
			Expect(free.Fallbacks).To(HaveEach(HaveField("HourlyPrice", BeNumerically("<=", 1.15*free.HourlyPrice))))

			for _, bound := range checked(GeneralPool("general"), Replicas("web", 3, Spread(Zone))).Launch {
				Expect(bound.Fallbacks).To(HaveEach(HaveField("Zone", bound.Zone)))
			}
		})
	})

	Describe("at equal cost", func() {
		It("balances zones", func() {
			result := checked(Pool("one", OfTypes("m5.large")), Replicas("web", 6, Size("1500m", "1Gi")))
			Expect(zones(result)).To(Equal([]string{A, A, B, B, C, C}))
		})

		It("gives an owner's replicas different nodes and zones", func() {
			result := checked(Pool("one", OfTypes("m5.large")), Replicas("a", 2, Size("900m", "1Gi")), Replicas("b", 2, Size("800m", "1Gi")))
			Expect(result.Launch).To(HaveLen(2))
			Expect(podsBy(result, "a", byZone)).To(HaveLen(2))
			Expect(podsBy(result, "b", byZone)).To(HaveLen(2))
		})

		It("deals out the like pods of several owners", func() {
			result := checked(Pool("one", OfTypes("m5.large")), Replicas("a", 2, Size("900m", "1Gi")), Replicas("b", 2, Size("900m", "1Gi")))
			Expect(podsBy(result, "a", byNode)).To(HaveLen(2))
		})

		It("enlarges the nodes of other zones to take their share of the replicas", func() {
			result := checked(Pool("memory", OfTypes("r6g.large", "r6g.xlarge", "r6g.2xlarge")),
				Replicas("cache", 3, Size("1", "12Gi"), Avoiding("cache", Zone)), Replicas("search", 6, Size("1", "7Gi")))
			Expect(podsBy(result, "search", byZone)).To(Equal(map[string]int{A: 2, B: 2, C: 2}))
		})

		It("prefers two nodes to one that would hold all replicas", func() {
			Expect(types(checked(pool, Replicas("web", 2, Size("1500m", "1Gi"))))).To(Equal([]string{"m5.large", "m5.large"}))
		})
	})
})
