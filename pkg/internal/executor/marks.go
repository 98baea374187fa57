package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/drain"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/nomination"
)

// each calls do for every item, several at a time. One failure stops no other.
func each[T any](ctx context.Context, items []T, do func(T) error) error {
	errs := make([]error, len(items))
	workqueue.ParallelizeUntil(ctx, parallelWrites, len(items), func(i int) { errs[i] = do(items[i]) })
	return errors.Join(append(errs, ctx.Err())...)
}

type patcher func(ctx context.Context, object client.Object, patch client.Patch) error

func (e *Executor) patchObject(ctx context.Context, object client.Object, patch client.Patch) error {
	return e.Client.Patch(ctx, object, patch)
}

func (e *Executor) patchStatus(ctx context.Context, object client.Object, patch client.Patch) error {
	return e.Client.Status().Patch(ctx, object, patch)
}

// update applies change to an object, and to the API server's own copy if that
// is newer. It writes only what differs, and returns the object as stored.
func update[T any, P interface {
	*T
	client.Object
}](ctx context.Context, live client.Reader, send patcher, object P, change func(P)) (P, error) {
	stale := false
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		if stale {
			fresh := P(new(T))
			if err := live.Get(ctx, client.ObjectKeyFromObject(object), fresh); err != nil {
				return err
			}
			object = fresh
		}
		stale = true
		changed, _ := object.DeepCopyObject().(P)
		if change(changed); equality.Semantic.DeepEqual(object, changed) {
			return nil
		}
		if err := send(ctx, changed, client.MergeFromWithOptions(object, client.MergeFromWithOptimisticLock{})); err != nil {
			return err
		}
		object = changed
		return nil
	})
	if client.IgnoreNotFound(err) != nil {
		return object, fmt.Errorf("patching %s: %w", object.GetName(), err)
	}
	return object, nil
}

// updateClaim is update, and makes later snapshots show the result.
func (e *Executor) updateClaim(ctx context.Context, send patcher, claim *karpv1.NodeClaim, change func(*karpv1.NodeClaim)) (*karpv1.NodeClaim, error) {
	updated, err := update(ctx, e.Live, send, claim, change)
	if err != nil {
		e.State.MayHavePatched(claim)
	} else if updated != claim {
		e.State.Wrote(updated)
	}
	return updated, err
}

// liveNode returns nil for a claim that has no Node.
func (e *Executor) liveNode(ctx context.Context, claim *karpv1.NodeClaim) (*corev1.Node, error) {
	name := claim.Status.NodeName
	if cached := e.nodeOf(claim); cached != nil {
		name = cached.Name
	}
	if name == "" {
		return nil, nil
	}
	node := &corev1.Node{}
	if err := e.Live.Get(ctx, client.ObjectKey{Name: name}, node); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("reading Node %s: %w", name, err)
	}
	return lo.Ternary(node.UID != "" && node.Spec.ProviderID == claim.Status.ProviderID, node, nil), nil
}

// updateNode starts from the API server's copy. Against a cache that has yet to show
// a taint, its removal would look like no change, and would never be sent.
func (e *Executor) updateNode(ctx context.Context, claim *karpv1.NodeClaim, change func(*corev1.Node)) error {
	node, err := e.liveNode(ctx, claim)
	if node != nil {
		_, err = update(ctx, e.Live, e.patchObject, node, change)
	}
	return err
}

func (e *Executor) nodeOf(claim *karpv1.NodeClaim) *corev1.Node {
	return lo.FirstOrEmpty(e.State.NodesOf(claim))
}

func tainted(node *corev1.Node) bool {
	return node != nil && kube.HasTaint(node.Spec.Taints, drain.Taint)
}

