package provision_test

import (
	"context"
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	. "github.com/stowage-sh/stowage/pkg/internal/planner/plantest"
	"github.com/stowage-sh/stowage/pkg/internal/planner/provision"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// addClaim adds a claim that has yet to launch, and assigns pods to it.
func addClaim(cluster *model.Cluster, name, pool, instanceType, zone string, pods ...string) *karpv1.NodeClaim {
	claim := &karpv1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{karpv1.NodePoolLabelKey: pool, "pool": pool}}}
	claim.Spec.NodeClassRef.Name = Class
	Add(cluster, claim)
	if cluster.Assignments == nil {
		cluster.Assignments, cluster.PlannedOfferings = map[string]string{}, map[string]model.PlannedOffering{}
	}
	cluster.PlannedOfferings[name] = model.PlannedOffering{InstanceType: instanceType, Zone: zone, CapacityType: karpv1.CapacityTypeOnDemand}
	for _, pod := range pods {
		cluster.Assignments[pod] = name
	}
	return claim
}

var _ = Describe("nodes that exist or are on their way", func() {
	const startup = "example.com/starting"
	pool := Pool("general", func(pool *karpv1.NodePool) {
		pool.Spec.Template.Spec.StartupTaints = []corev1.Taint{{Key: startup, Effect: corev1.TaintEffectNoSchedule}}
	})
	tainted := func(key string) func(*corev1.Node) {
		return func(node *corev1.Node) {
			node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
		}
	}
	booting := func(node *corev1.Node) { delete(node.Labels, karpv1.InitializedLabelKey) }
	cordoned := func(node *corev1.Node) { node.Spec.Unschedulable = true }
	deleting := func(node *corev1.Node) { node.DeletionTimestamp = &metav1.Time{Time: Now} }

	DescribeTable("takes a pod",
		func(takes bool, edits ...func(*corev1.Node)) {
			result := planFor(pool, Node("node", pool, "m5.large", A, edits...), Pod("web"))
			Expect(result.Place).To(HaveLen(lo.Ternary(takes, 1, 0)))
			Expect(result.Launch).To(HaveLen(lo.Ternary(takes, 0, 1)))
		},
		Entry("when ready", true),
		Entry("while its startup taint is yet to go", true, booting, tainted(startup), tainted(corev1.TaintNodeNotReady)),
		Entry("but not if that taint has come back", false, tainted(startup)),
		Entry("nor if it boots with a foreign taint", false, booting, tainted("other")),
		Entry("when reserved", true, tainted(stowage.ReservedTaintKey)),
		Entry("under Stowage's cordon", true, cordoned, tainted(corev1.TaintNodeUnschedulable), func(node *corev1.Node) {
			node.Annotations = map[string]string{stowage.CordonedAnnotation: "true"}
		}),
		Entry("but not under a user's", false, cordoned),
		Entry("nor while it is being deleted", false, deleting),
	)

	It("keeps room for a DaemonSet pod that has yet to arrive, but only once", func() {
		objects := []any{pool, Node("node", pool, "m5.large", A), DaemonSet("agent", Size("800m", "1Mi")), Replicas("web", 2, Size("900m", "1Gi"))}
		Expect(planFor(objects).Place[0].Pods).To(HaveLen(1))
		Expect(planFor(objects, Pod("agent-x", Size("800m", "1Mi"), OwnedBy("DaemonSet", "agent"), On("node"))).Place[0].Pods).To(HaveLen(1))
	})

	It("sizes new nodes for what admission added to a DaemonSet's pods", func() {
		result := planFor(pool, Node("node", pool, "m5.large", A), DaemonSet("agent"),
			Pod("agent-x", Size("1", "128Mi"), OwnedBy("DaemonSet", "agent"), On("node")), Pod("web", Size("1500m", "1Gi")))
		Expect(types(result)).To(Equal([]string{"m5.xlarge"}))
	})

	It("counts on GPUs that the device plugin has yet to report", func() {
		gpus := Pool("gpu", OfTypes("g5.xlarge"))
		node := Node("node", gpus, "g5.xlarge", A, booting, func(node *corev1.Node) { delete(node.Status.Allocatable, GPU) })
		Expect(planFor(gpus, node, Pod("model", Size("1", "1Gi", GPU, "1"))).Launch).To(BeEmpty())
	})

	It("leaves gated, finished and DaemonSet pods alone", func() {
		result := planFor(pool, Pod("daemon", OwnedBy("DaemonSet", "agent")), Pod("leaving", Terminating),
			Pod("gated", func(pod *corev1.Pod) { pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "wait"}} }),
			Pod("done", func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodFailed }))
		Expect(result).To(Equal(plan.New()))
	})

	It("launches nothing more once a plan's claims exist", func() {
		cluster := Services(300, seeded(1))
		first := planOf(cluster)
		for _, launch := range first.Launch {
			addClaim(cluster, launch.Name, launch.NodePool, launch.InstanceType, launch.Zone, launch.Pods...)
		}
		second := planOf(cluster)
		Expect(second.Launch).To(BeEmpty())
		for _, launch := range first.Launch {
			Expect(second.Place).To(ContainElement(plan.Placement{Node: launch.Name, NodeClaim: launch.Name, Pods: launch.Pods}))
		}
	})

	It("finds a new place for the pods of a claim that is being deleted", func() {
		cluster := Cluster(pool, Pod("web"))
		addClaim(cluster, "failed", "general", "m5.large", A, "default/web").DeletionTimestamp = &metav1.Time{Time: Now}
		Expect(planOf(cluster).Launch).To(HaveLen(1))
	})

	It("gives an assigned place to a higher priority that has no other", func() {
		cluster := Cluster(Pool("general", Limits("nodes", "1")), Pod("batch", Size("1500m", "1Gi")), Pod("urgent", Size("1500m", "1Gi"), Priority(10)))
		addClaim(cluster, "only", "general", "m5.large", A, "default/batch")
		Expect(refused(planOf(cluster))).To(Equal([]string{"batch"}))
	})

	Describe("a node that is being deleted", func() {
		objects := []any{
			pool, Node("node", pool, "m5.large", A, deleting), Replicas("web", 1, On("node")), Replicas("ending", 1, On("node"), Terminating),
			Pod("db-0", OwnedBy("StatefulSet", "db"), On("node"), Terminating), Pod("bare", On("node")), Pod("agent", OwnedBy("DaemonSet", "agent"), On("node")),
		}

		It("gets room for the pods that will come back", func() {
			Expect(planFor(objects).Launch).To(ConsistOf(HaveField("Pods", []string{"default/db-0", "default/web-0"})))
		})

		It("is left alone if only pending pods are asked for", func() {
			Expect(provision.Plan(context.Background(), Cluster(objects), provision.Options{PendingOnly: true})).To(Equal(plan.New()))
		})
	})

	Describe("a pod that kube-scheduler has nominated", func() {
		nominated := Pod("urgent", Size("1500m", "1Gi"), func(pod *corev1.Pod) { pod.Status.NominatedNodeName = "node" })

		It("holds its room against others", func() {
			result := planFor(pool, Node("node", pool, "m5.large", A), nominated, Pod("other", Size("1600m", "1Gi")))
			Expect(result.Place).To(ConsistOf(HaveField("Pods", []string{"default/urgent"})))
			Expect(result.Launch).To(ConsistOf(HaveField("Pods", []string{"default/other"})))
		})

		It("gets no new node while its victims end", func() {
			result := planFor(pool, Node("node", pool, "m5.large", A), nominated, Pod("victim", Size("1", "1Gi"), On("node"), Terminating))
			Expect(result.Launch).To(BeEmpty())
			Expect(result.Unschedulable).To(ConsistOf(HaveField("Cause", plan.CausePreemption)))
		})
	})

	Describe("volumes", func() {
		It("takes any one of a volume's or a class's topologies", func() {
			result := planFor(Pool("bc", Allowing(Zone, B, C)), StorageClass(A, C), Claim("fresh"), Bound(Volume("old", Term(Zone, "In", A), Term(Zone, "In", B))),
				Pod("fresh", Mounting("fresh")), Pod("old", Mounting("old")))
			Expect(podsBy(result, "fresh", byZone)).To(Equal(map[string]int{C: 1}))
			Expect(podsBy(result, "old", byZone)).To(Equal(map[string]int{B: 1}))
		})

		It("does not let a volume narrow the zones that a spread counts", func() {
			member := func(name string, more ...PodOption) *corev1.Pod {
				return With(Pod(name, Labelled("app", "db"), Size("1200m", "1Gi"), Spread(Zone, MinDomains(3))), more...)
			}
			result := planFor(pool, Node("a", pool, "m5.large", A), Node("b", pool, "m5.xlarge", B), Node("c", pool, "m5.xlarge", C),
				member("db-0", On("a")), member("db-1", On("b")), member("db-2", On("c")), member("db-3", On("b")),
				Bound(Volume("data", Term(Zone, "In", A))), member("db-4", Mounting("data")))
			Expect(zones(result)).To(Equal([]string{A}))
		})

		It("keeps to a node's attach limit, and expects the same of its type", func() {
			one := Pool("one", OfTypes("m5.2xlarge"))
			cluster := Cluster(one, Node("node", one, "m5.2xlarge", A), AttachLimit("node", 3), StorageClass())
			for i := range 7 {
				name := fmt.Sprint("queue-", i)
				Add(cluster, Claim(name), Pod(name, Mounting(name)))
			}
			result := planOf(cluster)
			Expect(result.Place[0].Pods).To(HaveLen(3))
			Expect(result.Launch).To(HaveLen(2))
		})

		It("keeps pods that share a new EBS volume in one zone", func() {
			result := planFor(pool, StorageClass(), Claim("shared"), Replicas("web", 3, Mounting("shared"), Avoiding("web", Host)))
			Expect(podsBy(result, "web", byZone)).To(ConsistOf(3))
		})

		It("gives a ReadWriteOncePod claim to one pod", func() {
			result := planFor(pool, Bound(Volume("data"), corev1.ReadWriteOncePod), Replicas("db", 2, Mounting("data")))
			Expect(result.Unschedulable).To(ConsistOf(HaveField("Cause", plan.CauseVolume)))
		})
	})
})
