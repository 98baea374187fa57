package kube

import (
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Workload reports whether a pod is alive, and is not one that comes with its node.
func Workload(pod *corev1.Pod) bool { return Alive(pod) && !OfNode(pod) }

// TargetNode returns the node that the DaemonSet controller has meant a pod for, or "".
func TargetNode(pod *corev1.Pod) string {
	required := lo.FromPtr(lo.FromPtr(pod.Spec.Affinity).NodeAffinity).RequiredDuringSchedulingIgnoredDuringExecution
	for _, term := range lo.FromPtr(required).NodeSelectorTerms {
		for _, field := range term.MatchFields {
			if field.Key == metav1.ObjectNameField && field.Operator == corev1.NodeSelectorOpIn && len(field.Values) == 1 {
				return field.Values[0]
			}
		}
	}
	return ""
}
