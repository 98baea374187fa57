package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/cloud"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/write"
	"github.com/stowage-sh/stowage/pkg/internal/controllers"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/kube/conditions"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
	"github.com/stowage-sh/stowage/pkg/internal/model/overlay"
)

// The delay before another launch grows with the claim's age, between these.
const (
	minRetryDelay = time.Second
	maxRetryDelay = 30 * time.Second
)

// launch makes one attempt to get an instance for a claim.
func (c *Controller) launch(ctx context.Context, claim *karpv1.NodeClaim) (time.Duration, error) {
	if left := c.retryDelay(claim); left > 0 {
		return min(left, controllers.PollInterval), nil
	}
	name := claim.Spec.NodeClassRef.Name
	class := c.State.Classes.Get(name)
	if class != nil && annotations.LaunchToken(claim) != "" {
		claim, err := c.LiveClaim(ctx, claim.Name)
		if err != nil || claim.Status.ProviderID != "" || annotations.LaunchToken(claim) == "" || claim.DeletionTimestamp != nil {
			return controllers.PollInterval, err
		}
		return c.attempt(ctx, claim, class, true)
	}
	if reason, message := c.ClassFault(name, class); reason != "" {
		// A claim that was applied together with its class gets a moment for that to arrive.
		justApplied := !annotations.HasPods(claim) && c.Clock.Since(claim.CreationTimestamp.Time) < 5*controllers.PollInterval
		if justApplied || reason == karpv1.ReasonNodeClassReadinessUnknown {
			return c.retryLater(ctx, claim, "NodeClassNotReady", message)
		}
		return 0, c.Discard(ctx, claim, "nodeclass_not_ready", "NodeClassNotReady", message)
	}

	labels, offerings := claim.Labels, annotations.Offerings(claim)
	if len(offerings) == 0 {
		types, err := c.Cloud.InstanceTypes(ctx, class)
		if err != nil {
			log.FromContext(ctx).Error(err, "listing instance types")
			return c.retryLater(ctx, claim, "InstanceTypesUnknown", "instance types cannot be listed at present; see the controller's log")
		}
		labels = ownLabels(c.State.Cloud, claim)
		types = c.State.AsMeasured(class, types)
		overlays := overlay.Resolve(c.State.Cloud, c.State.Overlays.List(), c.State.ManagedPools(), map[string][]*catalog.InstanceType{name: types})
		if offerings = cheapestOfferings(c.State.Cloud, claim, labels, overlays.ForClaim(claim, labels, types)); len(offerings) == 0 {
			return c.retryLater(ctx, claim, "NoCompatibleInstanceTypes", "no available offering meets spec.requirements and spec.resources.requests")
		}
	}
	// The patch fails on a stale claim, so no second token replaces one in flight.
	claim, err := write.Patch(ctx, c.Client, claim, func(claim *karpv1.NodeClaim) {
		controllerutil.AddFinalizer(claim, karpv1.TerminationFinalizer)
		claim.Labels = labels
		annotations.SetOfferings(claim, offerings)
		c.Cloud.Stamp(class).Apply(claim)
		maps.Copy(claim.Annotations, c.Cloud.LaunchAnnotations(class))
		annotations.SetLaunchToken(claim, string(uuid.NewUUID()))
	})
	if err != nil {
		return 0, err
	}
	return c.attempt(ctx, claim, class, false)
}

func (c *Controller) attempt(ctx context.Context, claim *karpv1.NodeClaim, class model.NodeClass, replay bool) (time.Duration, error) {
	claim, outcome, err := c.send(ctx, claim, class, replay)
	failure, definite := errors.AsType[*cloud.LaunchError](outcome)
	switch {
	case err != nil || outcome == nil:
		return 0, err
	case !definite:
		log.FromContext(ctx).Error(outcome, "the outcome of a launch is unknown; repeating it with the same token")
		return c.retryLater(ctx, claim, "LaunchOutcomeUnknown", "the cloud gave no clear answer; see the controller's log")
	case failure.Failure == cloud.NoCapacity:
		return 0, c.Discard(ctx, claim, "insufficient_capacity", "InsufficientCapacityError", failure.Message)
	}
	log.FromContext(ctx).Error(failure, "launching", "code", failure.Code)
	c.Events.Warning(claim, "LaunchFailed", failure.Message)
	return c.retryLater(ctx, claim, lo.CoalesceOrEmpty(failure.Code, "LaunchFailed"), failure.Message)
}

