package model

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/utils/ptr"

	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
)

// Filter is what a pod asks of a node's labels and taints.
type Filter struct {
	ID          int
	Tolerations *Predicate
	// Affinity is the node selector and the required node affinity together.
	Affinity *Predicate
	Volumes  []*Predicate

	preferred []preference
}

type preference struct {
	*Predicate
	weight int64
}

// avoidWeight outweighs any sum of preferred node affinity, as kube-scheduler
// weighs PreferNoSchedule taints above it.
const avoidWeight = 1 << 20

// Accepts reports whether node meets every requirement.
func (f *Filter) Accepts(node *Node) bool {
	return f.Tolerations.Accepts(node) && f.Affinity.Accepts(node) && f.RefusingVolume(node) == nil
}

// RefusingVolume returns a volume's predicate that node fails, or nil.
func (f *Filter) RefusingVolume(node *Node) *Predicate {
	for _, volume := range f.Volumes {
		if !volume.Accepts(node) {
			return volume
		}
	}
	return nil
}

// Values returns the values of a node label that the filter names.
func (f *Filter) Values(key string) []string {
	predicates := append([]*Predicate{f.Affinity}, f.Volumes...)
	for _, term := range f.preferred {
		predicates = append(predicates, term.Predicate)
	}
	var values []string
	for _, predicate := range predicates {
		for _, term := range predicate.Terms {
			for _, expression := range term.MatchExpressions {
				if expression.Key == key {
					values = append(values, expression.Values...)
				}
			}
		}
	}
	return values
}

// PreferredWeight returns the weight of the preferred node affinity that node
// meets, and of all of it.
func (f *Filter) PreferredWeight(node *Node) (met, all int64) {
	for _, term := range f.preferred {
		if all += term.weight; term.Accepts(node) {
			met += term.weight
		}
	}
	return met, all
}

// Preference is higher for nodes that meet more of the pod's preferred node
// affinity and have fewer PreferNoSchedule taints that it does not tolerate.
func (f *Filter) Preference(node *Node) int64 {
	score, _ := f.PreferredWeight(node)
	for i := range node.Taints {
		if taint := &node.Taints[i]; taint.Effect == corev1.TaintEffectPreferNoSchedule && !kube.Tolerated(f.Tolerations.tolerations, taint) {
			score -= avoidWeight
		}
	}
	return score
}

// Predicate is one test of a node's name, labels or taints. Each node is tested
// once, however many pods share the predicate.
type Predicate struct {
	// Terms describe the alternatives that a label predicate accepts.
	Terms []corev1.NodeSelectorTerm

	id          int
	tolerations []corev1.Toleration
	test        func(*Node) bool
}

// Accepts reports whether node passes the test.
func (p *Predicate) Accepts(node *Node) bool {
	known := &node.verdicts.byID[p.id]
	if *known == unknown {
		*known = refused
		if p.test(node) {
			*known = accepted
		}
	}
	return *known == accepted
}

// Untolerated returns a taint that keeps the pod of a Filter's Tolerations off
// node, or nil.
func (p *Predicate) Untolerated(node *Node) *corev1.Taint {
	for i := range node.Taints {
		if taint := &node.Taints[i]; taint.Effect != corev1.TaintEffectPreferNoSchedule && !kube.Tolerated(p.tolerations, taint) {
			return taint
		}
	}
	return nil
}

func isReservation(toleration corev1.Toleration) bool {
	return toleration.Key == stowage.ReservedTaintKey
}

func (id identity) tolerations(tolerations []corev1.Toleration) identity {
	for _, t := range tolerations {
		if !isReservation(t) {
			id = id.flag(true).text(t.Key).text(string(t.Operator)).text(t.Value).text(string(t.Effect))
		}
	}
	return id.flag(false)
}

// nodeAffinityOf leaves out that of a bound DaemonSet pod. It names the pod's own node,
// which would make a class of each.
func nodeAffinityOf(pod *corev1.Pod) *corev1.NodeAffinity {
	if pod.Spec.Affinity == nil || pod.Spec.NodeName != "" && kube.Daemon(pod) {
		return nil
	}
	return pod.Spec.Affinity.NodeAffinity
}

// nodeRules adds what the pod itself asks of a node's labels and taints.
func (id identity) nodeRules(pod *corev1.Pod) identity {
	affinity := nodeAffinityOf(pod)
	if id = id.tolerations(pod.Spec.Tolerations).labels(pod.Spec.NodeSelector, nil).flag(affinity != nil); affinity != nil {
		id = id.message(affinity)
	}
	return id
}

// filterBuilder makes each distinct Filter and Predicate of a Snapshot once.
type filterBuilder struct {
	labelsInUse map[string]bool
	filters     map[string]*Filter
	predicates  map[string]*Predicate
	// scratch is reused for the identity of each pod.
	scratch identity
}

func (b *filterBuilder) filterOf(pod *corev1.Pod, volumes []*Predicate) *Filter {
	b.scratch = b.scratch[:0].nodeRules(pod)
	for _, volume := range volumes {
		b.scratch = b.scratch.number(int64(volume.id))
	}
	return intern(b.filters, b.scratch, func(serial int) *Filter {
		terms := ptr.Deref(nodeAffinityOf(pod), corev1.NodeAffinity{})
		filter := &Filter{
			ID:          serial,
			Tolerations: b.tolerationPredicate(pod.Spec.Tolerations),
			Affinity:    b.labelPredicate(pod.Spec.NodeSelector, terms.RequiredDuringSchedulingIgnoredDuringExecution),
			Volumes:     volumes,
		}
		for _, term := range terms.PreferredDuringSchedulingIgnoredDuringExecution {
			predicate := b.labelPredicate(nil, &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term.Preference}})
			filter.preferred = append(filter.preferred, preference{predicate, int64(term.Weight)})
		}
		return filter
	})
}

// predicate returns the predicate known as id, which define fills in if it is new.
func (b *filterBuilder) predicate(id identity, define func(*Predicate)) *Predicate {
	return intern(b.predicates, id, func(serial int) *Predicate {
		predicate := &Predicate{id: serial}
		define(predicate)
		return predicate
	})
}

func (b *filterBuilder) tolerationPredicate(tolerations []corev1.Toleration) *Predicate {
	return b.predicate(identity{}.text("tolerations").tolerations(tolerations), func(p *Predicate) {
		p.tolerations = slices.DeleteFunc(slices.Clone(tolerations), isReservation)
		p.test = func(node *Node) bool { return p.Untolerated(node) == nil }
	})
}

// labelPredicate needs both nodeSelector and, unless it is nil, one of terms.
func (b *filterBuilder) labelPredicate(nodeSelector map[string]string, terms *corev1.NodeSelector) *Predicate {
	id := identity{}.text("labels").labels(nodeSelector, nil)
	if terms != nil {
		id = id.message(terms)
	}
	return b.predicate(id, func(p *Predicate) {
		p.Terms = anywhere
		if terms != nil {
			p.Terms = terms.NodeSelectorTerms
		}
		if len(nodeSelector) > 0 {
			p.Terms = product(p.Terms, []corev1.NodeSelectorTerm{termOf(nodeSelector)})
		}
		for _, term := range p.Terms {
			for _, expression := range term.MatchExpressions {
				b.labelsInUse[expression.Key] = true
			}
		}
		required := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: corev1.PodSpec{
			NodeSelector: nodeSelector,
			Affinity:     &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}},
		}})
		p.test = func(node *Node) bool {
			// A term that does not parse matches nothing.
			matches, _ := required.Match(node.verdicts.subject())
			return matches
		}
	})
}
