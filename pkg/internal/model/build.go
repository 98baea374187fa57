package model

import (
	"cmp"
	"crypto/sha256"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-sh/stowage/pkg/internal/kube"
)

// builder makes a Snapshot. It sorts the pods into classes and binds them, and leaves
// nodes, rules, filters and volumes to a builder each.
type builder struct {
	*Snapshot
	cluster *Cluster
	nodes   *nodeBuilder
	rules   *ruleBuilder
	filters *filterBuilder
	volumes *volumeBuilder

	// forDemand sets the bystanders aside.
	forDemand  bool
	bystanders []run
	// digests has an entry for each of Pods, until those are bound.
	digests []*digest
	// waitingDaemons holds the DaemonSet pods that have no node, which are not among Pods.
	waitingDaemons []*Pod
	classes        map[string]*PodClass
	// scratch is reused for the identity of each pod.
	scratch identity
}

// New indexes a cluster.
func New(cluster *Cluster) *Snapshot { return build(cluster, false, nil) }

// ForDemand is New for placing the pods that wait, those of nodes that are deleted or
// leaving, and those of DaemonSets and buffers. A running pod that is only taken room to
// all of these is charged to its node, and is in no list of pods. On a large cluster most
// are, and the snapshot costs a fraction.
func ForDemand(cluster *Cluster) *Snapshot { return build(cluster, true, nil) }

// NewUnless is New for a caller that may lose interest. It asks between its steps, and
// then returns nil.
func NewUnless(cluster *Cluster, abandoned func() bool) *Snapshot {
	return build(cluster, false, abandoned)
}

func build(cluster *Cluster, forDemand bool, abandoned func() bool) *Snapshot {
	snap := &Snapshot{Now: cluster.Now, Cloud: cluster.Cloud, Memo: cmp.Or(cluster.Memo, &Memo{}), LabelsInUse: map[string]bool{}, reservations: map[string]*CapacityReservation{}}
	b := &builder{
		Snapshot: snap, cluster: cluster, forDemand: forDemand, classes: map[string]*PodClass{},
		nodes:   &nodeBuilder{Snapshot: snap, cluster: cluster},
		rules:   newRuleBuilder(snap, cluster.Namespaces),
		filters: &filterBuilder{labelsInUse: snap.LabelsInUse, filters: map[string]*Filter{}, predicates: map[string]*Predicate{}},
	}
	for _, step := range []func(){
		b.nodes.addSubnets, b.nodes.addPools, b.nodes.joinMachines,
		b.addPods, b.classify, b.addBuffers, b.rules.matchCounters, b.measureClasses, b.rankBuffers,
		func() { b.nodes.addNodes(b.volumes) }, b.bindPods,
	} {
		if abandoned != nil && abandoned() {
			return nil
		}
		step()
	}
	snap.Existing, snap.journal = slices.Clone(snap.Nodes), nil
	return snap
}

func (b *builder) addPods() {
	runs := slices.DeleteFunc(runsOf(b.Memo.update(b.cluster.Pods)), func(r run) bool {
		if r[0].absent && r[0].daemon {
			b.addWaitingDaemons(r)
		}
		return r[0].absent
	})
	if b.forDemand {
		runs = b.setAside(runs)
	}
	b.digests = slices.Concat(runs...)
	pods := make([]Pod, len(b.digests))
	b.Pods = make([]*Pod, len(pods))
	for i, d := range b.digests {
		pods[i] = Pod{Name: d.name, Object: d.object, Owner: d.owner, Daemon: d.daemon, PodGroup: d.PodGroup}
		b.Pods[i] = &pods[i]
	}
}

func (b *builder) addWaitingDaemons(r run) {
	for _, d := range r {
		if kube.Pending(d.object) && len(d.object.Spec.SchedulingGates) == 0 {
			b.waitingDaemons = append(b.waitingDaemons, &Pod{Name: d.name, Object: d.object, Owner: d.owner, Daemon: true})
		}
	}
}

// classify gives each pod and DaemonSet its class. It reads one pod of each group,
// and those that mount something.
func (b *builder) classify() {
	// firsts holds the first pod of each group. Pods of one group tend to be neighbours.
	firsts := map[*PodGroup]*Pod{}
	var mounting []*corev1.Pod
	for i, pod := range b.Pods {
		if pod.PodGroup.mounts {
			mounting = append(mounting, pod.Object)
		}
		if (i == 0 || pod.PodGroup != b.Pods[i-1].PodGroup) && firsts[pod.PodGroup] == nil {
			firsts[pod.PodGroup] = pod
			b.rules.noteSelectedLabels(pod.Object)
		}
	}
	b.volumes, b.DaemonSets = newVolumeBuilder(b.cluster, b.filters, mounting), b.daemonPods()
	for _, set := range b.DaemonSets {
		b.rules.noteSelectedLabels(set.Object)
	}
	for _, resolved := range b.cluster.Buffers {
		if resolved.Pod != nil {
			b.rules.noteSelectedLabels(resolved.Pod)
		}
	}
	var first *Pod
	for _, pod := range b.Pods {
		if first == nil || first.PodGroup != pod.PodGroup {
			first = firsts[pod.PodGroup]
		}
		if pod == first || pod.PodGroup.mounts {
			pod.Class = b.classOf(pod.Object, pod.PodGroup.shape)
		} else {
			pod.Class = first.Class
		}
	}
	for _, set := range b.DaemonSets {
		set.Class, set.Object = b.classOfTemplate(set.Object), nil
	}
}

// classOfTemplate classifies a pod that is yet to be created.
func (b *builder) classOfTemplate(pod *corev1.Pod) *PodClass {
	return b.classOf(pod, newShape(pod, sha256.Sum256(identity{}.pod(pod))))
}

// bindPods puts the running pods on their nodes, and keeps room for DaemonSets.
func (b *builder) bindPods() {
	byName := make(map[string]*Node, len(b.Nodes))
	for _, node := range b.Nodes {
		if node.Object != nil {
			byName[node.Name], node.Pods = node, make([]*Pod, 0, len(b.Pods)/len(b.Nodes)+1)
		}
	}
	for i, d := range b.digests {
		if node := byName[d.node]; node != nil {
			b.apply(change{b.Pods[i], node, true})
			node.noteAddress(d)
		} else if d.node != "" {
			// A pod whose node is unknown holds nothing and waits for nothing.
			b.Pods[i] = nil
		}
	}
	b.Pods = slices.DeleteFunc(b.Pods, lo.IsEmpty)
	b.chargeBystanders(byName)
	for _, node := range b.Nodes {
		b.volumes.countLeftoverAttachments(node, b.Schema)
		noteCountedAddresses(node)
		if !node.Deleting {
			b.keepRoomForDaemons(node)
		}
	}
	b.findStarved(byName)
}

// SortByName sorts pods by namespace and name.
func SortByName(pods []*Pod) {
	slices.SortFunc(pods, func(x, y *Pod) int { return cmp.Compare(x.Name, y.Name) })
}

// OwnerOf names a pod's controller within its namespace, or returns "".
func OwnerOf(pod *corev1.Pod) string {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return ownerName(owner.Kind, owner.Name)
	}
	return ""
}

func ownerName(kind, name string) string { return kind + "/" + name }
