package budget

import (
	"maps"

	corev1 "k8s.io/api/core/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/model"
)

// Caps limit the evictions from nodes that stay. Nil is no cap.
type Caps struct{ PerNode, PerNamespace, Total *int }

// Tally counts evictions. The zero value is ready to use.
type Tally struct {
	byNode, byNamespace map[string]int
	total               int
}

// Add counts a pod's eviction.
func (t *Tally) Add(pod *corev1.Pod) {
	if t.total++; t.byNode == nil {
		t.byNode, t.byNamespace = map[string]int{}, map[string]int{}
	}
	t.byNode[pod.Spec.NodeName]++
	t.byNamespace[pod.Namespace]++
}

// Cap sets the caps on evictions, and what has been spent of them.
func (l *Ledger) Cap(caps Caps, spent Tally) {
	l.caps, l.evicted = caps, Tally{maps.Clone(spent.byNode), maps.Clone(spent.byNamespace), spent.total}
}

// Paused reports whether a node's pool has an active budget of no nodes for any reason.
func (l *Ledger) Paused(node *model.Node) bool { return node.Pool != nil && l.Closed(node.Pool, "") }

// AdmitEviction reports whether a pod may be evicted from a node that stays. With
// InWaves, a round's evictions share what a PodDisruptionBudget has left.
func (l *Ledger) AdmitEviction(pod *model.Pod, node *model.Node, pace Pace) bool {
	reached := func(limit *int, count int) bool { return limit != nil && count >= *limit }
	if reached(l.caps.Total, l.evicted.total) || reached(l.caps.PerNode, l.evicted.byNode[node.Name]) ||
		reached(l.caps.PerNamespace, l.evicted.byNamespace[pod.Object.Namespace]) {
		return false
	}
	if kube.Finished(pod.Object) {
		return true
	}
	if Protected(pod.Object, l.now) || node.Object.Annotations[karpv1.DoNotDisruptAnnotationKey] == "true" {
		return false
	}
	step := l.workloads.judge(pod.Object, l.budgetsOf(pod)).Step
	return step == Surge || step == Evict && l.budgetsOf(pod).allows(pod.Object, pace)
}

// SpendEviction books a pod's eviction.
func (l *Ledger) SpendEviction(pod *model.Pod) {
	l.evicted.Add(pod.Object)
	l.budgetsOf(pod).spend(pod.Object)
}
