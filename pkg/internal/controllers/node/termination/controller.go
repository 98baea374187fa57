// Package termination ends a deleted Node gracefully: it drains the Node, waits
// for its volumes to detach, terminates its instance, and only then lets it go.
package termination

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/write"
	"github.com/stowage-sh/stowage/pkg/internal/controllers"
	"github.com/stowage-sh/stowage/pkg/internal/executor"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/kube/conditions"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/drain"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/metrics"
)

// minDrain lets pods arrive that kube-scheduler chose the node for just before
// it saw the taint.
const minDrain = 5 * time.Second

// Controller reconciles Nodes that are being deleted.
type Controller struct {
	controllers.Env
	Evictor *executor.Evictor
}

// Register adds the controller to its runtime.
func (c *Controller) Register() error {
	return c.Controller(50).
		For(&corev1.Node{}, predicate.NewPredicateFuncs(terminating)).
		Complete(controllers.Each(c.State.Nodes.Get, c.Reconcile))
}

func terminating(node client.Object) bool {
	return node.GetDeletionTimestamp() != nil && controllerutil.ContainsFinalizer(node, karpv1.TerminationFinalizer)
}

// Reconcile takes a Node's termination one step further.
func (c *Controller) Reconcile(ctx context.Context, node *corev1.Node) (time.Duration, error) {
	claim := c.State.ClaimOf(node)
	// Another provider's controller uses the same finalizer.
	if !terminating(node) || claim == nil && node.Labels[c.State.Cloud.Labels.NodeClass] == "" {
		return 0, nil
	}
	return c.terminate(ctx, &job{node: node, claim: claim})
}

// job is one pass over a Node. claim is nil if it was removed by force.
type job struct {
	node  *corev1.Node
	claim *karpv1.NodeClaim
}

func (c *Controller) terminate(ctx context.Context, j *job) (wait time.Duration, err error) {
	pool := c.State.ClaimsOfPool(kube.PoolName(j.node))
	waits := drain.Queue{
		Now: c.Clock.Now(), Node: j.node, Claim: j.claim, Pods: c.State.PodsOn(j.node.Name),
		Pool: pool, Destinations: c.State.ClaimsWithPlaceFor,
	}.Waits()
	exclude := waits == "" && j.node.Labels[corev1.LabelNodeExcludeBalancers] != excludedValue &&
		(drain.Hurried(j.node, j.claim) || !c.Evictor.Begin(c.Clock.Now(), c.State.PDBs.List()).HandsOver(j.node.Name))
	if !kube.HasTaint(j.node.Spec.Taints, drain.Taint) || exclude {
		// Only this answer stops a drain, which must not depend on the cloud being up.
		if _, err := c.Cloud.Get(ctx, j.node.Spec.ProviderID); c.ReportNotOwned(j.node, err) {
			return 0, err
		}
	}
	if j.node, err = write.Patch(ctx, c.Client, j.node, func(node *corev1.Node) { c.close(node, exclude) }); err != nil {
		return 0, err
	}
	if j.claim != nil && j.claim.DeletionTimestamp == nil {
		// The claim's deletion sets the deadline, and starts the search for new room.
		return time.Second, c.DeleteClaim(ctx, j.claim)
	}
	if waits != "" {
		// Each look goes through the whole pool, so the nodes of a large one look less often.
		return time.Second * time.Duration(1+len(pool)/100), c.setCondition(ctx, j, func(edit conditions.Editor) { edit.False(karpv1.ConditionDrained, "Waiting", waits) })
	}
	if !c.dead(ctx, j) {
		for _, stage := range []func(context.Context, *job) (time.Duration, error){c.drain, c.awaitVolumes, c.stopRest} {
			if wait, err := stage(ctx, j); wait > 0 || err != nil {
				return wait, err
			}
		}
	}
	if gone, err := c.endInstance(ctx, j); !gone {
		return controllers.PollInterval, err
	}
	if _, err := write.Patch(ctx, c.Client, j.node, func(node *corev1.Node) {
		controllerutil.RemoveFinalizer(node, karpv1.TerminationFinalizer)
	}); err != nil {
		return 0, err
	}
	log.FromContext(ctx).Info("terminated Node")
	metrics.NodesTerminated.WithLabelValues(kube.PoolName(j.node), j.node.Labels[corev1.LabelTopologyZone]).Inc()
	metrics.NodeTerminationSeconds.WithLabelValues(kube.PoolName(j.node)).Observe(metrics.Seconds(j.node.DeletionTimestamp.Time, c.Clock.Now()))
	return 0, nil
}

// excludedValue is Karpenter's. On a node, it also shows that its instance has been found to be the cluster's.
const excludedValue = "karpenter"

// close keeps new pods off a node, and with exclude, load balancers too.
func (c *Controller) close(node *corev1.Node, exclude bool) {
	if exclude {
		metav1.SetMetaDataLabel(&node.ObjectMeta, corev1.LabelNodeExcludeBalancers, excludedValue)
	}
	drain.AddTaint(node, c.Clock.Now())
}

