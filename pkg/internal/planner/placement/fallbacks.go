package placement

import (
	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling/supply"
)

const (
	// nearPrice is how much dearer than the planned offer a fallback may be, unless
	// breadth needs it. Beyond that, a new plan is likely to do better.
	nearPrice = 1.15
	// maxFallbacks keeps a launch request small.
	maxFallbacks = 29
)

// Choice is the offers that one launch may use besides its first.
type Choice struct {
	// Fallbacks holds the cheapest first.
	Fallbacks []*supply.Offer
	// Narrow is set if they do not reach the pool's minValues.
	Narrow bool
	// Subnets holds the ID of one subnet for each zone, or nothing if their free
	// addresses are not known.
	Subnets []string
}

// Choices returns the fallbacks of each launch. A fallback with more capacity is
// listed only while the pool's limits would hold even if every launch took its
// largest, unless minValues needs it. The same goes for subnets. None costs more than
// its launch plus extra, and a launch into a reservation has none.
func Choices(from *supply.Supply, launches []*Launch, extra float64) []Choice {
	choices := make([]Choice, len(launches))
	spent, drawn := map[*model.Limit]int64{}, map[*model.Subnet]int{}
	for i, launch := range launches {
		planned, pool := launch.Offer, launch.Offer.Template.NodePool
		growth := func(limit *model.Limit, offer *supply.Offer) int64 {
			return limit.Charge(offer.Bill()) - limit.Charge(planned.Bill())
		}
		withinLimits := func(offer *supply.Offer) bool {
			return lo.EveryBy(pool.Limits, func(limit *model.Limit) bool { return growth(limit, offer) <= max(0, limit.Left()-spent[limit]) })
		}
		demand := launch.Demand(from)
		subnets := fallbackSubnets{spent: drawn, pods: demand.Addressed}
		subnets.own, subnets.held = launch.Node.Subnet()
		if planned.Template.Reservation == nil {
			choices[i] = choose(demand, planned, planned.Price+extra, withinLimits, subnets)
		}
		choices[i].Subnets = subnets.spend(choices[i].Fallbacks)
		for _, limit := range pool.Limits {
			most := int64(0)
			for _, offer := range choices[i].Fallbacks {
				most = max(most, growth(limit, offer))
			}
			spent[limit] += most
		}
	}
	return choices
}

func choose(demand *supply.Demand, planned *supply.Offer, dearest float64, withinLimits func(*supply.Offer) bool, subnets fallbackSubnets) (choice Choice) {
	wanted := 0
	if planned.Template.Spot() {
		wanted = supply.SpotBreadth - 1
	}
	values := planned.Template.NodePool.NewBreadth(0)
	values.Add(planned)
	for offer := range demand.Alternatives(planned.Template) {
		near := offer.Price <= nearPrice*planned.Price && len(choice.Fallbacks) < maxFallbacks
		useful := near || len(choice.Fallbacks) < wanted
		if !useful && values.Enough() || offer.Price > dearest {
			break
		}
		if offer == planned || !subnets.possible(offer) {
			continue
		}
		suitable := (planned.Specialized || !offer.Specialized) && demand.KeepsPreferences(planned.Template, offer.Template) && withinLimits(offer) && subnets.ample(offer)
		if values.Add(offer) || useful && suitable {
			choice.Fallbacks = append(choice.Fallbacks, offer)
		}
	}
	choice.Narrow = !values.Enough()
	return choice
}
