package packing

import (
	"context"
	"slices"

	"github.com/samber/lo"
)

const (
	// maxVictims is the most bins that one step takes apart.
	maxVictims = 4
	// patience is the number of fruitless steps in a row, for each bin, before giving up.
	patience = 80
	// fillsPerBuy is the number of shapes that are tried for each new bin.
	fillsPerBuy = 3
	// maxNoise is the range by which items' worths vary, and jitter that of shapes' estimates.
	maxNoise, jitter = 0.15, 0.1
	// learning is the weight of the latest fill in a shape's efficiency.
	learning = 0.1
)

// improver takes a few nodes apart and packs their items again.
type improver struct {
	*search
	// waste holds each bin's price less the value of its items, or 0 if its node exists.
	waste []float64
	// efficiency is the value per dollar that each shape has lately been filled to.
	efficiency []float64

	victims []int
	rebuilt []Bin
	// arena backs the loads of the rebuilt bins.
	arena, rest []Load
	estimates   []float64
}

// improve rebuilds groups of bins until the allowance is spent, or until so many
// tries in a row have saved nothing that more are unlikely to.
func (s *search) improve(ctx context.Context, allowance int) {
	if s.nearFloor(s.bins) || s.work >= allowance {
		return
	}
	s.appraise(s.start, s.allItems(), nil)
	m := &improver{search: s, efficiency: make([]float64, len(s.Shapes)), estimates: make([]float64, len(s.forSale))}
	m.waste = lo.Map(s.bins, func(bin Bin, _ int) float64 { return m.wasteOf(bin) })
	for _, shape := range s.forSale {
		m.efficiency[shape] = 0.97 * s.potential[s.kindOf[shape]]
	}
	for fruitless := 0; s.work < allowance && fruitless < patience*len(s.bins) && ctx.Err() == nil; fruitless++ {
		if m.step() || m.shift() {
			fruitless = 0
		}
	}
}

func (m *improver) wasteOf(bin Bin) float64 {
	if shape := &m.Shapes[bin.Shape]; !shape.Existing {
		return shape.Price - total(m.value, bin.Loads)
	}
	return 0
}

// step tries one group, and reports whether it saved money. At equal cost it
// takes a packing whose waste lies in fewer nodes, as those can then shrink.
func (m *improver) step() bool {
	m.chooseVictims()
	var oldCost, oldFocus float64
	m.waiting = m.waiting[:0]
	for _, v := range m.victims {
		bin := m.bins[v]
		for _, load := range bin.Loads {
			if m.left[load.Item] == 0 {
				m.waiting = append(m.waiting, load.Item)
			}
		}
		m.book(-1, bin)
		oldCost += m.Shapes[bin.Shape].Price
		oldFocus += m.waste[v] * m.waste[v]
	}
	m.style = style{sizeBias: 0.6 * m.random.Float64(), balance: 2 * m.random.Float64()}
	noise := maxNoise * m.random.Float64()
	for _, i := range m.waiting {
		m.worth[i] = m.plainWorth(i) * (1 + noise*(m.random.Float64()-0.5))
	}
	m.queue()

	complete := m.rebuild(oldCost)
	focus := lo.SumBy(m.rebuilt, func(bin Bin) float64 { return m.wasteOf(bin) * m.wasteOf(bin) })
	order := compareCosts(m.cost(m.rebuilt), oldCost)
	if complete && (order < 0 || order == 0 && focus >= oldFocus) {
		m.replaceVictims()
		return order < 0
	}
	m.restoreVictims()
	return false
}

// chooseVictims picks a wasteful bin, and others that could trade items with it.
func (m *improver) chooseVictims() {
	wasteful := func(rivals int) int {
		best := m.random.IntN(len(m.bins))
		for range rivals {
			if other := m.random.IntN(len(m.bins)); m.waste[other] > m.waste[best] {
				best = other
			}
		}
		return best
	}
	first := wasteful(m.random.IntN(12))
	m.victims = append(m.victims[:0], first)
	loads := m.bins[first].Loads
	want := 2 + m.random.IntN(maxVictims-1)
	for tries := 0; len(m.victims) < want && tries < 24; tries++ {
		other := wasteful(m.random.IntN(4))
		shape, item := m.bins[other].Shape, loads[m.random.IntN(len(loads))].Item
		sameZone := m.Shapes[shape].Zone == m.Shapes[m.bins[first].Shape].Zone
		related := m.Items[item].Shapes.Has(shape) && (sameZone || m.Items[item].Quota == NoQuota)
		if (related || tries%8 == 7) && !slices.Contains(m.victims, other) {
			m.victims = append(m.victims, other)
		}
	}
	m.work += 100
}

// shift moves one item between two bins, perhaps for one in return,
// and buys both nodes anew. Unlike a rebuild it can leave a node part empty, which
// pays when rules call for that node anyway. It reports whether it saved money.
func (m *improver) shift() bool {
	m.chooseVictims()
	if len(m.victims) < 2 {
		return false
	}
	m.victims = m.victims[:2]
	from, to := m.bins[m.victims[0]], m.bins[m.victims[1]]
	if m.Shapes[from.Shape].Existing || m.Shapes[to.Shape].Existing {
		return false
	}
	out, back := from.Loads[m.random.IntN(len(from.Loads))].Item, to.Loads[m.random.IntN(len(to.Loads))].Item
	returned := m.random.Int32N(2)
	m.work += 200
	budget := m.Shapes[from.Shape].Price + m.Shapes[to.Shape].Price
	m.book(-1, from, to)
	m.rebuilt = m.rebuilt[:0]
	for _, loads := range [][]Load{changed(to.Loads, Load{out, 1}, Load{back, -returned}), changed(from.Loads, Load{out, -1}, Load{back, returned})} {
		if len(loads) == 0 {
			continue
		}
		shape, ok := m.cheapestFor(loads, budget-m.cost(m.rebuilt)+rounding)
		if !ok {
			m.restoreVictims()
			return false
		}
		m.add(Bin{shape, loads})
	}
	m.replaceVictims()
	return compareCosts(m.cost(m.rebuilt), budget) < 0
}

