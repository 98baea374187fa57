package packing

import (
	"cmp"
	"slices"

	"github.com/samber/lo"
)

// maxPartners bounds the nodes that are tried for one exchange.
const maxPartners = 48

// spreader changes a packing without changing its cost, so that the loss of one
// node or zone takes fewer whole sets of replicas with it.
type spreader struct {
	*search
	// inZone counts each item's copies by zone, and placed in all.
	inZone [][]int32
	placed []int32
	// zoneSpend is the price of each zone's bins, of those that have been given a zone.
	zoneSpend []float64
}

func (s *search) spreadOut() {
	sp := &spreader{search: s, inZone: make([][]int32, len(s.Items)), placed: make([]int32, len(s.Items)), zoneSpend: make([]float64, s.zones)}
	for i := range s.Items {
		if s.Items[i].Replicas {
			sp.inZone[i] = make([]int32, s.zones)
		}
	}
	sp.rezone()
	for b := range len(s.bins) {
		for _, load := range slices.Clone(s.bins[b].Loads) {
			if sp.inOneZone(load.Item, b) {
				sp.separate(load.Item, b)
			}
		}
	}
}

// enter books and tallies bins.
func (sp *spreader) enter(sign int32, bins ...Bin) {
	sp.book(sign, bins...)
	for _, bin := range bins {
		shape := &sp.Shapes[bin.Shape]
		sp.zoneSpend[shape.Zone] += float64(sign) * shape.Price
		for _, load := range bin.Loads {
			if zones := sp.inZone[load.Item]; zones != nil {
				zones[shape.Zone] += sign * load.Count
				sp.placed[load.Item] += sign * load.Count
			}
		}
	}
}

// rezone deals the nodes that could be in another zone out over the zones, each to
// the one with the least spend and the fewest of its replicas.
func (sp *spreader) rezone() {
	var movable []*Bin
	for b := range sp.bins {
		bin := &sp.bins[b]
		sp.book(-1, *bin)
		if len(sp.zonesFor(*bin)) > 1 {
			movable = append(movable, bin)
			sp.book(1, *bin)
		} else {
			sp.enter(1, *bin)
		}
	}
	slices.SortStableFunc(movable, func(a, b *Bin) int { return cmp.Compare(sp.Shapes[b.Shape].Price, sp.Shapes[a.Shape].Price) })
	for _, bin := range movable {
		sp.book(-1, *bin)
		sp.settle(bin)
	}
}

// settle enters an unbooked bin in the best zone that can have it.
func (sp *spreader) settle(bin *Bin) {
	bin.Shape = slices.MinFunc(sp.zonesFor(*bin), func(a, b int) int {
		return compareCosts(sp.zoneLoad(Bin{a, bin.Loads}), sp.zoneLoad(Bin{b, bin.Loads}))
	})
	sp.enter(1, *bin)
}

// zonesFor returns the shapes of an unbooked bin's kind that could hold it, its own first.
func (sp *spreader) zonesFor(bin Bin) []int {
	shapes := []int{bin.Shape}
	if k := sp.kindOf[bin.Shape]; k >= 0 {
		for _, shape := range sp.kinds[k].shapes {
			if shape != bin.Shape && sp.affords(&sp.Shapes[shape]) && sp.holds(shape, bin.Loads) {
				shapes = append(shapes, shape)
			}
		}
	}
	return shapes
}

// zoneLoad is, in dollars, how full a bin's zone is without it. Each set of
// replicas that would be wholly in that zone counts as one more such node.
func (sp *spreader) zoneLoad(bin Bin) float64 {
	shape := &sp.Shapes[bin.Shape]
	zoneLoad := sp.zoneSpend[shape.Zone]
	for _, load := range bin.Loads {
		if others := sp.placed[load.Item]; others > 0 && sp.inZone[load.Item][shape.Zone] == others {
			zoneLoad += shape.Price
		}
	}
	return zoneLoad
}

