package watcher

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
)

const (
	doNotDisrupt = "karpenter.sh/do-not-disrupt"
	// evictionReason is that of the condition which the API server gives to a pod
	// before it carries out an eviction.
	evictionReason = "EvictionByEvictionAPI"
)

// workload is a Deployment, ReplicaSet or StatefulSet.
type workload struct {
	name     string
	replicas int
	owner    types.UID
}

// controllerOf is empty for an object without a controller.
func controllerOf(object metav1.Object) metav1.OwnerReference {
	return ptr.Deref(metav1.GetControllerOfNoCopy(object), metav1.OwnerReference{})
}

func (r *replay) applyWorkload(replicas *int32) {
	w := workload{name: r.object.GetName(), replicas: int(ptr.Deref(replicas, 1)), owner: controllerOf(r.object).UID}
	if r.leaving() {
		w.replicas = 0
	}
	r.workloads[r.object.GetUID()] = w
}

func (r *replay) applyPod(pod *corev1.Pod) {
	before := r.pods[pod.UID]
	pod = r.trackOwner(before, pod)
	finished := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	if r.leaving() && before != nil && before.Spec.NodeName != "" {
		if slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Reason == evictionReason }) {
			r.disrupt(before, "evicted")
		} else if !r.isScaledAway(before) {
			r.disrupt(before, "deleted")
		}
	}
	store(r.terminating, pod.UID, pod, r.gone || !r.leaving() && !r.lost[pod.UID])
	store(r.pods, pod.UID, pod, r.leaving() || finished || r.lost[pod.UID])
	if r.pods[pod.UID] != nil {
		r.trackStart(before, pod)
	}
}

// isScaledAway reports whether the pod's workload has more pods than it wants. A
// watch does not show who deletes a pod, so every other deletion counts as
// Stowage's.
func (r *replay) isScaledAway(pod *corev1.Pod) bool {
	owner := r.owners[pod.UID]
	w, known := r.workloads[owner]
	if !known {
		return false
	}
	if controllerOf(pod).UID == "" {
		return w.replicas == 0 // The garbage collector takes an orphan with its owner.
	}
	var siblings int
	for _, other := range r.pods {
		if controllerOf(other).UID == owner {
			siblings++
		}
	}
	return siblings > w.replicas
}

// losePodsOn accounts for the pods that a node took with it.
func (r *replay) losePodsOn(node string) {
	for uid, pod := range r.pods {
		if pod.Spec.NodeName == node {
			r.disrupt(pod, "left on a removed node")
			r.lost[uid], r.terminating[uid] = true, pod
			delete(r.pods, uid)
		}
	}
}

// disrupt judges the loss of a pod that is still among r.pods.
func (r *replay) disrupt(pod *corev1.Pod, how string) {
	if controllerOf(pod).Kind == "DaemonSet" {
		return
	}
	r.checkJobPod(pod, how)
	if node := r.nodes[pod.Spec.NodeName]; node != nil && r.instances[node.Spec.ProviderID].lostBy(r.seenAt) {
		return // The pod has died with its instance.
	}
	r.Evictions++
	if isProtected(pod, r.seenAt) {
		r.fault("the pod %s/%s was %s despite %s", pod.Namespace, pod.Name, how, doNotDisrupt)
	}
	if !isReady(pod) {
		return
	}
	var covered bool
	for _, pdb := range r.pdbs {
		if pdb.Namespace != pod.Namespace {
			continue
		}
		// The API server has validated the selector.
		if selector, err := metav1.LabelSelectorAsSelector(pdb.Spec.Selector); err == nil && selector.Matches(labels.Set(pod.Labels)) {
			covered = true
			if healthy, minimum := r.health(pdb, selector); healthy-1 < minimum {
				r.fault("the pod %s/%s was %s, which left the PodDisruptionBudget %s %d healthy pods where it needs %d", pod.Namespace, pod.Name, how, pdb.Name, healthy-1, minimum)
			}
		}
	}
	if !covered && !r.isDoomed(pod.Spec.NodeName) {
		r.checkUnready(pod, how)
	}
}

// health works from the pods and workloads, since a budget's status lags them.
func (r *replay) health(pdb *policyv1.PodDisruptionBudget, selector labels.Selector) (healthy, minimum int) {
	var expected int
	counted := map[types.UID]bool{}
	for _, pod := range r.pods {
		if pod.Namespace != pdb.Namespace || !selector.Matches(labels.Set(pod.Labels)) {
			continue
		}
		if isReady(pod) {
			healthy++
		}
		if owner := r.workloadOf(pod); !counted[owner] {
			counted[owner] = true
			expected += r.workloads[owner].replicas
		}
	}
	// Each of these fails only for a field that is not set.
	if unavailable, err := intstr.GetScaledValueFromIntOrPercent(pdb.Spec.MaxUnavailable, expected, true); err == nil {
		return healthy, expected - unavailable
	}
	minimum, _ = intstr.GetScaledValueFromIntOrPercent(pdb.Spec.MinAvailable, expected, true)
	return healthy, minimum
}

func isReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

func isProtected(pod *corev1.Pod, now time.Time) bool {
	value := pod.Annotations[doNotDisrupt]
	if length, err := time.ParseDuration(value); err == nil && length > 0 {
		return pod.Status.StartTime == nil || now.Before(pod.Status.StartTime.Add(length))
	}
	return value == "true"
}
