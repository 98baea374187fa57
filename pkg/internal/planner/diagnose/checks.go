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

// check is one rule that an offer has to pass.
type check struct {
	rule   string
	passes func(*supply.Offer) bool
	// fixes returns the alternatives that let a failing offer pass. It is nil, or returns none,
	// if no edit would do.
	fixes func(*supply.Offer) []fix
}

// checks returns the rules that come after a pool's requirements: the pod's, and then
// those of the launch.
func (c *checker) checks(pool *supply.NodePool) (checks []check) {
	if c.pod != nil {
		checks = slices.Concat(c.taintChecks(pool), c.labelChecks(), c.resourceChecks(), c.ruleChecks())
	}
	checks = append(checks, check{rule: "capacity in EC2", passes: func(offer *supply.Offer) bool { return offer.Shortage() == "" }})
	if len(pool.MinValues) > 0 && c.supply.Strict() {
		checks = append(checks, c.minValuesCheck(pool))
	}
	for _, limit := range pool.Limits {
		name := limit.Resource
		next := check{
			rule:   fmt.Sprintf("limit of %s %s, %s in use", explain.Amount(name, limit.Max), name, explain.Amount(name, limit.Used)),
			passes: func(offer *supply.Offer) bool { return limit.Charge(offer.Bill()) <= limit.Left() },
			fixes: func(offer *supply.Offer) []fix {
				return anyOf(raiseLimit(pool.Name, name, limit.Max, limit.Used+limit.Charge(offer.Bill())))
			},
		}
		if limit.Why != nil {
			// No edit of a pod or a limit lifts a back-off or a cap.
			next.rule, next.fixes = limit.Why.Whole(), nil
		}
		checks = append(checks, next)
	}
	if len(pool.Subnets) > 0 {
		checks = append(checks, check{
			rule:   "free addresses in subnets",
			passes: func(offer *supply.Offer) bool { return offer.HasAddresses(c.demand.Addressed) },
			fixes:  func(offer *supply.Offer) []fix { return anyOf(addSubnet(pool.Pool, offer.Zone)) },
		})
	}
	return checks
}

func (c *checker) taintChecks(pool *supply.NodePool) []check {
	return lo.Map(pool.Object.Spec.Template.Spec.Taints, func(taint corev1.Taint, _ int) check {
		tolerated := c.pod.Class.Filter.Tolerations.Untolerated(&model.Node{Taints: []corev1.Taint{taint}}) == nil
		return check{
			rule:   "taint " + taint.ToString(),
			passes: func(*supply.Offer) bool { return tolerated },
			fixes:  func(*supply.Offer) []fix { return anyOf(tolerate(c.pod, taint)) },
		}
	})
}

func (c *checker) labelChecks() (checks []check) {
	filter := c.pod.Class.Filter
	terms := filter.Affinity.Terms
	unmet := memo(func(t *supply.Template) []corev1.NodeSelectorRequirement { return explain.Unmet(terms, t.Node.Labels) })
	if len(terms) == 1 {
		for _, selector := range slices.Concat(terms[0].MatchFields, terms[0].MatchExpressions) {
			checks = append(checks, check{
				rule: "selector " + explain.Selector(selector),
				passes: func(offer *supply.Offer) bool {
					return filter.Affinity.Accepts(offer.Template.Node) || !slices.ContainsFunc(unmet(offer.Template), sameAs(selector))
				},
				fixes: func(offer *supply.Offer) []fix { return c.selectorFixes(selector, offer) },
			})
		}
	}
	// This has the last word. It is all there is for several terms, or an invalid one.
	checks = append(checks, check{
		rule: "node affinity",
		passes: func(offer *supply.Offer) bool {
			return filter.Affinity.Accepts(offer.Template.Node) || len(terms) == 1 && len(unmet(offer.Template)) > 0
		},
		fixes: func(offer *supply.Offer) []fix {
			if len(unmet(offer.Template)) == 0 {
				return anyOf(dropNodeAffinity(c.pod))
			}
			return oneOfEach(lo.Map(unmet(offer.Template), func(r corev1.NodeSelectorRequirement, _ int) []fix { return c.selectorFixes(r, offer) }))
		},
	})
	for _, volume := range filter.Volumes {
		rule := "volume"
		if len(volume.Terms) == 1 && len(volume.Terms[0].MatchExpressions) > 0 {
			rule += " in " + explain.Selector(volume.Terms[0].MatchExpressions[0])
		}
		checks = append(checks, check{rule: rule, passes: func(offer *supply.Offer) bool { return volume.Accepts(offer.Template.Node) }})
	}
	return checks
}

