package packing

import (
	"cmp"
	"math"
	"slices"

	"github.com/samber/lo"
)

// The relaxation lets nodes be fractional and ignores zones. Its dual splits the
// price of each kind of node over the node's resources and over its slots for
// crowds. An item's value is the least that any kind charges for it. No node can
// hold more value than its price, so the items' values add up to a floor
// whatever the split; tuning the split only raises that floor.

// maxCrowds bounds the host counts that get a price of their own, and maxRivals
// those of one arena.
const maxCrowds, maxRivals = 12, 3

// crowd is a host count that calls for many nodes, such as the replicas of a
// large service that may not share a host.
type crowd struct {
	counter int32
	// most is the highest count that any of its items accepts on one node.
	most int32
	// smallest is the least that one count of it takes of each resource.
	smallest Size
	// total is what all of its items add to the count.
	total float64
	// arena is the last kind that its items can use. Crowds in one arena are likely
	// to share nodes, where only the largest of them run out of hosts.
	arena int32
}

// seatsIn returns the highest count that room can hold in whole items, or 1.
func (c *crowd) seatsIn(room *Size) float64 {
	seats := float64(c.most)
	for d, need := range c.smallest {
		if need > 0 {
			seats = min(seats, math.Floor(room[d]/need+1e-9))
		}
	}
	return max(seats, 1)
}

// split holds the shares of a kind's price: first its resources, then crowds.
type split [MaxDims + maxCrowds]float64

// relaxation is the state of the tuning, which later calls continue from.
type relaxation struct {
	*model
	crowds []crowd
	// crowdOf is each item's crowd, or -1, and slots the count that it adds.
	crowdOf []int
	slots   []float64

	shares []split
	// unit is the price of one unit of each resource, and slot of one count of
	// each crowd, by kind.
	unit []Size
	slot [][maxCrowds]float64
	// typicalSlot is what the members of each crowd pay for a count on average.
	typicalSlot [maxCrowds]float64
	// seats holds the highest count of each crowd that a kind can hold.
	seats [][maxCrowds]float64

	// lotOf groups items that have one reach, one crowd and nearly one direction.
	lotOf []int
	lots  []lot
}

// lot is many items, priced as one while tuning.
type lot struct {
	need  Size
	slots float64
	crowd int
	kinds []int32
}

// relax returns the problem's relaxation, tuned for all of its items.
func relax(problem *Problem) *relaxation {
	m := newModel(problem)
	r := &relaxation{
		model: m, shares: make([]split, len(m.kinds)), unit: make([]Size, len(m.kinds)),
		slot: make([][maxCrowds]float64, len(m.kinds)), seats: make([][maxCrowds]float64, len(m.kinds)),
	}
	r.findCrowds()
	r.findLots()
	for k := range m.kinds {
		for d := range m.Dims {
			if m.kinds[k].room[d] > 0 {
				r.shares[k][d] = 1
			}
		}
		for c := range r.crowds {
			r.shares[k][m.Dims+c], r.seats[k][c] = 0.05, r.crowds[c].seatsIn(&m.kinds[k].room)
		}
		r.normalise(k)
	}
	r.tune(lo.Map(m.Items, func(item Item, _ int) int32 { return int32(item.Count) }), coldStart)
	return r
}

func (r *relaxation) findCrowds() {
	byCounter := make([]crowd, r.Counters)
	for i := range r.Items {
		for _, mark := range r.Items[i].Marks {
			if c := &byCounter[mark.Counter]; mark.Add > 0 && mark.Max != NoMax {
				for d, need := range r.Items[i].Need[:r.Dims] {
					if each := need / float64(mark.Add); c.most == 0 || each < c.smallest[d] {
						c.smallest[d] = each
					}
				}
				c.counter, c.most = mark.Counter, max(c.most, mark.Max)
				if kinds := r.reachKinds[r.reach[i]]; len(kinds) > 0 {
					c.arena = kinds[len(kinds)-1]
				}
				c.total += float64(r.Items[i].Count) * float64(mark.Add)
			}
		}
	}
	r.crowds = slices.DeleteFunc(byCounter, func(c crowd) bool { return c.most == 0 || c.total <= float64(c.most) })
	// Those that need the most nodes come first.
	slices.SortStableFunc(r.crowds, func(a, b crowd) int { return cmp.Compare(b.total/float64(b.most), a.total/float64(a.most)) })
	rivals := map[int32]int{}
	r.crowds = slices.DeleteFunc(r.crowds, func(c crowd) bool {
		rivals[c.arena]++
		return rivals[c.arena] > maxRivals
	})
	r.crowds = r.crowds[:min(len(r.crowds), maxCrowds)]

	r.crowdOf, r.slots = make([]int, len(r.Items)), make([]float64, len(r.Items))
	for i := range r.Items {
		r.crowdOf[i] = -1
		for _, mark := range r.Items[i].Marks {
			c := slices.IndexFunc(r.crowds, func(c crowd) bool { return c.counter == mark.Counter })
			if c >= 0 && mark.Add > 0 && mark.Max != NoMax && (r.crowdOf[i] < 0 || c < r.crowdOf[i]) {
				r.crowdOf[i], r.slots[i] = c, float64(mark.Add)
			}
		}
	}
}

