package provision

import (
	"cmp"
	"math"
	"slices"

	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/explain"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/placement"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling/supply"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// maxStaticLaunches bounds one plan's launches for a pool. The next plan carries on.
const maxStaticLaunches = 5000

// StaticSize counts a pool's nodes. A move's source and its replacement count as one.
type StaticSize struct {
	Replicas int
	// Least and Most differ while a move has only one of the two, and while a Node among
	// claims has none: it may be a stray, or the Node of a claim that does not know it yet.
	// Launches go by Most and removals by Least, so that neither acts on such a moment.
	Least, Most int
}

// SizeOfStatic counts the nodes that a static pool had at first.
func SizeOfStatic(snap *model.Snapshot, pool *model.Pool) StaticSize {
	var all, leaving, held, unclaimed int
	for _, node := range snap.Existing {
		if node.Pool != pool || node.Deleting {
			continue
		}
		if all++; node.Leaving {
			leaving++
		} else if IsReplacement(node) {
			held++
		} else if node.Claim == nil {
			unclaimed++
		}
	}
	// Files may have no claims at all.
	if !slices.ContainsFunc(snap.Existing, func(node *model.Node) bool { return node.Pool == pool && node.Claim != nil }) {
		unclaimed = 0
	}
	return StaticSize{int(min(*pool.Object.Spec.Replicas, math.MaxInt32)), all - max(leaving, held) - unclaimed, all - min(leaving, held)}
}

// IsReplacement reports whether a node is the replacement in a move.
func IsReplacement(node *model.Node) bool {
	return node.Claim != nil && annotations.HeldFor(node.Claim) != ""
}

// NodesByZone counts a pool's nodes that stay, by zone.
func NodesByZone(snap *model.Snapshot, pool *model.Pool) map[string]int {
	zones := map[string]int{}
	for _, node := range snap.Nodes {
		if node.Pool == pool && !node.Deleting && !node.Leaving {
			zones[node.Zone()]++
		}
	}
	return zones
}

// FillStatic adds the nodes that the pools of a static supply lack to its snapshot.
func FillStatic(static *supply.Supply) (launches []*placement.Launch, pools []plan.StaticPool) {
	for _, pool := range static.NodePools {
		size, zones := SizeOfStatic(static.Snapshot, pool.Pool), NodesByZone(static.Snapshot, pool.Pool)
		entry := plan.StaticPool{Name: pool.Name, Replicas: size.Replicas, Nodes: size.Most}
		for range min(size.Replicas-size.Most, maxStaticLaunches) {
			offer := staticOffer(static, pool, zones, nil)
			if offer == nil {
				entry.Reason = explain.NoStaticNode(pool).String()
				break
			}
			launches = append(launches, &placement.Launch{Node: static.Launch(offer), Offer: offer})
			zones[offer.Zone]++
		}
		pools = append(pools, entry)
	}
	slices.SortFunc(pools, func(a, b plan.StaticPool) int { return cmp.Compare(a.Name, b.Name) })
	return launches, pools
}

// ReplaceStatic adds a node in place of one that has been removed from the snapshot, and returns
// nil if its pool can launch none. If it can, it takes a node that holds all of pods.
func ReplaceStatic(static *supply.Supply, removed *model.Node, pods []*model.Pod) *placement.Launch {
	pool, zones := static.NodePool(removed.Pool), NodesByZone(static.Snapshot, removed.Pool)
	offer := cmp.Or(staticOffer(static, pool, zones, pods), staticOffer(static, pool, zones, nil))
	if offer == nil {
		return nil
	}
	return &placement.Launch{Node: static.Launch(offer), Offer: offer}
}

// staticOffer prefers a reservation, then a type that is not exotic, then the zone with the
// fewest nodes, and then the lowest price.
func staticOffer(static *supply.Supply, pool *supply.NodePool, zones map[string]int, pods []*model.Pod) (chosen *supply.Offer) {
	classes := placement.Classes(pods)
	demand, classes := static.DemandOf(classes), lo.Uniq(classes)
	demand.KeepZone(static.Snapshot)
	tier := func(offer *supply.Offer) int {
		if offer.Template.Reservation != nil {
			return 0
		}
		return lo.Ternary(offer.Specialized, 2, 1)
	}
	suits := map[*supply.Template]bool{}
	for _, offer := range pool.Offers {
		// Offers come cheapest first.
		if chosen != nil && cmp.Or(tier(offer)-tier(chosen), zones[offer.Zone]-zones[chosen.Zone]) >= 0 {
			continue
		}
		template := offer.Template
		if !lo.HasKey(suits, template) {
			suits[template] = lo.EveryBy(classes, func(class *model.PodClass) bool { return class.Filter.Accepts(template.Node) }) &&
				(!static.Strict() || demand.Shortfall(template) == nil)
		}
		if suits[template] && demand.Need.Fits(offer.Room) && offer.Available() && offer.HasAddresses(demand.Addressed) {
			chosen = offer
		}
	}
	return chosen
}
