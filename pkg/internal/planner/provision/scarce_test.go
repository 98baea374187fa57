package provision_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
	"github.com/stowage-sh/stowage/pkg/internal/planner/disrupt"
	. "github.com/stowage-sh/stowage/pkg/internal/planner/plantest"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// loners returns pods that each need an m5.large of their own, which takes 20 addresses.
func loners(count int, options ...PodOption) []*corev1.Pod {
	return Replicas("web", count, append(options, Size("1500m", "1Gi"))...)
}

// withSubnets gives zones A, B and C one subnet each, named a, b and c.
func withSubnets(a, b, c int, objects ...any) *model.Cluster {
	cluster := smallCluster(Pool("p", OfTypes("m5.large")), objects)
	AddSubnet(cluster, "a", A, a)
	AddSubnet(cluster, "b", B, b)
	AddSubnet(cluster, "c", C, c)
	return cluster
}

// unlaunched adds a claim for an m5.large in zone A that has yet to launch and takes no pod.
func unlaunched(cluster *model.Cluster, capacityType string) *karpv1.NodeClaim {
	claim := &karpv1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: "coming", Labels: map[string]string{}, Annotations: map[string]string{}}}
	claim.Spec.NodeClassRef.Name, claim.Spec.Taints = Class, []corev1.Taint{{Key: "taken", Effect: corev1.TaintEffectNoSchedule}}
	cluster.PlannedOfferings = map[string]model.PlannedOffering{claim.Name: {InstanceType: "m5.large", Zone: A, CapacityType: capacityType}}
	Add(cluster, claim)
	return claim
}

func label(key string) func(plan.Launch) string {
	return func(launch plan.Launch) string { return launch.Labels[key] }
}

func withMoves(cluster *model.Cluster) *plan.Plan {
	GinkgoHelper()
	for _, pool := range cluster.NodePools {
		Budgets(karpv1.Budget{Nodes: "100%"})(pool)
	}
	return disrupt.Plan(context.Background(), cluster, disrupt.Options{})
}

