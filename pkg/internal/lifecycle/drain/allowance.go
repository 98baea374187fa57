package drain

import (
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/stowage-sh/stowage/pkg/internal/kube"
)

// Movable reports whether a move evicts the pod before it deletes the node.
func Movable(pod *corev1.Pod) bool {
	return kube.Workload(pod) && !kube.Tolerates(&pod.Spec, Taint)
}

// Allowance foresees which evictions PDBs would refuse, to spare those requests.
// The API server has the last word on the others.
type Allowance struct{ byNamespace map[string][]*pdbEntry }

type pdbEntry struct {
	name     string
	selector labels.Selector
	left     int32
}

// NewAllowance returns the allowance that the PDBs' status shows.
func NewAllowance(pdbs []*policyv1.PodDisruptionBudget) Allowance {
	a := Allowance{byNamespace: map[string][]*pdbEntry{}}
	for _, pdb := range pdbs {
		if selector, err := metav1.LabelSelectorAsSelector(pdb.Spec.Selector); err == nil {
			a.byNamespace[pdb.Namespace] = append(a.byNamespace[pdb.Namespace],
				&pdbEntry{name: pdb.Namespace + "/" + pdb.Name, selector: selector, left: pdb.Status.DisruptionsAllowed})
		}
	}
	return a
}

// Allows reports whether the pod's eviction is worth asking for.
func (a Allowance) Allows(pod *corev1.Pod) bool {
	b := a.budgetOf(pod)
	return b == nil || b.left > 0 || !kube.PodReady(pod)
}

// Spend counts the pod's eviction against its PDB.
func (a Allowance) Spend(pod *corev1.Pod) {
	if b := a.budgetOf(pod); b != nil && kube.PodReady(pod) {
		b.left--
	}
}

// PDB returns the "namespace/name" of a PDB that covers the pod, or "".
func (a Allowance) PDB(pod *corev1.Pod) string {
	if b := a.budgetOf(pod); b != nil {
		return b.name
	}
	return ""
}

func (a Allowance) budgetOf(pod *corev1.Pod) *pdbEntry {
	for _, b := range a.byNamespace[pod.Namespace] {
		if b.selector.Matches(labels.Set(pod.Labels)) {
			return b
		}
	}
	return nil
}
