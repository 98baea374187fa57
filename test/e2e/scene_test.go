package e2e_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/test/sandbox"
	"github.com/stowage-sh/stowage/test/sandbox/fakeaws"
	"github.com/stowage-sh/stowage/test/sandbox/kubelet"
)

// scene is one spec's part of the cluster: a namespace and a pool of one name.
// Its workloads select that pool, so no two scenes share a node.
type scene struct{ name string }

// newScene makes an on-demand pool of the given instance types, or of a few small
// ones. A spec that takes capacity away needs types that no other uses, as the
// controller remembers that for minutes. The pool allows no disruption.
func newScene(ctx context.Context, name string, instanceTypes ...string) *scene {
	GinkgoHelper()
	return newSceneWith(ctx, name, func(*karpv1.NodePool) {}, instanceTypes...)
}

// newSceneWith lets a spec change the pool before it is created.
func newSceneWith(ctx context.Context, name string, change func(*karpv1.NodePool), instanceTypes ...string) *scene {
	GinkgoHelper()
	if len(instanceTypes) == 0 {
		instanceTypes = []string{"c5.large", "m5.large", "m5.xlarge"}
	}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
	pool := &karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: name}}
	pool.Spec.Template.Spec = karpv1.NodeClaimTemplateSpec{
		NodeClassRef: karpv1.NodeClassReference{Group: awsv1.Group, Kind: "EC2NodeClass", Name: "default"},
		Requirements: []karpv1.Requirement{
			{Key: karpv1.CapacityTypeLabelKey, Operator: "In", Values: []string{karpv1.CapacityTypeOnDemand}},
			{Key: corev1.LabelInstanceTypeStable, Operator: "In", Values: instanceTypes},
		},
	}
	pool.Spec.Disruption = karpv1.Disruption{ConsolidateAfter: karpv1.Never, Budgets: []karpv1.Budget{{Nodes: "0"}}}
	change(pool)
	for _, object := range []client.Object{namespace, pool} {
		Expect(box.Client.Create(ctx, object)).To(Succeed())
		DeferCleanup(func(ctx context.Context) error { return client.IgnoreNotFound(box.Client.Delete(ctx, object)) })
	}
	Eventually(ctx, func(g Gomega) {
		g.Expect(box.Client.Get(ctx, client.ObjectKeyFromObject(pool), pool)).To(Succeed())
		g.Expect(meta.IsStatusConditionTrue(pool.Status.Conditions, "Ready")).To(BeTrue(), "%v", pool.Status.Conditions)
	}).Should(Succeed())
	return &scene{name}
}

type podOption func(*corev1.PodTemplateSpec)

func (s *scene) template(app string, options []podOption) corev1.PodTemplateSpec {
	template := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": app}},
		Spec: corev1.PodSpec{
			NodeSelector: map[string]string{karpv1.NodePoolLabelKey: s.name},
			Containers: []corev1.Container{{
				Name: "main", Image: "registry.k8s.io/pause:3.10",
				Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m")}},
			}},
		},
	}
	for _, option := range options {
		option(&template)
	}
	return template
}

func peers(template *corev1.PodTemplateSpec) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: maps.Clone(template.Labels)}
}

func requesting(name corev1.ResourceName, amount string) podOption {
	return func(t *corev1.PodTemplateSpec) {
		list := corev1.ResourceList{name: resource.MustParse(amount)}
		t.Spec.Containers[0].Resources = corev1.ResourceRequirements{Requests: list, Limits: list}
	}
}

func image(name string) podOption {
	return func(t *corev1.PodTemplateSpec) { t.Spec.Containers[0].Image = name }
}

func softZoneSpread(t *corev1.PodTemplateSpec) {
	t.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{
		{TopologyKey: corev1.LabelTopologyZone, MaxSkew: 1, WhenUnsatisfiable: corev1.ScheduleAnyway, LabelSelector: peers(t)},
	}
}

func antiAffinity(key string) podOption {
	return func(t *corev1.PodTemplateSpec) {
		t.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: key, LabelSelector: peers(t)}},
		}}
	}
}

func preferringZone(zone string) podOption {
	return func(t *corev1.PodTemplateSpec) {
		t.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{Weight: 1, Preference: corev1.NodeSelectorTerm{
				MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{zone}}},
			}}},
		}}
	}
}

