package disrupt

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/samber/lo"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/budget"
	"github.com/stowage-sh/stowage/pkg/internal/planner/packing"
	"github.com/stowage-sh/stowage/pkg/internal/planner/quality"
	"github.com/stowage-sh/stowage/pkg/plan"
)

const (
	// maxTrials bounds the moves that one round simulates, in place of a clock.
	maxTrials = 600
	// shortlist is the number of nodes whose moves compete at a time.
	shortlist = 16
	// leastScorePart is the part of the round's best score below which a move waits.
	// After the better moves it may be better too, or needless.
	leastScorePart = 0.03
	// trialEffort is enough for the pods of a few nodes.
	trialEffort packing.Effort = 0.08
)

// groupSizes are the numbers of nodes that are repacked together.
var groupSizes = []int{2, 3, 5, 8, 16}

// consolidator searches for the moves that save most for each pod disturbed.
type consolidator struct {
	*planner
	// ranked holds the nodes that may go, by falling waste for each pod.
	ranked []*candidate
	totals map[*model.Pool]poolTotal
	// shrinking holds the pools that lose a node, in this round or an active move, without a replacement.
	shrinking map[*model.Pool]bool
	// mayLaunch is off while the search looks for nodes that can simply go.
	mayLaunch bool
	trials    int
	// best is the highest score of the round's moves.
	best float64
}

func (p *planner) consolidate(ctx context.Context) {
	if p.NoSearch {
		return
	}
	p.appraise()
	defer p.chooseEmptying()
	c := &consolidator{planner: p, totals: p.poolTotals()}
	if c.rank(ctx); ctx.Err() != nil {
		return
	}
	single := func(seed *candidate) [][]*candidate { return [][]*candidate{{seed}} }
	c.search(ctx, single, budget.AtOnce, maxTrials/2)
	c.findShrinking()
	c.mayLaunch = true
	c.search(ctx, single, budget.AtOnce, maxTrials*3/4)
	before := len(p.moves)
	c.search(ctx, c.groups(budget.AtOnce), budget.AtOnce, maxTrials)
	// Nodes that share a tight PodDisruptionBudget can only ever merge slowly.
	if len(p.moves) == before && c.best == 0 && p.ledger.HasPDBs() {
		c.search(ctx, c.groups(budget.InWaves), budget.InWaves, c.trials+maxTrials/3)
	}
	for _, node := range c.ranked {
		if hold := c.admit(budget.AtOnce, node); hold != nil && node.hold == nil && !node.removed {
			node.hold = hold
		}
	}
}

func (c *consolidator) findShrinking() {
	c.shrinking = map[*model.Pool]bool{}
	for _, node := range c.snap.Existing {
		c.shrinking[node.Pool] = c.shrinking[node.Pool] || node.Leaving
	}
	for _, m := range c.moves {
		c.shrinking[m.sources[0].Pool] = c.shrinking[m.sources[0].Pool] || m.reason == plan.ReasonUnderutilized
	}
}

// rank orders the candidates, and the destinations the other way round: pods should
// go to the nodes that are least likely to be removed later.
func (c *consolidator) rank(ctx context.Context) {
	for _, node := range c.free(c.eligible) {
		if ctx.Err() != nil {
			return
		}
		hold := c.unconsolidatable(node)
		if hold == nil {
			hold = c.tooSoon(0, node)
		}
		if hold == nil {
			hold = c.admit(budget.AtOnce, node)
		}
		if hold == nil {
			c.ranked = append(c.ranked, node)
		} else {
			node.keep(hold)
		}
	}
	c.dropDestinations(c.candidates, func(node *candidate) bool { return c.quietIn(node) > 0 })
	wastePerPod := map[*model.Node]float64{}
	for _, node := range c.candidates {
		wastePerPod[node.Node] = node.waste / (1 + node.weight)
	}
	slices.SortStableFunc(c.ranked, func(a, b *candidate) int { return cmp.Compare(wastePerPod[b.Node], wastePerPod[a.Node]) })
	slices.SortStableFunc(c.destinations, func(a, b *model.Node) int { return cmp.Compare(wastePerPod[a], wastePerPod[b]) })
}

