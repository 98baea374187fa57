// Package controllers holds what the reconcilers in its subpackages share.
package controllers

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/annotations/drifthash"
	"github.com/stowage-sh/stowage/pkg/internal/cloud"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/cache"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/kube/conditions"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/drain"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/events"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/metrics"
)

const (
	// ClassController names the provider's own controller of its node classes.
	ClassController = "nodeclass"
	// VisibilityDelay is how long the cloud may deny knowing a new instance.
	VisibilityDelay = 5 * time.Minute
	// PollInterval paces a wait for something that raises no event.
	PollInterval = 2 * time.Second
	// conflictDelay gives the cache time to catch up after a stale write.
	conflictDelay = 250 * time.Millisecond
)

// Env is what a reconciler works with.
type Env struct {
	// Client is for writes. Reads go to State, or to Live where a stale answer
	// would do harm.
	Client client.Client
	Live   client.Reader
	State  *cache.State
	Cloud  cloud.Provider
	Events *events.Recorder
	Clock  clock.Clock
	// Behind is the method of the Writer that Client is.
	Behind func(client.Object) bool
}

// Workers returns a controller's options. Retries stay frequent, because a
// failure here keeps pods waiting or an instance running.
func Workers(count int) controller.Options {
	return controller.Options{
		MaxConcurrentReconciles: count,
		RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](100*time.Millisecond, 30*time.Second),
	}
}

// Result ends a reconcile that is due again after wait, or never if wait is 0.
// An object that has changed or gone since it was cached is not an error.
func Result(wait time.Duration, err error) (reconcile.Result, error) {
	switch {
	case apierrors.IsConflict(err) || apierrors.IsNotFound(err):
		return reconcile.Result{RequeueAfter: conflictDelay}, nil
	case errors.Is(err, context.Canceled):
		return reconcile.Result{}, nil
	case err != nil:
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: wait}, nil
}

// Enqueue returns a handler that reconciles the cluster-scoped objects that
// names returns. A delay folds a burst of events into one reconcile.
func Enqueue[T client.Object](delay time.Duration, names func(T) []string) handler.EventHandler {
	type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]
	add := func(object client.Object, q queue) {
		if typed, ok := object.(T); ok {
			for _, name := range names(typed) {
				q.AddAfter(reconcile.Request{NamespacedName: client.ObjectKey{Name: name}}, delay)
			}
		}
	}
	return handler.Funcs{
		CreateFunc: func(_ context.Context, e event.CreateEvent, q queue) { add(e.Object, q) },
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, q queue) { add(e.ObjectNew, q) },
		DeleteFunc: func(_ context.Context, e event.DeleteEvent, q queue) { add(e.Object, q) },
	}
}

// Patch applies change to a copy of object and returns the result as stored. It
// writes only if something changed, and fails with a conflict if object is stale.
func Patch[T client.Object](ctx context.Context, c client.Client, object T, change func(T)) (T, error) {
	return patch(object, change, func(changed T, p client.Patch) error { return c.Patch(ctx, changed, p) })
}

// PatchStatus is Patch for the status subresource.
func PatchStatus[T client.Object](ctx context.Context, c client.Client, object T, change func(T)) (T, error) {
	return patch(object, change, func(changed T, p client.Patch) error { return c.Status().Patch(ctx, changed, p) })
}

func patch[T client.Object](object T, change func(T), send func(T, client.Patch) error) (T, error) {
	changed, _ := object.DeepCopyObject().(T)
	change(changed)
	if equality.Semantic.DeepEqual(object, changed) {
		return object, nil
	}
	if err := send(changed, client.MergeFromWithOptions(object, client.MergeFromWithOptimisticLock{})); err != nil {
		return object, fmt.Errorf("patching %s: %w", object.GetName(), err)
	}
	return changed, nil
}

// SetConditions changes a claim's conditions.
func (e Env) SetConditions(ctx context.Context, claim *karpv1.NodeClaim, change func(conditions.Editor)) (*karpv1.NodeClaim, error) {
	return PatchStatus(ctx, e.Client, claim, func(claim *karpv1.NodeClaim) {
		change(conditions.Edit(claim, &claim.Status.Conditions, e.Clock.Now()))
	})
}

// Delete deletes an object, and not a later one of the same name.
func (e Env) Delete(ctx context.Context, object client.Object) error {
	if object.GetDeletionTimestamp() != nil {
		return nil
	}
	if err := e.Client.Delete(ctx, Ref(object), client.Preconditions{UID: new(object.GetUID())}); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting %s: %w", object.GetName(), err)
	}
	return nil
}

// Guard gives a Node the finalizer that has it drained, unless it is too late.
func (e Env) Guard(ctx context.Context, node *corev1.Node) (*corev1.Node, error) {
	if node.DeletionTimestamp != nil || controllerutil.ContainsFinalizer(node, karpv1.TerminationFinalizer) {
		return node, nil
	}
	return Patch(ctx, e.Client, node, func(node *corev1.Node) { controllerutil.AddFinalizer(node, karpv1.TerminationFinalizer) })
}

// DeleteNode deletes a Node so that, if it has registered, it is drained first.
// claim may be nil. It fails on a stale Node, which may have lost its finalizer.
func (e Env) DeleteNode(ctx context.Context, node *corev1.Node, claim *karpv1.NodeClaim) (err error) {
	if node.DeletionTimestamp != nil {
		return nil
	}
	if kube.Registered(node, claim) {
		if node, err = e.Guard(ctx, node); err != nil {
			return client.IgnoreNotFound(err)
		}
	}
	if err := e.Client.Delete(ctx, Ref(node), client.Preconditions{UID: &node.UID, ResourceVersion: &node.ResourceVersion}); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting Node %s: %w", node.Name, err)
	}
	return nil
}

