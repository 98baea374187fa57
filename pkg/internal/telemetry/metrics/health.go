package metrics

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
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

var caches struct {
	sync.Mutex
	synced func() bool
	since  time.Time
}

// FollowCaches has the metrics of the cluster's state follow caches that are about to fill.
func FollowCaches(synced func() bool) {
	caches.Lock()
	defer caches.Unlock()
	caches.synced, caches.since = synced, time.Now()
}

func cacheState() (synced, unsyncedSeconds float64) {
	caches.Lock()
	defer caches.Unlock()
	switch {
	case caches.synced == nil:
		return 0, 0
	case caches.synced():
		return 1, 0
	}
	return 0, time.Since(caches.since).Seconds()
}

func init() {
	// An increase from a series that did not exist would not show.
	Launches.WithLabelValues("success")
	Launches.WithLabelValues("failure")
	factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "karpenter_cluster_state_synced", Help: "1 once the controller's caches hold the cluster."},
		func() float64 { synced, _ := cacheState(); return synced })
	factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "karpenter_cluster_state_unsynced_time_seconds", Help: "Time for which the caches have been filling, or 0."},
		func() float64 { _, seconds := cacheState(); return seconds })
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
