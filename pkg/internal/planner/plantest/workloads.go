package plantest

import (
	"fmt"
	"math"
	"math/rand/v2"

	corev1 "k8s.io/api/core/v1"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/model"
)

// Workload makes a cluster with a number of pending pods.
type Workload func(pods int, random *rand.Rand) *model.Cluster

// GeneralPool returns a pool of every current compute, general and memory type on amd64.
func GeneralPool(name string, options ...PoolOption) *karpv1.NodePool {
	general := []PoolOption{
		OfTypes(), Allowing(corev1.LabelArchStable, "amd64"), Allowing(awsv1.InstanceCategoryLabelKey, "c", "m", "r"),
		Require(karpv1.Requirement{Key: awsv1.InstanceGenerationLabelKey, Operator: corev1.NodeSelectorOpGt, Values: []string{"4"}}),
		Require(karpv1.Requirement{Key: awsv1.InstanceCPULabelKey, Operator: corev1.NodeSelectorOpLt, Values: []string{"65"}}),
	}
	return Pool(name, append(general, options...)...)
}

func agents() []any {
	return []any{DaemonSet("network", Size("75m", "96Mi"), Tolerating("")), DaemonSet("telemetry", Size("150m", "300Mi"), Tolerating(""))}
}

func pick[T any](random *rand.Rand, values ...T) T { return values[random.IntN(len(values))] }

func milli(cpu, mebibytes int, more ...string) PodOption {
	return Size(fmt.Sprintf("%dm", cpu), fmt.Sprintf("%dMi", mebibytes), more...)
}

// owners calls add for groups whose sizes are spread evenly, on a log scale, from
// 2 to largest, until they add up to pods.
func owners(pods, largest int, random *rand.Rand, add func(name string, replicas int)) {
	for i := 0; pods > 0; i++ {
		replicas := min(pods, int(2*math.Pow(float64(largest)/2, random.Float64())))
		add(fmt.Sprintf("app%d", i), replicas)
		pods -= replicas
	}
}

func addServices(cluster *model.Cluster, pods int, random *rand.Rand) *model.Cluster {
	owners(pods, 40, random, func(name string, replicas int) {
		cpu := pick(random, 100, 200, 300, 500, 750, 1000, 1500, 3000)
		rules := pick(random, nil, nil, []PodOption{Spread(Zone)}, []PodOption{Spread(Zone, Soft)},
			[]PodOption{Spread(Zone), Avoiding(name, Host)}, []PodOption{Spread(Host, MaxSkew(3))})
		Add(cluster, Replicas(name, replicas, append(rules, milli(cpu, cpu*pick(random, 1, 2, 3, 4, 6)))...))
	})
	return cluster
}

// Services has replicated services with spreads and anti-affinity.
func Services(pods int, random *rand.Rand) *model.Cluster {
	return addServices(Cluster(GeneralPool("general"), agents()), pods, random)
}

// SpotServices is Services on a spot pool.
func SpotServices(pods int, random *rand.Rand) *model.Cluster {
	return addServices(Cluster(GeneralPool("spot", Allowing(karpv1.CapacityTypeLabelKey, karpv1.CapacityTypeSpot)), agents()), pods, random)
}

// TieredServices is Services on a preferred pool, whose limit holds about half
// of the pods, and a second pool for the rest.
func TieredServices(pods int, random *rand.Rand) *model.Cluster {
	committed := GeneralPool("committed", Weight(50), Limits("cpu", fmt.Sprint(pods/2)))
	return addServices(Cluster(committed, GeneralPool("overflow"), agents()), pods, random)
}

// GrowingServices is Services beside running nodes that are partly free.
func GrowingServices(pods int, random *rand.Rand) *model.Cluster {
	pool := GeneralPool("general")
	cluster := Cluster(pool, agents())
	for i := range pods / 20 {
		name := fmt.Sprintf("node-%d", i)
		Add(cluster, Node(name, pool, "m5.4xlarge", pick(random, A, B, C)),
			Pod(name+"-tenant", On(name), milli(2000+random.IntN(12000), 8000+random.IntN(40000))))
	}
	return addServices(cluster, pods, random)
}

// Jobs has large pods, some heavy on CPU and some on memory, with no rules.
func Jobs(pods int, random *rand.Rand) *model.Cluster {
	cluster := Cluster(GeneralPool("general"), agents())
	owners(pods, 120, random, func(name string, replicas int) {
		cpu := pick(random, 1000, 2000, 3500, 6000, 12000)
		Add(cluster, Replicas(name, replicas, milli(cpu, cpu*pick(random, 1, 2, 5, 7))))
	})
	return cluster
}

// Resized has a size of its own for every pod, as under a vertical autoscaler.
func Resized(pods int, random *rand.Rand) *model.Cluster {
	cluster := Cluster(GeneralPool("general"), agents())
	owners(pods, 30, random, func(name string, replicas int) {
		rules := pick(random, nil, []PodOption{Spread(Zone)})
		for i := range replicas {
			cpu := 50 + int(random.ExpFloat64()*600)
			options := append([]PodOption{Labelled("app", name), OwnedBy("ReplicaSet", name), milli(cpu, 64+cpu/2+random.IntN(6*cpu))}, rules...)
			Add(cluster, Pod(fmt.Sprintf("%s-%d", name, i), options...))
		}
	})
	return cluster
}

// Training has GPU pods on a tainted pool, and their helpers on another.
func Training(pods int, random *rand.Rand) *model.Cluster {
	cluster := Cluster(GeneralPool("general"), agents(),
		Pool("gpu", OfTypes(), Allowing(awsv1.InstanceFamilyLabelKey, "g4dn", "g5", "g6"), Tainted(GPU, corev1.TaintEffectNoSchedule)))
	owners(pods, 60, random, func(name string, replicas int) {
		cpu, gpus := pick(random, 2000, 3000, 6000, 10000), pick(random, 0, 1, 1, 1, 2, 4)
		options := []PodOption{milli(cpu, cpu*pick(random, 2, 3, 4))}
		if gpus > 0 {
			options = []PodOption{milli(cpu*gpus, cpu*gpus*pick(random, 2, 3), GPU, fmt.Sprint(gpus)), Tolerating(GPU)}
		}
		Add(cluster, Replicas(name, replicas, options...))
	})
	return cluster
}
