package provision

import (
	"slices"
	"time"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/model"
)

// withoutRollouts leaves out the young pods that are about to get the room of an older revision's.
// A node that was launched for them would be spare by the time that it had booted.
func withoutRollouts(demand []*model.Pod, cluster *model.Cluster, wait time.Duration) []*model.Pod {
	if len(demand) == 0 || wait == 0 {
		return demand
	}
	pods := lo.GroupBy(cluster.Pods, kube.WorkloadOf)
	deployments := lo.KeyBy(cluster.Deployments, func(d *appsv1.Deployment) kube.WorkloadRef {
		return kube.WorkloadRef{Kind: kube.DeploymentKind, Namespace: d.Namespace, Name: d.Name}
	})
	room := map[kube.WorkloadRef]int{}
	return slices.DeleteFunc(demand, func(pod *model.Pod) bool {
		owner := kube.WorkloadOf(pod.Object)
		if pod.Node != nil || deployments[owner] == nil || cluster.Now.Sub(pod.Object.CreationTimestamp.Time) >= wait {
			return false
		}
		if !lo.HasKey(room, owner) {
			room[owner] = comingRoom(deployments[owner], pod.Object, pods[owner])
		}
		room[owner]--
		return room[owner] >= 0
	})
}

// comingRoom returns for how many pods like a new one a Deployment's rollout makes room by itself.
// Pods within its replicas are never among them.
func comingRoom(deployment *appsv1.Deployment, pod *corev1.Pod, all []*corev1.Pod) int {
	replicas, needs := int(lo.FromPtrOr(deployment.Spec.Replicas, 1)), resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	all = lo.Reject(all, func(other *corev1.Pod, _ int) bool { return kube.Finished(other) || kube.Surging(other) })
	old := lo.Filter(all, func(other *corev1.Pod, _ int) bool {
		if other.Spec.NodeName == "" || other.Labels[appsv1.DefaultDeploymentUniqueLabelKey] == pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] {
			return false
		}
		has := resourcehelper.PodRequests(other, resourcehelper.PodResourcesOptions{})
		return lo.EveryBy(lo.Entries(needs), func(need lo.Entry[corev1.ResourceName, resource.Quantity]) bool {
			return need.Value.Cmp(has[need.Key]) <= 0
		})
	})
	limit := lo.FromPtrOr(lo.FromPtr(deployment.Spec.Strategy.RollingUpdate).MaxUnavailable, intstr.FromString("25%"))
	// Such a rollout ends no further pod until a new one is ready.
	if unavailable, _ := intstr.GetScaledValueFromIntOrPercent(&limit, replicas, false); unavailable <= 0 {
		old = lo.Reject(old, func(other *corev1.Pod, _ int) bool { return kube.Alive(other) })
	}
	return min(len(old), len(all)-replicas)
}
