package packing

import (
	"math"
	"slices"
)

// stage is a number of rounds at one sharpness: a kind that charges 1+x times the
// least for a group gets a part of it in proportion to (1+x)^-(2^sharpness). Blunt
// stages find the price level that kinds share, and sharp ones their differences.
type stage struct{ sharpness, rounds int }

var (
	coldStart = []stage{{2, 8}, {3, 8}, {4, 10}, {5, 12}, {6, 12}, {7, 12}, {8, 10}, {9, 8}}
	warmStart = []stage{{4, 5}, {6, 6}, {8, 4}}
)

// tune moves each kind's price towards whatever its items run out of first,
// and keeps the split that gave the highest floor. It returns the work done.
func (r *relaxation) tune(counts []int32, stages []stage) (work int) {
	for g := range r.groups {
		r.groups[g].need, r.groups[g].slots = Size{}, 0
	}
	for i, count := range counts {
		g := &r.groups[r.groupOf[i]]
		g.need.add(&r.Items[i].Need, float64(count), r.Dims)
		g.slots += r.slots[i] * float64(count)
	}

	t := tuner{relaxation: r, bills: make([]bill, len(r.kinds)), charges: make([]float64, len(r.kinds))}
	best, bestFloor := slices.Clone(r.shares), 0.0
	for _, stage := range stages {
		for range stage.rounds {
			if floor := t.allot(stage.sharpness); floor > bestFloor {
				bestFloor = floor
				copy(best, r.shares)
			}
			t.adjust(stage.sharpness)
		}
	}
	t.noteTypicalSlots()
	r.shares = best
	for k := range r.kinds {
		r.normalise(k)
	}
	return t.work
}

type tuner struct {
	*relaxation
	bills   []bill
	charges []float64
	work    int
}

// bill is what a kind's items pay it.
type bill struct {
	total float64
	// paid holds the part of total for each resource and host cap. Squared holds the
	// same with each payment weighed by its part in the item's charge.
	paid, squared split
}

func (b *bill) add(d int, amount, part float64) {
	b.paid[d] += amount * part
	b.squared[d] += amount * part * part
}

// allot shares each group among the kinds that charge least, and returns the floor.
func (t *tuner) allot(sharpness int) (floor float64) {
	clear(t.bills)
	// A kind that charges more than this times the least gets next to nothing.
	margin := math.Exp(9 / float64(int(1)<<sharpness))
	for g := range t.groups {
		group := &t.groups[g]
		if len(group.kinds) == 0 || group.need == (Size{}) {
			continue
		}
		least := t.leastCharge(group, t.charges)
		floor += least
		t.work += 2 * len(group.kinds)
		t.bill(group, least, margin*least, sharpness)
	}
	return floor
}

func (t *tuner) bill(group *itemGroup, least, most float64, sharpness int) {
	weights, total := t.charges[:len(group.kinds)], 0.0
	for i, charge := range weights {
		weights[i] = 0
		if charge <= most {
			weight := least / charge
			for range sharpness {
				weight *= weight
			}
			weights[i] = weight
			total += weight
		}
	}
	for i, k := range group.kinds {
		if weights[i] == 0 {
			continue
		}
		b, amount := &t.bills[k], least*weights[i]/total
		b.total += amount
		perCharge := 1 / t.charge(k, group)
		for d, need := range group.need[:t.Dims] {
			b.add(d, amount, need*t.unit[k][d]*perCharge)
		}
		if group.hostCap >= 0 {
			b.add(t.Dims+group.hostCap, amount, group.slots*t.slot[k][group.hostCap]*perCharge)
		}
	}
}

// adjust raises each share on which items spend more than that share. It is a
// Newton step for each share alone: the more the items differ in what they
// spend on it, the sooner they would change kinds, and the shorter the step.
func (t *tuner) adjust(sharpness int) {
	const longest, caution = 0.7, 0.02
	for k := range t.kinds {
		b := &t.bills[k]
		if b.total == 0 {
			continue
		}
		shares := t.shares[k][:t.Dims+len(t.hostCaps)]
		for d, share := range shares {
			if share == 0 {
				continue
			}
			spent := b.paid[d] / b.total
			variance := b.squared[d]/b.total - spent*spent
			step := (spent - share) / (max(spent, share) + float64(int(1)<<sharpness)*(variance+caution*share))
			shares[d] *= 1 + max(min(step, longest), -longest/(1+longest))
		}
		t.normalise(k)
	}
}

func (t *tuner) noteTypicalSlots() {
	var slots [maxHostCaps]float64
	for _, group := range t.groups {
		if group.hostCap >= 0 {
			slots[group.hostCap] += group.slots
		}
	}
	t.typicalSlot = [maxHostCaps]float64{}
	for _, b := range t.bills {
		for c := range t.hostCaps {
			t.typicalSlot[c] += b.paid[t.Dims+c] / max(slots[c], 1)
		}
	}
}
