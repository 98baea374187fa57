package wiring_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/write"
)

var _ = Describe("a lagging watch", func() {
	It("has no patch sent that demands a version which the controller has replaced", func() {
		connection := rest.CopyConfig(kubeConfig)
		connection.Wrap(network.wrap)
		writer := write.NewClient(lo.Must(client.New(connection, client.Options{Scheme: api.Scheme()})), clk)
		name := func(claim *karpv1.NodeClaim) { claim.Status.NodeName = "a" }
		label := func(claim *karpv1.NodeClaim) { claim.Labels = map[string]string{"a": "b"} }

		old := createClaim()
		named := lo.Must(write.PatchStatus(ctx, writer, old, name))
		Expect([]bool{writer.Behind(old), writer.Behind(named)}).To(Equal([]bool{true, false}))
		_, err := write.Patch(ctx, writer, old, label)
		Expect(err).To(MatchError(apierrors.IsConflict, "IsConflict"))
		_, err = write.PatchStatus(ctx, writer, old, name)
		Expect(err).To(MatchError(apierrors.IsConflict, "IsConflict"))
		Expect(network.claimRequests.Load()).To(BeEquivalentTo(1))

		By("sending one that applies to any version")
		labelled := old.DeepCopy()
		label(labelled)
		Expect(writer.Patch(ctx, labelled, client.MergeFrom(old))).To(Succeed())
		Expect(get(old)).To(And(HaveField("Labels", HaveKey("a")), HaveField("Status.NodeName", "a")))
	})

	It("does not let a patch of any version reach a later claim of the same name", func() {
		label := func(claim *karpv1.NodeClaim) { claim.Labels = map[string]string{"a": "b"} }
		old := createClaim()
		pass(0, old)
		Expect(write.PatchAnyVersion(ctx, api, old, label)).To(HaveField("Labels", HaveKey("a")))
		Expect(write.DeleteUnchanged(ctx, api, old)).To(MatchError(apierrors.IsConflict, "IsConflict"))

		forceDelete(get(old))
		later := createClaim(func(claim *karpv1.NodeClaim) { claim.Name = old.Name })
		_, err := write.PatchAnyVersion(ctx, api, old, label)
		Expect(err).To(MatchError(apierrors.IsInvalid, "IsInvalid"))
		Expect(get(later).Labels).To(BeEmpty())
	})

	It("makes a claim wait without a request, and go on afterwards", func() {
		startWithClass()
		claim := createClaim()
		node := join(claim)
		Eventually(current(claim)).Should(haveCondition(karpv1.ConditionRegistered, "True"))
		network.lagging.Store(true)
		setReady(node, corev1.ConditionTrue)
		Eventually(func() int32 {
			before := network.claimRequests.Load()
			reconcileNow(claim)
			return network.claimRequests.Load() - before
		}).Should(BeZero())

		network.lagging.Store(false)
		Eventually(current(claim)).Should(haveCondition(karpv1.ConditionReady, "True"))
	})
})
