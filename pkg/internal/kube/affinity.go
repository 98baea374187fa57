package kube

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// AffinityTerm is a pod affinity or anti-affinity term, required or preferred.
type AffinityTerm struct {
	*corev1.PodAffinityTerm
	Anti, Soft bool
}

// AffinityTerms returns affinity before anti-affinity, and of each the required terms
// before the preferred, which go by weight.
func AffinityTerms(affinity *corev1.Affinity) []AffinityTerm {
	if affinity == nil {
		return nil
	}
	var terms []AffinityTerm
	add := func(anti bool, required []corev1.PodAffinityTerm, preferred []corev1.WeightedPodAffinityTerm) {
		for i := range required {
			terms = append(terms, AffinityTerm{&required[i], anti, false})
		}
		heaviestFirst := slices.SortedStableFunc(slices.Values(preferred), func(x, y corev1.WeightedPodAffinityTerm) int {
			return cmp.Compare(y.Weight, x.Weight)
		})
		for i := range heaviestFirst {
			terms = append(terms, AffinityTerm{&heaviestFirst[i].PodAffinityTerm, anti, true})
		}
	}
	if a := affinity.PodAffinity; a != nil {
		add(false, a.RequiredDuringSchedulingIgnoredDuringExecution, a.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	if a := affinity.PodAntiAffinity; a != nil {
		add(true, a.RequiredDuringSchedulingIgnoredDuringExecution, a.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	return terms
}

// PodSelector is how a spread constraint or an affinity term chooses other pods.
type PodSelector struct {
	Labels *metav1.LabelSelector
	// OwnKeys are its matchLabelKeys and mismatchLabelKeys.
	OwnKeys []string
	// Namespaces are where it may find pods. "" stands for any.
	Namespaces []string
}

// PodSelectors returns those of all a pod's rules.
func PodSelectors(pod *corev1.Pod) (all []PodSelector) {
	for _, spread := range pod.Spec.TopologySpreadConstraints {
		all = append(all, PodSelector{spread.LabelSelector, spread.MatchLabelKeys, []string{pod.Namespace}})
	}
	for _, term := range AffinityTerms(pod.Spec.Affinity) {
		namespaces := term.Namespaces
		if term.NamespaceSelector != nil {
			namespaces = []string{metav1.NamespaceAll}
		} else if len(namespaces) == 0 {
			namespaces = []string{pod.Namespace}
		}
		all = append(all, PodSelector{term.LabelSelector, slices.Concat(term.MatchLabelKeys, term.MismatchLabelKeys), namespaces})
	}
	return all
}
