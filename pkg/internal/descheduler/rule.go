package descheduler

import (
	"cmp"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/stowage-sh/stowage/pkg/internal/kube"
)

// scope is the pods that a rule applies to. Its zero value is all of them.
type scope struct {
	namespaces, ownerKinds nameFilter
	pods                   labels.Selector
}

type nameFilter struct {
	Include []string `json:"include"`
	Exclude []string `json:"exclude"`
}

// admits reports whether one of the names is included, and none is excluded.
func (f nameFilter) admits(names ...string) bool {
	return (len(f.Include) == 0 || lo.Some(f.Include, names)) && (len(f.Exclude) == 0 || !lo.Some(f.Exclude, names))
}

type taintFilter struct {
	IncludePreferNoSchedule bool     `json:"includePreferNoSchedule"`
	Included                []string `json:"includedTaints"`
	Excluded                []string `json:"excludedTaints"`
}

// Periodic reports whether the rule runs only once in an interval. A successor may
// at once be due for cleaning up again, and measurements lag behind a move.
func (r *Rule) Periodic() bool {
	return r.Strategy.CleansUp() || r.Utilization != nil && r.Utilization.Source != Requests
}

// Covers reports whether a pod has the namespace, labels and owner that the rule asks for.
func (r *Rule) Covers(pod *corev1.Pod) bool {
	return r.scope.namespaces.admits(pod.Namespace) && matches(r.scope.pods, pod.Labels) &&
		r.scope.ownerKinds.admits(lo.Map(pod.OwnerReferences, func(owner metav1.OwnerReference, _ int) string { return owner.Kind })...)
}

func matches(selector labels.Selector, set labels.Set) bool {
	return selector == nil || selector.Matches(set)
}

// Selects reports whether the rule restarts or cleans up a pod that it covers, with
// a phrase such as "it has restarted 120 times". Other strategies select no pod.
func (r *Rule) Selects(pod *corev1.Pod, now time.Time) (why string, ok bool) {
	if r.selection == nil {
		return "", false
	}
	return r.selection.selects(pod, now)
}

// CountsTaint reports whether a pod that does not tolerate the taint should move.
func (r *Rule) CountsTaint(t corev1.Taint) bool {
	counted := t.Effect == corev1.TaintEffectNoSchedule || t.Effect == corev1.TaintEffectPreferNoSchedule && r.taints.IncludePreferNoSchedule
	return counted && nameFilter{Include: r.taints.Included, Exclude: r.taints.Excluded}.admits(t.Key, t.Key+"="+t.Value)
}

// Compare orders pods by which to evict first. Only a pod is equal to itself.
func (r *Rule) Compare(a, b *corev1.Pod) int {
	var own int
	switch s := r.selection.(type) {
	case *restartArgs:
		own = cmp.Compare(s.restarts(b), s.restarts(a))
	case *lifeTimeArgs:
		own = a.CreationTimestamp.Compare(b.CreationTimestamp.Time)
	}
	return cmp.Or(own,
		cmp.Compare(lo.FromPtr(a.Spec.Priority), lo.FromPtr(b.Spec.Priority)),
		cmp.Compare(slices.Index(qosOrder, qos(a)), slices.Index(qosOrder, qos(b))),
		compareBools(lo.HasKey(a.Annotations, preferNoEviction), lo.HasKey(b.Annotations, preferNoEviction)),
		cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// compareBools puts false first.
func compareBools(a, b bool) int { return lo.Ternary(a, 1, 0) - lo.Ternary(b, 1, 0) }

var qosOrder = []corev1.PodQOSClass{corev1.PodQOSBestEffort, corev1.PodQOSBurstable, corev1.PodQOSGuaranteed}

// qos works out the class of a pod that no API server has seen.
func qos(pod *corev1.Pod) corev1.PodQOSClass {
	if pod.Status.QOSClass != "" {
		return pod.Status.QOSClass
	}
	asks, guaranteed := false, true
	add := func(resources *corev1.ResourceRequirements) {
		for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
			request, limit := resources.Requests[name], resources.Limits[name]
			asks = asks || !request.IsZero() || !limit.IsZero()
			guaranteed = guaranteed && !limit.IsZero() && request.Cmp(limit) == 0
		}
	}
	if pod.Spec.Resources != nil {
		add(pod.Spec.Resources)
	} else {
		for container := range kube.Containers(&pod.Spec) {
			add(&container.Resources)
		}
	}
	switch {
	case !asks:
		return corev1.PodQOSBestEffort
	case guaranteed:
		return corev1.PodQOSGuaranteed
	default:
		return corev1.PodQOSBurstable
	}
}
