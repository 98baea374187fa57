package wiring_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/cloud"
	"github.com/stowage-sh/stowage/pkg/internal/controllers"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/nodeclaim/garbage"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/nodeclaim/lifecycle"
)

func tokens() []string {
	return lo.UniqMap(ec2.requests(), func(request cloud.LaunchRequest, _ int) string { return request.Token })
}

func startWithClass() *awsv1.EC2NodeClass {
	GinkgoHelper()
	class := createClass()
	start()
	Eventually(current(class)).Should(haveCondition(awsv1.ConditionReady, "True"))
	return class
}

var _ = Describe("a claim", func() {
	BeforeEach(func() { startWithClass() })

	It("that a user made launches, registers and initialises", func() {
		claim := createClaim(func(claim *karpv1.NodeClaim) {
			claim.Spec.Requirements = []karpv1.Requirement{{Key: "team", Operator: corev1.NodeSelectorOpIn, Values: []string{"db"}}}
			claim.Spec.StartupTaints = []corev1.Taint{{Key: "cni", Effect: corev1.TaintEffectNoSchedule}}
		})
		node := join(claim)
		Expect(node.Labels).To(And(HaveKeyWithValue("team", "db"), HaveKeyWithValue(corev1.LabelTopologyZone, "a"), HaveKeyWithValue(karpv1.RegisteredLabelKey, "true")))
		Expect(node.Annotations).To(And(HaveKey(awsv1.NodeClassHashAnnotationKey), Not(HaveKey(HavePrefix(stowage.Domain)))))
		Expect(node.Finalizers).To(ConsistOf(karpv1.TerminationFinalizer))
		Expect(node.OwnerReferences).To(ConsistOf(HaveField("UID", claim.UID)))
		Expect(node).To(And(haveTaint("cni"), Not(haveTaint(karpv1.UnregisteredTaintKey)), Not(haveTaint(stowage.ReservedTaintKey))))

		setReady(node, corev1.ConditionTrue)
		Eventually(current(claim)).Should(haveCondition(karpv1.ConditionInitialized, "Unknown", "StartupTaintsExist"))
		removeTaint(node, "cni")
		Eventually(current(claim)).Should(And(haveCondition(karpv1.ConditionReady, "True"),
			HaveField("Annotations", And(HaveKey(awsv1.TaggedAnnotationKey), Not(HaveKey(HavePrefix(stowage.Domain)))))))
		Expect(get(node).Labels).To(HaveKeyWithValue(karpv1.InitializedLabelKey, "true"))
		Expect(ec2.requests()).To(ConsistOf(HaveField("Replay", false)))
	})

	It("repeats a launch whose answer was lost with the same token, also after a restart", func() {
		ec2.set(func(s *cloudState) { s.mute = true })
		claim := createClaim()
		Eventually(current(claim)).Should(haveCondition(karpv1.ConditionLaunched, "Unknown", "LaunchOutcomeUnknown"))
		ec2.set(func(s *cloudState) { s.mute = false })
		start()
		Eventually(current(claim)).Should(haveCondition(karpv1.ConditionLaunched, "True"))
		Expect(ec2.running()).To(ConsistOf(get(claim).Status.ProviderID))
		Expect(tokens()).To(HaveLen(1))
		Expect(ec2.requests()[1:]).To(HaveEach(HaveField("Replay", true)))
	})

	It("backs off after a refusal, takes a new token, and gives up in the end", func() {
		ec2.set(func(s *cloudState) {
			s.refusal = &cloud.LaunchError{Failure: cloud.Misconfigured, Code: "InvalidAMIID.NotFound", Message: "no such image"}
		})
		claim := createClaim()
		Eventually(current(claim)).Should(haveCondition(karpv1.ConditionLaunched, "Unknown", "InvalidAMIIDNotFound"))
		reconcileNow(claim)
		Expect(ec2.requests()).To(HaveLen(1))
		pass(time.Minute, claim)
		Eventually(tokens).Should(HaveLen(2))
		Eventually(func() *karpv1.NodeClaim {
			pass(lifecycle.LaunchTimeout, claim)
			return get(claim)
		}).Should(BeNil())
		Eventually(messages(claim, "LaunchTimeout")).Should(ConsistOf(ContainSubstring("no such image")))
	})

	It("that is deleted while its launch is in doubt leaves no instance", func() {
		ec2.set(func(s *cloudState) { s.mute = true })
		claim := createClaim()
		Eventually(current(claim)).Should(haveCondition(karpv1.ConditionLaunched, "Unknown", "LaunchOutcomeUnknown"))
		Expect(api.Delete(ctx, claim)).To(Succeed())
		clk.Step(5 * time.Second)
		reconcileNow(claim)
		Expect(get(claim)).NotTo(BeNil())
		ec2.set(func(s *cloudState) { s.mute = false })
		pass(40*time.Second, claim)
		Eventually(current(claim)).Should(BeNil())
		Expect(ec2.running()).To(BeEmpty())
		Expect(tokens()).To(HaveLen(1))
	})

	It("that is deleted before the cloud shows its instance waits for that", func() {
		ec2.set(func(s *cloudState) { s.blind = true })
		claim := createClaim()
		Eventually(current(claim)).Should(haveCondition(karpv1.ConditionLaunched, "True"))
		Expect(api.Delete(ctx, claim)).To(Succeed())
		reconcileNow(claim)
		Expect(get(claim)).NotTo(BeNil())
		ec2.set(func(s *cloudState) { s.blind = false })
		Eventually(current(claim)).Should(BeNil())
		Expect(ec2.running()).To(BeEmpty())
	})

	It("whose node never joins is deleted, and two of those mark their pool", func() {
		pool := createPool()
		Eventually(current(pool)).Should(haveCondition(karpv1.ConditionReady, "True"))
		inPool := func(claim *karpv1.NodeClaim) { claim.Labels = map[string]string{karpv1.NodePoolLabelKey: pool.Name} }
		a, b := createClaim(inPool), createClaim(inPool)
		Eventually(claims).Should(HaveEach(haveCondition(karpv1.ConditionLaunched, "True")))
		clk.Step(lifecycle.RegistrationTimeout - time.Minute)
		reconcileNow(a, b)
		Expect(claims()).To(ConsistOf(beIntact(), beIntact()))
		pass(2*time.Minute, a, b)
		Eventually(claims).Should(BeEmpty())
		Expect(ec2.running()).To(BeEmpty())
		Eventually(current(pool)).Should(haveCondition(karpv1.ConditionNodeRegistrationHealthy, "False", karpv1.ReasonRegistrationFailed))
	})
})

