package e2e_test

import (
	"context"
	"fmt"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	autoscalingv1beta1 "github.com/stowage-sh/stowage/apis/autoscaling/v1beta1"
	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	karpv1alpha1 "github.com/stowage-sh/stowage/apis/karpenter/v1alpha1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/test/sandbox"
)

// scale goes through the scale subresource, as kubectl does.
func (s *scene) scale(ctx context.Context, replicas int) {
	GinkgoHelper()
	pool := &unstructured.Unstructured{}
	pool.SetGroupVersionKind(karpv1.GroupVersion.WithKind(karpv1.NodePoolKind))
	pool.SetName(s.name)
	Expect(box.Client.SubResource("scale").Patch(ctx, pool, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas)))).To(Succeed())
}

// settleOn is settle, once the scene has that many machines.
func (s *scene) settleOn(ctx context.Context, machines, pods int) *sandbox.Outcome {
	GinkgoHelper()
	Eventually(ctx, s.observe).Should(HaveField("Machines", HaveLen(machines)))
	outcome := s.settle(ctx, pods)
	Expect(outcome.Machines).To(HaveLen(machines))
	return outcome
}

func machineZones(o *sandbox.Outcome) []string {
	return lo.Map(o.Machines, func(m sandbox.Machine, _ int) string { return m.Zone })
}

func consolidating(pool *karpv1.NodePool) {
	pool.Spec.Disruption = karpv1.Disruption{ConsolidateAfter: "0s", Budgets: []karpv1.Budget{{Nodes: "100%"}}}
}

func condition(kind string, status metav1.ConditionStatus, reason string) OmegaMatcher {
	return HaveField("Status.Conditions", ContainElement(And(HaveField("Type", kind), HaveField("Status", status), HaveField("Reason", reason))))
}

func reread(ctx context.Context, object client.Object) (client.Object, error) {
	return object, box.Client.Get(ctx, client.ObjectKeyFromObject(object), object)
}

var _ = Describe("A static pool", Label("long"), func() {
	It("follows its replicas up and down, over zones and whatever its budget says", func(ctx context.Context) {
		s := newSceneWith(ctx, "static", func(pool *karpv1.NodePool) {
			pool.Spec.Replicas, pool.Spec.Disruption.ConsolidateAfter = new(int64(3)), "0s"
		}, "m5.large")
		Expect(machineZones(s.settleOn(ctx, 3, 0))).To(ConsistOf(zones))

		s.scale(ctx, 6)
		Expect(machineZones(s.settleOn(ctx, 6, 0))).To(ConsistOf(slices.Concat(zones, zones)))

		By("making up for a node that is deleted")
		Expect(box.Client.Delete(ctx, &lo.Must(s.claims(ctx))[0])).To(Succeed())
		Eventually(s.instances).Should(HaveLen(7))
		Expect(machineZones(s.settleOn(ctx, 6, 0))).To(ConsistOf(slices.Concat(zones, zones)))

		By("giving up empty nodes first")
		s.deploy(ctx, "web", 2, antiAffinity(corev1.LabelHostname))
		before := s.settleOn(ctx, 6, 2)
		s.scale(ctx, 2)
		Expect(uidsOf(s.settleOn(ctx, 2, 2), "web")).To(ConsistOf(uidsOf(before, "web")))

		By("launching nothing for a pod")
		s.deploy(ctx, "large", 1, requesting(corev1.ResourceCPU, "1900m"))
		Eventually(ctx, s.messages).WithArguments("FailedScheduling").Should(ContainElement(ContainSubstring("raise its replicas")))
		s.scale(ctx, 0)
		Eventually(ctx, s.observe).Should(HaveField("Machines", BeEmpty()))
		Expect(s.instances()).To(HaveLen(7))
	})

	It("replaces drifted nodes within its budget, empty ones too, and consolidates none", func(ctx context.Context) {
		s := newSceneWith(ctx, "static-drift", func(pool *karpv1.NodePool) {
			pool.Spec.Replicas = new(int64(3))
			pool.Spec.Disruption = karpv1.Disruption{ConsolidateAfter: "0s", Budgets: []karpv1.Budget{{Nodes: "1"}}}
		}, "m5.large")
		s.settleOn(ctx, 3, 0)
		s.deploy(ctx, "web", 1)
		s.settleOn(ctx, 3, 1)
		witness := s.watch(ctx)

		patch(ctx, &karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: s.name}}, `{"spec":{"template":{"metadata":{"labels":{"release":"2"}}}}}`)
		Eventually(ctx, s.observe, 2*patience).Should(HaveField("Machines", HaveEach(HaveField("Node", And(Not(BeNil()), HaveField("Labels", HaveKey("release")))))))
		Expect(lo.Uniq(machineZones(s.settleOn(ctx, 3, 1)))).To(HaveLen(3))
		Expect(s.instances()).To(HaveLen(6))
		Expect(witness.Report()).To(And(HaveField("Faults", BeEmpty()), HaveField("Outages", BeEmpty()), HaveField("MostAtOnce", 1)))
	})
})

