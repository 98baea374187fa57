package drain_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/drain"
)

var _ = Describe("the pod of an OpenKruise DaemonSet", func() {
	kruise := func(p *corev1.Pod) {
		p.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps.kruise.io/v1alpha1", Kind: "DaemonSet"}}
	}

	It("is neither evicted nor waited for in a move, which plans no place for it", func() {
		Expect(drain.Movable(pod("agent", kruise))).To(BeFalse())
		Expect(drain.Movable(pod("web"))).To(BeTrue())
	})

	It("outlasts the ordinary pods of a terminating node", func() {
		web := pod("web")
		Expect(drain.Next(pods(pod("agent", kruise), web), now, time.Time{}).Evict).To(ConsistOf(web))
	})
})
