package annotations

import (
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-sh/stowage/apis/stowage"
)

// loweredCost ranks a pod just before those that have no cost, and after any to which a user has given less.
const loweredCost = "-1"

// UsersDeletionCost returns a pod's deletion cost, unless it has none or Stowage's.
func UsersDeletionCost(pod *corev1.Pod) (cost string, given bool) {
	cost, given = pod.Annotations[corev1.PodDeletionCost]
	if own, marked := pod.Annotations[stowage.DeletionCostAnnotation]; marked && own == cost {
		return "", false
	}
	return cost, given
}

// HasDeletionCost reports whether Stowage has left a mark of its deletion cost on a pod.
func HasDeletionCost(pod *corev1.Pod) bool {
	return pod.Annotations[stowage.DeletionCostAnnotation] != ""
}

// LowerDeletionCost has a scale-down take a pod first, or undoes that. It leaves a user's cost alone.
func LowerDeletionCost(pod *corev1.Pod, lower bool) {
	_, users := UsersDeletionCost(pod)
	cost := lo.Ternary(lower && !users, loweredCost, "")
	if set(&pod.ObjectMeta, stowage.DeletionCostAnnotation, cost); !users {
		set(&pod.ObjectMeta, corev1.PodDeletionCost, cost)
	}
}
