// Package kube answers the small questions about pods, nodes and claims that
// several controllers must answer alike.
package kube

import (
	"slices"

	"github.com/go-logr/logr"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
)

// PodKey returns "namespace/name", by which plans know a pod.
func PodKey(pod *corev1.Pod) string { return pod.Namespace + "/" + pod.Name }

// Finished reports whether a pod has stopped for good.
func Finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// Alive reports whether a pod exists and is neither finished nor terminating.
func Alive(pod *corev1.Pod) bool {
	return pod != nil && pod.DeletionTimestamp == nil && !Finished(pod)
}

// Pending reports whether a pod is alive and has no node.
func Pending(pod *corev1.Pod) bool { return Alive(pod) && pod.Spec.NodeName == "" }

// Rejection returns the scheduler's verdict on a pending pod for which it found
// no node, and nil for any other pod.
func Rejection(pod *corev1.Pod) *corev1.PodCondition {
	if !Pending(pod) {
		return nil
	}
	for i := range pod.Status.Conditions {
		if c := &pod.Status.Conditions[i]; c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable {
			return c
		}
	}
	return nil
}

// WantsNode reports whether a pod is unschedulable and could use another node.
func WantsNode(pod *corev1.Pod) bool { return Rejection(pod) != nil && !OfNode(pod) }

// DaemonSetKind is the kind of the owner of a Daemon pod.
const DaemonSetKind = "DaemonSet"

// Daemon reports whether a pod belongs to a DaemonSet.
func Daemon(pod *corev1.Pod) bool { return ownedBy(pod, DaemonSetKind) }

// Stateful reports whether a pod belongs to a StatefulSet.
func Stateful(pod *corev1.Pod) bool { return ownedBy(pod, StatefulSetKind) }

// Owner returns the UID of a pod's controller, or "".
func Owner(pod *corev1.Pod) types.UID {
	return lo.FromPtr(metav1.GetControllerOfNoCopy(pod)).UID
}

// Static reports whether a pod mirrors one that a kubelet runs from a file.
func Static(pod *corev1.Pod) bool {
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	return mirror || ownedBy(pod, "Node")
}

// OfNode reports whether a pod comes and goes with its node: it is a Daemon or a Static pod.
func OfNode(pod *corev1.Pod) bool { return Daemon(pod) || Static(pod) }

// ownedBy ignores the API group, as projects such as OpenKruise have kinds of the same
// name that behave alike.
func ownedBy(pod *corev1.Pod, kind string) bool {
	return slices.ContainsFunc(pod.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Kind == kind })
}

// Tolerates reports whether a pod with this spec tolerates the taint.
func Tolerates(spec *corev1.PodSpec, taint corev1.Taint) bool {
	return Tolerated(spec.Tolerations, &taint)
}

// Tolerated reports whether one of tolerations is for the taint.
func Tolerated(tolerations []corev1.Toleration, taint *corev1.Taint) bool {
	// A pod can have the operators Gt and Lt only where the cluster allows them.
	return schedulinghelpers.TolerationsTolerateTaint(logr.Discard(), tolerations, taint, true)
}

// PodReady reports whether a pod has the condition Ready.
func PodReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// Workload reports whether a pod is alive, and is not one that comes with its node.
func Workload(pod *corev1.Pod) bool { return Alive(pod) && !OfNode(pod) }

// TargetNode returns the node that the DaemonSet controller has meant a pod for, or "".
func TargetNode(pod *corev1.Pod) string {
	required := lo.FromPtr(lo.FromPtr(pod.Spec.Affinity).NodeAffinity).RequiredDuringSchedulingIgnoredDuringExecution
	for _, term := range lo.FromPtr(required).NodeSelectorTerms {
		for _, field := range term.MatchFields {
			if field.Key == metav1.ObjectNameField && field.Operator == corev1.NodeSelectorOpIn && len(field.Values) == 1 {
				return field.Values[0]
			}
		}
	}
	return ""
}