func countOf(loads []Load, item int32) int32 {
	return lo.FindOrElse(loads, Load{}, func(load Load) bool { return load.Item == item }).Count
}

func (sp *spreader) zoneOf(b int) int { return sp.Shapes[sp.bins[b].Shape].Zone }

// inOneZone reports whether all of an item's replicas are in the zone of bin b.
func (sp *spreader) inOneZone(item int32, b int) bool {
	return sp.placed[item] > 1 && sp.inZone[item][sp.zoneOf(b)] == sp.placed[item] && countOf(sp.bins[b].Loads, item) > 0
}

// separate takes one replica from bin b to another zone, or else to another node.
func (sp *spreader) separate(item int32, b int) {
	zone := sp.zoneOf(b)
	elsewhere := func(shape int) bool { return sp.Shapes[shape].Zone != zone }
	// An item with a quota has had its zones chosen, with the others of the quota.
	if sp.Items[item].Quota == NoQuota && sp.trade(item, b, elsewhere) || countOf(sp.bins[b].Loads, item) < sp.placed[item] {
		return
	}
	if !sp.share(item, b) && !sp.trade(item, b, func(shape int) bool { return !elsewhere(shape) }) {
		sp.split(item, b)
	}
}

// trade moves one copy of an item from bin b to a bin of an accepted shape, in
// return for something else if there is no room.
func (sp *spreader) trade(item int32, b int, accepted func(shape int) bool) bool {
	need, room := &sp.Items[item].Need, sp.roomIn(sp.bins[b])
	room.add(need, 1, sp.Dims)
	tried := 0
	for step := 1; step < len(sp.bins) && tried < maxPartners; step++ {
		other := (b + step) % len(sp.bins)
		partner := sp.bins[other]
		if !sp.fitting[item].Has(partner.Shape) || !accepted(partner.Shape) {
			continue
		}
		tried++
		free := sp.roomIn(partner)
		if need.fits(&free, sp.Dims) && sp.exchangeLoads(b, other, item, Load{}) {
			return true
		}
		for _, load := range partner.Loads {
			if back, ok := sp.inReturn(load, need, free, room); ok && sp.mayJoin(back, b, other) && sp.exchangeLoads(b, other, item, back) {
				return true
			}
		}
	}
	return false
}

func (sp *spreader) roomIn(bin Bin) Size {
	room, need := sp.Shapes[bin.Shape].Room, sp.needOf(bin.Loads)
	room.add(&need, -1, sp.Dims)
	return room
}

// inReturn returns the least part of load whose leaving makes free hold need, if
// that part fits room.
func (sp *spreader) inReturn(load Load, need *Size, free, room Size) (Load, bool) {
	size := &sp.Items[load.Item].Need
	for count := int32(1); count <= load.Count && size.fits(&room, sp.Dims); count++ {
		room.add(size, -1, sp.Dims)
		if free.add(size, 1, sp.Dims); need.fits(&free, sp.Dims) {
			return Load{load.Item, count}, true
		}
	}
	return Load{}, false
}

// mayJoin reports whether a load can go from one bin to another without upsetting
// its quota or bringing its own replicas together.
func (sp *spreader) mayJoin(load Load, to, from int) bool {
	placed, zone := sp.placed[load.Item], sp.zoneOf(to)
	switch {
	case !sp.fitting[load.Item].Has(sp.bins[to].Shape):
		return false
	case zone == sp.zoneOf(from):
		return placed < 2 || countOf(sp.bins[to].Loads, load.Item)+load.Count < placed
	default:
		return sp.Items[load.Item].Quota == NoQuota && (placed < 2 || sp.inZone[load.Item][zone]+load.Count < placed)
	}
}

