package wiring_test

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/annotations/drifthash"
)

var probes int

// awaitPlan returns once a plan has been carried out that began after the call.
func awaitPlan() {
	GinkgoHelper()
	probes++
	probe := unschedulable(fmt.Sprint("probe-", probes), "1000")
	Eventually(messages(probe, "FailedScheduling")).ShouldNot(BeEmpty())
}

var _ = Describe("provisioning", func() {
	var pool *karpv1.NodePool
	BeforeEach(func() {
		createClass()
		pool = createPool()
	})

	It("makes one claim, shaped like Karpenter's, for the pods that kube-scheduler has rejected", func() {
		a := unschedulable("a", "1")
		unschedulable("b", "2")
		createPod("untried", "4")
		start()
		claim := awaitClaims(1)[0]
		Expect(claim.Name).To(MatchRegexp(`^default-\w{5}$`))
		Expect(claim.Labels).To(And(
			HaveKeyWithValue("team", "web"), HaveKeyWithValue(karpv1.NodePoolLabelKey, "default"), HaveKeyWithValue(awsv1.NodeClassLabelKey, "default")))
		Expect(claim.Annotations).To(HaveKeyWithValue(karpv1.NodePoolHashVersionAnnotationKey, drifthash.Version))
		Expect(claim.OwnerReferences).To(ConsistOf(And(HaveField("UID", pool.UID), HaveField("Controller", BeNil()))))
		Expect(claim.Finalizers).To(ConsistOf(karpv1.TerminationFinalizer))
		Expect(claim.Spec.Resources.Requests).To(HaveKeyWithValue(corev1.ResourceCPU, quantity("3")))
		Expect(annotations.Places(claim)).To(ConsistOf(HaveField("Pod", "default/a"), HaveField("Pod", "default/b")))

		awaitPlan()
		Eventually(messages(a, "Nominated")).Should(ConsistOf(HaveSuffix(claim.Name)))
		Expect(messages(a, "FailedScheduling")()).To(BeEmpty())
		Expect(claims()).To(HaveLen(1))
	})

	It("launches nothing again after a restart", func() {
		unschedulable("a", "3")
		unschedulable("b", "3")
		start()
		awaitClaims(2)
		start()
		awaitPlan()
		Expect(claims()).To(HaveLen(2))
		Eventually(claims).Should(HaveEach(haveCondition(karpv1.ConditionLaunched, "True")))
		Expect(ec2.running()).To(HaveLen(2))
	})

	It("counts on claims that its cache has not seen", func() {
		start()
		awaitPlan()
		network.lagging.Store(true)
		unschedulable("a", "3")
		claim := awaitClaims(1)[0]
		unschedulable("b", "1")
		awaitPlan()
		awaitPlan()
		Expect(claims()).To(HaveLen(1))
		Expect(annotations.Places(get(claim))).To(HaveLen(2))
	})

	It("counts on an earlier leader's claims that its cache has not seen", func() {
		network.electing.Store(true)
		start()
		Eventually(network.elected.Load).Should(BeTrue())
		network.lagging.Store(true)
		pod := createPod("a", "3")
		inherited := createClaim(func(claim *karpv1.NodeClaim) {
			claim.Labels = map[string]string{karpv1.NodePoolLabelKey: pool.Name}
			claim.Annotations = map[string]string{stowage.OfferingsAnnotation: "m5.xlarge/a/on-demand/1"}
			annotations.SetPods(claim, []*corev1.Pod{pod})
		})
		network.electing.Store(false)
		reject(pod)
		Eventually(messages(pod, "Nominated")).Should(ConsistOf(HaveSuffix(inherited.Name)))
		Expect(claims()).To(HaveLen(1))
	})

	DescribeTable("makes one claim although answers are lost", func(lost int32) {
		start()
		awaitPlan()
		network.lagging.Store(true)
		network.lostCreates.Store(lost)
		unschedulable("a", "3")
		awaitClaims(1)
		awaitPlan()
		awaitPlan()
		Expect(claims()).To(HaveLen(1))
	}, Entry("once", int32(1)), Entry("every time", int32(100)))

	It("plans again when a zone has no capacity", func() {
		ec2.set(func(s *cloudState) { s.fullZone = "a" })
		unschedulable("a", "1")
		start()
		Eventually(claims).Should(ConsistOf(HaveField("Labels", HaveKeyWithValue(corev1.LabelTopologyZone, "b"))))
		Expect(ec2.running()).To(HaveLen(1))
	})

	It("tells a pod once that it fits nowhere, and then writes nothing", func() {
		pod := unschedulable("huge", "64")
		start()
		Eventually(messages(pod, "FailedScheduling")).Should(HaveLen(1))
		Eventually(current(pool)).Should(haveCondition(karpv1.ConditionReady, "True"))
		awaitPlan()
		before := network.writes.Load()
		awaitPlan()
		Consistently(network.writes.Load).Should(Equal(before+1), "the one write is the probe's event")
		Expect(messages(pod, "FailedScheduling")()).To(HaveLen(1))
	})
})
