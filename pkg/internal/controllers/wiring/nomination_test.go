package wiring_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/nomination"
)

func beAt(stage nomination.Stage) types.GomegaMatcher {
	return And(WithTransform(nomination.StageOf, Equal(stage)), HaveField("Spec.Unschedulable", stage == nomination.Cordoned))
}

func tolerate(claim *karpv1.NodeClaim) types.GomegaMatcher {
	return HaveField("Spec.Tolerations", ContainElement(nomination.Toleration(claim.Name)))
}

func createDaemonSet() *appsv1.DaemonSet {
	GinkgoHelper()
	return create[appsv1.DaemonSet](`{metadata: {namespace: default, name: plugin}, spec: {selector: {matchLabels: {app: plugin}},
  template: {metadata: {labels: {app: plugin}}, spec: {containers: [{name: main, image: pause}]}}}}`)
}

var _ = Describe("a reservation", func() {
	var pod *corev1.Pod
	BeforeEach(func() {
		createClass()
		createPool()
		pod = unschedulable("first", "3")
	})

	It("admits DaemonSet pods, then planned pods, then all, across restarts", func() {
		set := createDaemonSet()
		start()
		claim := awaitClaims(1)[0]
		Eventually(current(pod)).Should(tolerate(claim))
		Expect(get(pod).Spec.Containers).To(Equal(pod.Spec.Containers), "fields that the cache drops must survive the patch")
		node := join(claim)
		Expect(node).To(beAt(nomination.Closed))
		setReady(node, corev1.ConditionTrue)
		Eventually(current(node)).Should(beAt(nomination.Cordoned))

		start()
		awaitPlan()
		Expect(get(node)).To(beAt(nomination.Cordoned))
		createPod("plugin", "0", func(pod *corev1.Pod) {
			pod.Spec.NodeName = node.Name
			pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("DaemonSet"))}
		})
		Eventually(current(node)).Should(beAt(nomination.Tainted))

		start()
		bind(pod, node)
		Eventually(current(node)).Should(beAt(nomination.Open))
		Eventually(claims).Should(ConsistOf(WithTransform(annotations.HasPods, BeFalse())))
	})

	It("shares spare room with a later pod, and is held for the pods of later plans", func() {
		start()
		claim := awaitClaims(1)[0]
		node := boot(claim)
		small := unschedulable("small", "1")
		Eventually(current(small)).Should(tolerate(claim))
		large := unschedulable("large", "4")
		awaitClaims(2)
		Eventually(messages(large, "Nominated")).Should(HaveLen(1))
		bind(pod, node)
		bind(small, node)
		reconcileNow(node)
		Expect(get(node)).To(beAt(nomination.Tainted))
		Expect(get(large)).NotTo(tolerate(claim))
		forceDelete(large)
		Eventually(current(node)).Should(beAt(nomination.Open))
	})

	DescribeTable("passes a place to the pod's replacement", func(name string) {
		start()
		claim := awaitClaims(1)[0]
		Eventually(current(pod)).Should(tolerate(claim))
		forceDelete(pod)
		Eventually(current(unschedulable(name, "3"))).Should(tolerate(claim))
		awaitPlan()
		Expect(claims()).To(HaveLen(1))
	}, Entry("of a new name", "second"), Entry("of the same name", "first"))

	It("lets in a pod of higher priority for which no plan has a place", func() {
		DeferCleanup(api.Delete, ctx, create[schedulingv1.PriorityClass](`{metadata: {name: urgent}, value: 100}`))
		start()
		claim := awaitClaims(1)[0]
		node := boot(claim)
		pool := &karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: "default"}}
		edit(pool, func() { pool.Spec.Limits = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("4")} })
		waiting := unschedulable("waiting", "1")
		Eventually(current(waiting)).Should(tolerate(claim))
		bind(pod, node)
		urgent := unschedulable("urgent", "2", func(pod *corev1.Pod) { pod.Spec.PriorityClassName = "urgent" })
		Eventually(messages(urgent, "FailedScheduling")).Should(HaveLen(1))
		Expect(get(urgent)).NotTo(tolerate(claim))
		clk.Step(20 * time.Second)
		Eventually(current(urgent)).Should(tolerate(claim))
	})

	It("ends although the pod never binds", func() {
		start()
		node := boot(awaitClaims(1)[0])
		Expect(node).To(beAt(nomination.Tainted))
		clk.Step(nomination.BindWait)
		Eventually(current(node)).Should(beAt(nomination.Open))
		Eventually(messages(node, "ReservationExpired")).Should(HaveLen(1))
	})

	It("leaves a user's cordon in place", func() {
		start()
		node := boot(awaitClaims(1)[0])
		edit(node, func() { node.Spec.Unschedulable = true })
		Eventually(current(node)).ShouldNot(haveTaint(stowage.ReservedTaintKey))
		Expect(get(node).Spec.Unschedulable).To(BeTrue())
	})

	It("leaves in place a cordon that kubectl adds while the node boots and waits for a DaemonSet", func() {
		createDaemonSet()
		start()
		node := join(awaitClaims(1)[0])
		// kubectl cordon and kubectl drain send nothing to a node that is unschedulable already.
		if !node.Spec.Unschedulable {
			edit(node, func() { node.Spec.Unschedulable = true })
		}
		setReady(node, corev1.ConditionTrue)
		forceDelete(pod)
		Eventually(current(node)).Should(WithTransform(nomination.StageOf, Equal(nomination.Open)))
		Expect(get(node).Spec.Unschedulable).To(BeTrue())
	})

	It("is not made if the pod may not be patched", func() {
		network.refusingPods.Store(true)
		start()
		claim := awaitClaims(1)[0]
		Eventually(messages(claim, "ReservationAbandoned")).Should(ConsistOf(ContainSubstring("default/first")))
		Expect(join(claim)).To(beAt(nomination.Open))
	})

	It("ends, and is no longer made, once reservations are turned off", func() {
		start()
		node := join(awaitClaims(1)[0])
		Expect(node).To(beAt(nomination.Tainted))
		stop()
		settings.DisableReservations = true
		later := unschedulable("later", "3")
		start()
		Eventually(current(node)).Should(beAt(nomination.Open))
		for _, claim := range awaitClaims(2) {
			if claim.Status.NodeName != node.Name {
				Expect(join(claim)).To(beAt(nomination.Open))
				Expect(get(later)).NotTo(tolerate(claim))
			}
		}
	})
})