// findLots starts with fine directions and coarsens them until the lots are few
// enough to tune quickly.
func (r *relaxation) findLots() {
	const fewEnough = 160
	type identity struct {
		reach, crowd int
		direction    [MaxDims]int8
	}
	var largest Size
	for k := range r.kinds {
		for d := range r.Dims {
			largest[d] = max(largest[d], r.kinds[k].room[d])
		}
	}
	r.lotOf = make([]int, len(r.Items))
	for steps := 16.0; ; steps /= 2 {
		known := map[identity]int{}
		r.lots = r.lots[:0]
		for i := range r.Items {
			id := identity{reach: r.reach[i], crowd: r.crowdOf[i]}
			var parts Size
			total := 1e-12
			for d := range r.Dims {
				parts[d] = r.Items[i].Need[d] / max(largest[d], 1)
				total += parts[d]
			}
			for d := range r.Dims {
				id.direction[d] = int8(steps * parts[d] / total)
			}
			l, ok := known[id]
			if !ok {
				l = len(r.lots)
				known[id] = l
				r.lots = append(r.lots, lot{crowd: id.crowd, kinds: r.reachKinds[id.reach]})
			}
			r.lotOf[i] = l
		}
		if len(r.lots) <= fewEnough || steps <= 4 {
			return
		}
	}
}

func (r *relaxation) normalise(k int) {
	// A share never reaches zero, so that it can grow again.
	const least = 1e-5
	shares, kind := r.shares[k][:r.Dims+len(r.crowds)], &r.kinds[k]
	total := 0.0
	for d, share := range shares {
		if share > 0 {
			shares[d] = max(share, least)
			total += shares[d]
		}
	}
	for d := range shares {
		shares[d] /= total
		if d >= r.Dims {
			r.slot[k][d-r.Dims] = shares[d] * kind.price / r.seats[k][d-r.Dims]
		} else if kind.room[d] > 0 {
			r.unit[k][d] = shares[d] * kind.price / kind.room[d]
		}
	}
}

func (r *relaxation) charge(k int32, l *lot) float64 {
	charge := l.need.dot(&r.unit[k], r.Dims)
	if l.crowd >= 0 {
		charge += l.slots * r.slot[k][l.crowd]
	}
	return charge
}

// leastCharge returns the least that a kind charges for a lot, or 0 if none holds it. It
// leaves each kind's charge in charges, unless that is nil.
func (r *relaxation) leastCharge(l *lot, charges []float64) (least float64) {
	for i, k := range l.kinds {
		charge := r.charge(k, l)
		if i == 0 || charge < least {
			least = charge
		}
		if charges != nil {
			charges[i] = charge
		}
	}
	return least
}

// value returns what an item is worth, or 0 if nothing for sale holds it.
func (r *relaxation) value(i int) float64 {
	return r.leastCharge(&lot{r.Items[i].Need, r.slots[i], r.crowdOf[i], r.reachKinds[r.reach[i]]}, nil)
}

// Values returns what one copy of each item adds to the floor.
func Values(problem *Problem) []float64 { return lo.Times(len(problem.Items), relax(problem).value) }

// Floor returns a cost that no packing of all the items onto shapes for sale can
// beat. It ignores budgets, quotas and existing shapes.
func Floor(problem *Problem) float64 {
	r := relax(problem)
	var sum, dearestAlone float64
	for i, item := range problem.Items {
		sum += float64(item.Count) * r.value(i)
		if kinds := r.reachKinds[r.reach[i]]; item.Count > 0 && len(kinds) > 0 {
			cheapest := slices.MinFunc(kinds, func(a, b int32) int { return cmp.Compare(r.kinds[a].price, r.kinds[b].price) })
			dearestAlone = max(dearestAlone, r.kinds[cheapest].price)
		}
	}
	return max(sum, dearestAlone)
}
