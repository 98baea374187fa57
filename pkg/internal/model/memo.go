package model

import (
	"cmp"
	"crypto/sha256"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/kube/resources"
)

// Memo carries what has been read from each pod from one Snapshot to the next, which
// then reads only the pods that are new. A pod is known by its address, so one that
// changes must be a new object, as it is in an informer's cache. The zero value is
// ready to use, and it is safe for concurrent use.
type Memo struct {
	// Listings is where the supply keeps what each pool can launch, by the pool's name.
	Listings sync.Map

	mu sync.Mutex
	// sorted holds the pods of the last cluster by name. It is replaced, never changed.
	sorted   []*digest
	byObject map[*corev1.Pod]*digest
	groups   map[fingerprint]*PodGroup
	shapes   map[fingerprint]*shape
	// round numbers the clusters, to tell what is still in use.
	round   uint32
	scratch identity
}

type fingerprint [sha256.Size]byte

// digest is what a Snapshot needs of one pod.
type digest struct {
	object     *corev1.Pod
	name, node string
	*PodGroup
	// addressed is when the pod got an address of its own, in Unix nanoseconds.
	addressed int64
	round     uint32
}

// PodGroup stands for pods of one owner that differ only in their names, nodes and
// volumes. In any cluster, those of them that mount nothing are of one class.
type PodGroup struct {
	shape  *shape
	owner  string
	daemon bool
	// absent is set for pods that neither hold room nor wait for it.
	absent bool
	// mounts is set for pods with a claim or a disk.
	mounts      bool
	hostNetwork bool
	round       uint32
}

// shape is what sets a pod's class apart, whatever else is in the cluster.
type shape struct {
	fingerprint fingerprint
	// requests holds no zeros.
	requests  []request
	namespace string
	// anchors narrow down the pods that its rules count.
	anchors                []anchor
	hostPorts, terminating bool
	round                  uint32
}

type request struct {
	name   corev1.ResourceName
	amount int64
}

func newShape(pod *corev1.Pod, key fingerprint) *shape {
	s := &shape{
		fingerprint: key, namespace: pod.Namespace, anchors: anchorsOf(pod),
		hostPorts: len(hostPortsOf(&pod.Spec)) > 0, terminating: pod.DeletionTimestamp != nil,
	}
	for name, quantity := range requestsOf(pod) {
		if amount := resources.Amount(name, quantity); amount > 0 {
			s.requests = append(s.requests, request{name, amount})
		}
	}
	return s
}

// measure sets requests to those of one pod, volumes aside.
func (s *shape) measure(schema resources.Schema, requests resources.Vector) {
	clear(requests)
	for _, request := range s.requests {
		requests[slices.Index(schema, request.name)] = request.amount
	}
	requests[resources.Pods] = 1
}

// update returns the digests of pods, by name.
func (m *Memo) update(pods []*corev1.Pod) []*digest {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.round++; m.byObject == nil {
		m.byObject, m.groups, m.shapes = make(map[*corev1.Pod]*digest, len(pods)), map[fingerprint]*PodGroup{}, map[fingerprint]*shape{}
	}
	var added []*digest
	for _, pod := range pods {
		d := m.byObject[pod]
		if d == nil {
			d = &digest{object: pod, name: kube.PodKey(pod), node: pod.Spec.NodeName, PodGroup: m.groupOf(pod), addressed: addressedAt(pod)}
			m.byObject[pod], added = d, append(added, d)
		}
		d.round, d.PodGroup.round = m.round, m.round
	}
	slices.SortFunc(added, func(x, y *digest) int { return cmp.Compare(x.name, y.name) })

	merged := make([]*digest, 0, len(pods))
	for _, d := range m.sorted {
		if d.round != m.round {
			delete(m.byObject, d.object)
			continue
		}
		for len(added) > 0 && added[0].name < d.name {
			merged, added = append(merged, added[0]), added[1:]
		}
		merged = append(merged, d)
	}
	merged = append(merged, added...)
	m.sorted = merged
	for key, group := range m.groups {
		if group.round == m.round {
			group.shape.round = m.round
		} else {
			delete(m.groups, key)
		}
	}
	maps.DeleteFunc(m.shapes, func(_ fingerprint, known *shape) bool { return known.round != m.round })
	return m.sorted
}

func (m *Memo) groupOf(pod *corev1.Pod) *PodGroup {
	made := PodGroup{owner: OwnerOf(pod), daemon: kube.OfNode(pod), mounts: len(ClaimsOf(pod))+len(disksOf(pod)) > 0, hostNetwork: pod.Spec.HostNetwork}
	waits := !made.daemon && pod.DeletionTimestamp == nil && len(pod.Spec.SchedulingGates) == 0
	made.absent = kube.Finished(pod) || pod.Spec.NodeName == "" && !waits

	m.scratch = m.scratch[:0].pod(pod)
	own := len(m.scratch)
	m.scratch = m.scratch.text(made.owner).flag(made.daemon).flag(made.absent).flag(made.mounts).
		flag(made.hostNetwork).labels(pod.Labels, nil).nodeRules(pod)
	key := sha256.Sum256(m.scratch)
	if m.groups[key] == nil {
		shapeKey := sha256.Sum256(m.scratch[:own])
		if m.shapes[shapeKey] == nil {
			m.shapes[shapeKey] = newShape(pod, shapeKey)
		}
		made.shape = m.shapes[shapeKey]
		m.groups[key] = new(made)
	}
	return m.groups[key]
}
