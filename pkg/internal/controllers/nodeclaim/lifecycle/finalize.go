package lifecycle

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/write"
	"github.com/stowage-sh/stowage/pkg/internal/controllers"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/kube/conditions"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/drain"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/metrics"
)

// finalize releases a deleted claim once its Node and its instance are gone. The
// termination controller drains the Node.
func (c *Controller) finalize(ctx context.Context, claim *karpv1.NodeClaim) (time.Duration, error) {
	if !controllerutil.ContainsFinalizer(claim, karpv1.TerminationFinalizer) {
		return 0, nil
	}
	claim, err := write.Patch(ctx, c.Client, claim, func(claim *karpv1.NodeClaim) {
		if deadline := drain.Deadline(claim); !deadline.IsZero() {
			drain.SetDeadline(claim, deadline)
		}
	})
	if err != nil {
		return 0, err
	}
	if claim.Status.ProviderID == "" {
		if settled, err := c.settleLaunch(ctx, claim); !settled {
			return controllers.PollInterval, err
		}
		return 0, c.release(ctx, claim)
	}

	nodes := c.State.NodesOf(claim)
	for _, node := range nodes {
		if node.DeletionTimestamp == nil || controllerutil.ContainsFinalizer(node, karpv1.TerminationFinalizer) {
			return 0, c.DeleteNode(ctx, node, claim)
		}
	}
	if len(nodes) == 0 {
		if node, err := c.LiveNode(ctx, claim); node != nil || err != nil {
			return controllers.PollInterval, err
		}
	}
	claim, gone, err := c.EndInstance(ctx, claim)
	if !gone {
		return controllers.PollInterval, err
	}
	return 0, c.release(ctx, claim)
}

// settleLaunch reports whether a claim without a provider ID can be taken to have
// no instance. If a launch is in doubt it repeats it, which is the one sure way
// to learn of the instance. Where that keeps failing, garbage collection is left
// to find the instance by its tags.
func (c *Controller) settleLaunch(ctx context.Context, claim *karpv1.NodeClaim) (bool, error) {
	class := c.State.Classes.Get(claim.Spec.NodeClassRef.Name)
	if annotations.LaunchToken(claim) == "" || class == nil {
		return true, nil
	}
	if c.retryDelay(claim) > 0 {
		return false, nil
	}
	claim, err := c.LiveClaim(ctx, claim.Name)
	if err != nil || claim.Status.ProviderID != "" || annotations.LaunchToken(claim) == "" {
		return false, err
	}
	claim, outcome, err := c.send(ctx, claim, class, true)
	if err != nil || outcome == nil || annotations.LaunchToken(claim) == "" {
		return false, err
	}
	log.FromContext(ctx).Error(outcome, "the outcome of a deleted NodeClaim's launch is still unknown")
	c.backOff(claim)
	return c.Clock.Since(claim.DeletionTimestamp.Time) >= LaunchTimeout, nil
}

// release fails on a stale claim, which may have gained a token or an instance.
func (c *Controller) release(ctx context.Context, claim *karpv1.NodeClaim) error {
	if _, err := write.Patch(ctx, c.Client, claim, func(claim *karpv1.NodeClaim) {
		controllerutil.RemoveFinalizer(claim, karpv1.TerminationFinalizer)
	}); err != nil {
		return err
	}
	log.FromContext(ctx).Info("terminated NodeClaim", "providerID", claim.Status.ProviderID)
	pool, now := kube.PoolName(claim), c.Clock.Now()
	metrics.ClaimsTerminated.WithLabelValues(pool, claim.Labels[karpv1.CapacityTypeLabelKey], claim.Labels[corev1.LabelTopologyZone]).Inc()
	metrics.ClaimTerminationSeconds.WithLabelValues(pool).Observe(metrics.Seconds(claim.DeletionTimestamp.Time, now))
	if since, terminated := conditions.TrueSince(claim.Status.Conditions, karpv1.ConditionInstanceTerminating); terminated {
		metrics.InstanceTerminationSeconds.WithLabelValues(pool).Observe(metrics.Seconds(since, now))
	}
	return nil
}
