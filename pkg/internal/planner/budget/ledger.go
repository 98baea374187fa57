// Package budget is the one ledger of what may be disrupted. Every voluntary
// move is admitted here and spends here, so no two can spend the same allowance.
package budget

import (
	"cmp"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/kube/message"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/reasons"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// Hold is what keeps a node.
type Hold struct {
	Cause plan.Hold
	message.Message
}

// Holdf returns a hold without a fix.
func Holdf(cause plan.Hold, format string, args ...any) *Hold {
	return &Hold{cause, message.Newf(format, args...)}
}

// Fixf gives the hold a fix, and returns it.
func (h *Hold) Fixf(format string, args ...any) *Hold {
	h.Message = h.Message.Fixf(format, args...)
	return h
}

// Ledger holds what is left of the node budgets and PodDisruptionBudgets.
type Ledger struct {
	now       time.Time
	accounts  map[*model.Pool]*account
	pdbs      PDBs
	workloads *Workloads
	// running holds each node's pods as they are, whatever the simulation does.
	running map[string][]*model.Pod
	// covered and nodePods remember the pods and nodes that have been asked about.
	covered  map[*model.PodGroup]cover
	nodePods map[*model.Node]*nodePods
	// taken is reused by each call of Admit.
	taken map[*pdb]int32

	caps    Caps
	evicted Tally
}

// New opens a ledger. Nodes that are unready or on their way out have already
// spent their part. With noSurge, no successor starts before its predecessor is evicted.
func New(snap *model.Snapshot, cluster *model.Cluster, noSurge bool) *Ledger {
	l := &Ledger{
		now: snap.Now, accounts: map[*model.Pool]*account{}, pdbs: NewPDBs(cluster.PDBs),
		running: map[string][]*model.Pod{}, covered: map[*model.PodGroup]cover{}, nodePods: map[*model.Node]*nodePods{}, taken: map[*pdb]int32{},
	}
	l.workloads = workloadsOf(cluster, l.pdbs, noSurge)
	for _, pod := range snap.Pods {
		if pod.Object.Spec.NodeName != "" && !kube.Outgoing(pod.Object) {
			l.running[pod.Object.Spec.NodeName] = append(l.running[pod.Object.Spec.NodeName], pod)
		}
	}
	nodesOf := lo.GroupBy(snap.Existing, func(node *model.Node) *model.Pool { return node.Pool })
	for _, pool := range snap.Pools {
		l.accounts[pool] = newAccount(pool.Object.Spec.Disruption.Budgets, lo.CountBy(nodesOf[pool], counted), lo.CountBy(nodesOf[pool], unavailable), l.now)
		l.accounts[pool].forcible = Few(lo.CountBy(nodesOf[pool], counted)) - lo.CountBy(nodesOf[pool], func(node *model.Node) bool { return going(node, l.now) })
	}
	for _, node := range snap.Existing {
		if node.Deleting || node.Leaving {
			l.eachDisruption(node, func(budget *pdb) { budget.draining++ })
		}
	}
	return l
}

// Protection returns what forbids a voluntary removal of node whatever the budgets
// say: a do-not-disrupt annotation on it or on one of its pods, or a successor that has failed.
func (l *Ledger) Protection(node *model.Node, reason string) *Hold {
	const key = karpv1.DoNotDisruptAnnotationKey
	if node.Object != nil && node.Object.Annotations[key] == "true" || node.Claim != nil && node.Object == nil && node.Claim.Annotations[key] == "true" {
		return Holdf(plan.HoldDoNotDisrupt, "The node has the annotation %s", key).Fixf("remove it to let the node go")
	}
	if pod := l.podsOn(node).protected; pod != nil && !overridesPods(node, reason) {
		return Holdf(plan.HoldDoNotDisrupt, "Pod %s has the annotation %s=%s", pod.Name, key, pod.Object.Annotations[key]).Fixf("the node can go once that ends")
	}
	return l.podsOn(node).holds[Stay]
}

// nodePods are the pods of a node that can stop its removal.
type nodePods struct {
	// protected is the first pod with do-not-disrupt in force, or nil.
	protected *model.Pod
	// covered leaves out the pods that start a successor first, and so spend nothing.
	covered []coveredPod
	// holds has one for each Step that keeps a pod.
	holds [Stay + 1]*Hold
}

type coveredPod struct {
	*model.Pod
	budgets cover
	ready   bool
}

// Covers reports whether a PodDisruptionBudget selects pod.
func (l *Ledger) Covers(pod *model.Pod) bool { return len(l.budgetsOf(pod)) > 0 }

// Surges reports whether a pod's successor is to start before the pod is evicted.
func (l *Ledger) Surges(pod *model.Pod) bool {
	return l.workloads.judge(pod.Object, l.budgetsOf(pod)).Step == Surge
}

// LastPod returns a hold if evicting a pod would interrupt its service, which no saving is worth.
func (l *Ledger) LastPod(pod *model.Pod) *Hold {
	return l.workloads.lastPod(pod.Object, l.budgetsOf(pod))
}

func (l *Ledger) budgetsOf(pod *model.Pod) cover {
	budgets, known := l.covered[pod.PodGroup]
	if !known || pod.PodGroup == nil {
		budgets = l.pdbs.covering(pod.Object)
		l.covered[pod.PodGroup] = budgets
	}
	return budgets
}

func (l *Ledger) podsOn(node *model.Node) *nodePods {
	s := l.nodePods[node]
	if s != nil {
		return s
	}
	s = &nodePods{}
	for _, pod := range l.running[node.Name] {
		if s.protected == nil && Protected(pod.Object, l.now) {
			s.protected = pod
		}
		budgets := l.budgetsOf(pod)
		verdict := l.workloads.judge(pod.Object, budgets)
		if s.holds[verdict.Step] = cmp.Or(s.holds[verdict.Step], verdict.Hold); len(budgets) > 0 && verdict.Step == Evict {
			s.covered = append(s.covered, coveredPod{pod, budgets, podReady(pod.Object)})
		}
	}
	l.nodePods[node] = s
	return s
}

// Protected reports whether a pod's do-not-disrupt annotation is in force. A
// duration counts from the pod's start.
func Protected(pod *corev1.Pod, now time.Time) bool {
	value, annotated := pod.Annotations[karpv1.DoNotDisruptAnnotationKey]
	if !annotated {
		return false
	}
	if period, err := time.ParseDuration(value); err == nil && period > 0 {
		return pod.Status.StartTime == nil || now.Sub(pod.Status.StartTime.Time) < period
	}
	return value == "true"
}

// overridesPods reports whether the node's drain has a deadline, which lets drift
// and expiry begin although a pod objects.
func overridesPods(node *model.Node, reason string) bool {
	period := node.Pool.Object.Spec.Template.Spec.TerminationGracePeriod
	if node.Claim != nil {
		period = node.Claim.Spec.TerminationGracePeriod
	}
	_, bounded := period.Finite()
	return bounded && reasons.Of(reason).Retires
}

// Pace says how a move treats a PodDisruptionBudget that it needs more than once.
type Pace bool

const (
	// AtOnce admits a node only while its PodDisruptionBudgets have something left
	// after the nodes before it.
	AtOnce Pace = false
	// InWaves lets the nodes of one move share what is left, by evicting in turn.
	InWaves Pace = true
)

// Admit returns what keeps the nodes, which pools must own, from being removed
// together now. It spends nothing.
func (l *Ledger) Admit(nodes []*model.Node, reason string, pace Pace) *Hold {
	taken := l.taken
	clear(taken)
	for i, node := range nodes {
		if hold := l.Protection(node, reason); hold != nil {
			return hold
		}
		// A node that has to go launches its replacement meanwhile.
		if hold := l.podsOn(node).holds[Wait]; hold != nil && !reasons.Of(reason).Retires {
			return hold
		}
		if hold := l.checkPDBs(node, taken, overridesPods(node, reason)); hold != nil {
			return hold
		}
		if pace == AtOnce && i < len(nodes)-1 {
			l.eachDisruption(node, func(budget *pdb) { taken[budget]++ })
		}
	}
	for i, node := range nodes {
		before := lo.CountBy(nodes[:i], func(other *model.Node) bool { return other.Pool == node.Pool })
		if before >= l.Allowance(node.Pool, reason) {
			return l.accounts[node.Pool].hold(node.Pool, reason)
		}
	}
	return nil
}

// checkPDBs refuses a node with a pod whose budget has nothing left after taken. One
// disruption is enough for a whole node, whose pods can leave in turn. A move takes long
// enough for a pod to become ready, so only AlwaysAllow excuses one that is not. With
// override, a budget that can never agree is passed over, but one that can still sets the pace.
func (l *Ledger) checkPDBs(node *model.Node, taken map[*pdb]int32, override bool) *Hold {
	for _, pod := range l.podsOn(node).covered {
		budget := pod.budgets[0]
		switch verdict := pod.budgets.judge(pod.ready, taken[budget]); {
		case verdict == coveredTwice && !override:
			return Holdf(plan.HoldPDB, "Pod %s is under two PodDisruptionBudgets, %s and %s, so it cannot be evicted", pod.Name, budget.Name, pod.budgets[1].Name).
				Fixf("remove or narrow one")
		case verdict == noneAllowed && !override:
			return Holdf(plan.HoldPDB, "PodDisruptionBudget %s/%s allows no disruption of pod %s", budget.Namespace, budget.Name, pod.Object.Name).
				Fixf("add a ready replica or loosen the budget")
		case verdict == noneAllowed && l.workloads.Recovering(pod.Object):
			return Holdf(plan.HoldSuccessor, "PodDisruptionBudget %s/%s waits for a pod to get ready", budget.Namespace, budget.Name).Fixf("the node waits for that")
		case verdict == allSpent:
			return Holdf(plan.HoldBudget, "PodDisruptionBudget %s/%s is taken by other nodes that are on their way out", budget.Namespace, budget.Name).
				Fixf("the node waits its turn")
		}
	}
	return nil
}

// eachDisruption calls spend for each ready pod that leaving the node would take
// from a budget. DaemonSet pods are left out: a budget would then let only one node
// go at a time, although their number falls with the nodes'.
func (l *Ledger) eachDisruption(node *model.Node, spend func(*pdb)) {
	for _, pod := range l.podsOn(node).covered {
		if pod.Daemon || !pod.ready {
			continue
		}
		for _, budget := range pod.budgets {
			spend(budget)
		}
	}
}

// RunningPods returns the pods that run on a node and are not outgoing, by name.
func (l *Ledger) RunningPods(node *model.Node) []*model.Pod { return l.running[node.Name] }

// HasPDBs reports whether any PodDisruptionBudget exists.
func (l *Ledger) HasPDBs() bool { return len(l.pdbs) > 0 }

// Allowance returns how many more of a pool's nodes may be removed for a reason.
func (l *Ledger) Allowance(pool *model.Pool, reason string) int {
	account := l.accounts[pool]
	allowed, _ := account.strictest(reason)
	return max(0, allowed-account.spent)
}

// Closed reports whether a pool's budgets allow no node at all to go for a reason.
func (l *Ledger) Closed(pool *model.Pool, reason string) bool {
	allowed, _ := l.accounts[pool].strictest(reason)
	return allowed == 0
}

// MayForce reports whether so few of a pool's nodes are going that one may go despite its budgets.
func (l *Ledger) MayForce(pool *model.Pool) bool { return l.accounts[pool].forcible > 0 }

// Spend books the removal of nodes.
func (l *Ledger) Spend(nodes []*model.Node) {
	for _, node := range nodes {
		l.accounts[node.Pool].spent++
		l.accounts[node.Pool].forcible--
		l.eachDisruption(node, func(budget *pdb) { budget.draining++ })
	}
}
