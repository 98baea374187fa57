package placement

import (
	"math"
	"slices"

	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/kube/bitset"
	"github.com/stowage-sh/stowage/pkg/internal/kube/resources"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/packing"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling/supply"
)

// round turns the waiting pods into one packing problem.
type round struct {
	*placer
	// relaxed drops the preferences about hosts, which can leave a pod without one.
	relaxed bool

	targets []target
	// offers holds those that can be launched now, cheapest first.
	offers []*supply.Offer
	// targetOf holds each template's position among targets, or -1.
	targetOf []int
	// pending holds the counters that waiting pods will add to.
	pending map[*model.Counter]bool

	items  []*item
	groups []itemGroup
	// dims holds the schema's resources that the problem has.
	dims    []int
	problem packing.Problem
	// shapes holds what each of the problem's shapes stands for.
	shapes []shape
	// quotaKeys are the keys of the problem's quotas.
	quotaKeys []*model.Key
}

// target is an open node, or a template of new ones.
type target struct {
	node *model.Node
	// template is nil for an open node. Otherwise node is its model.
	template *supply.Template
	// rooms holds the largest rooms on offer: none of them contains another.
	rooms []resources.Vector
	// price is that of the cheapest offer, with the template's surcharge.
	price, surcharge float64
}

// item is a number of equal units. A unit is one pod, or a few that must share a host.
type item struct {
	members []*model.PodClass
	count   int
	need    resources.Vector
	// rules are those of the members that this round honours.
	rules []*model.Rule
	// reach holds the targets that the item may use.
	reach bitset.Set
	quota int
	// topologies holds those in which the item has a rule or is counted.
	topologies []*topology
	// pools is the number of pools that could launch for the item, whatever their
	// weight, or anyPool if one of them has no limit.
	pools int
	// startsGroup is set for a unit that may start a group that must share one host.
	startsGroup bool
}

func (it *item) mayStart(rule *model.Rule) bool {
	return it.startsGroup && (rule.Soft || rule.FirstOfGroup())
}

func (p *placer) newRound(relaxed bool) *round {
	r := &round{placer: p, relaxed: relaxed, pending: map[*model.Counter]bool{}}
	for _, class := range p.classes {
		for _, counter := range class.Counters {
			r.pending[counter] = true
		}
	}
	r.findNodes()
	r.findTemplates(func(offer *supply.Offer) bool { return !r.NoLaunches && offer.Available() && offer.HasAddresses(1) })
	for _, class := range p.classes {
		r.items = append(r.items, r.complete(&item{members: []*model.PodClass{class}, count: len(p.waiting[class])}))
	}
	r.bundle()
	r.items = slices.DeleteFunc(r.items, func(it *item) bool { return it.count == 0 || it.reach.Empty() })
	for _, it := range r.items {
		it.pools = r.countPools(it)
		r.problem.Stretch = r.problem.Stretch || it.pools != anyPool
	}
	r.narrowTypeSpreads()
	r.chooseDims()
	r.assignDomains()
	return r
}

// complete works out what follows from an item's members.
func (r *round) complete(it *item) *item {
	members := it.members
	it.need, it.quota = members[0].Requests, packing.NoQuota
	if len(members) > 1 {
		it.need = r.supply.DemandOf(members).Need
	}
	for m, class := range members {
		if slices.Contains(members[:m], class) {
			continue
		}
		for i := range class.Rules {
			rule := &class.Rules[i]
			if !rule.Soft || !r.IgnorePreferences && (!r.relaxed || !rule.Key().PerNode) {
				it.rules = append(it.rules, rule)
			}
		}
	}
	it.reach = r.reachOf(it)
	return it
}

// adds returns how many pods of one unit counter counts.
func (it *item) adds(counter *model.Counter) int32 {
	return int32(lo.CountBy(it.members, func(class *model.PodClass) bool { return class.CountedBy(counter) }))
}

// counters returns, once each, the counters that count a member.
func (it *item) counters() []*model.Counter {
	if len(it.members) == 1 {
		return it.members[0].Counters
	}
	return lo.Uniq(lo.FlatMap(it.members, func(class *model.PodClass, _ int) []*model.Counter { return class.Counters }))
}

// LeastRequests returns, of each resource, the least that one of classes asks for.
func LeastRequests(classes []*model.PodClass) resources.Vector {
	least := slices.Clone(classes[0].Requests)
	for _, class := range classes {
		for i, amount := range class.Requests {
			least[i] = min(least[i], amount)
		}
	}
	return least
}

// findNodes keeps the open nodes that have room for the least that any pod asks.
func (r *round) findNodes() {
	least := LeastRequests(r.classes)
	sealed := lo.SliceToMap(r.Launches, func(launch *Launch) (*model.Node, bool) { return launch.Node, launch.sealed })
	for _, node := range r.open {
		if !least.Fits(node.Free) || sealed[node] {
			continue
		}
		if room := withPods(node.Free, node.SpareAddresses(int(node.Free[resources.Pods]))); least.Fits(room) {
			r.targets = append(r.targets, target{node: node, rooms: []resources.Vector{room}})
		}
	}
}

// withPods returns room with slots for no more than pods. The result may be room itself.
func withPods(room resources.Vector, pods int) resources.Vector {
	if int64(pods) < room[resources.Pods] {
		room = slices.Clone(room)
		room[resources.Pods] = int64(pods)
	}
	return room
}

func (r *round) findTemplates(usable func(*supply.Offer) bool) {
	r.targetOf = slices.Repeat([]int{-1}, len(r.supply.Templates))
	for _, offer := range r.supply.Offers {
		if !usable(offer) {
			continue
		}
		r.offers = append(r.offers, offer)
		if at := &r.targetOf[offer.Template.ID]; *at < 0 {
			*at = len(r.targets)
			surcharge := offer.Template.Surcharge()
			r.targets = append(r.targets, target{node: offer.Template.Node, template: offer.Template, price: offer.Price * (1 + surcharge), surcharge: surcharge})
		}
	}
	// The dearest offers tend to be the largest, and so spare the most comparisons.
	for _, offer := range slices.Backward(r.offers) {
		t := &r.targets[r.targetOf[offer.Template.ID]]
		if !slices.ContainsFunc(t.rooms, offer.Room.Fits) {
			t.rooms = append(slices.DeleteFunc(t.rooms, func(room resources.Vector) bool { return room.Fits(offer.Room) }), offer.Room)
		}
	}
}

const anyPool = math.MaxInt

func (r *round) countPools(it *item) int {
	var pools []*supply.NodePool
	for t := range it.reach.All() {
		template := r.targets[t].template
		if template == nil || slices.Contains(pools, template.NodePool) {
			continue
		}
		if len(template.NodePool.Limits) == 0 {
			return anyPool
		}
		pools = append(pools, template.NodePool)
	}
	return len(pools)
}

// chooseDims takes the resources that items ask for. Items that ask for more
// kinds than one problem holds wait for a later round.
func (r *round) chooseDims() {
	r.dims = []int{resources.CPU, resources.Memory, resources.Pods}
	r.items = slices.DeleteFunc(r.items, func(it *item) bool {
		dims := r.dims
		for d, amount := range it.need {
			if amount > 0 && !slices.Contains(dims, d) {
				dims = append(slices.Clip(dims), d)
			}
		}
		if len(dims) > packing.MaxDims {
			return true
		}
		r.dims = dims
		return false
	})
}

func (r *round) sizeOf(vector resources.Vector) (size packing.Size) {
	for d, resource := range r.dims {
		size[d] = float64(max(vector[resource], 0))
	}
	return size
}
