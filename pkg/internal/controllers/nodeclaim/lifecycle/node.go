package lifecycle

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
)

var unregisteredTaint = corev1.Taint{Key: karpv1.UnregisteredTaintKey, Effect: corev1.TaintEffectNoExecute}

// registered reports whether a node is tied to its claim.
func registered(node *corev1.Node, claim *karpv1.NodeClaim) bool {
	// A node that was registered before may have lost its owner on purpose.
	tied := controllerutil.ContainsFinalizer(node, karpv1.TerminationFinalizer) || kube.Reached(claim, karpv1.ConditionRegistered)
	return tied && node.Labels[karpv1.RegisteredLabelKey] == "true" && !kube.HasTaint(node.Spec.Taints, unregisteredTaint)
}

// own ties a node to its claim, and lets pods onto it.
func own(node *corev1.Node, claim *karpv1.NodeClaim) {
	controllerutil.AddFinalizer(node, karpv1.TerminationFinalizer)
	if !slices.ContainsFunc(node.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID == claim.UID }) {
		node.OwnerReferences = append(node.OwnerReferences, metav1.OwnerReference{
			APIVersion: karpv1.GroupVersion.String(), Kind: karpv1.NodeClaimKind,
			Name: claim.Name, UID: claim.UID, BlockOwnerDeletion: new(true),
		})
	}
	kube.SetTaint(node, unregisteredTaint, false)
}

// adopt gives a node its claim's labels, annotations and taints. That happens
// once: afterwards they are for users and agents to change.
func adopt(node *corev1.Node, claim *karpv1.NodeClaim) {
	node.Labels = lo.Assign(node.Labels, claim.Labels, map[string]string{karpv1.RegisteredLabelKey: "true"})
	node.Annotations = lo.Assign(node.Annotations,
		lo.OmitBy(claim.Annotations, func(key, _ string) bool { return strings.HasPrefix(key, stowage.Domain+"/") }))
	if node.Labels[karpv1.DoNotSyncTaintsLabelKey] == "true" {
		return
	}
	for _, taint := range slices.Concat(claim.Spec.Taints, claim.Spec.StartupTaints) {
		kube.SetTaint(node, taint, true)
	}
}

// obstacle returns what keeps a registered node from being initialised, or "". The
// message ends with a semicolon and the fix.
func obstacle(claim *karpv1.NodeClaim, node *corev1.Node) (reason, message string) {
	if !kube.Ready(node) {
		return "NodeNotReady", "the Node is not Ready; check its kubelet and network plugin"
	}
	for _, taint := range node.Spec.Taints {
		switch {
		case kube.HasTaint(claim.Spec.StartupTaints, taint):
			return "StartupTaintsExist", fmt.Sprintf("the Node still has the startup taint %s; check the agent that should remove it", taint.ToString())
		case kube.BootTaint(claim, taint) && !kube.HasTaint(claim.Spec.Taints, taint):
			return "KnownEphemeralTaintsExist", fmt.Sprintf("the Node still has the taint %s; check the controller that should remove it", taint.ToString())
		}
	}
	requests := claim.Spec.Resources.Requests
	for _, name := range slices.Sorted(maps.Keys(requests)) {
		if requested, allocatable := requests[name], node.Status.Allocatable[name]; !requested.IsZero() && allocatable.IsZero() {
			return "ResourceNotRegistered", fmt.Sprintf("the Node does not offer %s yet; install or repair its device plugin", name)
		}
	}
	return "", ""
}

// minCapacityShare is how much of its expected capacity a consistent node has.
const minCapacityShare = .9

// shortfallOf names the requested resources of which a node has much less than
// its claim expected, or returns "".
func shortfallOf(claim *karpv1.NodeClaim, node *corev1.Node) string {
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
