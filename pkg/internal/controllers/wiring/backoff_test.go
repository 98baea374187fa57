package wiring_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/nodeclaim/lifecycle"
)

var _ = Describe("a pool whose nodes never join", func() {
	It("backs off, under the next leader too, until it is edited", func() {
		createClass()
		pool := createPool()
		start()
		pod := unschedulable("web", "4")
		Eventually(claims).Should(ConsistOf(haveCondition(karpv1.ConditionLaunched, "True")))
		// The API server's clock stays behind, so every later claim is overdue at once.
		pass(2*lifecycle.RegistrationTimeout, claims()[0])
		Eventually(messages(pod, "FailedScheduling")).Should(ContainElement(ContainSubstring("is backing off")))
		Eventually(current(pool)).Should(haveCondition(stowage.ConditionLaunchesAllowed, "False", "BackingOff"))
		Eventually(messages(pool, "BackingOff")).Should(ContainElement(ContainSubstring("did not join within 15 minutes")))
		Eventually(claims).Should(BeEmpty())
		launched := len(ec2.requests())

		start()
		awaitPlan()
		Expect(claims()).To(BeEmpty())
		Expect(ec2.requests()).To(HaveLen(launched))

		edit(pool, func() { pool.Spec.Template.Labels["team"] = "api" })
		Eventually(func() int { return len(ec2.requests()) }).Should(BeNumerically(">", launched))
	})
})