var _ = Describe("subnet addresses", func() {
	It("avoid a zone that is nearly full, unless a spread needs it", func() {
		Expect(zones(checkedCluster(withSubnets(60, 4000, 4000, VPCCNI(), loners(6))))).To(Equal([]string{B, B, B, C, C, C}))
		Expect(zones(checkedCluster(withSubnets(60, 4000, 4000, VPCCNI(), loners(3, Spread(Zone)))))).To(Equal([]string{A, B, C}))
	})

	It("go to the roomiest subnet of a zone, and to the next when that has less", func() {
		cluster := withSubnets(25, 0, 0, VPCCNI(), loners(3))
		AddSubnet(cluster, "a2", A, 40)
		Expect(each(checkedCluster(cluster), func(l plan.Launch) string { return fmt.Sprint(l.Subnets) })).To(Equal([]string{"[a2]", "[a2]", "[a]"}))
	})

	It("bound the launches, and name the subnet to the pods that are left", func() {
		result := checkedCluster(withSubnets(45, 19, 20, VPCCNI(), loners(5)))
		Expect(zones(result)).To(Equal([]string{A, A, C}))
		Expect(result.Unschedulable).To(HaveLen(2))
		Expect(result.Unschedulable[0].Cause).To(Equal(plan.CauseNoCapacity))
		Expect(result.Unschedulable[0].Reason).To(HavePrefix("Subnet b in us-west-2b, the roomiest that the pod may use, has 19 addresses left, and a new m5.large needs 20;"))
	})

	It("put no more pods on a node than its subnet can serve", func() {
		result := checkedCluster(withSubnets(29, 0, 0, VPCCNI(), Replicas("tiny", 12, Size("10m", "10Mi"))))
		Expect(podsBy(result, "tiny", byZone)).To(Equal(map[string]int{A: 9}))
	})

	It("give no fallback to a zone without room", func() {
		result := checkedCluster(withSubnets(4000, 4000, 19, VPCCNI(), loners(1)))
		Expect(result.Launch[0].Subnets).To(Equal([]string{"a", "b"}))
	})

	DescribeTable("let this many nodes into a subnet with 20 free",
		func(want int, objects ...any) {
			Expect(planOf(withSubnets(20, 0, 0, objects...)).Launch).To(HaveLen(want))
		},
		Entry("by default", 1, VPCCNI(), loners(9)),
		Entry("for pods on the host's network", 2, VPCCNI(), loners(9, HostNetwork)),
		Entry("unless a DaemonSet needs an address", 1, VPCCNI(), loners(9, HostNetwork), DaemonSet("agent")),
		Entry("with a warm IP target", 5, VPCCNI("WARM_IP_TARGET", "2"), loners(9)),
		Entry("with prefixes", 0, VPCCNI("ENABLE_PREFIX_DELEGATION", "true"), loners(9)),
		Entry("under another plugin", 20, loners(25)),
	)

	It("are not counted for pods that the plugin can put in another subnet", func() {
		cluster := withSubnets(3, 0, 0, VPCCNI(), loners(5))
		cluster.Subnets[Class][0].Overflows = true
		Expect(planOf(cluster).Launch).To(HaveLen(3))
	})

	It("do not limit a zone whose count is unknown", func() {
		cluster := withSubnets(0, 0, 0, VPCCNI(), loners(2))
		cluster.Subnets[Class] = cluster.Subnets[Class][:2]
		Expect(zones(checkedCluster(cluster))).To(Equal([]string{C, C}))
	})

	It("are held for a claim that has yet to launch, in the subnet of its plan", func() {
		cluster := withSubnets(29, 0, 0, VPCCNI(), loners(3))
		AddSubnet(cluster, "a2", A, 40)
		unlaunched(cluster, catalog.OnDemand).Annotations[stowage.SubnetsAnnotation] = "a,b"
		Expect(planOf(cluster).Launch).To(HaveExactElements(HaveField("Subnets", []string{"a2"}), HaveField("Subnets", []string{"a2"})))
	})

	DescribeTable("allow for a node's pod that started",
		func(ago time.Duration, launches int) {
			tenant := Pod("tenant", On("old"), Size("1500m", "1Gi"))
			tenant.Status.Phase, tenant.Status.StartTime = corev1.PodRunning, &metav1.Time{Time: Now.Add(-ago)}
			cluster := withSubnets(20, 0, 0, VPCCNI(), loners(1), tenant)
			Add(cluster, Node("old", nil, "m5.large", A, In(cluster.Subnets[Class][0])))
			Expect(planOf(cluster).Launch).To(HaveLen(launches))
		},
		Entry("before the count, and is in it", time.Hour, 1),
		Entry("after the count, and takes more", time.Duration(0), 0),
	)

	DescribeTable("decide whether pods may move to another node",
		func(free, removals int) {
			cluster := withSubnets(free, 0, 0, VPCCNI(), Pod("tenant", OwnedBy("ReplicaSet", "web"), On("old")))
			Add(cluster, Node("old", cluster.NodePools[0], "m5.large", B), Node("spare", nil, "m5.large", A, In(cluster.Subnets[Class][0])))
			Expect(withMoves(cluster).Remove).To(HaveLen(removals))
		},
		Entry("with room", 10, 1),
		Entry("without", 9, 0),
	)
})

