package placement

import (
	"slices"

	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/packing"
)

// buildProblem writes the round's items and shapes as its problem. It reorders the items.
func (r *round) buildProblem() {
	counters := r.hostCounters()
	r.problem.Dims, r.problem.Counters = len(r.dims), len(counters)
	r.items = r.items[:0]
	for g, group := range r.groups {
		usable := setOf(r.shapes, func(s *shape) bool { return s.groups.Has(g) })
		for _, it := range group.items {
			r.items = append(r.items, it)
			r.problem.Items = append(r.problem.Items, packing.Item{
				Count: it.count, Need: r.sizeOf(it.need), Shapes: usable, Quota: it.quota,
				Marks: it.marks(counters), Replicas: r.areReplicas(it),
			})
		}
	}

	budgets := map[any]int{}
	charge := func(to any, left, amount int64) packing.Charge {
		if _, known := budgets[to]; !known {
			budgets[to], r.problem.Budgets = len(budgets), append(r.problem.Budgets, left)
		}
		return packing.Charge{Budget: budgets[to], Amount: amount}
	}
	starts := map[*target][]packing.Mark{}
	for _, s := range r.shapes {
		if _, known := starts[s.target]; !known {
			starts[s.target] = s.target.marks(counters)
		}
		stated := packing.Shape{Room: s.room, Existing: s.offer == nil || s.slot, Zone: int(s.target.node.Domains[model.ZoneKey]) + 1, Marks: starts[s.target]}
		for _, key := range r.quotaKeys {
			stated.Domains = append(stated.Domains, int32(s.target.domain(key)))
		}
		if s.offer != nil {
			stated.Pool = slices.Index(r.supply.NodePools, s.offer.Template.NodePool)
			stated.Price = s.offer.Price * (1 + s.surcharge)
			for _, limit := range s.offer.Template.NodePool.Limits {
				stated.Charges = append(stated.Charges, charge(limit, limit.Left(), limit.Charge(s.offer.Bill())))
			}
		}
		if s.slot {
			reservation := s.offer.Template.Reservation
			stated.Price, stated.Charges = 0, append(stated.Charges, charge(reservation, int64(reservation.Left()), 1))
		}
		r.problem.Shapes = append(r.problem.Shapes, stated)
	}
}

// capsHost reports whether a rule caps a count on the pod's host. A mirrored rule
// is left out, as the packer holds every pod on a node to the caps of all.
func capsHost(rule *model.Rule) bool {
	return rule.Key().PerNode && rule.Kind != model.Attract && !rule.Mirror
}

// hostCounters numbers the counters that items both add to and cap.
func (r *round) hostCounters() map[*model.Counter]int32 {
	counters := map[*model.Counter]int32{}
	for _, it := range r.items {
		for _, rule := range it.rules {
			if _, known := counters[rule.Counter]; !known && capsHost(rule) && r.pending[rule.Counter] {
				counters[rule.Counter] = int32(len(counters))
			}
		}
	}
	return counters
}

func (it *item) marks(counters map[*model.Counter]int32) []packing.Mark {
	var marks []packing.Mark
	markOf := func(counter *model.Counter) *packing.Mark {
		id, counted := counters[counter]
		if !counted {
			return &packing.Mark{}
		}
		at := slices.IndexFunc(marks, func(mark packing.Mark) bool { return mark.Counter == id })
		if at < 0 {
			at, marks = len(marks), append(marks, packing.Mark{Counter: id, Add: it.adds(counter), Max: packing.NoMax})
		}
		return &marks[at]
	}
	for _, counter := range it.counters() {
		markOf(counter)
	}
	for _, rule := range it.rules {
		if !capsHost(rule) {
			continue
		}
		mark := markOf(rule.Counter)
		// Anti-affinity allows no pod besides the unit's own.
		mark.Max = min(mark.Max, max(rule.MaxSkew, mark.Add))
	}
	return marks
}

// marks returns the counts that the target has before any item.
func (t *target) marks(counters map[*model.Counter]int32) []packing.Mark {
	pods := t.node.Pods
	if t.template != nil {
		pods = t.template.Daemons
	}
	var marks []packing.Mark
	for _, pod := range pods {
		for _, counter := range pod.Class.Counters {
			if id, counted := counters[counter]; counted && !slices.ContainsFunc(marks, func(mark packing.Mark) bool { return mark.Counter == id }) {
				marks = append(marks, packing.Mark{Counter: id, Add: t.count(counter)})
			}
		}
	}
	return marks
}

// areReplicas reports whether two of the item's units can have one owner.
func (r *round) areReplicas(it *item) bool {
	if it.count < 2 {
		return false
	}
	pods := r.waiting[it.members[0]]
	for i := 1; i < len(pods); i++ {
		// Pods are in order of name, which keeps those of one owner together.
		if pods[i].Owner != "" && pods[i].Owner == pods[i-1].Owner {
			return true
		}
	}
	return false
}
