package rebalance

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-sh/stowage/pkg/internal/descheduler"
	"github.com/stowage-sh/stowage/pkg/internal/kube/resources"
	"github.com/stowage-sh/stowage/pkg/internal/model"
)

// meter gives nodes' utilisation under one rule, in percent of allocatable.
type meter struct {
	*descheduler.Utilization
	usage  descheduler.Usage
	schema resources.Schema
	names  []corev1.ResourceName
	// nodes holds those whose utilisation is known.
	nodes     []*model.Node
	low, high map[corev1.ResourceName]float64
	// shifted holds what moves have added to the nodes' measurements.
	shifted map[reading]float64
}

type reading struct {
	node *model.Node
	name corev1.ResourceName
}

func newMeter(settings *descheduler.Utilization, usage descheduler.Usage, schema resources.Schema, nodes []*model.Node) *meter {
	m := &meter{
		Utilization: settings, usage: usage, schema: schema, names: slices.Sorted(maps.Keys(settings.Thresholds)),
		low: maps.Clone(settings.Thresholds), high: maps.Clone(settings.Targets), shifted: map[reading]float64{},
	}
	m.nodes = lo.Filter(nodes, func(node *model.Node, _ int) bool {
		return settings.Source == descheduler.Requests || lo.HasKey(usage.Queries[settings.Query], node.Name) ||
			settings.Source == descheduler.KubernetesMetrics && lo.HasKey(usage.Nodes, node.Name)
	})
	if settings.Deviation {
		for _, name := range m.names {
			mean := lo.MeanBy(m.nodes, func(node *model.Node) float64 { return m.load(node, name) })
			m.low[name], m.high[name] = max(0, mean-m.low[name]), min(100, mean+m.high[name])
		}
	}
	return m
}

func (m *meter) measured(name corev1.ResourceName) bool {
	return m.Source == descheduler.PrometheusMetrics || m.Source == descheduler.KubernetesMetrics && (name == corev1.ResourceCPU || name == corev1.ResourceMemory)
}

func (m *meter) percent(amount int64, node *model.Node, name corev1.ResourceName) float64 {
	at := slices.Index(m.schema, name)
	if at < 0 || node.Allocatable[at] <= 0 {
		return 0
	}
	return 100 * float64(amount) / float64(node.Allocatable[at])
}

func (m *meter) requested(pod *model.Pod, name corev1.ResourceName) int64 {
	if at := slices.Index(m.schema, name); at >= 0 {
		return pod.Class.Requests[at]
	}
	return 0
}

func (m *meter) load(node *model.Node, name corev1.ResourceName) float64 {
	switch shifted := m.shifted[reading{node, name}]; {
	case m.Source == descheduler.PrometheusMetrics:
		return 100*m.usage.Queries[m.Query][node.Name] + shifted
	case m.measured(name):
		return m.percent(resources.Amount(name, m.usage.Nodes[node.Name][name]), node, name) + shifted
	}
	// A terminating pod has been dealt with, and must not cause another eviction.
	return m.percent(lo.SumBy(node.Pods, func(pod *model.Pod) int64 {
		return lo.Ternary(pod.Object != nil && pod.Object.DeletionTimestamp != nil, 0, m.requested(pod, name))
	}), node, name)
}

// share is what a pod adds to a node's load. Prometheus says nothing of pods, so
// there it is the least that is more than nothing.
func (m *meter) share(pod *model.Pod, node *model.Node, name corev1.ResourceName) float64 {
	switch {
	case m.Source == descheduler.PrometheusMetrics:
		return math.SmallestNonzeroFloat64
	case m.measured(name):
		return m.percent(resources.Amount(name, m.usage.Pods[pod.Name][name]), node, name)
	}
	return m.percent(m.requested(pod, name), node, name)
}

// moved notes that a pod has left a node for the one that it is bound to.
func (m *meter) moved(pod *model.Pod, from *model.Node) {
	for _, name := range m.names {
		m.shifted[reading{from, name}] -= m.share(pod, from, name)
		m.shifted[reading{pod.Node, name}] += m.share(pod, pod.Node, name)
		if m.Source == descheduler.PrometheusMetrics {
			// Until the next measurement, the node may be full.
			m.shifted[reading{pod.Node, name}] = math.Inf(1)
		}
	}
}

func (m *meter) under(node *model.Node) bool {
	return lo.EveryBy(m.names, func(name corev1.ResourceName) bool { return m.load(node, name) <= m.low[name] })
}

// excess returns a resource of which a node is above its target, or "".
func (m *meter) excess(node *model.Node) corev1.ResourceName {
	return lo.FindOrElse(m.names, "", func(name corev1.ResourceName) bool { return m.load(node, name) > m.high[name] })
}

// relieves reports whether a pod uses something that its node is above target for.
// A pod without a measurement relieves nothing.
func (m *meter) relieves(pod *model.Pod, node *model.Node) bool {
	return (m.Source != descheduler.KubernetesMetrics || lo.HasKey(m.usage.Pods, pod.Name)) &&
		slices.ContainsFunc(m.names, func(name corev1.ResourceName) bool {
			return m.load(node, name) > m.high[name] && m.share(pod, node, name) > 0
		})
}

// holds reports whether a node would be within its targets with one pod more.
func (m *meter) holds(pod *model.Pod, node *model.Node) bool {
	return lo.EveryBy(m.names, func(name corev1.ResourceName) bool {
		return m.load(node, name)+m.share(pod, node, name) <= m.high[name]
	})
}

// requests reports whether a pod asks for one of the rule's resources.
func (m *meter) requests(pod *model.Pod) bool {
	return slices.ContainsFunc(m.names, func(name corev1.ResourceName) bool { return m.requested(pod, name) > 0 })
}

func (m *meter) emptiestFirst(nodes []*model.Node) []*model.Node {
	total := lo.SliceToMap(nodes, func(node *model.Node) (*model.Node, float64) {
		return node, lo.SumBy(m.names, func(name corev1.ResourceName) float64 { return m.load(node, name) })
	})
	slices.SortStableFunc(nodes, func(a, b *model.Node) int { return cmp.Compare(total[a], total[b]) })
	return nodes
}
