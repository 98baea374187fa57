package cache

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"
	"sigs.k8s.io/controller-runtime/pkg/log"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/kinds"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
	"github.com/stowage-sh/stowage/pkg/internal/model/validation"
)

// Catalog says what a class can launch, and where.
type Catalog interface {
	InstanceTypes(ctx context.Context, class model.NodeClass) ([]*catalog.InstanceType, error)
	Subnets(class model.NodeClass) []catalog.Subnet
}

// Snapshot returns the cluster for planning. It shows every claim that any
// leader has recorded a plan on, however stale the cache is.
func (s *State) Snapshot(ctx context.Context, types Catalog) (*model.Cluster, error) {
	// This may wait for the API server, during which the rest would age.
	buffers := s.resolveBuffers(ctx)
	// Claims come first, so that no node is older than what its claim says of it.
	claims, err := s.currentClaims(ctx)
	if err != nil {
		return nil, err
	}
	cluster := &model.Cluster{
		Cloud:         s.Cloud,
		Now:           s.clock.Now(),
		NodeClaims:    slices.DeleteFunc(claims, func(c *karpv1.NodeClaim) bool { return !s.Manages(c) }),
		NodePools:     s.ManagedPools(),
		InstanceTypes: map[string][]*catalog.InstanceType{},
		Subnets:       map[string][]catalog.Subnet{},
		UnusablePools: map[string]string{},
		Buffers:       buffers,
		Memo:          &s.memo,
	}
	for _, kind := range kinds.All {
		if informer := s.informers[reflect.TypeOf(kind.New())]; informer != nil && kind.Is(kinds.Mirrored) {
			kind.Add(cluster, informer.GetStore().List()...)
		}
	}
	for _, node := range s.Nodes.List() {
		cluster.Nodes = append(cluster.Nodes, withoutLapsedTaints(node))
	}
	// This follows the nodes, so that each initialised node among them is measured.
	s.measureClaims(cluster.NodeClaims)
	s.addInstanceTypes(ctx, cluster, types)

	// Without its class's types, the planner cannot know a claim that is yet to
	// launch, and would give its pods a second node.
	opaque := map[string]bool{}
	for _, claim := range cluster.NodeClaims {
		if claim.Status.ProviderID == "" && len(cluster.InstanceTypes[claim.Spec.NodeClassRef.Name]) == 0 {
			opaque[claim.Name] = true
		}
	}
	cluster.ReadActiveMoves(s.Pods.Get, s.UnschedulablePods(), s.Leaving)
	s.addPods(cluster, opaque)
	return cluster, nil
}

// addPods fills in Pods and Finished, once Assignments is known. It leaves out the
// pods that have a place on an opaque claim.
func (s *State) addPods(cluster *model.Cluster, opaque map[string]bool) {
	// The listing comes last, so that a pod that binds meanwhile is not seen waiting without its place.
	cluster.Pods = slices.DeleteFunc(s.Pods.List(), func(pod *corev1.Pod) bool {
		if pod.Spec.NodeName != "" {
			if kube.Finished(pod) {
				cluster.Finished = append(cluster.Finished, pod)
			}
			return kube.Finished(pod)
		}
		if claim, assigned := cluster.Assignments[kube.PodKey(pod)]; assigned {
			return opaque[claim]
		}
		return kube.Rejection(pod) == nil && !s.awaitsVolume(pod)
	})
}

// awaitsVolume reports whether kube-scheduler has chosen a node for an unbound pod, and waits
// for a volume there. A plan finds that node in the pod's claim, and keeps the room.
func (s *State) awaitsVolume(pod *corev1.Pod) bool {
	return slices.ContainsFunc(model.ClaimsOf(pod), func(key string) bool {
		claim := s.PVCs.Get(key)
		return claim != nil && claim.Spec.VolumeName == "" && claim.Annotations[volumehelper.AnnSelectedNode] != ""
	})
}

// addInstanceTypes fills in InstanceTypes, Subnets and UnusablePools. It judges pools by
// their spec and class, because their own conditions may lag.
func (s *State) addInstanceTypes(ctx context.Context, cluster *model.Cluster, source Catalog) {
	faults := map[string]string{}
	for _, class := range s.Classes.List() {
		name := class.GetName()
		if faults[name] = model.ClassFault(class); faults[name] != "" {
			continue
		}
		types, err := source.InstanceTypes(ctx, class)
		if err != nil {
			log.FromContext(ctx).Error(err, "listing instance types", s.Cloud.Class.Kind, name)
			faults[name] = "has instance types that cannot be listed at present; see the controller's log"
			continue
		}
		cluster.InstanceTypes[name], cluster.Subnets[name] = s.AsMeasured(class, types), source.Subnets(class)
	}
	for _, pool := range cluster.NodePools {
		class := pool.Spec.Template.Spec.NodeClassRef.Name
		_, usable := cluster.InstanceTypes[class]
		switch err := validation.NodePool(s.Cloud, pool); {
		case pool.DeletionTimestamp != nil:
			cluster.UnusablePools[pool.Name] = "is being deleted"
		case err != nil:
			cluster.UnusablePools[pool.Name] = "is invalid: " + err.Error()
		case pool.Spec.Replicas != nil && !s.gates.StaticCapacity:
			cluster.UnusablePools[pool.Name] = "is static, and the feature gate StaticCapacity is off"
		case !usable:
			cluster.UnusablePools[pool.Name] = fmt.Sprintf("refers to %s %q, which %s", s.Cloud.Class.Kind, class, cmp.Or(faults[class], "does not exist"))
		}
	}
}

// withoutLapsedTaints hides the taints that mirror a cordon or unreadiness that
// is over. The node controller is about to remove them, and a plan that believed
// them would replace the node.
func withoutLapsedTaints(node *corev1.Node) *corev1.Node {
	lapsed := func(taint corev1.Taint) bool {
		switch taint.Key {
		case corev1.TaintNodeUnschedulable:
			return !node.Spec.Unschedulable
		case corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable:
			return kube.Ready(node)
		}
		return false
	}
	if !slices.ContainsFunc(node.Spec.Taints, lapsed) {
		return node
	}
	shallow := *node
	shallow.Spec.Taints = slices.DeleteFunc(slices.Clone(node.Spec.Taints), lapsed)
	return &shallow
}
