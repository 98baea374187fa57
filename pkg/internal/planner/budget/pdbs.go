package budget

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/stowage-sh/stowage/pkg/internal/kube"
)

// PDBs foresees what the Eviction API answers, given the status of the
// PodDisruptionBudgets and what has been spent since. It files each budget under its
// namespace and one label that its pods must have, or under no label.
type PDBs map[pdbKey][]*pdb

type pdbKey struct{ namespace, key, value string }

// pdb is a PodDisruptionBudget and what has been spent of it.
type pdb struct {
	*policyv1.PodDisruptionBudget
	selector labels.Selector
	allowed  int32
	// draining counts the pods of nodes on their way out, and evicted those that were spent singly.
	draining, evicted int32
}

// NewPDBs returns a judge with nothing spent.
func NewPDBs(budgets []*policyv1.PodDisruptionBudget) PDBs {
	index := PDBs{}
	for _, budget := range budgets {
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		if err != nil || budget.Spec.Selector == nil {
			continue
		}
		entry := &pdb{PodDisruptionBudget: budget, selector: selector, allowed: budget.Status.DisruptionsAllowed}
		// The Eviction API refuses while the status is behind the spec. A manifest may lack the field.
		if observed := budget.Status.ObservedGeneration; observed > 0 && observed < budget.Generation {
			entry.allowed = 0
		}
		at := pdbKey{namespace: budget.Namespace}
		for _, key := range slices.Sorted(maps.Keys(budget.Spec.Selector.MatchLabels)) {
			if other := (pdbKey{budget.Namespace, key, budget.Spec.Selector.MatchLabels[key]}); at.key == "" || len(index[other]) < len(index[at]) {
				at = other
			}
		}
		index[at] = append(index[at], entry)
	}
	return index
}

// Allows reports whether the Eviction API would let the pod go now.
func (p PDBs) Allows(pod *corev1.Pod) bool { return p.covering(pod).allows(pod, AtOnce) }

// Spend counts the pod's eviction against its budget.
func (p PDBs) Spend(pod *corev1.Pod) { p.covering(pod).spend(pod) }

// Name returns the "namespace/name" of the first budget that selects the pod, or "".
func (p PDBs) Name(pod *corev1.Pod) string {
	if budgets := p.covering(pod); len(budgets) > 0 {
		return budgets[0].Namespace + "/" + budgets[0].Name
	}
	return ""
}

// cover holds the budgets that select a pod, by name.
type cover []*pdb

func (p PDBs) covering(pod *corev1.Pod) cover {
	if len(p) == 0 {
		return nil
	}
	found := slices.Clone(p[pdbKey{namespace: pod.Namespace}])
	for key, value := range pod.Labels {
		found = append(found, p[pdbKey{pod.Namespace, key, value}]...)
	}
	found = slices.DeleteFunc(found, func(budget *pdb) bool { return !budget.selector.Matches(labels.Set(pod.Labels)) })
	slices.SortFunc(found, func(a, b *pdb) int { return cmp.Compare(a.Name, b.Name) })
	return found
}

// verdict is the answer to an eviction that budgets have a say in.
type verdict int

const (
	granted verdict = iota
	// coveredTwice is refused whatever the budgets allow.
	coveredTwice
	noneAllowed
	allSpent
)

// judge answers for a pod with at least one budget, as if more had been spent of it.
func (c cover) judge(ready bool, more int32) verdict {
	switch budget := c[0]; {
	case len(c) > 1:
		return coveredTwice
	case !ready && ptr.Deref(budget.Spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow:
		return granted
	case budget.allowed <= 0:
		return noneAllowed
	case budget.draining+budget.evicted+more >= budget.allowed:
		return allSpent
	}
	return granted
}

// allows answers for the pod as it is now. With InWaves, single evictions take turns.
func (c cover) allows(pod *corev1.Pod, pace Pace) bool {
	if len(c) == 0 || !kube.Alive(pod) || pod.Status.Phase == corev1.PodPending {
		return true
	}
	ready, more := podReady(pod), int32(0)
	if pace == InWaves {
		more = -c[0].evicted
	}
	return c.judge(ready, more) == granted || !ready && len(c) == 1 && c[0].healthy()
}

func (c cover) spend(pod *corev1.Pod) {
	if kube.Alive(pod) && podReady(pod) {
		for _, budget := range c {
			budget.evicted++
		}
	}
}

// allowsNoneEver reports whether a budget needs every pod that it selects.
func (c cover) allowsNoneEver() bool {
	return len(c) == 1 && c[0].Status.DesiredHealthy >= c[0].Status.ExpectedPods && c[0].allowed <= 0
}

// allowsSurge reports whether one more ready pod would let a pod go.
func (c cover) allowsSurge() bool { return len(c) == 0 || len(c) == 1 && c[0].healthy() }

// healthy reports whether a budget has the ready pods that it needs, in which case
// the Eviction API lets an unready one go.
func (b *pdb) healthy() bool {
	return b.allowed > 0 || b.Status.DesiredHealthy > 0 && b.Status.CurrentHealthy >= b.Status.DesiredHealthy
}

// podReady takes a running pod without conditions, as in a manifest, to be ready.
func podReady(pod *corev1.Pod) bool {
	if len(pod.Status.Conditions) == 0 {
		return pod.Status.Phase != corev1.PodPending
	}
	return kube.PodReady(pod)
}
