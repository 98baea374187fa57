package shadow

import (
	"context"
	"fmt"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/samber/lo"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/drift"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/metrics"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// The reasons for a launch that replaces no node.
const (
	reasonProvisioned = "provisioned"
	reasonRebalancing = "rebalancing"
)

// findings are the result of a round.
type findings struct {
	*plan.Plan
	// drifted is by node, and unready holds the faults of classes.
	drifted map[string]drift.Verdict
	unready map[string]string
}

// reporter logs each finding once while it lasts, and keeps the gauges current.
type reporter struct {
	told        map[string]int
	nodes, pods tally
}

// tally counts by action and reason.
type tally map[[2]string]int

// publish sets a gauge. A series that earlier had is kept, at 0.
func (t tally) publish(gauge *prometheus.GaugeVec, earlier tally) tally {
	for labels := range lo.Assign(earlier, t) {
		gauge.WithLabelValues(labels[:]...).Set(float64(t[labels]))
	}
	return t
}

func (r *reporter) report(ctx context.Context, found findings) {
	told, nodes, pods := map[string]int{}, tally{{"launch", reasonProvisioned}: 0}, tally{}
	// Two launches can read alike, so findings are counted and not just noted.
	tell := func(message string, values ...any) {
		key := fmt.Sprint(message, values)
		if told[key]++; told[key] > r.told[key] {
			log.FromContext(ctx).Info(message, values...)
		}
	}
	reasons, saving, cost := map[string]string{}, 0.0, 0.0
	for _, eviction := range found.Evict {
		reasons[eviction.To] = reasonRebalancing
		pods[[2]string{"evict", eviction.Reason}]++
		tell("would evict a pod", "pod", eviction.Pod, "strategy", eviction.Reason, "from", eviction.From, "to", eviction.To, "cause", eviction.Detail)
	}
	launches := lo.KeyBy(found.Launch, func(launch plan.Launch) string { return launch.Name })
	for _, move := range found.Moves {
		reason := strings.ToLower(move.Reason)
		moved := lo.SumBy(move.Place, func(place plan.Placement) int { return len(place.Pods) })
		for _, name := range move.Launches {
			reasons[name], moved = reason, moved+len(launches[name].Pods)
		}
		if move.Reason == plan.ReasonEmpty || move.Reason == plan.ReasonUnderutilized {
			saving += move.HourlySaving
		}
		nodes[[2]string{"remove", reason}] += len(move.Nodes)
		pods[[2]string{"evict", reason}] += moved
		tell("would remove nodes", "nodes", move.Nodes, "reason", move.Reason, "newNodes", len(move.Launches), "pods", moved, "hourlySaving", move.HourlySaving)
	}
	for _, launch := range found.Launch {
		reason := lo.ValueOr(reasons, launch.Name, reasonProvisioned)
		if nodes[[2]string{"launch", reason}]++; reason == reasonProvisioned {
			cost += launch.HourlyPrice
		}
		tell("would launch a node", "reason", reason, "NodePool", launch.NodePool, "instanceType", launch.InstanceType,
			"zone", launch.Zone, "capacityType", launch.CapacityType, "hourlyPrice", launch.HourlyPrice, "pods", len(launch.Pods))
	}
	for _, failure := range found.Unschedulable {
		pods[[2]string{"leave_pending", string(failure.Cause)}]++
		tell("would find no place for a pod", "pod", failure.Pod, "cause", failure.Reason)
	}
	for node, verdict := range found.drifted {
		tell("would count a node as drifted", "node", node, "reason", verdict.Reason, "cause", verdict.Message)
	}
	for class, cause := range found.unready {
		tell("would launch nothing from an EC2NodeClass", "EC2NodeClass", class, "cause", cause)
	}
	for _, warning := range found.Warnings {
		tell("plan warning", "warning", warning)
	}
	r.told, r.nodes, r.pods = told, nodes.publish(metrics.ShadowNodes, r.nodes), pods.publish(metrics.ShadowPods, r.pods)
	metrics.ShadowDriftedNodes.WithLabelValues().Set(float64(len(found.drifted)))
	metrics.ShadowUnreadyClasses.WithLabelValues().Set(float64(len(found.unready)))
	metrics.ShadowLaunchCost.WithLabelValues().Set(cost)
	metrics.ShadowSaving.WithLabelValues().Set(saving)
}
