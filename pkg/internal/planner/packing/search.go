package packing

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/samber/lo"
)

// Effort is how much work goes into improving a first packing.
type Effort float64

// Efforts between these are allowed too.
const (
	// Quick returns the first packing.
	Quick Effort = 0
	// Thorough takes some tens of milliseconds, and more for many thousands of items.
	Thorough Effort = 1
)

// Solve packs as many items as it can at the least cost that it finds. Once ctx
// ends it stops improving, but still returns a whole packing.
func Solve(ctx context.Context, problem *Problem, effort Effort) Solution {
	start := relax(problem)

	// The number of searches is fixed, so that the machine does not change the result.
	searches := make([]*search, len(styles))
	if effort == Quick {
		searches = searches[:1]
	}
	var group sync.WaitGroup
	for i := range searches {
		group.Go(func() {
			searches[i] = newSearch(start, uint64(i))
			searches[i].run(ctx, effort)
		})
	}
	group.Wait()

	best := slices.MinFunc(searches, func(a, b *search) int {
		return cmp.Or(cmp.Compare(a.unplaced, b.unplaced), compareCosts(a.cost(a.bins), b.cost(b.bins)))
	})
	if effort != Quick {
		best.spreadOut()
	}
	return Solution{Bins: best.bins, Limited: best.limited}
}

// rounding is the difference below which two sums of prices are equal.
const rounding = 1e-7

func compareCosts(a, b float64) int {
	if math.Abs(a-b) <= rounding {
		return 0
	}
	return cmp.Compare(a, b)
}

// style steers a fill.
type style struct {
	// sizeBias favours large items, which are the hardest to place late.
	sizeBias float64
	// balance is the weight of keeping the free resources in proportion.
	balance float64
	// hostCapBias favours the items under host caps, so that their small nodes are built
	// while there is still a choice of items to fill them with.
	hostCapBias float64
}

// styles holds the style of each search's first packings.
var styles = []style{{sizeBias: 0.1, balance: 2, hostCapBias: 0.25}, {sizeBias: 0.6, balance: 2, hostCapBias: 0.7}}

// search is one attempt at a problem.
type search struct {
	remaining
	// start is shared between searches; prices is this search's own.
	start, prices *relaxation
	random        *rand.Rand
	style         style
	// budgetPenalty is how much a shape's use of budgets weighs beside its price.
	budgetPenalty float64
	// floor is the relaxation's, or 0 if existing room makes that too high.
	floor float64
	// work counts steps, in place of a clock.
	work int

	// value holds the relaxation's values, and worth what a fill maximises.
	value, worth []float64
	// averageUnit prices the room of existing nodes.
	averageUnit Size
	// potential is the most value per dollar that each kind can reach.
	potential []float64

	// waiting holds items that may have copies left: first the urgent ones, then
	// the others, each by falling worth.
	waiting []int32
	urgent  int

	draft         draft
	window, first []candidate

	bins     []Bin
	unplaced int
	limited  bool
}

func newSearch(start *relaxation, seed uint64) *search {
	m := start.model
	return &search{
		remaining: newRemaining(m), start: start, style: styles[seed],
		random: rand.New(rand.NewPCG(seed, 1)), //nolint:gosec // The same choices on every run are the point.
		value:  make([]float64, len(m.Items)), worth: make([]float64, len(m.Items)), potential: make([]float64, len(m.kinds)),
		draft: draft{counts: make([]int32, m.Counters), caps: slices.Repeat([]int32{NoMax}, m.Counters)},
	}
}

// nearFloor reports whether too little could still be saved to go on.
func (s *search) nearFloor(bins []Bin) bool { return s.cost(bins) <= 1.001*s.floor }

func (b Bin) clone() Bin { return Bin{b.Shape, slices.Clone(b.Loads)} }

func (s *search) run(ctx context.Context, effort Effort) {
	// A step takes some nanoseconds. Small problems get more of them for each item,
	// since one poor node is a larger part of their cost.
	const baseSteps, stepsPerCopy = 1e6, 1200
	allowance := int(float64(effort) * (baseSteps + stepsPerCopy*float64(lo.Sum(s.left))))
	s.construct(ctx, allowance)
	s.improve(ctx, allowance)
}
