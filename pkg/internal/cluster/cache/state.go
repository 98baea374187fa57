// Package cache reads the cluster from informers. Every object that it returns
// is shared with the cache, and must be copied before it is changed.
package cache

import (
	"context"
	"reflect"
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
	"github.com/stowage-sh/stowage/pkg/internal/cluster/kinds"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/nomination"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

// Gates are the feature gates that decide what is read and acted on.
type Gates struct{ NodeOverlay, StaticCapacity, CapacityBuffer bool }

func (g Gates) on(kind string) bool {
	return kind == karpv1alpha1.NodeOverlayKind && g.NodeOverlay || kind == autoscalingv1beta1.CapacityBufferKind && g.CapacityBuffer
}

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
	PDBs       Store[*policyv1.PodDisruptionBudget]
	// Deployments and StatefulSets have no templates.
	Deployments  Store[*appsv1.Deployment]
	StatefulSets Store[*appsv1.StatefulSet]
	// Overlays and Buffers are watched only if their gates are on.
	Overlays Store[*karpv1alpha1.NodeOverlay]
	Buffers  Store[*autoscalingv1beta1.CapacityBuffer]

	// PodsOn returns the pods that are bound to a node.
	PodsOn func(node string) []*corev1.Pod
	// UnschedulablePods want a new node, and UnboundDaemonPods wait for their own.
	UnschedulablePods, UnboundDaemonPods func() []*corev1.Pod
	// SurgingPods have been taken out of their ReplicaSets.
	SurgingPods func() []*corev1.Pod
	// NominatedNodes bear a nomination's taint or cordon.
	NominatedNodes func() []*corev1.Node
	// ClaimsOfPool and ClaimsOfClass take a name. The latter leaves out other providers' claims.
	ClaimsOfPool, ClaimsOfClass func(name string) []*karpv1.NodeClaim
	// ClaimsWithPlaceFor returns the claims whose record names the pod "namespace/name".
	ClaimsWithPlaceFor func(pod string) []*karpv1.NodeClaim
	// PlannedClaims have a record of planned pods, and DeletingClaims are being deleted.
	PlannedClaims, DeletingClaims func() []*karpv1.NodeClaim
	// AttachmentsOn returns the volume attachments of a node.
	AttachmentsOn func(node string) []*storagev1.VolumeAttachment

	podsByOwner    func(uid string) []*corev1.Pod
	podsByWorkload func(workload string) []*corev1.Pod
	nodesByID      func(providerID string) []*corev1.Node
	claimsByID     func(providerID string) []*karpv1.NodeClaim
	deletingNodes  func() []*corev1.Node

	informers map[reflect.Type]toolscache.SharedIndexInformer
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
	s := &State{Cloud: kind.Cloud(), Kind: kind, informers: map[reflect.Type]toolscache.SharedIndexInformer{}, live: live, clock: clk, gates: gates}
	s.measured.byClass = map[string]*classMeasurements{}
	for _, input := range kinds.All {
		if err := s.watchKind(ctx, informers, input); err != nil {
			return nil, err
		}
	}
	if err := s.watch(ctx, informers, kind.NewClass()); err != nil {
		return nil, err
	}
	s.Pods, s.Nodes, s.Claims = storeOf(s, &corev1.Pod{}), storeOf(s, &corev1.Node{}), storeOf(s, &karpv1.NodeClaim{})
	s.Pools, s.Classes = storeOf(s, &karpv1.NodePool{}), storeOf(s, kind.NewClass())
	s.DaemonSets, s.PVCs = storeOf(s, &appsv1.DaemonSet{}), storeOf(s, &corev1.PersistentVolumeClaim{})
	s.PDBs, s.Deployments, s.StatefulSets = storeOf(s, &policyv1.PodDisruptionBudget{}), storeOf(s, &appsv1.Deployment{}), storeOf(s, &appsv1.StatefulSet{})
	s.Overlays, s.Buffers = storeOf(s, &karpv1alpha1.NodeOverlay{}), storeOf(s, &autoscalingv1beta1.CapacityBuffer{})

	s.PodsOn = s.Pods.by(func(pod *corev1.Pod) string { return pod.Spec.NodeName })
	s.podsByOwner = s.Pods.by(func(pod *corev1.Pod) string { return string(kube.Owner(pod)) })
	s.podsByWorkload = s.Pods.by(func(pod *corev1.Pod) string { return lo.Ternary(kube.OfNode(pod), "", kube.WorkloadOf(pod).String()) })
	s.SurgingPods = s.Pods.where(kube.Surging)
	s.UnschedulablePods = s.Pods.where(kube.WantsNode)
	s.UnboundDaemonPods = s.Pods.where(func(pod *corev1.Pod) bool { return kube.Pending(pod) && kube.Daemon(pod) })
	s.nodesByID = s.Nodes.by(func(node *corev1.Node) string { return node.Spec.ProviderID })
	s.NominatedNodes = s.Nodes.where(func(node *corev1.Node) bool { return nomination.StageOf(node) != nomination.Open })
	s.deletingNodes = s.Nodes.where(func(node *corev1.Node) bool { return node.DeletionTimestamp != nil })
	s.claimsByID = s.Claims.by(func(claim *karpv1.NodeClaim) string { return claim.Status.ProviderID })
	s.ClaimsOfPool = s.Claims.by(func(claim *karpv1.NodeClaim) string { return kube.PoolName(claim) })
	s.ClaimsOfClass = s.Claims.by(func(claim *karpv1.NodeClaim) string {
		return lo.Ternary(s.Manages(claim), claim.Spec.NodeClassRef.Name, "")
	})
	s.ClaimsWithPlaceFor = s.Claims.index(func(claim *karpv1.NodeClaim) []string {
		return lo.Map(annotations.Places(claim), func(place annotations.Place, _ int) string { return place.Pod })
	})
	s.PlannedClaims = s.Claims.where(annotations.HasPods)
	s.DeletingClaims = s.Claims.where(func(claim *karpv1.NodeClaim) bool { return claim.DeletionTimestamp != nil })
	s.AttachmentsOn = storeOf(s, &storagev1.VolumeAttachment{}).by(func(a *storagev1.VolumeAttachment) string { return a.Spec.NodeName })
	return s, nil
}