var _ = Describe("a capacity reservation", func() {
	anyCapacity := Allowing(karpv1.CapacityTypeLabelKey, catalog.Reserved, catalog.OnDemand)
	withReservation := func(available int, objects ...any) *model.Cluster {
		cluster := smallCluster(objects...)
		Reserve(cluster, "cr-1", "m5.large", A, available)
		return cluster
	}

	It("is used first, and no more often than it has places", func() {
		result := checkedCluster(withReservation(2, Pool("p", anyCapacity, OfTypes("m5.large")), loners(3)))
		Expect(each(result, label(ReservationID))).To(Equal([]string{"", "cr-1", "cr-1"}))
		Expect(result.Launch).To(ContainElement(HaveField("Labels", map[string]string{
			ReservationID: "cr-1", awsv1.CapacityReservationTypeLabelKey: "default", awsv1.CapacityReservationInterruptibleLabelKey: "false",
		})))
	})

	It("comes after room that exists", func() {
		Expect(checkedCluster(withReservation(2, Pool("p", anyCapacity), Node("old", nil, "m5.4xlarge", B), loners(3))).Launch).To(BeEmpty())
	})

	It("is shared by pools, and named when it is used up", func() {
		only := Allowing(karpv1.CapacityTypeLabelKey, catalog.Reserved)
		result := checkedCluster(withReservation(3, Pool("p", only), Pool("q", only),
			loners(2, Selecting("pool", "p")), Replicas("api", 2, Size("1500m", "1Gi"), Selecting("pool", "q"))))
		Expect(result.Launch).To(HaveLen(3))
		Expect(result.Unschedulable).To(ConsistOf(HaveField("Reason", ContainSubstring("reservation cr-1 is used up"))))
	})

	It("gives way to a lighter pool once it is used up", func() {
		heavy := Pool("heavy", Weight(9), Allowing(karpv1.CapacityTypeLabelKey, catalog.Reserved))
		Expect(podsBy(checkedCluster(withReservation(2, heavy, Pool("light"), loners(5))), "web", byPool)).To(Equal(map[string]int{"heavy": 2, "light": 3}))
	})

	It("does not undo a spread", func() {
		Expect(zones(checkedCluster(withReservation(9, Pool("p", anyCapacity), loners(3, Spread(Zone)))))).To(Equal([]string{A, B, C}))
	})

	It("can be selected by its ID", func() {
		cluster := withReservation(9, Pool("p", anyCapacity), loners(1, Selecting(ReservationID, "cr-2")))
		Reserve(cluster, "cr-2", "m5.large", A, 1)
		Expect(each(checkedCluster(cluster), label(ReservationID))).To(Equal([]string{"cr-2"}))
	})

	DescribeTable("with two places, beside a claim",
		func(providerID string, want int) {
			cluster := withReservation(2, Pool("p", anyCapacity), loners(3))
			claim := unlaunched(cluster, catalog.Reserved)
			claim.Labels[ReservationID], claim.Status.ProviderID = "cr-1", providerID
			Expect(lo.Count(each(planOf(cluster), label(ReservationID)), "cr-1")).To(Equal(want))
		},
		Entry("that has yet to launch, has one left", "", 1),
		Entry("that the count allows for, has two", "aws:///a/i-1", 2),
	)

	It("takes over from as many on-demand nodes as it has places", func() {
		pool := Pool("p", anyCapacity, OfTypes("m5.large"))
		cluster := withReservation(2, pool)
		for i, pod := range loners(4) {
			name := fmt.Sprint("node", i)
			Add(cluster, Node(name, pool, "m5.large", B), With(pod, On(name)))
		}
		result := withMoves(cluster)
		Expect(each(result, label(ReservationID))).To(Equal([]string{"cr-1", "cr-1"}))
		Expect(result.Remove).To(HaveLen(2))
	})
})

var _ = Describe("a label that the launch chooses", func() {
	const tenancy, partition = awsv1.InstanceTenancyLabelKey, awsv1.PlacementGroupPartitionLabelKey
	choosing := func(objects ...any) *plan.Plan {
		cluster, kind := Cluster(objects...), *Type("m5.large")
		kind.Choices = map[string][]string{tenancy: {"default", "dedicated"}, partition: {"1", "2", "3", "4"}}
		cluster.InstanceTypes[Class] = []*catalog.InstanceType{&kind}
		return planOf(cluster)
	}

	It("is left open if no pod reads it", func() {
		Expect(choosing(Pool("p", Allowing(tenancy, "dedicated")), loners(1)).Launch).To(ConsistOf(HaveField("Labels", BeEmpty())))
	})

	It("has the value that a pod selects, and otherwise the preferred", func() {
		result := choosing(Pool("p"), loners(2), Pod("secret", Size("1500m", "1Gi"), Selecting(tenancy, "dedicated")))
		Expect(podsBy(result, "web", label(tenancy))).To(Equal(map[string]int{"default": 2}))
		Expect(podsBy(result, "secret", label(tenancy))).To(Equal(map[string]int{"dedicated": 1}))
	})

	It("serves a spread, within what the pool allows", func() {
		Expect(each(choosing(Pool("p"), loners(4, Spread(partition))), label(partition))).To(Equal([]string{"1", "2", "3", "4"}))
		Expect(each(choosing(Pool("p", Allowing(partition, "2", "4")), loners(2, Spread(partition))), label(partition))).To(Equal([]string{"2", "4"}))
	})

	It("takes no value that is not on offer", func() {
		Expect(refused(choosing(Pool("p"), Pod("lost", Selecting(partition, "5"))))).To(Equal([]string{"lost"}))
		Expect(refused(choosing(Pool("p", Allowing(partition, "5")), Pod("lost")))).To(Equal([]string{"lost"}))
	})
})

