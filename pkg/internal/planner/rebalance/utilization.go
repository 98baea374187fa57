package rebalance

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/samber/lo"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/descheduler"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/quality"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling"
)

func consolidates(node *model.Node) bool {
	return node.Pool != nil && node.Pool.Object.Spec.Disruption.ConsolidateAfter != karpv1.Never
}

func consolidatesUnderused(node *model.Node) bool {
	return consolidates(node) && node.Pool.Object.Spec.Disruption.ConsolidationPolicy != karpv1.ConsolidationPolicyWhenEmpty
}

// aboutToGo reports whether consolidation is about to remove a node as empty.
func aboutToGo(node *model.Node) bool {
	return consolidates(node) && lo.EveryBy(node.Pods, func(pod *model.Pod) bool { return pod.Daemon })
}

// meterFor returns a meter of the nodes that a utilisation rule works on.
func (p *planner) meterFor(rule *descheduler.Rule) *meter {
	return newMeter(rule.Utilization, p.Usage, p.snap.Schema, lo.Reject(p.sources, func(node *model.Node, _ int) bool {
		return rule.Utilization.Source == descheduler.Requests && consolidatesUnderused(node)
	}))
}

// underused returns the meter of a rule, and its underused nodes if there are
// enough of them for it to act.
func (p *planner) underused(rule *descheduler.Rule) (*meter, []*model.Node) {
	m := p.meterFor(rule)
	if rule.Utilization.Source == descheduler.Requests {
		for _, pool := range lo.Uniq(lo.FilterMap(p.sources, func(node *model.Node, _ int) (*model.Pool, bool) { return node.Pool, consolidatesUnderused(node) })) {
			p.Warnings = append(p.Warnings, fmt.Sprintf("%s is skipped on NodePool %q, whose consolidation also judges nodes by requests; to use it, set consolidationPolicy: WhenEmpty",
				rule.Strategy, pool.Name))
		}
	} else if len(m.nodes) == 0 && len(p.sources) > 0 {
		p.Warnings = append(p.Warnings, fmt.Sprintf("%s is skipped, as there are no measurements from %s", rule.Strategy, rule.Utilization.Source))
	}
	under := lo.Filter(m.nodes, func(node *model.Node, _ int) bool { return m.under(node) && !node.Object.Spec.Unschedulable })
	if len(under) <= rule.Utilization.MinNodes || len(under) == len(m.nodes) {
		return m, nil
	}
	return m, under
}

// withinTargets returns a test of whether a pod keeps a node within the targets of
// every rule that relieves nodes by requests. Such a rule would move it on otherwise.
func (p *planner) withinTargets() func(*model.Pod, *model.Node) bool {
	var meters []*meter
	for _, rule := range p.Judge.Rules[descheduler.LowUtilization] {
		if rule.Utilization.Source == descheduler.Requests {
			meters = append(meters, p.meterFor(rule))
		}
	}
	return func(pod *model.Pod, node *model.Node) bool {
		return consolidatesUnderused(node) || lo.EveryBy(meters, func(m *meter) bool { return m.holds(pod, node) })
	}
}

// relieveNodes moves pods from the overused nodes, busiest first, to underused ones.
func (p *planner) relieveNodes(ctx context.Context, rule *descheduler.Rule) {
	m, under := p.underused(rule)
	receivers, within := lo.Keyify(lo.Reject(under, func(node *model.Node, _ int) bool { return aboutToGo(node) })), p.withinTargets()
	if len(receivers) == 0 {
		return
	}
	over := lo.Filter(m.nodes, func(node *model.Node, _ int) bool { return m.excess(node) != "" })
	for _, node := range slices.Backward(m.emptiestFirst(over)) {
		left := lo.FromPtrOr(rule.Utilization.MaxPerNode, len(node.Pods))
		for _, pod := range inOrder(rule, runningPods(node)) {
			if left > 0 && m.relieves(pod, node) && p.relocate(ctx, relocation{
				rule: rule, pod: pod, rank: quality.Economy, why: fmt.Sprintf("the node is above its target for %s", m.excess(node)),
				gain: func(to *model.Node) float64 {
					return lo.Ternary[float64](lo.HasKey(receivers, to) && m.holds(pod, to) && within(pod, to), 1, 0)
				},
			}) {
				left--
				m.moved(pod, node)
			}
		}
	}
}

// emptyNodes moves the pods of underused nodes, emptiest first, to the others.
func (p *planner) emptyNodes(ctx context.Context, rule *descheduler.Rule) {
	m, under := p.underused(rule)
	receivers, within := lo.Intersect(lo.Without(m.nodes, under...), p.Open), p.withinTargets()
	slices.SortFunc(receivers, func(a, b *model.Node) int { return cmp.Compare(a.Name, b.Name) })
	receiving := lo.Keyify(receivers)
	for _, node := range m.emptiestFirst(under) {
		pods := lo.Filter(inOrder(rule, runningPods(node)), func(pod *model.Pod, _ int) bool {
			return !pod.Daemon && (!rule.Utilization.OnlyThresholding || m.requests(pod))
		})
		// Moving only some of its pods would free nothing.
		if ctx.Err() != nil || !p.allFit(rule, pods, receivers, within) {
			continue
		}
		for _, pod := range pods {
			if !p.relocate(ctx, relocation{
				rule: rule, pod: pod, rank: quality.Economy, why: "the node is underused, and can be emptied",
				gain: func(to *model.Node) float64 {
					return lo.Ternary[float64](lo.HasKey(receiving, to) && within(pod, to), 1, 0)
				},
			}) {
				break
			}
		}
	}
}

// allFit reports whether each pod may be evicted, and all have a harmless place on nodes.
func (p *planner) allFit(rule *descheduler.Rule, pods []*model.Pod, nodes []*model.Node, within func(*model.Pod, *model.Node) bool) bool {
	defer p.snap.Revert(p.snap.Fork())
	return lo.EveryBy(pods, func(pod *model.Pod) bool {
		if p.work >= maxWork || !p.admitsMove(rule, pod, quality.Economy) {
			return false
		}
		p.work += len(nodes)
		s := &search{planner: p, relocation: relocation{pod: pod, rank: quality.Economy}, before: p.Judge.Of(pod)}
		p.snap.Unbind(pod)
		node, found := lo.Find(nodes, func(node *model.Node) bool {
			return !scheduling.Check(pod.Class, node).Rejected() && within(pod, node) && s.harmless(node)
		})
		if found {
			p.snap.Bind(pod, node)
		}
		return found
	})
}
