// Package options holds the controller's settings. Each is a flag and an
// environment variable of the same name, in upper case with underscores.
package options

import (
	"errors"
	"fmt"
	"math"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/repair"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/disrupt"
	"github.com/stowage-sh/stowage/pkg/internal/planner/provision"
	"github.com/stowage-sh/stowage/pkg/internal/planner/quality"
	"github.com/stowage-sh/stowage/pkg/internal/planner/rebalance"
)

// The policies that are not the default.
const (
	PreferencePolicyIgnore    = "Ignore"
	MinValuesPolicyBestEffort = "BestEffort"
)

// DefaultLease is Karpenter's, so that the two never act at once.
const DefaultLease = "karpenter-leader-election"

// Options are the settings. Register describes each.
type Options struct {
	ClusterName, ClusterEndpoint, ClusterCABundle string
	IsolatedVPC                                   bool
	VMMemoryOverheadPercent                       float64
	ReservedENIs                                  int
	InterruptionQueue                             string
	EnableZonalShift, DisableDryRun               bool

	BatchIdleDuration, BatchMaxDuration time.Duration
	PreferencePolicy, MinValuesPolicy   string
	DisableReservations                 bool

	Caps model.Caps

	MinSaving            float64
	EvictionCost         time.Duration
	ReplaceForDaemonSets bool
	DisableSurge         bool
	ExpiryGracePeriod    time.Duration
	FeatureGates         FeatureGates
	awsGates             unknownGates

	ShadowMode, PauseDisruption, DisruptAdoptedNodes bool

	NodeRepairConditions repair.Triggers

	DeschedulerPolicy    string
	DeschedulerDryRun    bool
	DeschedulingInterval time.Duration
	PrometheusURL        string

	DisableLeaderElection                       bool
	LeaderElectionName, LeaderElectionNamespace string

	BindAddress                      string
	MetricsPort, HealthProbePort     int
	EnableProfiling                  bool
	DisableClusterStateObservability bool
	KubeClientQPS, KubeClientBurst   int
	MemoryLimit                      int64

	LogLevel, LogOutputPaths, LogErrorOutputPaths string
}

