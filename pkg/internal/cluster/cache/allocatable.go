package cache

import (
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/annotations/drifthash"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

// measuredResources leaves out devices, whose count follows their plugin's health.
var measuredResources = []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourcePods, corev1.ResourceEphemeralStorage}

// measurements holds what real nodes have had room for, by class name. User data
// or an image can reserve more than a class's spec tells, and a plan that did not
// know would launch node after node for a pod that fits on none.
type measurements struct {
	mu      sync.Mutex
	byClass map[string]*classMeasurements
}

// classMeasurements holds for one version of a class's spec.
type classMeasurements struct {
	uid        types.UID
	generation int64
	stamp      drifthash.Stamp
	// lowest is by instance type.
	lowest map[string]corev1.ResourceList
}

// measurementsOf needs the lock to be held.
func (s *State) measurementsOf(class model.NodeClass) *classMeasurements {
	known := s.measured.byClass[class.GetName()]
	// A caller with an older copy of the class must not erase what is known of the newer.
	if known == nil || known.uid != class.GetUID() || known.generation < class.GetGeneration() {
		known = &classMeasurements{class.GetUID(), class.GetGeneration(), s.Kind.Stamp(class), map[string]corev1.ResourceList{}}
		s.measured.byClass[class.GetName()] = known
	}
	return known
}

// Measure takes note of the allocatable of a claim's node, if that is initialised
// and was launched from its class as it is now.
func (s *State) Measure(claim *karpv1.NodeClaim, node *corev1.Node) {
	class := s.Classes.Get(claim.Spec.NodeClassRef.Name)
	if class == nil || node.Labels[karpv1.InitializedLabelKey] != "true" {
		return
	}
	s.measured.mu.Lock()
	defer s.measured.mu.Unlock()
	known, instanceType := s.measurementsOf(class), claim.Labels[corev1.LabelInstanceTypeStable]
	if !known.stamp.On(claim) {
		return
	}
	if known.lowest[instanceType] == nil {
		known.lowest[instanceType] = corev1.ResourceList{}
	}
	for _, name := range measuredResources {
		reported := node.Status.Allocatable[name]
		if lowest, seen := known.lowest[instanceType][name]; reported.Sign() > 0 && (!seen || reported.Cmp(lowest) < 0) {
			known.lowest[instanceType][name] = reported.DeepCopy()
		}
	}
}

// AsMeasured returns a class's instance types with no more allocatable than their
// nodes have reported. It changes none of its arguments.
func (s *State) AsMeasured(class model.NodeClass, estimated []*catalog.InstanceType) []*catalog.InstanceType {
	s.measured.mu.Lock()
	defer s.measured.mu.Unlock()
	known, corrected := s.measurementsOf(class), slices.Clone(estimated)
	for i, t := range estimated {
		if allocatable, lowered := capped(t.Allocatable, known.lowest[t.Name]); lowered {
			corrected[i] = new(*t)
			corrected[i].Allocatable = allocatable
		}
	}
	return corrected
}

// measureClaims measures the claims' nodes, and then replaces each claim that
// expects more room than its type has shown with a corrected copy.
func (s *State) measureClaims(claims []*karpv1.NodeClaim) {
	for _, claim := range claims {
		for _, node := range s.NodesOf(claim) {
			s.Measure(claim, node)
		}
	}
	s.measured.mu.Lock()
	defer s.measured.mu.Unlock()
	maps.DeleteFunc(s.measured.byClass, func(name string, _ *classMeasurements) bool { return s.Classes.Get(name) == nil })
	for i, claim := range claims {
		known := s.measured.byClass[claim.Spec.NodeClassRef.Name]
		if known == nil || !known.stamp.On(claim) {
			continue
		}
		if allocatable, lowered := capped(claim.Status.Allocatable, known.lowest[claim.Labels[corev1.LabelInstanceTypeStable]]); lowered {
			claims[i] = new(*claim)
			claims[i].Status.Allocatable = allocatable
		}
	}
}

func capped(estimate, limits corev1.ResourceList) (_ corev1.ResourceList, lowered bool) {
	for name, limit := range limits {
		if limit.Cmp(estimate[name]) >= 0 {
			continue
		}
		if !lowered {
			estimate, lowered = maps.Clone(estimate), true
		}
		estimate[name] = limit.DeepCopy()
	}
	return estimate, lowered
}
