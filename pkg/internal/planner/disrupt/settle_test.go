package disrupt_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	. "github.com/stowage-sh/stowage/pkg/internal/planner/plantest"
	"github.com/stowage-sh/stowage/pkg/internal/planner/provision"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// halved runs a workload under a 10% budget and deletes half of its pods at random.
// It also returns the cost of a fresh plan for the other half.
func halved(cluster *model.Cluster, random *rand.Rand) (_ *model.Cluster, fresh float64) {
	for _, pool := range cluster.NodePools {
		Budgets(karpv1.Budget{Nodes: "10%"})(pool)
	}
	gone := map[string]bool{}
	for _, i := range random.Perm(len(cluster.Pods))[:len(cluster.Pods)/2] {
		gone[cluster.Pods[i].Name] = true
	}
	isGone := func(pod *corev1.Pod) bool { return gone[pod.Name] }
	rest := *cluster
	rest.Pods = slices.DeleteFunc(slices.Clone(cluster.Pods), isGone)
	fresh = provision.Plan(context.Background(), &rest, provision.Options{}).HourlyCost

	Apply(cluster, provision.Plan(context.Background(), cluster, provision.Options{}), 0)
	cluster.Pods = slices.DeleteFunc(cluster.Pods, isGone)
	return cluster, fresh
}

func moved(result *plan.Plan) int {
	return lo.SumBy(result.Launch, func(l plan.Launch) int { return len(l.Pods) }) + lo.SumBy(result.Place, func(p plan.Placement) int { return len(p.Pods) })
}

var _ = DescribeTable("a halved cluster settles, by valid rounds that each save money within the budget",
	func(workload Workload, seed int) {
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		cluster, fresh := halved(workload(120, random), random)
		for number := 1; ; number++ {
			Expect(number).To(BeNumerically("<", 60))
			result, before := roundOf(cluster), HourlyCost(cluster)
			Expect(Check(cluster, result)).To(Succeed())
			Expect(len(result.Remove) + len(result.Blocked)).To(Equal(len(cluster.Nodes)))
			if len(result.Remove) == 0 {
				break
			}
			pools := map[string]string{}
			for _, node := range cluster.Nodes {
				pools[node.Name] = node.Labels[karpv1.NodePoolLabelKey]
			}
			for pool, count := range lo.CountValuesBy(result.Remove, func(r plan.Removal) string { return pools[r.Node] }) {
				Expect(count).To(BeNumerically("<=", math.Ceil(float64(lo.Count(lo.Values(pools), pool))/10)))
			}
			Apply(cluster, result, number)
			Expect(before - HourlyCost(cluster)).To(BeNumerically("~", lo.SumBy(result.Moves, func(m plan.Move) float64 { return m.HourlySaving }), 1e-4))
			Expect(HourlyCost(cluster)).To(BeNumerically("<", before))
		}
		Expect(HourlyCost(cluster)).To(BeNumerically("<", 1.15*fresh))
	},
	Entry("of services", Services, 1),
	Entry("of other services", Services, 2),
	Entry("of jobs", Jobs, 3),
	Entry("of resized pods", Resized, 4),
	Entry("on GPUs", Training, 5),
)

var _ = It("plans the same round for any order of its input", func() {
	random := rand.New(rand.NewPCG(9, 0))
	cluster, _ := halved(Services(300, random), random)
	first := roundOf(cluster)
	slices.Reverse(cluster.Pods)
	slices.Reverse(cluster.Nodes)
	Expect(first.Moves).NotTo(BeEmpty())
	Expect(roundOf(cluster)).To(Equal(first))
})

// BenchmarkSettle reports where rounds end after half of 1,000 pods are deleted.
func BenchmarkSettle(b *testing.B) {
	for i, workload := range []Workload{Services, Jobs, Resized} {
		b.Run([]string{"services", "jobs", "resized"}[i], func(b *testing.B) {
			for b.Loop() {
				random := rand.New(rand.NewPCG(1, 0))
				cluster, fresh := halved(workload(1000, random), random)
				rounds, moves := 0, 0
				for result := roundOf(cluster); len(result.Remove) > 0; result = roundOf(cluster) {
					rounds, moves = rounds+1, moves+moved(result)
					Apply(cluster, result, rounds)
				}
				b.ReportMetric(HourlyCost(cluster)/fresh, "x-fresh")
				b.ReportMetric(float64(rounds), "rounds")
				b.ReportMetric(float64(moves)/500, "moves/pod")
			}
		})
	}
}

// BenchmarkRound times one round on at least 2,000 nodes and 50,000 pods: when half
// of each node is free, when nothing can be saved, and when every node has drifted.
func BenchmarkRound(b *testing.B) {
	build := func(pods int) *model.Cluster {
		cluster := Services(pods, rand.New(rand.NewPCG(1, 0)))
		cluster.NodePools[0] = GeneralPool("general", Budgets(karpv1.Budget{Nodes: "10%"}),
			Require(karpv1.Requirement{Key: awsv1.InstanceCPULabelKey, Operator: corev1.NodeSelectorOpLt, Values: []string{fmt.Sprint(pods/3000 + 1)}}))
		for _, app := range lo.Uniq(lo.Map(cluster.Pods, func(pod *corev1.Pod, _ int) string { return pod.Labels["app"] })) {
			Add(cluster, PDB(app, app, 5))
		}
		return cluster
	}
	full := func() *model.Cluster {
		cluster := build(50000)
		Apply(cluster, provision.Plan(context.Background(), cluster, provision.Options{}), 0)
		return cluster
	}
	states := map[string]func() *model.Cluster{
		"half-empty": func() *model.Cluster {
			cluster, _ := halved(build(100000), rand.New(rand.NewPCG(1, 0)))
			return cluster
		},
		"full": full,
		"drifted": func() *model.Cluster {
			cluster := full()
			cluster.NodePools[0].Spec.Template.Labels = map[string]string{"pool": "renamed"}
			return cluster
		},
	}
	for _, name := range []string{"half-empty", "full", "drifted"} {
		b.Run(name, func(b *testing.B) {
			cluster := states[name]()
			var result *plan.Plan
			for b.Loop() {
				result = roundOf(cluster)
			}
			b.ReportMetric(float64(len(cluster.Nodes)), "nodes")
			b.ReportMetric(float64(len(cluster.Pods)), "pods")
			b.ReportMetric(float64(len(result.Remove)), "removed")
		})
	}
}
