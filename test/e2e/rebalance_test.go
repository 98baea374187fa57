package e2e_test

import (
	"context"
	"fmt"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/test/sandbox"
	"github.com/stowage-sh/stowage/test/sandbox/fakeaws"
	"github.com/stowage-sh/stowage/test/sandbox/watcher"
)

const (
	repairTaints  = "RemovePodsViolatingNodeTaints: {enabled: true}"
	repairSpreads = "RemovePodsViolatingTopologySpreadConstraint: {enabled: true, params: {includeSoftConstraints: true}}"
	// reaction is how soon a new taint must lead to a launch or an eviction.
	reaction = 5 * time.Second
)

var zones = []string{"us-west-2a", "us-west-2b", "us-west-2c"}

var _ = Describe("Rebalancing", func() {
	It("drains a node that is tainted later onto a new one, and then back onto that", func(ctx context.Context) {
		s := newScene(ctx, "tainted")
		s.deploy(ctx, "web", 3)
		faulty := s.settle(ctx, 3).Machines[0].Node
		s.follow(ctx, repairTaints)
		witness := s.watch(ctx)

		began := time.Now()
		setTaint(ctx, faulty.Name, "example.com/kernel-fault")
		Eventually(witness.Report, reaction).Should(And(HaveField("Launches", 1), HaveField("Evictions", 0)))
		AddReportEntry("from the taint to the launch", time.Since(began))
		Eventually(ctx, s.observe).Should(HaveField("Pods", HaveEach(HaveField("Spec.NodeName", Not(Equal(faulty.Name))))))
		after := s.settle(ctx, 3)
		Expect(after.Machines).To(HaveLen(2))
		Expect(witness.Report()).To(And(HaveField("Faults", BeEmpty()), HaveField("Outages", BeEmpty()), HaveField("Evictions", 3)))
		Eventually(ctx, s.messages).WithArguments("RemovePodsViolatingNodeTaints").Should(And(HaveLen(3),
			HaveEach(And(ContainSubstring("to node "+after.Pods[0].Spec.NodeName), ContainSubstring("example.com/kernel-fault")))))

		setTaint(ctx, faulty.Name, "")
		began = time.Now()
		setTaint(ctx, after.Pods[0].Spec.NodeName, "example.com/kernel-fault")
		Eventually(witness.Report, reaction).Should(HaveField("Evictions", BeNumerically(">", 3)))
		AddReportEntry("from the taint to the first eviction", time.Since(began))
		Eventually(ctx, s.observe).Should(HaveField("Pods", And(HaveLen(3), HaveEach(HaveField("Spec.NodeName", faulty.Name)))))
		Expect(s.instances()).To(HaveLen(2))
	})

	It("returns 6/3/0 to 3/3/3 with three evictions once an outage ends, and leaves a Job alone", Label("long"), func(ctx context.Context) {
		s := newScene(ctx, "outage", "r5.xlarge")
		nodes := s.nodeInEachZone(ctx)
		s.follow(ctx, repairSpreads)
		s.allowEvictions(ctx)
		witness := s.watch(ctx)

		By("running a Job and nine replicas while zone c is out")
		job := s.template("sync", []podOption{inZone(zones[0])})
		job.Spec.RestartPolicy = corev1.RestartPolicyNever
		Expect(box.Client.Create(ctx, &batchv1.Job{
			ObjectMeta: metav1.ObjectMeta{Namespace: s.name, Name: "sync"}, Spec: batchv1.JobSpec{Parallelism: new(int32(4)), Template: job},
		})).To(Succeed())
		restore := box.Cloud.NoCapacity(fakeaws.Pool{InstanceType: "r5.xlarge", Zone: zones[2]})
		setTaint(ctx, nodes[2], "example.com/outage")
		s.skewed(ctx, nodes, 6, 3, 0)
		before := s.settle(ctx, 16)
		Expect(zoneCounts(before, "web")).To(Equal([]int{6, 3, 0}))
		Consistently(witness.Report, reaction).Should(HaveField("Evictions", 0))

		By("ending the outage")
		restore()
		setTaint(ctx, nodes[2], "")
		Eventually(ctx, s.observe).Should(WithTransform(func(o *sandbox.Outcome) []int { return zoneCounts(o, "web") }, Equal([]int{3, 3, 3})))
		Consistently(witness.Report, 2*reaction).Should(And(HaveField("Faults", BeEmpty()), HaveField("Evictions", 3)))
		Expect(s.instances()).To(HaveLen(3))
		Expect(uidsOf(s.settle(ctx, 16), "sync")).To(And(HaveLen(4), ConsistOf(uidsOf(before, "sync"))))
	})

	It("taints the nodes that a successor would go back to, until it has bound", Label("long"), func(ctx context.Context) {
		s := newScene(ctx, "steering", "m5.xlarge")
		nodes := s.nodeInEachZone(ctx)
		setTaint(ctx, nodes[2], "example.com/outage")
		// With this on the only other node, kube-scheduler would choose the first again.
		s.deploy(ctx, "big", 1, inZone(zones[1]), requesting(corev1.ResourceCPU, "3"))
		s.settle(ctx, 4)
		setTaint(ctx, nodes[1], "example.com/outage")
		s.deploy(ctx, "web", 1)
		Expect(zoneCounts(s.settle(ctx, 5), "web")).To(Equal([]int{1, 0, 0}))
		setTaint(ctx, nodes[1], "")
		s.follow(ctx, repairTaints)
		witness := s.watch(ctx)

		deadlocked := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: nodes[0]}}
		Expect(box.Client.Status().Patch(ctx, deadlocked, client.RawPatch(types.StrategicMergePatchType,
			[]byte(`{"status":{"conditions":[{"type":"KernelDeadlock","status":"True"}]}}`)))).To(Succeed())
		Eventually(witness.Report, reaction).Should(HaveField("Evictions", 1))
		Expect(zoneCounts(s.settle(ctx, 5), "web")).To(Equal([]int{0, 1, 0}))
		Eventually(ctx, s.observe).Should(HaveField("Machines", HaveEach(HaveField("Node.Spec.Taints", Not(ContainElement(HaveField("Key", stowage.RebalancingTaintKey)))))))
		Expect(witness.Report()).To(And(HaveField("Faults", BeEmpty()), HaveField("Outages", BeEmpty()), HaveField("Evictions", 1)))
	})

	It("only says what it would do in a dry run", Label("long"), func(ctx context.Context) {
		restartController(ctx, "DESCHEDULER_DRY_RUN=true")
		DeferCleanup(func(ctx context.Context) { restartController(ctx) })
		s := newScene(ctx, "dry-run")
		s.deploy(ctx, "web", 1)
		faulty := s.settle(ctx, 1).Machines[0].Node
		s.follow(ctx, repairTaints)
		witness := s.watch(ctx)

		setTaint(ctx, faulty.Name, "example.com/kernel-fault")
		Eventually(ctx, s.messages).WithArguments("RemovePodsViolatingNodeTaints").Should(ConsistOf(HavePrefix("Dry run")))
		Consistently(witness.Report, reaction).Should(And(HaveField("Launches", 0), HaveField("Evictions", 0)))
	})

	It("converges beside consolidation, and then stays still for five minutes", Label("long", "quiet"), func(ctx context.Context) {
		s := newScene(ctx, "converge")
		s.allowZones(ctx, zones[0])
		large := s.deploy(ctx, "worker", 3, requesting(corev1.ResourceCPU, "2500m"))
		s.settle(ctx, 3)
		s.deploy(ctx, "web", 9, softZoneSpread)
		s.deploy(ctx, "api", 6)
		s.deploy(ctx, "cache", 2, antiAffinity(corev1.LabelHostname))
		s.deploy(ctx, "edge", 2, preferringZone(zones[2]))
		Expect(box.Client.Create(ctx, &policyv1.PodDisruptionBudget{
			ObjectMeta: metav1.ObjectMeta{Namespace: s.name, Name: "web"},
			Spec:       policyv1.PodDisruptionBudgetSpec{MaxUnavailable: new(intstr.FromInt(2)), Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}}},
		})).To(Succeed())
		before := s.settle(ctx, 22)
		Expect(box.Client.Delete(ctx, large)).To(Succeed())
		s.settle(ctx, 19)
		witness := s.watch(ctx)

		s.allowZones(ctx, zones...)
		s.allow(ctx, "50%")
		const thresholds = "{enabled: true, params: {nodeResourceUtilizationThresholds: {thresholds: {cpu: 20}%s}}}"
		s.follow(ctx, repairTaints, repairSpreads, "RemoveDuplicates: {enabled: true}", "RemovePodsViolatingInterPodAntiAffinity: {enabled: true}",
			"RemovePodsViolatingNodeAffinity: {enabled: true, params: {nodeAffinityType: [requiredDuringSchedulingIgnoredDuringExecution, preferredDuringSchedulingIgnoredDuringExecution]}}",
			"LowNodeUtilization: "+fmt.Sprintf(thresholds, ", targetThresholds: {cpu: 50}"), "HighNodeUtilization: "+fmt.Sprintf(thresholds, ""))
		settled := stillFor(ctx, witness, 45*time.Second)
		after := s.settle(ctx, 19)
		Expect(zoneCounts(after, "web")).To(Equal([]int{3, 3, 3}))
		Expect(zoneCounts(after, "edge")).To(Equal([]int{0, 0, 2}))
		Expect(after.HourlyCost()).To(BeNumerically("<", before.HourlyCost()))
		AddReportEntry("until still", fmt.Sprintf("%d evictions, %d launches; $%.3f an hour, from $%.3f", settled.Evictions, settled.Launches, after.HourlyCost(), before.HourlyCost()))

		Consistently(witness.Report, 5*time.Minute, time.Second).Should(
			And(HaveField("Faults", BeEmpty()), HaveField("Evictions", settled.Evictions), HaveField("Launches", settled.Launches)))
	})
})

