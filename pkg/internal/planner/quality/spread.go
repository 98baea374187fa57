package quality

import (
	"slices"

	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/descheduler"
	"github.com/stowage-sh/stowage/pkg/internal/model"
)

// Spread is the topology spread constraints that read one counter.
type Spread struct {
	*model.Counter
	// Owners holds the pods that have such a constraint, by name.
	Owners []*model.Pod
	// MaxSkew is the lowest among them, and Hard is set if any is DoNotSchedule.
	MaxSkew int32
	Hard    bool

	// repaired is set if the policy repairs the spread.
	repaired bool
	// reach holds the domains that have a node or could get one.
	reach []model.Domain
}

func (j *Judge) addSpread(pod *model.Pod, rule *model.Rule) {
	s := j.spreadOf[rule.Counter]
	if s == nil {
		s = &Spread{Counter: rule.Counter, MaxSkew: rule.MaxSkew}
		j.spreadOf[rule.Counter], j.Spreads = s, append(j.Spreads, s)
	}
	s.Owners, s.MaxSkew, s.Hard = append(s.Owners, pod), min(s.MaxSkew, rule.MaxSkew), s.Hard || !rule.Soft
	if s.repaired {
		return
	}
	s.repaired = slices.ContainsFunc(j.Rules[descheduler.TopologySpread], func(repair *descheduler.Rule) bool { return Repairs(repair, pod, rule) })
	if s.repaired && !s.Key.PerNode {
		s.reach = s.Domains()
		for _, template := range j.supply.Templates {
			if len(template.Offers) > 0 && s.Sees(template.Node) && pod.Class.Filter.Accepts(template.Node) {
				s.reach = append(s.reach, template.Node.Domains[s.Key.ID])
			}
		}
		s.reach = lo.Uniq(s.reach)
	}
}

// Repairs reports whether a rule of the policy covers one of a pod's constraints.
func Repairs(repair *descheduler.Rule, pod *model.Pod, rule *model.Rule) bool {
	return lo.Ternary(rule.Soft, repair.SoftSpreads, repair.HardSpreads) && repair.Covers(pod.Object)
}

// Rank is that of the spread's measure.
func (s *Spread) Rank() Rank { return lo.Ternary(s.Hard, Requirements, Preferences) }

// Lowest returns the count of the emptiest domain of a spread that the policy
// repairs. A zone that a pool could launch in is one, but a host that is yet to be
// launched is not: every service would otherwise buy a node for each replica.
func (s *Spread) Lowest() int32 {
	if s.Key.PerNode {
		return s.Least(1)
	}
	return lo.Min(s.counts(s.reach))
}

// Broken reports whether the policy repairs the spread, and it is out of bounds.
func (s *Spread) Broken() bool { return s.repaired && s.Most()-s.Lowest() > s.MaxSkew }

func (s *Spread) counts(domains []model.Domain) []int32 {
	return lo.Map(domains, func(domain model.Domain, _ int) int32 { return s.In(domain) })
}

// measure returns a function that gives the spread's excess, now and after a move.
// A domain that loses its last node still counts, as empty.
//
// For a spread that is repaired, the excess falls with every pod that moves to a
// domain that is more than MaxSkew emptier, and does not depend on which nodes
// exist. That is what makes repairs end. Any other spread only keeps its skew.
func (s *Spread) measure() func() int64 {
	switch {
	case s.repaired && s.Key.PerNode:
		return s.crowding
	case s.repaired:
		return s.gaps
	}
	var domains []model.Domain
	if !s.Key.PerNode {
		domains = s.Domains()
	}
	return func() int64 { return int64(max(0, s.Most()-lo.Min(s.counts(domains))-s.MaxSkew)) }
}

// gaps adds up by how much each pair of domains is more than MaxSkew apart.
func (s *Spread) gaps() (sum int64) {
	domainsWith := lo.CountValues(s.counts(s.reach))
	for high, many := range domainsWith {
		for low, few := range domainsWith {
			sum += int64(max(0, high-low-s.MaxSkew)) * int64(many*few)
		}
	}
	return sum
}

// crowding adds up the square of what each host has beyond MaxSkew.
func (s *Spread) crowding() (sum int64) {
	for count := range s.Counts() {
		over := int64(max(0, count-s.MaxSkew))
		sum += over * over
	}
	return sum
}

// KeepsSpreads reports whether a pod that has no node could join node without
// breaking a spread of its own, over more than hosts, that the policy repairs.
func (j *Judge) KeepsSpreads(pod *model.Pod, node *model.Node) bool {
	return !slices.ContainsFunc(pod.Class.Rules, func(rule model.Rule) bool {
		s := j.spreadOf[rule.Counter]
		return s != nil && s.repaired && !s.Key.PerNode && rule.Self && s.At(node)+1-s.Lowest() > rule.MaxSkew
	})
}
