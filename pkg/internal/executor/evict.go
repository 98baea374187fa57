package executor

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/write"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/drain"
	"github.com/stowage-sh/stowage/pkg/internal/planner/budget"
)

// Evictions is the one path by which pods are evicted, by a move, by rebalancing or by a
// drain. An Evictor begins it.
type Evictions struct {
	Workloads *budget.Workloads
	// Immediate waits for no successor.
	Immediate bool
	// AskAnyway sends the requests that the cache says a PodDisruptionBudget would refuse.
	AskAnyway bool
	// GraceSeconds, unless it is nil, overrides the pods' own grace periods.
	GraceSeconds *int64

	evictor *Evictor
	queued  []eviction
	// surged holds the pods whose surge the cache may not show yet, and handsOver the answers of HandsOver.
	surged    map[types.UID]bool
	handsOver map[string]bool
}

type eviction struct {
	pod      *corev1.Pod
	step     budget.Step
	baseline annotations.Baseline
	done     func(surged bool, err error)
}

func (e *Evictions) stepIn(workloads *budget.Workloads, pod *corev1.Pod) budget.Step {
	if e.Immediate {
		return budget.Evict
	}
	step := workloads.Judge(pod).Step
	return lo.Ternary(step == budget.Evict && leavesBalancers(e.evictor.State.Nodes.Get(pod.Spec.NodeName)) && e.HandsOver(pod.Spec.NodeName), budget.Wait, step)
}

// leavesBalancers reports whether the next eviction from a node takes it off load balancers.
func leavesBalancers(node *corev1.Node) bool {
	return tainted(node) && !metav1.HasLabel(node.ObjectMeta, corev1.LabelNodeExcludeBalancers)
}

// HandsOver reports whether a pod on a node has to serve until its successor is ready. So long
// the node stays on load balancers, which may reach that pod through no other node.
func (e *Evictions) HandsOver(node string) bool {
	if _, known := e.handsOver[node]; !known {
		e.handsOver[node] = slices.ContainsFunc(e.evictor.State.PodsOn(node), func(pod *corev1.Pod) bool {
			if kube.Alive(pod) && kube.Surging(pod) {
				verdict, _ := e.Workloads.JudgeSurge(pod)
				return verdict.Step != budget.Evict
			}
			return e.surged[pod.UID] || !e.Immediate && drain.Movable(pod) && !budget.Protected(pod, e.Workloads.Now) && e.Workloads.Judge(pod).Step == budget.Surge
		})
	}
	return e.handsOver[node]
}

// Allows reports whether a pod's workload and PodDisruptionBudget let it begin to leave now.
func (e *Evictions) Allows(pod *corev1.Pod) bool {
	step := e.stepIn(e.Workloads, pod)
	return step == budget.Surge || step == budget.Evict && (e.AskAnyway || e.Workloads.PDBs.Allows(pod))
}

// Add queues an eviction, and spends for it, if Allows says so. done is told the outcome,
// unless the pod no longer is as it was judged, or no time was left to ask. surged means
// that the pod goes on serving until its successor is ready.
func (e *Evictions) Add(pod *corev1.Pod, done func(surged bool, err error)) (added bool) {
	if !e.Allows(pod) {
		return false
	}
	step := e.stepIn(e.Workloads, pod)
	if e.Workloads.Spend(pod, step); step == budget.Evict {
		e.Workloads.PDBs.Spend(pod)
	}
	e.surged[pod.UID] = step == budget.Surge
	e.queued = append(e.queued, eviction{pod: pod, done: done})
	return true
}

