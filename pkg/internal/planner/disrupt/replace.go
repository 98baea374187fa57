package disrupt

import (
	"cmp"
	"context"
	"slices"

	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/explain"
	"github.com/stowage-sh/stowage/pkg/internal/planner/budget"
	"github.com/stowage-sh/stowage/pkg/internal/planner/packing"
	"github.com/stowage-sh/stowage/pkg/internal/planner/placement"
	"github.com/stowage-sh/stowage/pkg/internal/planner/reasons"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// replaceEffort is ample for the pods of one node.
const replaceEffort packing.Effort = 0.1

// free returns the candidates that can still be removed and that accept selects.
func (p *planner) free(accept func(*candidate) bool) []*candidate {
	return lo.Filter(p.candidates, func(c *candidate, _ int) bool { return !c.removed && !p.receiving[c.Node] && accept(c) })
}

// stops returns what keeps a candidate from going for a reason in the ordinary way, or nil.
func (p *planner) stops(c *candidate, reason string) *budget.Hold {
	return cmp.Or(p.Kept.Stops(c.Name, reason), c.blocker)
}

// expireByForce removes, a few at a time, the nodes that have waited for as long as they may.
// Their drain still obeys PodDisruptionBudgets and do-not-disrupt. Those of a static pool
// that can launch nothing stay, as nothing would replace them.
func (p *planner) expireByForce(ctx context.Context) {
	overdue := func(c *candidate) bool {
		return p.overdue(c) && (c.Pool.Object.Spec.Replicas == nil || c.Pool.Static) && p.Kept.allows(c.Name, ForceExpiry)
	}
	due := lo.Filter(p.candidates, func(c *candidate, _ int) bool { return !c.removed && overdue(c) })
	slices.SortStableFunc(due, func(a, b *candidate) int { return cmp.Compare(b.expired, a.expired) })
	for _, c := range due {
		if ctx.Err() != nil {
			return
		}
		if !p.ledger.MayForce(c.Pool) {
			continue
		}
		// A node that can still go in the ordinary way does.
		if c.adoptPlanned(); p.stops(c, plan.ReasonExpired) != nil || p.attempt(ctx, newMove(plan.ReasonExpired, c)) != nil {
			p.force(ctx, plan.ReasonExpired, c)
		}
	}
}

// adoptPlanned adds the pods that were planned onto the node, which need another place too.
func (c *candidate) adoptPlanned() {
	for _, pod := range c.Pods {
		if !pod.Daemon && pod.Object.Spec.NodeName != c.Name && !slices.Contains(c.pods, pod) {
			c.pods = append(c.pods, pod)
		}
	}
}

// force commits a move whether or not it is admitted and its pods have places.
// Only the lack of a static replacement stops it.
func (p *planner) force(ctx context.Context, reason string, sources ...*candidate) {
	for _, c := range sources {
		c.adoptPlanned()
	}
	m := newMove(reason, sources...)
	m.forced = true
	fork := p.snap.Fork()
	if hold := p.simulate(ctx, m, replaceEffort); reason == plan.ReasonExpired && sources[0].Pool.Static && len(m.staticReplacements) == 0 {
		p.snap.Revert(fork)
		sources[0].hold = stays(reason, hold)
		return
	}
	for _, pod := range placement.Unbound(m.pods) {
		m.stranded = append(m.stranded, explain.Unschedulable(p.Supply, pod.Class).Of(pod.Name))
	}
	p.commit(m)
}

// attempt commits a move if it is admitted and its pods have places.
func (p *planner) attempt(ctx context.Context, m *move) *budget.Hold {
	if hold := p.ledger.Admit(nodesOf(m.sources), m.reason, budget.AtOnce); hold != nil {
		return hold
	}
	fork := p.snap.Fork()
	if hold := p.simulateWithScheduler(ctx, m, replaceEffort); hold != nil {
		p.snap.Revert(fork)
		return hold
	}
	p.commit(m)
	return nil
}

// removeEmpty removes the nodes with no pod that minds moving, dearest first.
func (p *planner) removeEmpty(ctx context.Context) {
	empty := p.free(func(c *candidate) bool { return c.weight == 0 && p.unconsolidatable(c) == nil })
	slices.SortStableFunc(empty, func(a, b *candidate) int { return cmp.Compare(b.price, a.price) })
	// Even one that has to wait its turn is about to go.
	p.dropDestinations(empty, func(c *candidate) bool {
		return p.ledger.Protection(c.Node, plan.ReasonEmpty) == nil && !p.ledger.Closed(c.Pool, plan.ReasonEmpty)
	})
	for _, c := range empty {
		if !p.receiving[c.Node] {
			c.hold = p.attempt(ctx, newMove(plan.ReasonEmpty, c))
		}
	}
}

// replace removes the nodes that are due for a reason: the empty ones first, then those
// that have waited longest.
func (p *planner) replace(ctx context.Context, reason reasons.Reason) {
	due := p.free(func(c *candidate) bool { return lo.HasKey(c.due, reason.Name) && p.stops(c, reason.Name) == nil })
	slices.SortStableFunc(due, func(a, b *candidate) int {
		return cmp.Or(min(len(a.pods), 1)-min(len(b.pods), 1), cmp.Compare(b.due[reason.Name], a.due[reason.Name]))
	})
	for _, c := range due {
		if ctx.Err() != nil {
			return
		}
		hold := p.podHold(c, reason.Name)
		if hold == nil {
			hold = p.attempt(ctx, newMove(reason.Name, c))
		}
		if hold != nil {
			c.hold = stays(reason.Name, hold)
		}
	}
}

// stays words the hold of a node that is due to go for a reason.
func stays(reason string, hold *budget.Hold) *budget.Hold {
	return &budget.Hold{Cause: hold.Cause, Message: hold.Prefixf("%s, but stays: ", reason)}
}

// starvesAgain returns a hold if a move for a DaemonSet launches a node like its source
// that has no room for it. That happens where it selects a label that nodes get later.
func (m *move) starvesAgain() *budget.Hold {
	if m.reason != plan.ReasonDaemonSet {
		return nil
	}
	source := m.sources[0]
	for _, launch := range m.allLaunches() {
		for _, pod := range source.Starved {
			if node := launch.Node; node.Pool == source.Pool && node.PodOf(pod.Set) == nil && !pod.Class.Requests.Fits(node.Free) {
				return budget.Holdf(plan.HoldUnknown, "A new node would get no room for DaemonSet %s, which selects a label that it lacks at first", pod.Set.Name).
					Fixf("add that label to NodePool %q", source.Pool.Name)
			}
		}
	}
	return nil
}
