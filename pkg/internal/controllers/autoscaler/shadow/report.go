package shadow

import (
	"context"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/stowage-sh/stowage/pkg/internal/descheduler"
	"github.com/stowage-sh/stowage/pkg/internal/executor"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/disrupt"
	"github.com/stowage-sh/stowage/pkg/internal/planner/reasons"
	"github.com/stowage-sh/stowage/pkg/internal/planner/rebalance"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/metrics"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// The reasons for a launch that replaces no node.
const (
	reasonProvisioned = "provisioned"
	reasonRebalancing = "rebalancing"
)

// Reporter is the loop's executor in shadow mode. It logs each finding once while that
// lasts, and keeps the gauges current.
type Reporter struct {
	View *View

	// pending and disruption are the latest plans. The latter's own answer to the
	// pending pods may be older.
	pending, disruption plan.Plan
	told                map[string]int
	nodes, pods         tally
}

// Provision reports a plan for the pending pods.
func (r *Reporter) Provision(ctx context.Context, round *executor.Round) (outdated bool, _ error) {
	r.pending = *round.Plan
	r.report(ctx)
	return false, nil
}

// Disrupt reports a full round, which also plans for the pending pods. Its moves count only if it
// has searched for all kinds of them.
func (r *Reporter) Disrupt(ctx context.Context, round *executor.Round) (executor.FollowUp, error) {
	if round.Searched {
		r.disruption = *round.Plan
	}
	if round.Full {
		r.pending = *round.Plan
		r.report(ctx)
	}
	return executor.FollowUp{}, nil
}

// Rebalancing lets every rule run in every round, as nothing is ever evicted.
func (*Reporter) Rebalancing(bool) rebalance.Live {
	return rebalance.Live{Periodic: true, BackingOff: func(*corev1.Pod, descheduler.Strategy) bool { return false }}
}

// The rest has nothing to do, as no move is ever begun.

func (*Reporter) Queued(int)                                                  {}
func (*Reporter) Idle()                                                       {}
func (*Reporter) NodeBackoffs() map[string]string                             { return nil }
func (*Reporter) Advance(context.Context, *model.Cluster, disrupt.Kept) error { return nil }
func (*Reporter) Await(context.Context) (executor.FollowUp, error)            { return executor.FollowUp{}, nil }
func (*Reporter) Status() executor.Status                                     { return executor.Status{} }

// tally counts by action and reason.
type tally map[[2]string]int

// publish sets a gauge. A series that earlier had is kept, at 0.
func (t tally) publish(gauge *prometheus.GaugeVec, earlier tally) tally {
	for labels := range lo.Assign(earlier, t) {
		gauge.WithLabelValues(labels[:]...).Set(float64(t[labels]))
	}
	return t
}

func (r *Reporter) report(ctx context.Context) {
	told, nodes, pods := map[string]int{}, tally{{"launch", reasonProvisioned}: 0}, tally{}
	// Two launches can read alike, so findings are counted and not just noted.
	tell := func(message string, values ...any) {
		key := fmt.Sprint(message, values)
		if told[key]++; told[key] > r.told[key] {
			log.FromContext(ctx).Info(message, values...)
		}
	}
	tellLaunch := func(launch plan.Launch, reason string) {
		nodes[[2]string{"launch", reason}]++
		tell("would launch a node", "reason", reason, "NodePool", launch.NodePool, "instanceType", launch.InstanceType,
			"zone", launch.Zone, "capacityType", launch.CapacityType, "hourlyPrice", launch.HourlyPrice, "pods", len(launch.Pods))
	}
	saving, cost := 0.0, 0.0
	for _, eviction := range r.disruption.Evict {
		pods[[2]string{"evict", eviction.Reason}]++
		tell("would evict a pod", "pod", eviction.Pod, "strategy", eviction.Reason, "from", eviction.From, "to", eviction.To, "cause", eviction.Detail)
	}
	launches := lo.KeyBy(r.disruption.Launch, func(launch plan.Launch) string { return launch.Name })
	for _, move := range r.disruption.Moves {
		reason := reasons.Of(move.Reason)
		moved := lo.SumBy(move.Place, func(place plan.Placement) int { return len(place.Pods) }) +
			lo.SumBy(move.Launches, func(name string) int { return len(launches[name].Pods) })
		if reason.Consolidates {
			saving += move.HourlySaving
		}
		nodes[[2]string{"remove", reason.Label()}] += len(move.Nodes)
		pods[[2]string{"evict", reason.Label()}] += moved
		tell("would remove nodes", "nodes", move.Nodes, "reason", move.Reason, "newNodes", len(move.Launches), "pods", moved, "hourlySaving", move.HourlySaving)
	}
	for name, reason := range disruptionLaunches(&r.disruption) {
		tellLaunch(launches[name], reason)
	}
	others := disruptionLaunches(&r.pending)
	for _, launch := range r.pending.Launch {
		if !lo.HasKey(others, launch.Name) {
			cost += launch.HourlyPrice
			tellLaunch(launch, reasonProvisioned)
		}
	}
	for _, failure := range r.pending.Unschedulable {
		pods[[2]string{"leave_pending", string(failure.Cause)}]++
		tell("would find no place for a pod", "pod", failure.Pod, "cause", failure.Reason)
	}
	for node, verdict := range r.View.drifted {
		tell("would count a node as drifted", "node", node, "reason", verdict.Reason, "cause", verdict.Message)
	}
	unready := r.View.faults()
	for class, cause := range unready {
		tell("would launch nothing from an "+r.View.State.Cloud.Class.Kind, r.View.State.Cloud.Class.Kind, class, "cause", cause)
	}
	r.told, r.nodes, r.pods = told, nodes.publish(metrics.ShadowNodes, r.nodes), pods.publish(metrics.ShadowPods, r.pods)
	metrics.ShadowDriftedNodes.WithLabelValues().Set(float64(len(r.View.drifted)))
	metrics.ShadowUnreadyClasses.WithLabelValues().Set(float64(len(unready)))
	metrics.ShadowLaunchCost.WithLabelValues().Set(cost)
	metrics.ShadowSaving.WithLabelValues().Set(saving)
}

// disruptionLaunches returns, by name, the reasons for the launches that are not for pending pods.
func disruptionLaunches(decided *plan.Plan) map[string]string {
	found := map[string]string{}
	for _, eviction := range decided.Evict {
		found[eviction.To] = reasonRebalancing
	}
	for _, move := range decided.Moves {
		for _, name := range move.Launches {
			found[name] = reasons.Of(move.Reason).Label()
		}
	}
	return lo.PickByKeys(found, lo.Map(decided.Launch, func(launch plan.Launch, _ int) string { return launch.Name }))
}
