package fidelity_test

import (
	"fmt"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/kube/requirements"
	. "github.com/stowage-sh/stowage/pkg/internal/planner/plantest"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// plannedScene has pools, a few small nodes, and workloads that need more.
func plannedScene(d dice) scene {
	g := &generator{dice: d}
	general := Pool("general", OfTypes("c5.large", "c5.xlarge", "m5.large", "m5.xlarge", "m5.2xlarge", "r5.large"))
	if d.percent(40) {
		Allowing(rack, "1", "2")(general)
	}
	g.objects = scene{general}
	if d.percent(50) {
		g.objects = append(g.objects, Pool("dedicated", Tainted("dedicated", corev1.TaintEffectNoSchedule), Weight(10), Allowing(Zone, A, one(d, B, C))))
	}
	agent := DaemonSet("agent", Size("150m", "200Mi"), Tolerating(""), storable, one(d, Labelled("tier", "node"), HostPort(80, "TCP", "")))
	g.objects = append(g.objects, agent)

	names := lo.Times(d.between(3, 6), func(i int) string { return fmt.Sprint("app-", i) })
	for i := range d.IntN(4) {
		node := Node(fmt.Sprint("node-", i), nil, "m5.large", one(d, zones...))
		requirements.AddAliases(node.Labels)
		if d.percent(15) {
			cordon(node)
		}
		tenant := Pod("tenant-"+node.Name, Labelled("app", one(d, names...)), Size("1", "1Gi"), storable)
		tenant.Spec.NodeName = node.Name
		g.sometimes(tenant, feature{20, Terminating}, feature{25, Avoiding(one(d, names...), d.key())})
		g.objects = append(g.objects, node, daemonPod(agent, node.Name), tenant)
	}
	for _, name := range names {
		g.addWorkload(name, names)
	}
	return g.objects
}

func (g *generator) addWorkload(name string, names []string) {
	other := one(g.dice, names...)
	spread := func(key string) PodOption {
		return Spread(key, func(c *corev1.TopologySpreadConstraint) {
			c.MaxSkew = one[int32](g.dice, 1, 1, 2)
			if g.percent(25) {
				HonorTaints(c)
			}
			if g.percent(15) {
				c.NodeAffinityPolicy = new(corev1.NodeInclusionPolicyIgnore)
			}
			if g.percent(20) {
				c.MinDomains = new(int32(g.between(2, 3)))
			}
		})
	}
	everywhere := func(term *corev1.PodAffinityTerm) { term.NamespaceSelector = &metav1.LabelSelector{} }
	template := g.sometimes(Pod(name, Namespace(one(g.dice, "default", "default", "blue")), OwnedBy("ReplicaSet", name), storable,
		Size(one(g.dice, "250m", "500m", "900m", "1500m"), one(g.dice, "256Mi", "1Gi", "3Gi"))),
		feature{15, g.initContainers}, feature{10, overhead}, feature{10, HostPort(8080, "TCP", "")}, feature{30, Tolerating("dedicated")},
		feature{15, Requiring(Term(Zone, "NotIn", one(g.dice, zones...)))}, feature{10, Selecting(corev1.LabelInstanceTypeStable, "m5.xlarge")},
		feature{40, spread(Zone)}, feature{20, spread(Host)}, feature{5, spread(rack)}, feature{10, Spread(Zone, Soft)},
		feature{20, Avoiding(name, one(g.dice, Host, Host, Zone))}, feature{15, Avoiding(other, g.key(), everywhere)},
		feature{15, Near(other, one(g.dice, Zone, Zone, Host), everywhere)})
	stateful := g.percent(15)
	for i := range g.between(1, 7) {
		pod := template.DeepCopy()
		pod.Name = fmt.Sprintf("%s-%d", name, i)
		if stateful {
			volume := Volume(pod.Name, Term(ebsZone, "In", one(g.dice, zones...)))
			volume.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
			mounted := Bound(volume, corev1.ReadWriteOnce)[0].(client.Object)
			mounted.SetNamespace(pod.Namespace)
			Mounting(pod.Name)(pod)
			g.objects = append(g.objects, volume, mounted)
		}
		g.objects = append(g.objects, pod)
	}
}

// storable adds what the API server requires and planning does not.
func storable(pod *corev1.Pod) {
	pod.Spec.Containers[0].Image = image
	for i := range pod.OwnerReferences {
		owner := &pod.OwnerReferences[i]
		owner.APIVersion, owner.UID = "apps/v1", types.UID(owner.Name)
	}
}

func daemonPod(set *appsv1.DaemonSet, node string) *corev1.Pod {
	template := set.Spec.Template.DeepCopy()
	pod := With(&corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}, OwnedBy("DaemonSet", set.Name), storable)
	pod.Namespace, pod.Name, pod.Spec.NodeName = set.Namespace, set.Name+"-"+node, node
	return pod
}

func launchedNode(launch plan.Launch, pools []*karpv1.NodePool) *corev1.Node {
	pool, _ := lo.Find(pools, func(pool *karpv1.NodePool) bool { return pool.Name == launch.NodePool })
	node := Node(launch.Name, pool, launch.InstanceType, launch.Zone)
	node.Labels = lo.Assign(node.Labels, launch.Labels, map[string]string{karpv1.CapacityTypeLabelKey: launch.CapacityType})
	requirements.AddAliases(node.Labels)
	return node
}
