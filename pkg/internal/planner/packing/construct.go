package packing

import (
	"cmp"
	"context"
	"slices"

	"github.com/samber/lo"
)

// The cost of a packing changes little over a wide range of each of these.
const (
	maxPasses = 20
	// maxBudgetPenalty is high enough for budgets to outweigh any difference in price.
	maxBudgetPenalty = 4
	// correction is the part of an item's excess cost that is added to its bias.
	correction = 0.8
	// retuneAt is the part of the waiting value that is left when prices are tuned again.
	// Once the value is a negligible part of the whole, they stay as they are.
	retuneAt, negligible = 0.7, 0.03

	// The rest are in worth per dollar. An untried shape is taken to beat its potential
	// by optimism, and is tried only if it could beat the best by tolerance.
	optimism, tolerance = 0.02, 0.004
	// recovery is how much a shape's last result may improve when prices change.
	recovery = 0.04
	// maxLead is the most that a zone loses for being ahead of the others.
	maxLead = 0.01
)

// construct builds whole packings until a part of the allowance is spent, and
// books the best. After each, items that ended on wasteful nodes gain worth, so
// that the next packing takes them while they still have partners.
func (s *search) construct(ctx context.Context, allowance int) {
	bias := slices.Repeat([]float64{1}, len(s.Items))
	var best []Bin
	s.appraise(s.start, s.allItems(), nil)
	if len(s.existing) == 0 {
		s.waiting = s.allItems()
		s.floor = s.waitingValue()
	}
	for pass := 0; ; pass++ {
		before := s.work
		s.build(bias)
		unplaced, limited := s.leftovers()
		if pass == 0 || cmp.Or(unplaced-s.unplaced, compareCosts(s.cost(s.bins), s.cost(best))) < 0 {
			best, s.unplaced, s.limited = slices.Clone(s.bins), unplaced, limited
		}
		s.book(-1, s.bins...)
		if s.Stretch && s.limited && s.budgetPenalty < maxBudgetPenalty {
			s.budgetPenalty = max(4*s.budgetPenalty, 0.25)
			continue
		}
		// The other half of the allowance is for improving.
		if next := s.work - before; s.work+next > allowance/2 || pass >= maxPasses || s.nearFloor(best) || ctx.Err() != nil {
			break
		}
		s.correct(bias)
	}
	s.bins = best
	s.book(1, best...)
	for i, count := range s.left {
		s.release(int32(i), -count)
	}
}

// correct moves each item's bias by how much dearer than average its nodes were.
func (s *search) correct(bias []float64) {
	s.appraise(s.start, s.allItems(), bias)
	paid, copies := make([]float64, len(s.Items)), make([]float64, len(s.Items))
	var cost, worth float64
	for _, bin := range s.bins {
		price := s.Shapes[bin.Shape].Price
		if price == 0 {
			continue
		}
		held := total(s.worth, bin.Loads)
		cost, worth = cost+price, worth+held
		for _, load := range bin.Loads {
			paid[load.Item] += float64(load.Count) * min(price/held, 2)
			copies[load.Item] += float64(load.Count)
		}
	}
	for i := range bias {
		if copies[i] > 0 {
			bias[i] *= 1 + correction*(paid[i]/copies[i]*worth/cost-1)
		}
	}
}

func (m *model) allItems() []int32 { return lo.RangeFrom(int32(0), len(m.Items)) }

// leftovers counts the copies that have no bin, and reports whether a budget
// stands between one of them and a shape.
func (s *search) leftovers() (count int, limited bool) {
	for i, left := range s.left {
		count += int(left)
		limited = limited || left > 0 && slices.ContainsFunc(s.forSale, func(shape int) bool {
			return s.fitting[i].Has(shape) && !s.affords(&s.Shapes[shape]) && s.quotaAllows(int32(i), &s.Shapes[shape])
		})
	}
	return count, limited
}

// build fills existing nodes, then buys one node at a time. Prices are tuned
// again whenever a good part of the value has been placed, since what is scarce
// changes.
func (s *search) build(bias []float64) {
	s.bins, s.waiting = s.bins[:0], s.allItems()
	s.appraise(s.start, s.waiting, bias)
	s.queue()
	s.fillExisting()

	tuned := s.start.clone()
	estimates, prices := make([]float64, len(s.forSale)), make([]float64, len(s.forSale))
	for stale := len(s.bins) > 0; ; stale = true {
		if s.queue(); len(s.waiting) == 0 {
			return
		}
		if stale && s.waitingValue() > negligible*s.floor {
			s.work += tuned.tune(s.left, warmStart)
			s.appraise(tuned, s.waiting, bias)
			s.queue()
		}
		value := s.waitingValue()
		for i, shape := range s.forSale {
			prices[i] = s.penalized(&s.Shapes[shape], value)
			estimate := min(s.potential[s.kindOf[shape]]+optimism, 2*value/s.Shapes[shape].Price) * s.Shapes[shape].Price / prices[i]
			if estimates[i] > 0 {
				estimate = min(estimate, estimates[i]+recovery)
			}
			estimates[i] = estimate
		}
		for until := value * retuneAt; ; {
			bin, ok := s.bestNode(estimates, prices)
			if !ok {
				return
			}
			s.keep(bin)
			if value -= total(s.value, bin.Loads); value <= until {
				break
			}
		}
	}
}

