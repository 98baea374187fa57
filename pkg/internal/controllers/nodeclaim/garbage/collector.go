// Package garbage ends instances that no NodeClaim has, and deletes NodeClaims
// whose instance is gone. It acts only on complete listings, and confirms with
// the API server whatever the cache suggests.
package garbage

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/cloud"
	"github.com/stowage-sh/stowage/pkg/internal/controllers"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/metrics"
)

const (
	// Interval is the time between collections.
	Interval = 2 * time.Minute
	// restPerInstance spaces the collections of a large cluster further, as reading its
	// listing is most of what an idle controller does.
	restPerInstance = time.Minute / 1000
	// minAge leaves time for a launch to be recorded on its claim.
	minAge = time.Minute
)

// Collector runs on the leader.
type Collector struct {
	controllers.Env
	// Listed is given each complete listing, and the time at which it began.
	Listed func(time.Time, []*cloud.Instance)

	restUntil time.Time
}

// Register adds the collector to its runtime.
func (c *Collector) Register() error { return c.Every(Interval, c.collect) }

// collect makes one pass in both directions, unless it is too soon.
func (c *Collector) collect(ctx context.Context) error {
	began := c.Clock.Now()
	if began.Before(c.restUntil) {
		return nil
	}
	instances, err := c.Cloud.List(ctx)
	if err != nil {
		return fmt.Errorf("listing instances: %w", err)
	}
	c.Listed(began, instances)
	if err := errors.Join(c.collectInstances(ctx, instances), c.collectClaims(ctx, instances)); err != nil {
		return err
	}
	c.restUntil = began.Add(time.Duration(len(instances)) * restPerInstance)
	return nil
}

func (c *Collector) collectInstances(ctx context.Context, instances []*cloud.Instance) error {
	suspects := orphans(instances, c.State.Claims.List(), c.Clock.Now())
	if len(suspects) == 0 {
		return nil
	}
	// A claim exists before its instance does, so this later listing misses none.
	var claims karpv1.NodeClaimList
	if err := c.Live.List(ctx, &claims); err != nil {
		return fmt.Errorf("confirming that instances have no NodeClaim: %w", err)
	}
	nodes := lo.KeyBy(c.State.Nodes.List(), func(node *corev1.Node) string { return node.Spec.ProviderID })
	var errs []error
	for _, instance := range orphans(suspects, lo.ToSlicePtr(claims.Items), c.Clock.Now()) {
		errs = append(errs, c.end(ctx, instance, nodes[instance.ProviderID]))
	}
	return errors.Join(errs...)
}

// orphans returns the instances that no claim has or may be about to have.
func orphans(instances []*cloud.Instance, claims []*karpv1.NodeClaim, now time.Time) []*cloud.Instance {
	owned, launching := map[string]bool{}, map[string]bool{}
	var tokens []string
	for _, claim := range claims {
		if claim.Status.ProviderID != "" {
			owned[claim.Status.ProviderID] = true
		} else if token := annotations.LaunchToken(claim); token != "" {
			launching[claim.Name] = true
			tokens = append(tokens, token)
		}
	}
	return slices.DeleteFunc(slices.Clone(instances), func(instance *cloud.Instance) bool {
		awaited := launching[instance.ClaimName] || instance.ClaimName == "" && len(launching) > 0
		if instance.SharedToken != "" {
			awaited = slices.ContainsFunc(tokens, func(token string) bool { return strings.HasPrefix(token, instance.SharedToken) })
		}
		return owned[instance.ProviderID] || awaited || instance.Terminating || now.Sub(instance.LaunchedAt) < minAge
	})
}

// end terminates an orphan. If its Node has registered, it may run pods, so the
// termination controller gets to drain it first.
func (c *Collector) end(ctx context.Context, instance *cloud.Instance, node *corev1.Node) error {
	if node == nil || !kube.Registered(node, nil) || released(node) {
		if err := c.Cloud.Terminate(ctx, instance.ProviderID); err != nil && !errors.Is(err, cloud.ErrNotFound) {
			return fmt.Errorf("terminating %s: %w", instance.ProviderID, err)
		}
	} else if node.DeletionTimestamp != nil {
		return nil
	}
	log.FromContext(ctx).Info("ending an instance that no NodeClaim has", "providerID", instance.ProviderID)
	metrics.InstancesCollected.Inc()
	if node == nil {
		return nil
	}
	return c.DeleteNode(ctx, node, nil)
}

// released reports whether a Node is being deleted and no longer waits for a drain.
func released(node *corev1.Node) bool {
	return node.DeletionTimestamp != nil && !controllerutil.ContainsFinalizer(node, karpv1.TerminationFinalizer)
}

func (c *Collector) collectClaims(ctx context.Context, instances []*cloud.Instance) error {
	listed := lo.KeyBy(instances, func(instance *cloud.Instance) string { return instance.ProviderID })
	var errs []error
	for _, claim := range c.State.Claims.List() {
		if claim.Status.ProviderID == "" || claim.DeletionTimestamp != nil || !c.State.Manages(claim) {
			continue
		}
		if instance, found := listed[claim.Status.ProviderID]; found && instance.Terminating || !found && !c.Fresh(claim) {
			errs = append(errs, c.discardIfDead(ctx, claim))
		}
	}
	return errors.Join(errs...)
}

func (c *Collector) discardIfDead(ctx context.Context, claim *karpv1.NodeClaim) error {
	switch instance, err := c.Cloud.Get(ctx, claim.Status.ProviderID); {
	case err == nil && !instance.Terminating, c.ReportNotOwned(claim, err):
		return nil
	case err != nil && !errors.Is(err, cloud.ErrNotFound):
		return fmt.Errorf("confirming that %s is gone: %w", claim.Status.ProviderID, err)
	}
	if slices.ContainsFunc(c.State.NodesOf(claim), kube.Ready) {
		return nil
	}
	if node, err := c.LiveNode(ctx, claim); err != nil || node != nil && kube.Ready(node) {
		return err
	}
	return client.IgnoreNotFound(c.Discard(ctx, claim, "garbage_collected", "InstanceNotFound", "Instance "+claim.Status.ProviderID+" is gone"))
}
