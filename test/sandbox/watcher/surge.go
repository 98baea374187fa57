package watcher

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// surgeAnnotation marks a pod that was taken out of its ReplicaSet, so that a successor
// starts while the pod still serves.
const surgeAnnotation = ownDomain + "surge"

// trackOwner remembers a pod's controller, and returns the pod with the template's hash
// that it had. So a pod that leaves its ReplicaSet leaves neither its workload nor a
// PodDisruptionBudget.
func (r *replay) trackOwner(before, pod *corev1.Pod) *corev1.Pod {
	_, surging := pod.Annotations[surgeAnnotation]
	for _, owner := range pod.OwnerReferences {
		if owner.UID == controllerOf(pod).UID || surging && owner.Kind == "ReplicaSet" {
			r.owners[pod.UID] = owner.UID
		}
	}
	const hash = appsv1.DefaultDeploymentUniqueLabelKey
	if before != nil && before.Labels[hash] != "" && pod.Labels[hash] == "" {
		pod = pod.DeepCopy()
		metav1.SetMetaDataLabel(&pod.ObjectMeta, hash, before.Labels[hash])
	}
	return pod
}

// workloadOf returns the Deployment above a pod's owner, or else that owner.
func (r *replay) workloadOf(pod *corev1.Pod) types.UID {
	owner := r.owners[pod.UID]
	if _, known := r.workloads[r.workloads[owner].owner]; known {
		return r.workloads[owner].owner
	}
	return owner
}

// findOrphans leaves alone the pods that never had a controller.
func (r *replay) findOrphans() {
	for _, pod := range r.pods {
		_, surging := pod.Annotations[surgeAnnotation]
		switch {
		case controllerOf(pod).UID == "" && (surging || r.owners[pod.UID] != ""):
			r.Orphans++
			r.leftover("the pod %s/%s is left without a controller", pod.Namespace, pod.Name)
		case surging:
			r.leftover("the pod %s/%s keeps the annotation %s", pod.Namespace, pod.Name, surgeAnnotation)
		}
	}
}