// scarceCluster is a tangledCluster with small subnets and reservations.
func scarceCluster(random *rand.Rand) *model.Cluster {
	cluster := tangledCluster(random)
	Add(cluster, VPCCNI(), Replicas("small", random.IntN(25), Size("50m", "64Mi"), one(random, Priority(0), Priority(0), HostNetwork)))
	for i, zone := range []string{A, B, C, A}[:random.IntN(5)] {
		subnet := AddSubnet(cluster, fmt.Sprint("subnet", i), zone, one(random, 0, 15, 35, 70, 200))
		for _, node := range cluster.Nodes {
			if node.Labels[Zone] == zone {
				In(subnet)(node)
			}
		}
	}
	for i := range random.IntN(4) {
		Reserve(cluster, fmt.Sprint("cr-", i), one(random, fewTypes...), one(random, A, B), random.IntN(4))
	}
	for _, pool := range cluster.NodePools {
		Allowing(karpv1.CapacityTypeLabelKey, []string{catalog.Reserved, catalog.OnDemand, catalog.Spot}[:1+random.IntN(3)]...)(pool)
	}
	return cluster
}

var _ = It("keeps every plan within its subnets and reservations, whatever the order of its input", func() {
	var reserved, starved int
	seeds := Seeds(30)
	for seed := range seeds {
		random := seeded(seed)
		cluster := scarceCluster(random)
		result := planOf(cluster)
		Expect(Check(cluster, result)).To(Succeed(), "seed %d", seed)
		other := reordered(random, cluster)
		other.Subnets = map[string][]catalog.Subnet{Class: shuffled(random, cluster.Subnets[Class])}
		Expect(planOf(other)).To(Equal(result), "seed %d", seed)

		reserved += lo.CountBy(result.Launch, func(l plan.Launch) bool { return l.CapacityType == catalog.Reserved })
		if slices.ContainsFunc(result.Unschedulable, func(u plan.Unschedulable) bool { return u.Reason[:6] == "Subnet" }) {
			starved++
		}
	}
	Expect(min(reserved, starved)).To(BeNumerically(">", seeds/14), "the inputs must run into both")
})

var _ = It("keeps every round of consolidation within its subnets and reservations", func() {
	reserved := 0
	for seed := range Seeds(40) {
		random := seeded(seed)
		pool := Pool("p", OfTypes(fewTypes...), Allowing(karpv1.CapacityTypeLabelKey, catalog.Reserved, catalog.OnDemand))
		cluster := smallCluster(pool, VPCCNI())
		for i, zone := range []string{A, B, C} {
			subnet := AddSubnet(cluster, fmt.Sprint("subnet", i), zone, one(random, 0, 35, 70, 200))
			Reserve(cluster, fmt.Sprint("cr-", i), one(random, fewTypes...), zone, random.IntN(3))
			for n := range random.IntN(3) {
				name := fmt.Sprint("node", i, "-", n)
				Add(cluster, Node(name, pool, "m5.2xlarge", zone, In(subnet)), Replicas(name, 1+random.IntN(16), Size("200m", "256Mi"), On(name)))
			}
		}
		result := withMoves(cluster)
		Expect(Check(cluster, result)).To(Succeed(), "seed %d", seed)
		reserved += lo.CountBy(result.Launch, func(l plan.Launch) bool { return l.CapacityType == catalog.Reserved })
	}
	Expect(reserved).To(BeNumerically(">", 3))
})

var _ = It("plans the same nodes with roomy subnets as without counts", func() {
	cluster := Services(120, seeded(7))
	Add(cluster, VPCCNI())
	uncounted := planOf(cluster)
	for _, zone := range []string{A, B, C} {
		AddSubnet(cluster, zone, zone, 16000)
	}
	counted := planOf(cluster)
	for i := range counted.Launch {
		Expect(counted.Launch[i].Subnets).To(ContainElement(counted.Launch[i].Zone))
		counted.Launch[i].Subnets = nil
	}
	Expect(counted).To(Equal(uncounted))
})
