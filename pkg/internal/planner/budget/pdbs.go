package budget

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// pdb is a PodDisruptionBudget and what moves have spent of it.
type pdb struct {
	*policyv1.PodDisruptionBudget
	selector       labels.Selector
	allowed, spent int32
	// evictions is the part of spent that went on pods of nodes that stay.
	evictions int32
}

// pdbIndex files each budget under its namespace and one label that its pods must
// have, or under no label.
type pdbIndex map[pdbKey][]*pdb

type pdbKey struct{ namespace, key, value string }

func indexPDBs(budgets []*policyv1.PodDisruptionBudget) pdbIndex {
	index := pdbIndex{}
	for _, budget := range budgets {
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		if err != nil || budget.Spec.Selector == nil {
			continue
		}
		entry := &pdb{PodDisruptionBudget: budget, selector: selector, allowed: budget.Status.DisruptionsAllowed}
		// The Eviction API refuses while the status is behind the spec.
		if observed := budget.Status.ObservedGeneration; observed > 0 && observed < budget.Generation {
			entry.allowed = 0
		}
		at := pdbKey{namespace: budget.Namespace}
		for _, key := range slices.Sorted(maps.Keys(budget.Spec.Selector.MatchLabels)) {
			if other := (pdbKey{budget.Namespace, key, budget.Spec.Selector.MatchLabels[key]}); at.key == "" || len(index[other]) < len(index[at]) {
				at = other
			}
		}
		index[at] = append(index[at], entry)
	}
	return index
}

// covering returns the budgets that select pod, by name.
func (index pdbIndex) covering(pod *corev1.Pod) []*pdb {
	if len(index) == 0 {
		return nil
	}
	found := slices.Clone(index[pdbKey{namespace: pod.Namespace}])
	for key, value := range pod.Labels {
		found = append(found, index[pdbKey{pod.Namespace, key, value}]...)
	}
	found = slices.DeleteFunc(found, func(budget *pdb) bool { return !budget.selector.Matches(labels.Set(pod.Labels)) })
	slices.SortFunc(found, func(a, b *pdb) int { return cmp.Compare(a.Name, b.Name) })
	return found
}

type coveredPod struct {
	*model.Pod
	budgets []*pdb
	ready   bool
}

// Covers reports whether a PodDisruptionBudget selects pod.
func (l *Ledger) Covers(pod *model.Pod) bool { return len(l.budgetsOf(pod)) > 0 }

func (l *Ledger) budgetsOf(pod *model.Pod) []*pdb {
	budgets, known := l.covered[pod.PodGroup]
	if !known || pod.PodGroup == nil {
		budgets = l.pdbs.covering(pod.Object)
		l.covered[pod.PodGroup] = budgets
	}
	return budgets
}

// podReady takes a running pod without conditions to be ready.
func podReady(pod *corev1.Pod) bool {
	if len(pod.Status.Conditions) == 0 {
		return pod.Status.Phase != corev1.PodPending
	}
	return kube.PodReady(pod)
}

// checkPDBs refuses a node with a pod whose budget has nothing left after taken.
// One disruption is enough for a whole node, whose pods can leave in turn. With
// override, a budget that can never agree is passed over, but one that can still
// sets the pace.
func (l *Ledger) checkPDBs(node *model.Node, taken map[*pdb]int32, override bool) *Hold {
	for _, pod := range l.stakeIn(node).covered {
		budgets := pod.budgets
		switch budget := budgets[0]; {
		case override && (len(budgets) > 1 || budget.allowed <= 0):
		case len(budgets) > 1:
			return Holdf(plan.HoldPDB, "Pod %s is under two PodDisruptionBudgets, %s and %s, so it cannot be evicted; remove or narrow one",
				pod.Name, budget.Name, budgets[1].Name)
		case !pod.ready && allowsUnready(budget.PodDisruptionBudget):
		case budget.allowed <= 0:
			return Holdf(plan.HoldPDB, "PodDisruptionBudget %s/%s allows no disruption of pod %s; add a ready replica or loosen the budget",
				budget.Namespace, budget.Name, pod.Object.Name)
		case budget.spent+taken[budget] >= budget.allowed:
			return Holdf(plan.HoldBudget, "PodDisruptionBudget %s/%s is taken by other nodes that are on their way out; the node waits its turn",
				budget.Namespace, budget.Name)
		}
	}
	return nil
}

// eachDisruption calls spend for each ready pod that leaving the node would take
// from a budget. DaemonSet pods are left out: a budget would then let only one node
// go at a time, although their number falls with the nodes'.
func (l *Ledger) eachDisruption(node *model.Node, spend func(*pdb)) {
	for _, pod := range l.stakeIn(node).covered {
		if pod.Daemon || !pod.ready {
			continue
		}
		for _, budget := range pod.budgets {
			spend(budget)
		}
	}
}

func (l *Ledger) spendPDBs(node *model.Node) {
	l.eachDisruption(node, func(budget *pdb) { budget.spent++ })
}

func allowsUnready(budget *policyv1.PodDisruptionBudget) bool {
	policy := budget.Spec.UnhealthyPodEvictionPolicy
	return policy != nil && *policy == policyv1.AlwaysAllow
}

// healthy reports whether a budget has the ready pods that it needs, in which case
// the Eviction API lets an unready one go.
func healthy(budget *policyv1.PodDisruptionBudget) bool {
	return budget.Status.DisruptionsAllowed > 0 || budget.Status.DesiredHealthy > 0 && budget.Status.CurrentHealthy >= budget.Status.DesiredHealthy
}