var _ = Describe("A NodeOverlay", Label("long"), func() {
	It("changes the type that is launched and kept, unless it is in conflict", func(ctx context.Context) {
		s := newSceneWith(ctx, "overlay", consolidating, "c5.large", "m5.large")
		overlay := func(name, adjustment string) *karpv1alpha1.NodeOverlay {
			return &karpv1alpha1.NodeOverlay{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: karpv1alpha1.NodeOverlaySpec{
				PriceAdjustment: &adjustment, Requirements: []karpv1alpha1.Requirement{
					{Key: karpv1.NodePoolLabelKey, Operator: "In", Values: []string{s.name}},
					{Key: awsv1.InstanceFamilyLabelKey, Operator: "In", Values: []string{"m5"}},
				},
			}}
		}
		savings, rival := overlay("savings-plan", "-60%"), overlay("licence", "+1")
		createForSpec(ctx, savings)
		createForSpec(ctx, rival)
		Eventually(ctx, reread).WithArguments(savings).Should(condition("Ready", metav1.ConditionTrue, "Ready"))
		Eventually(ctx, reread).WithArguments(rival).Should(condition(karpv1.ConditionValidationSucceeded, metav1.ConditionFalse, karpv1alpha1.ReasonConflict))

		// At list prices a c5.large is the cheaper.
		s.deploy(ctx, "web", 1)
		Expect(s.settle(ctx, 1).Machines).To(ConsistOf(HaveField("InstanceType", "m5.large")))
		Expect(s.claims(ctx)).To(ConsistOf(HaveField("Annotations", HaveKey(karpv1alpha1.PriceOverlayAppliedAnnotationKey))))
		Consistently(s.instances, 8*time.Second).Should(HaveLen(1))

		By("consolidating by the other overlay's price, once that is alone")
		Expect(box.Client.Delete(ctx, savings)).To(Succeed())
		Eventually(ctx, reread).WithArguments(rival).Should(condition("Ready", metav1.ConditionTrue, "Ready"))
		Eventually(ctx, s.observe).Should(HaveField("Machines", ConsistOf(HaveField("InstanceType", "c5.large"))))
		s.settle(ctx, 1)
	})
})

