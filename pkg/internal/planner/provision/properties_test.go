package provision_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
	. "github.com/stowage-sh/stowage/pkg/internal/planner/plantest"
	"github.com/stowage-sh/stowage/pkg/internal/planner/provision"
)

func seeded(seed int) *rand.Rand { return rand.New(rand.NewPCG(uint64(seed), 0)) }

// onceFailed holds seeds of tangledCluster that have exposed a fault.
var onceFailed = []int{2891}

var fewTypes = []string{"c5.large", "c5.xlarge", "c5.2xlarge", "m5.large", "m5.xlarge", "m5.2xlarge", "r5.large", "r5.xlarge"}

func one[T any](random *rand.Rand, values ...T) T { return values[random.IntN(len(values))] }

func randomSize(random *rand.Rand) PodOption {
	return Size(one(random, "100m", "400m", "900m", "1500m", "3"), one(random, "128Mi", "1Gi", "3Gi", "6Gi", "10Gi"))
}

func smallCluster(objects ...any) *model.Cluster {
	cluster := Cluster(objects...)
	cluster.InstanceTypes[Class] = lo.Map(fewTypes, func(name string, _ int) *catalog.InstanceType { return Type(name) })
	return cluster
}

// tangledCluster mixes every rule that the checker knows, on a few apps that
// refer to each other.
func tangledCluster(random *rand.Rand) *model.Cluster {
	cluster := smallCluster()
	app := func() string { return fmt.Sprint("app", random.IntN(4)) }
	key := func() string { return one(random, Zone, Zone, Host, Host, karpv1.CapacityTypeLabelKey, "pool", "rack") }

	for i := range 1 + random.IntN(3) {
		options := []PoolOption{OfTypes(fewTypes...)}
		for range random.IntN(3) {
			options = append(options, one(random,
				Weight(1+random.Int32N(2)), Allowing(Zone, A, one(random, B, C)), Tainted("special", corev1.TaintEffectNoSchedule),
				Allowing(karpv1.CapacityTypeLabelKey, "spot", "on-demand"), Limits("cpu", one(random, "8", "20")), Limits("nodes", one(random, "2", "5")),
				Require(karpv1.Requirement{Key: corev1.LabelInstanceTypeStable, Operator: "In", Values: fewTypes, MinValues: new(3)})))
		}
		Add(cluster, Pool(fmt.Sprint("pool", i), options...))
	}
	if random.IntN(2) == 0 {
		Add(cluster, DaemonSet("agent", Tolerating(""), one(random, Priority(0), HostPort(80, "TCP", ""), Selecting("karpenter.k8s.aws/instance-family", "m5"))))
	}
	for i := range random.IntN(4) {
		name := fmt.Sprint("node", i)
		// The checker does not add DaemonSet pods to running nodes, so they are listed.
		Add(cluster, Node(name, nil, "r5.xlarge", one(random, A, B, C), func(node *corev1.Node) {
			if random.IntN(2) == 0 {
				node.Labels["rack"] = one(random, "1", "2")
			}
		}), Pod(name+"-tenant", Labelled("app", app()), On(name), one(random, Priority(0), Avoiding(app(), key()), Terminating)))
		for _, set := range cluster.DaemonSets {
			if len(set.Spec.Template.Spec.NodeSelector) == 0 {
				Add(cluster, With(&corev1.Pod{ObjectMeta: Pod(name+"-agent", Labelled("app", "agent")).ObjectMeta, Spec: set.Spec.Template.Spec}, OwnedBy("DaemonSet", "agent"), On(name)))
			}
		}
	}
	for i := range 1 + random.IntN(5) {
		own := app()
		options := []PodOption{Labelled("app", own), randomSize(random)}
		for range random.IntN(3) {
			options = append(options, one(random,
				Spread(key()), Spread(Zone), Spread(key(), MaxSkew(2), HonorTaints), Spread(Zone, MinDomains(3)), Spread(key(), Soft),
				Avoiding(own, key()), Avoiding(app(), key()), Near(app(), key()), Near("agent", Host), RatherNear(app(), key()), RatherAvoiding(app(), key()),
				Tolerating("special"), Selecting(Zone, one(random, A, B)), Selecting("pool", "pool0"), Preferring(5, Term(Zone, "In", C)),
				HostPort(80, "TCP", one(random, "", "10.0.0.1")), Priority(10)))
		}
		Add(cluster, Replicas(fmt.Sprint("set", i), 1+random.IntN(6), options...))
	}
	return cluster
}

func shuffled[T any](random *rand.Rand, values []T) []T {
	values = slices.Clone(values)
	random.Shuffle(len(values), func(i, j int) { values[i], values[j] = values[j], values[i] })
	return values
}

func reordered(random *rand.Rand, cluster *model.Cluster) *model.Cluster {
	other := *cluster
	other.Pods, other.Nodes = shuffled(random, cluster.Pods), shuffled(random, cluster.Nodes)
	other.NodePools, other.DaemonSets = shuffled(random, cluster.NodePools), shuffled(random, cluster.DaemonSets)
	types := EditOfferings(shuffled(random, cluster.InstanceTypes[Class]), func(string, *catalog.Offering) bool { return true })
	for _, kind := range types {
		kind.Offerings = shuffled(random, kind.Offerings)
	}
	other.InstanceTypes = map[string][]*catalog.InstanceType{Class: types}
	return &other
}

var workloads = []struct {
	name string
	make Workload
}{
	{"services", Services}, {"spot", SpotServices}, {"tiered", TieredServices}, {"growing", GrowingServices},
	{"jobs", Jobs}, {"resized", Resized}, {"training", Training},
}

var _ = Describe("every plan", func() {
	It("passes the independent checker, and ignores the order of its input", func() {
		for _, seed := range append(lo.Range(Seeds(40)), onceFailed...) {
			random := seeded(seed)
			cluster := tangledCluster(random)
			result := planOf(cluster)
			Expect(Check(cluster, result)).To(Succeed(), "seed %d", seed)
			Expect(planOf(reordered(random, cluster))).To(Equal(result), "seed %d", seed)
		}
	})

	It("is the same as one that sets no running pod aside", func() {
		for seed := range Seeds(20) {
			cluster := tangledCluster(seeded(seed))
			Expect(planOf(cluster)).To(Equal(provision.Run(context.Background(), cluster, provision.Options{}, false).Plan), "seed %d", seed)
		}
	})

	for _, workload := range workloads {
		It("places every pod of the "+workload.name+" workload, in any order", func() {
			cluster := workload.make(120, seeded(7))
			result := checkedCluster(cluster)
			Expect(result.Unschedulable).To(BeEmpty())
			Expect(planOf(reordered(seeded(1), cluster))).To(Equal(result))
		})
	}

	It("is whole and valid when its context has ended", func() {
		ended, cancel := context.WithCancel(context.Background())
		cancel()
		cluster := Services(120, seeded(3))
		result := provision.Plan(ended, cluster, provision.Options{})
		Expect(Check(cluster, result)).To(Succeed())
		Expect(result.Unschedulable).To(BeEmpty())
	})
})
