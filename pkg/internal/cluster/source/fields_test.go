package source_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/annotations/poolbackoff"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/cache"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/kinds"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	pt "github.com/stowage-sh/stowage/pkg/internal/planner/plantest"
	"github.com/stowage-sh/stowage/pkg/plan"
	"github.com/stowage-sh/stowage/pkg/simulator"
)

// generated is a cluster in the making.
type generated struct {
	*rand.Rand
	objects []any
}

func (g *generated) add(objects ...any) { g.objects = append(g.objects, objects...) }

func (g *generated) zone() string { return []string{pt.A, pt.B, pt.C}[g.IntN(3)] }

func (g *generated) size() pt.PodOption {
	return pt.Size(fmt.Sprint(100+g.IntN(400), "m"), fmt.Sprint(128+g.IntN(512), "Mi"))
}

// pods adds a few pending replicas that keep to the pool of their name.
func (g *generated) pods(name string, options ...pt.PodOption) {
	for _, pod := range pt.Replicas(name, 2+g.IntN(3), g.size(), pt.Selecting("pool", name)) {
		g.add(pt.With(pod, options...))
	}
}

func (g *generated) node(pool *karpv1.NodePool) *corev1.Node {
	node := pt.Node(fmt.Sprint(pool.Name, "-", len(g.objects)), pool, "m5.large", g.zone())
	g.add(node)
	return node
}

func mounting(source func(*corev1.Pod) corev1.VolumeSource) pt.PodOption {
	return func(pod *corev1.Pod) {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "disk", VolumeSource: source(pod)})
	}
}

// features each add objects, around a pool of their own, whose plan depends on fields
// that a pod's size and a node's room do not cover.
var features = map[string]func(g *generated, pool *karpv1.NodePool){
	"ebs": func(g *generated, pool *karpv1.NodePool) {
		g.pods(pool.Name, mounting(func(*corev1.Pod) corev1.VolumeSource {
			return corev1.VolumeSource{AWSElasticBlockStore: &corev1.AWSElasticBlockStoreVolumeSource{VolumeID: fmt.Sprint("vol-", g.IntN(4))}}
		}))
	},
	"iscsi": func(g *generated, pool *karpv1.NodePool) {
		g.pods(pool.Name, mounting(func(*corev1.Pod) corev1.VolumeSource {
			return corev1.VolumeSource{ISCSI: &corev1.ISCSIVolumeSource{IQN: fmt.Sprint("iqn.", g.IntN(2)), ReadOnly: g.IntN(2) == 0}}
		}))
	},
	"rbd": func(g *generated, pool *karpv1.NodePool) {
		g.pods(pool.Name, mounting(func(*corev1.Pod) corev1.VolumeSource {
			either := func() string { return fmt.Sprint(g.IntN(4) / 3) }
			return corev1.VolumeSource{RBD: &corev1.RBDVolumeSource{CephMonitors: []string{either()}, RBDPool: either(), RBDImage: either(), ReadOnly: g.IntN(2) == 0}}
		}))
	},
	"workloads": func(g *generated, pool *karpv1.NodePool) {
		deployment := pt.Deployment(pool.Name, 1)
		deployment.Spec.Selector, deployment.Spec.Template.Labels = pt.App(pool.Name), map[string]string{"app": pool.Name}
		deployment.Spec.Template.Spec.Containers = pt.Pod("template").Spec.Containers
		deployment.Spec.Strategy.Type = lo.Ternary(g.IntN(2) == 0, appsv1.RecreateDeploymentStrategyType, "")
		g.node(pool)
		pod := pt.Pod(pool.Name+"-lone", pt.OfDeployment(pool.Name), pt.On(g.node(pool).Name))
		pod.Annotations = map[string]string{"cluster-autoscaler.kubernetes.io/safe-to-evict": []string{"", "true", "false"}[g.IntN(3)]}
		g.add(deployment, pod, pt.Pod(pool.Name+"-kept", pt.On(g.node(pool).Name)))
	},
	"backoff": func(g *generated, pool *karpv1.NodePool) {
		pool.Generation, pool.Status.NodeClassObservedGeneration = 1+g.Int64N(5), 1+g.Int64N(5)
		poolbackoff.Record{Failures: 3, Waits: 1, Last: pt.Now, Until: pt.Now.Add(time.Minute), Cause: "did not join"}.Store(pool)
		g.pods(pool.Name)
	},
	"in-tree": func(g *generated, pool *karpv1.NodePool) {
		node := g.node(pool)
		csiNode := pt.AttachLimit(node.Name, 5)
		csiNode.Annotations = map[string]string{corev1.MigratedPluginsAnnotationKey: "kubernetes.io/aws-ebs"}
		volume := pt.Volume("in-tree")
		volume.Labels = map[string]string{pt.Zone: g.zone()}
		volume.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{
			pt.Term(pt.Zone, corev1.NodeSelectorOpIn, volume.Labels[pt.Zone]),
		}}}
		volume.Spec.PersistentVolumeSource = corev1.PersistentVolumeSource{AWSElasticBlockStore: &corev1.AWSElasticBlockStoreVolumeSource{VolumeID: "vol-1"}}
		g.add(append(pt.Bound(volume, corev1.ReadWriteOnce), csiNode)...)
		g.pods(pool.Name, pt.Mounting(volume.Name))
	},
	"foreign-disk": func(g *generated, pool *karpv1.NodePool) {
		full := pt.AttachLimit(g.node(pool).Name, 0)
		full.Spec.Drivers[0].Name = "pxd.portworx.com"
		volume := pt.Volume("portworx")
		volume.Spec.PersistentVolumeSource = corev1.PersistentVolumeSource{PortworxVolume: &corev1.PortworxVolumeSource{VolumeID: "1"}}
		g.add(append(pt.Bound(volume, corev1.ReadWriteOnce), full)...)
		g.pods(pool.Name, pt.Mounting(volume.Name))
	},
	"new-claim": func(g *generated, pool *karpv1.NodePool) {
		g.add(pt.StorageClass(g.zone()), pt.Claim("new"), &storagev1.CSIDriver{ObjectMeta: metav1.ObjectMeta{Name: pt.EBS}})
		g.pods(pool.Name, pt.Mounting("new"))
	},
	"relabelled": func(g *generated, pool *karpv1.NodePool) {
		g.pods(pool.Name, pt.Avoiding(pool.Name, pt.Host, func(term *corev1.PodAffinityTerm) { term.MatchLabelKeys = []string{"added"} }), func(pod *corev1.Pod) {
			pod.ResourceVersion, pod.Labels = "7", lo.Assign(pod.Labels, map[string]string{"added": pod.Name})
		})
	},
	"spread": func(g *generated, pool *karpv1.NodePool) {
		g.add(pt.DaemonSet("agent", g.size(), pt.Selecting("pool", pool.Name)))
		g.pods(pool.Name, pt.Spread(pt.Zone), pt.HostPort(80, corev1.ProtocolTCP, ""))
	},
	"held": func(g *generated, pool *karpv1.NodePool) {
		g.add(pt.PDB("held", "guarded", g.Int32N(2)),
			pt.Pod("guarded", pt.On(g.node(pool).Name), pt.OwnedBy("ReplicaSet", "guarded")),
			pt.Pod("pinned", pt.On(g.node(pool).Name), pt.OwnedBy("ReplicaSet", "pinned"), func(pod *corev1.Pod) {
				pod.Annotations = map[string]string{karpv1.DoNotDisruptAnnotationKey: "true"}
			}))
		g.node(pool)
	},
	"resizing": func(g *generated, pool *karpv1.NodePool) {
		g.add(pt.Pod("shrinking", pt.On(g.node(pool).Name), func(pod *corev1.Pod) {
			before := pt.Resources("cpu", "1800m", "memory", "128Mi")
			pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "main", AllocatedResources: before, Resources: &corev1.ResourceRequirements{Requests: before}}}
		}))
		g.pods(pool.Name)
	},
}

