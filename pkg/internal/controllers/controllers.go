// Package controllers holds what the reconcilers in its subpackages share.
package controllers

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud"
	"github.com/stowage-sh/stowage/pkg/internal/cluster"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/write"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/kube/conditions"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/drain"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/metrics"
)

const (
	// VisibilityDelay is how long the cloud may deny knowing a new instance.
	VisibilityDelay = 5 * time.Minute
	// PollInterval paces a wait for something that raises no event.
	PollInterval = 2 * time.Second
)

// Env is what a reconciler works with.
type Env struct {
	cluster.Access
	// Name is the controller's, in logs and metrics.
	Name    string
	Runtime Runtime
	Cloud   cloud.Provider
}

// SetConditions changes a claim's conditions.
func (e Env) SetConditions(ctx context.Context, claim *karpv1.NodeClaim, change func(conditions.Editor)) (*karpv1.NodeClaim, error) {
	return write.PatchStatus(ctx, e.Client, claim, func(claim *karpv1.NodeClaim) {
		change(conditions.Edit(claim, &claim.Status.Conditions, e.Clock.Now()))
	})
}

// EnsureFinalizer gives a Node the finalizer that has it drained, unless it is too late.
func (e Env) EnsureFinalizer(ctx context.Context, node *corev1.Node) (*corev1.Node, error) {
	if node.DeletionTimestamp != nil || controllerutil.ContainsFinalizer(node, karpv1.TerminationFinalizer) {
		return node, nil
	}
	return write.Patch(ctx, e.Client, node, func(node *corev1.Node) { controllerutil.AddFinalizer(node, karpv1.TerminationFinalizer) })
}

// DeleteNode deletes a Node so that, if it has registered, it is drained first.
// claim may be nil. It fails on a stale Node, which may have lost its finalizer.
func (e Env) DeleteNode(ctx context.Context, node *corev1.Node, claim *karpv1.NodeClaim) (err error) {
	if node.DeletionTimestamp != nil {
		return nil
	}
	if kube.Registered(node, claim) {
		if node, err = e.EnsureFinalizer(ctx, node); err != nil {
			return client.IgnoreNotFound(err)
		}
	}
	return client.IgnoreNotFound(write.DeleteUnchanged(ctx, e.Client, node))
}

// Discard deletes a claim that will never be a working node, unless it has
// changed since it was read. reason is a value of the disruption metric's label.
func (e Env) Discard(ctx context.Context, claim *karpv1.NodeClaim, reason, eventReason, message string) error {
	if err := write.DeleteUnchanged(ctx, e.Client, claim); err != nil {
		return err
	}
	log.FromContext(ctx).Info("deleted NodeClaim", "NodeClaim", claim.Name, "reason", reason, "cause", message)
	e.Events.Warning(claim, eventReason, message)
	metrics.ClaimsDisrupted.WithLabelValues(reason, kube.PoolName(claim), claim.Labels[karpv1.CapacityTypeLabelKey]).Inc()
	return nil
}

// EndGrace sets the deadline of a claim's drain to now.
func (e Env) EndGrace(ctx context.Context, claim *karpv1.NodeClaim) error {
	_, err := write.PatchAnyVersion(ctx, e.Client, claim, func(claim *karpv1.NodeClaim) { drain.SetDeadline(claim, e.Clock.Now()) })
	return err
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

// UsableTypes returns, by class name, the instance types of the classes that can launch.
// With an error, it returns those that could be listed.
func (e Env) UsableTypes(ctx context.Context) (types map[string][]*catalog.InstanceType, failures error) {
	types = map[string][]*catalog.InstanceType{}
	for _, class := range e.State.Classes.List() {
		if model.ClassFault(class) == "" {
			listed, err := e.Cloud.InstanceTypes(ctx, class)
			types[class.GetName()], failures = listed, errors.Join(failures, err)
		}
	}
	return types, failures
}
