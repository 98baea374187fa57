package rebalance

import (
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-sh/stowage/pkg/internal/descheduler"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/budget"
	"github.com/stowage-sh/stowage/pkg/internal/planner/quality"
)

// evictorFacts returns what an evictor asks about the cluster, but for what depends on the pod.
func evictorFacts(cluster *model.Cluster) descheduler.Facts {
	namespaces := lo.KeyBy(cluster.Namespaces, (*corev1.Namespace).GetName)
	claims := lo.KeyBy(cluster.PVCs, func(claim *corev1.PersistentVolumeClaim) [2]string { return [2]string{claim.Namespace, claim.Name} })
	return descheduler.Facts{
		Now: cluster.Now,
		NamespaceLabels: func(name string) map[string]string {
			return lo.Assign(lo.FromPtr(namespaces[name]).Labels, map[string]string{corev1.LabelMetadataName: name})
		},
		StorageClassOf: func(namespace, name string) (string, bool) {
			claim, found := claims[[2]string{namespace, name}]
			return lo.FromPtr(lo.FromPtr(claim).Spec.StorageClassName), found
		},
	}
}

// admits reports whether the rule may evict a pod from its node now.
func (p *planner) admits(rule *descheduler.Rule, pod *model.Pod, node *model.Node) bool {
	if p.evicted[pod.Name] || p.Kept(node) || !rule.Covers(pod.Object) || p.Live != nil && p.Live.BackingOff(pod.Object, rule.Strategy) {
		return false
	}
	if rule.Strategy != descheduler.NodeTaints && p.Ledger.Paused(node) {
		return false
	}
	facts := p.facts
	facts.Replicas = func(*corev1.Pod) int { return len(p.Judge.Siblings(pod)) }
	facts.HasPDB = func(*corev1.Pod) bool { return p.Ledger.Covers(pod) }
	return p.Ledger.AdmitEviction(pod, node, budget.Pace(p.Live != nil)) && rule.Evictor.Protects(pod.Object, facts) == ""
}

// admitsMove is admits for a pod that needs a better place. Only a fault is worth a
// move during a rollout, which is about to replace the pod or to even out its peers.
func (p *planner) admitsMove(rule *descheduler.Rule, pod *model.Pod, rank quality.Rank) bool {
	if of, _ := revisionOf(pod); rank != quality.Faults && p.rolling[of] {
		return false
	}
	return predictable(pod) && p.admits(rule, pod, pod.Node)
}

// predictable reports whether the pod will have a successor whose place can be foreseen.
func predictable(pod *model.Pod) bool {
	name := pod.Object.Spec.SchedulerName
	return pod.Class != nil && pod.Recreated() && pod.Class.Obstacle == nil && (name == "" || name == corev1.DefaultSchedulerName)
}
