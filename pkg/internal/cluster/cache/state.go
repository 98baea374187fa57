// Package cache reads the cluster from informers. Every object that it returns
// is shared with the cache, and must be copied before it is changed.
package cache

import (
	"context"
	"slices"
	"sync"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	autoscalingv1beta1 "github.com/stowage-sh/stowage/apis/autoscaling/v1beta1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	karpv1alpha1 "github.com/stowage-sh/stowage/apis/karpenter/v1alpha1"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/cloud"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/nomination"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

// The names of the indexes. A flag index holds its members under its own name.
const (
	byNode       = "node"
	byProviderID = "providerID"
	byPool       = "pool"
	byClass      = "class"
	byOwner      = "owner"
	byPod        = "pod"
	flagWanting  = "wanting"
	flagUnbound  = "unbound"
	flagReserved = "reserved"
	flagPlanned  = "planned"
	flagDeleting = "deleting"
)

// Gates are the feature gates that decide what is read and acted on.
type Gates struct{ NodeOverlay, StaticCapacity, CapacityBuffer bool }

// State is the cached cluster. It is safe for concurrent use.
type State struct {
	Cloud *catalog.Cloud
	Kind  cloud.ClassKind

	Pods       Store[*corev1.Pod]
	Nodes      Store[*corev1.Node]
	Claims     Store[*karpv1.NodeClaim]
	Pools      Store[*karpv1.NodePool]
	Classes    Store[model.NodeClass]
	DaemonSets Store[*appsv1.DaemonSet]
	PVCs       Store[*corev1.PersistentVolumeClaim]
	// Overlays and Buffers are watched only if their gates are on.
	Overlays Store[*karpv1alpha1.NodeOverlay]
	Buffers  Store[*autoscalingv1beta1.CapacityBuffer]

	namespaces     Store[*corev1.Namespace]
	pdbs           Store[*policyv1.PodDisruptionBudget]
	pvs            Store[*corev1.PersistentVolume]
	storageClasses Store[*storagev1.StorageClass]
	csiNodes       Store[*storagev1.CSINode]
	csiDrivers     Store[*storagev1.CSIDriver]
	capacities     Store[*storagev1.CSIStorageCapacity]
	attachments    Store[*storagev1.VolumeAttachment]

	informers []toolscache.SharedIndexInformer
	live      client.Reader
	clock     clock.PassiveClock
	gates     Gates
	measured  measurements
	resolved  resolvedBuffers
	memo      model.Memo

	mu sync.Mutex
	// writes is nil until the first snapshot has compared the cache with the server.
	writes map[string]write
}

// New registers informers with a cache that has not started. live reads from the
// API server, where the cache may be behind.
func New(ctx context.Context, informers cache.Informers, live client.Reader, kind cloud.ClassKind, clk clock.PassiveClock, gates Gates) (*State, error) {
	s := &State{Cloud: kind.Cloud(), Kind: kind, live: live, clock: clk, gates: gates}
	s.measured.byClass = map[string]*classMeasurements{}
	b := &binder{informers: informers, state: s}
	s.Pods = bind(ctx, b, &corev1.Pod{}, indexes[*corev1.Pod]{
		byNode:      func(pod *corev1.Pod) []string { return nonEmpty(pod.Spec.NodeName) },
		byOwner:     func(pod *corev1.Pod) []string { return nonEmpty(string(kube.Owner(pod))) },
		flagWanting: func(pod *corev1.Pod) []string { return flag(flagWanting, kube.WantsNode(pod)) },
		flagUnbound: func(pod *corev1.Pod) []string { return flag(flagUnbound, kube.Pending(pod) && kube.Daemon(pod)) },
	})
	s.Nodes = bind(ctx, b, &corev1.Node{}, indexes[*corev1.Node]{
		byProviderID: func(node *corev1.Node) []string { return nonEmpty(node.Spec.ProviderID) },
		flagReserved: func(node *corev1.Node) []string {
			return flag(flagReserved, nomination.StageOf(node) != nomination.Open)
		},
		flagDeleting: func(node *corev1.Node) []string { return flag(flagDeleting, node.DeletionTimestamp != nil) },
	})
	s.Claims = bind(ctx, b, &karpv1.NodeClaim{}, indexes[*karpv1.NodeClaim]{
		byProviderID: func(claim *karpv1.NodeClaim) []string { return nonEmpty(claim.Status.ProviderID) },
		byPool:       func(claim *karpv1.NodeClaim) []string { return nonEmpty(kube.PoolName(claim)) },
		byClass: func(claim *karpv1.NodeClaim) []string {
			return flag(claim.Spec.NodeClassRef.Name, s.Cloud.Manages(claim.Spec.NodeClassRef))
		},
		byPod: func(claim *karpv1.NodeClaim) (pods []string) {
			for _, place := range annotations.Places(claim) {
				pods = append(pods, place.Pod)
			}
			return pods
		},
		flagPlanned:  func(claim *karpv1.NodeClaim) []string { return flag(flagPlanned, annotations.HasPods(claim)) },
		flagDeleting: func(claim *karpv1.NodeClaim) []string { return flag(flagDeleting, claim.DeletionTimestamp != nil) },
	})
	s.attachments = bind(ctx, b, &storagev1.VolumeAttachment{}, indexes[*storagev1.VolumeAttachment]{
		byNode: func(attachment *storagev1.VolumeAttachment) []string { return nonEmpty(attachment.Spec.NodeName) },
	})
	s.Pools = bind(ctx, b, &karpv1.NodePool{}, nil)
	s.Classes = bind(ctx, b, kind.NewClass(), nil)
	s.DaemonSets = bind(ctx, b, &appsv1.DaemonSet{}, nil)
	s.PVCs = bind(ctx, b, &corev1.PersistentVolumeClaim{}, nil)
	s.namespaces = bind(ctx, b, &corev1.Namespace{}, nil)
	s.pdbs = bind(ctx, b, &policyv1.PodDisruptionBudget{}, nil)
	s.pvs = bind(ctx, b, &corev1.PersistentVolume{}, nil)
	s.storageClasses = bind(ctx, b, &storagev1.StorageClass{}, nil)
	s.csiNodes = bind(ctx, b, &storagev1.CSINode{}, nil)
	s.csiDrivers = bind(ctx, b, &storagev1.CSIDriver{}, nil)
	s.capacities = bind(ctx, b, &storagev1.CSIStorageCapacity{}, nil)
	s.Overlays = gated(ctx, b, &karpv1alpha1.NodeOverlay{}, karpv1alpha1.GroupVersion.WithKind(karpv1alpha1.NodeOverlayKind), gates.NodeOverlay)
	s.Buffers = gated(ctx, b, &autoscalingv1beta1.CapacityBuffer{}, autoscalingv1beta1.GroupVersion.WithKind(autoscalingv1beta1.CapacityBufferKind), gates.CapacityBuffer)
	return s, b.err
}

// Synced reports whether every informer has had its first listing.
func (s *State) Synced() bool {
	for _, informer := range s.informers {
		if !informer.HasSynced() {
			return false
		}
	}
	return true
}

// PodsOn returns the pods that are bound to a node.
func (s *State) PodsOn(node string) []*corev1.Pod { return s.Pods.by(byNode, node) }

// PodsOf returns the pods of a controller.
func (s *State) PodsOf(owner types.UID) []*corev1.Pod { return s.Pods.by(byOwner, string(owner)) }

// DeletingClaims returns the claims that are being deleted.
func (s *State) DeletingClaims() []*karpv1.NodeClaim { return s.Claims.by(flagDeleting, flagDeleting) }

// UnschedulablePods returns the pods that want a new node.
func (s *State) UnschedulablePods() []*corev1.Pod { return s.Pods.by(flagWanting, flagWanting) }

// UnboundDaemonPods returns the DaemonSet pods that wait for their node.
func (s *State) UnboundDaemonPods() []*corev1.Pod { return s.Pods.by(flagUnbound, flagUnbound) }

// NodesOf returns the nodes with a claim's provider ID, of which there should be
// at most one.
func (s *State) NodesOf(claim *karpv1.NodeClaim) []*corev1.Node {
	return s.Nodes.by(byProviderID, claim.Status.ProviderID)
}

// ReservedNodes returns the nodes that bear a reservation's taint or cordon.
func (s *State) ReservedNodes() []*corev1.Node { return s.Nodes.by(flagReserved, flagReserved) }

// ClaimOf returns the claim with a node's provider ID, or nil.
func (s *State) ClaimOf(node *corev1.Node) *karpv1.NodeClaim {
	for _, claim := range s.Claims.by(byProviderID, node.Spec.ProviderID) {
		if s.Cloud.Manages(claim.Spec.NodeClassRef) {
			return claim
		}
	}
	return nil
}

// ManagedClaim returns the claim of that name, or nil if there is none or it is another provider's.
func (s *State) ManagedClaim(name string) *karpv1.NodeClaim {
	claim := s.Claims.Get(name)
	return lo.Ternary(claim != nil && s.Cloud.Manages(claim.Spec.NodeClassRef), claim, nil)
}

// ManagedPool is ManagedClaim for a pool.
func (s *State) ManagedPool(name string) *karpv1.NodePool {
	pool := s.Pools.Get(name)
	return lo.Ternary(pool != nil && s.Cloud.Manages(pool.Spec.Template.Spec.NodeClassRef), pool, nil)
}

// ManagedPools returns the pools that refer to a class of the provider's.
func (s *State) ManagedPools() []*karpv1.NodePool {
	return slices.DeleteFunc(s.Pools.List(), func(pool *karpv1.NodePool) bool { return !s.Cloud.Manages(pool.Spec.Template.Spec.NodeClassRef) })
}

// ClaimsOfPool returns the claims of a pool.
func (s *State) ClaimsOfPool(pool string) []*karpv1.NodeClaim { return s.Claims.by(byPool, pool) }

// ClaimsOfClass returns the claims that refer to a class.
func (s *State) ClaimsOfClass(class string) []*karpv1.NodeClaim { return s.Claims.by(byClass, class) }

// ClaimsWithPlaceFor returns the claims whose record names a pod.
func (s *State) ClaimsWithPlaceFor(pod *corev1.Pod) []*karpv1.NodeClaim {
	return s.Claims.by(byPod, kube.PodKey(pod))
}

// PlannedClaims returns the claims that have a record of planned pods.
func (s *State) PlannedClaims() []*karpv1.NodeClaim { return s.Claims.by(flagPlanned, flagPlanned) }

// AttachmentsOn returns the volume attachments of a node.
func (s *State) AttachmentsOn(node string) []*storagev1.VolumeAttachment {
	return s.attachments.by(byNode, node)
}

// Leaving reports whether the named node, or its claim, is being deleted.
func (s *State) Leaving(name string) bool {
	node := s.Nodes.Get(name)
	if node == nil {
		return false
	}
	claim := s.ClaimOf(node)
	return node.DeletionTimestamp != nil || claim != nil && claim.DeletionTimestamp != nil
}

// HasDemand reports whether a plan could have anything to decide.
func (s *State) HasDemand() bool {
	return len(s.UnschedulablePods())+len(s.Nodes.by(flagDeleting, flagDeleting))+len(s.Claims.by(flagDeleting, flagDeleting)) > 0 || !s.Buffers.Empty() ||
		s.gates.StaticCapacity && slices.ContainsFunc(s.Pools.List(), s.lacksNodes)
}

// lacksNodes reports whether a pool is static and may have fewer nodes than its replicas.
func (s *State) lacksNodes(pool *karpv1.NodePool) bool {
	return pool.Spec.Replicas != nil && *pool.Spec.Replicas > int64(lo.CountBy(s.ClaimsOfPool(pool.Name), func(claim *karpv1.NodeClaim) bool {
		return claim.DeletionTimestamp == nil && annotations.HeldFor(claim) == ""
	}))
}
