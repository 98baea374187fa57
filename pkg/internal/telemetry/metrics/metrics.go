// Package metrics defines the controller's Prometheus metrics. Those that
// Karpenter has keep its names and labels, so that dashboards carry over.
package metrics

import (
	"runtime"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/util/uuid"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/stowage-sh/stowage/pkg/internal/kube/version"
)

var (
	factory = promauto.With(ctrlmetrics.Registry)

	callBuckets = []float64{.005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60}
	waitBuckets = prometheus.ExponentialBuckets(1, 2, 13)
	quantiles   = map[float64]float64{0: .05, .5: .05, .9: .01, .99: .001, 1: .001}
)

// Karpenter's metrics.
var (
	ClaimsCreated    = counter("karpenter_nodeclaims_created_total", "NodeClaims created.", "reason", "nodepool", "min_values_relaxed")
	ClaimsTerminated = counter("karpenter_nodeclaims_terminated_total", "NodeClaims whose termination is complete.", "nodepool", "capacity_type", "zone")
	ClaimsDisrupted  = counter("karpenter_nodeclaims_disrupted_total", "NodeClaims that the controller chose to delete.", "reason", "nodepool", "capacity_type")
	NodesCreated     = counter("karpenter_nodes_created_total", "Nodes registered.", "nodepool", "zone")
	NodesTerminated  = counter("karpenter_nodes_terminated_total", "Nodes whose termination is complete.", "nodepool", "zone")
	CloudErrors      = counter("karpenter_cloudprovider_errors_total", "Failed calls to the cloud provider.", "controller", "method", "provider", "error")

	ClaimTerminationSeconds    = histogram("karpenter_nodeclaims_termination_duration_seconds", "Time from a NodeClaim's deletion to its end.", waitBuckets, "nodepool")
	InstanceTerminationSeconds = histogram("karpenter_nodeclaims_instance_termination_duration_seconds", "Time that an instance took to end.", waitBuckets, "nodepool")
	SchedulingSeconds          = histogram("karpenter_scheduler_scheduling_duration_seconds", "Time that a plan took.", callBuckets, "controller")
	CloudSeconds               = histogram("karpenter_cloudprovider_duration_seconds", "Time that a call to the cloud provider took.", callBuckets, "controller", "method", "provider")

	NodeTerminationSeconds = summary("karpenter_nodes_termination_duration_seconds", "Time from a Node's deletion to its end.", "nodepool")
	PodStartupSeconds      = summary("karpenter_pods_startup_duration_seconds", "Time from a pod's creation until it runs.")

	DisruptionDecisions   = counter("karpenter_voluntary_disruption_decisions_total", "Moves begun.", "decision", "reason", "consolidation_type")
	DisruptionFailures    = counter("karpenter_voluntary_disruption_queue_failures_total", "Moves rolled back.", "decision", "reason", "consolidation_type")
	ConsolidationTimeouts = counter("karpenter_voluntary_disruption_consolidation_timeouts_total", "Rounds whose planning ran out of time.", "consolidation_type")
	DisruptionSeconds     = histogram("karpenter_voluntary_disruption_decision_evaluation_duration_seconds", "Time that planning a round took.", callBuckets, "reason", "consolidation_type")
	EligibleNodes         = gauge("karpenter_voluntary_disruption_eligible_nodes", "Nodes that the last round was free to move, budgets aside.", "reason")

	UnschedulablePods = gauge("karpenter_scheduler_unschedulable_pods_count", "Pods for which the last plan found no place.", "controller")
	// QueueDepth has one ID for the whole process, as one for each plan would make a series of each.
	QueueDepth = gauge("karpenter_scheduler_queue_depth", "Unschedulable pods that the plan in progress considers.", "controller", "scheduling_id").
			MustCurryWith(prometheus.Labels{"scheduling_id": string(uuid.NewUUID())})
)

// Stowage's own metrics.
var (
	ReservationsEnded  = counter("stowage_reservations_ended_total", "Reservations that ended.", "outcome")
	TolerationsPatched = counter("stowage_toleration_patches_total", "Attempts to add reservation tolerations to a pod.", "result")
	PodsBound          = counter("stowage_planned_pods_bound_total", "Planned pods that were bound, to their planned node or another.", "node")
	InstancesCollected = counter("stowage_instances_garbage_collected_total", "Instances that were ended because no NodeClaim had them.").WithLabelValues()
	EventsDropped      = counter("stowage_events_dropped_total", "Events that could not be written.").WithLabelValues()
	Moves              = counter("stowage_moves_total", "Moves that ended.", "reason", "outcome")
	BlockedNodes       = gauge("stowage_blocked_nodes", "Nodes that the last round left in place.", "nodepool", "cause")
	UnrepairedNodes    = gauge("stowage_unrepaired_nodes", "Nodes that are due for repair and are left in place.", "nodepool", "cause")
	StarvedPods        = gauge("stowage_starved_daemonset_pods", "DaemonSet pods that wait for a node that has no room for them.")
	ReservedNodes      = gauge("stowage_reserved_nodes", "Nodes that are reserved now.").WithLabelValues()
)

func init() {
	gauge("karpenter_build_info", "The controller's build.", "version", "goversion", "goarch", "commit").
		WithLabelValues(version.Version, runtime.Version(), runtime.GOARCH, version.Commit).Set(1)
}

// Seconds returns the time from start to end, which clocks that disagree must
// not make negative.
func Seconds(start, end time.Time) float64 { return max(0, end.Sub(start).Seconds()) }

func counter(name, help string, labels ...string) *prometheus.CounterVec {
	return factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
}

func gauge(name, help string, labels ...string) *prometheus.GaugeVec {
	return factory.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, labels)
}

func histogram(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
	return factory.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, labels)
}

func summary(name, help string, labels ...string) *prometheus.SummaryVec {
	return factory.NewSummaryVec(prometheus.SummaryOpts{Name: name, Help: help, Objectives: quantiles}, labels)
}