// stillFor waits until nothing has been evicted or launched for a span.
func stillFor(ctx context.Context, witness *watcher.Watcher, span time.Duration) (last watcher.Report) {
	GinkgoHelper()
	changed := time.Now()
	Eventually(ctx, func() time.Duration {
		if now := witness.Report(); now.Evictions != last.Evictions || now.Launches != last.Launches || now.InFlight > 0 {
			last, changed = now, time.Now()
		}
		return time.Since(changed)
	}, 5*patience, time.Second).Should(BeNumerically(">=", span))
	return last
}

// follow puts a policy of strategies in force on the scene's nodes, until the end of the spec.
func (s *scene) follow(ctx context.Context, strategies ...string) {
	GinkgoHelper()
	set := func(ctx context.Context, strategies []string) {
		patch(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.Namespace, Name: "stowage-policy"}}, `{"data":{"policy.yaml":%q}}`,
			fmt.Sprintf("{apiVersion: descheduler/v1alpha1, kind: DeschedulerPolicy, nodeSelector: %s=%s, strategies: {%s}}",
				karpv1.NodePoolLabelKey, s.name, strings.Join(strategies, ", ")))
	}
	set(ctx, strategies)
	DeferCleanup(func(ctx context.Context) { set(ctx, nil) })
}

// allowEvictions ends the pause that a budget of no nodes puts on rebalancing, and
// still lets no node go.
func (s *scene) allowEvictions(ctx context.Context) {
	GinkgoHelper()
	patch(ctx, &karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: s.name}}, `{"spec":{"disruption":{"budgets":[{"nodes":"0","reasons":["Drifted","Empty","Underutilized"]}]}}}`)
}

