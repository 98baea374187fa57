package cache

import (
	"crypto/sha256"
	"unique"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/lru"
)

// sharedParts is how many recent parts of each kind are offered to later objects. A
// part that has dropped out only takes more memory.
const sharedParts = 20000

var (
	specs     = lru.New(sharedParts)
	labelSets = lru.New(sharedParts)
	origins   = lru.New(sharedParts)
	statuses  = lru.New(sharedParts)
	rooms     = lru.New(sharedParts)
)

// share returns an earlier part that equals this one, or else this one. The replicas
// of a workload are alike in nearly everything, and hold one copy of it between them.
func share[T interface{ Marshal() ([]byte, error) }](known *lru.Cache, part T) T {
	encoded, err := part.Marshal()
	if err != nil {
		return part
	}
	key := sha256.Sum256(encoded)
	if earlier, found := known.Get(key); found {
		part, _ = earlier.(T)
	} else {
		known.Add(key, part)
	}
	return part
}

// sharePod replaces the parts of a stripped pod with shared ones.
func sharePod(pod *corev1.Pod) {
	pod.Labels = share(labelSets, &metav1.ObjectMeta{Labels: pod.Labels}).Labels
	origin := share(origins, &metav1.ObjectMeta{Namespace: pod.Namespace, Annotations: pod.Annotations, OwnerReferences: pod.OwnerReferences})
	pod.Namespace, pod.Annotations, pod.OwnerReferences = origin.Namespace, origin.Annotations, origin.OwnerReferences

	common := pod.Spec
	common.NodeName, common.Volumes = "", nil
	node, volumes := pod.Spec.NodeName, pod.Spec.Volumes
	pod.Spec = *share(specs, &common)
	pod.Spec.NodeName, pod.Spec.Volumes = intern(node), volumes

	status := &pod.Status
	shared := share(statuses, &corev1.PodStatus{InitContainerStatuses: status.InitContainerStatuses, ContainerStatuses: status.ContainerStatuses})
	status.InitContainerStatuses, status.ContainerStatuses = shared.InitContainerStatuses, shared.ContainerStatuses
	status.Phase, status.QOSClass = intern(status.Phase), intern(status.QOSClass)
}

// shareRoom replaces the resources of a node or a claim with shared ones.
func shareRoom(capacity, allocatable *corev1.ResourceList) {
	shared := share(rooms, &corev1.NodeStatus{Capacity: *capacity, Allocatable: *allocatable})
	*capacity, *allocatable = shared.Capacity, shared.Allocatable
}

func intern[S ~string](text S) S { return unique.Make(text).Value() }

// internAll returns a copy of labels that holds no text of its own.
func internAll(labels map[string]string) map[string]string {
	if labels == nil {
		return nil
	}
	interned := make(map[string]string, len(labels))
	for key, value := range labels {
		interned[intern(key)] = intern(value)
	}
	return interned
}
