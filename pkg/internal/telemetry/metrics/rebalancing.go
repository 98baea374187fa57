package metrics

import (
	"runtime"

	"github.com/stowage-sh/stowage/pkg/internal/kube/version"
)

// The descheduler's metrics.
var (
	PodsEvicted      = counter("descheduler_pods_evicted_total", "Evictions for the descheduler policy.", "result", "strategy", "profile", "namespace", "node")
	RebalanceSeconds = histogram("descheduler_loop_duration_seconds", "Time that a pass over the descheduler policy took.", callBuckets).WithLabelValues()
	StrategySeconds  = histogram("descheduler_strategy_duration_seconds", "Time that one strategy took in a pass.", callBuckets, "strategy", "profile")
)

// RebalanceBackOffs is Stowage's own.
var RebalanceBackOffs = counter("stowage_rebalancing_backoffs_total", "Times that rebalancing left a workload alone after a move that did not help.", "strategy")

func init() {
	gauge("descheduler_build_info", "The controller's build.", "GoVersion", "AppVersion", "DeschedulerVersion", "GitBranch", "GitSha1").
		WithLabelValues(runtime.Version(), version.Version, version.Version, "", version.Commit).Set(1)
}
