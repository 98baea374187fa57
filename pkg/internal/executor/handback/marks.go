package handback

import (
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/annotations/drifthash"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/drain"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/nomination"
)

// clearNode leaves a cordon that someone else made, and the taint of a drain.
func clearNode(node *corev1.Node, source bool) (steps []string) {
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
		stale := annotations.Own(taint.Key) || taint.Key == karpv1.DisruptedTaintKey && source && node.DeletionTimestamp == nil
		if stale {
			steps = append(steps, "remove the taint "+taint.Key)
		}
		return stale
	})
	if before := len(node.Labels); source && node.DeletionTimestamp == nil {
		if drain.SetExcluded(node, false); len(node.Labels) < before {
			steps = append(steps, "remove the label "+corev1.LabelNodeExcludeBalancers)
		}
	}
	if nomination.StageOf(node) == nomination.Cordoned {
		nomination.SetStage(node, "", nomination.Open)
		steps = append(steps, "uncordon")
	}
	return steps
}

func clearPod(pod *corev1.Pod) (steps []string) {
	if kube.Surging(pod) {
		annotations.UndoSurge(pod)
		steps = append(steps, "give it back to its ReplicaSet")
	}
	if annotations.HasDeletionCost(pod) {
		annotations.LowerDeletionCost(pod, false)
		steps = append(steps, "remove Stowage's deletion cost")
	}
	return steps
}

func clearClaimStatus(claim *karpv1.NodeClaim) []string {
	if !annotations.HasMove(claim) || claim.DeletionTimestamp != nil {
		return nil
	}
	return clearCondition(&claim.Status.Conditions, karpv1.ConditionDisruptionReason)
}

func clearAnnotations(object *metav1.ObjectMeta) []string {
	return lo.Map(annotations.Clear(object), func(key string, _ int) string { return "remove the annotation " + key })
}

func clearOwnerStatus(list *[]metav1.Condition) []string {
	return slices.Concat(clearCondition(list, stowage.ConditionFullyHonored), clearCondition(list, stowage.ConditionLaunchable),
		clearCondition(list, stowage.ConditionLaunchesAllowed))
}

func clearCondition(list *[]metav1.Condition, kind string) []string {
	if !meta.RemoveStatusCondition(list, kind) {
		return nil
	}
	return []string{"remove the condition " + kind}
}

// stampOwner finishes a take-over that was cut short. Karpenter gives claims its own
// hash only on finding another's version on their owner. Without that, the claims
// that Stowage has stamped would never again drift for a change to the owner.
func stampOwner(stamp drifthash.Stamp, owner metav1.Object, claims []*karpv1.NodeClaim) []string {
	if !stamp.Foreign(owner) || !slices.ContainsFunc(claims, func(claim *karpv1.NodeClaim) bool { return stamp.Native(claim) }) {
		return nil
	}
	stamp.Apply(owner)
	return []string{"set the hash version " + drifthash.Version}
}
