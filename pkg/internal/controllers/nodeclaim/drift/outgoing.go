package drift

import (
	"context"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/annotations/drifthash"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/write"
	"github.com/stowage-sh/stowage/pkg/internal/controllers"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/registration"
	"github.com/stowage-sh/stowage/pkg/internal/planner/budget"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// Outgoing closes a node that has drifted or expired while it waits for pods to finish, as
// new ones would keep it for good. It also closes one that is not going to be initialised.
type Outgoing struct {
	controllers.Env
	// Paused and KeepAdopted are the settings under which a node is not going to be replaced.
	Paused, KeepAdopted bool
}

// Register adds the controller to its runtime.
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
	claim := o.State.ClaimOf(node)
	due, wait := outgoing(claim, o.Clock.Now())
	closed := due && node.Annotations[karpv1.DoNotDisruptAnnotationKey] != "true" && o.closes(node, claim)
	if due {
		wait = budgetInterval
	}
	if closed == kube.HasTaint(node.Spec.Taints, kube.ClosedTaint) {
		return wait, nil
	}
	_, err := write.Patch(ctx, o.Client, node, func(node *corev1.Node) { kube.SetTaint(node, kube.ClosedTaint, closed) })
	return wait, err
}

// closes reports whether a node that is due to go is to take no more pods.
func (o *Outgoing) closes(node *corev1.Node, claim *karpv1.NodeClaim) bool {
	pool := o.State.Pools.Get(kube.PoolName(claim))
	if pool == nil || !grows(pool, claim) {
		return false
	}
	if cause, _ := registration.GiveUp(claim, o.Clock.Now()); cause != "" && !kube.Reached(claim, karpv1.ConditionInitialized) {
		return true
	}
	// It stays closed once the pods have finished, until its move begins.
	return o.replaceable(pool, claim) &&
		(kube.HasTaint(node.Spec.Taints, kube.ClosedTaint) || slices.ContainsFunc(o.State.PodsOn(node.Name), kube.HasWorkToLose))
}

// budgetInterval is how soon a change in the budgets is noticed.
const budgetInterval = time.Minute

// replaceable reports whether the settings and budgets would let a claim that is due go now.
func (o *Outgoing) replaceable(pool *karpv1.NodePool, claim *karpv1.NodeClaim) bool {
	drifted := kube.Reached(claim, karpv1.ConditionDrifted)
	return !o.Paused && (!drifted || !o.KeepAdopted || !drifthash.Adopted(claim)) &&
		budget.Allowed(pool.Spec.Disruption.Budgets, 1, lo.Ternary(drifted, plan.ReasonDrifted, plan.ReasonExpired), o.Clock.Now()) > 0
}

// grows reports whether a pool could launch another node like a claim's, for the pods that it turns away.
func grows(pool *karpv1.NodePool, claim *karpv1.NodeClaim) bool {
	another := lo.Assign(claim.Status.Capacity, corev1.ResourceList{karpv1.ResourceNodes: resource.MustParse("1")})
	for name, limit := range pool.Spec.Limits {
		total := pool.Status.Resources[name].DeepCopy()
		if total.Add(another[name]); total.Cmp(limit) > 0 {
			return false
		}
	}
	return pool.Spec.Replicas == nil && meta.IsStatusConditionTrue(pool.Status.Conditions, karpv1.ConditionNodeClassReady)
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
