package diagnose

import (
	"fmt"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-sh/stowage/pkg/internal/explain"
	"github.com/stowage-sh/stowage/pkg/internal/kube/requirements"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling/supply"
)

// gates returns the rules that come after a pool's requirements: the pod's, and then
// those of the launch.
func (e *examiner) gates(source *supply.NodePool) (gates []gate) {
	if e.pod != nil {
		gates = slices.Concat(e.taintGates(source), e.labelGates(), e.resourceGates(), e.ruleGates())
	}
	gates = append(gates, gate{rule: "capacity in EC2", passes: func(offer *supply.Offer) bool { return offer.Shortage() == "" }})
	if len(source.MinValues) > 0 && e.stock.Strict() {
		gates = append(gates, e.minValuesGate(source))
	}
	for _, limit := range source.Limits {
		name := limit.Resource
		within := func(offer *supply.Offer) bool { return limit.Charge(offer.Bill()) <= limit.Left() }
		if limit.Sentence != "" {
			// No edit of a pod or a limit lifts a back-off or a cap.
			gates = append(gates, gate{rule: limit.Sentence, passes: within})
			continue
		}
		gates = append(gates, gate{
			rule:   fmt.Sprintf("limit of %s %s, %s in use", explain.Amount(name, limit.Max), name, explain.Amount(name, limit.Used)),
			passes: within,
			mend: func(offer *supply.Offer) []way {
				return either(raiseLimit(source.Name, limit, limit.Used+limit.Charge(offer.Bill())))
			},
		})
	}
	if len(source.Subnets) > 0 {
		gates = append(gates, gate{
			rule:   "free addresses in subnets",
			passes: func(offer *supply.Offer) bool { return offer.HasAddresses(e.demand.Addressed) },
			mend: func(offer *supply.Offer) []way {
				return either(addSubnet(source.Object.Spec.Template.Spec.NodeClassRef.Name, offer.Zone))
			},
		})
	}
	return gates
}

func (e *examiner) taintGates(source *supply.NodePool) []gate {
	return lo.Map(source.Object.Spec.Template.Spec.Taints, func(taint corev1.Taint, _ int) gate {
		tolerated := e.pod.Class.Filter.Tolerations.Untolerated(&model.Node{Taints: []corev1.Taint{taint}}) == nil
		return gate{
			rule:   "taint " + taint.ToString(),
			passes: func(*supply.Offer) bool { return tolerated },
			mend:   func(*supply.Offer) []way { return either(tolerate(e.pod, taint)) },
		}
	})
}

func (e *examiner) labelGates() (gates []gate) {
	filter := e.pod.Class.Filter
	terms := filter.Affinity.Terms
	unmet := memo(func(t *supply.Template) []corev1.NodeSelectorRequirement { return explain.Unmet(terms, t.Node.Labels) })
	if len(terms) == 1 {
		for _, selector := range slices.Concat(terms[0].MatchFields, terms[0].MatchExpressions) {
			gates = append(gates, gate{
				rule: "selector " + selectorText(selector),
				passes: func(offer *supply.Offer) bool {
					return filter.Affinity.Accepts(offer.Template.Node) || !slices.ContainsFunc(unmet(offer.Template), sameAs(selector))
				},
				mend: func(offer *supply.Offer) []way { return e.mendSelector(selector, offer) },
			})
		}
	}
	// This has the last word. It is all there is for several terms, or an invalid one.
	gates = append(gates, gate{
		rule: "node affinity",
		passes: func(offer *supply.Offer) bool {
			return filter.Affinity.Accepts(offer.Template.Node) || len(terms) == 1 && len(unmet(offer.Template)) > 0
		},
		mend: func(offer *supply.Offer) []way {
			if len(unmet(offer.Template)) == 0 {
				return either(dropNodeAffinity(e.pod))
			}
			return combine(lo.Map(unmet(offer.Template), func(r corev1.NodeSelectorRequirement, _ int) []way { return e.mendSelector(r, offer) }))
		},
	})
	for _, volume := range filter.Volumes {
		rule := "volume"
		if len(volume.Terms) == 1 && len(volume.Terms[0].MatchExpressions) > 0 {
			rule += " in " + selectorText(volume.Terms[0].MatchExpressions[0])
		}
		gates = append(gates, gate{rule: rule, passes: func(offer *supply.Offer) bool { return volume.Accepts(offer.Template.Node) }})
	}
	return gates
}

