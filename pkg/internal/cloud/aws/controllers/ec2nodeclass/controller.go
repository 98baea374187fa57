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
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/classes"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/write"
	"github.com/stowage-sh/stowage/pkg/internal/controllers"
	"github.com/stowage-sh/stowage/pkg/internal/model"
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

// Register returns a function that adds the controller to an Env's manager.
func Register(resolver Resolver) func(controllers.Env) error {
	return func(env controllers.Env) error {
		c := &Controller{env, resolver}
		return c.Controller(10).
			For(&awsv1.EC2NodeClass{}, predicate.GenerationChangedPredicate{}).
			Watches(&karpv1.NodeClaim{}, controllers.Enqueue(0, func(claim *karpv1.NodeClaim) []string {
				if class := c.State.Classes.Get(claim.Spec.NodeClassRef.Name); class != nil && class.GetDeletionTimestamp() != nil {
					return []string{class.GetName()}
				}
				return nil
			})).
			Complete(controllers.Each(c.State.Classes.Get, c.Reconcile))
	}
}

// Reconcile resolves a class, or releases one that is being deleted.
func (c *Controller) Reconcile(ctx context.Context, class model.NodeClass) (time.Duration, error) {
	if class.GetDeletionTimestamp() != nil {
		return c.release(ctx, classes.EC2(class))
	}
	return c.resolve(ctx, classes.EC2(class))
}

func (c *Controller) resolve(ctx context.Context, class *awsv1.EC2NodeClass) (time.Duration, error) {
	stamp := c.Cloud.Stamp(class)
	if err := c.AdoptClassHashes(ctx, class, c.State.ClaimsOfClass(class.Name)); err != nil {
		return 0, err
	}
	// The finalizer comes before anything that it would have to clean up.
	class, err := write.Patch(ctx, c.Client, class, func(class *awsv1.EC2NodeClass) {
		controllerutil.AddFinalizer(class, awsv1.TerminationFinalizer)
		stamp.Apply(class)
	})
	if err != nil {
		return 0, err
	}
	var lookup error
	class, err = write.PatchStatus(ctx, c.Client, class, func(class *awsv1.EC2NodeClass) {
		lookup = metrics.CloudCall(ctx, c.Cloud, c.Name, "ResolveClass", func(ctx context.Context) error { return c.Resolver.ResolveClass(ctx, class) })
		classes.Summarize(class, c.Clock.Now())
	})
	controllers.LogError(ctx, lookup, "resolving EC2NodeClass")
	failure := c.followReservations(ctx, class)
	controllers.LogError(ctx, failure, "following the capacity reservations of NodeClaims")
	if lookup != nil || failure != nil || !meta.IsStatusConditionTrue(class.Status.Conditions, awsv1.ConditionReady) {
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
		return c.State.Manages(&claim) && claim.Spec.NodeClassRef.Name == class.Name
	}) {
		return controllers.PollInterval, nil
	}
	if err := metrics.CloudCall(ctx, c.Cloud, c.Name, "ReleaseClass", func(ctx context.Context) error { return c.Resolver.ReleaseClass(ctx, class.DeepCopy()) }); err != nil {
		return 0, fmt.Errorf("deleting the class's cloud resources: %w", err)
	}
	_, err := write.Patch(ctx, c.Client, class, func(class *awsv1.EC2NodeClass) {
		controllerutil.RemoveFinalizer(class, awsv1.TerminationFinalizer)
	})
	return 0, err
}
