// Package lifecycle takes a NodeClaim from its creation to its end: launch,
// registration, initialisation, and the release of its instance.
package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/cloud"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/write"
	"github.com/stowage-sh/stowage/pkg/internal/controllers"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/nodepool"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/kube/conditions"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/nomination"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/registration"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/metrics"
)

// Both time-outs count from the claim's creation.
const (
	LaunchTimeout       = 5 * time.Minute
	RegistrationTimeout = 15 * time.Minute
)

const (
	reasonNoNode  = "NodeNotFound"
	messageNoNode = "no Node has the instance's provider ID"
)

var stages = []string{karpv1.ConditionLaunched, karpv1.ConditionRegistered, karpv1.ConditionInitialized}

// Controller reconciles NodeClaims.
type Controller struct {
	controllers.Env
	Attempts *nodepool.Attempts
	// Nominate makes nodes register with a nomination.
	Nominate bool

	// retryAt holds, by claim name, when a failed launch may be tried again.
	// Without it, the writes that record a failure would set off the next attempt.
	retryAt sync.Map
}

// Register adds the controller to its runtime.
func (c *Controller) Register() error {
	// Launches wait on the cloud, and must leave workers for nodes that register.
	return c.Controller(200).
		For(&karpv1.NodeClaim{}).
		Watches(&corev1.Node{}, controllers.Enqueue(0, func(node *corev1.Node) []string {
			if claim := c.State.ClaimOf(node); claim != nil {
				return []string{claim.Name}
			}
			return nil
		})).
		Complete(c.Reconcile)
}

// Reconcile takes a claim's next step.
func (c *Controller) Reconcile(ctx context.Context, name string) (time.Duration, error) {
	switch claim := c.State.ManagedClaim(name); {
	case claim == nil:
		c.retryAt.Delete(name)
		return 0, nil
	case c.Client.Behind(claim):
		return controllers.PollInterval, nil
	case claim.DeletionTimestamp != nil:
		return c.finalize(ctx, claim)
	case claim.Status.ProviderID == "":
		return c.launch(ctx, claim)
	default:
		return c.join(ctx, claim)
	}
}

// join looks after a claim that has an instance. Its conditions follow the Node
// as cached, so that no snapshot has a claim that is ahead of its Node.
func (c *Controller) join(ctx context.Context, claim *karpv1.NodeClaim) (time.Duration, error) {
	claim, err := write.Patch(ctx, c.Client, claim, func(claim *karpv1.NodeClaim) {
		controllerutil.AddFinalizer(claim, karpv1.TerminationFinalizer)
	})
	if err != nil {
		return 0, err
	}
	nodes := c.State.NodesOf(claim)
	if len(nodes) != 1 {
		return c.awaitNode(ctx, claim, len(nodes))
	}
	node := nodes[0]
	if node.DeletionTimestamp != nil {
		return 0, c.DeleteClaim(ctx, claim)
	}
	if !registration.Done(node, claim) {
		err := c.register(ctx, claim, node)
		if err != nil && !apierrors.IsConflict(err) && c.overdue(claim) {
			return 0, c.timeOut(ctx, claim, "its Node cannot be changed: "+err.Error())
		}
		return 0, err
	}
	if node, err = c.EnsureFinalizer(ctx, node); err != nil {
		return 0, err
	}
	c.State.Measure(claim, node)

	initialized := node.Labels[karpv1.InitializedLabelKey] == "true"
	reason, cause := registration.Obstacle(claim, node)
	if !initialized && reason == "" {
		// The label makes the node count against budgets, which the deletion of a claim that
		// was still booting has not allowed for.
		if current, err := c.LiveClaim(ctx, claim.Name); err != nil || current.DeletionTimestamp != nil {
			return 0, err
		}
		_, err := write.Patch(ctx, c.Client, node, func(node *corev1.Node) { node.Labels[karpv1.InitializedLabelKey] = "true" })
		return 0, err
	}
	before, shortfall := claim, registration.Shortfall(claim, node)
	claim, err = write.PatchStatus(ctx, c.Client, claim, func(claim *karpv1.NodeClaim) {
		claim.Status.NodeName = node.Name
		edit := conditions.Edit(claim, &claim.Status.Conditions, c.Clock.Now())
		edit.True(karpv1.ConditionLaunched)
		edit.True(karpv1.ConditionRegistered)
		if initialized || kube.Reached(before, karpv1.ConditionInitialized) {
			edit.True(karpv1.ConditionInitialized)
			edit.TrueUnless(karpv1.ConditionConsistentStateFound, "ConsistencyCheckFailed", shortfall)
		} else {
			edit.Unknown(karpv1.ConditionInitialized, reason, cause.String())
		}
		edit.Summarize(stages...)
	})
	if err != nil {
		return 0, err
	}
	c.announce(ctx, before, claim)
	if shortfall != "" && kube.Reached(claim, karpv1.ConditionInitialized) {
		c.Events.Warning(claim, "FailedConsistencyCheck", shortfall)
	}
	wait, err := c.tag(ctx, claim)
	if err != nil || kube.Reached(claim, karpv1.ConditionInitialized) {
		return wait, err
	}
	return cmp.Or(wait, time.Minute), c.giveUp(ctx, claim, cause.Problem)
}