var _ = Describe("A CapacityBuffer", Label("long"), func() {
	bufferFor := func(ctx context.Context, s *scene, replicas int32) *autoscalingv1beta1.CapacityBuffer {
		buffer := &autoscalingv1beta1.CapacityBuffer{ObjectMeta: metav1.ObjectMeta{Namespace: s.name, Name: "spare"}, Spec: autoscalingv1beta1.CapacityBufferSpec{
			ScalableRef: &autoscalingv1beta1.ScalableRef{APIGroup: "apps", Kind: "Deployment", Name: "web"}, Replicas: &replicas,
		}}
		createForSpec(ctx, buffer)
		return buffer
	}
	filled := condition(autoscalingv1beta1.ConditionProvisioning, metav1.ConditionTrue, autoscalingv1beta1.ReasonFitsExistingCapacity)

	It("takes a burst before any new node is ready, is refilled, and outlasts consolidation", func(ctx context.Context) {
		s := newSceneWith(ctx, "buffer", consolidating, "m5.large")
		buffer := bufferFor(ctx, s, 4)
		Eventually(ctx, reread).WithArguments(buffer).Should(condition(autoscalingv1beta1.ConditionReadyForProvisioning, metav1.ConditionFalse, autoscalingv1beta1.ReasonResolutionFailed))
		// Two such pods fit a node.
		web := s.deploy(ctx, "web", 0, requesting(corev1.ResourceCPU, "900m"))
		Eventually(ctx, reread).WithArguments(buffer).Should(And(filled, HaveField("Status.Replicas", HaveValue(BeEquivalentTo(4)))))
		spare := nodeNames(s.settleOn(ctx, 2, 0))
		Eventually(ctx, nodeMessages).WithArguments(spare[0]).Should(ContainElement(ContainSubstring("CapacityBuffer buffer/spare needs room")))

		patch(ctx, web, `{"spec":{"replicas":4}}`)
		var bound *sandbox.Outcome
		Eventually(ctx, func(g Gomega) {
			bound = lo.Must(s.observe(ctx))
			g.Expect(bound.Pods).To(And(HaveLen(4), HaveEach(HaveField("Spec.NodeName", BeElementOf(spare)))))
		}).Should(Succeed())
		Expect(lo.CountBy(bound.Machines, sandbox.Machine.Open)).To(Equal(2))
		Expect(s.messages(ctx, "Nominated")).To(BeEmpty())

		By("refilling, and keeping the new room under a new leader")
		s.settleOn(ctx, 4, 4)
		Eventually(ctx, reread).WithArguments(buffer).Should(filled)
		restartController(ctx)
		Consistently(ctx, s.observe, 10*time.Second).Should(HaveField("Machines", And(HaveLen(4), HaveEach(HaveField("Open()", BeTrue())))))
		Expect(s.instances()).To(HaveLen(4))

		By("letting the room go with the buffer")
		Expect(box.Client.Delete(ctx, buffer)).To(Succeed())
		Expect(nodeNames(s.settleOn(ctx, 2, 4))).To(ConsistOf(spare))
	})

	It("has an open node throughout a move to a cheaper one, and causes no back-off when its pod grows", func(ctx context.Context) {
		s := newSceneWith(ctx, "buffer-resized", consolidating, "m5.large", "m5.xlarge")
		web := s.deploy(ctx, "web", 0, requesting(corev1.ResourceCPU, "3"), antiAffinity(corev1.LabelHostname))
		buffer := bufferFor(ctx, s, 3)
		resize := func(cpu string) {
			patch(ctx, web, `{"spec":{"template":{"spec":{"containers":[{"name":"main","image":"a","resources":{"requests":{"cpu":%q}}}]}}}}`, cpu)
		}
		Expect(s.settleOn(ctx, 3, 0).Machines).To(HaveEach(HaveField("InstanceType", "m5.xlarge")))

		resize("1")
		Eventually(ctx, func(g Gomega) {
			machines := lo.Must(s.observe(ctx)).Machines
			for _, m := range machines {
				if m.Node != nil && slices.ContainsFunc(m.Node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == karpv1.DisruptedTaintKey }) {
					Expect(machines).To(ContainElement(And(HaveField("InstanceType", "m5.large"), HaveField("Node", Not(BeNil())))))
				}
			}
			g.Expect(machines).To(HaveEach(HaveField("InstanceType", "m5.large")))
		}, 2*patience).Should(Succeed())
		Expect(box.Client.Delete(ctx, buffer)).To(Succeed())
		s.settleOn(ctx, 0, 0)

		bufferFor(ctx, s, 3)
		s.settleOn(ctx, 3, 0)
		resize("3")
		Eventually(ctx, s.observe).Should(HaveField("Machines", And(HaveLen(3), HaveEach(HaveField("InstanceType", "m5.xlarge")))))
		Expect(reread(ctx, &karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: s.name}})).To(HaveField("Annotations", Not(HaveKey(stowage.FailedNodesAnnotation))))
	})

	It("stops launching nodes that come up with a taint that its pod does not tolerate", func(ctx context.Context) {
		box.TaintNewNodes("buffer-stray-taint", corev1.Taint{Key: "example.com/stray", Effect: corev1.TaintEffectNoSchedule})
		s := newScene(ctx, "buffer-stray-taint", "m5.large")
		s.allowZones(ctx, zones[0])
		s.deploy(ctx, "web", 0)
		buffer := bufferFor(ctx, s, 1)
		Eventually(ctx, reread, 2*patience).WithArguments(buffer).Should(HaveField("Status.Conditions", ContainElement(HaveField("Message", ContainSubstring("is backing off")))))
		Consistently(s.instances, 10*time.Second).Should(HaveLen(3))
	})
})

