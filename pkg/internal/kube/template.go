package kube

import (
	"cmp"
	"iter"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// PodFrom returns the pod that the API server would make of a template, before admission.
func PodFrom(template *corev1.PodTemplateSpec, namespace, name string) *corev1.Pod {
	template = template.DeepCopy()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: template.Labels, Annotations: template.Annotations}, Spec: template.Spec}
	DefaultPodSpec(&pod.Spec)
	DefaultPodLevelRequests(&pod.Spec)
	return pod
}

// Containers yields the init containers and the ordinary ones.
func Containers(spec *corev1.PodSpec) iter.Seq[*corev1.Container] {
	return func(yield func(*corev1.Container) bool) {
		for _, list := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
			for i := range list {
				if !yield(&list[i]) {
					return
				}
			}
		}
	}
}

// DefaultPodSpec applies those of the API server's defaults that bear on scheduling and come before admission.
func DefaultPodSpec(spec *corev1.PodSpec) {
	spec.SchedulerName = cmp.Or(spec.SchedulerName, corev1.DefaultSchedulerName)
	for container := range Containers(spec) {
		FillMissing(&container.Resources.Requests, container.Resources.Limits)
		for i := range container.Ports {
			port := &container.Ports[i]
			port.Protocol = cmp.Or(port.Protocol, corev1.ProtocolTCP)
			if spec.HostNetwork {
				port.HostPort = cmp.Or(port.HostPort, port.ContainerPort)
			}
		}
	}
}

// DefaultPodLevelRequests lets a pod-level limit stand for a missing request,
// unless the containers ask for that resource: then their sum does.
func DefaultPodLevelRequests(spec *corev1.PodSpec) {
	if spec.Resources == nil {
		return
	}
	limits := maps.Clone(spec.Resources.Limits)
	for container := range Containers(spec) {
		for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
			if _, asked := container.Resources.Requests[name]; asked {
				delete(limits, name)
			}
		}
	}
	FillMissing(&spec.Resources.Requests, limits)
}

// FillMissing adds to a map the keys that it lacks, from the first source that has them.
func FillMissing[M ~map[K]V, K comparable, V any](target *M, sources ...M) {
	for _, source := range sources {
		for key, value := range source {
			if *target == nil {
				*target = M{}
			}
			if _, present := (*target)[key]; !present {
				(*target)[key] = value
			}
		}
	}
}
