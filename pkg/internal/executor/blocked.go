package executor

import (
	"context"
	"slices"
	"time"

	"github.com/samber/lo"
	"sigs.k8s.io/controller-runtime/pkg/log"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/planner/reasons"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/metrics"
	"github.com/stowage-sh/stowage/pkg/plan"
)

const (
	// lastingAfter is how long a hold that usually passes must last to get an event.
	lastingAfter = 2 * time.Minute
	// retellAfter is when a hold that has not changed gets another event.
	retellAfter = 30 * time.Minute
)

var (
	// PassingHolds usually end by themselves.
	PassingHolds = []plan.Hold{plan.HoldBudget, plan.HoldConsolidateAfter, plan.HoldSuccessor}
	// settledHolds are those of a node that is as it should be, and are told once, so that
	// an idle cluster writes nothing.
	settledHolds = []plan.Hold{plan.HoldNoSaving, plan.HoldTooSoon, plan.HoldPreference, plan.HoldPolicy, plan.HoldLastPod}
	// triedHolds are those of nodes that nothing forbids moving.
	triedHolds = []plan.Hold{plan.HoldNoPlace, plan.HoldPreference, plan.HoldNoSaving, plan.HoldTooSoon, plan.HoldBuffer}
)

// blockedReporter says why nodes stay, in events and metrics.
type blockedReporter struct {
	*Env
	histories map[string]holdHistory
	// series holds the pools and causes that have a series.
	series map[[2]string]int
}

// holdHistory is what has kept a node, and what its events have said.
type holdHistory struct {
	cause, told   plan.Hold
	since, toldAt time.Time
}

// next returns the history after a round, and whether to raise an event.
func (s holdHistory) next(cause plan.Hold, now time.Time) (holdHistory, bool) {
	if cause != s.cause {
		s.cause, s.since = cause, now
	}
	// Most nodes of a large cluster are Busy in every round, as only the best are tried.
	passing := cause == plan.HoldBusy || slices.Contains(PassingHolds, cause) && now.Sub(s.since) < lastingAfter
	if passing || cause == s.told && (now.Sub(s.toldAt) < retellAfter || slices.Contains(settledHolds, cause)) {
		return s, false
	}
	s.told, s.toldAt = cause, now
	return s, true
}

func (r *blockedReporter) report(ctx context.Context, round *Round) {
	cluster, decided := round.Cluster, round.Plan
	metrics.DisruptionSeconds.WithLabelValues("", "").Observe(round.Took.Seconds())
	if round.TimedOut {
		metrics.ConsolidationTimeouts.WithLabelValues("multi").Inc()
	}
	log.FromContext(ctx).V(1).Info("planned", "moves", len(decided.Moves), "blocked", len(decided.Blocked), "duration", round.Took.Round(time.Millisecond).String())
	claims := lo.KeyBy(cluster.NodeClaims, func(claim *karpv1.NodeClaim) string { return claim.Status.NodeName })
	histories, series, eligible := map[string]holdHistory{}, map[[2]string]int{}, map[string]int{}
	for _, move := range decided.Moves {
		eligible[move.Reason] += len(move.Nodes)
	}
	for _, blocked := range decided.Blocked {
		claim, node := claims[blocked.Node], r.State.Nodes.Get(blocked.Node)
		if claim == nil || node == nil {
			continue
		}
		series[[2]string{kube.PoolName(claim), string(blocked.Cause)}]++
		drifted, tried := kube.Reached(claim, karpv1.ConditionDrifted), slices.Contains(triedHolds, blocked.Cause)
		if tried || blocked.Cause == plan.HoldBudget {
			eligible[blocked.RemovalReason]++
		}
		var tell bool
		if histories[node.Name], tell = r.histories[node.Name].next(blocked.Cause, cluster.Now); tell && claim.DeletionTimestamp == nil && !cluster.Leaving[claim.Name] {
			unconsolidatable := !drifted && (tried || blocked.Cause == plan.HoldPolicy || blocked.Cause == plan.HoldConsolidateAfter)
			r.Tell(r.Events.Normal, claim, lo.Ternary(unconsolidatable, "Unconsolidatable", "DisruptionBlocked"), blocked.Reason)
		}
	}
	for _, starved := range decided.Starved {
		if pod := r.State.Pods.Get(starved.Pod); pod != nil {
			r.Events.Warning(pod, plan.ReasonDaemonSet, starved.Reason)
		}
	}
	metrics.StarvedPods.WithLabelValues().Set(float64(len(decided.Starved)))
	for labels := range r.series {
		if series[labels] == 0 {
			metrics.BlockedNodes.DeleteLabelValues(labels[:]...)
		}
	}
	for labels, count := range series {
		metrics.BlockedNodes.WithLabelValues(labels[:]...).Set(float64(count))
	}
	for _, reason := range reasons.All {
		if reason.ReportsEligible {
			metrics.EligibleNodes.WithLabelValues(reason.Label()).Set(float64(eligible[reason.Name]))
		}
	}
	r.histories, r.series = histories, series
}