// collect moves the clock on, and returns once a collection has been made since.
func collect(after time.Duration) {
	GinkgoHelper()
	runPeriodic(max(after, garbage.Interval))
}

var _ = Describe("garbage collection", func() {
	BeforeEach(func() { startWithClass() })

	It("ends an instance without a claim, but not a new one, nor one whose claim the cache lacks", func() {
		network.lagging.Store(true)
		claim := createClaim()
		editStatus(claim, func() { claim.Status.ProviderID = "owned" })
		ec2.set(func(s *cloudState) {
			s.instances["owned"] = &cloud.Instance{ProviderID: "owned"}
			s.instances["orphan"] = &cloud.Instance{ProviderID: "orphan"}
			s.instances["new"] = &cloud.Instance{ProviderID: "new", LaunchedAt: clk.Now().Add(garbage.Interval)}
		})
		collect(0)
		Expect(ec2.running()).To(ConsistOf("owned", "new"))
	})

	It("spares the instance of a launch that is in doubt", func() {
		ec2.set(func(s *cloudState) { s.mute = true })
		createClaim()
		Eventually(ec2.running).Should(HaveLen(1))
		collect(0)
		Expect(ec2.running()).To(HaveLen(1))
	})

	It("drains the node of an instance whose claim was removed by force", func() {
		claim := createClaim()
		node := boot(claim)
		pod := running("a", node)
		stop()
		forceDelete(claim)
		start()
		collect(0)
		Eventually(current(pod)).Should(beTerminating())
		Expect(ec2.running()).To(HaveLen(1))
		forceDelete(pod)
		Eventually(ticking(node)).Should(BeNil())
		Expect(ec2.running()).To(BeEmpty())
	})

	It("deletes a claim whose instance is gone only when that is certain", func() {
		claim := createClaim()
		node := join(claim)
		ec2.set(func(s *cloudState) { clear(s.instances) })
		collect(0)
		Expect(get(claim)).To(beIntact(), "the instance may be too new to be listed")

		ec2.set(func(s *cloudState) { s.listFails = true })
		collect(controllers.VisibilityDelay)
		Expect(get(claim)).To(beIntact(), "the listing failed")

		setReady(node, corev1.ConditionTrue)
		ec2.set(func(s *cloudState) { s.listFails = false })
		collect(0)
		Expect(get(claim)).To(beIntact(), "the node is Ready")

		running("stranded", node, doNotDisrupt)
		setReady(node, corev1.ConditionUnknown)
		Eventually(func() *karpv1.NodeClaim {
			collect(0)
			return get(claim)
		}).Should(BeNil())
		Expect(get(node)).To(BeNil())
	})
})
