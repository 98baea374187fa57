package kube

import (
	"encoding/binary"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-sh/stowage/apis/stowage"
)

// foldedCondition exists only in memory. Its message holds, for each condition that it
// stands for, a position in routineConditions and a time in seconds.
const foldedCondition corev1.PodConditionType = stowage.Domain + "/folded"

// routineConditions are true of every running pod, and only a policy asks since when.
var routineConditions = []corev1.PodConditionType{corev1.PodReadyToStartContainers, corev1.PodInitialized, corev1.ContainersReady, corev1.PodScheduled}

// FoldConditions returns conditions with the routine ones that are true packed into
// one, which takes a quarter of the memory. PodConditions unpacks it.
func FoldConditions(conditions []corev1.PodCondition) []corev1.PodCondition {
	var packed []byte
	kept := make([]corev1.PodCondition, 0, len(conditions))
	for _, c := range conditions {
		if at := slices.Index(routineConditions, c.Type); at >= 0 && c.Status == corev1.ConditionTrue && c.Reason == "" {
			packed = binary.AppendVarint(binary.AppendVarint(packed, int64(at)), c.LastTransitionTime.Unix())
		} else {
			kept = append(kept, c)
		}
	}
	if len(conditions)-len(kept) < 2 {
		return conditions
	}
	return append(kept, corev1.PodCondition{Type: foldedCondition, Message: string(packed)})
}

// PodConditions returns all of a pod's conditions, whether or not they were folded.
func PodConditions(pod *corev1.Pod) (all []corev1.PodCondition) {
	for _, c := range pod.Status.Conditions {
		if c.Type != foldedCondition {
			all = append(all, c)
			continue
		}
		for packed := strings.NewReader(c.Message); ; {
			at, _ := binary.ReadVarint(packed)
			since, err := binary.ReadVarint(packed)
			if err != nil || at < 0 || at >= int64(len(routineConditions)) {
				break
			}
			all = append(all, corev1.PodCondition{Type: routineConditions[at], Status: corev1.ConditionTrue, LastTransitionTime: metav1.Unix(since, 0)})
		}
	}
	return all
}
