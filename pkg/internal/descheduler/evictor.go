package descheduler

import (
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-sh/stowage/pkg/internal/kube"
)

const (
	alwaysEvict      = "descheduler.alpha.kubernetes.io/evict"
	preferNoEviction = "descheduler.alpha.kubernetes.io/prefer-no-eviction"
	// configSource is "api" or absent, unless the pod is static.
	configSource = "kubernetes.io/config.source"

	criticalPriority = 2_000_000_000
)

type protection string

const (
	// These are on by default.
	localStorage   protection = "PodsWithLocalStorage"
	daemonSetPods  protection = "DaemonSetPods"
	systemCritical protection = "SystemCriticalPods"
	failedBare     protection = "FailedBarePods"
	// These are off by default.
	withPVC            protection = "PodsWithPVC"
	withoutPDB         protection = "PodsWithoutPDB"
	withResourceClaims protection = "PodsWithResourceClaims"
)

// Facts is what the protections need to know beyond the pod. If a protection needs
// a function that is nil, it keeps the pod.
type Facts struct {
	Now             time.Time
	NamespaceLabels func(namespace string) map[string]string
	// Replicas counts the pods of the pod's owner, ready or not.
	Replicas func(pod *corev1.Pod) int
	HasPDB   func(pod *corev1.Pod) bool
	// StorageClassOf is false if the claim does not exist.
	StorageClassOf func(namespace, claim string) (string, bool)
}

// Protects says why a pod may not be evicted, or returns "". It does not judge NodeFit.
func (e *Evictor) Protects(pod *corev1.Pod, facts Facts) string {
	switch source := pod.Annotations[configSource]; {
	case pod.DeletionTimestamp != nil:
		return "it is terminating"
	case lo.HasKey(pod.Annotations, corev1.MirrorPodAnnotationKey), source != "" && source != "api":
		return "it is a static pod"
	case e.namespaces != nil && !e.namespaces.Empty() && (facts.NamespaceLabels == nil || !matches(e.namespaces, facts.NamespaceLabels(pod.Namespace))):
		return "its namespace does not match namespaceLabelSelector"
	case lo.HasKey(pod.Annotations, alwaysEvict):
		return ""
	}
	priority := lo.FromPtr(pod.Spec.Priority)
	switch {
	case len(pod.OwnerReferences) == 0 && (!e.switched[failedBare] || pod.Status.Phase != corev1.PodFailed):
		return "it has no owner"
	case !e.switched[daemonSetPods] && kube.Daemon(pod):
		return "it belongs to a DaemonSet"
	case !e.switched[systemCritical] && priority >= criticalPriority:
		return "it is system-critical"
	case !e.switched[systemCritical] && e.priority != nil && priority >= *e.priority:
		return fmt.Sprintf("its priority is not below %d", *e.priority)
	case !e.switched[localStorage] && slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.EmptyDir != nil || v.HostPath != nil }):
		return "it has local storage"
	case e.switched[withPVC] && e.hasProtectedClaim(pod, facts):
		return "it has a PersistentVolumeClaim"
	case e.switched[withResourceClaims] && len(pod.Spec.ResourceClaims) > 0:
		return "it has a ResourceClaim"
	case e.mustNotEvict && lo.HasKey(pod.Annotations, preferNoEviction):
		return "it has the annotation " + preferNoEviction
	case !matches(e.pods, pod.Labels):
		return "it does not match the evictor's labelSelector"
	case age(lo.FromPtr(pod.Status.StartTime), facts.Now) < e.minAge:
		return fmt.Sprintf("it has run for less than %s", e.minAge)
	case e.minReplicas > 1 && len(pod.OwnerReferences) == 1 && (facts.Replicas == nil || facts.Replicas(pod) < e.minReplicas):
		return fmt.Sprintf("its owner has fewer than %d pods", e.minReplicas)
	case e.switched[withoutPDB] && (facts.HasPDB == nil || !facts.HasPDB(pod)):
		return "it has no PodDisruptionBudget"
	}
	return ""
}

// LenientEvictor returns an evictor that keeps no pod for its priority or its local storage.
func LenientEvictor() *Evictor {
	return &Evictor{switched: map[protection]bool{localStorage: true, systemCritical: true}}
}

func (e *Evictor) hasProtectedClaim(pod *corev1.Pod, facts Facts) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		if v.PersistentVolumeClaim == nil {
			return false
		}
		if len(e.storageClasses) == 0 || facts.StorageClassOf == nil {
			return true
		}
		class, known := facts.StorageClassOf(pod.Namespace, v.PersistentVolumeClaim.ClaimName)
		return !known || slices.Contains(e.storageClasses, class)
	})
}
