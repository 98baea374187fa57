package executor

import (
	"maps"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-sh/stowage/pkg/internal/descheduler"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/metrics"
)

// memory keeps rebalancing from repeating what did not work. The zero value is ready to use.
type memory struct {
	// rests holds pods whose eviction was refused, and causes whose move failed.
	rests Rests
	// lineages holds the pods that succeeded an evicted one.
	lineages map[types.UID]lineage
}

// cause is what one strategy wants for one owner's pods.
type cause struct {
	owner    types.UID
	strategy descheduler.Strategy
}

func (c cause) key() string { return string(c.owner) + "/" + string(c.strategy) }

// lineage counts the evictions in a row that led to a pod. It stops a loop whatever
// drives it, such as a fault that every new node develops.
type lineage struct {
	evictions int
	since     time.Time
}

// until returns the end of the pod's rest. A second move needs none: a node may fail
// just after a pod has arrived.
func (l lineage) until() time.Time {
	const longestDoubling = 10
	if l.evictions < 2 {
		return l.since
	}
	return l.since.Add(min(firstRest<<min(l.evictions-2, longestDoubling), longestRest))
}

func (m *memory) refused(pod *corev1.Pod, now time.Time) {
	m.rests.Add(string(pod.UID), "refused", now)
}

func (m *memory) failed(c cause, now time.Time) {
	m.rests.Add(c.key(), "did not help", now)
	metrics.RebalanceBackOffs.WithLabelValues(string(c.strategy)).Inc()
}

func (m *memory) moved(evicted, successors []*corev1.Pod, now time.Time) {
	if m.lineages == nil {
		m.lineages = map[types.UID]lineage{}
	}
	maps.DeleteFunc(m.lineages, func(_ types.UID, l lineage) bool { return now.Sub(l.until()) > restMemory })
	longest := lo.Max(lo.Map(evicted, func(pod *corev1.Pod, _ int) int { return m.lineages[pod.UID].evictions }))
	for _, pod := range successors {
		m.lineages[pod.UID] = lineage{longest + 1, now}
	}
}

func (m *memory) resting(pod *corev1.Pod, strategy descheduler.Strategy, now time.Time) bool {
	if m.rests.Cause(string(pod.UID), now) != "" {
		return true
	}
	return !strategy.CleansUp() && (now.Before(m.lineages[pod.UID].until()) || m.rests.Cause(cause{kube.Owner(pod), strategy}.key(), now) != "")
}
