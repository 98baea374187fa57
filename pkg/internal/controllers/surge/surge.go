// Package surge sees through the handover of each pod that serves until its successor is
// ready. All that it knows is stored on the pod, so no restart leaves one behind.
package surge

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/write"
	"github.com/stowage-sh/stowage/pkg/internal/controllers"
	"github.com/stowage-sh/stowage/pkg/internal/executor"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/planner/budget"
)

const (
	// Interval is the time between passes.
	Interval    = time.Second
	passTimeout = 30 * time.Second
	// refusalLimit is how long an eviction may be refused once the successor is ready.
	refusalLimit = 2 * time.Minute
)

// Controller runs on the leader.
type Controller struct {
	controllers.Env
	Evictor *executor.Evictor
}

// Register adds the controller to its runtime.
func (c *Controller) Register() error { return c.Every(Interval, c.pass) }

func (c *Controller) pass(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	errs, pods := []error{c.Evictor.Forget(ctx)}, c.State.SurgingPods()
	if len(pods) == 0 {
		return errs[0]
	}
	evictions := c.Evictor.Begin(c.Clock.Now(), c.State.PDBs.List())
	evictions.Immediate, evictions.AskAnyway = true, true
	for _, pod := range pods {
		switch verdict, overdue := evictions.Workloads.JudgeSurge(pod); {
		case pod.DeletionTimestamp != nil:
		case verdict.Step == budget.Stay:
			errs = append(errs, c.undo(ctx, pod, verdict.Hold.Problem))
		// The first eviction takes a node off load balancers, for its other pods too.
		case verdict.Step == budget.Evict && !evictions.HandsOver(pod.Spec.NodeName):
			evictions.Add(pod, func(_ bool, err error) {
				if err == nil {
					c.Events.Normal(pod, "Evicted", "Evicted, as its successor is ready")
				} else if overdue >= refusalLimit {
					errs = append(errs, c.undo(ctx, pod, "its eviction was refused: "+executor.Refusal(err)))
				}
			})
		}
	}
	evictions.Send(ctx)
	return errors.Join(errs...)
}

// undo gives a pod back to its ReplicaSet, and notes why, so that it is left alone for a while.
func (c *Controller) undo(ctx context.Context, pod *corev1.Pod, cause string) error {
	if _, err := write.Patch(ctx, c.Client, pod, func(pod *corev1.Pod) {
		annotations.UndoSurge(pod)
		annotations.SetSurgeFailure(pod, annotations.SurgeFailure{At: c.Clock.Now(), Cause: cause})
	}); err != nil {
		return controllers.IgnoreStale(err)
	}
	log.FromContext(ctx).Info("gave a pod back to its ReplicaSet", "pod", kube.PodKey(pod), "cause", cause)
	c.Events.Warning(pod, "SuccessorFailed", "The pod stays, and no longer waits for a successor: "+cause)
	return nil
}