var _ = Describe("A DaemonSet that has outgrown its nodes", Label("long"), func() {
	It("gets room from the fewest pods, and no service notices", func(ctx context.Context) {
		s := newScene(ctx, "room", "m5.large")
		s.daemonSet(ctx, "agent")
		s.service(ctx, "large", 2, requesting(corev1.ResourceCPU, "1300m"))
		s.service(ctx, "small", 2, requesting(corev1.ResourceCPU, "400m"))
		before := nodeNames(s.settleOn(ctx, 2, 4))
		witness := s.watch(ctx)

		agent := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: s.name, Name: "agent"}}
		patch(ctx, &karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: s.name}}, `{"spec":{"disruption":{"budgets":[{"nodes":"1"}]}}}`)
		patch(ctx, agent, `{"spec":{"template":{"spec":{"containers":[{"name":"main","image":"registry.k8s.io/pause:3.10","resources":{"requests":{"cpu":"500m"}}}]}}}}`)
		Eventually(ctx, reread, 2*patience).WithArguments(agent).Should(HaveField("Status", And(HaveField("UpdatedNumberScheduled", int32(3)), HaveField("NumberReady", int32(3)))))
		Expect(nodeNames(s.settleOn(ctx, 3, 4))).To(ContainElements(before))
		Expect(witness.Report()).To(And(HaveField("Faults", BeEmpty()), HaveField("Outages", BeEmpty()), HaveField("Evictions", 2)))
	})

	It("is reported, and with the setting comes to run on every node within the budget", func(ctx context.Context) {
		restartController(ctx, "REPLACE_NODES_FOR_DAEMONSETS=true")
		DeferCleanup(func(ctx context.Context) { restartController(ctx) })
		s := newSceneWith(ctx, "outgrown", func(pool *karpv1.NodePool) { pool.Spec.Disruption.Budgets = []karpv1.Budget{{Nodes: "1"}} }, "m5.large", "m5.xlarge")
		s.daemonSet(ctx, "agent")
		s.deploy(ctx, "web", 3, requesting(corev1.ResourceCPU, "1700m"), antiAffinity(corev1.LabelHostname))
		Expect(s.settleOn(ctx, 3, 3).Machines).To(HaveEach(HaveField("InstanceType", "m5.large")))
		witness := s.watch(ctx)

		agent := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: s.name, Name: "agent"}}
		patch(ctx, agent, `{"spec":{"template":{"spec":{"containers":[{"name":"main","image":"registry.k8s.io/pause:3.10","resources":{"requests":{"cpu":"500m"}}}]}}}}`)
		Eventually(ctx, s.messages).WithArguments("DaemonSetDoesNotFit").Should(ContainElement(ContainSubstring("lacks 270m of cpu for DaemonSet outgrown/agent")))
		Eventually(ctx, s.observe, 3*patience).Should(HaveField("Machines", HaveEach(HaveField("InstanceType", "m5.xlarge"))))
		nodes := nodeNames(s.settleOn(ctx, 3, 3))
		Eventually(ctx, s.readyDaemonNodes).Should(ConsistOf(nodes))
		Eventually(ctx, reread).WithArguments(agent).Should(HaveField("Status", And(HaveField("UpdatedNumberScheduled", int32(3)), HaveField("NumberReady", int32(3)))))
		Expect(s.instances()).To(HaveLen(6))
		Expect(witness.Report()).To(And(HaveField("Faults", BeEmpty()), HaveField("Outages", BeEmpty()), HaveField("MostAtOnce", 1), HaveField("Evictions", 3)))
	})
})

var _ = Describe("A pod with a resource claim", Label("long"), func() {
	It("is told that no node is planned for it", func(ctx context.Context) {
		s := newScene(ctx, "resource-claim")
		createForSpec(ctx, &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Namespace: s.name, Name: "gpu"}, Spec: resourcev1.ResourceClaimSpec{
			Devices: resourcev1.DeviceClaim{Requests: []resourcev1.DeviceRequest{{Name: "gpu", Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: "gpu.example.com"}}}},
		}})
		s.deploy(ctx, "train", 1, func(t *corev1.PodTemplateSpec) {
			t.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimName: new("gpu")}}
		})
		Eventually(ctx, s.messages).WithArguments("FailedScheduling").Should(ContainElement(ContainSubstring("does not plan nodes for dynamic resource allocation")))
		Expect(s.instances()).To(BeEmpty())
	})
})
