package disrupt

import (
	"cmp"
	"context"
	"slices"

	"github.com/samber/lo"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/explain"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/budget"
	"github.com/stowage-sh/stowage/pkg/internal/planner/provision"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// scaleDown removes the nodes that static pools have beyond their replicas, whatever
// the budgets say. Their drain still obeys PodDisruptionBudgets and do-not-disrupt.
func (p *planner) scaleDown(ctx context.Context) {
	var surplus []*candidate
	for _, pool := range p.Static.NodePools {
		size := provision.SizeOfStatic(p.snap, pool.Pool)
		surplus = append(surplus, p.pickSurplus(pool.Pool, size.Least-size.Replicas)...)
	}
	if len(surplus) > 0 && ctx.Err() == nil {
		p.force(ctx, plan.ReasonScaledDown, surplus...)
	}
}

// pickSurplus picks nodes by their rank, then by what disturbing their pods costs, and then
// from the fullest zone. While one is kept, as in a zonal shift, the others may be all
// that work, so it picks none.
func (p *planner) pickSurplus(pool *model.Pool, count int) (chosen []*candidate) {
	if count <= 0 {
		return nil
	}
	others := lo.Filter(p.candidates, func(c *candidate, _ int) bool { return c.Pool == pool && (c.Claim != nil || !p.ClaimsOnly) })
	for _, node := range p.Open {
		if node.Pool == pool && node.Object == nil {
			others = append(others, &candidate{Node: node, price: node.Price()})
		}
	}
	if slices.ContainsFunc(others, func(c *candidate) bool { return !p.Kept.allows(c.Name, ScaleDown) }) {
		return nil
	}
	others = slices.DeleteFunc(others, func(c *candidate) bool { return provision.IsReplacement(c.Node) })
	ranks := lo.SliceToMap(others, func(c *candidate) (*candidate, removalRank) { return c, p.removalRankOf(c) })
	zones := provision.NodesByZone(p.snap, pool)
	for range min(count, len(others)) {
		next := slices.MinFunc(others, func(a, b *candidate) int {
			return cmp.Or(cmp.Compare(ranks[a], ranks[b]), cmp.Compare(a.weight, b.weight), zones[b.Zone()]-zones[a.Zone()], cmp.Compare(b.price, a.price))
		})
		chosen, others = append(chosen, next), slices.DeleteFunc(others, func(c *candidate) bool { return c == next })
		zones[next.Zone()]--
	}
	return chosen
}

// removalRank ranks the nodes of a static pool, the first to go first.
type removalRank int

const (
	unlaunched removalRank = iota
	idleAndUnfit
	idle
	unready
	working
	// irreplaceable has pods whose next place cannot be foreseen.
	irreplaceable
	protected
)

func (p *planner) removalRankOf(c *candidate) removalRank {
	switch {
	case c.Object == nil && c.Claim.Status.ProviderID == "":
		return unlaunched
	case p.ledger.Protection(c.Node, plan.ReasonScaledDown) != nil:
		return protected
	case len(c.pods) == 0:
		return lo.Ternary(c.Ready() && !c.outgoing(), idle, idleAndUnfit)
	case !c.Ready():
		return unready
	case cmp.Or(unpredictable(c.pods), p.unmovable(c.pods)) != nil:
		return irreplaceable
	}
	return working
}

// replaceStatic launches a node for each source that a static pool has to make up for.
// Unless the move is forced, the two exist side by side, which limits.nodes must allow.
func (p *planner) replaceStatic(m *move) *budget.Hold {
	for _, source := range m.sources {
		pool := source.Pool
		if !pool.Static || m.reason == plan.ReasonScaledDown {
			continue
		}
		if limit, limited := pool.Object.Spec.Limits[karpv1.ResourceNodes]; limited && !m.forced && p.nodesAtPeak(pool) >= limit.Value() {
			return budget.Holdf(plan.HoldPolicy, "A replacement would take NodePool %q past its limit of %d nodes", pool.Name, limit.Value()).Fixf("keep limits.nodes above replicas")
		}
		launch := provision.ReplaceStatic(p.Static, source.Node, source.pods)
		if launch == nil {
			return &budget.Hold{Cause: plan.HoldNoPlace, Message: explain.NoStaticNode(p.Static.NodePool(pool))}
		}
		m.staticReplacements = append(m.staticReplacements, launch)
	}
	return nil
}

// nodesAtPeak counts a pool's nodes before any that is on its way out has gone.
func (p *planner) nodesAtPeak(pool *model.Pool) int64 {
	return int64(lo.CountBy(p.snap.Existing, func(node *model.Node) bool { return node.Pool == pool }) +
		lo.CountBy(p.snap.Nodes, func(node *model.Node) bool { return node.Pool == pool && node.IsNew() }))
}
