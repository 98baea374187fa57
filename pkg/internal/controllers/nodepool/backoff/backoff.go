// Package backoff shows a pool's back-off in a condition and in events, and ends it
// once a node like those that failed has taken a pod.
package backoff

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/annotations/poolbackoff"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/write"
	"github.com/stowage-sh/stowage/pkg/internal/controllers"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/kube/conditions"
)

// Controller reconciles NodePools.
type Controller struct{ controllers.Env }

// Register adds the controller to its runtime.
func (c *Controller) Register() error {
	return c.Controller(1).For(&karpv1.NodePool{}).Complete(controllers.Each(c.State.ManagedPool, c.Reconcile))
}

// Reconcile looks again every few seconds while a pool has failures on record.
func (c *Controller) Reconcile(ctx context.Context, pool *karpv1.NodePool) (time.Duration, error) {
	failed := poolbackoff.Of(pool, c.Clock.Now())
	if failed.Failures > 0 && !slices.ContainsFunc(c.State.ClaimsOfPool(pool.Name), func(claim *karpv1.NodeClaim) bool {
		return failed.DisprovedBy(claim) && claim.Status.NodeName != "" && slices.ContainsFunc(c.State.PodsOn(claim.Status.NodeName), kube.Workload)
	}) {
		return controllers.PollInterval, c.report(ctx, pool, failed)
	}
	pool, err := write.Patch(ctx, c.Client, pool, poolbackoff.Record{}.Store)
	if err != nil {
		return 0, err
	}
	return 0, c.report(ctx, pool, poolbackoff.Record{})
}

func (c *Controller) report(ctx context.Context, pool *karpv1.NodePool, failed poolbackoff.Record) error {
	changed, err := write.PatchStatus(ctx, c.Client, pool, func(pool *karpv1.NodePool) {
		if !failed.BackingOff() {
			meta.RemoveStatusCondition(&pool.Status.Conditions, stowage.ConditionLaunchesAllowed)
			return
		}
		conditions.Edit(pool, &pool.Status.Conditions, c.Clock.Now()).False(stowage.ConditionLaunchesAllowed, "BackingOff", failed.Message(pool.Name).Whole())
	})
	switch {
	case changed == pool:
	case failed.BackingOff():
		c.Events.Warning(pool, "BackingOff", failed.Message(pool.Name).Whole())
	default:
		c.Events.Normal(pool, "BackOffEnded", "The pool launches nodes freely again")
	}
	return err
}
