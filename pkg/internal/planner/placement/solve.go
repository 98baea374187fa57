package placement

import (
	"cmp"
	"context"
	"slices"

	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/planner/packing"
)

// solve packs the round's items. If limits cannot hold them all, it packs as many
// as they can, in a fair order.
func (r *round) solve(ctx context.Context) packing.Solution {
	if len(r.items) == 0 {
		return packing.Solution{}
	}
	r.findGroups()
	r.shapes = r.findShapes()
	r.buildProblem()
	if whole := packing.Solve(ctx, &r.problem, r.Effort); !whole.Limited {
		return whole
	}

	// Packing whatever is cheapest until a limit is hit would starve large pods
	// and leave spreads lopsided, so search for the longest queue that fits whole.
	queue := r.rationingOrder()
	fits, fails := 0, len(queue)
	for fails-fits > max(1, fits/200) && ctx.Err() == nil {
		middle := (fits + fails) / 2
		if packing.Solve(ctx, r.without(queue[middle:]), packing.Quick).Limited {
			fails = middle
		} else {
			fits = middle
		}
	}
	// With nothing left out but what cannot fit anyway, there is progress to make.
	if fits == 0 {
		fits = len(queue)
	}
	solution := packing.Solve(ctx, r.without(queue[fits:]), r.Effort)
	solution.Limited = true
	return solution
}

// rationingOrder lists an item once for each unit that may use up a limit. Those
// with an unlimited pool to go to come last. Otherwise priority decides, then the
// lack of other pools, and equals advance at the same pace.
func (r *round) rationingOrder() []int {
	type turn struct {
		item int
		pace float64
	}
	var turns []turn
	uncharged := setOf(r.problem.Shapes, func(s *packing.Shape) bool { return len(s.Charges) == 0 })
	for i, stated := range r.problem.Items {
		if !uncharged.Covers(stated.Shapes) {
			turns = append(turns, lo.Times(stated.Count, func(unit int) turn { return turn{i, float64(unit) / float64(stated.Count)} })...)
		}
	}
	slices.SortStableFunc(turns, func(a, b turn) int {
		x, y := r.items[a.item], r.items[b.item]
		if (x.pools == anyPool) != (y.pools == anyPool) {
			return cmp.Compare(x.pools, y.pools)
		}
		return cmp.Or(cmp.Compare(y.members[0].Priority, x.members[0].Priority), cmp.Compare(x.pools, y.pools), cmp.Compare(a.pace, b.pace))
	})
	return lo.Map(turns, func(t turn, _ int) int { return t.item })
}

// without returns the problem less one unit for each entry of items.
func (r *round) without(items []int) *packing.Problem {
	problem := r.problem
	problem.Items = slices.Clone(problem.Items)
	for _, i := range items {
		problem.Items[i].Count--
	}
	return &problem
}
