package provision_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
	. "github.com/stowage-sh/stowage/pkg/internal/planner/plantest"
)

// tinyPod is a pod as the exhaustive search sees it.
type tinyPod struct {
	app           int
	milliCPU, mib int64
	apart, spread bool
	zone          string
}

func tinyCluster(random *rand.Rand) (*model.Cluster, []tinyPod) {
	cluster := smallCluster(Pool("general", OfTypes(fewTypes...)))
	var pods []tinyPod
	for app := 0; len(pods) < 7; app++ {
		pod := tinyPod{app: app, milliCPU: one[int64](random, 100, 400, 900, 1500, 3000), mib: one[int64](random, 128, 1024, 3072, 6144, 10240)}
		name := fmt.Sprint("app", app)
		options := []PodOption{Size(fmt.Sprint(pod.milliCPU, "m"), fmt.Sprint(pod.mib, "Mi"))}
		switch random.IntN(6) {
		case 0:
			pod.apart, options = true, append(options, Avoiding(name, Host))
		case 1:
			pod.spread, options = true, append(options, Spread(Zone))
		case 2:
			pod.zone = one(random, A, B)
			options = append(options, Selecting(Zone, pod.zone))
		}
		count := min(1+random.IntN(4), 7-len(pods))
		Add(cluster, Replicas(name, count, options...))
		pods = append(pods, slices.Repeat([]tinyPod{pod}, count)...)
	}
	return cluster, pods
}

// cheapestNode returns the price of the cheapest type that holds pods.
func cheapestNode(types []*catalog.InstanceType, pods []tinyPod) float64 {
	cpu, mib := lo.SumBy(pods, func(p tinyPod) int64 { return p.milliCPU }), lo.SumBy(pods, func(p tinyPod) int64 { return p.mib })
	price := math.Inf(1)
	for _, kind := range types {
		for _, offering := range kind.Offerings {
			if offering.CapacityType == karpv1.CapacityTypeOnDemand && cpu <= kind.Allocatable.Cpu().MilliValue() && mib<<20 <= kind.Allocatable.Memory().Value() {
				price = min(price, offering.Price)
			}
		}
	}
	return price
}

// zonesExist reports whether the nodes can be given zones that meet every rule.
func zonesExist(nodes [][]tinyPod, chosen []string) bool {
	if len(chosen) < len(nodes) {
		return slices.ContainsFunc([]string{A, B, C}, func(zone string) bool {
			barred := slices.ContainsFunc(nodes[len(chosen)], func(p tinyPod) bool { return p.zone != "" && p.zone != zone })
			return !barred && zonesExist(nodes, append(chosen, zone))
		})
	}
	counts := map[int]map[string]int{}
	for n, pods := range nodes {
		for _, pod := range lo.Filter(pods, func(p tinyPod, _ int) bool { return p.spread }) {
			if counts[pod.app] == nil {
				counts[pod.app] = map[string]int{A: 0, B: 0, C: 0}
			}
			counts[pod.app][chosen[n]]++
		}
	}
	return lo.EveryBy(lo.Values(counts), func(byZone map[string]int) bool { return lo.Max(lo.Values(byZone))-lo.Min(lo.Values(byZone)) <= 1 })
}

// optimum tries every way to add pods to nodes, and returns the least cost below best.
func optimum(types []*catalog.InstanceType, pods []tinyPod, nodes [][]tinyPod, best float64) float64 {
	cost := lo.SumBy(nodes, func(node []tinyPod) float64 { return cheapestNode(types, node) })
	if cost >= best {
		return best
	}
	if len(pods) == 0 {
		return lo.Ternary(zonesExist(nodes, nil), cost, best)
	}
	for n := range len(nodes) + 1 {
		next := append(slices.Clone(nodes), nil)[:max(len(nodes), n+1)]
		if !pods[0].apart || !slices.Contains(next[n], pods[0]) {
			next[n] = append(slices.Clone(next[n]), pods[0])
			best = optimum(types, pods[1:], next, best)
		}
	}
	return best
}

var _ = Describe("the cost of a plan", func() {
	It("is within 0.2% of exhaustive search on average for seven pods, and never 25% off", func() {
		count, total, worst := Seeds(20), 0.0, 0.0
		for seed := range count {
			cluster, pods := tinyCluster(seeded(seed))
			result, least := checkedCluster(cluster), optimum(cluster.InstanceTypes[Class], pods, nil, math.Inf(1))
			Expect(result.LowerBound).To(BeNumerically("<=", least+1e-9), "seed %d", seed)
			Expect(result.HourlyCost/least).To(And(BeNumerically(">", 1-1e-9), BeNumerically("<", 1.25)), "seed %d", seed)
			total, worst = total+result.HourlyCost/least, max(worst, result.HourlyCost/least)
		}
		AddReportEntry("mean and worst cost over the optimum", fmt.Sprint(total/float64(count), worst))
		Expect(total / float64(count)).To(BeNumerically("<", 1.002))
	})

	for _, workload := range workloads {
		It("is within 4% of its floor for 1,000 pods of the "+workload.name+" workload", func() {
			result := planOf(workload.make(1000, seeded(2)))
			Expect(result.HourlyCost / result.LowerBound).To(And(BeNumerically(">=", 1), BeNumerically("<", 1.04)))
		})
	}
})
