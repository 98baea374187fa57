package rebalance_test

import (
	"fmt"
	"math/rand/v2"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	. "github.com/stowage-sh/stowage/pkg/internal/planner/plantest"
)

// disordered returns a cluster whose pods were put on nodes by room alone, so that
// they break every kind of rule.
func disordered(random *rand.Rand) *model.Cluster {
	zone := func() string { return []string{A, A, B, C}[random.IntN(4)] }
	pools := []*karpv1.NodePool{
		Pool("packing", Budgets(karpv1.Budget{Nodes: "50%"})),
		Pool("keeping", Limits("cpu", fmt.Sprint(4+random.IntN(20))), func(pool *karpv1.NodePool) {
			pool.Spec.Disruption.ConsolidationPolicy = karpv1.ConsolidationPolicyWhenEmpty
		}),
	}
	pools = pools[random.IntN(2):]
	cluster, free := Cluster(lo.ToAnySlice(pools)), map[string]int64{}
	for i := range 2 + random.IntN(7) {
		n := Node(fmt.Sprint("node-", i), lo.NthOrEmpty(pools, random.IntN(len(pools)+1)), []string{"m5.large", "m5.xlarge", "m5.2xlarge"}[random.IntN(3)], zone())
		if random.IntN(8) == 0 {
			tainted("fault")(n)
		}
		Add(cluster, n)
		free[n.Name] = n.Status.Allocatable.Cpu().MilliValue()
	}
	for i := range 1 + random.IntN(6) {
		app, other, cpu := fmt.Sprint("app", i), fmt.Sprint("app", random.IntN(i+1)), int64(100*(1+random.IntN(8)))
		options := []PodOption{Size(fmt.Sprint(cpu, "m"), "256Mi")}
		for _, choices := range [][]PodOption{
			{Spread(Zone), Spread(Zone, Soft), Spread(Zone, MaxSkew(2))},
			{Spread(Host), Spread(Host, Soft), Avoiding(other, Host), RatherAvoiding(other, Host), RatherNear(other, Zone)},
			{Preferring(10, Term(Zone, "In", zone())), Requiring(Term(Zone, "NotIn", zone())), Tolerating("fault")},
		} {
			if at := random.IntN(2 * len(choices)); at < len(choices) {
				options = append(options, choices[at])
			}
		}
		for replica := range 1 + random.IntN(8) {
			if n := cluster.Nodes[random.IntN(1+random.IntN(len(cluster.Nodes)))].Name; free[n] >= cpu {
				free[n] -= cpu
				pod := running(1, app, n, options...)[0]
				pod.Name = fmt.Sprint(app, "-", replica)
				if random.IntN(20) == 0 {
					protected(pod)
				}
				Add(cluster, pod)
			}
		}
		if random.IntN(3) == 0 {
			Add(cluster, PDB(app, app, int32(random.IntN(3))))
		}
	}
	return cluster
}

var _ = Describe("On random clusters, with consolidation and every placement strategy", func() {
	const mostRounds = 40
	clusters := Seeds(80)
	everything := rules(taints, affinity, antiAffinity, spreads, duplicates, low, high)

	It("repeated planning reaches a fixed point, by valid rounds", func() {
		strategies, removals := map[string]int{}, 0
		for seed := range uint64(clusters) {
			cluster := disordered(rand.New(rand.NewPCG(seed, 0)))
			for number := 1; ; number++ {
				Expect(number).To(BeNumerically("<=", mostRounds), "seed %d", seed)
				result := roundOf(everything, cluster)
				Expect(confirm(cluster, result)).To(Succeed(), "seed %d, round %d: %v", seed, number, routes(result))
				if len(result.Evict)+len(result.Remove) == 0 {
					break
				}
				for _, eviction := range result.Evict {
					strategies[eviction.Reason]++
					Expect(eviction.To).NotTo(BeElementOf("", eviction.From))
				}
				removals += len(result.Remove)
				Apply(cluster, result, number)
			}
		}
		Expect(strategies).To(And(HaveLen(len(everything.Policy.Rules)), HaveEach(BeNumerically(">=", clusters/40))))
		Expect(removals).To(BeNumerically(">=", clusters/2))
	})

	It("the order of the input does not change the plan", func() {
		for seed := range uint64(clusters / 10) {
			cluster := disordered(rand.New(rand.NewPCG(seed, 1)))
			first := roundOf(everything, cluster)
			slices.Reverse(cluster.Pods)
			slices.Reverse(cluster.Nodes)
			Expect(roundOf(everything, cluster)).To(Equal(first), "seed %d", seed)
		}
	})
})
