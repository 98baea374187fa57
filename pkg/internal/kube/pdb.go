package kube

import (
	"math"

	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// PDBStatus returns the status that the disruption controller gives a budget.
func PDBStatus(pdb *policyv1.PodDisruptionBudget, expected, healthy int32) policyv1.PodDisruptionBudgetStatus {
	status := policyv1.PodDisruptionBudgetStatus{ObservedGeneration: pdb.Generation, ExpectedPods: expected, CurrentHealthy: healthy}
	if desired, err := DesiredHealthy(&pdb.Spec, int(expected)); err == nil {
		status.DesiredHealthy = int32(min(desired, math.MaxInt32))
		status.DisruptionsAllowed = max(0, healthy-status.DesiredHealthy)
	}
	return status
}

// DesiredHealthy rounds percentages up, as the disruption controller does. A
// budget that sets neither field allows no disruption.
func DesiredHealthy(spec *policyv1.PodDisruptionBudgetSpec, expected int) (int, error) {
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
