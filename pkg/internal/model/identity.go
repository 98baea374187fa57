package model

import (
	"encoding/binary"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/stowage-sh/stowage/pkg/internal/kube/resources"
)

// identity is a string of bytes that is equal only for equal inputs. Every part
// states its length or its end, so that parts cannot run into each other.
type identity []byte

func (id identity) number(n int64) identity { return binary.AppendVarint(id, n) }

func (id identity) text(s string) identity { return append(id.number(int64(len(s))), s...) }

func (id identity) flag(set bool) identity {
	if set {
		return append(id, 1)
	}
	return append(id, 0)
}

// protobuf is an API type. Its encoding lists map keys in sorted order.
type protobuf interface {
	Size() int
	MarshalToSizedBuffer(buffer []byte) (int, error)
}

func (id identity) message(m protobuf) identity {
	size := m.Size()
	id = slices.Grow(id.number(int64(size)), size)
	if _, err := m.MarshalToSizedBuffer(id[len(id) : len(id)+size]); err != nil {
		return id.text(fmt.Sprint(m))
	}
	return id[:len(id)+size]
}

// labels adds the entries whose key is in only, or all entries if only is nil.
func (id identity) labels(labels map[string]string, only map[string]bool) identity {
	keys := make([]string, 0, 8)
	for key := range labels {
		if only == nil || only[key] {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	id = id.number(int64(len(keys)))
	for _, key := range keys {
		id = id.text(key).text(labels[key])
	}
	return id
}

func (id identity) amounts(list corev1.ResourceList) identity {
	names := make([]corev1.ResourceName, 0, 8)
	for name := range list {
		names = append(names, name)
	}
	slices.Sort(names)
	id = id.number(int64(len(names)))
	for _, name := range names {
		id = id.text(string(name)).number(resources.Amount(name, list[name]))
	}
	return id
}

// pod adds what sets a pod's class apart, whatever else is in the cluster.
func (id identity) pod(pod *corev1.Pod) identity {
	return id.text(pod.Namespace).text(pod.Spec.SchedulerName).number(int64(ptr.Deref(pod.Spec.Priority, 0))).
		flag(pod.DeletionTimestamp != nil).flag(len(pod.Spec.ResourceClaims) > 0).containers(pod).rules(&pod.Spec)
}

// containers adds everything that a pod's requests and host ports come from.
func (id identity) containers(pod *corev1.Pod) identity {
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		id = id.number(int64(len(containers)))
		for i := range containers {
			container := &containers[i]
			id = id.flag(isSidecar(container)).amounts(container.Resources.Requests)
			for _, port := range container.Ports {
				if port.HostPort > 0 {
					id = id.flag(true).number(int64(port.HostPort)).text(string(port.Protocol)).text(port.HostIP)
				}
			}
			id = id.flag(false)
		}
	}
	id = id.amounts(pod.Spec.Overhead).flag(pod.Spec.Resources != nil)
	if pod.Spec.Resources != nil {
		id = id.amounts(pod.Spec.Resources.Requests)
	}
	if pod.Spec.NodeName != "" && isResizing(pod) {
		return id.flag(true).amounts(requestsOf(pod))
	}
	return id.flag(false)
}

func isSidecar(container *corev1.Container) bool {
	return ptr.Deref(container.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways
}

// rules adds the pod's spread constraints and pod affinity.
func (id identity) rules(spec *corev1.PodSpec) identity {
	id = id.number(int64(len(spec.TopologySpreadConstraints)))
	for i := range spec.TopologySpreadConstraints {
		id = id.message(&spec.TopologySpreadConstraints[i])
	}
	affinity := ptr.Deref(spec.Affinity, corev1.Affinity{})
	if id = id.flag(affinity.PodAffinity != nil); affinity.PodAffinity != nil {
		id = id.message(affinity.PodAffinity)
	}
	if id = id.flag(affinity.PodAntiAffinity != nil); affinity.PodAntiAffinity != nil {
		id = id.message(affinity.PodAntiAffinity)
	}
	return id
}

// intern returns the one value that is known as id. If there is none yet, create makes
// it, and is given a serial number.
func intern[V any](known map[string]*V, id identity, create func(serial int) *V) *V {
	value, ok := known[string(id)]
	if !ok {
		key := string(id)
		value = create(len(known))
		known[key] = value
	}
	return value
}
