package e2e_test

import (
	"context"
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/test/sandbox"
	"github.com/stowage-sh/stowage/test/sandbox/fakeaws"
	"github.com/stowage-sh/stowage/test/sandbox/kubelet"
	"github.com/stowage-sh/stowage/test/sandbox/watcher"
)

var _ = Describe("Disruption", func() {
	It("rolls every node to a new image within budget, although the controller is killed midway", func(ctx context.Context) {
		class := pinnedClass(ctx, "roll", fakeaws.DefaultImageVersion)
		s := newSceneWith(ctx, "roll", func(pool *karpv1.NodePool) {
			pool.Spec.Template.Spec.NodeClassRef.Name = class.Name
			pool.Spec.Disruption.Budgets = []karpv1.Budget{{Nodes: "2"}}
		})
		// With no PodDisruptionBudget, only the pool's budget holds the roll back.
		s.deploy(ctx, "web", 4, antiAffinity(corev1.LabelHostname))
		Expect(s.settle(ctx, 4).Machines).To(And(HaveLen(4), HaveEach(HaveField("Image.Name", HaveSuffix(fakeaws.DefaultImageVersion)))))
		witness := s.watch(ctx)

		patch(ctx, class, `{"spec":{"amiSelectorTerms":[{"alias":"al2023@%s"}]}}`, newImageVersion)
		Eventually(witness.Report).Should(HaveField("Launches", 2))
		controller.Kill()
		Expect(witness.Report().InFlight).To(Equal(2))
		clearLease(ctx)
		startController(ctx)

		Eventually(ctx, s.observe).Should(HaveField("Machines", HaveEach(HaveField("Image.Name", HaveSuffix(newImageVersion)))))
		Expect(s.settle(ctx, 4).Machines).To(HaveLen(4))
		Expect(s.instances()).To(HaveLen(8))
		Expect(witness.Report()).To(And(HaveField("Faults", BeEmpty()), HaveField("Outages", BeEmpty()), HaveField("Evictions", 4), HaveField("MostAtOnce", 2)))
	})

	It("consolidates after a scale-down and gives the saving, but keeps a do-not-disrupt pod's node and says why", func(ctx context.Context) {
		s := newScene(ctx, "scale-down")
		before, shrink := s.oversize(ctx, 2)
		pinned, moved := before.Pods[0].DeepCopy(), before.Pods[1]
		patch(ctx, pinned, `{"metadata":{"annotations":{"karpenter.sh/do-not-disrupt":"true"}}}`)
		witness := s.watch(ctx)

		shrink()
		Eventually(ctx, s.observe).Should(HaveField("Machines", Not(ContainElement(HaveField("PrivateDNSName()", moved.Spec.NodeName)))))
		after := s.settle(ctx, 2)
		Expect(after.Machines).To(ConsistOf(HaveField("Node.Name", pinned.Spec.NodeName), HaveField("InstanceType", "c5.large")))
		Expect(witness.Report()).To(And(HaveField("Faults", BeEmpty()), HaveField("Outages", BeEmpty()), HaveField("Evictions", 1), HaveField("Disruptions", 1)))

		saving := fmt.Sprintf("saves $%.4f", before.HourlyCost()-after.HourlyCost())
		Eventually(ctx, nodeMessages).WithArguments(moved.Spec.NodeName).Should(ContainElement(ContainSubstring(saving)))
		Eventually(ctx, nodeMessages).WithArguments(pinned.Spec.NodeName).Should(ContainElement(And(ContainSubstring("do-not-disrupt"), ContainSubstring(pinned.Name))))
	})

	Describe("leaves a node untainted and its pod running", func() {
		expectRollback := func(ctx context.Context, s *scene, before *sandbox.Outcome, witness *watcher.Watcher) {
			GinkgoHelper()
			Eventually(witness.Report).Should(And(HaveField("Disruptions", BeNumerically(">", 0)), HaveField("InFlight", 0)))
			after := s.settle(ctx, 1)
			Expect(after.Pods[0].UID).To(Equal(before.Pods[0].UID))
			Expect(after.Machines).To(ConsistOf(HaveField("ID", before.Machines[0].ID)))
			Expect(witness.Report()).To(And(HaveField("Faults", BeEmpty()), HaveField("Outages", BeEmpty()), HaveField("Evictions", 0)))
		}

		It("when its replacement has no capacity", func(ctx context.Context) {
			s := newScene(ctx, "replacement-refused", "c6i.large", "c6i.xlarge")
			before, shrink := s.oversize(ctx, 1)
			witness := s.watch(ctx)
			DeferCleanup(box.Cloud.NoCapacity(fakeaws.Pool{InstanceType: "c6i.large"}))

			shrink()
			expectRollback(ctx, s, before, witness)
			Expect(s.instances()).To(HaveLen(1))
		})

		It("when its replacement never joins", func(ctx context.Context) {
			s := newScene(ctx, "replacement-lost")
			before, shrink := s.oversize(ctx, 1)
			witness := s.watch(ctx)
			box.Cloud.NeverJoin(1)
			DeferCleanup(box.Cloud.NeverJoin, 0)

			shrink()
			Eventually(witness.Report).Should(HaveField("Launches", 1))
			Consistently(witness.Report, quiet).Should(And(HaveField("InFlight", 1), HaveField("Evictions", 0)))

			By("deleting the claim, as the registration time-out would, with no budget for another try")
			s.allow(ctx, "0")
			claims, err := s.claims(ctx)
			Expect(err).NotTo(HaveOccurred())
			replacement, _ := lo.Find(claims, func(claim karpv1.NodeClaim) bool { return claim.Status.NodeName == "" })
			Expect(box.Client.Delete(ctx, &replacement)).To(Succeed())
			expectRollback(ctx, s, before, witness)
		})
	})

	It("has the replacement of an expired node ready before it evicts the pod", func(ctx context.Context) {
		const lifetime = 15 * time.Second
		s := newSceneWith(ctx, "expiry", func(pool *karpv1.NodePool) {
			pool.Spec.Template.Spec.ExpireAfter = karpv1.Duration(lifetime.String())
			pool.Spec.Disruption.Budgets = []karpv1.Budget{{Nodes: "1"}}
		})
		s.deploy(ctx, "web", 1)
		before := s.settle(ctx, 1)
		claims, err := s.claims(ctx)
		Expect(err).NotTo(HaveOccurred())

		Eventually(ctx, gone).WithArguments(before.Pods[0].DeepCopy()).Should(BeTrue())
		// No node boots within a second, so this one was not launched for the successor.
		Expect(s.instances()).To(HaveLen(2))
		replacement, node := s.instances()[1], &corev1.Node{}
		Expect(box.Client.Get(ctx, client.ObjectKey{Name: replacement.PrivateDNSName()}, node)).To(Succeed())
		Expect(kubelet.IsNodeReady(node)).To(BeTrue())
		Expect(replacement.LaunchedAt).To(BeTemporally(">=", claims[0].CreationTimestamp.Add(lifetime)))

		s.allow(ctx, "0") // The replacement will expire too.
		Eventually(ctx, s.observe).Should(HaveField("Pods", ConsistOf(HaveField("Spec.NodeName", node.Name))))
		Eventually(stateOf(before.Machines[0].Instance)).ShouldNot(Equal(fakeaws.Running))
	})
})

