package rebalance

import (
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-sh/stowage/pkg/internal/descheduler"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/budget"
	"github.com/stowage-sh/stowage/pkg/internal/planner/quality"
)

// gate says which pods may be evicted at all.
type gate struct {
	ledger  *budget.Ledger
	judge   *quality.Judge
	live    *Live
	facts   descheduler.Facts
	evicted map[*model.Pod]bool
	rolling map[workload]bool
	// finished stands for the pods that the snapshot leaves out. They have no class.
	finished []*model.Pod
}

func newGate(round Round, options Options) *gate {
	namespaces := lo.KeyBy(round.Cluster.Namespaces, (*corev1.Namespace).GetName)
	claims := lo.KeyBy(round.Cluster.PVCs, func(claim *corev1.PersistentVolumeClaim) [2]string { return [2]string{claim.Namespace, claim.Name} })
	g := &gate{ledger: round.Ledger, judge: round.Judge, live: options.Live, evicted: map[*model.Pod]bool{}}
	g.rolling = rollouts(round.Supply.Snapshot.Pods, round.Cluster.Now)
	g.facts = descheduler.Facts{
		Now: round.Cluster.Now,
		NamespaceLabels: func(name string) map[string]string {
			return lo.Assign(lo.FromPtr(namespaces[name]).Labels, map[string]string{corev1.LabelMetadataName: name})
		},
		StorageClassOf: func(namespace, name string) (string, bool) {
			claim, found := claims[[2]string{namespace, name}]
			return lo.FromPtr(lo.FromPtr(claim).Spec.StorageClassName), found
		},
	}
	for _, pod := range slices.Concat(round.Cluster.Pods, round.Cluster.Finished) {
		if kube.Finished(pod) && pod.DeletionTimestamp == nil {
			g.finished = append(g.finished, &model.Pod{Name: kube.PodKey(pod), Object: pod, Owner: model.OwnerOf(pod)})
		}
	}
	caps := budget.Caps{PerNode: options.Policy.MaxPerNode, PerNamespace: options.Policy.MaxPerNamespace, Total: options.Policy.MaxTotal}
	round.Ledger.Cap(caps, lo.FromPtr(options.Live).Evicted)
	return g
}

// admits reports whether the rule may evict a pod from its node now.
func (g *gate) admits(rule *descheduler.Rule, pod *model.Pod, node *model.Node) bool {
	if g.evicted[pod] || !rule.Covers(pod.Object) || g.live != nil && g.live.BackingOff(pod.Object, rule.Strategy) {
		return false
	}
	if rule.Strategy != descheduler.NodeTaints && g.ledger.Paused(node) {
		return false
	}
	facts := g.facts
	facts.Replicas = func(*corev1.Pod) int { return len(g.judge.Siblings(pod.Object, pod.Owner)) }
	facts.HasPDB = func(*corev1.Pod) bool { return g.ledger.Covers(pod) }
	return g.ledger.AdmitEviction(pod, node, budget.Pace(g.live != nil)) && rule.Evictor.Protects(pod.Object, facts) == ""
}

// admitsMove is admits for a pod that needs a better place. Only a fault is worth a
// move during a rollout, which is about to replace the pod or to even out its peers.
func (g *gate) admitsMove(rule *descheduler.Rule, pod *model.Pod, rank quality.Rank) bool {
	if of, _ := revisionOf(pod); rank != quality.Faults && g.rolling[of] {
		return false
	}
	return predictable(pod) && g.admits(rule, pod, pod.Node)
}

func (g *gate) spend(pod *model.Pod) {
	g.evicted[pod] = true
	g.ledger.SpendEviction(pod)
}

// predictable reports whether the pod will have a successor whose place can be foreseen.
func predictable(pod *model.Pod) bool {
	name := pod.Object.Spec.SchedulerName
	return pod.Class != nil && pod.Recreated() && pod.Class.Obstacle == nil && (name == "" || name == corev1.DefaultSchedulerName)
}