// Register gives every setting its default and defines its flag.
func (o *Options) Register(flags *pflag.FlagSet) {
	flags.StringVar(&o.ClusterName, "cluster-name", "", "name of the EKS cluster (required)")
	flags.StringVar(&o.ClusterEndpoint, "cluster-endpoint", "", "URL at which nodes reach the API server; discovered if empty")
	flags.StringVar(&o.ClusterCABundle, "cluster-ca-bundle", "", "the cluster's CA certificates in base64; discovered if empty")
	flags.BoolVar(&o.IsolatedVPC, "isolated-vpc", false, "use built-in on-demand prices, as the AWS Pricing API is out of reach")
	flags.Float64Var(&o.VMMemoryOverheadPercent, "vm-memory-overhead-percent", 0.075, "share of an instance's memory that its node never sees")
	flags.IntVar(&o.ReservedENIs, "reserved-enis", 0, "network interfaces of each node that pods cannot use")
	flags.StringVar(&o.InterruptionQueue, "interruption-queue", "", "name of the SQS queue that gets EC2's interruption events")
	flags.BoolVar(&o.EnableZonalShift, "enable-zonal-shift", false, "launch and end no instance in a zone that the cluster has been shifted away from")
	flags.BoolVar(&o.DisableDryRun, "disable-dry-run", false, "validate an EC2NodeClass without dry runs of its launch")

	flags.DurationVar(&o.BatchIdleDuration, "batch-idle-duration", time.Second, "plan once no pod has become unschedulable for this long")
	flags.DurationVar(&o.BatchMaxDuration, "batch-max-duration", 10*time.Second, "plan at the latest this long after the first pod of a batch")
	flags.StringVar(&o.PreferencePolicy, "preference-policy", "Respect", "Respect or Ignore preferred affinities and ScheduleAnyway spreads")
	flags.StringVar(&o.MinValuesPolicy, "min-values-policy", "Strict", "Strict, or BestEffort to launch although a minValues cannot be met")
	flags.BoolVar(&o.DisableReservations, "disable-reservations", false, "do not keep new nodes for the pods that were planned onto them")

	flags.IntVar(&o.Caps.Nodes, "max-nodes", 0, "most nodes that all pools may have together; 0 for no cap")
	flags.Float64Var(&o.Caps.HourlyCost, "max-hourly-cost", 0, "most that the nodes of all pools may cost together, in dollars an hour; 0 for no cap")

	flags.Float64Var(&o.MinSaving, "min-saving", disrupt.DefaultMinSaving, "least that a consolidation must save, in dollars an hour")
	flags.DurationVar(&o.EvictionCost, "eviction-cost", disrupt.DefaultEvictionCost, "what an eviction is taken to cost, as a time for which an average pod runs; more means fewer moves, and 0s makes each at once")
	flags.DurationVar(&o.ExpiryGracePeriod, "expiry-grace-period", disrupt.DefaultExpiryGrace, "how long an expired node may wait for budget and room, and a drifted one for its pods to finish")
	flags.BoolVar(&o.DisableSurge, "disable-surge", false, "do not start the successor of a Deployment's last ready pod before evicting it")
	flags.BoolVar(&o.ReplaceForDaemonSets, "replace-nodes-for-daemonsets", false, "replace a node that has no room for a DaemonSet's pending pod, instead of moving some of its pods")
	o.FeatureGates = FeatureGates{ReservedCapacity: true}
	flags.Var(&o.FeatureGates, "feature-gates", "comma-separated Name=true or Name=false; unknown names are ignored")

	flags.BoolVar(&o.ShadowMode, "shadow-mode", false, "change nothing, and report in metrics and the log what would be done; for running beside Karpenter")
	flags.BoolVar(&o.PauseDisruption, "pause-disruption", false, "stop consolidation, drift, expiry, scale-down and rebalancing, and roll back the moves in flight")
	flags.BoolVar(&o.DisruptAdoptedNodes, "disrupt-adopted-nodes", false, "let consolidation, drift and rebalancing act on the nodes that Karpenter launched")

	flags.Var(&o.NodeRepairConditions, "node-repair-conditions", "more conditions for the NodeRepair gate, or other durations, as KernelDeadlock=True:10m,Ready=Unknown:1h")

	flags.StringVar(&o.DeschedulerPolicy, "descheduler-policy", "", "ConfigMap in the controller's namespace that holds a DeschedulerPolicy; nothing is rebalanced if empty")
	flags.BoolVar(&o.DeschedulerDryRun, "descheduler-dry-run", false, "report the pods that the policy would move, and move none")
	flags.DurationVar(&o.DeschedulingInterval, "descheduling-interval", 5*time.Minute, "period to which the policy's eviction caps apply")
	flags.StringVar(&o.PrometheusURL, "prometheus-url", "", "the one Prometheus URL to which a token is sent, if the policy names it too")

	flags.BoolVar(&o.DisableLeaderElection, "disable-leader-election", false, "act without holding the Lease; safe only for a single replica")
	flags.StringVar(&o.LeaderElectionName, "leader-election-name", DefaultLease, "name of the Lease")
	flags.StringVar(&o.LeaderElectionNamespace, "leader-election-namespace", "", "namespace of the Lease; the controller's own if empty")

	flags.StringVar(&o.BindAddress, "bind-address", "", "IP address for metrics and probes; every address if empty")
	flags.IntVar(&o.MetricsPort, "metrics-port", 8080, "port of /metrics")
	flags.IntVar(&o.HealthProbePort, "health-probe-port", 8081, "port of /healthz and /readyz")
	flags.BoolVar(&o.EnableProfiling, "enable-profiling", false, "serve /debug/pprof/ on the metrics port")
	flags.BoolVar(&o.DisableClusterStateObservability, "disable-cluster-state-observability", false, "leave out the metrics that have a series for each node or pod, which is done anyway above 1,000 nodes")
	flags.IntVar(&o.KubeClientQPS, "kube-client-qps", 200, "sustained requests a second to the API server, for each kind")
	flags.IntVar(&o.KubeClientBurst, "kube-client-burst", 300, "burst of requests to the API server, for each kind")
	flags.Int64Var(&o.MemoryLimit, "memory-limit", -1, "the container's memory limit in bytes, which tunes garbage collection; -1 for none")

	flags.StringVar(&o.LogLevel, "log-level", "info", "debug, info or error")
	flags.StringVar(&o.LogOutputPaths, "log-output-paths", "stdout", "comma-separated files for the log")
	flags.StringVar(&o.LogErrorOutputPaths, "log-error-output-paths", "stderr", "comma-separated files for the logger's own errors")

	o.registerInert(flags)
}

// ApplyEnvironment sets each flag that was not given from its variable. An empty
// variable counts as unset.
func ApplyEnvironment(flags *pflag.FlagSet, getenv func(string) string) error {
	var errs []error
	flags.VisitAll(func(f *pflag.Flag) {
		value := getenv(variable(f.Name))
		if value == "" || f.Changed {
			return
		}
		if err := f.Value.Set(value); err != nil && f.DefValue == "" {
			errs = append(errs, fmt.Errorf("%s is not valid: %w", variable(f.Name), err))
		} else if err != nil {
			errs = append(errs, fmt.Errorf("%s is %q, which is not valid; write a value like the default, %s", variable(f.Name), value, f.DefValue))
		}
	})
	return errors.Join(errs...)
}

