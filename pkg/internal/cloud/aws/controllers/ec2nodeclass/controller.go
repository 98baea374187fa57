// Package ec2nodeclass keeps the status of EC2NodeClasses current, follows the ends
// of their capacity reservations, and holds a deleted class until its claims and
// cloud resources are gone.
package ec2nodeclass

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/annotations/drifthash"
	"github.com/stowage-sh/stowage/pkg/internal/controllers"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/kube/conditions"
)

const (
	refreshInterval = time.Minute
	// retryInterval applies to a class that is not ready.
	retryInterval = 10 * time.Second
)

// Controller reconciles EC2NodeClasses.
type Controller struct{ controllers.Env }

// Register adds the controller to a manager.
func (c *Controller) Register(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).Named("nodeclass").WithOptions(controllers.Workers(10)).
		For(&awsv1.EC2NodeClass{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Watches(&karpv1.NodeClaim{}, controllers.Enqueue(0, func(claim *karpv1.NodeClaim) []string {
			if class := c.State.Classes.Get(claim.Spec.NodeClassRef.Name); class != nil && class.DeletionTimestamp != nil {
				return []string{class.Name}
			}
			return nil
		})).
		Complete(c)
}

// Reconcile resolves a class, or releases one that is being deleted.
func (c *Controller) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	switch class := c.State.Classes.Get(request.Name); {
	case class == nil:
		return reconcile.Result{}, nil
	case class.DeletionTimestamp != nil:
		return controllers.Result(c.release(ctx, class))
	default:
		return controllers.Result(c.resolve(ctx, class))
	}
}

func (c *Controller) resolve(ctx context.Context, class *awsv1.EC2NodeClass) (time.Duration, error) {
	stamp := drifthash.OfClass(class)
	if err := c.AdoptHashes(ctx, stamp, class, c.State.ClaimsOfClass(class.Name)); err != nil {
		return 0, err
	}
	// The finalizer comes before anything that it would have to clean up.
	class, err := controllers.Patch(ctx, c.Client, class, func(class *awsv1.EC2NodeClass) {
		controllerutil.AddFinalizer(class, awsv1.TerminationFinalizer)
		stamp.Apply(class)
	})
	if err != nil {
		return 0, err
	}
	var lookup error
	class, err = controllers.PatchStatus(ctx, c.Client, class, func(class *awsv1.EC2NodeClass) {
		lookup = c.Cloud.ResolveClass(ctx, class)
		conditions.Edit(class, &class.Status.Conditions, c.Clock.Now()).Summarize(dependencies(class)...)
	})
	if lookup != nil && ctx.Err() == nil {
		log.FromContext(ctx).Error(lookup, "resolving EC2NodeClass")
	}
	if failure := c.followReservations(ctx, class); failure != nil {
		if ctx.Err() == nil {
			log.FromContext(ctx).Error(failure, "following the capacity reservations of NodeClaims")
		}
		return retryInterval, err
	}
	if lookup != nil || !meta.IsStatusConditionTrue(class.Status.Conditions, awsv1.ConditionReady) {
		return retryInterval, err
	}
	return refreshInterval, err
}

func dependencies(class *awsv1.EC2NodeClass) []string {
	kinds := []string{
		awsv1.ConditionAMIsReady, awsv1.ConditionSubnetsReady, awsv1.ConditionSecurityGroupsReady,
		awsv1.ConditionInstanceProfileReady, awsv1.ConditionPlacementGroupReady, awsv1.ConditionValidationSucceeded,
	}
	if meta.FindStatusCondition(class.Status.Conditions, awsv1.ConditionCapacityReservationsReady) != nil {
		kinds = append(kinds, awsv1.ConditionCapacityReservationsReady)
	}
	return kinds
}

func (c *Controller) release(ctx context.Context, class *awsv1.EC2NodeClass) (time.Duration, error) {
	if !controllerutil.ContainsFinalizer(class, awsv1.TerminationFinalizer) {
		return 0, nil
	}
	if len(c.State.ClaimsOfClass(class.Name)) > 0 {
		c.Events.Normal(class, "WaitingOnNodeClaimTermination", "NodeClaims still use this class; delete them or their NodePool")
		return refreshInterval, c.followReservations(ctx, class)
	}
	var claims karpv1.NodeClaimList
	if err := c.Live.List(ctx, &claims); err != nil {
		return 0, fmt.Errorf("confirming that no NodeClaim uses the class: %w", err)
	}
	if slices.ContainsFunc(claims.Items, func(claim karpv1.NodeClaim) bool {
		return kube.Managed(claim.Spec.NodeClassRef) && claim.Spec.NodeClassRef.Name == class.Name
	}) {
		return controllers.PollInterval, nil
	}
	if err := c.Cloud.ReleaseClass(ctx, class.DeepCopy()); err != nil {
		return 0, fmt.Errorf("deleting the class's cloud resources: %w", err)
	}
	_, err := controllers.Patch(ctx, c.Client, class, func(class *awsv1.EC2NodeClass) {
		controllerutil.RemoveFinalizer(class, awsv1.TerminationFinalizer)
	})
	return 0, err
}
