package model

import (
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/stowage-sh/stowage/pkg/internal/kube"
)

// selector is a parsed label selector.
type selector struct {
	labels.Selector
	id   int
	text string
}

// term selects pods by label and namespace.
type term struct {
	pods       *selector
	namespaces []string
	// moreNamespaces selects namespaces besides those named.
	moreNamespaces *selector
}

func (id identity) term(t *term) identity {
	id = id.number(int64(t.pods.id)).number(int64(t.moreNamespaces.id)).number(int64(len(t.namespaces)))
	for _, namespace := range t.namespaces {
		id = id.text(namespace)
	}
	return id
}

// selector parses source once. A nil or invalid source selects nothing.
func (b *ruleBuilder) selector(source *metav1.LabelSelector) *selector {
	var id identity
	if source != nil {
		id = id.message(source)
	}
	return intern(b.selectors, id, func(serial int) *selector {
		if parsed, err := metav1.LabelSelectorAsSelector(source); err == nil {
			return &selector{parsed, serial, parsed.String()}
		}
		return &selector{Selector: labels.Nothing(), id: serial}
	})
}

// withOwnLabels narrows source by the pod's own value of each key, as the API
// server does when it creates a pod. Doing so twice changes nothing.
func withOwnLabels(source *metav1.LabelSelector, own map[string]string, keys []string, operator metav1.LabelSelectorOperator) *metav1.LabelSelector {
	if source == nil || len(keys) == 0 {
		return source
	}
	narrowed := source.DeepCopy()
	for _, key := range keys {
		value, ok := own[key]
		applied := slices.ContainsFunc(source.MatchExpressions, func(e metav1.LabelSelectorRequirement) bool {
			return e.Key == key && e.Operator == operator && slices.Equal(e.Values, []string{value})
		})
		if ok && !applied {
			narrowed.MatchExpressions = append(narrowed.MatchExpressions,
				metav1.LabelSelectorRequirement{Key: key, Operator: operator, Values: []string{value}})
		}
	}
	return narrowed
}

func (b *ruleBuilder) affinityTerm(pod *corev1.Pod, source *corev1.PodAffinityTerm) *term {
	pods := source.LabelSelector
	// A stored pod's term is final, whatever has become of its labels since.
	if pod.ResourceVersion == "" {
		pods = withOwnLabels(pods, pod.Labels, source.MatchLabelKeys, metav1.LabelSelectorOpIn)
		pods = withOwnLabels(pods, pod.Labels, source.MismatchLabelKeys, metav1.LabelSelectorOpNotIn)
	}
	parsed := &term{pods: b.selector(pods), namespaces: source.Namespaces, moreNamespaces: b.selector(source.NamespaceSelector)}
	if len(source.Namespaces) == 0 && source.NamespaceSelector == nil {
		parsed.namespaces = []string{pod.Namespace}
	}
	return parsed
}

func (b *ruleBuilder) selects(t *term, pod *corev1.Pod) bool {
	if !t.pods.Matches(labels.Set(pod.Labels)) {
		return false
	}
	if slices.Contains(t.namespaces, pod.Namespace) {
		return true
	}
	namespace, ok := b.namespaceLabels[pod.Namespace]
	if !ok {
		namespace = labels.Set{corev1.LabelMetadataName: pod.Namespace}
	}
	return t.moreNamespaces.Matches(namespace)
}

// noteSelectedLabels records the labels of other pods that a pod's rules read.
func (b *ruleBuilder) noteSelectedLabels(pod *corev1.Pod) {
	for _, source := range kube.PodSelectors(pod) {
		if source.Labels == nil {
			continue
		}
		for _, key := range append(lo.Keys(source.Labels.MatchLabels), source.OwnKeys...) {
			b.selectedLabels[key] = true
		}
		for _, expression := range source.Labels.MatchExpressions {
			b.selectedLabels[expression.Key] = true
		}
	}
}

// matchCounters gives each class the counters that select it. To avoid trying
// every pair, a counter is filed under one label that its pods must have.
func (b *ruleBuilder) matchCounters() {
	filed := map[label][]*Counter{}
	var unfiled []*Counter
	for _, counter := range b.selecting {
		var rarest *label
		requirements, selectable := counter.terms[0].pods.Requirements()
		for _, requirement := range requirements {
			values, operator := requirement.ValuesUnsorted(), requirement.Operator()
			if len(values) != 1 || operator != selection.Equals && operator != selection.In {
				continue
			}
			if candidate := (label{requirement.Key(), values[0]}); rarest == nil || len(filed[candidate]) < len(filed[*rarest]) {
				rarest = &candidate
			}
		}
		if rarest != nil {
			filed[*rarest] = append(filed[*rarest], counter)
		} else if selectable {
			unfiled = append(unfiled, counter)
		}
	}

	var candidates []*Counter
	for _, class := range b.snap.Classes {
		candidates = append(candidates[:0], unfiled...)
		for key, value := range class.example.Labels {
			candidates = append(candidates, filed[label{key, value}]...)
		}
		slices.SortFunc(candidates, func(x, y *Counter) int { return x.ID - y.ID })
		for _, counter := range candidates {
			if b.counts(counter, class.example) {
				class.Counters = append(class.Counters, counter)
				class.Rules = append(class.Rules, counter.mirrors...)
			}
		}
		for i := range class.Rules {
			class.Rules[i].Self = class.CountedBy(class.Rules[i].Counter)
		}
	}
}

func (b *ruleBuilder) counts(counter *Counter, pod *corev1.Pod) bool {
	// A terminating pod counts for affinity but not for spread.
	if counter.Scope != nil && pod.DeletionTimestamp != nil {
		return false
	}
	return !slices.ContainsFunc(counter.terms, func(t *term) bool { return !b.selects(t, pod) })
}
