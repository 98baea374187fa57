package packing_test

import (
	"context"
	"math/rand/v2"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/kube/bitset"
	"github.com/stowage-sh/stowage/pkg/internal/planner/packing"
)

func TestPacking(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Packing")
}

// newProblem lets every item use every shape.
func newProblem(shapes []packing.Shape, items ...packing.Item) *packing.Problem {
	all := bitset.New(len(shapes))
	for s := range shapes {
		all.Add(s)
	}
	for i := range items {
		items[i].Shapes, items[i].Quota = all, packing.NoQuota
	}
	return &packing.Problem{Dims: 2, Shapes: shapes, Items: items, Counters: 1}
}

func costOf(problem *packing.Problem, solution packing.Solution) float64 {
	return lo.SumBy(solution.Bins, func(bin packing.Bin) float64 { return problem.Shapes[bin.Shape].Price })
}

var shapes = []packing.Shape{
	{Price: 1, Room: packing.Size{10, 10}}, {Price: 1.5, Room: packing.Size{10, 30}}, {Price: 3.6, Room: packing.Size{40, 40}},
}

var _ = DescribeTable("the floor",
	func(want float64, items ...packing.Item) {
		Expect(packing.Floor(newProblem(shapes, items...))).To(And(BeNumerically("<=", want+1e-9), BeNumerically(">", 0.99*want)))
	},
	Entry("prices items at the best rate", 36.0, packing.Item{Count: 80, Need: packing.Size{5, 5}}),
	Entry("lets unlike items share a node", 36.0, packing.Item{Count: 40, Need: packing.Size{8, 2}}, packing.Item{Count: 40, Need: packing.Size{2, 8}}),
	Entry("is at least one node", 3.6, packing.Item{Count: 1, Need: packing.Size{11, 1}}),
	Entry("gives items that avoid each other a node each", 20.0,
		packing.Item{Count: 20, Need: packing.Size{1, 1}, Marks: []packing.Mark{{Add: 1, Max: 1}}}),
	Entry("counts only whole items against a cap on hosts", 18.0,
		packing.Item{Count: 20, Need: packing.Size{6, 6}, Marks: []packing.Mark{{Add: 1, Max: 4}}}),
)

var _ = Describe("Solve", func() {
	It("places every item within room and caps, above the floor, whatever the effort", func() {
		for seed := range uint64(40) {
			random := rand.New(rand.NewPCG(seed, 0))
			items := lo.Times(1+random.IntN(90), func(int) packing.Item {
				item := packing.Item{Count: 1 + random.IntN(4), Need: packing.Size{1 + float64(random.IntN(15)), float64(random.IntN(25))}, Replicas: true}
				if random.IntN(5) == 0 {
					item.Marks = []packing.Mark{{Add: 1, Max: 2}}
				}
				return item
			})
			problem := newProblem(shapes, items...)
			solution := packing.Solve(context.Background(), problem, packing.Effort(seed%2)/8)

			placed := make([]int, len(items))
			for _, bin := range solution.Bins {
				room, marked := shapes[bin.Shape].Room, 0
				for _, load := range bin.Loads {
					item, count := items[load.Item], int(load.Count)
					placed[load.Item] += count
					marked += count * len(item.Marks)
					room[0], room[1] = room[0]-float64(count)*item.Need[0], room[1]-float64(count)*item.Need[1]
				}
				Expect(min(room[0], room[1])).To(BeNumerically(">=", 0), "seed %d", seed)
				Expect(marked).To(BeNumerically("<=", 2), "seed %d", seed)
			}
			Expect(placed).To(Equal(lo.Map(items, func(item packing.Item, _ int) int { return item.Count })), "seed %d", seed)
			Expect(costOf(problem, solution)).To(BeNumerically(">=", packing.Floor(problem)-1e-9), "seed %d", seed)
		}
	})

	It("uses existing room once, before buying", func() {
		problem := newProblem(append([]packing.Shape{{Existing: true, Room: packing.Size{10, 10}}}, shapes...), packing.Item{Count: 4, Need: packing.Size{5, 5}})
		Expect(costOf(problem, packing.Solve(context.Background(), problem, packing.Thorough))).To(Equal(1.0))
	})

	It("stops at a budget, and says so", func() {
		problem := newProblem([]packing.Shape{{Price: 1, Room: packing.Size{10, 10}, Charges: []packing.Charge{{Amount: 2}}}},
			packing.Item{Count: 5, Need: packing.Size{10, 10}})
		problem.Budgets = []int64{7}
		solution := packing.Solve(context.Background(), problem, packing.Thorough)
		Expect(solution.Bins).To(HaveLen(3))
		Expect(solution.Limited).To(BeTrue())
	})
})
