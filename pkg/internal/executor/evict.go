package executor

import (
	"cmp"
	"context"
	"sync"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/write"
	"github.com/stowage-sh/stowage/pkg/internal/planner/budget"
)

// Evictions is the one path by which pods are evicted, by a move, by rebalancing or by a
// drain. The zero value asks the API server for every pod, and foresees no refusal.
type Evictions struct {
	// PDBs spares the requests that the API server would refuse.
	PDBs budget.PDBs
	// GraceSeconds, unless it is nil, overrides the pods' own grace periods.
	GraceSeconds *int64

	queued []eviction
}

type eviction struct {
	pod  *corev1.Pod
	done func(error)
}

// Add queues an eviction, and spends for it, if its PDB allows it. done is told the outcome,
// unless the pod no longer is as it was judged, or no time was left to ask.
func (e *Evictions) Add(pod *corev1.Pod, done func(error)) {
	if e.PDBs.Allows(pod) {
		e.PDBs.Spend(pod)
		e.queued = append(e.queued, eviction{pod, done})
	}
}

// Send asks the Eviction API once for each pod, and returns those that it evicted. Pods
// under one PodDisruptionBudget go in turn, as the API server would make them wait for each
// other, and the rest side by side. No two calls of done overlap.
func (e *Evictions) Send(ctx context.Context, core rest.Interface) (evicted []*corev1.Pod) {
	queues := lo.PartitionBy(e.queued, func(next eviction) string { return cmp.Or(e.PDBs.Name(next.pod), string(next.pod.UID)) })
	var mu sync.Mutex
	workqueue.ParallelizeUntil(ctx, write.Parallel, len(queues), func(i int) {
		for _, next := range queues[i] {
			if ctx.Err() != nil {
				return
			}
			err := e.evict(ctx, core, next.pod)
			mu.Lock()
			if err == nil {
				evicted = append(evicted, next.pod)
			}
			if !Gone(err) {
				next.done(err)
			}
			mu.Unlock()
		}
	})
	return evicted
}

// evict removes this very pod, unless it has been given do-not-disrupt since it was cached.
func (e *Evictions) evict(ctx context.Context, core rest.Interface, pod *corev1.Pod) error {
	// The API server knows nothing of the annotation, so the eviction is tied to a version
	// that lacks it. The cached version will not do: a conflict spends the PDB all the same.
	var found corev1.PodList
	if err := core.Get().Namespace(pod.Namespace).Resource("pods").Param("fieldSelector", "metadata.name="+pod.Name).Do(ctx).Into(&found); err != nil {
		return err
	}
	if len(found.Items) != 1 || found.Items[0].UID != pod.UID {
		return apierrors.NewNotFound(corev1.Resource("pods"), pod.Name)
	}
	const key = karpv1.DoNotDisruptAnnotationKey
	current := &found.Items[0]
	if value := current.Annotations[key]; value != "" && value != pod.Annotations[key] {
		return apierrors.NewTooManyRequests("it has just been given the annotation "+key, 0)
	}
	eviction := &policyv1.Eviction{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: &metav1.DeleteOptions{
			GracePeriodSeconds: e.GraceSeconds, Preconditions: &metav1.Preconditions{UID: &pod.UID, ResourceVersion: &current.ResourceVersion},
		},
	}
	// By default the client would sit out a refusal's Retry-After, ten times over.
	return core.Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
		Body(eviction).MaxRetries(0).Do(ctx).Error()
}

// Gone reports whether the pod no longer exists as it was judged. One that has only
// changed is left for the next pass.
func Gone(err error) bool { return apierrors.IsNotFound(err) || apierrors.IsConflict(err) }

// Refusal prefers the cause that names the PDB to the general message.
func Refusal(err error) string {
	if cause, found := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); found {
		return cause.Message
	}
	return err.Error()
}
