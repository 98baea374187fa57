package model

import (
	"cmp"
	"crypto/sha256"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/stowage-sh/stowage/pkg/internal/kube"
)

// builder holds the indexes that are needed only while a Snapshot is made.
type builder struct {
	*Snapshot
	cluster *Cluster
	storage *storage
	// brief sets the bystanders aside.
	brief      bool
	bystanders []run
	machines   []machine
	// digests has an entry for each of Pods, until those are bound.
	digests []*digest
	// waitingDaemons holds the DaemonSet pods that have no node, which are not among Pods.
	waitingDaemons []*Pod

	keys       map[string]*Key
	pools      map[string]*Pool
	classes    map[string]*PodClass
	filters    map[string]*Filter
	predicates map[string]*Predicate
	selectors  map[string]*selector
	scopesByID map[string]*Scope
	counters   map[string]*Counter
	// selecting holds the counters that choose their pods by terms.
	selecting []*Counter

	subnets []*Subnet
	// subnetsOf holds the subnets by class and zone.
	subnetsOf map[string]map[string]Subnets

	namespaceLabels map[string]labels.Set
	// selectedLabels holds the pod labels that some selector reads. No other
	// label tells one class from another.
	selectedLabels map[string]bool
	// aliasesInUse holds the deprecated keys among LabelsInUse.
	aliasesInUse []string
	// scratch is reused for the identity of each pod.
	scratch []byte
}

// New indexes a cluster.
func New(cluster *Cluster) *Snapshot { return NewUnless(cluster, func() bool { return false }) }

// ForDemand is New for placing the pods that wait, those of nodes that are deleted or
// leaving, and those of DaemonSets and buffers. A running pod that is only taken room to
// all of these is charged to its node, and is in no list of pods. On a large cluster most
// are, and the snapshot costs a fraction.
func ForDemand(cluster *Cluster) *Snapshot {
	b := newBuilder(cluster)
	b.brief = true
	return b.build(func() bool { return false })
}

// NewUnless is New for a caller that may lose interest. It asks between its steps, and
// then returns nil.
func NewUnless(cluster *Cluster, abandoned func() bool) *Snapshot {
	return newBuilder(cluster).build(abandoned)
}

func newBuilder(cluster *Cluster) *builder {
	b := &builder{
		Snapshot: &Snapshot{Now: cluster.Now, Cloud: cluster.Cloud, LabelsInUse: map[string]bool{}, reservations: map[string]*CapacityReservation{}},
		cluster:  cluster,
		keys:     map[string]*Key{}, pools: map[string]*Pool{}, classes: map[string]*PodClass{},
		filters: map[string]*Filter{}, predicates: map[string]*Predicate{}, selectors: map[string]*selector{},
		scopesByID: map[string]*Scope{}, counters: map[string]*Counter{},
		namespaceLabels: map[string]labels.Set{}, selectedLabels: map[string]bool{},
	}
	b.addKey("", true)
	b.addKey("", false)
	b.key(corev1.LabelTopologyZone)
	for _, namespace := range cluster.Namespaces {
		b.namespaceLabels[namespace.Name] = labels.Merge(namespace.Labels, labels.Set{corev1.LabelMetadataName: namespace.Name})
	}
	return b
}

func (b *builder) build(abandoned func() bool) *Snapshot {
	for _, step := range []func(){
		b.addSubnets, b.addPools, b.joinMachines, b.addPods, b.addBuffers, b.classify, b.classifyBuffers, b.matchCounters, b.measureClasses, b.rankBuffers, b.addNodes,
	} {
		if abandoned() {
			return nil
		}
		step()
	}
	b.Existing, b.journal = slices.Clone(b.Nodes), nil
	return b.Snapshot
}

func (b *builder) addPods() {
	memo := b.cluster.Memo
	if memo == nil {
		memo = &Memo{}
	}
	runs := slices.DeleteFunc(runsOf(memo.update(b.cluster.Pods)), func(r run) bool {
		if r[0].absent && r[0].daemon {
			b.addWaitingDaemons(r)
		}
		return r[0].absent
	})
	if b.brief {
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
			b.noteSelectedLabels(&pod.Object.Spec)
		}
	}
	b.storage, b.DaemonSets = newStorage(b.cluster, mounting), b.daemonPods()
	for _, set := range b.DaemonSets {
		b.noteSelectedLabels(&set.Object.Spec)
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