// send makes the launch that the claim's token stands for, and records what is
// then known. outcome is the cloud's error, and err is a failure to record.
func (c *Controller) send(ctx context.Context, claim *karpv1.NodeClaim, class model.NodeClass, replay bool) (_ *karpv1.NodeClaim, outcome, err error) {
	instance, outcome := c.Cloud.Launch(ctx, cloud.LaunchRequest{
		Claim: claim.DeepCopy(), Class: class, Offerings: annotations.Offerings(claim), Subnets: plannedSubnets(claim, c.Cloud.SelectedSubnets(class)),
		Token: annotations.LaunchToken(claim), Replay: replay,
		Record: func(ctx context.Context, shared string) (err error) {
			claim, err = write.PatchAnyVersion(ctx, c.Client, claim, func(claim *karpv1.NodeClaim) { annotations.SetLaunchToken(claim, shared) })
			return err
		},
	})
	if _, definite := errors.AsType[*cloud.LaunchError](outcome); outcome != nil && !definite {
		return claim, outcome, ctx.Err()
	}
	// This patch has no lock: the plan's record may have changed during the launch,
	// and the answer is too dear to lose to that.
	answered, err := write.PatchAnyVersion(ctx, c.Client, claim, func(claim *karpv1.NodeClaim) {
		if outcome != nil {
			annotations.SetLaunchToken(claim, "")
		} else {
			claim.Labels = lo.Assign(claim.Labels, instance.Labels)
		}
	})
	if outcome != nil || err != nil {
		return answered, outcome, err
	}
	claim, err = write.PatchStatus(ctx, c.Client, answered, func(claim *karpv1.NodeClaim) {
		claim.Status.ProviderID, claim.Status.ImageID = instance.ProviderID, instance.ImageID
		claim.Status.Capacity, claim.Status.Allocatable = instance.Capacity.DeepCopy(), instance.Allocatable.DeepCopy()
		edit := conditions.Edit(claim, &claim.Status.Conditions, c.Clock.Now())
		edit.True(karpv1.ConditionLaunched)
		edit.Unknown(karpv1.ConditionRegistered, reasonNoNode, messageNoNode)
		edit.Summarize(stages...)
	})
	if err == nil {
		what := fmt.Sprintf("%s %s in %s", claim.Labels[karpv1.CapacityTypeLabelKey], claim.Labels[corev1.LabelInstanceTypeStable], claim.Labels[corev1.LabelTopologyZone])
		log.FromContext(ctx).Info("launched NodeClaim", "providerID", instance.ProviderID, "offering", what)
		c.Events.Normal(claim, karpv1.ConditionLaunched, "Launched "+what)
	}
	return claim, nil, err
}

// retryLater records why a claim has not launched, or deletes it if its time is up.
func (c *Controller) retryLater(ctx context.Context, claim *karpv1.NodeClaim, reason, message string) (time.Duration, error) {
	if c.Clock.Since(claim.CreationTimestamp.Time) >= LaunchTimeout {
		message = fmt.Sprintf("No instance was launched within %.0f minutes: %s", LaunchTimeout.Minutes(), message)
		if err := c.Discard(ctx, claim, "launch_timeout", "LaunchTimeout", message); err != nil {
			return 0, err
		}
		c.Attempts.TimedOut(kube.PoolName(claim), reason, message)
		return 0, nil
	}
	delay := c.backOff(claim)
	_, err := c.SetConditions(ctx, claim, func(edit conditions.Editor) {
		edit.Unknown(karpv1.ConditionLaunched, reason, message)
		edit.Summarize(stages...)
	})
	return min(delay, controllers.PollInterval), err
}

func (c *Controller) backOff(claim *karpv1.NodeClaim) time.Duration {
	delay := wait.Jitter(lo.Clamp(c.Clock.Since(claim.CreationTimestamp.Time)/2, minRetryDelay, maxRetryDelay), .2)
	c.retryAt.Store(claim.Name, c.Clock.Now().Add(delay))
	return delay
}

func (c *Controller) retryDelay(claim *karpv1.NodeClaim) time.Duration {
	stored, _ := c.retryAt.Load(claim.Name)
	if at, waiting := stored.(time.Time); waiting {
		return at.Sub(c.Clock.Now())
	}
	return 0
}
