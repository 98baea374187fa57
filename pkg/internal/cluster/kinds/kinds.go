// Package kinds is the table of the kinds of object that planning reads. Manifests,
// the live reader, snapshots and the controller's cache all go by it.
//
// A new kind needs a field in model.Cluster, a row here, and its fields in
// source/fields.yaml. The chart's ClusterRole must let the controller watch it.
package kinds

import (
	"path"
	"reflect"
	"slices"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	autoscalingv1beta1 "github.com/stowage-sh/stowage/apis/autoscaling/v1beta1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	karpv1alpha1 "github.com/stowage-sh/stowage/apis/karpenter/v1alpha1"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/model"
)

// Trait is a set of facts about a kind.
type Trait int

const (
	// Namespaced objects are in the namespace "default" unless they name another.
	Namespaced Trait = 1 << iota
	// Custom kinds are served only where their CRD is installed.
	Custom
	// Gated kinds have a feature gate of their name, and a cluster need not serve them.
	Gated
	// Unlisted kinds are not listed in a live cluster, where the pods that they make exist.
	Unlisted
	// Mirrored kinds go from the controller's cache into model.Cluster as they are.
	Mirrored
)

// Kind is a row of the table.
type Kind struct {
	// GroupVersionKind has the version of the Go type.
	schema.GroupVersionKind
	// Versions are all that are read, the newest first.
	Versions []string
	Resource string
	Traits   Trait
	New      func() kube.Object
	// Add appends objects to the kind's field of a cluster. It is nil for a kind that
	// has no field, and only shapes other objects.
	Add func(cluster *model.Cluster, objects ...any)
}

// Is reports whether the kind has a trait.
func (k Kind) Is(trait Trait) bool { return k.Traits&trait != 0 }

// TypeMeta returns the type of the kind's objects in one of its Versions.
func (k Kind) TypeMeta(version string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: path.Join(k.Group, version), Kind: k.Kind}
}

var core, apps, storage = corev1.SchemeGroupVersion, appsv1.SchemeGroupVersion, storagev1.SchemeGroupVersion

// All lacks only the provider's node class. Pods come before what they refer to, so
// that a reader that lists in this order sees none without its new node or claim.
var All = []Kind{
	field(karpv1.GroupVersion, "nodepools", Custom, func(c *model.Cluster) *[]*karpv1.NodePool { return &c.NodePools }, "v1beta1"),
	field(core, "pods", Namespaced, func(c *model.Cluster) *[]*corev1.Pod { return &c.Pods }),
	field(karpv1.GroupVersion, "nodeclaims", Custom, func(c *model.Cluster) *[]*karpv1.NodeClaim { return &c.NodeClaims }, "v1beta1"),
	field(core, "nodes", 0, func(c *model.Cluster) *[]*corev1.Node { return &c.Nodes }),

	field(core, "namespaces", Mirrored, func(c *model.Cluster) *[]*corev1.Namespace { return &c.Namespaces }),
	field(core, "persistentvolumeclaims", Namespaced|Mirrored, func(c *model.Cluster) *[]*corev1.PersistentVolumeClaim { return &c.PVCs }),
	field(core, "persistentvolumes", Mirrored, func(c *model.Cluster) *[]*corev1.PersistentVolume { return &c.PVs }),
	field(apps, "daemonsets", Namespaced|Mirrored, func(c *model.Cluster) *[]*appsv1.DaemonSet { return &c.DaemonSets }),
	field(apps, "deployments", Namespaced|Mirrored, func(c *model.Cluster) *[]*appsv1.Deployment { return &c.Deployments }),
	field(apps, "statefulsets", Namespaced|Mirrored, func(c *model.Cluster) *[]*appsv1.StatefulSet { return &c.StatefulSets }),
	field(policyv1.SchemeGroupVersion, "poddisruptionbudgets", Namespaced|Mirrored, func(c *model.Cluster) *[]*policyv1.PodDisruptionBudget { return &c.PDBs }),
	field(storage, "storageclasses", Mirrored, func(c *model.Cluster) *[]*storagev1.StorageClass { return &c.StorageClasses }),
	field(storage, "csinodes", Mirrored, func(c *model.Cluster) *[]*storagev1.CSINode { return &c.CSINodes }),
	field(storage, "csidrivers", Mirrored, func(c *model.Cluster) *[]*storagev1.CSIDriver { return &c.CSIDrivers }),
	field(storage, "csistoragecapacities", Namespaced|Mirrored, func(c *model.Cluster) *[]*storagev1.CSIStorageCapacity { return &c.StorageCapacities }),
	field(storage, "volumeattachments", Mirrored, func(c *model.Cluster) *[]*storagev1.VolumeAttachment { return &c.VolumeAttachments }),
	field(karpv1alpha1.GroupVersion, "nodeoverlays", Custom|Gated|Mirrored, func(c *model.Cluster) *[]*karpv1alpha1.NodeOverlay { return &c.Overlays }),

	Of[autoscalingv1beta1.CapacityBuffer](autoscalingv1beta1.GroupVersion, "capacitybuffers", Namespaced|Custom|Gated, "v1alpha1"),
	Of[corev1.LimitRange](core, "limitranges", Namespaced),
	Of[schedulingv1.PriorityClass](schedulingv1.SchemeGroupVersion, "priorityclasses", 0),
	Of[nodev1.RuntimeClass](nodev1.SchemeGroupVersion, "runtimeclasses", 0),

	Of[corev1.PodTemplate](core, "podtemplates", Namespaced|Unlisted),
	Of[appsv1.ReplicaSet](apps, "replicasets", Namespaced|Unlisted),
	Of[batchv1.Job](batchv1.SchemeGroupVersion, "jobs", Namespaced|Unlisted),
}

// Named returns the row of a kind that is in All.
func Named(name string) Kind {
	return All[slices.IndexFunc(All, func(kind Kind) bool { return kind.Kind == name })]
}

// Holding returns the row of an object's kind.
func Holding(object any) (Kind, bool) {
	return lo.Find(All, func(kind Kind) bool { return reflect.TypeOf(kind.New()) == reflect.TypeOf(object) })
}

type pointer[T any] interface {
	*T
	kube.Object
}

// Of returns the row of a kind that has no field in model.Cluster, and is named as its Go type is.
func Of[T any, P pointer[T]](version schema.GroupVersion, resource string, traits Trait, older ...string) Kind {
	return Kind{
		GroupVersionKind: version.WithKind(reflect.TypeFor[T]().Name()), Versions: append([]string{version.Version}, older...),
		Resource: resource, Traits: traits, New: func() kube.Object { return P(new(T)) },
	}
}

func field[T any, P pointer[T]](version schema.GroupVersion, resource string, traits Trait, in func(*model.Cluster) *[]P, older ...string) Kind {
	kind := Of[T, P](version, resource, traits, older...)
	kind.Add = func(cluster *model.Cluster, objects ...any) {
		list := in(cluster)
		*list = slices.Grow(*list, len(objects))
		for _, object := range objects {
			*list = append(*list, object.(P))
		}
	}
	return kind
}
