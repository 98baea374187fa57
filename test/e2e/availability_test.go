package e2e_test

import (
	"context"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/cli"
	"github.com/stowage-sh/stowage/test/sandbox"
	"github.com/stowage-sh/stowage/test/sandbox/kubelet"
)

var _ = Describe("Starting a successor first", func() {
	// begin drifts the node of a lone replica under minAvailable 1, and returns once that pod waits for its successor.
	begin := func(ctx context.Context, name string, prepare func(*scene)) (*scene, *appsv1.Deployment, *corev1.Pod) {
		GinkgoHelper()
		s := newScene(ctx, name)
		web := s.service(ctx, "web", 1)
		s.protect(ctx, "web", policyv1.PodDisruptionBudgetSpec{MinAvailable: new(intstr.FromInt32(1))})
		old := s.settle(ctx, 1).Pods[0].DeepCopy()
		prepare(s)
		s.drift(ctx)
		Eventually(ctx, s.surging).Should(ConsistOf(old.Name))
		return s, web, old
	}

	It("replaces nodes under a PodDisruptionBudget of each form with no outage, although the controller is killed", func(ctx context.Context) {
		s := newScene(ctx, "surge")
		s.service(ctx, "plain", 1)
		s.service(ctx, "pair", 2)
		for app, spec := range map[string]policyv1.PodDisruptionBudgetSpec{
			"one": {MinAvailable: new(intstr.FromInt32(1))}, "all": {MinAvailable: new(intstr.FromString("100%"))},
			"none": {MaxUnavailable: new(intstr.FromInt32(0))}, "any": {MaxUnavailable: new(intstr.FromInt32(1))},
		} {
			s.service(ctx, app, 1)
			s.protect(ctx, app, spec)
		}
		before := nodeNames(s.settle(ctx, 7))
		witness := s.watch(ctx)

		s.drift(ctx)
		Eventually(ctx, s.surging).Should(HaveLen(5))
		Expect(s.observe(ctx)).To(HaveField("Machines", HaveEach(HaveField("Node.Labels", Not(HaveKey(corev1.LabelNodeExcludeBalancers))))))
		controller.Kill()
		clearLease(ctx)
		startController(ctx)

		Eventually(ctx, s.observe).Should(HaveField("Machines", Not(ContainElement(HaveField("PrivateDNSName()", BeElementOf(before))))))
		s.settle(ctx, 7)
		Expect(witness.Report()).To(And(HaveField("Faults", BeEmpty()), HaveField("Outages", BeEmpty()), HaveField("Evictions", 7)))
	})

	It("leaves no pod behind after a rollout in the middle", Label("long"), func(ctx context.Context) {
		s, web, old := begin(ctx, "surge-rollout", func(*scene) {})
		witness := s.watch(ctx)
		patch(ctx, web, `{"spec":{"template":{"metadata":{"labels":{"version":"2"}}}}}`)
		Eventually(ctx, gone).WithArguments(old).Should(BeTrue())
		Eventually(ctx, s.observe).Should(HaveField("Pods", ConsistOf(HaveField("Labels", HaveKeyWithValue("version", "2")))))
		Expect(witness.Report().Outages).To(BeEmpty())
	})

	It("leaves no pod behind after a scale-down in the middle", Label("long"), func(ctx context.Context) {
		s, web, _ := begin(ctx, "surge-scale-down", func(*scene) {})
		patch(ctx, web, `{"spec":{"replicas":0}}`)
		Eventually(ctx, s.observe).Should(HaveField("Pods", BeEmpty()))
	})

	It("leaves no pod behind if the Deployment is deleted while no controller runs", Label("long"), func(ctx context.Context) {
		s, web, _ := begin(ctx, "surge-deletion", func(s *scene) { DeferCleanup(box.FailStarts(s.name, nil)) })
		controller.Stop()
		DeferCleanup(func(ctx context.Context) { startController(ctx) })
		Expect(box.Client.Delete(ctx, web)).To(Succeed())
		Eventually(ctx, s.observe).Should(HaveField("Pods", BeEmpty()))
	})

	It("gives the pod back if a quota refuses its successor, and says so", Label("long"), func(ctx context.Context) {
		s, _, old := begin(ctx, "surge-quota", func(s *scene) {
			quota := &corev1.ResourceQuota{
				ObjectMeta: metav1.ObjectMeta{Namespace: s.name, Name: "pods"},
				Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("1")}},
			}
			Expect(box.Client.Create(ctx, quota)).To(Succeed())
			Eventually(func() (corev1.ResourceList, error) {
				err := box.Client.Get(ctx, client.ObjectKeyFromObject(quota), quota)
				return quota.Status.Used, err
			}).ShouldNot(BeEmpty())
		})
		Eventually(ctx, s.events).WithArguments(old.Name, "SuccessorFailed").WithTimeout(3 * time.Minute).Should(ConsistOf(HaveField("Message", ContainSubstring("quota"))))
		s.expectGivenBack(ctx, old)
		Eventually(ctx, nodeMessages).WithArguments(old.Spec.NodeName).Should(ContainElement(ContainSubstring("could not hand over")))
	})

	It("gives the pod back on stowage release", Label("long"), func(ctx context.Context) {
		s, _, old := begin(ctx, "surge-release", func(s *scene) { DeferCleanup(box.FailStarts(s.name, nil)) })
		controller.Stop()
		DeferCleanup(func(ctx context.Context) { startController(ctx) })
		var output strings.Builder
		Expect(cli.Run(ctx, []string{"release", "--kubeconfig", box.ControlPlane.Kubeconfig}, nil, &output, &output)).To(BeZero(), output.String())
		s.expectGivenBack(ctx, old)
	})
})

