package executor

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/write"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/drain"
)

func tainted(node *corev1.Node) bool {
	return node != nil && kube.HasTaint(node.Spec.Taints, drain.Taint)
}

// mark shows that a claim is on its way out, and keeps new pods off its node.
func (e *mover) mark(ctx context.Context, claim *karpv1.NodeClaim, reason string) error {
	now := metav1.NewTime(e.Clock.Now())
	_, err := e.updateClaim(ctx, write.PatchStatus, claim, func(claim *karpv1.NodeClaim) {
		meta.SetStatusCondition(&claim.Status.Conditions, metav1.Condition{
			Type: karpv1.ConditionDisruptionReason, Status: metav1.ConditionTrue, Reason: reason, Message: reason,
			ObservedGeneration: claim.Generation, LastTransitionTime: now,
		})
	})
	if err != nil {
		return err
	}
	return e.updateNode(ctx, claim, func(node *corev1.Node) { drain.AddTaint(node, now.Time) })
}

// marked reports whether a claim or its node bears any sign of a move's source.
func (e *mover) marked(claim *karpv1.NodeClaim) bool {
	node := e.NodeOf(claim)
	return annotations.HasMove(claim) || kube.Reached(claim, karpv1.ConditionDisruptionReason) || tainted(node) && node.DeletionTimestamp == nil
}

// unmark returns a source to service. The record goes last, so that the node
// counts against its budget for as long as it is tainted.
func (e *mover) unmark(ctx context.Context, claim *karpv1.NodeClaim) error {
	err := e.updateNode(ctx, claim, func(node *corev1.Node) {
		if node.DeletionTimestamp == nil {
			kube.SetTaint(node, drain.Taint, false)
			drain.SetExcluded(node, false)
		}
	})
	if err != nil {
		return err
	}
	claim, err = e.updateClaim(ctx, write.PatchStatus, claim, func(claim *karpv1.NodeClaim) {
		meta.RemoveStatusCondition(&claim.Status.Conditions, karpv1.ConditionDisruptionReason)
	})
	if err != nil {
		return err
	}
	_, err = e.updateClaim(ctx, write.Patch, claim, annotations.RemoveMove)
	return err
}
