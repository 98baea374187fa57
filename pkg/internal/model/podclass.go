package model

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/stowage-sh/stowage/pkg/internal/kube/resources"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// PodClass stands for pods that are equal for scheduling.
type PodClass struct {
	ID        int
	Namespace string
	Priority  int32
	// HostNetwork is set for pods that take no address of their own.
	HostNetwork bool
	// Requests includes the pod's slot, and the volumes that only it uses.
	Requests resources.Vector
	Filter   *Filter
	Rules    []Rule
	// Counters are those that count the class's pods.
	Counters      []*Counter
	SharedVolumes []SharedVolume
	// Obstacle is set if no node can be planned for the pod, wherever it is.
	Obstacle *Obstacle

	// example is the first of the class's pods.
	example *corev1.Pod
	shape   *shape
	volumes volumeNeeds
}

// Obstacle is a cause that does not depend on any node.
type Obstacle struct {
	Cause plan.Cause
	// Sentence names the cause and the fix.
	Sentence string
}

// Addresses returns how many addresses a pod of the class needs.
func (c *PodClass) Addresses() int {
	if c.HostNetwork {
		return 0
	}
	return 1
}

// CountedBy reports whether counter counts the class's pods.
func (c *PodClass) CountedBy(counter *Counter) bool { return slices.Contains(c.Counters, counter) }

func (b *builder) classOf(pod *corev1.Pod, shape *shape) *PodClass {
	volumes := b.volumes.volumeNeeds(pod)
	filter := b.filters.filterOf(pod, volumes.predicates)

	// Whatever is read from the pod here must also tell groups apart.
	b.scratch = b.scratch[:0].number(int64(filter.ID)).flag(pod.Spec.HostNetwork && len(b.nodes.subnets) > 0).
		labels(pod.Labels, b.rules.selectedLabels).volumes(&volumes)
	b.scratch = append(b.scratch, shape.fingerprint[:]...)
	return intern(b.classes, b.scratch, func(serial int) *PodClass {
		class := &PodClass{
			ID: serial, Namespace: pod.Namespace, Priority: ptr.Deref(pod.Spec.Priority, 0), HostNetwork: pod.Spec.HostNetwork,
			Filter: filter, Obstacle: obstacleOf(pod, volumes.problem), example: pod, shape: shape, volumes: volumes,
		}
		b.Classes = append(b.Classes, class)
		b.rules.addRules(class)
		return class
	})
}

func obstacleOf(pod *corev1.Pod, volumeProblem string) *Obstacle {
	switch {
	case volumeProblem != "":
		return &Obstacle{plan.CauseVolume, volumeProblem}
	case len(pod.Spec.ResourceClaims) > 0:
		return &Obstacle{plan.CauseUnsupported, "The pod has spec.resourceClaims, and Stowage does not plan nodes for dynamic resource allocation; provide its node another way"}
	default:
		return nil
	}
}

// measureClasses fixes the schema and gives each class its vector.
func (b *builder) measureClasses() {
	names := map[corev1.ResourceName]bool{}
	for _, class := range b.Classes {
		for _, request := range class.shape.requests {
			names[request.name] = true
		}
		for _, volume := range class.volumes.attachments {
			names[attachResource(volume.driver)] = true
		}
	}
	for _, r := range b.bystanders {
		for _, request := range r[0].shape.requests {
			names[request.name] = true
		}
	}
	b.Schema = resources.NewSchema(slices.Collect(maps.Keys(names)))
	for _, class := range b.Classes {
		class.Requests = make(resources.Vector, len(b.Schema))
		class.shape.measure(b.Schema, class.Requests)
		for _, volume := range class.volumes.attachments {
			at := slices.Index(b.Schema, attachResource(volume.driver))
			if volume.sharedClaim == "" {
				class.Requests[at]++
			} else {
				class.SharedVolumes = append(class.SharedVolumes, SharedVolume{Resource: at, claim: volume.sharedClaim})
			}
		}
	}
}