// giveUp deletes a claim whose node is not going to be initialised, so that its pods are
// planned again. A node that runs a workload all the same is left to a move.
func (c *Controller) giveUp(ctx context.Context, claim *karpv1.NodeClaim, obstacle string) error {
	cause, overdue := registration.GiveUp(claim, c.Clock.Now())
	if cause == "" {
		return nil
	}
	node, err := c.LiveNode(ctx, claim)
	if node == nil {
		return err
	}
	reason, _ := registration.Obstacle(claim, node)
	if pods, err := c.LivePods(ctx, node.Name); err != nil || reason == "" || slices.ContainsFunc(pods, kube.Workload) ||
		node.Labels[karpv1.InitializedLabelKey] == "true" || node.Annotations[karpv1.DoNotDisruptAnnotationKey] == "true" {
		return err
	}
	if overdue {
		_, err := c.RecordFailure(ctx, claim, "was not initialized: "+obstacle)
		controllers.LogError(ctx, err, "backing off")
	}
	return c.Discard(ctx, claim, "not_initialized", "NotInitialized", fmt.Sprintf("The node is given up, as %s and %s", obstacle, cause))
}

// announce reports the stages that a claim has just reached.
func (c *Controller) announce(ctx context.Context, before, claim *karpv1.NodeClaim) {
	logger := log.FromContext(ctx).WithValues("Node", claim.Status.NodeName)
	if !kube.Reached(before, karpv1.ConditionRegistered) {
		logger.Info("registered NodeClaim")
		c.Events.Normal(claim, karpv1.ConditionRegistered, "Node "+claim.Status.NodeName+" has joined the cluster")
		c.Attempts.Registered(kube.PoolName(claim))
		metrics.NodesCreated.WithLabelValues(kube.PoolName(claim), claim.Labels[corev1.LabelTopologyZone]).Inc()
	}
	if !kube.Reached(before, karpv1.ConditionInitialized) && kube.Reached(claim, karpv1.ConditionInitialized) {
		logger.Info("initialized NodeClaim")
		c.Events.Normal(claim, karpv1.ConditionInitialized, "Node "+claim.Status.NodeName+" is ready for pods")
	}
}

