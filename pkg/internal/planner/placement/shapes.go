package placement

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/kube/bitset"
	"github.com/stowage-sh/stowage/pkg/internal/kube/resources"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/packing"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling/supply"
)

// shape is what the packer sees of an offer or of an open node.
type shape struct {
	target *target
	// offer is nil for an open node.
	offer *supply.Offer
	room  packing.Size
	// groups holds the item groups that may use the shape.
	groups bitset.Set
	// surcharge keeps the packer from a shape that is there for a few items only.
	surcharge float64
	// trimmed is set if room was lowered to keep other offers possible.
	trimmed bool
	// slot marks one place in a reservation. It is paid for, so the packer sees a node
	// that exists.
	slot bool
}

// itemGroup is the items that have one reach.
type itemGroup struct {
	reach bitset.Set
	items []*item
}

func (r *round) findGroups() {
	var key []byte
	for _, items := range lo.PartitionBy(r.items, func(it *item) string {
		key = it.reach.AppendKey(key[:0])
		return string(key)
	}) {
		r.groups = append(r.groups, itemGroup{items[0].reach, items})
	}
}

// allShapes returns a shape for each open node and offer that some group reaches.
// Offers come cheapest first.
func (r *round) allShapes() (open, forSale []shape) {
	users := lo.Times(len(r.targets), func(int) bitset.Set { return bitset.New(len(r.groups)) })
	for g, group := range r.groups {
		for t := range group.reach.All() {
			users[t].Add(g)
		}
	}
	for t := range r.targets {
		if target := &r.targets[t]; target.template == nil && !users[t].Empty() {
			open = append(open, shape{target: target, room: r.sizeOf(target.rooms[0]), groups: users[t]})
		}
	}
	forSale = make([]shape, 0, len(r.offers))
	for _, offer := range r.offers {
		if t := r.targetOf[offer.Template.ID]; !users[t].Empty() {
			forSale = append(forSale, shape{target: &r.targets[t], offer: offer, room: r.sizeOf(offer.Room), groups: users[t]})
		}
	}
	return open, forSale
}

// undominated drops each shape for which another in its partition costs no more,
// holds as much and serves the same groups. Shapes must be cheapest first.
func (r *round) undominated(shapes []shape, partition func(*supply.Template) string, withLimits bool) []shape {
	// kept holds the positions of each partition's best shapes so far.
	kept, keptOf := map[string]*[]int{}, make([]*[]int, len(r.supply.Templates))
	for s := range shapes {
		candidate, template := &shapes[s], shapes[s].offer.Template
		if keptOf[template.ID] == nil {
			name := partition(template)
			kept[name] = cmp.Or(kept[name], new([]int))
			keptOf[template.ID] = kept[name]
		}
		best := keptOf[template.ID]
		if _, _, beaten := lo.FindLastIndexOf(*best, func(k int) bool { return r.dominates(&shapes[k], candidate, withLimits) }); !beaten {
			*best = append(slices.DeleteFunc(*best, func(k int) bool {
				return shapes[k].offer.Price == candidate.offer.Price && r.dominates(candidate, &shapes[k], withLimits)
			}), s)
		}
	}
	survivors := slices.Concat(lo.FromSlicePtr(lo.Values(kept))...)
	slices.Sort(survivors)
	return lo.Map(survivors, func(s, _ int) shape { return shapes[s] })
}

func (r *round) dominates(a, b *shape, withLimits bool) bool {
	for d := range r.dims {
		if a.room[d] < b.room[d] {
			return false
		}
	}
	if a.surcharge > b.surcharge || !a.groups.Covers(b.groups) {
		return false
	}
	pool := a.offer.Template.NodePool
	if !withLimits || len(pool.Limits) == 0 {
		return true
	}
	return pool == b.offer.Template.NodePool && !slices.ContainsFunc(pool.Limits, func(limit *model.Limit) bool {
		return limit.Charge(a.offer.Bill()) > limit.Charge(b.offer.Bill())
	})
}

// siteName is equal for templates that quotas and host rules cannot tell apart.
func (r *round) siteName(template *supply.Template) string {
	name := fmt.Append(nil, template.Node.Domains[model.ZoneKey])
	for _, key := range r.quotaKeys {
		name = fmt.Append(name, " ", template.Node.Domains[key.ID])
	}
	for _, set := range template.Daemons {
		if len(set.Class.Counters) > 0 {
			name = fmt.Append(name, " ", set.Name)
		}
	}
	return string(name)
}

// slots returns a reserved shape once for each node that it could become.
func (r *round) slots(s shape) []shape {
	units := 0
	for g := range s.groups.All() {
		units += lo.SumBy(r.groups[g].items, func(it *item) int { return it.count })
	}
	s.slot = true
	return slices.Repeat([]shape{s}, min(units, s.offer.Template.Reservation.Left()))
}

// findShapes returns the open nodes and the offers worth considering.
func (r *round) findShapes() []shape {
	open, forSale := r.allShapes()
	for i := range forSale {
		s := &forSale[i]
		s.room[resources.Pods], s.surcharge = float64(s.offer.PodRoom()), s.target.surcharge
		if s.offer.Template.Reservation != nil {
			open = append(open, r.slots(*s)...)
		}
	}
	forSale = slices.DeleteFunc(forSale, func(s shape) bool { return s.offer.Template.Reservation != nil })
	forSale = r.undominated(forSale, func(t *supply.Template) string {
		return fmt.Sprint(r.siteName(t), " ", t.NodePool.Name, " ", t.CapacityType)
	}, true)
	return append(open, r.undominated(r.keepBreadth(forSale), r.siteName, true)...)
}
