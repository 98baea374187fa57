package model

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
)

// requestsOf returns what kube-scheduler 1.34 charges a node for a pod. While a pod is
// resized, each container counts at its largest. The library, being newer, compares
// whole pods, and so would find room where one container grows as another shrinks.
func requestsOf(pod *corev1.Pod) corev1.ResourceList {
	if pod.Spec.NodeName == "" || !isResizing(pod) {
		return resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	}
	infeasible := resourcehelper.IsPodResizeInfeasible(pod)
	charged := &corev1.Pod{Spec: pod.Spec}
	charged.Spec.Containers, charged.Spec.InitContainers = slices.Clone(pod.Spec.Containers), slices.Clone(pod.Spec.InitContainers)
	for i := range charged.Spec.Containers {
		chargeResize(&charged.Spec.Containers[i], pod.Status.ContainerStatuses, infeasible)
	}
	for i := range charged.Spec.InitContainers {
		if container := &charged.Spec.InitContainers[i]; isSidecar(container) {
			chargeResize(container, pod.Status.InitContainerStatuses, infeasible)
		}
	}
	return resourcehelper.PodRequests(charged, resourcehelper.PodResourcesOptions{})
}

func isResizing(pod *corev1.Pod) bool {
	differs := func(containers []corev1.Container, statuses []corev1.ContainerStatus) bool {
		for i := range statuses {
			if Resizing(&statuses[i], containers) {
				return true
			}
		}
		return false
	}
	return differs(pod.Spec.Containers, pod.Status.ContainerStatuses) || differs(pod.Spec.InitContainers, pod.Status.InitContainerStatuses)
}

// Resizing reports whether a status names other requests than its container's spec.
// If not, the resources in it change nothing that a pod is charged.
func Resizing(status *corev1.ContainerStatus, containers []corev1.Container) bool {
	for i := range containers {
		if spec := containers[i].Resources.Requests; containers[i].Name == status.Name {
			return status.Resources != nil && !maps.EqualFunc(spec, status.Resources.Requests, resource.Quantity.Equal) ||
				status.AllocatedResources != nil && !maps.EqualFunc(spec, status.AllocatedResources, resource.Quantity.Equal)
		}
	}
	return false
}

// chargeResize gives container new requests: the largest of what it has, what it has
// been granted and, unless that is infeasible, what it asks for.
func chargeResize(container *corev1.Container, statuses []corev1.ContainerStatus, infeasible bool) {
	at := slices.IndexFunc(statuses, func(status corev1.ContainerStatus) bool { return status.Name == container.Name })
	if at < 0 || statuses[at].Resources == nil {
		return
	}
	largest := corev1.ResourceList{}
	if !infeasible {
		maps.Copy(largest, container.Resources.Requests)
	}
	for _, list := range []corev1.ResourceList{statuses[at].Resources.Requests, statuses[at].AllocatedResources} {
		for name, quantity := range list {
			if quantity.Cmp(largest[name]) > 0 {
				largest[name] = quantity
			}
		}
	}
	container.Resources.Requests = largest
}
