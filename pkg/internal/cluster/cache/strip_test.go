package cache_test

import (
	"slices"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-sh/stowage/pkg/internal/cluster/cache"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/planner/plantest"
)

func TestState(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "State")
}

var _ = Describe("Cached pods", func() {
	cached := func(name string, options ...plantest.PodOption) *corev1.Pod {
		pod := plantest.With(plantest.Pod(name, plantest.Labelled("app", "web"), plantest.Size("1", "1Gi"), plantest.On("node-"+name)), options...)
		Expect(cache.Strip(pod)).To(BeIdenticalTo(pod))
		return pod
	}

	It("hold one copy of what they have in common, and keep what is their own", func() {
		a, b, larger := cached("a", plantest.Mounting("a")), cached("b", plantest.Mounting("b")), cached("c", plantest.Size("2", "1Gi"), plantest.Labelled("app", "api"))
		Expect(&b.Spec.Containers[0]).To(BeIdenticalTo(&a.Spec.Containers[0]))
		Expect(b.Spec).To(And(HaveField("NodeName", "node-b"), HaveField("Volumes", ConsistOf(HaveField("PersistentVolumeClaim.ClaimName", "b")))))
		Expect(larger.Spec.Containers[0].Resources.Requests.Cpu().Value()).To(BeEquivalentTo(2))
		Expect([]string{a.Labels["app"], larger.Labels["app"]}).To(Equal([]string{"web", "api"}))
	})

	conditions := []corev1.PodCondition{
		{Type: corev1.PodReadyToStartContainers, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Unix(1_800_000_003, 0)},
		{Type: corev1.PodInitialized, Status: corev1.ConditionTrue, Reason: "PodCompleted", LastTransitionTime: metav1.Unix(1_800_000_002, 0)},
		{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Unix(1_800_000_009, 0)},
		{Type: corev1.ContainersReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Unix(1_800_000_008, 0)},
		{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Unix(1_800_000_000, 0)},
	}
	started := func(pod *corev1.Pod) { pod.Status.Conditions = slices.Clone(conditions) }

	It("hold their routine conditions in less room, and lose none", func() {
		pod := cached("a", started)
		Expect(pod.Status.Conditions).To(HaveLen(3))
		Expect(kube.PodReady(pod)).To(BeTrue())
		Expect(kube.PodConditions(pod)).To(ConsistOf(conditions))
	})

	It("are not changed by a second pass", func() {
		pod := cached("a", started, plantest.Spread(plantest.Zone))
		before := pod.DeepCopy()
		Expect(cache.Strip(pod)).To(Equal(before))
	})
})
