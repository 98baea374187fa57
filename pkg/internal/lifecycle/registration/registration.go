// Package registration decides how a Node is tied to its NodeClaim, and when it is
// ready for pods.
package registration

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/kube/message"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/drift"
)

// Taint keeps pods off a node until it has its labels and taints.
var Taint = corev1.Taint{Key: karpv1.UnregisteredTaintKey, Effect: corev1.TaintEffectNoExecute}

// Done reports whether a node is tied to its claim.
func Done(node *corev1.Node, claim *karpv1.NodeClaim) bool {
	// A node that was registered before may have lost its owner on purpose.
	tied := slices.Contains(node.Finalizers, karpv1.TerminationFinalizer) || kube.Reached(claim, karpv1.ConditionRegistered)
	return tied && node.Labels[karpv1.RegisteredLabelKey] == "true" && !kube.HasTaint(node.Spec.Taints, Taint)
}

// Own ties a node to its claim, and lets pods onto it.
func Own(node *corev1.Node, claim *karpv1.NodeClaim) {
	node.Finalizers = lo.Union(node.Finalizers, []string{karpv1.TerminationFinalizer})
	if !slices.ContainsFunc(node.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID == claim.UID }) {
		node.OwnerReferences = append(node.OwnerReferences, metav1.OwnerReference{
			APIVersion: karpv1.GroupVersion.String(), Kind: karpv1.NodeClaimKind,
			Name: claim.Name, UID: claim.UID, BlockOwnerDeletion: new(true),
		})
	}
	kube.SetTaint(node, Taint, false)
}

// Sync gives a node its claim's labels, annotations and taints. That happens
// once: afterwards they are for users and agents to change.
func Sync(node *corev1.Node, claim *karpv1.NodeClaim) {
	node.Labels = lo.Assign(node.Labels, claim.Labels, map[string]string{karpv1.RegisteredLabelKey: "true"})
	node.Annotations = lo.Assign(node.Annotations,
		lo.OmitBy(claim.Annotations, func(key, _ string) bool { return annotations.Own(key) }))
	if node.Labels[karpv1.DoNotSyncTaintsLabelKey] == "true" {
		return
	}
	for _, taint := range slices.Concat(claim.Spec.Taints, claim.Spec.StartupTaints) {
		kube.SetTaint(node, taint, true)
	}
}

// Obstacle returns what keeps a registered node from being initialised, with the reason
// for its claim's condition. The reason is "" if nothing does.
func Obstacle(claim *karpv1.NodeClaim, node *corev1.Node) (reason string, cause message.Message) {
	if !kube.Ready(node) {
		return "NodeNotReady", message.Newf("the Node is not Ready").Fixf("check its kubelet and network plugin")
	}
	for _, taint := range node.Spec.Taints {
		switch {
		case kube.HasTaint(claim.Spec.StartupTaints, taint):
			return "StartupTaintsExist", message.Newf("the Node still has the startup taint %s", taint.ToString()).Fixf("check the agent that should remove it")
		case kube.BootTaint(claim, taint) && !kube.HasTaint(claim.Spec.Taints, taint):
			return "KnownEphemeralTaintsExist", message.Newf("the Node still has the taint %s", taint.ToString()).Fixf("check the controller that should remove it")
		}
	}
	requests := claim.Spec.Resources.Requests
	for _, name := range slices.Sorted(maps.Keys(requests)) {
		if requested, allocatable := requests[name], node.Status.Allocatable[name]; !requested.IsZero() && allocatable.IsZero() {
			return "ResourceNotRegistered", message.Newf("the Node does not offer %s yet", name).Fixf("install or repair its device plugin")
		}
	}
	return "", message.Message{}
}

// minCapacityShare is how much of its expected capacity a consistent node has.
const minCapacityShare = .9

// Shortfall names the requested resources of which a node has much less than
// its claim expected, or returns "".
func Shortfall(claim *karpv1.NodeClaim, node *corev1.Node) string {
	var short []string
	for _, name := range slices.Sorted(maps.Keys(claim.Spec.Resources.Requests)) {
		requested, expected, found := claim.Spec.Resources.Requests[name], claim.Status.Capacity[name], node.Status.Capacity[name]
		if !requested.IsZero() && found.AsApproximateFloat64() < minCapacityShare*expected.AsApproximateFloat64() {
			short = append(short, fmt.Sprintf("%s of %s where %s was expected", &found, name, &expected))
		}
	}
	if len(short) == 0 {
		return ""
	}
	return "The Node has " + strings.Join(short, ", and ") + "; check the class's image, user data and disks"
}

// GiveUp says why a node that is not initialised is not worth waiting for, or returns "".
// overdue means that the fault may lie with its pool. Drift that no edit has caused does
// not count, as a new node could have it too.
func GiveUp(claim *karpv1.NodeClaim, now time.Time) (cause string, overdue bool) {
	drifted := lo.FromPtr(meta.FindStatusCondition(claim.Status.Conditions, karpv1.ConditionDrifted))
	switch {
	case drifted.Status == metav1.ConditionTrue && (drifted.Reason == drift.ReasonNodePool || drifted.Reason == drift.ReasonNodeClass):
		return drifted.Message, false
	case drift.Overdue(claim, now):
		return fmt.Sprintf("%.0f minutes have passed", drift.InitializationTimeout.Minutes()), true
	}
	return "", false
}
