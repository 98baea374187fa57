package e2e_test

import (
	"context"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stowage-sh/stowage/test/sandbox"
	"github.com/stowage-sh/stowage/test/sandbox/fakeaws"
)

var _ = Describe("Nothing is launched twice", func() {
	// expectOneRound wants three spread pods on the three nodes first planned for them.
	expectOneRound := func(ctx context.Context, s *scene) {
		GinkgoHelper()
		outcome := s.settle(ctx, 3)
		Expect(s.instances()).To(HaveLen(3))
		Expect(s.claims(ctx)).To(HaveLen(3))
		Expect(zonesOf(outcome)).To(ConsistOf(fakeaws.Zones()))
		// Kubernetes may delete a pod that binds just as a NoExecute taint goes, and no
		// node was launched for its successor. See the limits in designs/reservations.md.
		var events corev1.EventList
		Expect(box.Client.List(ctx, &events, client.InNamespace(s.name), client.MatchingFields{"reason": "TaintManagerEviction"})).To(Succeed())
		deleted := lo.CountBy(events.Items, func(event corev1.Event) bool { return strings.HasPrefix(event.Message, "Marking for deletion") })
		Expect(lo.CountBy(outcome.Pods, func(pod sandbox.Pod) bool { return pod.AsPlanned })).To(BeNumerically(">=", 3-deleted))
	}

	It("when the controller is killed before it hears what it has launched", func(ctx context.Context) {
		s := newScene(ctx, "killed-launching")
		release := box.Cloud.HoldResponses("CreateFleet")
		DeferCleanup(release)
		s.deploy(ctx, "web", 3, softZoneSpread)
		Eventually(s.instances).Should(HaveLen(3))

		controller.Kill()
		release()
		Expect(s.claims(ctx)).To(HaveEach(HaveField("Status.ProviderID", BeEmpty())))
		// The successor waits out the Lease, and meanwhile the nodes join.
		startController(ctx)
		expectOneRound(ctx, s)
	})

	It("when the controller is killed while nodes boot, and is back before they are ready", func(ctx context.Context) {
		s := newScene(ctx, "killed-booting")
		s.deploy(ctx, "web", 3, softZoneSpread)
		Eventually(ctx, s.claims).Should(And(HaveLen(3), HaveEach(HaveField("Status.ProviderID", Not(BeEmpty())))))

		controller.Kill()
		clearLease(ctx)
		startController(ctx)
		expectOneRound(ctx, s)
	})

	It("when CreateFleet's responses are lost for longer than the SDK retries", func(ctx context.Context) {
		const sdkAttempts = 3
		s := newScene(ctx, "lost-response")
		earlierCalls := len(box.Cloud.Calls("CreateFleet"))
		DeferCleanup(box.Cloud.LoseResponses("CreateFleet", sdkAttempts))
		s.deploy(ctx, "web", 1)

		Expect(s.settle(ctx, 1).Pods[0].AsPlanned).To(BeTrue())
		Expect(s.instances()).To(HaveLen(1))
		Expect(s.claims(ctx)).To(ConsistOf(HaveField("Status.ProviderID", s.instances()[0].ProviderID())))
		tokens := lo.Map(box.Cloud.Calls("CreateFleet")[earlierCalls:], func(call fakeaws.Call, _ int) string { return call.Params.Get("ClientToken") })
		Expect(len(tokens)).To(BeNumerically(">=", sdkAttempts))
		Expect(lo.Uniq(tokens)).To(HaveLen(1))
	})
})
