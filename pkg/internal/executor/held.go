package executor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// idlePatience is how long a node that was launched for rebalancing is kept while no
// plan has a pod for it. A PodDisruptionBudget may be at zero for a moment.
const idlePatience = 30 * time.Second

// holding is what is known of a claim that was launched for rebalancing.
type holding struct {
	causes []cause
	wanted time.Time
	// idle is set while no plan has a pod for the node, and opened once one was sent.
	idle, opened bool
}

func causesOf(transfers []transfer) []cause {
	return lo.UniqMap(transfers, func(t transfer, _ int) cause { return cause{kube.Owner(t.pod), t.strategy()} })
}

func heldClaims(cluster *model.Cluster) []*karpv1.NodeClaim {
	return lo.Filter(cluster.NodeClaims, func(claim *karpv1.NodeClaim, _ int) bool {
		return annotations.HeldFor(claim) == annotations.Rebalancing && claim.DeletionTimestamp == nil && claim.UID != ""
	})
}

func (t transfer) seeks(claim *karpv1.NodeClaim) bool {
	return t.To != "" && (t.To == claim.Name || t.To == claim.Status.NodeName)
}

// launch creates the claims that transfers wait for. It passes over those of a cause
// whose last new node stands unused, as the next would most likely fare the same.
func (r *Rebalancer) launch(ctx context.Context, cluster *model.Cluster, decided *plan.Plan, transfers []transfer) error {
	var doubted []cause
	for _, h := range r.held {
		if h.idle && !h.opened {
			doubted = append(doubted, h.causes...)
		}
	}
	pools := lo.KeyBy(cluster.NodePools, (*karpv1.NodePool).GetName)
	byDestination, newName := lo.GroupBy(transfers, func(t transfer) string { return t.To }), namer(cluster)
	var claims []*karpv1.NodeClaim
	for _, launch := range decided.Launch {
		if causes := causesOf(byDestination[launch.Name]); len(lo.Without(causes, doubted...)) > 0 {
			claim := newClaim(newName(launch.NodePool), pools[launch.NodePool], launch, nil)
			metav1.SetMetaDataAnnotation(&claim.ObjectMeta, stowage.ReplacementAnnotation, annotations.Rebalancing)
			claims, r.held[claim.Name] = append(claims, claim), &holding{causes: causes, wanted: cluster.Now}
		}
	}
	return each(ctx, claims, func(claim *karpv1.NodeClaim) error {
		return r.createFor(ctx, claim, annotations.Rebalancing, fmt.Sprintf("Launching for pods that %s moves", r.held[claim.Name].causes[0].strategy))
	})
}

// createFor creates a claim that pods are to move to.
func (e *Executor) createFor(ctx context.Context, claim *karpv1.NodeClaim, reason, message string) error {
	created, err := e.create(ctx, claim, reason)
	if err == nil {
		e.Events.Normal(created, "DisruptionLaunching", message)
	}
	return err
}

// tend gives up the held claims that have served, or have no use. Each becomes an
// ordinary node if it has pods, and is deleted if not.
func (r *Rebalancer) tend(ctx context.Context, cluster *model.Cluster, transfers []transfer) error {
	known := r.held
	r.held = map[string]*holding{}
	var spent []*karpv1.NodeClaim
	for _, claim := range heldClaims(cluster) {
		h := lo.ValueOr(known, claim.Name, &holding{wanted: cluster.Now})
		delete(known, claim.Name)
		seeking := lo.Filter(transfers, func(t transfer, _ int) bool { return t.seeks(claim) })
		awaited := slices.ContainsFunc(r.awaited, func(d *departure) bool {
			return slices.ContainsFunc(d.transfers, func(t transfer) bool { return t.seeks(claim) })
		})
		if h.idle, h.opened = len(seeking) == 0 && !awaited, h.opened || awaited; !h.idle {
			h.wanted, h.causes = cluster.Now, lo.Union(h.causes, causesOf(seeking))
		}
		overdue := !r.ready(claim) && cluster.Now.Sub(claim.CreationTimestamp.Time) >= LaunchTimeout
		if overdue || h.idle && (h.opened || cluster.Now.Sub(h.wanted) >= idlePatience) {
			spent, known[claim.Name] = append(spent, claim), h
		} else {
			r.held[claim.Name] = h
		}
	}
	// These were lost or given up. A launch that served nothing is not repeated at once.
	maps.DeleteFunc(known, func(_ string, h *holding) bool { return h.opened })
	for _, c := range lo.Uniq(lo.FlatMap(lo.Values(known), func(h *holding, _ int) []cause { return h.causes })) {
		r.memory.failed(c, cluster.Now)
	}
	return each(ctx, spent, func(claim *karpv1.NodeClaim) error { return r.discard(ctx, claim) })
}

// openOne opens the first held node that is ready for a waiting transfer. One at a
// time keeps kube-scheduler from scattering the pods that were packed onto each.
func (r *Rebalancer) openOne(ctx context.Context, cluster *model.Cluster, waiting []transfer) (bool, error) {
	claims := heldClaims(cluster)
	for _, t := range waiting {
		if claim, found := lo.Find(claims, t.seeks); found && r.ready(claim) && r.held[claim.Name] != nil {
			return true, r.setOpen(ctx, claim, true)
		}
	}
	return false, nil
}
