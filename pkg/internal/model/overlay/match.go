package overlay

import (
	"fmt"
	"iter"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/kube/requirements"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

// matcher finds the rules that select the nodes of one pool or claim.
type matcher struct {
	cloud *catalog.Cloud
	class string
	// id is equal for matchers of the same rules that give the same answers.
	id    string
	rules []*rule
	// required holds the requirements of the pool or claim by key, its labels included.
	required map[string][]karpv1.Requirement
	// fixed holds the labels that each of its nodes has whatever is launched.
	fixed          map[string]string
	offeringLabels map[catalog.OfferingKey]map[string]string
}

func poolMatcher(cloud *catalog.Cloud, pool *karpv1.NodePool, rules []*rule) *matcher {
	template := &pool.Spec.Template
	labels := lo.Assign(template.Labels, map[string]string{karpv1.NodePoolLabelKey: pool.Name})
	return newMatcher(cloud, template.Spec.NodeClassRef.Name, labels, template.Spec.Requirements, rules)
}

func newMatcher(cloud *catalog.Cloud, class string, labels map[string]string, required []karpv1.Requirement, rules []*rule) *matcher {
	required = slices.Clone(required)
	for key, value := range labels {
		required = append(required, karpv1.Requirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}})
	}
	m := &matcher{
		cloud: cloud, class: class, rules: rules, fixed: map[string]string{cloud.Labels.NodeClass: class}, offeringLabels: map[catalog.OfferingKey]map[string]string{},
		required: lo.GroupBy(required, func(r karpv1.Requirement) string { return requirements.Normalize(r.Key) }),
	}
	for key, own := range m.required {
		// A type that lacks one of the provider's labels does not get it from the pool.
		if cloud.Decides(key) {
			continue
		}
		for _, r := range own {
			if r.Operator == corev1.NodeSelectorOpIn && len(r.Values) == 1 {
				m.fixed[key] = r.Values[0]
			}
		}
	}
	// No type has a say in these two, and most pools then have the same rules left.
	ofOwner := func(key string) bool { return key == karpv1.NodePoolLabelKey || key == cloud.Labels.NodeClass }
	m.rules = lo.Reject(rules, func(r *rule, _ int) bool {
		return slices.ContainsFunc(r.ofType, func(q karpv1.Requirement) bool {
			return ofOwner(q.Key) && !requirements.Matches([]karpv1.Requirement{q}, m.fixed)
		})
	})
	id := fmt.Appendf(nil, "%q", class)
	for _, r := range m.rules {
		id = fmt.Appendf(id, "%q", r.name)
		for _, q := range r.ofType {
			for _, own := range lo.Ternary(ofOwner(q.Key), nil, m.required[q.Key]) {
				id = fmt.Appendf(id, "(%s %s %q)", q.Key, own.Operator, own.Values)
			}
		}
	}
	m.id = string(id)
	return m
}

// label returns a label of a node of kind. Of a choice, such as tenancy, it takes the
// value that a launch prefers.
func (m *matcher) label(kind *catalog.InstanceType, key string) (value string, has bool) {
	if value, has = kind.Labels[key]; has {
		return value, true
	}
	for _, choice := range kind.Choices[key] {
		if lo.EveryBy(m.required[key], func(r karpv1.Requirement) bool { return requirements.Allows(r, choice, true) }) {
			return choice, true
		}
	}
	value, has = m.fixed[key]
	return value, has
}

func (m *matcher) selects(r *rule, kind *catalog.InstanceType) bool {
	for _, requirement := range r.ofType {
		if value, has := m.label(kind, requirement.Key); !requirements.Allows(requirement, value, has) {
			return false
		}
	}
	return true
}

// offerings yields the position of each of a type's offerings that a rule selects,
// with those rules in order. The slice is reused.
func (m *matcher) offerings(kind *catalog.InstanceType) iter.Seq2[int, []*rule] {
	return func(yield func(int, []*rule) bool) {
		var candidates, selecting []*rule
		for _, r := range m.rules {
			if m.selects(r, kind) {
				candidates = append(candidates, r)
			}
		}
		for i := 0; i < len(kind.Offerings) && len(candidates) > 0; i++ {
			labels := m.labelsOf(&kind.Offerings[i])
			selecting = selecting[:0]
			for _, r := range candidates {
				if requirements.Matches(r.ofOffering, labels) {
					selecting = append(selecting, r)
				}
			}
			if len(selecting) > 0 && !yield(i, selecting) {
				return
			}
		}
	}
}

func (m *matcher) labelsOf(offering *catalog.Offering) map[string]string {
	at := offering.Key()
	labels, known := m.offeringLabels[at]
	if !known {
		labels = offering.Labels(m.cloud)
		m.offeringLabels[at] = labels
	}
	return labels
}
