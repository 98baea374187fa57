package metrics

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/samber/lo"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
)

// What alerts are built on.
var (
	LoopSuccess      = gauge("stowage_loop_last_success_timestamp_seconds", "When a loop last finished a pass without an error, or else when it started.", "loop")
	Launches         = counter("stowage_launches_total", "Attempts to launch an instance.", "result")
	DisruptionPaused = gauge("stowage_disruption_paused", "1 while all voluntary disruption is paused.")
)

// The values of LoopSuccess's label.
const (
	LoopProvisioning = "provisioning"
	LoopDisruption   = "disruption"
)

// FollowCaches has the metrics of the cluster's state follow caches that are about to
// fill, in place of any earlier ones.
func FollowCaches(synced func() bool) {
	since := time.Now()
	gaugeFunc := func(name, help string, value func() float64) {
		gauge := prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, value)
		ctrlmetrics.Registry.Unregister(gauge)
		ctrlmetrics.Registry.MustRegister(gauge)
	}
	gaugeFunc("karpenter_cluster_state_synced", "1 once the controller's caches hold the cluster.",
		func() float64 { return lo.Ternary(synced(), 1.0, 0) })
	gaugeFunc("karpenter_cluster_state_unsynced_time_seconds", "Time for which the caches have been filling, or 0.",
		func() float64 { return lo.Ternary(synced(), 0, time.Since(since).Seconds()) })
}

func init() {
	// An increase from a series that did not exist would not show.
	Launches.WithLabelValues("success")
	Launches.WithLabelValues("failure")
}

// Kind holds Karpenter's metrics of the conditions and deletions of one kind's objects.
type Kind struct {
	Transitions        *prometheus.CounterVec
	TransitionSeconds  *prometheus.HistogramVec
	TerminationSeconds prometheus.Observer
}

// kinds holds, by name, a func() Kind that registers a kind's metrics only once.
var kinds sync.Map

// OfKind returns the metrics of the kind with this name in lower case.
func OfKind(name string) Kind {
	prefix := "operator_" + name
	stored, _ := kinds.LoadOrStore(name, sync.OnceValue(func() Kind {
		return Kind{
			counter(prefix+"_status_condition_transitions_total", "Times that a condition took a status.", "type", "status", "reason"),
			histogram(prefix+"_status_condition_transition_seconds", "Time that a condition had a status before it changed.", waitBuckets, "type", "status"),
			histogram(prefix+"_termination_duration_seconds", "Time from an object's deletion to its end.", waitBuckets).WithLabelValues(),
		}
	}))
	get, _ := stored.(func() Kind)
	return get()
}
