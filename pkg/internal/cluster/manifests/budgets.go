package manifests

import (
	"encoding/json"
	"math"
	"sync"

	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/stowage-sh/stowage/pkg/internal/kube"
)

// completeBudgets computes each missing status from the pods.
func (b *builder) completeBudgets() {
	pods := sync.OnceValue(func() podIndex { return newPodIndex(b.cluster.Pods) })
	for _, pdb := range b.cluster.PDBs {
		// Only the text tells a missing status from one that allows no disruption.
		var given struct{ Status *struct{} }
		if json.Unmarshal(b.subjects[pdb].given.Text, &given) != nil || given.Status != nil {
			continue
		}
		status := &pdb.Status
		status.ObservedGeneration = pdb.Generation
		for pod := range pods().selected(pdb.Namespace, pdb.Spec.Selector) {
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
