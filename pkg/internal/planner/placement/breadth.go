package placement

import (
	"cmp"
	"slices"

	"github.com/stowage-sh/stowage/pkg/internal/kube/bitset"
	"github.com/stowage-sh/stowage/pkg/internal/planner/packing"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling/supply"
)

// oversizeSurcharge outweighs the small edge that a larger node has in price.
const oversizeSurcharge = 0.05

// fallbackSet is offers that one launch could name together, for the item groups that
// accept them all.
type fallbackSet struct {
	rooms  []packing.Size
	offers []*supply.Offer
	groups bitset.Set
	// whole holds the set's shapes with all their room, and trimmed the same
	// with only the room that enough other offers have too.
	whole, trimmed []shape
}

// keepBreadth trims the shapes of spot pools and of pools with minValues, so that
// whatever is packed into one leaves enough other offers that hold it. The result
// is cheapest first.
func (r *round) keepBreadth(shapes []shape) []shape {
	var kept []shape
	var sets []*fallbackSet
	known, setsOf := map[string]*fallbackSet{}, map[*supply.Template][]*fallbackSet{}
	all := r.supply.DemandOf(r.classes)
	for _, s := range shapes {
		template := s.offer.Template
		if !template.Spot() && len(template.NodePool.MinValues) == 0 {
			kept = append(kept, s)
			continue
		}
		if setsOf[template] == nil {
			for _, peers := range r.peerSets(s, all) {
				name := string(peers.AppendKey(nil))
				if known[name] == nil {
					known[name] = r.newFallbackSet(template.NodePool, peers)
					sets = append(sets, known[name])
				}
				setsOf[template] = append(setsOf[template], known[name])
			}
		}
		for _, f := range setsOf[template] {
			s.groups = f.groups
			f.whole = append(f.whole, s)
			if trimmed, ok := r.trim(s, f, packing.Size{}); ok {
				f.trimmed = append(f.trimmed, trimmed)
			}
		}
	}
	for _, f := range sets {
		r.serveOversize(f)
		kept = append(kept, f.trimmed...)
	}
	slices.SortStableFunc(kept, func(a, b shape) int { return cmp.Compare(a.offer.Price, b.offer.Price) })
	return kept
}

// peerSets returns, for the item groups that use a shape, the distinct sets of
// templates whose offers could stand in for it.
func (r *round) peerSets(s shape, all *supply.Demand) []bitset.Set {
	alike := setOf(r.targets, func(t *target) bool { return t.template != nil && all.Alike(t.template, s.offer.Template) })
	var sets []bitset.Set
	for g := range s.groups.All() {
		peers := slices.Clone(alike)
		peers.Intersect(r.groups[g].reach)
		if !slices.ContainsFunc(sets, func(set bitset.Set) bool { return slices.Equal(set, peers) }) {
			sets = append(sets, peers)
		}
	}
	return sets
}

func (r *round) newFallbackSet(pool *supply.NodePool, peers bitset.Set) *fallbackSet {
	f := &fallbackSet{groups: setOf(r.groups, func(g *itemGroup) bool { return g.reach.Covers(peers) })}
	for _, offer := range pool.Offers {
		if t := r.targetOf[offer.Template.ID]; t >= 0 && peers.Has(t) && offer.Unavailable == "" {
			f.offers, f.rooms = append(f.offers, offer), append(f.rooms, r.sizeOf(offer.Room))
		}
	}
	return f
}

// cover is the part of want that room has, in the resource that it has least of.
func (r *round) cover(room, want *packing.Size) float64 {
	part := 1.0
	for d := range r.dims {
		if room[d] < want[d] {
			part = min(part, room[d]/want[d])
		}
	}
	return part
}

// trim returns the shape with the room that it shares with the offers most like
// it, out of those that hold need. It fails if minValues cannot be met.
func (r *round) trim(s shape, f *fallbackSet, need packing.Size) (shape, bool) {
	type backup struct {
		at    int
		cover float64
	}
	wanted := 0
	// A pool with fewer offers than that is not packed any looser for their sake.
	if s.offer.Template.Spot() && len(f.offers) >= supply.SpotBreadth {
		wanted = supply.SpotBreadth
	}
	breadth := s.offer.Template.NodePool.NewBreadth(wanted)
	var partial []backup
	for at, offer := range f.offers {
		switch cover := r.cover(&f.rooms[at], &s.room); {
		case offer.Specialized && !s.offer.Specialized && len(offer.Template.NodePool.MinValues) == 0:
		case cover == 1:
			if breadth.Add(offer); breadth.Enough() {
				return s, true
			}
		case r.cover(&f.rooms[at], &need) == 1:
			partial = append(partial, backup{at, cover})
		}
	}
	slices.SortStableFunc(partial, func(a, b backup) int { return cmp.Compare(b.cover, a.cover) })
	for _, b := range partial {
		if breadth.Add(f.offers[b.at]) {
			for d := range r.dims {
				s.trimmed = s.trimmed || f.rooms[b.at][d] < s.room[d]
				s.room[d] = min(s.room[d], f.rooms[b.at][d])
			}
		}
	}
	return s, breadth.Shortfall() == nil || !r.supply.Strict()
}

// serveOversize adds shapes for items that fit a whole shape but no trimmed one.
// Their nodes keep what breadth there is.
func (r *round) serveOversize(f *fallbackSet) {
	for g := range f.groups.All() {
		for _, it := range r.groups[g].items {
			need := r.sizeOf(it.need)
			holds := func(s shape) bool { return r.cover(&s.room, &need) == 1 }
			if slices.ContainsFunc(f.trimmed, holds) {
				continue
			}
			for _, s := range f.whole {
				if !holds(s) {
					continue
				}
				if trimmed, ok := r.trim(s, f, need); ok {
					trimmed.surcharge += oversizeSurcharge
					f.trimmed = append(f.trimmed, trimmed)
				}
			}
		}
	}
}
