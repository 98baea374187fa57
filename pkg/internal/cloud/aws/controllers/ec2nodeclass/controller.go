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
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/classes"
	"github.com/stowage-sh/stowage/pkg/internal/controllers"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/metrics"
)

const (
	refreshInterval = time.Minute
	// retryInterval applies to a class that is not ready.
	retryInterval = 10 * time.Second
)

// Resolver is what the controller needs of AWS beyond a cloud.Provider.
type Resolver interface {
	// ResolveClass looks up what the class selects, creates its instance profile if it
	// needs one, and writes the results and every condition but Ready into class.Status.
	// A failed lookup keeps the previous result and is returned.
	ResolveClass(ctx context.Context, class *awsv1.EC2NodeClass) error
	// ReleaseClass deletes what was created for a class that no claim uses.
	ReleaseClass(ctx context.Context, class *awsv1.EC2NodeClass) error
}

// Controller reconciles EC2NodeClasses.
type Controller struct {
	controllers.Env
	Resolver Resolver
}

// Register returns a function that adds the controller to a manager.
func Register(mgr manager.Manager, resolver Resolver) func(controllers.Env) error {
	return func(env controllers.Env) error { return (&Controller{env, resolver}).register(mgr) }
}

func (c *Controller) register(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).Named(controllers.ClassController).WithOptions(controllers.Workers(10)).
		For(&awsv1.EC2NodeClass{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Watches(&karpv1.NodeClaim{}, controllers.Enqueue(0, func(claim *karpv1.NodeClaim) []string {
			if class := c.State.Classes.Get(claim.Spec.NodeClassRef.Name); class != nil && class.GetDeletionTimestamp() != nil {
				return []string{class.GetName()}
			}
			return nil
		})).
		Complete(c)
}

// Reconcile resolves a class, or releases one that is being deleted.
func (c *Controller) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	switch class, _ := c.State.Classes.Get(request.Name).(*awsv1.EC2NodeClass); {
	case class == nil:
		return reconcile.Result{}, nil
	case class.DeletionTimestamp != nil:
		return controllers.Result(c.release(ctx, class))
	default:
		return controllers.Result(c.resolve(ctx, class))
	}
}

func (c *Controller) resolve(ctx context.Context, class *awsv1.EC2NodeClass) (time.Duration, error) {
	stamp := c.Cloud.Stamp(class)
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
		lookup = metrics.CloudCall(ctx, c.Cloud, controllers.ClassController, "ResolveClass", func(ctx context.Context) error { return c.Resolver.ResolveClass(ctx, class) })
		classes.Summarize(class, c.Clock.Now())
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
		return c.State.Cloud.Manages(claim.Spec.NodeClassRef) && claim.Spec.NodeClassRef.Name == class.Name
	}) {
		return controllers.PollInterval, nil
	}
	if err := metrics.CloudCall(ctx, c.Cloud, controllers.ClassController, "ReleaseClass", func(ctx context.Context) error { return c.Resolver.ReleaseClass(ctx, class.DeepCopy()) }); err != nil {
		return 0, fmt.Errorf("deleting the class's cloud resources: %w", err)
	}
	_, err := controllers.Patch(ctx, c.Client, class, func(class *awsv1.EC2NodeClass) {
		controllerutil.RemoveFinalizer(class, awsv1.TerminationFinalizer)
	})
	return 0, err
}
