// Package descheduler reads a DeschedulerPolicy, and says which pods its rules apply to.
// Where those pods should go is the rebalancing planner's business.
package descheduler

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Policy is a valid DeschedulerPolicy of either version, with defaults applied. It
// is never changed once built.
type Policy struct {
	// Nodes selects the nodes to work on. It is never nil.
	Nodes labels.Selector
	// The caps apply to one pass. Nil is no cap.
	MaxPerNode, MaxPerNamespace, MaxTotal *int
	// GracePeriodSeconds overrides an evicted pod's own.
	GracePeriodSeconds *int64
	// ReportFailures asks for an event when an eviction is refused.
	ReportFailures bool
	Prometheus     *Prometheus
	// Rules holds every profile's deschedule plugins, then their balance plugins.
	Rules []*Rule
}

// Prometheus is a server that reports the nodes' utilisation.
type Prometheus struct {
	URL string
	// The Secret is unset if the controller's own token is to be used.
	SecretNamespace, SecretName string
}

// Strategy is the name of a plugin.
type Strategy string

// The strategies that look for a better place for a pod.
const (
	NodeTaints      Strategy = "RemovePodsViolatingNodeTaints"
	NodeAffinity    Strategy = "RemovePodsViolatingNodeAffinity"
	PodAntiAffinity Strategy = "RemovePodsViolatingInterPodAntiAffinity"
	TopologySpread  Strategy = "RemovePodsViolatingTopologySpreadConstraint"
	Duplicates      Strategy = "RemoveDuplicates"
	LowUtilization  Strategy = "LowNodeUtilization"
	HighUtilization Strategy = "HighNodeUtilization"
)

// The strategies that restart or clean up a pod.
const (
	TooManyRestarts Strategy = "RemovePodsHavingTooManyRestarts"
	FailedPods      Strategy = "RemoveFailedPods"
	PodLifeTime     Strategy = "PodLifeTime"
)

// CleansUp reports whether the strategy restarts or removes pods.
func (s Strategy) CleansUp() bool { return s == TooManyRestarts || s == FailedPods || s == PodLifeTime }

// Rule is one enabled plugin of one profile.
type Rule struct {
	Profile  string
	Strategy Strategy
	Evictor  *Evictor

	// RequiredAffinity and PreferredAffinity are NodeAffinity's.
	RequiredAffinity, PreferredAffinity bool
	// HardSpreads and SoftSpreads are TopologySpread's.
	HardSpreads, SoftSpreads bool
	// Utilization is set for LowUtilization and HighUtilization.
	Utilization *Utilization

	scope  scope
	taints taintFilter
	// selection is set for the strategies that restart or clean up a pod.
	selection selection
}

// Source is what utilisation is measured by.
type Source string

// The sources of utilisation.
const (
	Requests          Source = "Requests"
	KubernetesMetrics Source = "KubernetesMetrics"
	PrometheusMetrics Source = "Prometheus"
)

// MetricResource is the one resource of utilisation by Prometheus.
const MetricResource corev1.ResourceName = "MetricResource"

// Utilization holds the arguments of the two utilisation strategies.
type Utilization struct {
	// Thresholds and Targets are percentages of allocatable. HighUtilization has
	// no Targets.
	Thresholds, Targets map[corev1.ResourceName]float64
	// Deviation makes them offsets below and above the mean.
	Deviation bool
	// MinNodes is the number of underused nodes that must be exceeded.
	MinNodes int
	// MaxPerNode is nil for no cap. Under Prometheus its default is 1.
	MaxPerNode *int
	// OnlyThresholding keeps to pods that request a resource in Thresholds.
	OnlyThresholding bool
	Source           Source
	// Query is set if the source is Prometheus.
	Query string
}

// Usage is what was measured. A node or pod without a fresh measurement is absent.
type Usage struct {
	// Nodes and Pods ("namespace/name") hold metrics-server's CPU and memory.
	Nodes, Pods map[string]corev1.ResourceList
	// Queries holds, by query and node, Prometheus's answer from 0 to 1.
	Queries map[string]map[string]float64
}

// Evictor holds a profile's DefaultEvictor arguments.
type Evictor struct {
	// NodeFit asks that a pod fit another node, among those that FitNodes selects.
	NodeFit  bool
	FitNodes labels.Selector

	// switched holds the protections that are not in their default state.
	switched       map[protection]bool
	storageClasses []string
	// A nil priority or selector keeps no pod.
	priority         *int32
	pods, namespaces labels.Selector
	minReplicas      int
	minAge           time.Duration
	mustNotEvict     bool
}

// Queries returns the distinct Prometheus queries of the rules, sorted.
func (p *Policy) Queries() []string {
	var queries []string
	for _, rule := range p.Rules {
		if rule.measuredBy(PrometheusMetrics) {
			queries = append(queries, rule.Utilization.Query)
		}
	}
	slices.Sort(queries)
	return slices.Compact(queries)
}

// NeedsMetricsServer reports whether a rule reads metrics-server.
func (p *Policy) NeedsMetricsServer() bool {
	return slices.ContainsFunc(p.Rules, func(rule *Rule) bool { return rule.measuredBy(KubernetesMetrics) })
}

func (r *Rule) measuredBy(source Source) bool {
	return r.Utilization != nil && r.Utilization.Source == source
}
