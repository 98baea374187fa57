package kube

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// PodFrom returns the pod that the API server would make of a template, before admission.
func PodFrom(template *corev1.PodTemplateSpec, namespace, name string) *corev1.Pod {
	template = template.DeepCopy()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: template.Labels, Annotations: template.Annotations}, Spec: template.Spec}
	defaultContainers(pod.Spec.InitContainers, pod.Spec.HostNetwork)
	defaultContainers(pod.Spec.Containers, pod.Spec.HostNetwork)
	return pod
}

func defaultContainers(containers []corev1.Container, hostNetwork bool) {
	for i := range containers {
		container := &containers[i]
		for name, limit := range container.Resources.Limits {
			if container.Resources.Requests == nil {
				container.Resources.Requests = corev1.ResourceList{}
			}
			if _, set := container.Resources.Requests[name]; !set {
				container.Resources.Requests[name] = limit
			}
		}
		for j := range container.Ports {
			if port := &container.Ports[j]; hostNetwork && port.HostPort == 0 {
				port.HostPort = port.ContainerPort
			}
		}
	}
}
