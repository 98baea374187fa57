package executor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/write"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// idlePatience is how long a node that was launched for rebalancing is kept while no
// plan has a pod for it. A PodDisruptionBudget may be at zero for a moment.
const idlePatience = 30 * time.Second

// heldClaim is what is known of a claim that was launched for rebalancing.
type heldClaim struct {
	goals  []goal
	wanted time.Time
	// idle is set while no plan has a pod for the node, and opened once one was sent.
	idle, opened bool
}

func goalsOf(relocations []relocation) []goal {
	return lo.UniqMap(relocations, func(t relocation, _ int) goal { return goal{kube.Owner(t.pod), t.strategy()} })
}

func heldClaims(cluster *model.Cluster) []*karpv1.NodeClaim {
	return lo.Filter(cluster.NodeClaims, func(claim *karpv1.NodeClaim, _ int) bool {
		return annotations.HeldFor(claim) == annotations.Rebalancing && claim.DeletionTimestamp == nil && claim.UID != ""
	})
}

func (t relocation) seeks(claim *karpv1.NodeClaim) bool {
	return t.To != "" && (t.To == claim.Name || t.To == claim.Status.NodeName)
}

// launch creates the claims that relocations wait for. It passes over those of a goal
// whose last new node stands unused, as the next would most likely fare the same.
func (r *rebalancer) launch(ctx context.Context, cluster *model.Cluster, decided *plan.Plan, relocations []relocation) error {
	var doubted []goal
	for _, h := range r.claims {
		if h.idle && !h.opened {
			doubted = append(doubted, h.goals...)
		}
	}
	byDestination, maker := lo.GroupBy(relocations, func(t relocation) string { return t.To }), newClaimMaker(cluster)
	var claims []*karpv1.NodeClaim
	for _, launch := range decided.Launch {
		if goals := goalsOf(byDestination[launch.Name]); len(lo.Without(goals, doubted...)) > 0 {
			claim := maker.claim(launch, nil)
			annotations.SetHeldFor(claim, annotations.Rebalancing)
			claims, r.claims[claim.Name] = append(claims, claim), &heldClaim{goals: goals, wanted: cluster.Now}
		}
	}
	return write.Each(ctx, claims, func(claim *karpv1.NodeClaim) error {
		return r.createReplacement(ctx, claim, annotations.Rebalancing, fmt.Sprintf("Launching for pods that %s moves", r.claims[claim.Name].goals[0].strategy))
	})
}

// tend gives up the held claims that have served, or have no use. Each becomes an
// ordinary node if it has pods, and is deleted if not.
func (r *rebalancer) tend(ctx context.Context, cluster *model.Cluster, relocations []relocation) error {
	known := r.claims
	r.claims = map[string]*heldClaim{}
	var spent []*karpv1.NodeClaim
	for _, claim := range heldClaims(cluster) {
		h := lo.ValueOr(known, claim.Name, &heldClaim{wanted: cluster.Now})
		delete(known, claim.Name)
		seeking := lo.Filter(relocations, func(t relocation, _ int) bool { return t.seeks(claim) })
		awaited := slices.ContainsFunc(r.awaited, func(d *awaitedPods) bool {
			return slices.ContainsFunc(d.relocations, func(t relocation) bool { return t.seeks(claim) })
		})
		if h.idle, h.opened = len(seeking) == 0 && !awaited, h.opened || awaited; !h.idle {
			h.wanted, h.goals = cluster.Now, lo.Union(h.goals, goalsOf(seeking))
		}
		overdue := !r.ready(claim) && cluster.Now.Sub(claim.CreationTimestamp.Time) >= LaunchTimeout
		if overdue || h.idle && (h.opened || cluster.Now.Sub(h.wanted) >= idlePatience) {
			spent, known[claim.Name] = append(spent, claim), h
		} else {
			r.claims[claim.Name] = h
		}
	}
	// These were lost or given up. A launch that served nothing is not repeated at once.
	maps.DeleteFunc(known, func(_ string, h *heldClaim) bool { return h.opened })
	for _, c := range lo.Uniq(lo.FlatMap(lo.Values(known), func(h *heldClaim, _ int) []goal { return h.goals })) {
		r.backoff.failed(c, cluster.Now)
	}
	return write.Each(ctx, spent, func(claim *karpv1.NodeClaim) error { return r.discard(ctx, claim) })
}

// openOne opens the first held node that is ready for a waiting relocation. One at a
// time keeps kube-scheduler from scattering the pods that were packed onto each.
func (r *rebalancer) openOne(ctx context.Context, cluster *model.Cluster, waiting []relocation) (bool, error) {
	claims := heldClaims(cluster)
	for _, t := range waiting {
		if claim, found := lo.Find(claims, t.seeks); found && r.ready(claim) && r.claims[claim.Name] != nil {
			return true, r.setOpen(ctx, claim, true)
		}
	}
	return false, nil
}
