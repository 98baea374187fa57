package budget

import (
	"cmp"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/plan"
)

const (
	// ReadyTimeout is how long a successor may take to get ready.
	ReadyTimeout = 30 * time.Minute
	// pendingTimeout is how long it may be without a node, or missing where its owner's
	// replicas are not known and may have been lowered.
	pendingTimeout = 10 * time.Minute
	// failingTimeout is how long it may fail to start its containers.
	failingTimeout = 2 * time.Minute
)

var startFailures = []string{"CrashLoopBackOff", "ImagePullBackOff", "ErrImagePull", "InvalidImageName", "CreateContainerConfigError", "CreateContainerError", "RunContainerError"}

// replicas is the state of one workload.
type replicas struct {
	kube.WorkloadRef
	// pods leaves out those that have finished.
	pods          []*corev1.Pod
	ready, wanted int
	// starting counts the successors that are not ready yet.
	starting int
	baseline annotations.Baseline
	// changed and waiting remember what progress and await have found.
	changed *time.Time
	waiting *Verdict
}

// replicasOf returns nil for a pod whose eviction takes nothing from a workload's service.
func (w *Workloads) replicasOf(pod *corev1.Pod) *replicas {
	workload := kube.WorkloadOf(pod)
	if workload.Kind == "" || !kube.Workload(pod) || !w.serves(pod) || kube.RunsToCompletion(pod) {
		return nil
	}
	return w.count(workload)
}

func (w *Workloads) serves(pod *corev1.Pod) bool {
	return w.healthy(pod) && !kube.Surging(pod) && !w.Spent[pod.UID]
}

// healthy reports whether a PodDisruptionBudget should count a pod.
func (w *Workloads) healthy(pod *corev1.Pod) bool {
	return pod.Spec.NodeName != "" && pod.DeletionTimestamp == nil && podReady(pod) && (w.NodeGone == nil || !w.NodeGone(pod.Spec.NodeName))
}

func (w *Workloads) count(workload kube.WorkloadRef) *replicas {
	if r := w.counted[workload]; r != nil {
		return r
	}
	r := &replicas{WorkloadRef: workload, pods: lo.Reject(w.Pods(workload), func(pod *corev1.Pod, _ int) bool { return kube.Finished(pod) })}
	r.ready, r.baseline = lo.CountBy(r.pods, w.serves), w.Awaited[workload.String()]
	for _, pod := range r.pods {
		if kube.Alive(pod) && kube.Surging(pod) {
			r.baseline = slices.MaxFunc([]annotations.Baseline{r.baseline, annotations.SurgeOf(pod).Baseline}, annotations.Baseline.Compare)
		}
	}
	if r.baseline.Evicted > 0 {
		newer := lo.Filter(r.pods, func(pod *corev1.Pod, _ int) bool {
			return !kube.Outgoing(pod) && pod.CreationTimestamp.After(r.baseline.Newest)
		})
		arrived := lo.CountBy(newer, w.serves)
		// The successor of a pod that is still there may be yet to come.
		coming := lo.CountBy(r.pods, func(pod *corev1.Pod) bool { return kube.Outgoing(pod) || w.Spent[pod.UID] })
		r.starting = max(0, min(r.baseline.Evicted, len(newer)+coming)-arrived)
	}
	r.wanted = w.wanted(r)
	if w.counted == nil {
		w.counted = map[kube.WorkloadRef]*replicas{}
	}
	w.counted[workload] = r
	return r
}

func (w *Workloads) wanted(r *replicas) int {
	switch r.Kind {
	case kube.DeploymentKind:
		if deployment := w.Deployment(r.Key()); deployment != nil {
			return int(lo.FromPtrOr(deployment.Spec.Replicas, 1))
		}
	case kube.StatefulSetKind:
		if set := w.StatefulSet(r.Key()); set != nil {
			return int(lo.FromPtrOr(set.Spec.Replicas, 1))
		}
	}
	alive := lo.CountBy(r.pods, kube.Alive)
	if w.Now.Sub(r.progress(w.Now)) < pendingTimeout {
		return max(alive, r.baseline.Ready)
	}
	return alive
}

// owed counts the replicas that are not ready through Stowage's doing. An older pod that
// gets ready meanwhile does not make up for a successor that is not.
func (r *replicas) owed() int {
	return max(0, min(max(r.baseline.Ready-r.ready, r.starting), r.wanted-r.ready))
}

// progress returns the last time at which a pod was evicted, was stopping within its grace
// period, or was created and has yet to get ready.
func (r *replicas) progress(now time.Time) time.Time {
	if r.changed == nil {
		r.changed = new(r.lastChange(now))
	}
	return lo.Latest(r.baseline.At, *r.changed)
}

func (r *replicas) lastChange(now time.Time) (last time.Time) {
	var grace time.Duration
	for _, pod := range r.pods {
		grace = max(grace, time.Duration(lo.FromPtr(pod.Spec.TerminationGracePeriodSeconds))*time.Second)
		if pod.DeletionTimestamp != nil {
			last = lo.Latest(last, lo.Earliest(now, pod.DeletionTimestamp.Time))
		} else if !podReady(pod) {
			// A manifest may lack the time.
			last = lo.Latest(last, lo.CoalesceOrEmpty(pod.CreationTimestamp.Time, now))
		}
	}
	// Successors that are replaced again and again before they are ready make no progress.
	if !r.baseline.At.IsZero() {
		last = lo.Earliest(last, r.baseline.At.Add(grace+ReadyTimeout))
	}
	return last
}

// await returns Wait or Stay for a workload that is owed replicas.
func (r *replicas) await(now time.Time) Verdict {
	if r.waiting == nil {
		r.waiting = new(r.judgeSuccessors(now))
	}
	return *r.waiting
}

func (r *replicas) judgeSuccessors(now time.Time) Verdict {
	limit, subject := ReadyTimeout, "An evicted pod's successor"
	starting := lo.Filter(r.pods, func(pod *corev1.Pod, _ int) bool { return !kube.Outgoing(pod) && !podReady(pod) })
	if len(starting) > 0 {
		newest := slices.MaxFunc(starting, func(a, b *corev1.Pod) int {
			return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
		})
		subject = "Pod " + kube.PodKey(newest)
		// An older pod was unready anyway, and says nothing of the successor.
		if newest.CreationTimestamp.Add(batchWindow).After(r.baseline.At) {
			limit = timeoutOf(newest)
		}
	}
	if now.Sub(r.progress(now)) < limit {
		return Verdict{Wait, Holdf(plan.HoldSuccessor, "%s is not ready yet", subject).Fixf("the other pods of %s wait for that", r)}
	}
	return Verdict{Stay, Holdf(plan.HoldSuccessor, "%s has not got ready after an eviction, so no more pods of %s are moved", subject, r).Fixf("find out why")}
}

func timeoutOf(successor *corev1.Pod) time.Duration {
	failing := slices.ContainsFunc(slices.Concat(successor.Status.InitContainerStatuses, successor.Status.ContainerStatuses), func(status corev1.ContainerStatus) bool {
		return slices.Contains(startFailures, lo.FromPtr(status.State.Waiting).Reason)
	})
	return lo.If(failing, failingTimeout).ElseIf(kube.Pending(successor), pendingTimeout).Else(ReadyTimeout)
}
