package wiring_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	dto "github.com/prometheus/client_model/go"
	corev1 "k8s.io/api/core/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/metrics"
)

var _ = Describe("node repair", func() {
	It("is off without its gate", func() {
		startWithClass()
		claim := createClaim()
		setReady(boot(claim), corev1.ConditionFalse)
		runPeriodic(time.Hour)
		Expect(get(claim)).To(beIntact())
	})

	Context("with its gate", func() {
		BeforeEach(func() {
			settings.FeatureGates.NodeRepair = true
			startWithClass()
		})

		It("replaces a node after half an hour, and waits for no pod", func() {
			claim := createClaim()
			node := boot(claim)
			pod := running("job", node, doNotDisrupt)
			repairs := growthOf(metrics.ClaimsDisrupted.WithLabelValues("unhealthy", "", get(claim).Labels[karpv1.CapacityTypeLabelKey]))
			setReady(node, corev1.ConditionUnknown)
			runPeriodic(29 * time.Minute)
			Expect(get(claim)).To(beIntact())

			pass(time.Minute)
			Eventually(ticking(claim)).Should(BeNil())
			Expect(ec2.running()).To(BeEmpty())
			Expect(get(pod)).To(beTerminating())
			Eventually(messages(node, "NodeUnhealthy")).Should(ConsistOf(ContainSubstring("Ready has been Unknown for 30m")))
			Expect(repairs()).To(BeEquivalentTo(1))
		})

		It("holds back while too many nodes are unhealthy", func() {
			first, second := createClaim(), createClaim()
			broken, recovering := boot(first), boot(second)
			setReady(broken, corev1.ConditionFalse)
			setReady(recovering, corev1.ConditionFalse)
			Eventually(func() []string {
				pass(5 * time.Minute)
				return messages(recovering, "NodeRepairBlocked")()
			}).Should(ContainElement(ContainSubstring("more than 20% of the cluster's nodes")))
			Eventually(func() (float64, error) {
				var held dto.Metric
				err := metrics.UnrepairedNodes.WithLabelValues("", "cluster_unhealthy").Write(&held)
				return held.GetGauge().GetValue(), err
			}).Should(BeEquivalentTo(2))
			Expect(claims()).To(ConsistOf(beIntact(), beIntact()))

			setReady(recovering, corev1.ConditionTrue)
			Eventually(ticking(first)).Should(BeNil())
			Expect(get(second)).To(beIntact())
		})

		It("ends a drain that is stuck on an unhealthy node", func() {
			claim := createClaim()
			node := boot(claim)
			running("job", node, doNotDisrupt)
			beginDrain(claim)
			setReady(node, corev1.ConditionFalse)
			pass(30 * time.Minute)
			Eventually(ticking(claim)).Should(BeNil())
		})
	})
})
