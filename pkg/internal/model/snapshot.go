// Package model is the view of a cluster that planning works on. Pods that
// are equal for scheduling share a PodClass, and the counts that topology rules
// read are kept up to date as pods are bound and nodes added. Every change can
// be reverted. A Snapshot is not safe for concurrent use.
package model

import (
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/kube/resources"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
	"github.com/stowage-sh/stowage/pkg/internal/model/overlay"
)

// Snapshot is an indexed Cluster. Its slices have an order that does not depend
// on the Cluster's.
type Snapshot struct {
	Now    time.Time
	Cloud  *catalog.Cloud
	Schema resources.Schema
	Memo   *Memo
	// Pods holds the unfinished pods that are bound or wait to be, by name.
	Pods    []*Pod
	Classes []*PodClass
	// DaemonSets holds the pod that each DaemonSet would create, with no Object.
	DaemonSets []*Pod
	// Nodes holds the nodes that exist or are on their way, then those added.
	Nodes []*Node
	// Existing holds the nodes that there were at first.
	Existing []*Node
	// Pools holds the heaviest first.
	Pools []*Pool
	// Buffers holds those with the largest pods first.
	Buffers []*Buffer
	// OverlayFaults holds, by name, the NodeOverlays that are not applied.
	OverlayFaults map[string]overlay.Fault
	// Keys holds the topology keys in use, by ID.
	Keys []*Key
	// LabelsInUse holds each node label that some pod's placement depends on.
	LabelsInUse map[string]bool

	scopes     []*Scope
	predicates int
	// attachLimits holds the lowest limits that nodes of an instance type report.
	attachLimits map[attachSlots]int64
	reservations map[string]*CapacityReservation
	journal      []change
}

// Pod is a pod and its place in the simulation.
type Pod struct {
	// Name is "namespace/name".
	Name string
	// Object is nil for a DaemonSet pod that is yet to be created.
	Object *corev1.Pod
	Class  *PodClass
	// PodGroup is shared by pods with the same owner, labels and spec. It is nil where Object is.
	PodGroup *PodGroup
	// Node is nil while the pod has no place.
	Node *Node
	// Owner names the pod's controller within its namespace, or is empty.
	Owner string
	// Daemon is set for pods that belong to their node: DaemonSet and static pods.
	Daemon bool
}

// Recreated reports whether a successor that does not exist yet will need a node
// once the pod is gone. Only a StatefulSet waits for a terminating pod to end.
func (p *Pod) Recreated() bool {
	if p.Daemon || p.Owner == "" {
		return false
	}
	return p.Object.DeletionTimestamp == nil || kube.Stateful(p.Object)
}

// change is one step of the journal: a pod or node that came or went.
type change struct {
	pod   *Pod
	node  *Node
	added bool
}

// Fork is a state that a Snapshot can return to.
type Fork int

// Fork marks the present state. Changes since are kept unless it is reverted to.
func (s *Snapshot) Fork() Fork { return Fork(len(s.journal)) }

// Revert undoes every change since fork.
func (s *Snapshot) Revert(fork Fork) {
	for _, step := range slices.Backward(s.journal[fork:]) {
		s.apply(change{step.pod, step.node, !step.added})
	}
	s.journal = s.journal[:fork]
}

// Bind puts a pod that has no place on node, without checking any rule.
func (s *Snapshot) Bind(pod *Pod, node *Node) { s.record(change{pod, node, true}) }

// Unbind takes a pod off its node.
func (s *Snapshot) Unbind(pod *Pod) { s.record(change{pod, pod.Node, false}) }

// AddNode makes an empty node part of the cluster.
func (s *Snapshot) AddNode(node *Node) { s.record(change{nil, node, true}) }

// RemoveNode unbinds the node's pods and takes it out of the cluster.
func (s *Snapshot) RemoveNode(node *Node) {
	for len(node.Pods) > 0 {
		s.Unbind(node.Pods[len(node.Pods)-1])
	}
	s.record(change{nil, node, false})
}

func (s *Snapshot) record(step change) {
	s.apply(step)
	s.journal = append(s.journal, step)
}

func (s *Snapshot) apply(step change) {
	switch {
	case step.pod == nil:
		s.applyNode(step.node, step.added)
	case step.added:
		step.pod.Node = step.node
		step.node.Pods = append(step.node.Pods, step.pod)
		step.node.count(step.pod.Class, 1)
	default:
		step.pod.Node = nil
		// The pods that were bound last are mostly the first to go.
		if at := lo.LastIndexOf(step.node.Pods, step.pod); at >= 0 {
			step.node.Pods = slices.Delete(step.node.Pods, at, at+1)
		}
		step.node.count(step.pod.Class, -1)
	}
}

func (s *Snapshot) applyNode(node *Node, added bool) {
	delta := int32(-1)
	at, _ := slices.BinarySearchFunc(s.Nodes, node, func(a, b *Node) int { return a.order() - b.order() })
	if added {
		delta = 1
		s.Nodes = slices.Insert(s.Nodes, at, node)
	} else {
		s.Nodes = slices.Delete(s.Nodes, at, at+1)
	}
	for _, scope := range s.scopes {
		scope.count(node, delta)
	}
	if node.Pool != nil && !node.Deleting {
		node.Pool.charge(node.bill(), int64(delta))
	}
	if node.Reservation != nil {
		node.Reservation.due += int(delta)
	}
	if node.lease != nil && added {
		node.lease.update()
	} else if node.lease != nil {
		node.lease.setDue(0)
	}
}