// oversize puts that many small pods on nodes of four CPUs, one on each, beside a
// large pod. The outcome lists the small pods first. Shrink removes the large pods
// and allows consolidation.
func (s *scene) oversize(ctx context.Context, nodes int) (before *sandbox.Outcome, shrink func()) {
	GinkgoHelper()
	large := s.deploy(ctx, "worker", int32(nodes), requesting(corev1.ResourceCPU, "2500m"))
	Eventually(s.instances).Should(HaveLen(nodes))
	s.deploy(ctx, "api", int32(nodes), antiAffinity(corev1.LabelHostname))
	before = s.settle(ctx, 2*nodes)
	Expect(before.Machines).To(And(HaveLen(nodes), HaveEach(HaveField("Pods", 2))))
	return before, func() {
		GinkgoHelper()
		patch(ctx, &appsv1.Deployment{ObjectMeta: large.ObjectMeta}, `{"spec":{"replicas":0}}`)
		s.allow(ctx, "100%")
	}
}

// allow sets the pool's budget, and turns consolidation on.
func (s *scene) allow(ctx context.Context, nodes string) {
	GinkgoHelper()
	patch(ctx, &karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: s.name}}, `{"spec":{"disruption":{"consolidateAfter":"0s","budgets":[{"nodes":%q}]}}}`, nodes)
}

// watch starts a watcher on the scene, until the end of the spec.
func (s *scene) watch(ctx context.Context) *watcher.Watcher {
	GinkgoHelper()
	witness, err := watcher.Start(ctx, box.ControlPlane.Config, watcher.Scope{Pool: s.name, Namespace: s.name})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(witness.Stop)
	return witness
}

// pinnedClass copies the default class, with one release of AL2023.
func pinnedClass(ctx context.Context, name, version string) *awsv1.EC2NodeClass {
	GinkgoHelper()
	class := &awsv1.EC2NodeClass{}
	Expect(box.Client.Get(ctx, client.ObjectKey{Name: "default"}, class)).To(Succeed())
	class = &awsv1.EC2NodeClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: class.Spec}
	class.Spec.AMISelectorTerms = []awsv1.AMISelectorTerm{{Alias: "al2023@" + version}}
	Expect(box.Client.Create(ctx, class)).To(Succeed())
	DeferCleanup(func(ctx context.Context) error { return box.Client.Delete(ctx, class) })
	return class
}

func patch(ctx context.Context, object client.Object, format string, args ...any) {
	GinkgoHelper()
	Expect(box.Client.Patch(ctx, object, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...)))).To(Succeed())
}

// nodeMessages returns what the controller's events say about a Node.
func nodeMessages(ctx context.Context, node string) ([]string, error) {
	events, err := box.Events(ctx, metav1.NamespaceDefault)
	return lo.FilterMap(events, func(e corev1.Event, _ int) (string, bool) { return e.Message, e.InvolvedObject.Name == node }), err
}
