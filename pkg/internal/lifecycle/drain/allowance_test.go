package drain_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/drain"
)

var _ = It("foresees a PDB's refusal only for the ready pods that it covers", func() {
	ready := func(p *corev1.Pod) {
		p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	}
	web := func(p *corev1.Pod) { p.Labels = map[string]string{"app": "web"} }
	allowance := drain.NewAllowance([]*policyv1.PodDisruptionBudget{{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "guard"},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}}},
		Status:     policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: 1},
	}})
	allowance.Spend(pod("unready", web))
	Expect(allowance.Allows(pod("a", web, ready))).To(BeTrue())
	allowance.Spend(pod("a", web, ready))
	Expect(allowance.Allows(pod("b", web, ready))).To(BeFalse())
	Expect(allowance.Allows(pod("unready", web))).To(BeTrue())
	Expect(allowance.Allows(pod("other", ready))).To(BeTrue())
	Expect(allowance.Allows(pod("abroad", web, ready, func(p *corev1.Pod) { p.Namespace = "other" }))).To(BeTrue())
})