// Ref returns a copy of a cached object that a client may write its answer to.
func Ref(object client.Object) client.Object {
	copied, _ := object.DeepCopyObject().(client.Object)
	return copied
}

// Discard deletes a claim that will never be a working node, unless it has
// changed since it was read. reason is a value of the disruption metric's label.
func (e Env) Discard(ctx context.Context, claim *karpv1.NodeClaim, reason, eventReason, message string) error {
	if err := e.Client.Delete(ctx, Ref(claim), client.Preconditions{UID: &claim.UID, ResourceVersion: &claim.ResourceVersion}); err != nil {
		return fmt.Errorf("deleting NodeClaim %s: %w", claim.Name, err)
	}
	log.FromContext(ctx).Info("deleted NodeClaim", "NodeClaim", claim.Name, "reason", reason, "cause", message)
	e.Events.Warning(claim, eventReason, message)
	metrics.ClaimsDisrupted.WithLabelValues(reason, kube.PoolName(claim), claim.Labels[karpv1.CapacityTypeLabelKey]).Inc()
	return nil
}

// EndGrace sets the deadline of a claim's drain to now.
func (e Env) EndGrace(ctx context.Context, claim *karpv1.NodeClaim) error {
	changed := claim.DeepCopy()
	drain.SetDeadline(changed, e.Clock.Now())
	// The patch names the UID, so that it fails on a later claim of the same name,
	// and not on any other change.
	base := claim.DeepCopy()
	base.UID = ""
	if err := e.Client.Patch(ctx, changed, client.MergeFrom(base)); err != nil {
		return fmt.Errorf("setting the deadline of NodeClaim %s: %w", claim.Name, err)
	}
	return nil
}

// EndInstance terminates a claim's instance, and reports whether it is gone.
func (e Env) EndInstance(ctx context.Context, claim *karpv1.NodeClaim) (_ *karpv1.NodeClaim, gone bool, err error) {
	switch err := e.Cloud.Terminate(ctx, claim.Status.ProviderID); {
	case errors.Is(err, cloud.ErrNotFound):
		return claim, e.Seen(claim), nil
	case err != nil:
		e.ReportNotOwned(claim, err)
		return claim, false, fmt.Errorf("terminating %s: %w", claim.Status.ProviderID, err)
	}
	claim, err = e.SetConditions(ctx, claim, func(edit conditions.Editor) { edit.True(karpv1.ConditionInstanceTerminating) })
	return claim, false, err
}

// ReportNotOwned reports whether err is cloud.ErrNotOwned, and if so raises an
// event on the instance's claim or Node.
func (e Env) ReportNotOwned(object client.Object, err error) bool {
	if !errors.Is(err, cloud.ErrNotOwned) {
		return false
	}
	e.Events.Warning(object, "InstanceNotOwned", fmt.Sprintf("The instance is left running (%v); restore its tags, or correct CLUSTER_NAME", err))
	return true
}

// Seen reports whether the cloud has known a claim's instance, or must have by
// now. Only then does "not found" mean that the instance is gone.
func (e Env) Seen(claim *karpv1.NodeClaim) bool {
	return kube.Reached(claim, karpv1.ConditionInstanceTerminating) || e.Tagged(claim) || !e.Fresh(claim)
}

// Tagged reports whether a claim's instance has the tags that name its Node and claim.
func (e Env) Tagged(claim *karpv1.NodeClaim) bool {
	return claim.Annotations[e.Cloud.TaggedAnnotations()[0]] == "true"
}

// Fresh reports whether a claim's instance may be too new for the cloud to know.
func (e Env) Fresh(claim *karpv1.NodeClaim) bool {
	launched, known := conditions.TrueSince(claim.Status.Conditions, karpv1.ConditionLaunched)
	if !known {
		launched = claim.CreationTimestamp.Time
	}
	return e.Clock.Since(launched) < VisibilityDelay
}

// AdoptHashes gives the claims of a pool or class that Karpenter stamped a hash
// of Stowage's version. The owner is to be stamped afterwards.
func (e Env) AdoptHashes(ctx context.Context, stamp drifthash.Stamp, owner metav1.Object, claims []*karpv1.NodeClaim) error {
	for _, claim := range claims {
		if !stamp.Foreign(claim) {
			continue
		}
		if _, err := Patch(ctx, e.Client, claim, func(claim *karpv1.NodeClaim) { stamp.Adopt(claim, owner) }); err != nil {
			return err
		}
	}
	return nil
}

// ClassFault returns why the class of that name, which may be nil, cannot launch, as a
// condition's reason and message. Both are empty if it can.
func (e Env) ClassFault(name string, class model.NodeClass) (reason, message string) {
	named := fmt.Sprintf("%s %q ", e.State.Cloud.Class.Kind, name)
	if class == nil {
		return karpv1.ReasonNodeClassNotFound, named + "does not exist; create it or correct the nodeClassRef"
	}
	switch fault, ready := model.ClassFault(class), model.Readiness(class); {
	case fault == "":
		return "", ""
	case class.GetDeletionTimestamp() != nil:
		return karpv1.ReasonNodeClassTerminating, named + fault
	case ready.Status == metav1.ConditionFalse:
		return ready.Reason, named + fault
	default:
		return karpv1.ReasonNodeClassReadinessUnknown, named + fault
	}
}
