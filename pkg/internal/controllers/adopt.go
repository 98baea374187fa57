package controllers

import (
	"context"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/annotations/drifthash"
	"github.com/stowage-sh/stowage/pkg/internal/cluster"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/write"
	"github.com/stowage-sh/stowage/pkg/internal/model"
)

// AdoptPoolHashes gives those claims of a pool that Karpenter stamped a hash of Stowage's
// version. The pool is to be stamped, and its status written, only afterwards.
func (e Env) AdoptPoolHashes(ctx context.Context, pool *karpv1.NodePool, claims []*karpv1.NodeClaim) error {
	return adoption[*karpv1.NodePool]{
		stamp: drifthash.OfPool,
		guess: func(claim *karpv1.NodeClaim) drifthash.Stamp { return drifthash.OfCopy(claim, pool) },
		doubt: "A node will not drift for a label or annotation that the edit removed",
	}.run(ctx, e, pool, pool.Status.Conditions, claims)
}

// AdoptClassHashes is AdoptPoolHashes for a class.
func (e Env) AdoptClassHashes(ctx context.Context, class model.NodeClass, claims []*karpv1.NodeClaim) error {
	return adoption[model.NodeClass]{
		stamp: e.Cloud.Stamp,
		guess: func(*karpv1.NodeClaim) drifthash.Stamp { return e.Cloud.Stamp(class) },
		doubt: "A node will drift for the edit only if it changed what the class selects",
	}.run(ctx, e, class, class.StatusConditions(), claims)
}

// adoption is what pools and classes differ in.
type adoption[T client.Object] struct {
	stamp func(T) drifthash.Stamp
	// guess stands in for the stamp of a spec that can no longer be read, and doubt says what it misses.
	guess func(*karpv1.NodeClaim) drifthash.Stamp
	doubt string
}

// run stamps the claims with the spec that Karpenter last saw, and not with the present one,
// so that an edit which came in between drifts them as any edit does.
func (a adoption[T]) run(ctx context.Context, e Env, owner T, conditions []metav1.Condition, claims []*karpv1.NodeClaim) error {
	current := a.stamp(owner)
	claims = lo.Filter(claims, func(claim *karpv1.NodeClaim, _ int) bool { return current.Foreign(claim) })
	if len(claims) == 0 {
		return nil
	}
	seen, known, err := a.lastSeen(ctx, e, owner, lo.FromPtr(meta.FindStatusCondition(conditions, karpv1.ConditionReady)).ObservedGeneration)
	if err != nil {
		return err
	}
	stamp := func(*karpv1.NodeClaim) drifthash.Stamp { return a.stamp(seen) }
	if !known {
		message := "The spec was edited after the last controller had stopped, too long ago to read what it was. " + a.doubt +
			"; to replace the nodes, edit the spec again"
		log.FromContext(ctx).Info(message, "name", owner.GetName())
		e.Events.Warning(owner, "EditNotCompared", message)
		stamp = a.guess
	}
	for _, claim := range claims {
		if _, err := write.Patch(ctx, e.Client, claim, func(claim *karpv1.NodeClaim) { stamp(claim).Adopt(claim, seen) }); err != nil {
			return err
		}
	}
	return nil
}

// lastSeen returns the owner as it was when its hash was last current: at the generation that
// its status has observed, or at a later one whose hash was written before the status could be.
// If the API server has forgotten that, it returns the oldest version that it has.
func (a adoption[T]) lastSeen(ctx context.Context, e Env, owner T, observed int64) (_ T, known bool, _ error) {
	// A status without a generation gives no sign of an edit.
	for observed > 0 && owner.GetGeneration() > observed {
		previous, known, err := cluster.Previous(ctx, e.Access, owner)
		if !known {
			return owner, false, err
		}
		if a.stamp(owner).Rehashed(previous, owner) {
			break
		}
		owner = previous
	}
	return owner, true, nil
}