func generate(seed uint64, names ...string) []any {
	g := &generated{Rand: rand.New(rand.NewPCG(seed, 0))}
	for _, name := range names {
		pool := pt.Pool(name)
		pool.Spec.Template.Spec.NodeClassRef = karpv1.NodeClassReference{Group: "karpenter.k8s.aws", Kind: "EC2NodeClass", Name: "default"}
		g.add(pool)
		features[name](g, pool)
	}
	return g.objects
}

func asManifests(objects []any) string {
	for _, object := range objects {
		kind, _ := lo.Find(kinds.All, func(kind kinds.Kind) bool { return reflect.TypeOf(kind.New()) == reflect.TypeOf(object) })
		object.(kube.Object).GetObjectKind().SetGroupVersionKind(kind.GroupVersionKind)
	}
	return string(lo.Must(json.Marshal(objects))) + `{"apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass", "metadata": {"name": "default"}}`
}

func planOf(ctx context.Context, text string) plan.Plan {
	GinkgoHelper()
	options := from(text)
	result, err := simulator.Plan(ctx, simulator.Options{Paths: options.Paths, Stdin: options.Stdin, Now: pt.Now, Region: "us-west-2", Disrupt: true})
	Expect(err).NotTo(HaveOccurred())
	result.SolveSeconds = 0
	return result.Plan
}

var _ = Describe("a generated cluster has one plan, whole, stripped and saved,", func() {
	check := func(ctx context.Context, seed uint64, names ...string) {
		GinkgoHelper()
		text := asManifests(generate(seed, names...))
		whole := planOf(ctx, text)
		Expect(len(whole.Launch) + len(whole.Place) + len(whole.Unschedulable) + len(whole.Blocked)).NotTo(BeZero())
		stripped := lo.Map(generate(seed, names...), func(object any, _ int) any {
			// A manifest needs the template, which planning does not read.
			if deployment, ok := object.(*appsv1.Deployment); ok {
				defer func(spec appsv1.DeploymentSpec) {
					deployment.Spec.Selector, deployment.Spec.Template = spec.Selector, spec.Template
				}(deployment.Spec)
			}
			return lo.Must(cache.Strip(object))
		})
		Expect(planOf(ctx, asManifests(stripped))).To(BeComparableTo(whole), "stripped, with the seed %d", seed)
		Expect(planOf(ctx, save(ctx, from(text)))).To(BeComparableTo(whole), "saved, with the seed %d", seed)
	}
	names := slices.Sorted(maps.Keys(features))
	for _, name := range names {
		It("with the feature "+name, func(ctx SpecContext) {
			for seed := range uint64(6) {
				check(ctx, seed, name)
			}
		})
	}
	It("with every feature, on this run's seed", func(ctx SpecContext) { check(ctx, uint64(GinkgoRandomSeed()), names...) })
})
