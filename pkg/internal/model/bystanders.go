package model

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/kube/resources"
)

// run is a row of pods of one group.
type run []*digest

func runsOf(digests []*digest) (runs []run) {
	start := 0
	for i, d := range digests {
		if i+1 == len(digests) || digests[i+1].PodGroup != d.PodGroup {
			runs, start = append(runs, digests[start:i+1]), i+1
		}
	}
	return runs
}

// label is a pod's label. Every pod has the zero label.
type label struct{ key, value string }

// anchor is something that a pod must have for a selector to choose it. The empty
// namespace stands for any.
type anchor struct {
	namespace string
	label
}

// anchorsOf returns anchors of which every pod that the pod's rules count has at least one.
func anchorsOf(pod *corev1.Pod) (anchors []anchor) {
	for _, selector := range kube.PodSelectors(pod) {
		for _, needed := range neededLabels(selector.Labels) {
			for _, namespace := range selector.Namespaces {
				anchors = append(anchors, anchor{namespace, needed})
			}
		}
	}
	return anchors
}

// neededLabels returns labels of which every pod that selector chooses has at least one.
func neededLabels(selector *metav1.LabelSelector) (needed []label) {
	if selector == nil {
		return nil
	}
	if len(selector.MatchLabels) > 0 {
		key := slices.Min(slices.Collect(maps.Keys(selector.MatchLabels)))
		return []label{{key, selector.MatchLabels[key]}}
	}
	for _, expression := range selector.MatchExpressions {
		if expression.Operator == metav1.LabelSelectorOpIn {
			for _, value := range expression.Values {
				needed = append(needed, label{expression.Key, value})
			}
			return needed
		}
	}
	return []label{{}}
}

// anchorSet holds labels by namespace.
type anchorSet map[string]map[label]bool

func (s anchorSet) add(anchors ...anchor) {
	for _, a := range anchors {
		if s[a.namespace] == nil {
			s[a.namespace] = map[label]bool{}
		}
		s[a.namespace][a.label] = true
	}
}

func (s anchorSet) has(a anchor) bool { return s[a.namespace][a.label] }

// addPod adds every anchor that a pod has.
func (s anchorSet) addPod(pod *corev1.Pod) {
	for _, namespace := range []string{pod.Namespace, ""} {
		s.add(anchor{namespace: namespace})
		for key, value := range pod.Labels {
			s.add(anchor{namespace, label{key, value}})
		}
	}
}

// holds reports whether a pod has one of the anchors.
func (s anchorSet) holds(d *digest) bool {
	for _, namespace := range []string{d.shape.namespace, ""} {
		labels := s[namespace]
		if len(labels) == 0 {
			continue
		}
		if labels[label{}] {
			return true
		}
		for key, value := range d.object.Labels {
			if labels[label{key, value}] {
				return true
			}
		}
	}
	return false
}

// setAside keeps the bystanders among runs, and returns the rest. A bystander is a running
// pod that is nothing but taken room to each pod that may need a place: neither has a rule
// that counts the other. In doubt, a pod is none.
func (b *builder) setAside(runs []run) (involved []run) {
	going := map[string]bool{}
	for _, m := range b.nodes.machines {
		if m.deleting() || m.leaving(b.cluster) {
			going[m.name] = true
		}
	}
	// placed holds what the pods that may need a place have, and counted what their rules look for.
	placed, counted := anchorSet{}, anchorSet{}
	note := func(pod *corev1.Pod, anchors []anchor) {
		placed.addPod(pod)
		counted.add(anchors...)
	}
	for _, template := range b.templates() {
		note(template, anchorsOf(template))
	}
	moving := make([]bool, len(runs))
	for i, r := range runs {
		if moving[i] = slices.ContainsFunc(r, func(d *digest) bool { return d.node == "" || going[d.node] }); moving[i] {
			note(r[0].object, r[0].shape.anchors)
		}
	}
	for i, r := range runs {
		d := r[0]
		ruled := counted.holds(d) || slices.ContainsFunc(d.shape.anchors, placed.has)
		if moving[i] || ruled || d.daemon || d.mounts || d.shape.hostPorts || d.shape.terminating {
			involved = append(involved, r)
		} else {
			b.bystanders = append(b.bystanders, r)
		}
	}
	return involved
}

// templates returns the pods of the DaemonSets and the buffers, as far as rules see them.
func (b *builder) templates() (pods []*corev1.Pod) {
	for _, set := range b.cluster.DaemonSets {
		pods = append(pods, kube.PodFrom(&set.Spec.Template, set.Namespace, set.Name))
	}
	for _, resolved := range b.cluster.Buffers {
		if resolved.Pod != nil {
			pods = append(pods, resolved.Pod)
		}
	}
	return pods
}

// chargeBystanders takes the room of the bystanders from their nodes.
func (b *builder) chargeBystanders(byName map[string]*Node) {
	class := &PodClass{Requests: make(resources.Vector, len(b.Schema))}
	for _, r := range b.bystanders {
		class.HostNetwork = r[0].hostNetwork
		r[0].shape.measure(b.Schema, class.Requests)
		for _, d := range r {
			if node := byName[d.node]; node != nil {
				node.count(class, 1)
				node.noteAddress(d)
			}
		}
	}
}
