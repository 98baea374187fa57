package model

import (
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/kube/resources"
)

// DaemonTolerations are those that the DaemonSet controller adds to every pod.
var DaemonTolerations = []corev1.Toleration{
	{Key: corev1.TaintNodeNotReady, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute},
	{Key: corev1.TaintNodeUnreachable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute},
	{Key: corev1.TaintNodeDiskPressure, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
	{Key: corev1.TaintNodeMemoryPressure, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
	{Key: corev1.TaintNodePIDPressure, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
	{Key: corev1.TaintNodeUnschedulable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
}

// daemonPods returns the pod that each DaemonSet would create, by name.
func (b *builder) daemonPods() []*Pod {
	newest := map[string]*corev1.Pod{}
	for _, pods := range [][]*Pod{b.Pods, b.waitingDaemons} {
		for _, pod := range pods {
			if !pod.Daemon {
				continue
			}
			set := pod.Object.Namespace + "/" + pod.Owner
			if other := newest[set]; other == nil || other.CreationTimestamp.Before(&pod.Object.CreationTimestamp) {
				newest[set] = pod.Object
			}
		}
	}

	var pods []*Pod
	for _, set := range b.cluster.DaemonSets {
		if set.DeletionTimestamp != nil {
			continue
		}
		object := kube.PodFrom(&set.Spec.Template, set.Namespace, set.Name)
		object.Spec.Tolerations = append(object.Spec.Tolerations, DaemonTolerations...)

		owner := ownerName(kube.DaemonSetKind, set.Name)
		if running := newest[set.Namespace+"/"+owner]; running != nil {
			raiseRequests(object, running)
		}
		pods = append(pods, &Pod{Name: set.Namespace + "/" + set.Name, Object: object, Owner: owner, Daemon: true})
	}
	SortByName(pods)
	return pods
}

// raiseRequests makes pod ask for at least what running does, since admission
// (a LimitRange, an injected sidecar) can add to what a template says.
func raiseRequests(pod, running *corev1.Pod) {
	own := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	for name, missing := range resourcehelper.PodRequests(running, resourcehelper.PodResourcesOptions{}) {
		missing.Sub(own[name])
		if missing.Sign() <= 0 {
			continue
		}
		missing.Add(pod.Spec.Overhead[name])
		pod.Spec.Overhead = lo.Assign(pod.Spec.Overhead, corev1.ResourceList{name: missing})
	}
}

// keepRoomForDaemons binds the DaemonSet pods that have yet to reach a node. One
// that does not fit a running node would never bind, so it holds nothing there.
func (s *Snapshot) keepRoomForDaemons(node *Node) {
	for _, set := range s.DaemonSetsOn(node) {
		if node.PodOf(set) == nil && (node.Booting || set.Class.Requests.Fits(node.Free)) {
			s.BindDaemon(set, node)
		}
	}
}

// PodOf returns the node's pod of one of the snapshot's DaemonSets, or nil.
func (n *Node) PodOf(set *Pod) *Pod {
	pod, _ := lo.Find(n.Pods, func(pod *Pod) bool { return pod.Owner == set.Owner && pod.Class.Namespace == set.Class.Namespace })
	return pod
}

// Starved is a DaemonSet's pod that waits for a node that has no room for it.
type Starved struct {
	// Pod has the class of its DaemonSet, and no place.
	*Pod
	Set *Pod
	// Lacking is what is missing for this pod and the node's starved pods before it.
	Lacking resources.Vector
}

// findStarved judges the DaemonSet pods that wait for a running node. It leaves out those
// that will bind once other pods have ended.
func (b *builder) findStarved(byName map[string]*Node) {
	for _, pod := range b.waitingDaemons {
		node := byName[kube.TargetNode(pod.Object)]
		if node == nil || node.Booting || node.Deleting || pod.Object.Status.NominatedNodeName != "" {
			continue
		}
		set, found := lo.Find(b.DaemonSetsOn(node), func(set *Pod) bool { return set.Owner == pod.Owner && set.Class.Namespace == pod.Object.Namespace })
		if !found {
			continue
		}
		room := slices.Clone(node.Free)
		for _, other := range node.Pods {
			// A pod without an object is room that is kept for a DaemonSet.
			if other.Object == nil || kube.Outgoing(other.Object) {
				room.Add(other.Class.Requests)
			}
		}
		// The pod may be older than its DaemonSet's template, and is judged as it is.
		need := b.Schema.Vector(requestsOf(pod.Object))
		need[resources.Pods] = 1
		if need.Fits(room) {
			continue
		}
		if earlier, found := lo.Last(node.Starved); found {
			need.Add(earlier.Lacking)
		} else {
			need.Sub(room)
		}
		pod.Class = set.Class
		node.Starved = append(node.Starved, Starved{pod, set, need})
	}
}
