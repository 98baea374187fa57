// Package kube answers the small questions about pods, nodes and claims that
// several controllers must answer alike.
package kube

import (
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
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
func Stateful(pod *corev1.Pod) bool { return ownedBy(pod, "StatefulSet") }

// Owner returns the UID of a pod's controller, or "".
func Owner(pod *corev1.Pod) types.UID {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return owner.UID
	}
	return ""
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
	// A pod can have the operators Gt and Lt only where the cluster allows them.
	return schedulinghelpers.TolerationsTolerateTaint(klog.Logger{}, spec.Tolerations, &taint, true)
}

// ReadySince returns when a node became Ready, and whether it is.
func ReadySince(node *corev1.Node) (time.Time, bool) {
	for _, c := range node.Status.Conditions {
		if c.Type == corev1.NodeReady {
			return c.LastTransitionTime.Time, c.Status == corev1.ConditionTrue
		}
	}
	return time.Time{}, false
}

// Ready reports whether a node is Ready.
func Ready(node *corev1.Node) bool {
	_, ready := ReadySince(node)
	return ready
}

// BootTaint reports whether a taint is expected to go as the claim's node boots.
func BootTaint(claim *karpv1.NodeClaim, taint corev1.Taint) bool {
	return CommonBootTaint(taint) || HasTaint(claim.Spec.StartupTaints, taint)
}

// CommonBootTaint reports whether any node may have a taint of this key while it boots.
func CommonBootTaint(taint corev1.Taint) bool {
	switch taint.Key {
	case corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable, karpv1.UnregisteredTaintKey, "node.cloudprovider.kubernetes.io/uninitialized":
		return true
	}
	return strings.HasPrefix(taint.Key, "readiness.k8s.io/")
}

// HasTaint reports whether one of taints has the key and effect of taint.
func HasTaint(taints []corev1.Taint, taint corev1.Taint) bool {
	return slices.ContainsFunc(taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) })
}

// SetTaint adds a taint to a node, or removes it. It leaves one that is there in its place.
func SetTaint(node *corev1.Node, taint corev1.Taint, wanted bool) {
	if !wanted {
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) })
	} else if !HasTaint(node.Spec.Taints, taint) {
		node.Spec.Taints = append(node.Spec.Taints, taint)
	}
}

// Managed reports whether a pool or claim with this reference is Stowage's.
//
// Deprecated: use catalog.Cloud.Manages.
func Managed(ref karpv1.NodeClassReference) bool {
	return ref.Group == awsv1.Group && ref.Kind == awsv1.EC2NodeClassKind
}

// Reached reports whether a claim's condition is true.
func Reached(claim *karpv1.NodeClaim, condition string) bool {
	return meta.IsStatusConditionTrue(claim.Status.Conditions, condition)
}

// Registered reports whether a node has ever been opened to pods, by any of the
// marks that this leaves, since an edit can remove some. claim may be nil.
func Registered(node *corev1.Node, claim *karpv1.NodeClaim) bool {
	return node.Labels[karpv1.RegisteredLabelKey] == "true" || slices.Contains(node.Finalizers, karpv1.TerminationFinalizer) ||
		claim != nil && Reached(claim, karpv1.ConditionRegistered)
}

// Names returns the names of objects, in their order.
func Names[T metav1.Object](objects []T) []string {
	return lo.Map(objects, func(object T, _ int) string { return object.GetName() })
}

// PoolName returns the pool of a claim or node, or "" if it has none.
func PoolName(object metav1.Object) string { return object.GetLabels()[karpv1.NodePoolLabelKey] }
