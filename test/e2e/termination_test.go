package e2e_test

import (
	"context"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/test/sandbox"
	"github.com/stowage-sh/stowage/test/sandbox/fakeaws"
)

var _ = Describe("Termination", func() {
	It("drains the node of a deleted NodeClaim and ends its instance", func(ctx context.Context) {
		s := newScene(ctx, "drain")
		s.deploy(ctx, "web", 2)
		before := s.settle(ctx, 2)
		Expect(before.Machines).To(HaveLen(1))
		old := before.Machines[0]

		claim := s.deleteOnlyClaim(ctx)
		Eventually(stateOf(old.Instance)).ShouldNot(Equal(fakeaws.Running))
		// Pod garbage collection would take most of a minute, so these were drained.
		for _, pod := range before.Pods {
			Expect(gone(ctx, pod.DeepCopy())).To(BeTrue(), "the instance ended while it still ran %s", pod.Name)
		}
		Eventually(ctx, gone).WithArguments(claim).Should(BeTrue())
		Eventually(ctx, gone).WithArguments(old.Node.DeepCopy()).Should(BeTrue())
		Expect(stateOf(old.Instance)()).To(Equal(fakeaws.Terminated))

		Expect(nodeNames(s.settle(ctx, 2))).To(ConsistOf(Not(Equal(old.Node.Name))))
	})

	It("holds a drain for as long as a PodDisruptionBudget forbids it", func(ctx context.Context) {
		s := newScene(ctx, "budget")
		deployment := s.deploy(ctx, "db", 1)
		// Otherwise a successor would start first, which satisfies the budget.
		patch(ctx, deployment, `{"spec":{"strategy":{"type":"Recreate","rollingUpdate":null}}}`)
		budget := &policyv1.PodDisruptionBudget{
			ObjectMeta: metav1.ObjectMeta{Namespace: s.name, Name: "db"},
			Spec:       policyv1.PodDisruptionBudgetSpec{Selector: deployment.Spec.Selector, MinAvailable: new(intstr.FromInt32(1))},
		}
		Expect(box.Client.Create(ctx, budget)).To(Succeed())
		before := s.settle(ctx, 1)
		old, pod, node := before.Machines[0], before.Pods[0].DeepCopy(), before.Machines[0].Node.DeepCopy()

		claim := s.deleteOnlyClaim(ctx)
		Eventually(ctx, func(g Gomega) {
			g.Expect(box.Client.Get(ctx, client.ObjectKeyFromObject(node), node)).To(Succeed())
			g.Expect(node.Spec.Taints).To(ContainElement(HaveField("Key", karpv1.DisruptedTaintKey)))
		}).Should(Succeed())
		Eventually(ctx, nodeMessages).WithArguments(node.Name).Should(ContainElement(ContainSubstring("stays")))
		// This outlasts the five seconds that an unhindered drain takes.
		Consistently(ctx, func(g Gomega) {
			g.Expect(box.Client.Get(ctx, client.ObjectKeyFromObject(pod), pod)).To(Succeed())
			g.Expect(pod.DeletionTimestamp).To(BeNil())
			g.Expect(stateOf(old.Instance)()).To(Equal(fakeaws.Running))
		}).WithTimeout(6 * time.Second).Should(Succeed())

		Expect(box.Client.Delete(ctx, budget)).To(Succeed())
		Eventually(ctx, gone).WithArguments(claim).Should(BeTrue())
		Expect(stateOf(old.Instance)()).To(Equal(fakeaws.Terminated))
		Expect(nodeNames(s.settle(ctx, 1))).To(ConsistOf(Not(Equal(old.Node.Name))))
	})

	It("collects a leaked instance, and leaves those of others alone", func(ctx context.Context) {
		add := func(tags fakeaws.Tags) fakeaws.Instance {
			instance, err := box.Cloud.AddInstance("m5.large", fakeaws.Zones()[0], time.Hour, tags)
			Expect(err).NotTo(HaveOccurred())
			DeferCleanup(func() { box.Cloud.Vanish(instance.ID) })
			return instance
		}
		memberOf := func(cluster string) fakeaws.Tags {
			return fakeaws.Tags{"kubernetes.io/cluster/" + cluster: "owned", "eks:eks-cluster-name": cluster}
		}
		provisioned := fakeaws.Tags{karpv1.NodePoolLabelKey: "leaky", awsv1.Group + "/ec2nodeclass": "default"}
		foreign := map[string]fakeaws.Instance{
			"another cluster's node":      add(lo.Assign(memberOf("other"), provisioned)),
			"a node group's node":         add(memberOf(sandbox.DefaultClusterName)),
			"an instance without any tag": add(nil),
		}
		leaked := add(lo.Assign(memberOf(sandbox.DefaultClusterName), provisioned))

		restartController(ctx) // A new leader collects at once.
		Eventually(stateOf(leaked)).Should(Equal(fakeaws.Terminated))
		for what, instance := range foreign {
			Expect(stateOf(instance)()).To(Equal(fakeaws.Running), what)
		}
	})
})

func (s *scene) deleteOnlyClaim(ctx context.Context) *karpv1.NodeClaim {
	GinkgoHelper()
	claims, err := s.claims(ctx)
	Expect(err).NotTo(HaveOccurred())
	Expect(claims).To(HaveLen(1))
	Expect(box.Client.Delete(ctx, &claims[0])).To(Succeed())
	return &claims[0]
}

func gone(ctx context.Context, object client.Object) (bool, error) {
	err := box.Client.Get(ctx, client.ObjectKeyFromObject(object), object)
	return apierrors.IsNotFound(err), client.IgnoreNotFound(err)
}