// Synced reports whether every informer has had its first listing.
func (s *State) Synced() bool {
	return lo.EveryBy(lo.Values(s.informers), toolscache.SharedIndexInformer.HasSynced)
}

// Manages reports whether a claim, which may be nil, is the provider's.
func (s *State) Manages(claim *karpv1.NodeClaim) bool {
	return claim != nil && s.Cloud.Manages(claim.Spec.NodeClassRef)
}

// PodsOf returns the pods of a controller.
func (s *State) PodsOf(owner types.UID) []*corev1.Pod { return s.podsByOwner(string(owner)) }

// PodsOfWorkload returns the pods of a workload's every revision, unless it is a DaemonSet.
func (s *State) PodsOfWorkload(workload kube.WorkloadRef) []*corev1.Pod {
	return s.podsByWorkload(workload.String())
}

// NodesOf returns the nodes with a claim's provider ID, of which there should be
// at most one.
func (s *State) NodesOf(claim *karpv1.NodeClaim) []*corev1.Node {
	return s.nodesByID(claim.Status.ProviderID)
}

// ClaimOf returns the claim with a node's provider ID, or nil.
func (s *State) ClaimOf(node *corev1.Node) *karpv1.NodeClaim {
	return lo.FindOrElse(s.claimsByID(node.Spec.ProviderID), nil, s.Manages)
}

// ManagedClaim returns the claim of that name, or nil if there is none or it is another provider's.
func (s *State) ManagedClaim(name string) *karpv1.NodeClaim {
	claim := s.Claims.Get(name)
	return lo.Ternary(s.Manages(claim), claim, nil)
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
	return len(s.UnschedulablePods())+len(s.deletingNodes())+len(s.DeletingClaims()) > 0 || !s.Buffers.Empty() ||
		s.gates.StaticCapacity && slices.ContainsFunc(s.Pools.List(), s.lacksNodes)
}

// lacksNodes reports whether a pool is static and may have fewer nodes than its replicas.
func (s *State) lacksNodes(pool *karpv1.NodePool) bool {
	return pool.Spec.Replicas != nil && *pool.Spec.Replicas > int64(lo.CountBy(s.ClaimsOfPool(pool.Name), func(claim *karpv1.NodeClaim) bool {
		return claim.DeletionTimestamp == nil && annotations.HeldFor(claim) == ""
	}))
}
