package cache

import (
	"slices"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/model"
)

// Strip is a cache transform that drops bulky fields that nothing reads. Cached
// objects are therefore only ever patched, never updated. It writes to no slice or
// map that it has returned, as a cache may pass an object through it twice.
func Strip(item any) (any, error) {
	if object, ok := item.(metav1.Object); ok {
		object.SetManagedFields(nil)
		if annotations := object.GetAnnotations(); lo.HasKey(annotations, corev1.LastAppliedConfigAnnotation) {
			delete(annotations, corev1.LastAppliedConfigAnnotation)
		}
	}
	switch object := item.(type) {
	case *corev1.Pod:
		stripPod(object)
		sharePod(object)
	case *appsv1.Deployment:
		spec := appsv1.DeploymentSpec{Replicas: object.Spec.Replicas, Strategy: object.Spec.Strategy, MinReadySeconds: object.Spec.MinReadySeconds}
		object.Labels, object.Annotations, object.Spec, object.Status = nil, nil, spec, appsv1.DeploymentStatus{}
	case *appsv1.StatefulSet:
		object.Labels, object.Annotations, object.Spec, object.Status = nil, nil, appsv1.StatefulSetSpec{Replicas: object.Spec.Replicas}, appsv1.StatefulSetStatus{}
	case *corev1.Node:
		object.Status.Images, object.Labels = nil, internAll(object.Labels)
		shareRoom(&object.Status.Capacity, &object.Status.Allocatable)
	case *karpv1.NodeClaim:
		object.Labels = share(labelSets, &metav1.ObjectMeta{Labels: object.Labels}).Labels
		shareRoom(&object.Status.Capacity, &object.Status.Allocatable)
	}
	return item, nil
}

func stripPod(pod *corev1.Pod) {
	stripPodSpec(&pod.Spec)
	pod.TypeMeta, pod.GenerateName, pod.Spec.Hostname = metav1.TypeMeta{}, "", ""
	// A DaemonSet's pod names its own node, which only matters until it is there.
	if affinity := pod.Spec.Affinity; affinity != nil && pod.Spec.NodeName != "" && kube.Daemon(pod) {
		pod.Spec.Affinity = &corev1.Affinity{PodAffinity: affinity.PodAffinity, PodAntiAffinity: affinity.PodAntiAffinity}
	}
	status := &pod.Status
	status.HostIP, status.HostIPs, status.PodIPs = "", nil, nil
	status.InitContainerStatuses = stripStatuses(status.InitContainerStatuses, pod.Spec.InitContainers)
	status.ContainerStatuses = stripStatuses(status.ContainerStatuses, pod.Spec.Containers)
	status.EphemeralContainerStatuses = stripStatuses(status.EphemeralContainerStatuses, nil)
	status.Conditions = stripEach(kube.FoldConditions(status.Conditions), func(c corev1.PodCondition) corev1.PodCondition {
		c.Type, c.Status = intern(c.Type), intern(c.Status)
		return c
	})
}

// stripEach returns a slice without spare room, or nil.
func stripEach[T any](items []T, strip func(T) T) []T {
	if len(items) == 0 {
		return nil
	}
	return lo.Map(items, func(item T, _ int) T { return strip(item) })
}

func stripPodSpec(spec *corev1.PodSpec) {
	strip := func(c corev1.Container) corev1.Container {
		return corev1.Container{Name: c.Name, Image: c.Image, Resources: c.Resources, Ports: c.Ports, RestartPolicy: c.RestartPolicy}
	}
	spec.InitContainers, spec.Containers = stripEach(spec.InitContainers, strip), stripEach(spec.Containers, strip)
	spec.EphemeralContainers, spec.SecurityContext, spec.ImagePullSecrets, spec.EnableServiceLinks = nil, nil, nil, nil
	spec.ServiceAccountName, spec.DeprecatedServiceAccount, spec.DNSPolicy = "", "", ""
	spec.SchedulerName, spec.RestartPolicy = intern(spec.SchedulerName), intern(spec.RestartPolicy)
	// Appending to nil frees the array, which is large even for one volume.
	spec.Volumes = append([]corev1.Volume(nil), slices.DeleteFunc(spec.Volumes, func(v corev1.Volume) bool {
		return v.Projected != nil || v.ConfigMap != nil || v.Secret != nil || v.DownwardAPI != nil
	})...)
}

// stripStatuses keeps a container's resources only while it is being resized.
func stripStatuses(statuses []corev1.ContainerStatus, containers []corev1.Container) []corev1.ContainerStatus {
	return stripEach(statuses, func(s corev1.ContainerStatus) corev1.ContainerStatus {
		kept := corev1.ContainerStatus{Name: s.Name, RestartCount: s.RestartCount}
		if model.Resizing(&s, containers) {
			kept.Resources, kept.AllocatedResources = s.Resources, s.AllocatedResources
		}
		if waiting := s.State.Waiting; waiting != nil {
			kept.State.Waiting = &corev1.ContainerStateWaiting{Reason: waiting.Reason}
		}
		if ended := s.State.Terminated; ended != nil {
			kept.State.Terminated = &corev1.ContainerStateTerminated{Reason: ended.Reason, ExitCode: ended.ExitCode}
		}
		return kept
	})
}
