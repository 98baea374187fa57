package kube

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
)

// ClosedTaint keeps new pods off a node that has to go. AvoidedTaint leaves a node only
// those that fit no other.
var (
	ClosedTaint  = corev1.Taint{Key: stowage.OutgoingTaintKey, Effect: corev1.TaintEffectNoSchedule}
	AvoidedTaint = corev1.Taint{Key: stowage.OutgoingTaintKey, Effect: corev1.TaintEffectPreferNoSchedule}
)

// ReadySince returns when a node became Ready, and whether it is.
func ReadySince(node *corev1.Node) (time.Time, bool) {
	ready, _ := lo.Find(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady })
	return ready.LastTransitionTime.Time, ready.Status == corev1.ConditionTrue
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

// Object is an object of any kind.
type Object interface {
	metav1.Object
	runtime.Object
}

// Names returns the names of objects, in their order.
func Names[T metav1.Object](objects []T) []string {
	return lo.Map(objects, func(object T, _ int) string { return object.GetName() })
}

// PoolName returns the pool of a claim or node, or "" if it has none.
func PoolName(object metav1.Object) string { return object.GetLabels()[karpv1.NodePoolLabelKey] }

// SortedByName returns the objects in the order of their names.
func SortedByName[T metav1.Object](objects []T) []T {
	return slices.SortedFunc(slices.Values(objects), func(a, b T) int { return cmp.Compare(a.GetName(), b.GetName()) })
}
