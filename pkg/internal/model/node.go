package model

import (
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/kube/resources"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

// Node is a node as it will be once it has booted: without the taints that only
// mark its start, and without Stowage's reservation.
type Node struct {
	// Name is the Node's, or the NodeClaim's until a Node has registered.
	Name string
	// Object and Claim are nil where there is none.
	Object *corev1.Node
	Claim  *karpv1.NodeClaim
	// Pool is nil for a node that no known pool owns.
	Pool   *Pool
	Labels map[string]string
	Taints []corev1.Taint
	// Domains holds the node's domain for each Key, by ID.
	Domains     []Domain
	Capacity    corev1.ResourceList
	Allocatable resources.Vector
	// Free is allocatable less requests. It is negative where overcommitted.
	Free resources.Vector
	Pods []*Pod
	// Starved holds the DaemonSet pods that the node had no room for at first.
	Starved []Starved
	// Booting is set until the node is initialised.
	Booting bool
	// Deleting is set once the Node or its claim is being deleted.
	Deleting bool
	// Leaving is set while a move in flight empties the node.
	Leaving bool
	// Reservation is set if the node is yet to be launched into one.
	Reservation *CapacityReservation
	// Bill is what limits charge for, beside Capacity. It is fixed once the node is added.
	Bill Bill

	// lease is nil if the free addresses of the node's subnet are not known.
	lease    *lease
	verdicts *verdicts
	// sharedVolumes counts the node's pods that use each volume.
	sharedVolumes map[SharedVolume]int32
}

// verdicts remembers what each predicate says of a node. Nodes with the same
// labels and taints may share it.
type verdicts struct {
	name   string
	labels map[string]string
	byID   []verdict
}

func (v *verdicts) subject() *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: v.name, Labels: v.labels}}
}

type verdict uint8

const (
	unknown verdict = iota
	accepted
	refused
)

// Mounts reports whether a pod on the node already uses volume.
func (n *Node) Mounts(volume SharedVolume) bool { return n.sharedVolumes[volume] > 0 }

// Zone returns the node's zone, or "" if it has none.
func (n *Node) Zone() string { return n.Labels[corev1.LabelTopologyZone] }

// Price returns what the node's pool lists for its offering, or 0.
func (n *Node) Price() float64 {
	if n.Pool == nil {
		return 0
	}
	return lo.FromPtr(n.offeringOf(n.Pool.Type(n.Labels[corev1.LabelInstanceTypeStable]))).Price
}

// offeringOf returns the offering of kind that is in the node's zone and has its
// capacity type. kind and the result may be nil.
func (n *Node) offeringOf(kind *catalog.InstanceType) *catalog.Offering {
	if kind == nil {
		return nil
	}
	for i := range kind.Offerings {
		if o := &kind.Offerings[i]; o.Zone == n.Zone() && o.CapacityType == n.Labels[karpv1.CapacityTypeLabelKey] {
			return o
		}
	}
	return nil
}

// Settled reports whether the node is ready, and kube-scheduler is free to use it.
func (n *Node) Settled() bool {
	return !n.Booting && n.Ready() && !annotations.OwnCordon(n.Object) &&
		!slices.ContainsFunc(n.Object.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == stowage.ReservedTaintKey })
}

// Starting reports whether the node is on its way to being initialised. One that has been
// closed before that is not going to be.
func (n *Node) Starting() bool { return n.Booting && !kube.HasTaint(n.Taints, kube.ClosedTaint) }

// Ready reports whether the node is Ready. One without conditions is taken to be.
func (n *Node) Ready() bool {
	return n.Object != nil && (len(n.Object.Status.Conditions) == 0 || kube.Ready(n.Object))
}

// IsNew reports whether a plan added the node.
func (n *Node) IsNew() bool { return n.Object == nil && n.Claim == nil }

// order is the order in which nodes were made.
func (n *Node) order() int { return int(n.Domains[nodeKey]) }

// count adds or removes one pod of class.
func (n *Node) count(class *PodClass, delta int32) {
	if delta > 0 {
		n.Free.Sub(class.Requests)
	} else {
		n.Free.Add(class.Requests)
	}
	if n.lease != nil && !class.HostNetwork {
		n.lease.pods += int(delta)
		n.lease.update()
	}
	for _, counter := range class.Counters {
		if counter.Sees(n) {
			addCount(counter.counts, n.Domains[counter.Key.ID], delta)
			counter.Total += delta
		}
	}
	for _, volume := range class.SharedVolumes {
		if n.sharedVolumes == nil {
			n.sharedVolumes = map[SharedVolume]int32{}
		}
		before := n.sharedVolumes[volume]
		n.sharedVolumes[volume] += delta
		if before == 0 || before+delta == 0 {
			n.Free[volume.Resource] -= int64(delta)
		}
	}
}

// NewNode returns a node with no room that is not part of the cluster. It keeps
// labels and taints.
func (s *Snapshot) NewNode(name string, labels map[string]string, taints []corev1.Taint) *Node {
	node := &Node{Name: name, Labels: labels, Taints: taints, Domains: make([]Domain, len(s.Keys))}
	node.verdicts = &verdicts{name: name, labels: labels, byID: make([]verdict, s.predicates)}
	node.Domains[nodeKey] = s.Keys[nodeKey].fresh()
	for _, key := range s.Keys[ZoneKey:] {
		node.Domains[key.ID] = NoDomain
		if value, ok := labels[key.Label]; ok {
			node.Domains[key.ID] = key.domain(value)
		}
	}
	return node
}

// NewNodeLike returns an empty node that is not part of the cluster, with the
// labels and taints of model but a host of its own.
func (s *Snapshot) NewNodeLike(model *Node, capacity corev1.ResourceList, allocatable resources.Vector) *Node {
	node := &Node{
		Pool: model.Pool, Labels: model.Labels, Taints: model.Taints, Domains: slices.Clone(model.Domains),
		Capacity: capacity, Allocatable: allocatable, Free: slices.Clone(allocatable), Booting: true, verdicts: model.verdicts,
	}
	for _, key := range s.Keys {
		if key.PerNode {
			node.Domains[key.ID] = key.fresh()
		}
	}
	return node
}

// DaemonSetsOn returns the DaemonSets that want a pod on node.
func (s *Snapshot) DaemonSetsOn(node *Node) []*Pod {
	var wanted []*Pod
	for _, set := range s.DaemonSets {
		if filter := set.Class.Filter; filter.Tolerations.Accepts(node) && filter.Affinity.Accepts(node) {
			wanted = append(wanted, set)
		}
	}
	return wanted
}

// BindDaemon puts a new pod of one of the snapshot's DaemonSets on node.
func (s *Snapshot) BindDaemon(set *Pod, node *Node) {
	pod := *set
	s.Bind(&pod, node)
}
