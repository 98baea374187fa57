package disrupt

import (
	"time"

	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/budget"
	"github.com/stowage-sh/stowage/pkg/internal/planner/placement"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// designs/replay.md says how these were chosen.
const (
	// leastHorizon is how long any saving is taken to last.
	leastHorizon = 15 * time.Minute
	// overlap is for how long a move pays for both its old and its new nodes.
	overlap = 3 * time.Minute
	// evictionsPerLaunch is what a launch counts as.
	evictionsPerLaunch = 8
	// usualWaste is the part of a cluster's price above which its waste is more than passing.
	usualWaste = 0.2
)

const lowerEvictionCost = "wait, or lower EVICTION_COST"

// appraise finds what each node wastes, and what an eviction costs.
func (p *planner) appraise() {
	all := podsOf(p.candidates)
	values := placement.Values(p.Supply, all)
	valueOf := func(pod *model.Pod) float64 { return values[pod.Class] }
	var price, waste float64
	for _, c := range p.candidates {
		c.waste = c.price - lo.SumBy(c.pods, valueOf)
		c.finishing = lo.SumBy(lo.Filter(c.pods, finishes), valueOf)
		if !c.removed && c.price > 0 {
			price, waste = price+c.price, waste+c.waste
		}
	}
	// After a large scale-down, no trickle of new pods is going to fill the room.
	if p.perEviction = p.EvictionCost.Hours() * lo.MeanBy(all, valueOf); waste > usualWaste*price {
		part := usualWaste * price / waste
		p.perEviction *= part * part
	}
}

func finishes(pod *model.Pod, _ int) bool { return kube.RunsToCompletion(pod.Object) }

// horizon returns for how many hours the saving of moving nodes' pods is likely to last. What
// has not changed for an hour tends to stay for another, so in a quiet cluster every move pays in the end.
func (p *planner) horizon(nodes []*candidate) float64 {
	return leastHorizon.Hours() + lo.Min(lo.Map(nodes, func(c *candidate, _ int) time.Duration { return p.quietFor(c) })).Hours()
}

// breakEven returns the hourly saving from which a move pays for its evictions, launches and overlap.
func (p *planner) breakEven(m *move) float64 {
	if p.EvictionCost == 0 {
		return 0
	}
	return (p.perEviction*float64(len(m.pods)+evictionsPerLaunch*len(m.launches)) + overlap.Hours()*placement.Price(m.launches)) / p.horizon(m.sources)
}

// tooSoon returns a hold, without a trial, if what nodes waste would not pay for moving their pods
// and for that many launches. A full node can still be worth moving into the room of others, so
// it is tried once it has long been quiet.
func (p *planner) tooSoon(launches int, nodes ...*candidate) *budget.Hold {
	const longQuiet = 30
	horizon, waste := p.horizon(nodes), lo.SumBy(nodes, func(c *candidate) float64 { return c.waste })
	evictions := lo.SumBy(nodes, func(c *candidate) float64 { return c.weight }) + float64(evictionsPerLaunch*launches)
	if horizon >= longQuiet*p.EvictionCost.Hours() || waste*horizon >= p.perEviction*evictions {
		return nil
	}
	return budget.Holdf(plan.HoldTooSoon, "The node wastes $%.4f an hour, and its pods changed too recently for that to pay for evicting them", max(0, waste)).Fixf(lowerEvictionCost)
}
