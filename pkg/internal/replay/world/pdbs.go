package world

import (
	"context"
	"reflect"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/planner/budget"
	"github.com/stowage-sh/stowage/pkg/internal/replay/memory"
)

// link finds the PodDisruptionBudgets of a workload, by the labels of its current pods.
func (w *World) link(set *workload) {
	for _, key := range set.pdbs {
		w.covered[key] = lo.Without(w.covered[key], set)
	}
	if set.pdbs = nil; w.workloads[set.WorkloadRef] != set {
		return
	}
	for _, pdb := range memory.List(w.store, &policyv1.PodDisruptionBudget{}) {
		selector, err := metav1.LabelSelectorAsSelector(pdb.Spec.Selector)
		if key := pdb.Namespace + "/" + pdb.Name; err == nil && pdb.Namespace == set.Namespace && selector.Matches(labels.Set(set.current().model.Labels)) {
			set.pdbs, w.covered[key] = append(set.pdbs, key), append(w.covered[key], set)
		}
	}
}

// linkPDBs follows a change to the PodDisruptionBudgets.
func (w *World) linkPDBs() {
	w.timers.In(0, "cluster budgets", func() {
		for _, set := range w.workloads {
			w.link(set)
			w.resync(set)
		}
	})
}

// updatePDB brings a budget's status up to date, and returns the budget, or nil if it is gone.
func (w *World) updatePDB(key string) *policyv1.PodDisruptionBudget {
	pdb := w.State.PDBs.Get(key)
	if pdb == nil {
		return nil
	}
	var expected, healthy int32
	for _, set := range w.covered[key] {
		expected += int32(lo.Ternary(set.Kind == kube.DaemonSetKind, len(set.pods), set.replicas))
		for _, p := range set.pods {
			healthy += lo.Ternary[int32](p.serves(), 1, 0)
		}
	}
	if status := kube.PDBStatus(pdb, expected, healthy); !reflect.DeepEqual(status, pdb.Status) {
		pdb = new(*pdb)
		pdb.Status = status
		w.store.Put(pdb)
	}
	return pdb
}

// Evict is the Eviction API.
func (w *World) Evict(_ context.Context, eviction *policyv1.Eviction) error {
	p := w.pods[eviction.Namespace+"/"+eviction.Name]
	if p == nil {
		return apierrors.NewNotFound(corev1.Resource("pods"), eviction.Name)
	}
	pdbs := lo.Compact(lo.Map(p.workload.pdbs, func(key string, _ int) *policyv1.PodDisruptionBudget { return w.updatePDB(key) }))
	if !budget.NewPDBs(pdbs).Allows(p.Pod) {
		return apierrors.NewTooManyRequests("a PodDisruptionBudget allows no disruption", 0)
	}
	w.store.Delete(p.Pod, eviction.DeleteOptions.GracePeriodSeconds)
	return nil
}