// eligible leaves out the nodes that are going for another reason, or have been
// judged already. One that may not drift at present can still be consolidated, and an
// empty one that a buffer needs can give way to a cheaper one.
func (c *consolidator) eligible(node *candidate) bool {
	if node.outgoing() {
		return node.expired <= 0 && node.weight > 0 && c.ledger.Closed(node.Pool, plan.ReasonDrifted)
	}
	if node.hold != nil && node.hold.Cause == plan.HoldBuffer {
		return node.Pool.Object.Spec.Disruption.ConsolidationPolicy != karpv1.ConsolidationPolicyWhenEmpty
	}
	return node.hold == nil
}

// keep records why consolidation leaves a node, unless its drift says more.
func (c *candidate) keep(hold *budget.Hold) {
	if !c.outgoing() {
		c.hold = hold
	}
}

func (c *consolidator) admit(pace budget.Pace, sources ...*candidate) *budget.Hold {
	return c.ledger.Admit(nodesOf(sources), plan.ReasonUnderutilized, pace)
}

func (c *consolidator) available(node *candidate) bool {
	return !node.removed && !c.receiving[node.Node] && c.ledger.Allowance(node.Pool, plan.ReasonUnderutilized) > 0
}

// search goes down the ranking a shortlist at a time. It tries the sets that each
// node seeds, and commits the best of them that still hold.
func (c *consolidator) search(ctx context.Context, sets func(*candidate) [][]*candidate, pace budget.Pace, until int) {
	tried := map[string]bool{}
	for rest := c.ranked; len(rest) > 0 && c.trials < until && ctx.Err() == nil; {
		var proposals []*move
		for seeds := 0; seeds < shortlist && len(rest) > 0 && c.trials < until && ctx.Err() == nil; rest = rest[1:] {
			if !c.available(rest[0]) {
				continue
			}
			seeds++
			for _, sources := range sets(rest[0]) {
				if name := strings.Join(slices.Sorted(slices.Values(namesOf(nodesOf(sources)))), " "); !tried[name] {
					tried[name] = true
					if m := c.try(ctx, sources, pace, false); m != nil {
						proposals = append(proposals, m)
					}
				}
			}
		}
		slices.SortStableFunc(proposals, func(a, b *move) int { return cmp.Compare(b.score(), a.score()) })
		for _, proposal := range proposals {
			c.try(ctx, proposal.sources, pace, true)
		}
	}
}

// groups returns, for a seed, sets of it and the most wasteful other nodes: those
// of its own zone and pool, and those of anywhere.
func (c *consolidator) groups(pace budget.Pace) func(*candidate) [][]*candidate {
	return func(seed *candidate) (sets [][]*candidate) {
		for _, near := range []bool{true, false} {
			set := []*candidate{seed}
			for _, other := range c.ranked {
				if len(set) == slices.Max(groupSizes) {
					break
				}
				if other == seed || !c.available(other) || near && (other.Zone() != seed.Zone() || other.Pool != seed.Pool) {
					continue
				}
				if larger := append(slices.Clip(set), other); c.admit(pace, larger...) == nil {
					if set = larger; slices.Contains(groupSizes, len(set)) {
						sets = append(sets, set)
					}
				}
			}
			if len(set) > 1 {
				sets = append(sets, set)
			}
		}
		return sets
	}
}

// try simulates the removal of sources and returns the move if it is worth making, or nil.
// With keep, it also commits that move.
func (c *consolidator) try(ctx context.Context, sources []*candidate, pace budget.Pace, keep bool) *move {
	if !lo.EveryBy(sources, c.available) || c.admit(pace, sources...) != nil {
		return nil
	}
	if hold := c.tooSoon(1, sources...); hold != nil && c.mayLaunch {
		if len(sources) == 1 {
			sources[0].keep(hold)
		}
		return nil
	}
	c.trials++
	m := newMove(plan.ReasonUnderutilized, sources...)
	m.noLaunches = !c.mayLaunch
	fork, before := c.snap.Fork(), c.judge.Of(m.pods...)
	hold := lo.Ternary(keep, c.simulateWithScheduler, c.simulate)(ctx, m, trialEffort)
	if hold == nil {
		hold = cmp.Or(m.forHeadroom(c.judgeSaving(m)), before.Harm(quality.Economy))
	}
	if len(sources) == 1 && c.mayLaunch {
		sources[0].keep(hold)
	}
	good := hold == nil && m.score() >= c.best*leastScorePart
	if good && keep {
		c.best = max(c.best, m.score())
		c.commit(m)
	} else {
		c.snap.Revert(fork)
	}
	return lo.Ternary(good, m, nil)
}
