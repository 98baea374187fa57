package source

import (
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/model"
)

// readActiveMoves reads what a running controller has recorded on its claims, so
// that a launch or a move that has begun is not planned again.
func readActiveMoves(cluster *model.Cluster) {
	if len(cluster.NodeClaims) == 0 {
		return
	}
	deleting := map[string]bool{}
	for _, node := range cluster.Nodes {
		deleting[node.Name] = node.DeletionTimestamp != nil
	}
	for _, claim := range cluster.NodeClaims {
		if claim.DeletionTimestamp != nil {
			deleting[claim.Status.NodeName] = true
		}
	}
	pods := lo.KeyBy(cluster.Pods, kube.PodKey)
	podNamed := func(key string) *corev1.Pod { return pods[key] }
	unschedulable := lo.Filter(cluster.Pods, func(pod *corev1.Pod, _ int) bool { return kube.WantsNode(pod) })
	cluster.ReadActiveMoves(podNamed, unschedulable, func(node string) bool { return deleting[node] })
}
