package annotations

import (
	"cmp"
	"encoding/json"
	"hash/fnv"
	"maps"
	"slices"
	"strconv"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
)

// Place is room for one pod on a claim's node.
type Place struct {
	// Pod is "namespace/name".
	Pod string
	// Class outlives the pod, so that its replacement can be recognised.
	Class string
	Claim *karpv1.NodeClaim
}

// Class returns a key that pods share if they are alike for scheduling.
func Class(pod *corev1.Pod) string {
	tolerations := lo.Reject(pod.Spec.Tolerations, func(t corev1.Toleration, _ int) bool { return t.Key == stowage.ReservedTaintKey })
	sum := fnv.New64a()
	// API types always encode, and a hash accepts every write.
	lo.Must0(json.NewEncoder(sum).Encode([]any{
		pod.Namespace, pod.Labels, resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}),
		pod.Spec.NodeSelector, pod.Spec.Affinity, pod.Spec.TopologySpreadConstraints, pod.Spec.Priority, tolerations,
	}))
	return strconv.FormatUint(sum.Sum64(), 36)
}

// SetPods records the pods that have a place on the claim. No pods, no record.
func SetPods(claim *karpv1.NodeClaim, pods []*corev1.Pod) {
	if len(pods) == 0 {
		delete(claim.Annotations, stowage.PlannedPodsAnnotation)
		return
	}
	byClass := lo.GroupByMap(pods, func(pod *corev1.Pod) (string, string) { return Class(pod), kube.PodKey(pod) })
	for _, keys := range byClass {
		slices.Sort(keys)
	}
	metav1.SetMetaDataAnnotation(&claim.ObjectMeta, stowage.PlannedPodsAnnotation, string(lo.Must(json.Marshal(byClass))))
}

// HasPods reports whether the claim has a record of planned pods.
func HasPods(claim *karpv1.NodeClaim) bool {
	return metav1.HasAnnotation(claim.ObjectMeta, stowage.PlannedPodsAnnotation)
}

// SamePods reports whether two versions of a claim have the same planned pods.
func SamePods(a, b metav1.Object) bool {
	return a.GetAnnotations()[stowage.PlannedPodsAnnotation] == b.GetAnnotations()[stowage.PlannedPodsAnnotation]
}

// SetTolerationRefused records whether a planned pod was refused the toleration of the
// claim's node, which then goes without a nomination.
func SetTolerationRefused(claim *karpv1.NodeClaim, refused bool) {
	set(&claim.ObjectMeta, stowage.UnreservedAnnotation, lo.Ternary(refused, "TolerationRefused", ""))
}

// TolerationRefused returns what SetTolerationRefused recorded.
func TolerationRefused(claim *karpv1.NodeClaim) bool {
	return metav1.HasAnnotation(claim.ObjectMeta, stowage.UnreservedAnnotation)
}

// SetOwnCordon records whether a node's cordon is that of a nomination.
func SetOwnCordon(node *corev1.Node, own bool) {
	set(&node.ObjectMeta, stowage.CordonedAnnotation, lo.Ternary(own, "true", ""))
}

// OwnCordon returns what SetOwnCordon recorded.
func OwnCordon(node *corev1.Node) bool {
	return metav1.HasAnnotation(node.ObjectMeta, stowage.CordonedAnnotation)
}

// Places returns what SetPods recorded. A damaged record holds no places.
func Places(claim *karpv1.NodeClaim) []Place {
	var byClass map[string][]string
	if !HasPods(claim) || json.Unmarshal([]byte(claim.Annotations[stowage.PlannedPodsAnnotation]), &byClass) != nil {
		return nil
	}
	var places []Place
	for _, class := range slices.Sorted(maps.Keys(byClass)) {
		for _, pod := range byClass[class] {
			places = append(places, Place{Pod: pod, Class: class, Claim: claim})
		}
	}
	return places
}

// AllPlaces returns the places on the claims that are not being deleted, by pod.
// A pod that two claims name, after a move that was cut short, has its place on
// the newer one.
func AllPlaces(claims []*karpv1.NodeClaim) map[string]Place {
	claims = lo.Filter(claims, func(claim *karpv1.NodeClaim, _ int) bool { return claim.DeletionTimestamp == nil && HasPods(claim) })
	slices.SortFunc(claims, func(a, b *karpv1.NodeClaim) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	places := map[string]Place{}
	for _, claim := range claims {
		for _, place := range Places(claim) {
			places[place.Pod] = place
		}
	}
	return places
}

// NeedsPlace reports whether a pod is pending, or is on a node that is leaving.
// There it may be terminating, as a StatefulSet replaces it only afterwards.
func NeedsPlace(pod *corev1.Pod, leaving func(node string) bool) bool {
	return kube.Pending(pod) || pod != nil && !kube.Finished(pod) && leaving(pod.Spec.NodeName)
}

// Assignments returns the name of the claim on which each pod has a place. pod returns
// the pod "namespace/name" or nil, and unschedulable holds all those that want a node.
// The place of a pod that is gone passes to an unschedulable pod of its class, and a
// pod that runs on a node that stays needs none.
func Assignments(places map[string]Place, pod func(key string) *corev1.Pod, unschedulable []*corev1.Pod, leaving func(node string) bool) map[string]string {
	assignments, vacant := map[string]string{}, map[string]Place{}
	for key, place := range places {
		planned := pod(key)
		if NeedsPlace(planned, leaving) {
			assignments[key] = place.Claim.Name
		}
		if !kube.Alive(planned) {
			vacant[key] = place
		}
	}
	if len(vacant) == 0 {
		return assignments
	}
	claimsByClass := map[string][]string{}
	for _, key := range slices.Sorted(maps.Keys(vacant)) {
		place := vacant[key]
		claimsByClass[place.Class] = append(claimsByClass[place.Class], place.Claim.Name)
	}
	placeless := lo.Reject(unschedulable, func(pod *corev1.Pod, _ int) bool { return lo.HasKey(places, kube.PodKey(pod)) })
	slices.SortFunc(placeless, func(a, b *corev1.Pod) int { return cmp.Compare(a.Name, b.Name) })
	for _, pod := range placeless {
		class := Class(pod)
		if claims := claimsByClass[class]; len(claims) > 0 {
			assignments[kube.PodKey(pod)], claimsByClass[class] = claims[0], claims[1:]
		}
	}
	return assignments
}
