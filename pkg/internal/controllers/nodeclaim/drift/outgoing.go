package drift

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/write"
	"github.com/stowage-sh/stowage/pkg/internal/controllers"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
)

var outgoingTaint = corev1.Taint{Key: stowage.OutgoingTaintKey, Effect: corev1.TaintEffectPreferNoSchedule}

// Outgoing keeps the outgoing taint on exactly the nodes whose claim has drifted
// or expired. Without it, the pods of one such node would move to the next.
type Outgoing struct{ controllers.Env }

// Register adds the controller to the manager.
func (o *Outgoing) Register() error {
	return o.Controller(20).
		For(&corev1.Node{}).
		Watches(&karpv1.NodeClaim{}, controllers.Enqueue(0, func(claim *karpv1.NodeClaim) []string {
			return kube.Names(o.State.NodesOf(claim))
		})).
		Complete(controllers.Each(o.State.Nodes.Get, o.Reconcile))
}

// Reconcile adds or removes a node's taint.
func (o *Outgoing) Reconcile(ctx context.Context, node *corev1.Node) (time.Duration, error) {
	wanted, wait := outgoing(o.State.ClaimOf(node), o.Clock.Now())
	if wanted == kube.HasTaint(node.Spec.Taints, outgoingTaint) {
		return wait, nil
	}
	_, err := write.Patch(ctx, o.Client, node, func(node *corev1.Node) { kube.SetTaint(node, outgoingTaint, wanted) })
	return wait, err
}

// outgoing reports whether a claim, which may be nil, is due to go. If it is not,
// wait is the time to its expiry, or 0 if it has none.
func outgoing(claim *karpv1.NodeClaim, now time.Time) (due bool, wait time.Duration) {
	if claim == nil {
		return false, 0
	}
	if kube.Reached(claim, karpv1.ConditionDrifted) {
		return true, 0
	}
	lifetime, expires := claim.Spec.ExpireAfter.Finite()
	if !expires {
		return false, 0
	}
	left := claim.CreationTimestamp.Add(lifetime).Sub(now)
	return left <= 0, max(left, 0)
}