func (c *Controller) register(ctx context.Context, claim *karpv1.NodeClaim, node *corev1.Node) error {
	first := node.Labels[karpv1.RegisteredLabelKey] != "true"
	if first && !kube.HasTaint(node.Spec.Taints, registration.Taint) {
		c.Events.Warning(claim, "UnregisteredTaintMissing",
			"The node joined without the taint "+registration.Taint.ToString()+", so pods could bind before it had its labels and taints; add the taint in the user data")
	}
	_, err := write.Patch(ctx, c.Client, node, func(node *corev1.Node) {
		registration.Own(node, claim)
		if !first {
			return
		}
		registration.Sync(node, claim)
		if c.Nominate {
			stage := nomination.First(nomination.Node{Node: node, Claim: claim, Pods: c.State.PodsOn(node.Name)}, c.State.DaemonSets.List())
			nomination.SetStage(node, claim.Name, stage)
		}
	})
	return err
}

// awaitNode handles a launched claim that does not have exactly one Node.
func (c *Controller) awaitNode(ctx context.Context, claim *karpv1.NodeClaim, found int) (time.Duration, error) {
	if kube.Reached(claim, karpv1.ConditionRegistered) {
		if found > 1 {
			return 0, nil
		}
		if node, err := c.LiveNode(ctx, claim); node != nil || err != nil {
			return controllers.PollInterval, err
		}
		return 0, c.Discard(ctx, claim, "garbage_collected", reasonNoNode, "Node "+claim.Status.NodeName+" was removed, so its instance is of no use")
	}
	reason, message := reasonNoNode, messageNoNode
	if found > 1 {
		reason, message = "MultipleNodesFound", "several Nodes have the instance's provider ID"
	}
	if c.overdue(claim) {
		return 0, c.timeOut(ctx, claim, message+"; check the user data, the node role's access to the cluster, and the route to the API server")
	}
	_, err := c.SetConditions(ctx, claim, func(edit conditions.Editor) {
		edit.True(karpv1.ConditionLaunched)
		edit.Unknown(karpv1.ConditionRegistered, reason, message)
		edit.Summarize(stages...)
	})
	return max(time.Second, RegistrationTimeout-c.Clock.Since(claim.CreationTimestamp.Time)), err
}

func (c *Controller) overdue(claim *karpv1.NodeClaim) bool {
	return !kube.Reached(claim, karpv1.ConditionRegistered) && c.Clock.Since(claim.CreationTimestamp.Time) >= RegistrationTimeout
}

func (c *Controller) timeOut(ctx context.Context, claim *karpv1.NodeClaim, cause string) error {
	message := fmt.Sprintf("No node registered within %.0f minutes: %s", RegistrationTimeout.Minutes(), cause)
	// This comes first, since the claim's deletion sets off the next plan.
	if _, err := c.RecordFailure(ctx, claim, fmt.Sprintf("did not join within %.0f minutes", RegistrationTimeout.Minutes())); err != nil {
		log.FromContext(ctx).Error(err, "backing off")
	}
	if err := c.Discard(ctx, claim, "registration_timeout", "RegistrationTimeout", message); err != nil {
		return err
	}
	c.Attempts.TimedOut(kube.PoolName(claim), karpv1.ReasonRegistrationFailed, message)
	return nil
}

// tag names the Node and claim on the instance, and drops the launch's record.
func (c *Controller) tag(ctx context.Context, claim *karpv1.NodeClaim) (time.Duration, error) {
	if !c.Tagged(claim) {
		switch err := c.Cloud.TagRegistered(ctx, claim.Status.ProviderID, claim.Status.NodeName, claim.Name); {
		case errors.Is(err, cloud.ErrNotFound) || errors.Is(err, cloud.ErrBusy):
			return 5 * controllers.PollInterval, nil
		case err != nil:
			c.ReportNotOwned(claim, err)
			return 0, fmt.Errorf("tagging %s: %w", claim.Status.ProviderID, err)
		}
	}
	_, err := write.Patch(ctx, c.Client, claim, func(claim *karpv1.NodeClaim) {
		for _, key := range c.Cloud.TaggedAnnotations() {
			metav1.SetMetaDataAnnotation(&claim.ObjectMeta, key, "true")
		}
		annotations.SetLaunchToken(claim, "")
		annotations.SetOfferings(claim, nil)
		annotations.SetSubnets(claim, nil)
	})
	return 0, err
}
