package chart_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stowage-sh/stowage/apis/stowage"
)

var _ = Describe("the admission policy", Ordered, ContinueOnFailure, func() {
	var (
		controller client.Client
		pod        *corev1.Pod
	)
	reserved := func(claim string) corev1.Toleration {
		return corev1.Toleration{Key: stowage.ReservedTaintKey, Operator: corev1.TolerationOpEqual, Value: claim, Effect: corev1.TaintEffectNoSchedule}
	}
	tolerating := func(more ...corev1.Toleration) func(*corev1.Pod) {
		return func(p *corev1.Pod) { p.Spec.Tolerations = append(p.Spec.Tolerations, more...) }
	}
	// try patches as the controller does, and adds a toleration of its own so that this cannot excuse the rest.
	try := func(ctx context.Context, c client.Client, change func(*corev1.Pod)) error {
		changed := pod.DeepCopy()
		change(changed)
		tolerating(reserved("general-a"))(changed)
		return c.Patch(ctx, changed, client.MergeFromWithOptions(pod, client.MergeFromWithOptimisticLock{}), client.DryRunAll)
	}
	newImage := func(p *corev1.Pod) { p.Spec.Containers[0].Image = "other" }

	BeforeAll(func(ctx context.Context) {
		install(ctx, "guarded", "stowage", chart, named)
		controller = as("guarded", "stowage")
		pod = &corev1.Pod{ObjectMeta: meta("default", "web"), Spec: corev1.PodSpec{
			Containers:      []corev1.Container{{Name: "main", Image: "web"}},
			SchedulingGates: []corev1.PodSchedulingGate{{Name: "example.com/quota"}},
			Tolerations:     []corev1.Toleration{{Key: "example.com/flaky", Operator: "Exists", Effect: "NoExecute", TolerationSeconds: new(int64(60))}},
		}}
		pod.Labels = map[string]string{"app": "web", "pod-template-hash": "7d4b9"}
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "web-7d4b9", UID: "a-set", Controller: new(true)}}
		Expect(kube.Create(ctx, pod)).To(Succeed())
		Eventually(ctx, try).WithArguments(controller, newImage).Should(MatchError(ContainSubstring("stowage-pod-patches")))
	})

	It("admits reservation tolerations, one after another", func(ctx context.Context) {
		for _, claim := range []string{"general-b", "general-c"} {
			before := pod.DeepCopy()
			tolerating(reserved(claim))(pod)
			Expect(controller.Patch(ctx, pod, client.MergeFrom(before))).To(Succeed())
			Expect(pod.Spec.Tolerations).To(ContainElement(reserved(claim)))
		}
		Expect(try(ctx, controller, tolerating(reserved("general-d")))).To(Succeed())
	})

	It("admits taking a pod out of its ReplicaSet", func(ctx context.Context) {
		Expect(try(ctx, controller, func(p *corev1.Pod) {
			delete(p.Labels, "pod-template-hash")
			p.Annotations, p.OwnerReferences[0].Controller = map[string]string{stowage.SurgeAnnotation: "{}", stowage.SurgeFailedAnnotation: "{}"}, new(false)
		})).To(Succeed())
	})

	It("admits lowering a pod's deletion cost", func(ctx context.Context) {
		Expect(try(ctx, controller, func(p *corev1.Pod) {
			p.Annotations = map[string]string{corev1.PodDeletionCost: "-1", stowage.DeletionCostAnnotation: "-1"}
		})).To(Succeed())
	})

	DescribeTable("refuses to the controller, and to no one else,",
		func(ctx context.Context, change func(*corev1.Pod), message string) {
			Expect(try(ctx, kube, change)).To(Succeed())
			Expect(try(ctx, controller, change)).To(MatchError(ContainSubstring(message)))
		},
		Entry("an image", newImage, "pod's spec"),
		Entry("a new field", func(p *corev1.Pod) { p.Spec.ActiveDeadlineSeconds = new(int64(1)) }, "pod's spec"),
		Entry("a field's removal", func(p *corev1.Pod) { p.Spec.SchedulingGates = nil }, "pod's spec"),
		Entry("a label", func(p *corev1.Pod) { p.Labels["app"] = "other" }, "pod's labels"),
		Entry("the labels' removal", func(p *corev1.Pod) { p.Labels = nil }, "pod's labels"),
		Entry("an annotation", func(p *corev1.Pod) { p.Annotations = map[string]string{"a": "b"} }, "pod's annotations"),
		Entry("a finalizer", func(p *corev1.Pod) { p.Finalizers = []string{"example.com/hold"} }, "pod's metadata"),
		Entry("an owner", func(p *corev1.Pod) {
			p.OwnerReferences = append(p.OwnerReferences, metav1.OwnerReference{APIVersion: "v1", Kind: "Node", Name: "a", UID: "a"})
		}, "pod's owners"),
		Entry("an owner's removal", func(p *corev1.Pod) { p.OwnerReferences = nil }, "pod's owners"),
		Entry("a toleration's time", func(p *corev1.Pod) { p.Spec.Tolerations[0].TolerationSeconds = new(int64(1)) }, "may not change a toleration"),
		Entry("another key", tolerating(corev1.Toleration{Key: "gpu", Operator: "Equal", Value: "a", Effect: "NoSchedule"}), "only add the toleration"),
		Entry("every taint", tolerating(corev1.Toleration{Operator: "Exists"}), "only add the toleration"),
		Entry("every reservation", tolerating(corev1.Toleration{Key: stowage.ReservedTaintKey, Operator: "Exists", Effect: "NoSchedule"}), "only add the toleration"),
		Entry("every effect", tolerating(corev1.Toleration{Key: stowage.ReservedTaintKey, Operator: "Equal", Value: "a"}), "only add the toleration"),
	)
})
