package plantest

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	karpv1alpha1 "github.com/stowage-sh/stowage/apis/karpenter/v1alpha1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/model/buffer"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

// Now is the time in every cluster.
var Now = time.Date(2026, time.January, 15, 12, 0, 0, 0, time.UTC)

// Class is the name of the one node class.
const Class = "default"

// Types returns the built-in catalog of us-west-2 in zones A, B and C. It is
// shared, and must not be changed.
var Types = sync.OnceValue(func() []*catalog.InstanceType {
	types := lo.Must(nodeclass.FromFacts(nil, lo.Must(nodeclass.BuiltIn("us-west-2")), nodeclass.DefaultOptions()))
	return EditOfferings(types, func(_ string, offering *catalog.Offering) bool { return offering.Zone <= C })
})

// EditOfferings returns a copy of types with the offerings that edit keeps.
func EditOfferings(types []*catalog.InstanceType, edit func(instanceType string, offering *catalog.Offering) (keep bool)) []*catalog.InstanceType {
	return lo.Map(types, func(kind *catalog.InstanceType, _ int) *catalog.InstanceType {
		edited := *kind
		edited.Offerings = nil
		for _, offering := range kind.Offerings {
			if edit(kind.Name, &offering) {
				edited.Offerings = append(edited.Offerings, offering)
			}
		}
		return &edited
	})
}

// Type returns one of Types.
func Type(name string) *catalog.InstanceType {
	return lo.Must(lo.Find(Types(), func(kind *catalog.InstanceType) bool { return kind.Name == name }))
}

// PoolOption changes a pool.
type PoolOption func(*karpv1.NodePool)

// Pool returns an on-demand pool of m5.large to m5.4xlarge, whose nodes have the
// label pool=name.
func Pool(name string, options ...PoolOption) *karpv1.NodePool {
	pool := &karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: name}}
	pool.Spec.Template.Labels = map[string]string{"pool": name}
	pool.Spec.Template.Spec.NodeClassRef.Name = Class
	defaults := []PoolOption{OfTypes("m5.large", "m5.xlarge", "m5.2xlarge", "m5.4xlarge"), Allowing(karpv1.CapacityTypeLabelKey, karpv1.CapacityTypeOnDemand)}
	for _, option := range append(defaults, options...) {
		option(pool)
	}
	return pool
}

// Require replaces the pool's requirements on the key.
func Require(requirement karpv1.Requirement) PoolOption {
	return func(pool *karpv1.NodePool) {
		all := &pool.Spec.Template.Spec.Requirements
		*all = append(slices.DeleteFunc(*all, func(r karpv1.Requirement) bool { return r.Key == requirement.Key }), requirement)
	}
}

// Allowing limits a label to values.
func Allowing(key string, values ...string) PoolOption {
	return Require(karpv1.Requirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values})
}

// OfTypes limits the instance types, or lifts the limit if there are none.
func OfTypes(names ...string) PoolOption {
	if len(names) == 0 {
		return Require(karpv1.Requirement{Key: corev1.LabelInstanceTypeStable, Operator: corev1.NodeSelectorOpExists})
	}
	return Allowing(corev1.LabelInstanceTypeStable, names...)
}

// Weight sets the pool's weight.
func Weight(weight int32) PoolOption {
	return func(pool *karpv1.NodePool) { pool.Spec.Weight = &weight }
}

// Limits sets the pool's limits, as in Resources.
func Limits(pairs ...string) PoolOption {
	return func(pool *karpv1.NodePool) { pool.Spec.Limits = Resources(pairs...) }
}

// Tainted adds a taint.
func Tainted(key string, effect corev1.TaintEffect) PoolOption {
	return func(pool *karpv1.NodePool) {
		pool.Spec.Template.Spec.Taints = append(pool.Spec.Template.Spec.Taints, corev1.Taint{Key: key, Effect: effect})
	}
}

// Node returns a ready on-demand node. It belongs to pool unless that is nil.
func Node(name string, pool *karpv1.NodePool, instanceType, zone string, edits ...func(*corev1.Node)) *corev1.Node {
	kind := Type(instanceType)
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: lo.Assign(kind.Labels, map[string]string{
			Host: name, Zone: zone, karpv1.CapacityTypeLabelKey: karpv1.CapacityTypeOnDemand,
		})},
		Spec: corev1.NodeSpec{ProviderID: "aws:///" + zone + "/" + name},
		Status: corev1.NodeStatus{
			Capacity: maps.Clone(kind.Capacity), Allocatable: maps.Clone(kind.Allocatable),
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}
	if pool != nil {
		node.Labels = lo.Assign(node.Labels, pool.Spec.Template.Labels, map[string]string{
			karpv1.NodePoolLabelKey: pool.Name, karpv1.RegisteredLabelKey: "true", karpv1.InitializedLabelKey: "true",
		})
		node.Spec.Taints = slices.Clone(pool.Spec.Template.Spec.Taints)
	}
	for _, edit := range edits {
		edit(node)
	}
	return node
}

// Cluster gathers objects, and slices of them, with Types as the catalog.
func Cluster(objects ...any) *model.Cluster {
	cluster := &model.Cluster{Now: Now, Cloud: nodeclass.Cloud, InstanceTypes: map[string][]*catalog.InstanceType{Class: Types()}}
	Add(cluster, objects...)
	return cluster
}

// Add adds objects, and slices of them, to cluster.
func Add(c *model.Cluster, objects ...any) {
	for _, object := range objects {
		switch o := object.(type) {
		case []any:
			Add(c, o...)
		case []*corev1.Pod:
			c.Pods = append(c.Pods, o...)
		case *corev1.Pod:
			c.Pods = append(c.Pods, o)
		case *appsv1.DaemonSet:
			c.DaemonSets = append(c.DaemonSets, o)
		case *appsv1.Deployment:
			c.Deployments = append(c.Deployments, o)
		case *corev1.Namespace:
			c.Namespaces = append(c.Namespaces, o)
		case *policyv1.PodDisruptionBudget:
			c.PDBs = append(c.PDBs, o)
		case *corev1.Node:
			c.Nodes = append(c.Nodes, o)
		case *karpv1.NodeClaim:
			c.NodeClaims = append(c.NodeClaims, o)
		case *karpv1.NodePool:
			c.NodePools = append(c.NodePools, o)
		case *karpv1alpha1.NodeOverlay:
			c.Overlays = append(c.Overlays, o)
		case buffer.Buffer:
			c.Buffers = append(c.Buffers, o)
		case *corev1.PersistentVolumeClaim:
			c.PVCs = append(c.PVCs, o)
		case *corev1.PersistentVolume:
			c.PVs = append(c.PVs, o)
		case *storagev1.StorageClass:
			c.StorageClasses = append(c.StorageClasses, o)
		case *storagev1.CSINode:
			c.CSINodes = append(c.CSINodes, o)
		case *storagev1.CSIDriver:
			c.CSIDrivers = append(c.CSIDrivers, o)
		case *storagev1.CSIStorageCapacity:
			c.StorageCapacities = append(c.StorageCapacities, o)
		case *storagev1.VolumeAttachment:
			c.VolumeAttachments = append(c.VolumeAttachments, o)
		default:
			panic(fmt.Sprintf("a cluster holds no %T", object))
		}
	}
}
