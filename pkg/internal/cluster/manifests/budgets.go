package manifests

import (
	"math"

	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/stowage-sh/stowage/pkg/internal/kube"
)

// budget is a PodDisruptionBudget that can tell a missing status from one that
// allows no disruption.
type budget struct {
	policyv1.PodDisruptionBudget `json:",inline"`

	Status *policyv1.PodDisruptionBudgetStatus `json:"status"`
}

func (b *builder) addBudget(decoded *budget) {
	pdb := decoded.PodDisruptionBudget
	if decoded.Status != nil {
		pdb.Status = *decoded.Status
	} else {
		b.budgetsWithoutStatus = append(b.budgetsWithoutStatus, &pdb)
	}
	b.cluster.PDBs = append(b.cluster.PDBs, &pdb)
}

// completeBudgets computes each missing status from the pods.
func (b *builder) completeBudgets() {
	if len(b.budgetsWithoutStatus) == 0 {
		return
	}
	pods := newPodIndex(b.cluster.Pods)
	for _, pdb := range b.budgetsWithoutStatus {
		status := &pdb.Status
		status.ObservedGeneration = pdb.Generation
		for pod := range pods.selected(pdb.Namespace, pdb.Spec.Selector) {
			status.ExpectedPods++
			if pod.DeletionTimestamp == nil && kube.PodReady(pod) {
				status.CurrentHealthy++
			}
		}
		if desired, err := desiredHealthy(&pdb.Spec, int(status.ExpectedPods)); err == nil {
			status.DesiredHealthy = int32(min(desired, math.MaxInt32))
			status.DisruptionsAllowed = max(0, status.CurrentHealthy-status.DesiredHealthy)
		}
	}
}

// desiredHealthy rounds percentages up, as the disruption controller does. A
// budget that sets neither field allows no disruption.
func desiredHealthy(spec *policyv1.PodDisruptionBudgetSpec, expected int) (int, error) {
	switch {
	case spec.MaxUnavailable != nil:
		unavailable, err := intstr.GetScaledValueFromIntOrPercent(spec.MaxUnavailable, expected, true)
		return max(0, expected-unavailable), err
	case spec.MinAvailable != nil:
		available, err := intstr.GetScaledValueFromIntOrPercent(spec.MinAvailable, expected, true)
		return max(0, available), err
	default:
		return expected, nil
	}
}
