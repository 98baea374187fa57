package world

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"
	"strconv"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/stowage-sh/stowage/pkg/internal/kube"
)

// syncDeployment sizes a Deployment's ReplicaSets as its strategy allows. Pods that are added
// during a rollout all go to the newest.
func (w *World) syncDeployment(set *workload, strategy appsv1.DeploymentStrategy) {
	current, old := set.current(), set.revisions[:len(set.revisions)-1]
	size := func() int { return lo.SumBy(set.revisions, func(r *revision) int { return r.replicas }) }
	if strategy.Type == appsv1.RecreateDeploymentStrategyType {
		for _, r := range old {
			r.replicas = 0
		}
		if lo.EveryBy(lo.Values(set.pods), func(p *pod) bool { return p.revision == current }) {
			current.replicas = set.replicas
		}
	} else {
		surge, unavailable := rollingBounds(lo.FromPtr(strategy.RollingUpdate), set.replicas)
		if current.replicas = min(current.replicas, set.replicas); size() > current.replicas {
			shrink(set, old, size()-(set.replicas-unavailable)-max(0, current.replicas-set.available(current)), set.replicas-unavailable)
		}
		current.replicas = min(set.replicas, current.replicas+max(0, set.replicas+surge-size()))
	}
	for _, r := range set.revisions {
		w.scale(set, r, r.replicas)
	}
}

func rollingBounds(given appsv1.RollingUpdateDeployment, replicas int) (surge, unavailable int) {
	usual := new(intstr.FromString("25%"))
	surge, _ = intstr.GetScaledValueFromIntOrPercent(cmp.Or(given.MaxSurge, usual), replicas, true)
	unavailable, _ = intstr.GetScaledValueFromIntOrPercent(cmp.Or(given.MaxUnavailable, usual), replicas, false)
	return surge, min(replicas, max(unavailable, 1-surge))
}

// available counts the ready pods of a ReplicaSet, up to its size.
func (s *workload) available(r *revision) (ready int) {
	for _, p := range s.pods {
		if p.revision == r && p.serves() && !kube.Surging(p.Pod) {
			ready++
		}
	}
	return min(ready, r.replicas)
}

// shrink takes at most limit unready pods from the old ReplicaSets, and then the ready ones
// that the Deployment has beyond least.
func shrink(set *workload, old []*revision, limit, least int) {
	if limit <= 0 {
		return
	}
	spare := lo.SumBy(set.revisions, set.available) - least
	for _, r := range old {
		unready := min(limit, r.replicas-set.available(r))
		r.replicas, limit = r.replicas-unready, limit-unready
	}
	for _, r := range old {
		taken := lo.Clamp(spare, 0, r.replicas)
		r.replicas, spare = r.replicas-taken, spare-taken
	}
}

// scale gives a ReplicaSet its size. With a nil revision, it does so for the whole workload.
func (w *World) scale(set *workload, r *revision, replicas int) {
	counted := func(p *pod) bool { return (r == nil || p.revision == r) && kube.Alive(p.Pod) && !kube.Surging(p.Pod) }
	active := lo.CountBy(lo.Values(set.pods), counted)
	for from := cmp.Or(r, set.current()); active < replicas; active++ {
		w.create(set, from, fmt.Sprintf("%s-%05d", from.model.Name, set.created), func(*corev1.Pod) {})
	}
	if active == replicas {
		return
	}
	for _, p := range w.inOrderOfDeletion(set, set.sorted(counted))[:active-replicas] {
		switch {
		case set.givenBack > 0:
			set.givenBack--
			w.end(p, Evicted)
		case set.Kind == jobKind:
			w.end(p, Finished)
		default:
			w.end(p, lo.Ternary(r == nil || r == set.current(), ScaledDown, RolledOut))
		}
	}
}

// inOrderOfDeletion sorts pods as a ReplicaSet does. First go those without a node, then the
// unready, then those of lowest deletion cost, then those with most peers on their node, and
// then the newest, by the power of two of their age. Chance decides among equals.
func (w *World) inOrderOfDeletion(set *workload, pods []*pod) []*pod {
	peers := lo.CountValuesBy(set.sorted(func(p *pod) bool { return kube.Alive(p.Pod) }), func(p *pod) string { return p.Spec.NodeName })
	ranks := lo.SliceToMap(pods, func(p *pod) (*pod, []int) {
		cost, _ := strconv.Atoi(p.Annotations[corev1.PodDeletionCost])
		age := bits.Len64(uint64(w.timers.Since(cmp.Or(p.readyAt, p.CreationTimestamp.Time))))
		return p, []int{min(len(p.Spec.NodeName), 1), lo.Ternary(p.serves(), 1, 0), cost, -peers[p.Spec.NodeName], age, w.random.Int()}
	})
	slices.SortFunc(pods, func(a, b *pod) int { return slices.Compare(ranks[a], ranks[b]) })
	return pods
}
