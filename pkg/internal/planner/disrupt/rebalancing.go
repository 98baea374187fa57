package disrupt

import (
	"context"
	"math"
	"slices"

	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/explain"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/provision"
	"github.com/stowage-sh/stowage/pkg/internal/planner/rebalance"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// Rebalance is Plan without the removal of any node. Its Blocked is empty.
func Rebalance(ctx context.Context, cluster *model.Cluster, options Options) *plan.Plan {
	p := newPlanner(provision.Run(ctx, cluster, options.Options, true), cluster, options)
	p.finishActiveMoves(ctx)
	p.assess()
	p.rebalance(ctx, cluster)
	p.candidates = nil
	return p.report()
}

// rebalance goes before the moves that save money, which then keep off its nodes.
func (p *planner) rebalance(ctx context.Context, cluster *model.Cluster) {
	starved := p.free(func(c *candidate) bool {
		return len(c.Starved) > 0 && !c.outgoing() && (c.blocker == nil || c.blocker.Cause == plan.HoldSuccessor)
	})
	if p.Rebalancing.Policy == nil && len(starved) == 0 {
		return
	}
	round := rebalance.Round{Cluster: cluster, Supply: p.Supply, Ledger: p.ledger, Judge: p.judge, Open: slices.Clone(p.destinations)}
	round.Starved, round.Movable = nodesOf(starved), func(pod *model.Pod) bool { return p.unmovable([]*model.Pod{pod}) == nil }
	round.Kept = func(node *model.Node) bool { return !p.Kept.allows(node.Name, MovePods) }
	for _, node := range p.Open {
		switch {
		case slices.ContainsFunc(p.moves, func(m *move) bool { return m.removes(node) }):
		case node.Settled():
			round.Running = append(round.Running, node)
		case node.Claim != nil && annotations.HeldFor(node.Claim) == annotations.Rebalancing:
			round.Held = append(round.Held, node)
		}
	}
	p.rebalanced = rebalance.Run(ctx, round, p.Rebalancing)
	for _, m := range p.rebalanced.Moves {
		p.receiving[m.From], p.receiving[m.Pod.Node] = true, true
	}
}

// reportEvictions adds rebalancing to the plan, and returns the pods that it placed.
func (p *planner) reportEvictions() (placed []*model.Pod) {
	result, launchOf := p.Plan, map[*model.Node]string{}
	for i, name := range p.AddLaunches(p.rebalanced.Launches, math.Inf(1)) {
		launchOf[p.rebalanced.Launches[i].Node] = name
	}
	for _, m := range p.rebalanced.Moves {
		eviction := plan.Eviction{
			Pod: m.Pod.Name, Reason: string(m.Rule.Strategy), Profile: m.Rule.Profile, Detail: m.Why, From: m.From.Name,
			Avoid: namesOf(m.Avoid), Surge: p.ledger.Surges(m.Pod),
		}
		switch {
		case m.Stranded && p.Rebalancing.Live == nil:
			result.Unschedulable = append(result.Unschedulable, explain.Unschedulable(p.Supply, m.Pod.Class).Of(m.Pod.Name))
		case m.Pod.Node != nil && m.Pod.Recreated():
			eviction.To = lo.Ternary(m.Pod.Node.IsNew(), launchOf[m.Pod.Node], m.Pod.Node.Name)
			placed = append(placed, m.Pod)
		}
		result.Evict = append(result.Evict, eviction)
	}
	result.Warnings = append(result.Warnings, lo.Uniq(p.rebalanced.Warnings)...)
	return placed
}
