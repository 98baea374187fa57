package wiring_test

import (
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
)

func doNotDisrupt(pod *corev1.Pod) {
	pod.Annotations = map[string]string{karpv1.DoNotDisruptAnnotationKey: "true"}
}

// beginDrain deletes a claim, and lets the wait for its pods' plan pass.
func beginDrain(claim *karpv1.NodeClaim) {
	GinkgoHelper()
	Expect(api.Delete(ctx, claim)).To(Succeed())
	Eventually(ticking(claim)).Should(haveCondition(karpv1.ConditionDrained, "Unknown"))
}

var _ = Describe("termination", func() {
	BeforeEach(func() { startWithClass() })

	It("evicts in waves within the PDB, waits for volumes, and only then ends the instance", func() {
		claim := createClaim()
		node := boot(claim)
		app := running("app", node)
		agent := running("agent", node, func(pod *corev1.Pod) {
			pod.Labels, pod.OwnerReferences = nil, []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "DaemonSet", Name: "agent", UID: "agent"}}
		})
		pdb := create[policyv1.PodDisruptionBudget](`{metadata: {namespace: default, name: guard}, spec: {minAvailable: 1, selector: {matchLabels: {app: web}}}}`)
		attachment := create[storagev1.VolumeAttachment](fmt.Sprintf(`{metadata: {name: data}, spec: {attacher: ebs, nodeName: %s, source: {persistentVolumeName: data}}}`, node.Name))

		beginDrain(claim)
		Eventually(messages(node, "FailedDraining")).Should(ConsistOf(And(ContainSubstring("default/app"), ContainSubstring("guard"))))
		Expect(get(node)).To(And(haveTaint(karpv1.DisruptedTaintKey), HaveField("Labels", HaveKey(corev1.LabelNodeExcludeBalancers))))
		Expect(get(app)).To(beIntact())

		Expect(api.Delete(ctx, pdb)).To(Succeed())
		Eventually(current(app)).Should(HaveField("Status.Conditions", ContainElement(HaveField("Reason", "EvictionByEvictionAPI"))))
		reconcileNow(node)
		Expect(get(agent)).To(beIntact())
		forceDelete(app)
		Eventually(current(agent)).Should(beTerminating())
		forceDelete(agent)

		Eventually(ticking(claim)).Should(haveCondition(karpv1.ConditionVolumesDetached, "Unknown"))
		Expect(ec2.running()).To(HaveLen(1))
		forceDelete(attachment)
		Eventually(current(claim)).Should(BeNil())
		Expect(get(node)).To(BeNil())
		Expect(ec2.running()).To(BeEmpty())
	})

	It("stops the pods that tolerate every taint last, with their grace", func() {
		claim := createClaim()
		node := boot(claim)
		everywhere := func(pod *corev1.Pod) {
			pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		}
		app, agent := running("app", node), running("agent", node, everywhere)
		beginDrain(claim)
		Eventually(current(app)).Should(beTerminating())
		pass(10*time.Second, node)
		reconcileNow(node)
		Expect(get(agent)).To(beIntact())
		forceDelete(app)
		Eventually(current(agent)).Should(HaveField("DeletionGracePeriodSeconds", HaveValue(BeEquivalentTo(30))))
		reconcileNow(node)
		Expect(ec2.running()).To(HaveLen(1))
		forceDelete(agent)
		Eventually(ticking(claim)).Should(BeNil())
	})

	It("keeps a do-not-disrupt pod until the terminationGracePeriod runs out", func() {
		claim := createClaim(func(claim *karpv1.NodeClaim) { claim.Spec.TerminationGracePeriod = "1h" })
		node := boot(claim)
		pod := running("job", node, doNotDisrupt, func(pod *corev1.Pod) { pod.Spec.TerminationGracePeriodSeconds = new(int64(600)) })
		Expect(api.Delete(ctx, node)).To(Succeed())
		Eventually(current(claim)).Should(HaveField("Annotations", HaveKey(karpv1.TerminationTimestampAnnotationKey)))
		clk.Step(49 * time.Minute)
		reconcileNow(node)
		Expect(get(pod)).To(beIntact())
		pass(2*time.Minute, node)
		Eventually(messages(pod, "Disrupted")).Should(HaveLen(1))
		Expect(*get(pod).DeletionGracePeriodSeconds).To(BeNumerically("~", 540, 59))
		pass(10*time.Minute, node)
		Eventually(current(claim)).Should(BeNil())
		Expect(ec2.running()).To(BeEmpty())
	})

	It("launches room once for the pods of a node that is draining, and leaves them unpatched", func() {
		createPool()
		claim := createClaim()
		pod := running("app", boot(claim), doNotDisrupt, func(pod *corev1.Pod) {
			pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "app", UID: "app", Controller: new(true)}}
		})
		Expect(api.Delete(ctx, claim)).To(Succeed())
		Expect(awaitClaims(2)).To(ContainElement(WithTransform(annotations.Places, ConsistOf(HaveField("Pod", "default/app")))))
		awaitPlan()
		Expect(claims()).To(HaveLen(2))
		Expect(get(pod).Spec.Tolerations).NotTo(ContainElement(HaveField("Key", stowage.ReservedTaintKey)))
	})
})
