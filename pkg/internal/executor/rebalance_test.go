package executor

import (
	"context"
	"errors"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	clocktesting "k8s.io/utils/clock/testing"
	ctrlcache "sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/classes"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
	"github.com/stowage-sh/stowage/pkg/internal/cluster"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/cache"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/write"
	"github.com/stowage-sh/stowage/pkg/internal/descheduler"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/disrupt"
	"github.com/stowage-sh/stowage/pkg/internal/planner/plantest"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/events"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/metrics"
	"github.com/stowage-sh/stowage/pkg/plan"
)

func valueOf(counter prometheus.Counter) float64 {
	var metric dto.Metric
	lo.Must0(counter.Write(&metric))
	return metric.GetCounter().GetValue()
}

// The API server has no scheduler or controllers, so each spec plays their parts. An
// evicted pod stays, as terminating.
var _ = Describe("Rebalancing", Label("server"), Ordered, ContinueOnFailure, func() {
	const spread = descheduler.TopologySpread
	var (
		ctx       = context.Background()
		apiClient client.Client
		core      *corev1client.CoreV1Client
		cached    *cache.State
		clk       *clocktesting.FakeClock
		e         *Executor
		r         *rebalancer
		pdbs      []*policyv1.PodDisruptionBudget
	)

	BeforeAll(func() {
		log.SetLogger(GinkgoLogr)
		SetDefaultEventuallyTimeout(30 * time.Second)
		server := &envtest.Environment{
			CRDDirectoryPaths: []string{"../../../charts/stowage/crds"}, CRDInstallOptions: envtest.CRDInstallOptions{MaxTime: time.Minute},
			UseExistingCluster: new(false), ControlPlaneStartTimeout: 2 * time.Minute, ControlPlaneStopTimeout: time.Minute,
		}
		server.ControlPlane.GetAPIServer().Configure().Set("advertise-address", "127.0.0.1").Set("endpoint-reconciler-type", "none")
		config := lo.Must(server.Start())
		DeferCleanup(server.Stop)
		kinds := runtime.NewScheme()
		Expect(errors.Join(scheme.AddToScheme(kinds), karpv1.AddToScheme(kinds), awsv1.AddToScheme(kinds))).To(Succeed())
		apiClient, core = lo.Must(client.New(config, client.Options{Scheme: kinds})), corev1client.NewForConfigOrDie(config)
		informers := lo.Must(ctrlcache.New(config, ctrlcache.Options{Scheme: kinds}))
		clk = clocktesting.NewFakeClock(time.Now())
		cached = lo.Must(cache.New(ctx, informers, apiClient, classes.Kind{}, clk, cache.Gates{}))
		running, stop := context.WithCancel(context.Background())
		DeferCleanup(stop)
		go func() { _ = informers.Start(running) }()
		Eventually(cached.Synced).Should(BeTrue())
	})

	// caughtUp waits until the cache shows what the API server has.
	caughtUp := func() {
		GinkgoHelper()
		var pods corev1.PodList
		var nodes corev1.NodeList
		var claims karpv1.NodeClaimList
		Expect(errors.Join(apiClient.List(ctx, &pods), apiClient.List(ctx, &nodes), apiClient.List(ctx, &claims))).To(Succeed())
		Eventually(func() []string { return versions(cached.Pods.List(), cached.Nodes.List(), cached.Claims.List()) }).
			Should(ConsistOf(versions(lo.ToSlicePtr(pods.Items), lo.ToSlicePtr(nodes.Items), lo.ToSlicePtr(claims.Items))))
	}
	pod := func(name, kind, owner, node string) *corev1.Pod {
		GinkgoHelper()
		p := plantest.Pod(name, plantest.On(node), plantest.Labelled("app", owner))
		p.Spec.Containers[0].Image, p.Spec.TerminationGracePeriodSeconds = "app", new(int64(600))
		p.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: kind, Name: owner, UID: types.UID(owner), Controller: new(true)}}
		Expect(apiClient.Create(ctx, p)).To(Succeed())
		p.Status.Phase, p.Status.Conditions = corev1.PodRunning, []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		Expect(apiClient.Status().Update(ctx, p)).To(Succeed())
		return p
	}
	replica := func(name, owner, node string) *corev1.Pod { return pod(name, "ReplicaSet", owner, node) }
	move := func(p *corev1.Pod, to string, avoid ...string) plan.Eviction {
		return plan.Eviction{Pod: kube.PodKey(p), Reason: string(spread), Profile: "main", From: p.Spec.NodeName, To: to, Avoid: avoid}
	}
	view := func() *model.Cluster {
		caughtUp()
		pool := plantest.Pool("general")
		pool.UID, pool.Spec.Template.Spec.NodeClassRef.Group, pool.Spec.Template.Spec.NodeClassRef.Kind = "general", "karpenter.k8s.aws", "EC2NodeClass"
		return &model.Cluster{Cloud: nodeclass.Cloud,
			Now: clk.Now(), Pods: cached.Pods.List(), Nodes: cached.Nodes.List(), NodeClaims: cached.Claims.List(), NodePools: []*karpv1.NodePool{pool}, PDBs: pdbs,
		}
	}
	carryOut := func(cluster *model.Cluster, decided plan.Plan) {
		GinkgoHelper()
		Expect(e.Disrupt(ctx, &Round{Cluster: cluster, Plan: &decided, Policy: &descheduler.Policy{}})).Error().NotTo(HaveOccurred())
		if at := e.Status().EvictAt; !at.IsZero() {
			clk.SetTime(at)
			Expect(e.waves.await(ctx)).To(Succeed())
		}
		caughtUp()
	}
	round := func(evictions ...plan.Eviction) { GinkgoHelper(); carryOut(view(), plan.Plan{Evict: evictions}) }
	steerAfter := func(wait time.Duration) {
		GinkgoHelper()
		clk.Step(wait)
		caughtUp()
		Expect(r.steer(ctx)).Error().NotTo(HaveOccurred())
		caughtUp()
	}
	evicted := func() []string {
		return lo.FilterMap(cached.Pods.List(), func(p *corev1.Pod, _ int) (string, bool) { return p.Name, p.DeletionTimestamp != nil })
	}
	closed := func() []string {
		return lo.FilterMap(cached.Nodes.List(), func(n *corev1.Node, _ int) (string, bool) {
			return n.Name, kube.HasTaint(n.Spec.Taints, rebalancingTaint)
		})
	}
	newLeader := func() {
		access := cluster.Access{
			Client: write.NewClient(apiClient, clk), Live: apiClient, Evict: write.Evicter(core.RESTClient()), State: cached, Events: events.NewRecorder(apiClient, clk), Clock: clk,
		}
		e = New(Env{Access: access, Evictor: NewEvictor(access, false)}, disrupt.Options{})
		r = e.rebalancer
	}

	BeforeEach(func() {
		inDefault := client.InNamespace("default")
		Expect(errors.Join(apiClient.DeleteAllOf(ctx, &policyv1.PodDisruptionBudget{}, inDefault), apiClient.DeleteAllOf(ctx, &corev1.Node{}),
			apiClient.DeleteAllOf(ctx, &corev1.Pod{}, inDefault, client.GracePeriodSeconds(0)))).To(Succeed())
		for _, name := range []string{"a", "b", "c"} {
			Expect(apiClient.Create(ctx, plantest.Node(name, nil, "m5.large", plantest.A))).To(Succeed())
		}
		pdbs = nil
		clk.SetTime(time.Now()) // The API server dates claims by the wall clock.
		metrics.PodsEvicted.Reset()
		metrics.RebalanceBackOffs.Reset()
		newLeader()
	})

	It("keeps a node closed until the successor has bound, and then rests nothing", func() {
		web, peer := replica("web", "web", "a"), replica("peer", "web", "a")
		round(move(web, "b", "a"))
		steerAfter(0)
		Expect(evicted()).To(ConsistOf("web"))
		Expect(closed()).To(ConsistOf("a"))
		Expect(r.backingOff(peer, spread)).To(BeTrue())

		successor := replica("successor", "web", "b")
		steerAfter(0)
		Expect(closed()).To(BeEmpty())
		Expect(r.steering() || r.backingOff(peer, spread) || r.backingOff(successor, spread)).To(BeFalse())
	})

	It("backs off for twice as long each time that a successor goes astray", func() {
		peer, other := replica("peer", "web", "a"), replica("other", "api", "a")
		for _, rest := range []time.Duration{30 * time.Second, time.Minute} {
			round(move(replica("web-"+rest.String(), "web", "a"), "b"))
			replica("successor-"+rest.String(), "web", "a")
			steerAfter(0)
			clk.Step(rest - time.Second)
			Expect(r.backingOff(peer, spread)).To(BeTrue())
			Expect(r.backingOff(peer, descheduler.NodeTaints) || r.backingOff(other, spread)).To(BeFalse())
			clk.Step(time.Second)
			Expect(r.backingOff(peer, spread)).To(BeFalse())
		}
		Expect(valueOf(metrics.RebalanceBackOffs.WithLabelValues(string(spread)))).To(Equal(2.0))
	})

	It("rests a pod that is the result of two moves in a row", func() {
		round(move(replica("first", "web", "a"), "b"))
		second := replica("second", "web", "b")
		steerAfter(0)
		round(move(second, "c"))
		third := replica("third", "web", "c")
		steerAfter(0)
		Expect(r.backingOff(third, descheduler.NodeTaints)).To(BeTrue())
		clk.Step(30 * time.Second)
		Expect(r.backingOff(third, descheduler.NodeTaints)).To(BeFalse())
	})

	It("opens the nodes if a successor is slow to come, but still waits for it and judges it", func() {
		peer := pod("db-1", "StatefulSet", "db", "a")
		round(move(pod("db-0", "StatefulSet", "db", "a"), "b", "a"))
		steerAfter(longestSteer)
		Expect(closed()).To(BeEmpty())
		Expect(r.steering() || r.backingOff(peer, descheduler.NodeTaints)).To(BeFalse())
		Expect(r.backingOff(peer, spread)).To(BeTrue())

		pod("db-0-again", "StatefulSet", "db", "a")
		steerAfter(5 * time.Minute)
		Expect(valueOf(metrics.RebalanceBackOffs.WithLabelValues(string(spread)))).To(Equal(1.0))
	})

	DescribeTable("gives up on a successor that never comes", func(kind string, wait time.Duration) {
		peer := pod("peer", kind, "web", "a")
		round(move(pod("web", kind, "web", "a"), "b", "a"))
		steerAfter(wait)
		Expect(closed()).To(BeEmpty())
		Expect(r.backingOff(peer, spread)).To(BeFalse())
	}, Entry("of a ReplicaSet", "ReplicaSet", 15*time.Second), Entry("of a StatefulSet", "StatefulSet", 15*time.Minute))

	It("rests a pod whose eviction is refused, evicts the others, and counts both", func() {
		guarded, free := replica("guarded", "guarded", "a"), replica("free", "free", "a")
		budget := plantest.PDB("guarded", "guarded", 0)
		Expect(apiClient.Create(ctx, budget)).To(Succeed())
		round(move(guarded, "b", "c"), move(free, "b"))
		steerAfter(0)
		Expect(evicted()).To(ConsistOf("free"))
		Expect(closed()).To(BeEmpty())
		Expect(r.backingOff(guarded, descheduler.PodLifeTime)).To(BeTrue())
		clk.Step(30 * time.Second)
		Expect(r.backingOff(guarded, spread)).To(BeFalse())

		family, _ := lo.Find(lo.Must(ctrlmetrics.Registry.Gather()), func(f *dto.MetricFamily) bool { return f.GetName() == "descheduler_pods_evicted_total" })
		Expect(family.GetMetric()).To(HaveEach(HaveField("GetCounter().GetValue()", 1.0)))
		series := func(result string) map[string]string {
			return map[string]string{"result": result, "strategy": string(spread), "profile": "main", "namespace": "default", "node": "a"}
		}
		Expect(lo.Map(family.GetMetric(), func(m *dto.Metric, _ int) map[string]string {
			return lo.SliceToMap(m.GetLabel(), func(l *dto.LabelPair) (string, string) { return l.GetName(), l.GetValue() })
		})).To(ConsistOf(series("success"), series("error")))
	})

	It("takes what a PodDisruptionBudget has left, and keeps each owner's order", func() {
		pdbs = append(pdbs, plantest.PDB("web", "web", 1))
		round(move(replica("web-0", "web", "a"), "b"), move(replica("web-1", "web", "a"), "b"),
			move(replica("api-0", "api", "a"), "booting"), move(replica("api-1", "api", "a"), "b"), move(replica("free", "free", "a"), "c"))
		Expect(evicted()).To(ConsistOf("web-0", "free"))
	})

	It("closes no node that a successor is meant for, and sends none to a closed one", func() {
		first, closing, seeking := replica("first", "first", "a"), replica("closing", "closing", "a"), replica("seeking", "seeking", "a")
		round(move(first, "b", "c"), move(closing, "a", "b"), move(seeking, "c"))
		Expect(evicted()).To(ConsistOf("first"))
		round(move(closing, "a", "b"), move(seeking, "c"))
		Expect(evicted()).To(ConsistOf("first"))

		replica("successor", "first", "b")
		steerAfter(0)
		round(move(closing, "a", "b"), move(seeking, "c"))
		Expect(evicted()).To(ConsistOf("first", "closing", "seeking"))
	})

	It("evicts no pod whose case has changed since the snapshot", func() {
		protected, replaced, sheltered := replica("protected", "protected", "a"), replica("replaced", "replaced", "a"), replica("sheltered", "sheltered", "c")
		evictions := []plan.Eviction{
			move(protected, "b"), move(replaced, "b"), move(sheltered, "b"), move(replica("barred", "barred", "a"), "c"), move(replica("due", "due", "a"), "b"),
		}
		before := view()
		node := cached.Nodes.Get("c").DeepCopy()
		protected.Annotations = map[string]string{karpv1.DoNotDisruptAnnotationKey: "true"}
		node.Annotations, node.Spec.Unschedulable = protected.Annotations, true
		Expect(errors.Join(apiClient.Update(ctx, protected), apiClient.Update(ctx, node), apiClient.Delete(ctx, replaced, client.GracePeriodSeconds(0)))).To(Succeed())
		replica("replaced", "replaced", "a")
		caughtUp()
		carryOut(before, plan.Plan{Evict: evictions})
		Expect(evicted()).To(ConsistOf("due"))
	})

	It("removes a taint that an earlier leader left", func() {
		round(move(replica("web", "web", "a"), "b", "a", "c"))
		Expect(closed()).To(ConsistOf("a", "c"))
		newLeader()
		round()
		Expect(r.steering()).To(BeTrue())
		steerAfter(0)
		Expect(closed()).To(BeEmpty())
		Expect(r.steering()).To(BeFalse())
	})

	It("launches no second node while the first stands unused, then deletes that and backs off", func() {
		web := replica("web", "web", "a")
		wanting := plan.Plan{Evict: []plan.Eviction{move(web, "general-1")}, Launch: []plan.Launch{{
			Name: "general-1", NodePool: "general", Offering: plan.Offering{InstanceType: "m5.large", Zone: plantest.A, CapacityType: karpv1.CapacityTypeOnDemand},
		}}}
		carryOut(view(), wanting)
		clk.Step(idlePatience - time.Second)
		carryOut(view(), wanting)
		Expect(cached.Claims.List()).To(ConsistOf(HaveField("DeletionTimestamp", BeNil())))
		Expect(r.claims).To(HaveLen(1))

		clk.Step(time.Second)
		round()
		Expect(cached.Claims.List()).To(ConsistOf(HaveField("DeletionTimestamp", Not(BeNil()))))
		Expect(r.claims).To(BeEmpty())
		Expect(r.backingOff(web, spread)).To(BeTrue())
		Expect(evicted()).To(BeEmpty())
	})
})

func versions(pods []*corev1.Pod, nodes []*corev1.Node, claims []*karpv1.NodeClaim) []string {
	return slices.Concat(lo.Map(pods, versionOf), lo.Map(nodes, versionOf), lo.Map(claims, versionOf))
}

func versionOf[T client.Object](object T, _ int) string { return object.GetResourceVersion() }
