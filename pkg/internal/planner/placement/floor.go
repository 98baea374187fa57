package placement

import (
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/packing"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling/supply"
)

// Floor returns an hourly cost below which no set of new nodes holds the pods. It
// keeps their sizes, selectors, tolerations and required rules on hosts, and
// drops everything else: zones, limits, counts, weights, breadth and preferences.
func Floor(from *supply.Supply, pods []*model.Pod) float64 {
	if len(pods) == 0 {
		return 0
	}
	return packing.Floor(&relaxed(from, pods, true).problem)
}

// Values returns what a pod of each class adds to the floor of all the pods: the
// hourly cost of its share of a well-packed node. Reservations are left out, as they
// would make every pod look free.
func Values(from *supply.Supply, pods []*model.Pod) map[*model.PodClass]float64 {
	values := map[*model.PodClass]float64{}
	r := relaxed(from, pods, false)
	for i, value := range packing.Values(&r.problem) {
		values[r.items[i].members[0]] = value
	}
	return values
}

func relaxed(from *supply.Supply, pods []*model.Pod, withReserved bool) *round {
	r := &round{placer: &placer{snap: from.Snapshot, supply: from}, pending: map[*model.Counter]bool{}}
	r.findTemplates(func(offer *supply.Offer) bool {
		return offer.Unavailable == "" && (offer.Template.Reservation == nil || withReserved && offer.Reservation.Available > 0)
	})

	for _, alike := range ByClass(pods) {
		class := alike[0].Class
		it := &item{members: []*model.PodClass{class}, count: len(alike), need: class.Requests, quota: packing.NoQuota}
		it.reach = setOf(r.targets, func(t *target) bool { return t.holds(it) })
		for i := range class.Rules {
			if rule := &class.Rules[i]; capsHost(rule) && !rule.Soft && rule.Self {
				it.rules, r.pending[rule.Counter] = append(it.rules, rule), true
			}
		}
		r.items = append(r.items, it)
	}
	r.chooseDims()
	r.findGroups()
	_, forSale := r.allShapes()
	r.shapes = r.undominated(forSale, func(*supply.Template) string { return "" }, false)
	r.buildProblem()
	// A shape now stands for others, whose DaemonSets may differ from its own.
	for s := range r.problem.Shapes {
		r.problem.Shapes[s].Marks = nil
	}
	return r
}
