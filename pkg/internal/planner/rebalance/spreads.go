package rebalance

import (
	"context"
	"fmt"
	"slices"

	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/descheduler"
	"github.com/stowage-sh/stowage/pkg/internal/kube/message"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/quality"
)

// lastResort is the gain of a new host: less than that of any host that helps.
const lastResort = 0.5

// repairSpreads takes the hard spreads first, as their repair may change the others.
func (p *planner) repairSpreads(ctx context.Context, rule *descheduler.Rule) {
	sources := lo.Keyify(p.sources)
	hard, soft := lo.FilterReject(p.Judge.Spreads, func(spread *quality.Spread, _ int) bool { return spread.Hard })
	for _, spread := range append(hard, soft...) {
		if !spread.Broken() {
			continue
		}
		owners := lo.Filter(spread.Owners, func(pod *model.Pod, _ int) bool {
			own := constraintOf(pod, spread)
			return unmoved(pod) && lo.HasKey(sources, pod.Node) && spread.Sees(pod.Node) && own.Self && quality.Repairs(rule, pod, own)
		})
		p.level(ctx, rule, spread, inOrder(rule, lo.Uniq(owners)))
		if warning := unconstrainedWarning(p.snap, spread); warning != "" {
			p.Warnings = append(p.Warnings, warning)
		}
	}
}

func constraintOf(pod *model.Pod, spread *quality.Spread) *model.Rule {
	return &pod.Class.Rules[slices.IndexFunc(pod.Class.Rules, func(rule model.Rule) bool {
		return rule.Kind == model.Spread && rule.Counter == spread.Counter
	})]
}

// level moves pods from the fullest domain to the emptiest, which takes the fewest moves.
func (p *planner) level(ctx context.Context, rule *descheduler.Rule, spread *quality.Spread, pods []*model.Pod) {
	for len(pods) > 0 {
		pod, at := lo.MaxIndexBy(pods, func(a, b *model.Pod) bool { return spread.At(a.Node) > spread.At(b.Node) })
		pods = slices.Delete(pods, at, at+1)
		here, lowest, maxSkew := spread.At(pod.Node), spread.Lowest(), constraintOf(pod, spread).MaxSkew
		if here-lowest <= spread.MaxSkew {
			return
		}
		if here-lowest <= maxSkew {
			continue
		}
		domain := pod.Node.Domains[spread.Key.ID]
		p.relocate(ctx, relocation{
			rule: rule, pod: pod, rank: spread.Rank(), mayLaunch: true,
			why: fmt.Sprintf("its spread over %s has a skew of %d, and allows %d", spread.Key.Label, here-lowest, maxSkew),
			gain: func(node *model.Node) float64 {
				switch gap := here - spread.At(node); {
				case gap <= maxSkew || !spread.Sees(node) || node.Domains[spread.Key.ID] == domain:
					return 0
				case spread.Key.PerNode && node.IsNew():
					return lastResort
				default:
					return float64(gap)
				}
			},
		})
	}
}

// unconstrainedWarning returns a warning if a spread stays broken while its fullest domain
// holds pods that only match its selector.
func unconstrainedWarning(snap *model.Snapshot, spread *quality.Spread) string {
	if !spread.Broken() {
		return ""
	}
	most, owners := spread.Most(), lo.Keyify(spread.Owners)
	for _, node := range snap.Nodes {
		if !spread.Sees(node) || spread.At(node) < most {
			continue
		}
		for _, pod := range runningPods(node) {
			if pod.Class.CountedBy(spread.Counter) && !lo.HasKey(owners, pod) {
				return message.Newf("%s skews the spread of pod %s over %s but has no such constraint, so it is not moved",
					lo.CoalesceOrEmpty(pod.Owner, "Pod "+pod.Name), spread.Owners[0].Name, spread.Key.Label).Fixf("narrow the labelSelector, or give it the constraint").String()
			}
		}
	}
	return ""
}
