package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/explain"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// refusal is what a node says to a pod.
type refusal struct {
	scheduling.Rejection
	node *model.Node
	fits bool
	// phrase is the same for all nodes that refuse on the same ground.
	phrase string
}

// verdicts groups nodes by the first rule on which each refuses a pod of class. Those
// that take it come first, and then the larger groups.
func verdicts(snap *model.Snapshot, class *model.PodClass, nodes []*model.Node) []Verdict {
	refusals := lo.Map(nodes, func(node *model.Node, _ int) refusal { return refusalOf(snap, class, node) })
	all := lo.Map(lo.PartitionBy(refusals, func(r refusal) string { return r.phrase }), func(group []refusal, _ int) Verdict {
		return Verdict{group[0].fits, group[0].phrase + example(snap, group), lo.Map(group, func(r refusal, _ int) string { return r.node.Name })}
	})
	rank := func(v Verdict) int { return lo.Ternary(v.Fits, len(nodes)+1, len(v.Nodes)) }
	slices.SortStableFunc(all, func(a, b Verdict) int { return rank(b) - rank(a) })
	return all
}

func refusalOf(snap *model.Snapshot, class *model.PodClass, node *model.Node) refusal {
	if node.Deleting || node.Leaving {
		return refusal{node: node, phrase: "being removed"}
	}
	r := refusal{Rejection: scheduling.Check(class, node), node: node}
	switch {
	case !r.Rejected():
		r.fits = node.HasAddressFor(class)
		r.phrase = lo.Ternary(r.fits, "fits", "no free address in its subnet")
	case r.Rule != nil && node.Domains[r.Rule.Key().ID] == model.NoDomain:
		r.phrase = "no label " + r.Rule.Key().Label + " for the " + explain.Rule(r.Rule)
	case r.Rule != nil:
		r.phrase = explain.Rule(r.Rule)
	case r.Cause == plan.CauseTaint:
		r.phrase = "untolerated taint " + class.Filter.Tolerations.Untolerated(node).ToString()
	case r.Cause == plan.CauseResources:
		name := snap.Schema[r.Resource]
		r.phrase = fmt.Sprintf("no room for %s %s", explain.Amount(name, max(1, class.Requests[r.Resource])), name)
	case r.Volume != nil:
		r.phrase = "out of a volume's reach" + firstUnmet(", which needs ", r.Volume, node)
	default:
		r.phrase = "not selected" + firstUnmet(" by ", class.Filter.Affinity, node)
	}
	return r
}

func firstUnmet(lead string, predicate *model.Predicate, node *model.Node) string {
	if failed := explain.Unmet(predicate.Terms, node.Labels); len(failed) > 0 {
		return lead + explain.Selector(failed[0])
	}
	return ""
}

// example names the node that comes closest, or a pod that is in the way.
func example(snap *model.Snapshot, group []refusal) string {
	first := group[0]
	if r := first.Resource; first.Cause == plan.CauseResources {
		roomiest := lo.MaxBy(group, func(a, b refusal) bool { return a.node.Free[r] > b.node.Free[r] }).node
		return fmt.Sprintf(" (%s has most, %s)", roomiest.Name, explain.Amount(snap.Schema[r], max(0, roomiest.Free[r])))
	}
	if rule := first.Rule; rule != nil && rule.Kind == model.Repel {
		if pods := explain.Counted(snap, rule, first.node); len(pods) > 0 {
			return fmt.Sprintf(" (pod %s on %s)", pods[0].Name, cmp.Or(pods[0].Node.Name, "a new node"))
		}
	}
	return ""
}
