// Package disrupt plans one round of voluntary disruption: it removes nodes that
// are empty, expired, drifted or beyond a static pool's replicas, and those whose
// pods would cost less elsewhere.
// It also gives rebalancing its turn. Every move is tried on the snapshot, and
// admitted by the one ledger.
package disrupt

import (
	"context"
	"slices"

	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/budget"
	"github.com/stowage-sh/stowage/pkg/internal/planner/packing"
	"github.com/stowage-sh/stowage/pkg/internal/planner/placement"
	"github.com/stowage-sh/stowage/pkg/internal/planner/provision"
	"github.com/stowage-sh/stowage/pkg/internal/planner/quality"
	"github.com/stowage-sh/stowage/pkg/internal/planner/reasons"
	"github.com/stowage-sh/stowage/pkg/internal/planner/rebalance"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// Plan returns the plan for the pending pods, and the moves that budgets allow now.
// Each node of a pool that stays, and is not already on its way out, is in Blocked.
// If ctx ends early, the plan holds the moves and holds that were found so far.
func Plan(ctx context.Context, cluster *model.Cluster, options Options) *plan.Plan {
	snap := model.NewUnless(cluster, func() bool { return ctx.Err() != nil })
	if snap == nil {
		return plan.New()
	}
	outcome := provision.RunOn(ctx, snap, cluster, options.Options, true)
	if ctx.Err() != nil {
		return outcome.Plan
	}
	p := newPlanner(outcome, cluster, options)
	p.finishActiveMoves(ctx)
	p.assess()

	for _, reason := range reasons.All {
		if force := finders[reason.Name].force; force != nil {
			force(p, ctx)
		}
	}
	p.rebalance(ctx, cluster)
	for _, reason := range reasons.All {
		if search := finders[reason.Name].search; search != nil {
			search(p, ctx)
		}
		p.replace(ctx, reason)
	}
	return p.report()
}

type planner struct {
	Options
	*provision.Outcome
	snap   *model.Snapshot
	ledger *budget.Ledger
	judge  *quality.Judge

	// candidates holds the nodes of pools that are not on their way out, by name.
	candidates []*candidate
	// destinations holds the nodes that may take displaced pods.
	destinations []*model.Node
	// receiving holds the nodes that some pod is planned onto, or rebalanced off. They stay this round.
	receiving map[*model.Node]bool

	// headroom is the room that the buffers have on the ready nodes that stay, or nil if
	// that has to be looked at again.
	headroom provision.Headroom

	// perEviction is EvictionCost in dollars. appraise sets it.
	perEviction float64

	moves      []*move
	rebalanced rebalance.Result
}

func newPlanner(outcome *provision.Outcome, cluster *model.Cluster, options Options) *planner {
	p := &planner{
		Options: options, Outcome: outcome, snap: outcome.Supply.Snapshot, ledger: budget.New(outcome.Supply.Snapshot, cluster, options.NoSurge),
		judge: quality.New(outcome.Supply, options.Rebalancing.Quality(options.IgnorePreferences)), receiving: map[*model.Node]bool{},
	}
	for _, pod := range outcome.Placed {
		p.receiving[pod.Node] = true
	}
	return p
}

// finishActiveMoves gives the pods of nodes that are on their way out the room
// that they are going to take, so that no new move counts on it.
func (p *planner) finishActiveMoves(ctx context.Context) {
	var pods []*model.Pod
	for _, node := range slices.Clone(p.snap.Nodes) {
		if node.Leaving || node.Deleting {
			pods = append(pods, slices.DeleteFunc(slices.Clone(node.Pods), func(pod *model.Pod) bool { return !pod.Recreated() })...)
			p.snap.RemoveNode(node)
		}
	}
	model.SortByName(pods)
	p.fit(ctx, pods, settled(p.Open), packing.Quick)
}

// dropDestinations sends no further pod to those of candidates that drop selects.
func (p *planner) dropDestinations(candidates []*candidate, drop func(*candidate) bool) {
	dropped := lo.SliceToMap(candidates, func(c *candidate) (*model.Node, bool) { return c.Node, drop(c) })
	p.destinations = slices.DeleteFunc(p.destinations, func(node *model.Node) bool { return dropped[node] })
}

// fit puts those of pods that have no node on open nodes, and returns those that found none.
func (p *planner) fit(ctx context.Context, pods []*model.Pod, open []*model.Node, effort packing.Effort) []*model.Pod {
	placement.Pods(ctx, p.Supply, placement.Request{Pods: pods, Open: open}, placement.Options{IgnorePreferences: p.IgnorePreferences, NoLaunches: true, Effort: effort})
	return placement.Unbound(pods)
}

// commit keeps a move that has just been tried, and spends for it.
func (p *planner) commit(m *move) {
	p.ledger.Spend(nodesOf(m.sources))
	for _, source := range m.sources {
		source.removed = true
	}
	p.destinations = slices.DeleteFunc(p.destinations, m.removes)
	for _, pod := range m.pods {
		p.receiving[pod.Node] = true
	}
	p.moves, p.headroom = append(p.moves, m), nil
}

func (p *planner) report() *plan.Plan {
	result, placed := p.Plan, slices.Clone(p.Placed)
	for _, m := range p.moves {
		placed = append(placed, m.pods...)
		described := plan.Move{
			Reason: m.reason, Nodes: namesOf(nodesOf(m.sources)), Place: provision.Placements(m.pods), Launches: p.AddLaunches(m.allLaunches(), m.extra),
			HourlySaving: provision.RoundPrice(m.saving), Forced: m.forced,
		}
		for _, pod := range m.pods {
			if p.ledger.Surges(pod) {
				described.Surge = append(described.Surge, pod.Name)
			}
		}
		for _, source := range m.sources {
			result.Remove = append(result.Remove, plan.Removal{Node: source.Name, Reason: m.reason, HourlyPrice: source.price})
		}
		result.Moves, result.Unschedulable = append(result.Moves, described), append(result.Unschedulable, m.stranded...)
	}
	placed = append(placed, p.reportEvictions()...)
	if len(p.moves)+len(result.Evict) > 0 {
		result.Place = provision.Placements(lo.Uniq(placed))
		p.Total()
	}
	for _, c := range p.candidates {
		if !c.removed {
			hold := p.holdOn(c)
			result.Blocked = append(result.Blocked, plan.Blocked{Node: c.Name, Cause: hold.Cause, Reason: hold.String(), RemovalReason: c.removalReason()})
		}
	}
	return result
}

// holdOn returns why a candidate stays.
func (p *planner) holdOn(c *candidate) *budget.Hold {
	switch {
	case c.hold != nil:
		return c.hold
	case p.receiving[c.Node]:
		return budget.Holdf(plan.HoldBusy, "The node is about to receive pods, or lose some to rebalancing").Fixf("it is judged again once they run")
	default:
		return budget.Holdf(plan.HoldBusy, "Other nodes promise a larger saving for each pod moved, and a round takes only the best")
	}
}
