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

// dropRollouts takes from the demand the young pods that are about to get the room of an older
// revision's. A node that was launched for them would be spare by the time that it had booted.
func (p *planner) dropRollouts(cluster *model.Cluster, wait time.Duration) {
	if len(p.demand) == 0 || wait == 0 {
		return
	}
	pods, open := lo.GroupBy(cluster.Pods, kube.WorkloadOf), lo.KeyBy(p.open, func(node *model.Node) string { return node.Name })
	deployments := lo.KeyBy(cluster.Deployments, func(d *appsv1.Deployment) kube.WorkloadRef {
		return kube.WorkloadRef{Kind: kube.DeploymentKind, Namespace: d.Namespace, Name: d.Name}
	})
	room := map[string]int{}
	p.demand = slices.DeleteFunc(p.demand, func(pod *model.Pod) bool {
		owner := kube.WorkloadOf(pod.Object)
		if pod.Object.Spec.NodeName != "" || deployments[owner] == nil || cluster.Now.Sub(pod.Object.CreationTimestamp.Time) >= wait {
			return false
		}
		key := owner.Key() + "/" + revisionOf(pod.Object)
		if !lo.HasKey(room, key) {
			room[key] = comingRoom(deployments[owner], pod, pods[owner], open)
		}
		room[key]--
		return room[key] >= 0
	})
}

func revisionOf(pod *corev1.Pod) string { return pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] }

// comingRoom returns for how many pods like a new one a Deployment's rollout makes room by itself.
// Pods within its replicas are never among them.
func comingRoom(deployment *appsv1.Deployment, pod *model.Pod, all []*corev1.Pod, open map[string]*model.Node) int {
	all = lo.Reject(all, func(other *corev1.Pod, _ int) bool { return kube.Finished(other) || kube.Surging(other) })
	began := lo.MapValues(lo.GroupBy(all, revisionOf), func(pods []*corev1.Pod, _ string) time.Time {
		return lo.Earliest(lo.Map(pods, func(other *corev1.Pod, _ int) time.Time { return other.CreationTimestamp.Time })...)
	})
	old := lo.Filter(all, func(other *corev1.Pod, _ int) bool {
		node := open[other.Spec.NodeName]
		return began[revisionOf(other)].Before(began[revisionOf(pod.Object)]) && node != nil && pod.Class.Filter.Accepts(node) && asksNoMore(pod.Object, other)
	})
	replicas := int(lo.FromPtrOr(deployment.Spec.Replicas, 1))
	limit := lo.FromPtrOr(lo.FromPtr(deployment.Spec.Strategy.RollingUpdate).MaxUnavailable, intstr.FromString("25%"))
	unavailable, _ := intstr.GetScaledValueFromIntOrPercent(&limit, replicas, false)
	// Such a rollout ends no further pod until a new one is ready.
	if unavailable <= 0 || lo.CountBy(all, func(other *corev1.Pod) bool { return kube.Alive(other) && kube.PodReady(other) }) < replicas-unavailable {
		old = lo.Reject(old, func(other *corev1.Pod, _ int) bool { return kube.Alive(other) })
	}
	return min(len(old), len(all)-replicas)
}

func asksNoMore(pod, other *corev1.Pod) bool {
	needs, has := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}), resourcehelper.PodRequests(other, resourcehelper.PodResourcesOptions{})
	return lo.EveryBy(lo.Entries(needs), func(need lo.Entry[corev1.ResourceName, resource.Quantity]) bool {
		return need.Value.Cmp(has[need.Key]) <= 0
	})
}