// Send makes one request for each pod, and returns those that have begun to leave. Pods
// under one PodDisruptionBudget go in turn, as the API server would make them wait for each
// other, and the rest side by side. No two calls of done overlap.
func (e *Evictions) Send(ctx context.Context) (evicted []*corev1.Pod) {
	if len(e.queued) == 0 {
		return nil
	}
	admitted, err := e.evictor.admit(ctx, e)
	if err != nil {
		for _, next := range e.queued {
			next.done(false, err)
		}
	}
	excluded := map[string]func() error{}
	for _, next := range admitted {
		excluded[next.pod.Spec.NodeName] = sync.OnceValue(func() error { return e.excludeFromBalancers(ctx, next.pod.Spec.NodeName) })
	}
	queues := lo.PartitionBy(admitted, func(next eviction) string { return cmp.Or(e.Workloads.PDBs.Name(next.pod), string(next.pod.UID)) })
	var mu sync.Mutex
	// Every eviction is visited, even after ctx has ended, to take back what was spent for it.
	workqueue.ParallelizeUntil(context.WithoutCancel(ctx), write.Workers(ctx), len(queues), func(i int) {
		for _, next := range queues[i] {
			if ctx.Err() != nil {
				e.evictor.failed(next, true, e.Workloads.Now)
				continue
			}
			surged, err := e.send(ctx, next, excluded[next.pod.Spec.NodeName])
			if err != nil {
				e.evictor.failed(next, refused(err), e.Workloads.Now)
			}
			mu.Lock()
			if err == nil {
				evicted = append(evicted, next.pod)
			}
			if !Gone(err) {
				next.done(surged, err)
			}
			mu.Unlock()
		}
	})
	return evicted
}

func (e *Evictions) send(ctx context.Context, next eviction, exclude func() error) (surged bool, _ error) {
	if next.step == budget.Surge {
		return true, e.surge(ctx, next)
	}
	if err := exclude(); err != nil {
		return false, err
	}
	return false, e.evict(ctx, next.pod)
}

// excludeFromBalancers takes a node that is on its way out off load balancers.
func (e *Evictions) excludeFromBalancers(ctx context.Context, name string) error {
	node := e.evictor.State.Nodes.Get(name)
	if !leavesBalancers(node) {
		return nil
	}
	_, err := write.Retrying(write.Patch[*corev1.Node], write.Reader[corev1.Node](e.evictor.Live))(ctx, e.evictor.Client, node, func(node *corev1.Node) {
		drain.SetExcluded(node, tainted(node))
	})
	return err
}

// surge has the pod's ReplicaSet make a successor. The patch fails on a pod that has changed.
func (e *Evictions) surge(ctx context.Context, next eviction) error {
	_, err := write.Patch(ctx, e.evictor.Client, next.pod, func(pod *corev1.Pod) { annotations.BeginSurge(pod, next.baseline) })
	if err == nil {
		e.evictor.Events.Normal(next.pod, "StartingSuccessor", "The pod is to move, and serves until its successor is ready")
	}
	return err
}

// evict removes this very pod, unless it has been given do-not-disrupt since it was cached.
func (e *Evictions) evict(ctx context.Context, pod *corev1.Pod) error {
	// The API server knows nothing of the annotation, so the eviction is tied to a version
	// that lacks it. The cached version will not do: a conflict spends the PDB all the same.
	var found corev1.PodList
	if err := e.evictor.Live.List(ctx, &found, client.InNamespace(pod.Namespace), client.MatchingFields{"metadata.name": pod.Name}); err != nil {
		return err
	}
	if len(found.Items) != 1 || found.Items[0].UID != pod.UID || kube.Surging(&found.Items[0]) != kube.Surging(pod) {
		return apierrors.NewNotFound(corev1.Resource("pods"), pod.Name)
	}
	const key = karpv1.DoNotDisruptAnnotationKey
	current := &found.Items[0]
	if value := current.Annotations[key]; value != "" && value != pod.Annotations[key] {
		return apierrors.NewTooManyRequests("it has just been given the annotation "+key, 0)
	}
	return e.evictor.Evict(ctx, &policyv1.Eviction{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: &metav1.DeleteOptions{
			GracePeriodSeconds: e.GraceSeconds, Preconditions: &metav1.Preconditions{UID: &pod.UID, ResourceVersion: &current.ResourceVersion},
		},
	})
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