// changed returns a copy of loads with more added. A count may be negative.
func changed(loads []Load, more ...Load) []Load {
	loads = slices.Clone(loads)
	for _, change := range more {
		if at := slices.IndexFunc(loads, func(load Load) bool { return load.Item == change.Item }); at >= 0 {
			loads[at].Count += change.Count
		} else {
			loads = append(loads, change)
		}
	}
	return slices.DeleteFunc(loads, func(load Load) bool { return load.Count == 0 })
}

// exchangeLoads moves one copy of item from bin a to bin b, and back from b to a.
func (sp *spreader) exchangeLoads(a, b int, item int32, back Load) bool {
	first := Bin{sp.bins[a].Shape, changed(sp.bins[a].Loads, Load{item, -1}, back)}
	second := Bin{sp.bins[b].Shape, changed(sp.bins[b].Loads, Load{item, 1}, Load{back.Item, -back.Count})}
	if len(first.Loads) == 0 {
		return false
	}
	sp.enter(-1, sp.bins[a], sp.bins[b])
	valid := sp.holds(first.Shape, first.Loads)
	if valid {
		sp.book(1, first)
		valid = sp.holds(second.Shape, second.Loads)
		sp.book(-1, first)
	}
	if valid {
		sp.bins[a], sp.bins[b] = first, second
	}
	sp.enter(1, sp.bins[a], sp.bins[b])
	return valid
}

// share divides the replicas on bin b evenly between it and the cheapest bin of each
// other zone, if buying those nodes anew costs no more.
func (sp *spreader) share(item int32, b int) bool {
	byZone := slices.Repeat([]int{-1}, sp.zones)
	for other, bin := range sp.bins {
		shape := &sp.Shapes[bin.Shape]
		if best := byZone[shape.Zone]; !shape.Existing && sp.Items[item].Shapes.Has(bin.Shape) && (best < 0 || shape.Price < sp.Shapes[sp.bins[best].Shape].Price) {
			byZone[shape.Zone] = other
		}
	}
	byZone[sp.zoneOf(b)] = b
	group := slices.DeleteFunc(byZone, func(other int) bool { return other < 0 })
	if len(group) < 2 || sp.Shapes[sp.bins[b].Shape].Existing {
		return false
	}

	left := sp.placed[item]
	return sp.buyAnew(group, lo.Map(group, func(other, i int) []Load {
		count := left / int32(len(group)-i)
		left -= count
		return changed(sp.bins[other].Loads, Load{item, count - countOf(sp.bins[other].Loads, item)})
	})...)
}

// split replaces bin b, which has all of an item's replicas, with two that cost
// no more and have half of them each.
func (sp *spreader) split(item int32, b int) {
	var half, rest []Load
	odd := int32(0)
	for _, load := range sp.bins[b].Loads {
		// Odd copies go to each side in turn.
		count := (load.Count + odd) / 2
		odd ^= load.Count & 1
		half, rest = changed(half, Load{load.Item, count}), changed(rest, Load{load.Item, load.Count - count})
	}
	if countOf(half, item) > 0 {
		sp.buyAnew([]int{b}, half, rest)
	}
}

// buyAnew replaces the bins at some positions with one for each entry of contents, if
// those cost no more. There must be an entry for each position, and may be more.
func (sp *spreader) buyAnew(positions []int, contents ...[]Load) bool {
	old := lo.Map(positions, func(b, _ int) Bin { return sp.bins[b] })
	sp.enter(-1, old...)
	var bought []Bin
	for _, loads := range contents {
		shape, ok := sp.cheapestFor(loads, sp.cost(old)-sp.cost(bought)+rounding)
		if !ok || len(loads) == 0 {
			sp.enter(-1, bought...)
			sp.enter(1, old...)
			return false
		}
		bought = append(bought, Bin{shape, loads})
		sp.settle(&bought[len(bought)-1])
	}
	for i, b := range positions {
		sp.bins[b] = bought[i]
	}
	sp.bins = append(sp.bins, bought[len(positions):]...)
	return true
}
