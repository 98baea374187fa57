package executor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/write"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/reasons"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/metrics"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// The values of a metric's label.
const (
	outcomeCompleted  = "completed"
	outcomeForced     = "forced"
	outcomeRolledBack = "rolled_back"
)

// terminate ends a move by deleting its sources. Their drain does the rest.
func (e *mover) terminate(ctx context.Context, f *activeMove, outcome string) error {
	// A replacement that is still marked when its sources are gone would be taken for a stray.
	if err := write.Each(ctx, f.replacements, func(claim *karpv1.NodeClaim) error { return e.release(ctx, claim) }); err != nil {
		return err
	}
	err := write.Each(ctx, f.sources, func(claim *karpv1.NodeClaim) error {
		if err := e.DeleteClaim(ctx, claim); err != nil {
			return err
		}
		e.Tell(e.Events.Normal, claim, "DisruptionTerminating", "Disrupting: "+f.summary())
		metrics.ClaimsDisrupted.WithLabelValues(reasons.Of(f.Reason).Label(), kube.PoolName(claim), claim.Labels[karpv1.CapacityTypeLabelKey]).Inc()
		return nil
	})
	if err == nil {
		log.FromContext(ctx).Info("ended a move", "move", f.ID, "outcome", outcome, "took", e.Clock.Since(f.Started).Round(time.Millisecond).String())
		metrics.Moves.WithLabelValues(reasons.Of(f.Reason).Label(), outcome).Inc()
	}
	return err
}

// rollBack returns the sources to service, for the reason in f.failure. What it
// leaves undone is tried again, or found by sweep.
func (e *mover) rollBack(ctx context.Context, f *activeMove) error {
	if err := write.Each(ctx, f.sources, func(claim *karpv1.NodeClaim) error { return e.unmark(ctx, claim) }); err != nil {
		return err
	}
	log.FromContext(ctx).Info("ended a move", "move", f.ID, "outcome", outcomeRolledBack, "cause", f.failure)
	metrics.Moves.WithLabelValues(reasons.Of(f.Reason).Label(), outcomeRolledBack).Inc()
	metrics.DisruptionFailures.WithLabelValues(f.labels()...).Inc()
	for _, claim := range f.sources {
		e.Tell(e.Events.Warning, claim, "DisruptionRolledBack", fmt.Sprintf("The node stays, and its move (%s) is undone: %s", f.Reason, f.failure))
		e.backOff(claim.Status.NodeName, f.failure)
	}
	return write.Each(ctx, f.replacements, func(claim *karpv1.NodeClaim) error {
		if annotations.HeldFor(claim) != f.ID || claim.UID == "" {
			return nil
		}
		return e.discard(ctx, claim)
	})
}

// sweep removes the marks and replacements that belong to no active move,
// such as those that Karpenter or a leader that died has left.
func (e *mover) sweep(ctx context.Context, cluster *model.Cluster) error {
	active, ending := map[string]bool{}, map[string]bool{}
	var others []*karpv1.NodeClaim
	for _, claim := range cluster.NodeClaims {
		switch move, found := annotations.MoveOf(claim); {
		case found && claim.DeletionTimestamp != nil:
			ending[move.ID] = true
		case found:
			active[move.ID] = true
		case claim.DeletionTimestamp == nil && claim.UID != "" && (e.marked(claim) || annotations.HeldFor(claim) != ""):
			others = append(others, claim)
		}
	}
	return write.Each(ctx, others, func(claim *karpv1.NodeClaim) error {
		switch id := annotations.HeldFor(claim); {
		case id == "":
			return e.unmark(ctx, claim)
		case active[id] || id == annotations.Rebalancing:
			return nil
		case ending[id]:
			// Someone deleted the sources, whose pods still need the room.
			return e.release(ctx, claim)
		}
		return e.discard(ctx, claim)
	})
}

// reclaim rolls back each consolidation that has evicted a pod whose successor
// the plan would launch a node for: the source is there to take it back. If it
// returns true, the plan is out of date.
func (e *mover) reclaim(ctx context.Context, cluster *model.Cluster, decided *plan.Plan) (bool, error) {
	if len(decided.Launch) == 0 || len(cluster.Leaving) == 0 {
		return false, nil
	}
	pods := plannedPods(cluster, decided)
	homeless := pods.get(lo.FlatMap(decided.Launch, func(launch plan.Launch, _ int) []string { return launch.Pods }))
	reclaimed := false
	var errs []error
	for _, f := range e.activeMoves(cluster) {
		pod, found := lo.Find(homeless, func(pod *corev1.Pod) bool { return kube.Pending(pod) && f.owners[kube.Owner(pod)] })
		if found && reasons.Of(f.Reason).Consolidates && f.failure == "" {
			reclaimed, f.failure = true, fmt.Sprintf("pod %s would need a new node", kube.PodKey(pod))
			errs = append(errs, e.rollBack(ctx, f))
		}
	}
	return reclaimed, errors.Join(errs...)
}