func (c *checker) resourceChecks() (checks []check) {
	for r, need := range c.demand.Need {
		name := c.snap.Schema[r]
		if need == 0 {
			continue
		}
		next := check{rule: fmt.Sprintf("request of %s %s", explain.Amount(name, need), name), passes: func(offer *supply.Offer) bool { return need <= offer.Room[r] }}
		if name == corev1.ResourcePods {
			next.rule = "room for one more pod"
		} else if !model.IsAttachResource(name) {
			next.fixes = func(offer *supply.Offer) []fix { return lowerRequest(c.pod, name, need, offer.Room[r]) }
		}
		checks = append(checks, next)
	}
	return checks
}

// ruleChecks has one check for an anti-affinity and its mirror image, which the pod's
// replicas hold against it, and one for all the clashes of a port.
func (c *checker) ruleChecks() (checks []check) {
	subjectOf := func(rule *model.Rule) any { return lo.T3(rule.Kind, rule.Key(), rule.Subject) }
	for _, rule := range lo.UniqBy(c.required, subjectOf) {
		broken := memo(func(template *supply.Template) []*model.Rule {
			return lo.Filter(c.broken(template), func(other *model.Rule, _ int) bool { return subjectOf(other) == subjectOf(rule) })
		})
		fixes := memo(func(template *supply.Template) []fix {
			return oneOfEach(lo.Map(broken(template), func(other *model.Rule, _ int) []fix { return c.ruleFixes(other, template) }))
		})
		checks = append(checks, check{
			rule:   explain.Rule(rule),
			passes: func(offer *supply.Offer) bool { return len(broken(offer.Template)) == 0 },
			fixes:  func(offer *supply.Offer) []fix { return fixes(offer.Template) },
		})
	}
	return checks
}

func (c *checker) minValuesCheck(pool *supply.NodePool) check {
	shortfall := memo(c.demand.Shortfall)
	return check{
		rule:   "minValues",
		passes: func(offer *supply.Offer) bool { return shortfall(offer.Template) == nil },
		fixes:  func(offer *supply.Offer) []fix { return lowerMinValues(pool.Name, shortfall(offer.Template)) },
	}
}

// requirementChecks are for the offers that a pool would have without its requirements.
func (c *checker) requirementChecks(pool *supply.NodePool) []check {
	return lo.Map(c.narrowed(pool).cuts, func(cut supply.Cut, _ int) check {
		fixes := memo(func(value lo.Tuple2[string, bool]) []fix { return anyOf(widen(pool.Name, cut, value.A, value.B)) })
		return check{
			passes: func(offer *supply.Offer) bool {
				value, has := offer.Label(cut.Requirement.Key)
				return requirements.Allows(cut.Requirement, value, has)
			},
			fixes: func(offer *supply.Offer) []fix { return fixes(lo.T2(offer.Label(cut.Requirement.Key))) },
		}
	})
}

func cutText(cut supply.Cut) string {
	return requirements.Describe(cut.Requirement.Key, cut.Requirement.Operator, cut.Requirement.Values)
}

func sameAs(a corev1.NodeSelectorRequirement) func(corev1.NodeSelectorRequirement) bool {
	return func(b corev1.NodeSelectorRequirement) bool {
		return a.Key == b.Key && a.Operator == b.Operator && slices.Equal(a.Values, b.Values)
	}
}