// dead reports whether there is surely nothing left to drain. A node that is
// Ready is alive, whatever the cloud says.
func (c *Controller) dead(ctx context.Context, j *job) bool {
	if j.claim != nil && kube.Reached(j.claim, karpv1.ConditionInstanceTerminating) {
		return true
	}
	if kube.Ready(j.node) || j.claim != nil && !c.Seen(j.claim) {
		return false
	}
	_, err := c.Cloud.Get(ctx, j.node.Spec.ProviderID)
	if err != nil && !errors.Is(err, cloud.ErrNotFound) {
		log.FromContext(ctx).Error(err, "looking up the instance; draining as if it ran")
	}
	return errors.Is(err, cloud.ErrNotFound)
}

// drain returns how long to wait for the node's pods, or 0 once they are gone.
func (c *Controller) drain(ctx context.Context, j *job) (time.Duration, error) {
	now, deadline := c.Clock.Now(), drain.Deadline(j.claim)
	step := drain.Next(c.State.PodsOn(j.node.Name), now, deadline)
	if step.Remaining == 0 && (j.claim == nil || !kube.Reached(j.claim, karpv1.ConditionDrained)) {
		if now.Sub(closedAt(j.node)) < minDrain && !drain.Expired(deadline, now) {
			return time.Second, nil
		}
		pods, err := c.LivePods(ctx, j.node.Name)
		if err != nil {
			return 0, err
		}
		step = drain.Next(pods, now, deadline)
	}
	if step.Remaining == 0 {
		return 0, c.setCondition(ctx, j, func(edit conditions.Editor) { edit.True(karpv1.ConditionDrained) })
	}
	if !deadline.IsZero() {
		c.Events.Warning(j.node, "TerminationGracePeriodExpiring", "Pods that remain will be deleted by "+deadline.UTC().Format(time.RFC3339))
	}
	blocked := c.carryOut(ctx, j, step)
	err := c.setCondition(ctx, j, func(edit conditions.Editor) {
		edit.Unknown(karpv1.ConditionDrained, "Draining", "the node's pods are being evicted")
	})
	return lo.Ternary(blocked, controllers.PollInterval, time.Second), err
}

func closedAt(node *corev1.Node) time.Time {
	taint, _ := lo.Find(node.Spec.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&drain.Taint) })
	return lo.CoalesceOrEmpty(taint.TimeAdded, node.DeletionTimestamp).Time
}

// awaitVolumes waits for volumes to detach, which takes far longer from an
// instance that is shutting down and keeps their pods from starting elsewhere.
func (c *Controller) awaitVolumes(ctx context.Context, j *job) (time.Duration, error) {
	now := c.Clock.Now()
	volumes := drain.Attached(c.State.AttachmentsOn(j.node.Name), c.State.PodsOn(j.node.Name), now, func(key string) string {
		return lo.FromPtr(c.State.PVCs.Get(key)).Spec.VolumeName
	})
	switch {
	case len(volumes) == 0:
		return 0, c.setCondition(ctx, j, func(edit conditions.Editor) { edit.True(karpv1.ConditionVolumesDetached) })
	case drain.Expired(drain.Deadline(j.claim), now):
		return 0, c.setCondition(ctx, j, func(edit conditions.Editor) {
			edit.False(karpv1.ConditionVolumesDetached, "TerminationGracePeriodElapsed", "volumes were still attached at the deadline")
		})
	}
	slices.Sort(volumes)
	message := "Waiting for volumes to detach: " + strings.Join(volumes, ", ")
	c.Events.Normal(j.node, "AwaitingVolumeDetachment", message)
	return time.Second, c.setCondition(ctx, j, func(edit conditions.Editor) {
		edit.Unknown(karpv1.ConditionVolumesDetached, "AwaitingVolumeDetachment", message)
	})
}

// stopRest gives the pods that no drain evicts their grace period, which an instance's end would not.
func (c *Controller) stopRest(ctx context.Context, j *job) (time.Duration, error) {
	if j.claim == nil || !kube.Ready(j.node) {
		return 0, nil
	}
	began, _ := conditions.TrueSince(j.claim.Status.Conditions, karpv1.ConditionVolumesDetached)
	step := drain.Last(c.State.PodsOn(j.node.Name), began, c.Clock.Now(), drain.Deadline(j.claim))
	// A pod that may not be deleted is no reason to keep the instance.
	refused := c.deletePods(ctx, j.node, step.Delete, "Deleted, as node "+j.node.Name+" is about to end")
	return lo.Ternary(step.Remaining > 0 && !refused, time.Second, 0), nil
}

func (c *Controller) endInstance(ctx context.Context, j *job) (gone bool, err error) {
	if j.claim != nil {
		j.claim, gone, err = c.EndInstance(ctx, j.claim)
		return gone, err
	}
	if err := c.Cloud.Terminate(ctx, j.node.Spec.ProviderID); !errors.Is(err, cloud.ErrNotFound) {
		c.ReportNotOwned(j.node, err)
		return false, err
	}
	return true, nil
}

func (c *Controller) setCondition(ctx context.Context, j *job, change func(conditions.Editor)) (err error) {
	if j.claim != nil {
		j.claim, err = c.SetConditions(ctx, j.claim, change)
	}
	return err
}
