package disrupt

import (
	"slices"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/budget"
	"github.com/stowage-sh/stowage/pkg/internal/planner/placement"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling/supply"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// leastPart is the least part of its nodes' price that a move must save, so that a
// large node is not emptied for what would justify emptying a small one.
const leastPart = 0.04

// largePart is the part of its nodes' price for which a move launches a node even
// while their pool is shrinking.
const largePart = 0.5

// podsPerSaving is the number of pods that the minimum saving pays for.
const podsPerSaving = 5

// balancedMinimum is the least that a Balanced pool asks for: the part of its price
// that a move saves, over the part of its pods that the move disturbs.
const balancedMinimum = 0.5

type poolTotal struct{ price, weight float64 }

func (p *planner) poolTotals() map[*model.Pool]poolTotal {
	totals := map[*model.Pool]poolTotal{}
	for _, c := range p.candidates {
		totals[c.Pool] = poolTotal{totals[c.Pool].price + c.price, totals[c.Pool].weight + 1 + c.weight}
	}
	return totals
}

// judgeSaving returns a hold unless a simulated move saves enough. It also bounds
// the move's fallbacks, so that it saves whichever of them are launched.
func (c *consolidator) judgeSaving(m *move) *budget.Hold {
	least := max(c.MinSaving*max(1, m.weight()/podsPerSaving), leastPart*m.price())
	switch {
	case m.saving <= 1e-9:
		return budget.Holdf(plan.HoldNoSaving, "No quiet node and no cheaper new one holds the node's pods, given their rules, their preferences and the pools' weights")
	case m.saving < least:
		return budget.Holdf(plan.HoldNoSaving, "Moving the node's pods would save $%.4f an hour, under the minimum of $%.4f", m.saving, least)
	}
	if least = max(least, c.breakEven(m)); m.saving < least {
		return budget.Holdf(plan.HoldTooSoon, "Moving the node's pods would save $%.4f an hour, and they changed too recently for less than $%.4f to pay for the evictions", m.saving, least).
			Fixf(lowerEvictionCost)
	}
	for _, source := range m.sources {
		total := c.totals[source.Pool]
		if source.Pool.Object.Spec.Disruption.ConsolidationPolicy != karpv1.ConsolidationPolicyBalanced {
			continue
		}
		if saved, disturbed := m.saving/total.price, m.weight()/total.weight; saved < balancedMinimum*disturbed {
			return budget.Holdf(plan.HoldNoSaving, "Moving the node's pods would save %.1f%% of the cost of NodePool %q but disturb %.1f%% of it, too much for the Balanced policy",
				100*saved, source.Pool.Name, 100*disturbed)
		}
	}
	if len(m.launches) == 0 {
		return nil
	}
	// While nodes are still being deleted, room is in flux, and a node that is bought
	// for a modest saving is likely to be removed again.
	if m.saving < largePart*m.price() && slices.ContainsFunc(m.sources, func(source *candidate) bool { return c.shrinking[source.Pool] }) {
		return budget.Holdf(plan.HoldBusy, "A cheaper node could replace this one").Fixf("that waits until the pool has shed the nodes that need no replacement")
	}
	m.extra = (m.saving - least) / float64(len(m.launches))
	return c.judgeBreadth(m)
}

// judgeBreadth looks at the offerings that still save money. A spot node that gave
// way to the one cheapest offering would soon be interrupted, and then replaced again.
func (c *consolidator) judgeBreadth(m *move) *budget.Hold {
	fromSpot := slices.ContainsFunc(m.sources, (*candidate).spot)
	toSpot := slices.ContainsFunc(m.launches, func(launch *placement.Launch) bool { return launch.Offer.Template.Spot() })
	if fromSpot && toSpot && !c.SpotToSpot {
		return budget.Holdf(plan.HoldPolicy, "A cheaper spot node would hold the node's pods").Fixf("turn on the feature gate SpotToSpotConsolidation to allow that")
	}
	needsChoices := fromSpot && toSpot || slices.ContainsFunc(m.launches, func(launch *placement.Launch) bool { return len(launch.Offer.Template.NodePool.MinValues) > 0 })
	if !needsChoices {
		return nil
	}
	for i, choice := range placement.Choices(c.Supply, m.launches, m.extra) {
		if choice.Narrow && c.Supply.Strict() {
			return budget.Holdf(plan.HoldNoSaving, "Too few instance types are cheaper than the node to meet the minValues of NodePool %q", m.launches[i].Node.Pool.Name)
		}
		// Merging nodes ends by itself, so only the swap of one node needs breadth.
		if offerings := 1 + len(choice.Fallbacks); fromSpot && len(m.sources) == 1 && m.launches[i].Offer.Template.Spot() && offerings < supply.SpotBreadth {
			return budget.Holdf(plan.HoldNoSaving, "Only %d spot offerings are cheaper than the node, and replacing spot with spot needs %d", offerings, supply.SpotBreadth)
		}
	}
	return nil
}