// penalized returns a shape's price with its penalty: the part of the waiting value that
// it must hold if the budgets are to last.
func (s *search) penalized(shape *Shape, value float64) float64 {
	part := 0.0
	for _, charge := range shape.Charges {
		part = max(part, float64(charge.Amount)/float64(max(s.budgets[charge.Budget], 1)))
	}
	return (shape.Price + s.budgetPenalty*part*value) / (1 + s.budgetPenalty)
}

func (s *search) keep(bin Bin) {
	s.book(1, bin)
	s.bins = append(s.bins, bin)
}

// fillExisting uses the smallest free room first, to save the larger for larger items.
// Room that is charged to a budget comes last.
func (s *search) fillExisting() {
	shapes := slices.Clone(s.existing)
	slices.SortStableFunc(shapes, func(a, b int) int {
		x, y := &s.Shapes[a], &s.Shapes[b]
		return cmp.Or(min(len(x.Charges), 1)-min(len(y.Charges), 1), cmp.Compare(x.Room.dot(&s.averageUnit, s.Dims), y.Room.dot(&s.averageUnit, s.Dims)))
	})
	for _, shape := range shapes {
		if !s.affords(&s.Shapes[shape]) {
			continue
		}
		if bin, _ := s.fill(shape); len(bin.Loads) > 0 {
			s.keep(bin.clone())
		}
	}
}

// bestNode returns the node with the most worth per dollar. A shape's last result
// stands for what it can reach, since items only get fewer, so most shapes
// need no new fill.
func (s *search) bestNode(estimates, prices []float64) (Bin, bool) {
	best, bestRatio := Bin{}, -maxLead-tolerance
	leastSpend := slices.Min(s.spend)
	// A zone that runs ahead would take the small items that all zones need.
	lead := func(shape int) float64 {
		if len(s.Quotas) == 0 {
			return 0
		}
		ahead := s.spend[s.Shapes[shape].Zone] - leastSpend
		return maxLead * ahead / (ahead + s.dearest)
	}
	tried := -1
	for range estimates {
		next, estimate := -1, bestRatio+tolerance
		for i, shape := range s.forSale {
			if estimates[i] > max(estimate, 0) && i != tried && estimates[i]-lead(shape) > estimate && s.affords(&s.Shapes[shape]) {
				next, estimate = i, estimates[i]-lead(shape)
			}
		}
		s.work += len(estimates) / 2
		if next < 0 {
			break
		}
		shape := s.forSale[next]
		bin, worth := s.fill(shape)
		estimates[next] = 0
		if len(bin.Loads) == 0 {
			continue
		}
		estimates[next] = worth / prices[next]
		if ratio := estimates[next] - lead(shape); ratio > bestRatio {
			best, bestRatio, tried = Bin{shape, append(best.Loads[:0], bin.Loads...)}, ratio, next
		}
	}
	return s.downsize(best)
}

// downsize moves an unbooked bin to the cheapest shape that holds it. It fails if the
// bin is empty.
func (s *search) downsize(bin Bin) (Bin, bool) {
	if len(bin.Loads) == 0 {
		return bin, false
	}
	if shape, ok := s.cheapestFor(bin.Loads, s.Shapes[bin.Shape].Price); ok {
		bin.Shape = shape
	}
	return bin, true
}

// cheapestFor returns the cheapest shape below a price that holds all of loads,
// which must be waiting.
func (s *search) cheapestFor(loads []Load, below float64) (int, bool) {
	need := s.needOf(loads)
	for _, shape := range s.forSale {
		s.work++
		if s.Shapes[shape].Price >= below {
			break
		}
		if need.fits(&s.Shapes[shape].Room, s.Dims) && s.affords(&s.Shapes[shape]) && s.holds(shape, loads) {
			return shape, true
		}
	}
	return 0, false
}

// holds reports whether one node of a shape takes all of loads, which must be waiting.
func (s *search) holds(shape int, loads []Load) bool {
	if slices.ContainsFunc(loads, func(load Load) bool { return !s.fitting[load.Item].Has(shape) }) {
		return false
	}
	s.open(shape)
	defer s.close()
	for _, load := range loads {
		s.work += 2 * int(load.Count)
		if s.putUpTo(load.Item, load.Count) < load.Count {
			return false
		}
	}
	return true
}