func (m *improver) restoreVictims() {
	m.book(-1, m.rebuilt...)
	for _, v := range m.victims {
		m.book(1, m.bins[v])
	}
}

func (m *improver) replaceVictims() {
	slices.Sort(m.victims)
	for _, v := range slices.Backward(m.victims) {
		last := len(m.bins) - 1
		m.bins[v], m.waste[v] = m.bins[last], m.waste[last]
		m.bins, m.waste = m.bins[:last], m.waste[:last]
	}
	for _, bin := range m.rebuilt {
		m.bins, m.waste = append(m.bins, bin.clone()), append(m.waste, m.wasteOf(bin))
	}
}

// rebuild books new bins for the waiting items, and reports whether they hold
// them all for at most budget.
func (m *improver) rebuild(budget float64) bool {
	m.rebuilt, m.arena = m.rebuilt[:0], m.arena[:0]
	for _, v := range m.victims {
		if shape := m.bins[v].Shape; m.Shapes[shape].Existing {
			if bin, _ := m.fill(shape); len(bin.Loads) > 0 {
				m.add(m.stash(bin))
			}
		}
	}
	m.estimate()

	// At each step, one more node might hold all that is left. The cheapest such
	// ending is remembered while smaller nodes are tried in its place.
	ending, endsAfter, spent := Bin{}, -1, 0.0
	budget += rounding
	for {
		m.rest = m.rest[:0]
		for _, i := range m.waiting {
			if m.left[i] > 0 {
				m.rest = append(m.rest, Load{i, m.left[i]})
			}
		}
		if len(m.rest) == 0 {
			return true
		}
		value := total(m.value, m.rest)
		if spent+value > budget {
			break
		}
		if shape, ok := m.cheapestFor(m.rest, budget-spent); ok {
			ending, endsAfter = m.stash(Bin{shape, m.rest}), len(m.rebuilt)
			budget = spent + m.Shapes[shape].Price - rounding
		}
		bin, ok := m.nextNode(budget-spent, value)
		if !ok {
			break
		}
		m.add(bin)
		spent += m.Shapes[bin.Shape].Price
	}
	if endsAfter < 0 {
		return false
	}
	m.book(-1, m.rebuilt[endsAfter:]...)
	m.rebuilt = m.rebuilt[:endsAfter]
	m.add(ending)
	return true
}

func (m *improver) add(bin Bin) {
	m.book(1, bin)
	m.rebuilt = append(m.rebuilt, bin)
}

// stash copies a bin into the arena.
func (m *improver) stash(bin Bin) Bin {
	start := len(m.arena)
	m.arena = append(m.arena, bin.Loads...)
	return Bin{bin.Shape, m.arena[start:len(m.arena):len(m.arena)]}
}

// estimate ranks the shapes for this rebuild: by efficiency and jitter, with a start
// for those that were just taken apart. A shape that no item may use gets none.
func (m *improver) estimate() {
	for i, shape := range m.forSale {
		m.estimates[i] = 0
		if slices.ContainsFunc(m.waiting, func(item int32) bool { return m.fitting[item].Has(shape) }) {
			m.estimates[i] = m.efficiency[shape] + jitter*m.random.Float64()
		}
		for _, v := range m.victims {
			if old := m.bins[v].Shape; m.kindOf[old] == m.kindOf[shape] && (old == shape || len(m.Quotas) == 0) && m.random.IntN(4) > 0 {
				m.estimates[i] = 1 + jitter*m.random.Float64()
			}
		}
	}
	m.work += 3 * len(m.forSale)
}

// nextNode fills the few most promising shapes and returns the best that leaves
// enough of budget for the rest of value.
func (m *improver) nextNode(budget, value float64) (Bin, bool) {
	best, bestRatio := Bin{}, 0.0
	var tried [fillsPerBuy]int
	for n := range fillsPerBuy {
		next, estimate := -1, bestRatio
		for i, shape := range m.forSale {
			price := m.Shapes[shape].Price
			if price > budget {
				break
			}
			if m.estimates[i] > estimate && value > estimate*price && !slices.Contains(tried[:n], i) && m.affords(&m.Shapes[shape]) {
				next, estimate = i, min(m.estimates[i], value/price)
			}
		}
		m.work += len(m.forSale) / 2
		if next < 0 {
			break
		}
		tried[n] = next
		shape := m.forSale[next]
		bin, worth := m.fill(shape)
		ratio := worth / m.Shapes[shape].Price
		m.estimates[next] = ratio
		m.efficiency[shape] += learning * (ratio - m.efficiency[shape])
		if ratio > bestRatio {
			best, bestRatio = m.stash(bin), ratio
		}
	}
	return m.downsize(best)
}
