// Package nodeoverlay says in the status of each NodeOverlay whether it is applied.
// Planning judges the overlays for itself, and does not wait for that.
package nodeoverlay

import (
	"context"
	"errors"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	karpv1alpha1 "github.com/stowage-sh/stowage/apis/karpenter/v1alpha1"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/write"
	"github.com/stowage-sh/stowage/pkg/internal/controllers"
	"github.com/stowage-sh/stowage/pkg/internal/kube/conditions"
	"github.com/stowage-sh/stowage/pkg/internal/model/overlay"
)

// recheckAfter picks up changes to the catalog.
const recheckAfter = 5 * time.Minute

// Controller judges all overlays in one reconcile, as each may conflict with any other.
type Controller struct{ controllers.Env }

// Register adds the controller to its runtime.
func (c *Controller) Register() error {
	all := controllers.Enqueue(0, func(client.Object) []string { return []string{"all"} })
	respecified := predicate.GenerationChangedPredicate{}
	return c.Controller(1).
		Watches(&karpv1alpha1.NodeOverlay{}, all).
		Watches(&karpv1.NodePool{}, all, respecified).
		Watches(c.Cloud.NewClass(), all).
		Complete(c.Reconcile)
}

// Reconcile brings the status of every overlay up to date.
func (c *Controller) Reconcile(ctx context.Context, _ string) (time.Duration, error) {
	overlays := c.State.Overlays.List()
	if len(overlays) == 0 {
		return 0, nil
	}
	types, unlisted := c.UsableTypes(ctx)
	errs := []error{unlisted}
	faults := overlay.Resolve(c.State.Cloud, overlays, c.State.ManagedPools(), types).Faults
	for _, object := range overlays {
		fault, faulty := faults[object.Name]
		changed, err := write.PatchStatus(ctx, c.Client, object, func(object *karpv1alpha1.NodeOverlay) {
			edit := conditions.Edit(object, &object.Status.Conditions, c.Clock.Now())
			edit.TrueUnless(karpv1.ConditionValidationSucceeded, fault.Reason, fault.Message)
			edit.Summarize(karpv1.ConditionValidationSucceeded)
		})
		if errs = append(errs, err); faulty && changed != object {
			c.Events.Warning(object, fault.Reason, fault.Message)
		}
	}
	return recheckAfter, errors.Join(errs...)
}
