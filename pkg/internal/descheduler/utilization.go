package descheduler

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-sh/stowage/pkg/internal/kube/strict"
)

type percentages = map[corev1.ResourceName]float64

type thresholdArgs struct {
	Thresholds percentages `json:"thresholds"`
	Targets    percentages `json:"targetThresholds"`
	Deviation  bool        `json:"useDeviationThresholds"`
	MinNodes   int         `json:"numberOfNodes"`
}

type lowArgs struct {
	metav1.TypeMeta `json:",inline"`
	thresholdArgs   `json:",inline"`

	Namespaces nameFilter `json:"evictableNamespaces"`
	Limits     struct {
		Node *int `json:"node"`
	} `json:"evictionLimits"`
	Metrics struct {
		MetricsServer bool   `json:"metricsServer"`
		Source        Source `json:"source"`
		Prometheus    struct {
			Query string `json:"query"`
		} `json:"prometheus"`
	} `json:"metricsUtilization"`
}

func (a *lowArgs) apply(r *reader, rule *Rule, path string) {
	rule.scope.namespaces = r.excludeOnly(a.Namespaces, path+".evictableNamespaces")
	u := r.utilization(LowUtilization, a.thresholdArgs, path)
	u.MaxPerNode = count(r, path+".evictionLimits.node", a.Limits.Node)
	at := path + ".metricsUtilization"
	switch {
	case a.Metrics.Source != "":
		strict.OneOf(&r.Checker, at+".source", a.Metrics.Source, KubernetesMetrics, PrometheusMetrics)
		r.Require(!a.Metrics.MetricsServer, "%s has both source and metricsServer; remove metricsServer", at)
		u.Source = a.Metrics.Source
	case a.Metrics.MetricsServer:
		u.Source = KubernetesMetrics
	}
	r.Require(u.Source == Requests || slices.Contains(r.providers, u.Source), "%s needs a provider; add {source: %s} to metricsProviders", at, u.Source)
	u.Query = strings.TrimSpace(a.Metrics.Prometheus.Query)
	if u.Source == PrometheusMetrics {
		r.Require(u.Query != "", "%s.prometheus.query is missing; write one that yields 0 to 1 for each node", at)
		u.MaxPerNode = cmp.Or(u.MaxPerNode, new(1))
	} else {
		r.Require(u.Query == "", "%s.prometheus needs source: Prometheus beside it", at)
	}
	r.sourceResources(u, path)
	rule.Utilization = u
}

type highArgs struct {
	metav1.TypeMeta `json:",inline"`

	Thresholds percentages `json:"thresholds"`
	MinNodes   int         `json:"numberOfNodes"`
	Namespaces nameFilter  `json:"evictableNamespaces"`
	Modes      []string    `json:"evictionModes"`
}

func (a *highArgs) apply(r *reader, rule *Rule, path string) {
	rule.scope.namespaces = r.excludeOnly(a.Namespaces, path+".evictableNamespaces")
	allOf(r, path+".evictionModes", a.Modes, "OnlyThresholdingResources")
	rule.Utilization = r.utilization(HighUtilization, thresholdArgs{Thresholds: a.Thresholds, MinNodes: a.MinNodes}, path)
	rule.Utilization.OnlyThresholding = len(a.Modes) > 0
	r.sourceResources(rule.Utilization, path)
}

func (r *reader) excludeOnly(f nameFilter, path string) nameFilter {
	r.Require(len(f.Include) == 0, "%s.include does not apply to this strategy; use exclude", path)
	return f
}

func (r *reader) utilization(strategy Strategy, a thresholdArgs, path string) *Utilization {
	u := &Utilization{Thresholds: a.Thresholds, MinNodes: *count(r, path+".numberOfNodes", &a.MinNodes), Source: Requests}
	r.percentages(a.Thresholds, path+".thresholds")
	if strategy == HighUtilization {
		if len(a.Targets) > 0 || a.Deviation {
			r.warn("%s: targetThresholds and useDeviationThresholds have no effect on this strategy; remove them", path)
		}
		return u
	}
	u.Targets, u.Deviation = a.Targets, a.Deviation
	r.percentages(a.Targets, path+".targetThresholds")
	names := slices.Sorted(maps.Keys(a.Thresholds))
	r.Require(slices.Equal(names, slices.Sorted(maps.Keys(a.Targets))), "%s.targetThresholds must name the same resources as thresholds", path)
	for _, name := range names {
		r.Require(a.Deviation || a.Thresholds[name] <= a.Targets[name], "%s.thresholds.%s is above its target; lower it to %v or less", path, name, a.Targets[name])
	}
	return u
}

func (r *reader) percentages(values percentages, path string) {
	r.Require(len(values) > 0, "%s is missing; give percentages such as {cpu: 20}", path)
	for _, name := range slices.Sorted(maps.Keys(values)) {
		r.Require(values[name] >= 0 && values[name] <= 100, "%s.%s is %v, but must be from 0 to 100", path, name, values[name])
	}
}

// sourceResources checks that the source measures the resources that have thresholds.
func (r *reader) sourceResources(u *Utilization, path string) {
	for _, name := range slices.Sorted(maps.Keys(u.Thresholds)) {
		switch at := "a key of " + path + ".thresholds"; u.Source {
		case PrometheusMetrics:
			strict.OneOf(&r.Checker, at, name, MetricResource)
		case KubernetesMetrics:
			strict.OneOf(&r.Checker, at, name, corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourcePods)
		case Requests:
			r.Require(name != MetricResource, "%s.thresholds.%s needs Prometheus as the source; name a resource such as cpu", path, name)
		}
	}
}
