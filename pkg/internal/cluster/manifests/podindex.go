package manifests

import (
	"iter"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/stowage-sh/stowage/pkg/internal/kube"
)

// podIndex finds the unfinished pods that a selector matches.
type podIndex map[podIndexKey][]*corev1.Pod

// podIndexKey without a label stands for the whole namespace.
type podIndexKey struct{ namespace, label, value string }

func newPodIndex(pods []*corev1.Pod) podIndex {
	index := podIndex{}
	for _, pod := range pods {
		if kube.Finished(pod) {
			continue
		}
		all := podIndexKey{namespace: pod.Namespace}
		index[all] = append(index[all], pod)
		for label, value := range pod.Labels {
			key := podIndexKey{pod.Namespace, label, value}
			index[key] = append(index[key], pod)
		}
	}
	return index
}

// selected yields nothing for a selector that is nil or invalid.
func (index podIndex) selected(namespace string, selector *metav1.LabelSelector) iter.Seq[*corev1.Pod] {
	return func(yield func(*corev1.Pod) bool) {
		if selector == nil {
			return
		}
		candidates := index[podIndexKey{namespace: namespace}]
		for label, value := range selector.MatchLabels {
			if pods := index[podIndexKey{namespace, label, value}]; len(pods) < len(candidates) {
				candidates = pods
			}
		}
		if len(candidates) == 0 {
			return
		}
		matcher, err := metav1.LabelSelectorAsSelector(selector)
		if err != nil {
			return
		}
		for _, pod := range candidates {
			if matcher.Matches(labels.Set(pod.Labels)) && !yield(pod) {
				return
			}
		}
	}
}