var _ = DescribeTable("A whole pool goes a few nodes at a time, launches first and keeps a service up", Label("long"),
	func(ctx context.Context, name string, remove func(context.Context, *scene)) {
		// The pool that is to stay is lighter, so it gets no pod at first.
		family := map[string]string{"family": name}
		s := newSceneWith(ctx, name, func(pool *karpv1.NodePool) { pool.Spec.Weight, pool.Spec.Template.Labels = new(int32(10)), family })
		newSceneWith(ctx, name+"-spare", func(pool *karpv1.NodePool) { pool.Spec.Template.Labels = family })
		s.service(ctx, "web", 4, antiAffinity(corev1.LabelHostname), func(t *corev1.PodTemplateSpec) { t.Spec.NodeSelector = family })
		before := nodeNames(s.settle(ctx, 4))
		witness := s.watch(ctx)

		remove(ctx, s)
		Eventually(ctx, box.Observe).WithTimeout(3 * patience).Should(HaveField("Machines", Not(ContainElement(HaveField("PrivateDNSName()", BeElementOf(before))))))
		s.settle(ctx, 4)
		Expect(witness.Report()).To(And(HaveField("Outages", BeEmpty()), HaveField("Evictions", 4)))
	},
	Entry("when the NodePool is deleted", "pool-deletion", func(ctx context.Context, s *scene) {
		Expect(box.Client.Delete(ctx, &karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: s.name}})).To(Succeed())
	}),
	Entry("when all its instances have maintenance scheduled", "maintenance", func(ctx context.Context, s *scene) {
		for _, instance := range s.instances() {
			DeferCleanup(box.Cloud.ScheduleEvent(instance.ID, "instance-retirement", "The instance is running on degraded hardware"))
		}
		// A new leader reads the events at once.
		restartController(ctx)
	}))

var _ = It("keeps a soft spread while a pool is replaced", Label("long"), func(ctx context.Context) {
	s := newScene(ctx, "soft-drift", "m5.xlarge")
	s.service(ctx, "anchor", 4, antiAffinity(corev1.LabelHostname))
	s.settle(ctx, 4)
	patch(ctx, &karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: s.name}}, `{"spec":{"template":{"metadata":{"labels":{"revision":"2"}}}}}`)
	s.deploy(ctx, "first", 1, func(t *corev1.PodTemplateSpec) { t.Spec.NodeSelector["revision"] = "2" })
	s.settleOn(ctx, 5, 5)

	s.service(ctx, "web", 5, func(t *corev1.PodTemplateSpec) {
		t.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{
			{TopologyKey: corev1.LabelHostname, MaxSkew: 1, WhenUnsatisfiable: corev1.ScheduleAnyway, LabelSelector: peers(t)},
		}
	})
	web := lo.Filter(s.settle(ctx, 10).Pods, func(pod sandbox.Pod, _ int) bool { return pod.Labels["app"] == "web" })
	Expect(lo.UniqMap(web, func(pod sandbox.Pod, _ int) string { return pod.Spec.NodeName })).To(HaveLen(5))
})

// service makes a Deployment whose pods take a while to get ready, and a Service for it.
func (s *scene) service(ctx context.Context, app string, replicas int32, options ...podOption) *appsv1.Deployment {
	GinkgoHelper()
	Expect(box.Client.Create(ctx, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.name, Name: app},
		Spec:       corev1.ServiceSpec{Selector: map[string]string{"app": app}, Ports: []corev1.ServicePort{{Port: 80}}},
	})).To(Succeed())
	return s.deploy(ctx, app, replicas, append(options, func(t *corev1.PodTemplateSpec) {
		t.Annotations = map[string]string{kubelet.ReadyAfterAnnotation: "4s", kubelet.StopsAfterAnnotation: "1s"}
	})...)
}

func (s *scene) protect(ctx context.Context, app string, spec policyv1.PodDisruptionBudgetSpec) {
	GinkgoHelper()
	spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}
	Expect(box.Client.Create(ctx, &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: s.name, Name: app}, Spec: spec})).To(Succeed())
}

// drift changes the pool's template, and lets all its nodes go.
func (s *scene) drift(ctx context.Context) {
	GinkgoHelper()
	patch(ctx, &karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: s.name}},
		`{"spec":{"template":{"metadata":{"labels":{"revision":"2"}}},"disruption":{"budgets":[{"nodes":"100%%"}]}}}`)
}

// surging names the pods that wait for their successors.
func (s *scene) surging(ctx context.Context) ([]string, error) {
	var list corev1.PodList
	err := box.Client.List(ctx, &list, client.InNamespace(s.name))
	return lo.FilterMap(list.Items, func(pod corev1.Pod, _ int) (string, bool) {
		return pod.Name, metav1.HasAnnotation(pod.ObjectMeta, stowage.SurgeAnnotation)
	}), err
}

func (s *scene) expectGivenBack(ctx context.Context, old *corev1.Pod) {
	GinkgoHelper()
	Eventually(ctx, s.observe).Should(HaveField("Pods", ConsistOf(Satisfy(func(pod sandbox.Pod) bool {
		return pod.UID == old.UID && metav1.GetControllerOf(&pod.ObjectMeta) != nil && pod.Labels["pod-template-hash"] == old.Labels["pod-template-hash"]
	}))))
}