// Validate names every setting that is wrong, with what it must be.
func (o *Options) Validate() error {
	var errs []error
	require := func(ok bool, name, rule string) {
		if !ok {
			errs = append(errs, fmt.Errorf("--%s (%s) must be %s", name, variable(name), rule))
		}
	}
	oneOf := func(value, name string, allowed ...string) {
		require(slices.Contains(allowed, value), name, fmt.Sprintf("one of %s, not %q", strings.Join(allowed, ", "), value))
	}
	endpoint, err := url.Parse(o.ClusterEndpoint)
	require(o.ClusterName != "", "cluster-name", "set to the name of the EKS cluster")
	require(o.ClusterEndpoint == "" || err == nil && endpoint.IsAbs() && endpoint.Hostname() != "", "cluster-endpoint", "a URL that starts with https://")
	require(o.VMMemoryOverheadPercent >= 0 && o.VMMemoryOverheadPercent < 1, "vm-memory-overhead-percent", "a fraction from 0 to below 1, such as 0.075")
	require(o.ReservedENIs >= 0, "reserved-enis", "0 or more")
	require(o.BatchIdleDuration >= 0, "batch-idle-duration", "0s or more")
	require(o.BatchMaxDuration >= 0, "batch-max-duration", "0s or more")
	oneOf(o.PreferencePolicy, "preference-policy", "Respect", PreferencePolicyIgnore)
	oneOf(o.MinValuesPolicy, "min-values-policy", "Strict", MinValuesPolicyBestEffort)
	require(o.Caps.Nodes >= 0, "max-nodes", "0 for no cap, or more")
	require(o.Caps.HourlyCost >= 0 && !math.IsInf(o.Caps.HourlyCost, 1), "max-hourly-cost", "0 for no cap, or more dollars an hour")
	require(o.MinSaving >= 0 && !math.IsInf(o.MinSaving, 1), "min-saving", "0 or more dollars an hour, such as 0.01")
	require(o.EvictionCost >= 0, "eviction-cost", "0s or more")
	require(o.ExpiryGracePeriod >= 0, "expiry-grace-period", "0s or more")
	require(o.DeschedulerPolicy == "" || len(validation.IsDNS1123Subdomain(o.DeschedulerPolicy)) == 0, "descheduler-policy", "the name of a ConfigMap, not a path")
	require(o.DeschedulingInterval > 0, "descheduling-interval", "more than 0s, such as 5m")
	prometheus, err := url.Parse(o.PrometheusURL)
	require(o.PrometheusURL == "" || err == nil && prometheus.IsAbs() && prometheus.Hostname() != "", "prometheus-url", "the URL that the policy's metricsProviders give")
	require(o.BindAddress == "" || net.ParseIP(o.BindAddress) != nil, "bind-address", "an IP address without a port")
	require(o.MetricsPort >= 0 && o.MetricsPort <= 65535, "metrics-port", "from 0 to 65535")
	require(o.HealthProbePort >= 0 && o.HealthProbePort <= 65535, "health-probe-port", "from 0 to 65535")
	require(o.KubeClientQPS > 0, "kube-client-qps", "1 or more")
	require(o.KubeClientBurst > 0, "kube-client-burst", "1 or more")
	oneOf(o.LogLevel, "log-level", "debug", "info", "error")
	return errors.Join(errs...)
}

// Disruption returns the settings that the planners take.
func (o *Options) Disruption() disrupt.Options {
	var faults []quality.Condition
	for _, added := range o.NodeRepairConditions.Added() {
		faults = append(faults, quality.Condition{Type: added.Type, Status: added.Status})
	}
	return disrupt.Options{
		Options: provision.Options{
			IgnorePreferences:   o.PreferencePolicy == PreferencePolicyIgnore,
			BestEffortMinValues: o.MinValuesPolicy == MinValuesPolicyBestEffort,
			Caps:                o.Caps,
			RolloutWait:         o.patience(24, 2*time.Minute),
		},
		MinSaving:            o.MinSaving,
		EvictionCost:         o.EvictionCost,
		NoSurge:              o.DisableSurge,
		SpotToSpot:           o.FeatureGates.SpotToSpotConsolidation,
		ExpiryGrace:          o.ExpiryGracePeriod,
		ClaimsOnly:           true,
		ReplaceForDaemonSets: o.ReplaceForDaemonSets,
		Rebalancing:          rebalance.Options{Conditions: faults},
	}
}

// Rest is the least time between two rounds of disruption while no node waits to go.
func (o *Options) Rest() time.Duration { return o.patience(64, time.Minute) }

// SearchGap is the least time between two searches for nodes to consolidate.
func (o *Options) SearchGap() time.Duration { return o.patience(16, 10*time.Minute) }

// patience scales a wait with the one setting that trades money against calm.
func (o *Options) patience(divisor, longest time.Duration) time.Duration {
	return min(o.EvictionCost/divisor, longest)
}

// PatchesPods reports whether the chart grants the right to patch pods.
func (o *Options) PatchesPods() bool { return !o.DisableReservations || !o.DisableSurge }

func variable(flagName string) string {
	return strings.ToUpper(strings.ReplaceAll(flagName, "-", "_"))
}