// allowZones sets the zones in which the pool may launch.
func (s *scene) allowZones(ctx context.Context, allowed ...string) {
	GinkgoHelper()
	pool := &karpv1.NodePool{}
	Expect(box.Client.Get(ctx, client.ObjectKey{Name: s.name}, pool)).To(Succeed())
	changed := pool.DeepCopy()
	changed.Spec.Template.Spec.Requirements = append(changed.Spec.Template.Spec.Requirements[:2],
		karpv1.Requirement{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: allowed})
	Expect(box.Client.Patch(ctx, changed, client.MergeFrom(pool))).To(Succeed())
}

// nodeInEachZone returns the names of three new nodes, in the order of zones.
func (s *scene) nodeInEachZone(ctx context.Context) []string {
	GinkgoHelper()
	for _, zone := range zones {
		s.deploy(ctx, "anchor-"+zone, 1, inZone(zone), func(t *corev1.PodTemplateSpec) {
			t.Spec.Tolerations = []corev1.Toleration{{Key: "example.com/outage", Operator: "Exists"}, {Key: stowage.ConditionTaintKey, Operator: "Exists"}}
		})
	}
	pods := lo.KeyBy(s.settle(ctx, len(zones)).Pods, func(pod sandbox.Pod) string { return pod.Zone })
	return lo.Map(zones, func(zone string, _ int) string { return pods[zone].Spec.NodeName })
}

// skewed runs the app "web" under a hard zone spread, with that many pods on each
// node. It binds them itself, as kube-scheduler would not, and a ReplicaSet adopts them.
func (s *scene) skewed(ctx context.Context, nodes []string, counts ...int) {
	GinkgoHelper()
	template := s.template("web", []podOption{softZoneSpread})
	template.Spec.TopologySpreadConstraints[0].WhenUnsatisfiable = corev1.DoNotSchedule
	for i, count := range counts {
		for range count {
			pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: s.name, GenerateName: "web-", Labels: template.Labels}, Spec: template.Spec}
			pod.Spec.NodeName = nodes[i]
			Expect(box.Client.Create(ctx, pod)).To(Succeed())
		}
	}
	Expect(box.Client.Create(ctx, &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.name, Name: "web"},
		Spec:       appsv1.ReplicaSetSpec{Replicas: new(int32(lo.Sum(counts))), Selector: peers(&template), Template: template},
	})).To(Succeed())
}

// messages returns what the controller's events of one reason say in the scene.
func (s *scene) messages(ctx context.Context, reason string) ([]string, error) {
	events, err := box.Events(ctx, s.name)
	return lo.FilterMap(events, func(e corev1.Event, _ int) (string, bool) { return e.Message, e.Reason == reason }), err
}

func inZone(zone string) podOption {
	return func(t *corev1.PodTemplateSpec) { t.Spec.NodeSelector[corev1.LabelTopologyZone] = zone }
}

// setTaint gives a node one taint, or none if key is empty.
func setTaint(ctx context.Context, node, key string) {
	GinkgoHelper()
	patch(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node}}, `{"spec":{"taints":[%s]}}`,
		lo.Ternary(key == "", "", fmt.Sprintf(`{"key":%q,"effect":"NoSchedule"}`, key)))
}

func zoneCounts(o *sandbox.Outcome, app string) []int {
	return lo.Map(zones, func(zone string, _ int) int {
		return lo.CountBy(o.Pods, func(pod sandbox.Pod) bool { return pod.Labels["app"] == app && pod.Zone == zone })
	})
}

func uidsOf(o *sandbox.Outcome, app string) []types.UID {
	return lo.FilterMap(o.Pods, func(pod sandbox.Pod, _ int) (types.UID, bool) { return pod.UID, pod.Labels["app"] == app })
}