// mark shows that a claim is on its way out, and keeps new pods off its node.
func (e *Executor) mark(ctx context.Context, claim *karpv1.NodeClaim, reason string) error {
	now := metav1.NewTime(e.Clock.Now())
	_, err := e.updateClaim(ctx, e.patchStatus, claim, func(claim *karpv1.NodeClaim) {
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
func (e *Executor) marked(claim *karpv1.NodeClaim) bool {
	node := e.nodeOf(claim)
	return annotations.HasMove(claim) || kube.Reached(claim, karpv1.ConditionDisruptionReason) || tainted(node) && node.DeletionTimestamp == nil
}

// unmark returns a source to service. The record goes last, so that the node
// counts against its budget for as long as it is tainted.
func (e *Executor) unmark(ctx context.Context, claim *karpv1.NodeClaim) error {
	err := e.updateNode(ctx, claim, func(node *corev1.Node) {
		if node.DeletionTimestamp == nil {
			kube.SetTaint(node, drain.Taint, false)
		}
	})
	if err != nil {
		return err
	}
	claim, err = e.updateClaim(ctx, e.patchStatus, claim, func(claim *karpv1.NodeClaim) {
		meta.RemoveStatusCondition(&claim.Status.Conditions, karpv1.ConditionDisruptionReason)
	})
	if err != nil {
		return err
	}
	_, err = e.updateClaim(ctx, e.patchObject, claim, func(claim *karpv1.NodeClaim) { delete(claim.Annotations, stowage.MoveAnnotation) })
	return err
}

// setOpen opens a replacement to any pod, or closes it again.
func (e *Executor) setOpen(ctx context.Context, claim *karpv1.NodeClaim, open bool) error {
	if !e.Reserve || !nomination.Wanted(claim) {
		return nil
	}
	node, err := e.liveNode(ctx, claim)
	if node == nil {
		return cmp.Or(err, fmt.Errorf("the Node of NodeClaim %s is gone", claim.Name))
	}
	_, err = update(ctx, e.Live, e.patchObject, node, func(node *corev1.Node) {
		if stage := lo.Ternary(open, nomination.Open, nomination.Tainted); !node.Spec.Unschedulable && nomination.StageOf(node) != stage {
			nomination.SetStage(node, claim.Name, stage)
		}
	})
	return err
}

// release makes a replacement an ordinary node, whose reservation ends as any does.
func (e *Executor) release(ctx context.Context, claim *karpv1.NodeClaim) error {
	_, err := e.updateClaim(ctx, e.patchObject, claim, func(claim *karpv1.NodeClaim) { delete(claim.Annotations, stowage.ReplacementAnnotation) })
	return err
}

// discard deletes the replacement of a move that is off, unless pods have a use for it.
// One that is initialised counts against the budget when it goes, so it is left to
// consolidation, if its pool has any.
func (e *Executor) discard(ctx context.Context, claim *karpv1.NodeClaim) error {
	pods, err := e.livePods(ctx, claim)
	if err != nil {
		return err
	}
	node, err := e.liveNode(ctx, claim)
	if err != nil {
		return err
	}
	budgeted := false
	if pool := e.State.Pools.Get(kube.PoolName(claim)); pool != nil && node != nil && node.Labels[karpv1.InitializedLabelKey] == "true" {
		_, budgeted = pool.Spec.Disruption.ConsolidateAfter.Finite()
	}
	if budgeted || annotations.HasPods(claim) || slices.ContainsFunc(pods, kube.Workload) {
		return e.release(ctx, claim)
	}
	return e.deleteClaim(ctx, claim)
}

func (e *Executor) deleteClaim(ctx context.Context, claim *karpv1.NodeClaim) error {
	defer e.State.MayHavePatched(claim)
	if err := e.Client.Delete(ctx, claim.DeepCopy(), client.Preconditions{UID: &claim.UID}); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("deleting NodeClaim %s: %w", claim.Name, err)
	}
	return nil
}

// livePods asks the API server for the pods on a claim's node.
func (e *Executor) livePods(ctx context.Context, claim *karpv1.NodeClaim) ([]*corev1.Pod, error) {
	if claim.Status.NodeName == "" {
		return nil, nil
	}
	var pods corev1.PodList
	if err := e.Live.List(ctx, &pods, client.MatchingFields{"spec.nodeName": claim.Status.NodeName}); err != nil {
		return nil, fmt.Errorf("listing the pods of Node %s: %w", claim.Status.NodeName, err)
	}
	return lo.ToSlicePtr(pods.Items), nil
}
