package packing

import (
	"cmp"
	"slices"

	"github.com/samber/lo"
)

// clone returns a relaxation that can be tuned without changing r.
func (r *relaxation) clone() *relaxation {
	c := *r
	c.shares, c.unit, c.slot, c.groups = slices.Clone(r.shares), slices.Clone(r.unit), slices.Clone(r.slot), slices.Clone(r.groups)
	return &c
}

// appraise takes the values of the waiting items from prices. Their worth is that
// value times a bias, if there is one.
func (s *search) appraise(prices *relaxation, items []int32, bias []float64) {
	s.prices = prices
	var need Size
	sum := 0.0
	for _, i := range items {
		s.value[i] = prices.value(int(i))
		count := float64(max(s.left[i], 1))
		sum += count * s.value[i]
		need.add(&s.Items[i].Need, count, s.Dims)
	}
	s.work += len(items) * len(s.kinds) / 2
	for d := range s.Dims {
		s.averageUnit[d] = cmp.Or(sum, 1) / float64(s.Dims) / max(need[d], 1)
	}
	for _, i := range items {
		s.worth[i] = s.plainWorth(i)
		if bias != nil {
			if c := prices.hostCapOf[i]; c >= 0 {
				s.worth[i] += s.style.hostCapBias * prices.slots[i] * prices.typicalSlot[c]
			}
			s.worth[i] *= bias[i]
		}
	}

	clear(s.potential)
	for g := range prices.groups {
		group := &prices.groups[g]
		if least := prices.leastCharge(group, nil); least > 0 {
			for _, k := range group.kinds {
				s.potential[k] = max(s.potential[k], least/prices.charge(k, group))
			}
		}
	}
}

func (s *search) plainWorth(i int32) float64 {
	size := s.Items[i].Need.dot(&s.averageUnit, s.Dims)
	if len(s.reachKinds[s.reach[i]]) == 0 {
		// Nothing for sale holds it, so it has first call on existing room.
		return 100 * size
	}
	// Even an item that would ride for nothing is worth taking along.
	return s.value[i] + 0.002*size
}

// queue drops the waiting items that have no copy left and orders the rest.
// Items under a host cap are urgent: every node that goes without one adds a node.
func (s *search) queue() {
	s.waiting = slices.DeleteFunc(s.waiting, func(i int32) bool { return s.left[i] == 0 })
	isUrgent := func(i int32) bool { return s.prices.hostCapOf[i] >= 0 }
	slices.SortFunc(s.waiting, func(a, b int32) int {
		switch {
		case isUrgent(a) != isUrgent(b):
			return lo.Ternary(isUrgent(a), -1, 1)
		case s.worth[a] != s.worth[b]:
			return cmp.Compare(s.worth[b], s.worth[a])
		}
		return int(a - b)
	})
	s.urgent = lo.CountBy(s.waiting, isUrgent)
	s.work += 8 * len(s.waiting)
}

// waitingValue is a floor on what the waiting items will cost.
func (s *search) waitingValue() float64 {
	return lo.SumBy(s.waiting, func(i int32) float64 { return float64(s.left[i]) * s.value[i] })
}

// total adds up an amount, which is given for one copy of each item, over loads.
func total(amounts []float64, loads []Load) float64 {
	return lo.SumBy(loads, func(load Load) float64 { return float64(load.Count) * amounts[load.Item] })
}
