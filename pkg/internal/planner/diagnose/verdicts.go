package diagnose

import (
	"fmt"
	"slices"

	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/explain"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// verdicts groups nodes by the first rule on which each refuses a pod of class. Those
// that take it come first, and then the larger groups.
func verdicts(snap *model.Snapshot, class *model.PodClass, nodes []*model.Node) []Verdict {
	type group struct {
		scheduling.Rejection
		nodes []*model.Node
	}
	var reasons []string
	groups := map[string]*group{}
	for _, node := range nodes {
		rejection := scheduling.Check(class, node)
		reason := refusal(snap, class, node, rejection)
		if node.Deleting || node.Leaving {
			rejection, reason = scheduling.Rejection{}, "being removed"
		}
		if groups[reason] == nil {
			groups[reason], reasons = &group{Rejection: rejection}, append(reasons, reason)
		}
		groups[reason].nodes = append(groups[reason].nodes, node)
	}

	all := make([]Verdict, 0, len(reasons))
	for _, reason := range reasons {
		g := groups[reason]
		all = append(all, Verdict{
			Fits: reason == fits, Reason: reason + example(snap, g.Rejection, g.nodes),
			Nodes: lo.Map(g.nodes, func(node *model.Node, _ int) string { return node.Name }),
		})
	}
	rank := func(v Verdict) int { return lo.Ternary(v.Fits, len(nodes)+1, len(v.Nodes)) }
	slices.SortStableFunc(all, func(a, b Verdict) int { return rank(b) - rank(a) })
	return all
}

const fits = "fits"

// refusal is a phrase that is the same for all nodes that refuse on the same ground.
func refusal(snap *model.Snapshot, class *model.PodClass, node *model.Node, rejection scheduling.Rejection) string {
	switch {
	case !rejection.Rejected() && !node.HasAddressFor(class):
		return "no free address in its subnet"
	case !rejection.Rejected():
		return fits
	case rejection.Rule != nil && node.Domains[rejection.Rule.Key().ID] == model.NoDomain:
		return "no label " + rejection.Rule.Key().Label + " for the " + ruleText(rejection.Rule)
	case rejection.Rule != nil:
		return ruleText(rejection.Rule)
	case rejection.Cause == plan.CauseTaint:
		return "untolerated taint " + class.Filter.Tolerations.Untolerated(node).ToString()
	case rejection.Cause == plan.CauseResources:
		name := snap.Schema[rejection.Resource]
		return fmt.Sprintf("no room for %s %s", explain.Amount(name, max(1, class.Requests[rejection.Resource])), name)
	case rejection.Volume != nil:
		return "out of a volume's reach" + firstUnmet(", which needs ", rejection.Volume, node)
	default:
		return "not selected" + firstUnmet(" by ", class.Filter.Affinity, node)
	}
}

func firstUnmet(lead string, predicate *model.Predicate, node *model.Node) string {
	if failed := explain.Unmet(predicate.Terms, node.Labels); len(failed) > 0 {
		return lead + selectorText(failed[0])
	}
	return ""
}

// example names the node that comes closest, or a pod that is in the way.
func example(snap *model.Snapshot, rejection scheduling.Rejection, nodes []*model.Node) string {
	if rejection.Cause == plan.CauseResources {
		r := rejection.Resource
		roomiest := lo.MaxBy(nodes, func(a, b *model.Node) bool { return a.Free[r] > b.Free[r] })
		return fmt.Sprintf(" (%s has most, %s)", roomiest.Name, explain.Amount(snap.Schema[r], max(0, roomiest.Free[r])))
	}
	if rule := rejection.Rule; rule != nil && rule.Kind == model.Repel {
		if pods := explain.Counted(snap, rule, nodes[0]); len(pods) > 0 {
			return fmt.Sprintf(" (pod %s on %s)", pods[0].Name, lo.CoalesceOrEmpty(pods[0].Node.Name, "a new node"))
		}
	}
	return ""
}

func ruleText(rule *model.Rule) string {
	key := rule.Key().Label
	switch {
	case rule.Cause == plan.CauseHostPort:
		return "host port " + rule.Subject
	case rule.Disk:
		return rule.Subject
	case rule.Cause == plan.CauseVolume:
		return "shared claim " + rule.Subject
	case rule.Kind == model.Spread:
		return fmt.Sprintf("spread over %s, maxSkew %d", key, rule.MaxSkew)
	case rule.Mirror:
		return fmt.Sprintf("others' anti-affinity to %s by %s", rule.Subject, key)
	case rule.Kind == model.Repel:
		return fmt.Sprintf("anti-affinity to %s by %s", rule.Subject, key)
	default:
		return fmt.Sprintf("affinity to %s by %s", rule.Subject, key)
	}
}
