package kube

import (
	"slices"
	"strings"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-sh/stowage/apis/stowage"
)

// The kinds of workload that Stowage knows more of than their pods.
const (
	DeploymentKind  = "Deployment"
	ReplicaSetKind  = "ReplicaSet"
	StatefulSetKind = "StatefulSet"
)

// SafeToEvictAnnotation is cluster-autoscaler's. It is "true" or "false" on a pod.
const SafeToEvictAnnotation = "cluster-autoscaler.kubernetes.io/safe-to-evict"

// WorkloadRef names what keeps a pod's replicas. It is zero for a pod that nothing does.
type WorkloadRef struct{ Kind, Namespace, Name string }

// Key returns "namespace/name".
func (w WorkloadRef) Key() string { return w.Namespace + "/" + w.Name }

func (w WorkloadRef) String() string { return w.Kind + " " + w.Key() }

// WorkloadOf returns a pod's controller, or the Deployment above that. A Deployment is
// known by the name that it gives its ReplicaSets, which spares a watch of them all.
func WorkloadOf(pod *corev1.Pod) WorkloadRef {
	owner, hash := metav1.GetControllerOfNoCopy(pod), pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
	if Surging(pod) {
		owner = ReplicaSetRef(pod)
	}
	if owner == nil {
		return WorkloadRef{}
	}
	if at := strings.LastIndexByte(owner.Name, '-'); owner.Kind == ReplicaSetKind && at > 0 && (owner.Name[at+1:] == hash || Surging(pod)) {
		return WorkloadRef{DeploymentKind, pod.Namespace, owner.Name[:at]}
	}
	return WorkloadRef{owner.Kind, pod.Namespace, owner.Name}
}

// ReplicaSetRef returns the pod's own reference to a ReplicaSet, or nil.
func ReplicaSetRef(pod *corev1.Pod) *metav1.OwnerReference {
	if _, at, found := lo.FindIndexOf(pod.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Kind == ReplicaSetKind }); found {
		return &pod.OwnerReferences[at]
	}
	return nil
}

// Surging reports whether a pod has been taken out of its ReplicaSet, and serves until its
// successor is ready.
func Surging(pod *corev1.Pod) bool {
	return metav1.HasAnnotation(pod.ObjectMeta, stowage.SurgeAnnotation)
}

// Outgoing reports whether a pod is terminating or Surging. It takes room, but needs no new place.
func Outgoing(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil || Surging(pod) }

// RunsToCompletion reports whether a pod ends by itself.
func RunsToCompletion(pod *corev1.Pod) bool {
	return pod.Spec.RestartPolicy == corev1.RestartPolicyNever || pod.Spec.RestartPolicy == corev1.RestartPolicyOnFailure
}

// HasWorkToLose reports whether evicting a pod would throw work away.
func HasWorkToLose(pod *corev1.Pod) bool {
	safe := pod.Annotations[SafeToEvictAnnotation]
	return Workload(pod) && (safe == "false" || safe != "true" && RunsToCompletion(pod))
}

// ActivePods is how many pods the Job controller would run now.
func ActivePods(job *batchv1.Job) int32 {
	ended := slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
		return c.Status == corev1.ConditionTrue && slices.Contains(
			[]batchv1.JobConditionType{batchv1.JobComplete, batchv1.JobFailed, batchv1.JobSuccessCriteriaMet, batchv1.JobFailureTarget}, c.Type)
	})
	// Without completions, the first pod to succeed ends the Job.
	if ended || job.Status.CompletionTime != nil || lo.FromPtr(job.Spec.Suspend) || job.Spec.Completions == nil && job.Status.Succeeded > 0 {
		return 0
	}
	parallelism := lo.FromPtrOr(job.Spec.Parallelism, 1)
	if job.Spec.Completions == nil {
		return parallelism
	}
	return min(parallelism, max(0, *job.Spec.Completions-job.Status.Succeeded))
}