func (s *scene) deploy(ctx context.Context, app string, replicas int32, options ...podOption) *appsv1.Deployment {
	GinkgoHelper()
	template := s.template(app, options)
	deployment := &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.name, Name: app},
		Spec:       appsv1.DeploymentSpec{Replicas: &replicas, Selector: peers(&template), Template: template},
	}
	Expect(box.Client.Create(ctx, deployment)).To(Succeed())
	return deployment
}

// daemonSet makes one that tolerates no taint of Stowage's.
func (s *scene) daemonSet(ctx context.Context, app string, options ...podOption) {
	GinkgoHelper()
	template := s.template(app, options)
	Expect(box.Client.Create(ctx, &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.name, Name: app},
		Spec:       appsv1.DaemonSetSpec{Selector: peers(&template), Template: template},
	})).To(Succeed())
}

// narrow keeps the scene's own pods and machines.
func (s *scene) narrow(all *sandbox.Outcome) *sandbox.Outcome {
	return &sandbox.Outcome{
		Pods:     lo.Filter(all.Pods, func(pod sandbox.Pod, _ int) bool { return pod.Namespace == s.name }),
		Machines: lo.Filter(all.Machines, func(m sandbox.Machine, _ int) bool { return m.Pool() == s.name }),
	}
}

func (s *scene) observe(ctx context.Context) (*sandbox.Outcome, error) {
	all, err := box.Observe(ctx)
	if err != nil {
		return nil, err
	}
	return s.narrow(all), nil
}

// settle waits until the scene has that many pods, all ready, and every one of
// its nodes is initialized with no reservation taint or cordon left. That must
// then hold for a while, during which a needless launch would show.
func (s *scene) settle(ctx context.Context, pods int) *sandbox.Outcome {
	GinkgoHelper()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	outcome, err := box.Await(ctx, quiet, func(all *sandbox.Outcome) error {
		own := s.narrow(all)
		if len(own.Pods) != pods {
			return errors.Join(fmt.Errorf("%d pods exist, not %d", len(own.Pods), pods), own.Settled(0))
		}
		return own.Settled(0)
	})
	Expect(err).NotTo(HaveOccurred())
	return s.narrow(outcome)
}

// instances returns all that were ever launched for the scene, oldest first.
func (s *scene) instances() []fakeaws.Instance {
	return lo.Filter(box.Cloud.Instances(), func(i fakeaws.Instance, _ int) bool { return i.Tags[karpv1.NodePoolLabelKey] == s.name })
}

func (s *scene) claims(ctx context.Context) ([]karpv1.NodeClaim, error) {
	var list karpv1.NodeClaimList
	err := box.Client.List(ctx, &list, client.MatchingLabels{karpv1.NodePoolLabelKey: s.name})
	return list.Items, err
}

// readyDaemonNodes names the nodes on which a DaemonSet's pod is ready.
func (s *scene) readyDaemonNodes(ctx context.Context) ([]string, error) {
	var list corev1.PodList
	err := box.Client.List(ctx, &list, client.InNamespace(s.name))
	return lo.FilterMap(list.Items, func(pod corev1.Pod, _ int) (string, bool) {
		return pod.Spec.NodeName, kubelet.IsDaemonSetPod(&pod) && kubelet.IsPodReady(&pod)
	}), err
}

// events returns the controller's events of one reason about a pod.
func (s *scene) events(ctx context.Context, pod, reason string) ([]corev1.Event, error) {
	events, err := box.Events(ctx, s.name)
	return slices.DeleteFunc(events, func(e corev1.Event) bool { return e.InvolvedObject.Name != pod || e.Reason != reason }), err
}

func zonesOf(o *sandbox.Outcome) []string {
	return lo.Map(o.Pods, func(pod sandbox.Pod, _ int) string { return pod.Zone })
}

func nodeNames(o *sandbox.Outcome) []string {
	return lo.Map(o.Machines, func(m sandbox.Machine, _ int) string { return m.Node.Name })
}

func stateOf(instance fakeaws.Instance) func() fakeaws.State {
	return func() fakeaws.State {
		current, _ := lo.Find(box.Cloud.Instances(), func(i fakeaws.Instance) bool { return i.ID == instance.ID })
		return current.State
	}
}