func (e *examiner) resourceGates() (gates []gate) {
	for r, need := range e.demand.Need {
		name := e.snap.Schema[r]
		if need == 0 {
			continue
		}
		g := gate{rule: fmt.Sprintf("request of %s %s", explain.Amount(name, need), name), passes: func(offer *supply.Offer) bool { return need <= offer.Room[r] }}
		if name == corev1.ResourcePods {
			g.rule = "room for one more pod"
		} else if !model.IsAttachResource(name) {
			g.mend = func(offer *supply.Offer) []way { return lowerRequest(e.pod, name, need, offer.Room[r]) }
		}
		gates = append(gates, g)
	}
	return gates
}

// ruleGates has one gate for an anti-affinity and its mirror image, which the pod's
// replicas hold against it, and one for all the clashes of a port.
func (e *examiner) ruleGates() (gates []gate) {
	type subject struct {
		kind model.RuleKind
		key  *model.Key
		text string
	}
	subjectOf := func(rule *model.Rule) subject { return subject{rule.Kind, rule.Key(), rule.Subject} }
	seen := map[subject]bool{}
	for i := range e.pod.Class.Rules {
		rule := &e.pod.Class.Rules[i]
		own := subjectOf(rule)
		if rule.Soft || seen[own] {
			continue
		}
		seen[own] = true
		broken := memo(func(template *supply.Template) []*model.Rule {
			return lo.Filter(e.broken(template), func(other *model.Rule, _ int) bool { return subjectOf(other) == own })
		})
		mend := memo(func(template *supply.Template) []way {
			return combine(lo.Map(broken(template), func(other *model.Rule, _ int) []way { return e.mendRule(other, template) }))
		})
		gates = append(gates, gate{
			rule:   ruleText(rule),
			passes: func(offer *supply.Offer) bool { return len(broken(offer.Template)) == 0 },
			mend:   func(offer *supply.Offer) []way { return mend(offer.Template) },
		})
	}
	return gates
}

func (e *examiner) minValuesGate(source *supply.NodePool) gate {
	shortfall := memo(e.demand.Shortfall)
	return gate{
		rule:   "minValues",
		passes: func(offer *supply.Offer) bool { return shortfall(offer.Template) == nil },
		mend:   func(offer *supply.Offer) []way { return lowerMinValues(source.Name, shortfall(offer.Template)) },
	}
}

// requirementGates are for the offers that a pool would have without its requirements.
func (e *examiner) requirementGates(source *supply.NodePool) []gate {
	return lo.Map(e.narrowed(source).cuts, func(cut supply.Cut, _ int) gate {
		mend := memo(func(value lo.Tuple2[string, bool]) []way { return either(widen(source.Name, cut, value.A, value.B)) })
		return gate{
			passes: func(offer *supply.Offer) bool {
				value, has := offer.Label(cut.Requirement.Key)
				return requirements.Allows(cut.Requirement, value, has)
			},
			mend: func(offer *supply.Offer) []way { return mend(lo.T2(offer.Label(cut.Requirement.Key))) },
		}
	})
}

func cutText(cut supply.Cut) string {
	return requirements.Describe(cut.Requirement.Key, cut.Requirement.Operator, cut.Requirement.Values)
}

func selectorText(r corev1.NodeSelectorRequirement) string {
	return requirements.Describe(r.Key, r.Operator, r.Values)
}

func sameAs(a corev1.NodeSelectorRequirement) func(corev1.NodeSelectorRequirement) bool {
	return func(b corev1.NodeSelectorRequirement) bool {
		return a.Key == b.Key && a.Operator == b.Operator && slices.Equal(a.Values, b.Values)
	}
}
