package termination

import (
	"context"
	"fmt"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/workqueue"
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
	var blocked atomic.Bool
	stays := func(pod *corev1.Pod, cause string) {
		blocked.Store(true)
		c.Events.Warning(node, "FailedDraining", fmt.Sprintf("Pod %s stays: %s", kube.PodKey(pod), cause))
	}
	for _, pod := range step.Protected {
		stays(pod, "it has the annotation "+karpv1.DoNotDisruptAnnotationKey)
	}
	workqueue.ParallelizeUntil(ctx, write.Parallel, len(step.Delete), func(i int) {
		pod, grace := step.Delete[i].Pod, step.Delete[i].GraceSeconds
		switch err := c.Client.Delete(ctx, write.Copy(pod), client.GracePeriodSeconds(grace), client.Preconditions{UID: &pod.UID}); {
		case err == nil:
			c.Events.Normal(pod, "Disrupted", "Deleted, as the terminationGracePeriod of node "+node.Name+" is running out")
		case !executor.Gone(err):
			stays(pod, err.Error())
		}
	})
	if len(step.Evict) == 0 {
		return blocked.Load()
	}
	// A drain must not hang on what the cache says of a PodDisruptionBudget.
	evictions := c.Evictor.Begin(c.Clock.Now(), c.State.PDBs.List())
	if evictions.AskAnyway = true; drain.Hurried(node, j.claim) {
		evictions.Urgency = executor.Immediate
	} else if drain.Overdue(j.claim, c.Clock.Now()) {
		evictions.Urgency = executor.Overdue
	}
	for _, pod := range step.Evict {
		if verdict := evictions.Workloads.Judge(pod); verdict.Step == budget.Stay && evictions.Urgency == executor.Voluntary {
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
	return blocked.Load()
}
