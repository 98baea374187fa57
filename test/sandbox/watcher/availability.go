package watcher

import (
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

const safeToEvict = "cluster-autoscaler.kubernetes.io/safe-to-evict"

// checkUnready judges the loss of a ready pod that no PodDisruptionBudget covers.
func (r *replay) checkUnready(pod *corev1.Pod, how string) {
	uid := r.workloadOf(pod)
	w, known := r.workloads[uid]
	if !known {
		return
	}
	r.awaited[uid] = append(r.stillAwaited(uid, nil), r.revision)
	r.awaited[uid] = r.stillAwaited(uid, pod)
	if unready, allowed := len(r.awaited[uid]), max(1, w.replicas/4); unready > allowed {
		r.outage("the pod %s/%s was %s, which left %d of the %d replicas of %s unready through evictions, where %d may be",
			pod.Namespace, pod.Name, how, unready, w.replicas, w.name, allowed)
	}
}

// stillAwaited returns the evictions for which a workload lacks a ready successor, once
// a pod has left. One that wants fewer pods by now, or had one to spare, lacks fewer.
// A pod that was unready before these evictions is not their doing.
func (r *replay) stillAwaited(workload types.UID, leaving *corev1.Pod) []uint64 {
	evictions, lacking := r.awaited[workload], r.workloads[workload].replicas
	if len(evictions) == 0 {
		return nil
	}
	var unreadyAnyway int
	for _, pod := range r.pods {
		switch {
		case pod == leaving || r.workloadOf(pod) != workload:
		case isReady(pod):
			lacking--
		case r.startingSince[pod.UID] < evictions[0]:
			unreadyAnyway++
		}
	}
	return evictions[max(0, len(evictions)-max(0, lacking-unreadyAnyway)):]
}

// trackStart takes a pod that gets ready for the first time as the successor of the last
// pod that its workload lost before the pod was created.
func (r *replay) trackStart(before, pod *corev1.Pod) {
	if before == nil {
		r.startingSince[pod.UID] = r.revision
	}
	since, starting := r.startingSince[pod.UID]
	if !starting || !isReady(pod) {
		return
	}
	delete(r.startingSince, pod.UID)
	uid := r.workloadOf(pod)
	if earlier, _ := slices.BinarySearch(r.awaited[uid], since); earlier > 0 {
		r.awaited[uid] = slices.Delete(r.awaited[uid], earlier-1, earlier)
	}
}

// checkJobPod judges the loss of a pod, if it is a Job's.
func (r *replay) checkJobPod(pod *corev1.Pod, how string) {
	job := r.jobs[controllerOf(pod).UID]
	if job == nil {
		return
	}
	r.takenFrom[job.UID]++
	if !ptr.Deref(job.Spec.Suspend, false) && pod.Annotations[safeToEvict] != "true" && !r.isDoomed(pod.Spec.NodeName) && !r.isRepelling(pod.Spec.NodeName) {
		r.outage("the pod %s/%s was %s before it had finished its Job", pod.Namespace, pod.Name, how)
	}
}

// isRepelling reports whether a user has tainted a node. A descheduler policy may then move any of its pods.
func (r *replay) isRepelling(node string) bool {
	return slices.ContainsFunc(ptr.Deref(r.nodes[node], corev1.Node{}).Spec.Taints, func(taint corev1.Taint) bool { return strings.HasPrefix(taint.Key, "example.com/") })
}

// applyJob finds the restarts that no loss of a pod has accounted for.
func (r *replay) applyJob(job *batchv1.Job) {
	if failed := int(job.Status.Failed); failed > r.takenFrom[job.UID] {
		if r.takenFrom[job.UID] = failed; r.revision > 0 {
			r.outage("the Job %s/%s had to start again, with %d failed pods", job.Namespace, job.Name, failed)
		}
	}
	store(r.jobs, job.UID, job, r.leaving())
}

// isDoomed reports whether the cloud has announced or caused the end of a node, even
// of one that has gone.
func (r *replay) isDoomed(node string) bool {
	return r.instances[r.providerIDs[node]].doomedBy(r.seenAt)
}
