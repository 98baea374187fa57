package supply

import (
	"maps"
	"slices"
	"strconv"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/kube/requirements"
	"github.com/stowage-sh/stowage/pkg/internal/model"
)

// maxChoices bounds the combinations of custom labels that one pool offers in one
// plan. Pods that need another combination get it once those have their nodes.
const maxChoices = 256

// anyValue is given to a label that must exist and that no pod names.
const anyValue = "any"

// choices returns the sets of values that a node of the pool may get for its
// custom requirements, or a key whose requirements contradict each other.
func (s *Supply) choices(r rules, filters []*model.Filter) (choices []map[string]string, contradiction string) {
	choices = []map[string]string{{}}
	byKey := lo.GroupBy(r.custom, func(r karpv1.Requirement) string { return r.Key })
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		if _, fixed := r.fixed[key]; fixed {
			if !requirements.Matches(byKey[key], r.fixed) {
				return nil, key
			}
			continue
		}
		options := s.options(key, byKey[key], filters)
		if len(options) == 0 {
			return nil, key
		}
		var longer []map[string]string
		for _, option := range options {
			for _, choice := range choices {
				longer = append(longer, lo.Assign(choice, option))
			}
		}
		choices = longer[:min(len(longer), maxChoices)]
	}
	return choices, ""
}

// options returns the ways to label a node with key that pods can tell apart.
// The first is the one to use if no pod cares.
func (s *Supply) options(key string, required []karpv1.Requirement, filters []*model.Filter) []map[string]string {
	var listed, named []string
	for _, requirement := range required {
		if requirement.Operator == corev1.NodeSelectorOpIn {
			listed = append(listed, requirement.Values...)
		} else {
			listed = append(listed, withNeighbours(requirement.Values)...)
		}
	}
	for _, filter := range filters {
		named = append(named, withNeighbours(filter.Values(key))...)
	}
	slices.Sort(named)

	labelled := func(values []string) []map[string]string {
		return lo.FilterMap(lo.Uniq(values), func(value string, _ int) (map[string]string, bool) {
			option := map[string]string{key: value}
			return option, requirements.Matches(required, option) && len(validation.IsValidLabelValue(value)) == 0
		})
	}
	// A list of values, unlike a bound, says which of them are meant to be used.
	isListed := slices.ContainsFunc(required, func(r karpv1.Requirement) bool { return r.Operator == corev1.NodeSelectorOpIn })
	if isListed && s.Snapshot.LabelsInUse[key] {
		return labelled(listed)
	}
	plain := labelled(append(listed, anyValue))
	if requirements.Matches(required, nil) {
		plain = []map[string]string{{}}
	}
	return append(plain[:min(len(plain), 1)], labelled(named)...)
}

// withNeighbours adds, to each integer, those on either side: the nearest values
// that meet a comparison with it.
func withNeighbours(values []string) []string {
	all := slices.Clone(values)
	for _, value := range values {
		if n, err := strconv.ParseInt(value, 10, 64); err == nil {
			all = append(all, strconv.FormatInt(n+1, 10), strconv.FormatInt(n-1, 10))
		}
	}
	return all
}
