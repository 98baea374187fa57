package budget_test

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/stowage-sh/stowage/pkg/internal/planner/budget"
)

func TestBudget(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Budget")
}

var _ = Describe("the judge of PodDisruptionBudgets", func() {
	type pdb = policyv1.PodDisruptionBudget
	web := map[string]string{"app": "web"}
	// allowing returns a budget that needs two ready pods and has so many to spare.
	allowing := func(spare int32, edits ...func(*pdb)) *pdb {
		b := &pdb{
			ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", Generation: 1},
			Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: web}},
			Status:     policyv1.PodDisruptionBudgetStatus{ObservedGeneration: 1, DisruptionsAllowed: max(spare, 0), DesiredHealthy: 2, CurrentHealthy: 2 + spare},
		}
		for _, edit := range edits {
			edit(b)
		}
		return b
	}
	stale := func(b *pdb) { b.Generation++ }
	alwaysAllow := func(b *pdb) { b.Spec.UnhealthyPodEvictionPolicy = ptr.To(policyv1.AlwaysAllow) }
	ofAllPods := func(b *pdb) { b.Name, b.Spec.Selector = "all", &metav1.LabelSelector{} }

	pod := func(phase corev1.PodPhase, ready corev1.ConditionStatus) *corev1.Pod {
		return &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Labels: web},
			Status:     corev1.PodStatus{Phase: phase, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}}},
		}
	}
	ready, unready := pod(corev1.PodRunning, corev1.ConditionTrue), pod(corev1.PodRunning, corev1.ConditionFalse)
	pending, finished := pod(corev1.PodPending, corev1.ConditionFalse), pod(corev1.PodFailed, corev1.ConditionFalse)
	terminating := ready.DeepCopy()
	terminating.DeletionTimestamp = &metav1.Time{}

	DescribeTable("answers as the Eviction API does",
		func(pod *corev1.Pod, allowed bool, pdbs ...*pdb) {
			Expect(budget.NewPDBs(pdbs).Allows(pod)).To(Equal(allowed))
		},
		Entry("without a budget", ready, true),
		Entry("with a pod to spare", ready, true, allowing(1)),
		Entry("with none to spare", ready, false, allowing(0)),
		Entry("in another namespace", ready, true, allowing(0, func(b *pdb) { b.Namespace = "other" })),
		Entry("with no selector, which selects nothing", ready, true, allowing(0, func(b *pdb) { b.Spec.Selector = nil })),
		Entry("with an empty selector, which selects everything", ready, false, allowing(0, ofAllPods)),
		Entry("with a status that is behind the spec", ready, false, allowing(1, stale)),
		Entry("under two budgets", ready, false, allowing(1), allowing(1, ofAllPods)),
		Entry("for an unready pod under two budgets", unready, false, allowing(1, alwaysAllow), allowing(1, ofAllPods, alwaysAllow)),
		Entry("for an unready pod beside enough ready ones", unready, true, allowing(0)),
		Entry("for an unready pod beside too few", unready, false, allowing(-1)),
		Entry("for an unready pod with AlwaysAllow", unready, true, allowing(-1, alwaysAllow)),
		Entry("for a ready pod with AlwaysAllow", ready, false, allowing(0, alwaysAllow)),
		Entry("for a pending pod", pending, true, allowing(-1), allowing(-1, ofAllPods)),
		Entry("for a finished pod", finished, true, allowing(-1)),
		Entry("for a terminating pod", terminating, true, allowing(-1)),
	)

	It("spends a budget on ready pods alone", func() {
		pdbs := budget.NewPDBs([]*pdb{allowing(2)})
		for _, pod := range []*corev1.Pod{unready, pending, finished, terminating, ready} {
			pdbs.Spend(pod)
		}
		Expect(pdbs.Allows(ready)).To(BeTrue())
		pdbs.Spend(ready)
		Expect(pdbs.Allows(ready)).To(BeFalse())
		Expect(pdbs.Allows(unready)).To(BeTrue())
	})

	It("names the first budget that selects a pod", func() {
		pdbs := budget.NewPDBs([]*pdb{allowing(1), allowing(1, ofAllPods)})
		Expect(pdbs.Name(ready)).To(Equal("shop/all"))
		Expect(pdbs.Name(&corev1.Pod{})).To(BeEmpty())
	})
})
