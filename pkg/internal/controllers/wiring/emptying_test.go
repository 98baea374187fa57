package wiring_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/executor/handback"
)

var _ = Describe("a node that is left to empty itself", func() {
	var (
		node              *corev1.Node
		plain, usersFirst *corev1.Pod
	)
	lowered := HaveField("Annotations", Equal(map[string]string{corev1.PodDeletionCost: "-1", stowage.DeletionCostAnnotation: "-1"}))
	costing := func(cost string) OmegaMatcher {
		return HaveField("Annotations", Equal(map[string]string{corev1.PodDeletionCost: cost}))
	}

	BeforeEach(func() {
		settings.EvictionCost = time.Minute
		startWithClass()
		createPool(func(pool *karpv1.NodePool) {
			pool.Spec.Disruption.ConsolidateAfter = "1h"
		})
		poolNode("a", "b", "c", "d")
		var pods []*corev1.Pod
		_, node, pods = poolNode("plain")
		plain, usersFirst = pods[0], running("first", node, replica, func(pod *corev1.Pod) { pod.Annotations = map[string]string{corev1.PodDeletionCost: "-1"} })
		Eventually(ticking(node)).Should(haveTaint(stowage.OutgoingTaintKey))
		Eventually(current(plain)).Should(lowered)
	})

	It("has its pods scaled down first until it is no longer chosen, and keeps their users' costs", func() {
		later, overruled := running("later", node, replica), plain
		Eventually(current(later)).Should(lowered)
		edit(overruled, func() { overruled.Annotations[corev1.PodDeletionCost] = "7" })
		Eventually(current(overruled)).Should(costing("7"))

		edit(node, func() { node.Annotations = map[string]string{karpv1.DoNotDisruptAnnotationKey: "true"} })
		Eventually(ticking(later)).Should(HaveField("Annotations", BeEmpty()))
		Expect(get(overruled)).To(costing("7"))
		Expect(get(usersFirst)).To(costing("-1"))
	})

	It("loses all marks but its users' when it is released", func() {
		stop()
		_, err := handback.Clear(ctx, api, ec2, false)
		Expect(err).NotTo(HaveOccurred())
		Expect(get(node)).NotTo(haveTaint(stowage.OutgoingTaintKey))
		Expect(get(plain).Annotations).To(BeEmpty())
		Expect(get(usersFirst)).To(costing("-1"))
	})
})
