package packing

import (
	"cmp"
	"math"
	"slices"

	"github.com/samber/lo"
)

// The relaxation lets nodes be fractional and ignores zones. Its dual splits the
// price of each kind of node over the node's resources and over its slots under
// host caps. An item's value is the least that any kind charges for it. No node can
// hold more value than its price, so the items' values add up to a floor
// whatever the split; tuning the split only raises that floor.

// maxHostCaps bounds the host counts that get a price of their own, and maxSharing
// those with one last kind.
const maxHostCaps, maxSharing = 12, 3

// hostCap is a host count that calls for many nodes, such as the replicas of a
// large service that may not share a host.
type hostCap struct {
	counter int32
	// most is the highest count that any of its items accepts on one node.
	most int32
	// smallest is the least that one count of it takes of each resource.
	smallest Size
	// total is what all of its items add to the count.
	total float64
	// lastKind is the last that its items can use. Caps with the same one are likely to
	// share nodes, where only the largest of them run out of hosts.
	lastKind int32
}

// capacityOf returns the highest count that room can hold in whole items, or 1.
func (c *hostCap) capacityOf(room *Size) float64 {
	capacity := float64(c.most)
	for d, need := range c.smallest {
		if need > 0 {
			capacity = min(capacity, math.Floor(room[d]/need+1e-9))
		}
	}
	return max(capacity, 1)
}

// split holds the shares of a kind's price: first its resources, then host caps.
type split [MaxDims + maxHostCaps]float64

// relaxation is the state of the tuning, which later calls continue from.
type relaxation struct {
	*model
	hostCaps []hostCap
	// hostCapOf is each item's host cap, or -1, and slots the count that it adds.
	hostCapOf []int
	slots     []float64

	shares []split
	// unit is the price of one unit of each resource, and slot of one count of
	// each host cap, by kind.
	unit []Size
	slot [][maxHostCaps]float64
	// typicalSlot is what the items under each host cap pay for a count on average.
	typicalSlot [maxHostCaps]float64
	// capacity holds the highest count of each host cap that a kind can hold.
	capacity [][maxHostCaps]float64

	// groupOf groups items that have one reach, one host cap and nearly one direction.
	groupOf []int
	groups  []itemGroup
}

// itemGroup is many items, priced as one while tuning.
type itemGroup struct {
	need    Size
	slots   float64
	hostCap int
	kinds   []int32
}

// relax returns the problem's relaxation, tuned for all of its items.
func relax(problem *Problem) *relaxation {
	m := newModel(problem)
	r := &relaxation{
		model: m, shares: make([]split, len(m.kinds)), unit: make([]Size, len(m.kinds)),
		slot: make([][maxHostCaps]float64, len(m.kinds)), capacity: make([][maxHostCaps]float64, len(m.kinds)),
	}
	r.findHostCaps()
	r.findGroups()
	for k := range m.kinds {
		for d := range m.Dims {
			if m.kinds[k].room[d] > 0 {
				r.shares[k][d] = 1
			}
		}
		for c := range r.hostCaps {
			r.shares[k][m.Dims+c], r.capacity[k][c] = 0.05, r.hostCaps[c].capacityOf(&m.kinds[k].room)
		}
		r.normalise(k)
	}
	r.tune(lo.Map(m.Items, func(item Item, _ int) int32 { return int32(item.Count) }), coldStart)
	return r
}

func (r *relaxation) findHostCaps() {
	byCounter := make([]hostCap, r.Counters)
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
					c.lastKind = kinds[len(kinds)-1]
				}
				c.total += float64(r.Items[i].Count) * float64(mark.Add)
			}
		}
	}
	r.hostCaps = slices.DeleteFunc(byCounter, func(c hostCap) bool { return c.most == 0 || c.total <= float64(c.most) })
	// Those that need the most nodes come first.
	slices.SortStableFunc(r.hostCaps, func(a, b hostCap) int { return cmp.Compare(b.total/float64(b.most), a.total/float64(a.most)) })
	sharing := map[int32]int{}
	r.hostCaps = slices.DeleteFunc(r.hostCaps, func(c hostCap) bool {
		sharing[c.lastKind]++
		return sharing[c.lastKind] > maxSharing
	})
	r.hostCaps = r.hostCaps[:min(len(r.hostCaps), maxHostCaps)]

	r.hostCapOf, r.slots = make([]int, len(r.Items)), make([]float64, len(r.Items))
	for i := range r.Items {
		r.hostCapOf[i] = -1
		for _, mark := range r.Items[i].Marks {
			c := slices.IndexFunc(r.hostCaps, func(c hostCap) bool { return c.counter == mark.Counter })
			if c >= 0 && mark.Add > 0 && mark.Max != NoMax && (r.hostCapOf[i] < 0 || c < r.hostCapOf[i]) {
				r.hostCapOf[i], r.slots[i] = c, float64(mark.Add)
			}
		}
	}
}

// findGroups starts with fine directions and coarsens them until the groups are few
// enough to tune quickly.
func (r *relaxation) findGroups() {
	const fewEnough = 160
	type identity struct {
		reach, hostCap int
		direction      [MaxDims]int8
	}
	var largest Size
	for k := range r.kinds {
		for d := range r.Dims {
			largest[d] = max(largest[d], r.kinds[k].room[d])
		}
	}
	r.groupOf = make([]int, len(r.Items))
	for steps := 16.0; ; steps /= 2 {
		known := map[identity]int{}
		r.groups = r.groups[:0]
		for i := range r.Items {
			id := identity{reach: r.reach[i], hostCap: r.hostCapOf[i]}
			var parts Size
			total := 1e-12
			for d := range r.Dims {
				parts[d] = r.Items[i].Need[d] / max(largest[d], 1)
				total += parts[d]
			}
			for d := range r.Dims {
				id.direction[d] = int8(steps * parts[d] / total)
			}
			g, ok := known[id]
			if !ok {
				g = len(r.groups)
				known[id] = g
				r.groups = append(r.groups, itemGroup{hostCap: id.hostCap, kinds: r.reachKinds[id.reach]})
			}
			r.groupOf[i] = g
		}
		if len(r.groups) <= fewEnough || steps <= 4 {
			return
		}
	}
}

func (r *relaxation) normalise(k int) {
	// A share never reaches zero, so that it can grow again.
	const least = 1e-5
	shares, kind := r.shares[k][:r.Dims+len(r.hostCaps)], &r.kinds[k]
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
			r.slot[k][d-r.Dims] = shares[d] * kind.price / r.capacity[k][d-r.Dims]
		} else if kind.room[d] > 0 {
			r.unit[k][d] = shares[d] * kind.price / kind.room[d]
		}
	}
}

func (r *relaxation) charge(k int32, g *itemGroup) float64 {
	charge := g.need.dot(&r.unit[k], r.Dims)
	if g.hostCap >= 0 {
		charge += g.slots * r.slot[k][g.hostCap]
	}
	return charge
}

// leastCharge returns the least that a kind charges for a group, or 0 if none holds it. It
// leaves each kind's charge in charges, unless that is nil.
func (r *relaxation) leastCharge(g *itemGroup, charges []float64) (least float64) {
	for i, k := range g.kinds {
		charge := r.charge(k, g)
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
	return r.leastCharge(&itemGroup{r.Items[i].Need, r.slots[i], r.hostCapOf[i], r.reachKinds[r.reach[i]]}, nil)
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
