package rebalance

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/descheduler"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/budget"
	"github.com/stowage-sh/stowage/pkg/internal/planner/quality"
)

// repairFaults moves the pods that a taint, their node affinity or their
// anti-affinity no longer allows where they are.
func (p *planner) repairFaults(ctx context.Context, rule *descheduler.Rule) {
	faulty := lo.Filter(runningPods(p.drainable(rule)...), func(pod *model.Pod, _ int) bool { return p.Judge.Fault(rule, pod, pod.Node) != "" })
	for _, pod := range inOrder(rule, faulty) {
		// An earlier move may have been repair enough.
		why := p.Judge.Fault(rule, pod, pod.Node)
		if why == "" {
			continue
		}
		p.relocate(ctx, relocation{rule: rule, pod: pod, rank: quality.Faults, why: why, mayLaunch: true, gain: func(node *model.Node) float64 {
			if p.Judge.Faulty(pod, node) {
				return 0
			}
			// A place that breaks a spread would cost a second eviction.
			return lo.Ternary[float64](p.Judge.KeepsSpreads(pod, node), 2, 1)
		}})
	}
}

// drainable returns the sources, less the unhealthy nodes of a pool or cluster that has too many.
func (p *planner) drainable(rule *descheduler.Rule) []*model.Node {
	unhealthy := lo.Filter(p.snap.Existing, func(node *model.Node, _ int) bool {
		return rule.Strategy == descheduler.NodeTaints && p.Judge.Unhealthy(node)
	})
	if len(unhealthy) == 0 {
		return p.sources
	}
	poolOf := func(node *model.Node) *model.Pool { return node.Pool }
	faulty, all := lo.CountValuesBy(unhealthy, poolOf), lo.CountValuesBy(p.snap.Existing, poolOf)
	spared := lo.Filter(unhealthy, func(node *model.Node, _ int) bool {
		return budget.TooUnhealthy(len(unhealthy), len(p.snap.Existing)) || node.Pool != nil && budget.TooUnhealthy(faulty[node.Pool], all[node.Pool])
	})
	if len(spared) > 0 {
		p.Warnings = append(p.Warnings, fmt.Sprintf("Over %d%% of the nodes of a pool or of the cluster have a faulty condition, so none of them is drained; find the common cause", budget.MaxUnhealthyPercent))
	}
	return lo.Without(p.sources, spared...)
}

// followPreferences moves pods to nodes that meet more of their preferred node affinity.
func (p *planner) followPreferences(ctx context.Context, rule *descheduler.Rule) {
	if !rule.PreferredAffinity || p.Judge.IgnorePreferences {
		return
	}
	unmet := lo.Filter(runningPods(p.sources...), func(pod *model.Pod, _ int) bool {
		met, all := pod.Class.Filter.PreferredWeight(pod.Node)
		return met < all
	})
	for _, pod := range inOrder(rule, unmet) {
		here, _ := pod.Class.Filter.PreferredWeight(pod.Node)
		p.relocate(ctx, relocation{
			rule: rule, pod: pod, rank: quality.Preferences, why: "another node meets more of its preferred node affinity", mayLaunch: true,
			gain: func(node *model.Node) float64 {
				there, _ := pod.Class.Filter.PreferredWeight(node)
				return float64(there - here)
			},
		})
	}
}

// separateDuplicates moves an owner's pods off the nodes that have more than their
// share. It buys no node, as each one would lower every owner's share in turn.
func (p *planner) separateDuplicates(ctx context.Context, rule *descheduler.Rule) {
	sources := lo.Keyify(p.sources)
	for _, first := range p.snap.Pods {
		group := p.Judge.ReplicasOf(first)
		if group == nil || group.Pods[0] != first || len(group.Pods) == 1 {
			continue
		}
		counts, share := group.Tally()
		crowded := func(pod *model.Pod, _ int) bool { return unmoved(pod) && counts[pod.Node] > share }
		if share == 0 {
			continue
		}
		pods := inOrder(rule, lo.Filter(group.Pods, crowded))
		slices.SortStableFunc(pods, func(a, b *model.Pod) int { return cmp.Compare(counts[b.Node], counts[a.Node]) })
		for _, pod := range pods {
			from := pod.Node
			if crowded(pod, 0) && lo.HasKey(sources, from) && p.relocate(ctx, relocation{
				// The gain already keeps the measure of duplicates, which is dear to take.
				rule: rule, pod: pod, rank: quality.Preferences,
				why: fmt.Sprintf("the node runs %d pods of %s, and its share is %d", counts[from], pod.Owner, share),
				gain: func(node *model.Node) float64 {
					return lo.Ternary[float64](counts[node] < share && p.Judge.Selected(node) && !aboutToGo(node), 1, 0)
				},
			}) {
				counts[from]--
				counts[pod.Node]++
			}
		}
	}
}
