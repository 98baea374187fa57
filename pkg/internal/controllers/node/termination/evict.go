package termination

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/write"
	"github.com/stowage-sh/stowage/pkg/internal/executor"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/drain"
	"github.com/stowage-sh/stowage/pkg/internal/planner/budget"
)

// carryOut takes a step of a drain, and reports whether a pod could not be
// removed. Such a pod holds up no other, and an event says what keeps it.
func (c *Controller) carryOut(ctx context.Context, j *job, step drain.Step) bool {
	node := j.node
	blocked := c.deletePods(ctx, node, step.Delete, "Deleted, as the terminationGracePeriod of node "+node.Name+" is running out")
	stays := func(pod *corev1.Pod, cause string) {
		blocked = true
		c.reportStaying(node, pod, cause)
	}
	for _, pod := range step.Protected {
		stays(pod, "it has the annotation "+karpv1.DoNotDisruptAnnotationKey)
	}
	if len(step.Evict) == 0 {
		return blocked
	}
	// A drain must not hang on what the cache says of a PodDisruptionBudget.
	evictions := c.Evictor.Begin(c.Clock.Now(), c.State.PDBs.List())
	evictions.AskAnyway, evictions.Immediate = true, drain.Hurried(node, j.claim)
	for _, pod := range step.Evict {
		if verdict := evictions.Workloads.Judge(pod); verdict.Step == budget.Stay && !evictions.Immediate {
			stays(pod, verdict.Hold.String())
		}
		evictions.Add(pod, func(surged bool, err error) {
			if err != nil {
				stays(pod, executor.Refusal(err))
			} else if !surged {
				c.Events.Normal(pod, "Evicted", "Evicted, as node "+node.Name+" is terminating")
			}
		})
	}
	evictions.Send(ctx)
	return blocked
}

// deletePods reports whether a pod could not be deleted.
func (c *Controller) deletePods(ctx context.Context, node *corev1.Node, deletions []drain.Deletion, message string) (failed bool) {
	return write.Each(ctx, deletions, func(next drain.Deletion) error {
		err := c.Client.Delete(ctx, write.Copy(next.Pod), client.GracePeriodSeconds(next.GraceSeconds), client.Preconditions{UID: &next.Pod.UID})
		if err == nil {
			c.Events.Normal(next.Pod, "Disrupted", message)
		} else if !executor.Gone(err) {
			c.reportStaying(node, next.Pod, err.Error())
			return err
		}
		return nil
	}) != nil
}

func (c *Controller) reportStaying(node *corev1.Node, pod *corev1.Pod, cause string) {
	c.Events.Warning(node, "FailedDraining", fmt.Sprintf("Pod %s stays: %s", kube.PodKey(pod), cause))
}
