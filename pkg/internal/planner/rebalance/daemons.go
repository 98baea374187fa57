package rebalance

import (
	"cmp"
	"context"
	"slices"

	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/descheduler"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/placement"
	"github.com/stowage-sh/stowage/pkg/internal/planner/quality"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling/supply"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// roomRule is the one rule that needs no policy.
var roomRule = &descheduler.Rule{Strategy: plan.ReasonDaemonSet, Evictor: descheduler.LenientEvictor()}

// makeRoom moves the fewest pods off each starved node that let its DaemonSet pods bind. As
// many nodes of a pool take their turn as its budgets would let be replaced.
func (p *planner) makeRoom(ctx context.Context) {
	turns := map[*model.Pool]int{}
	for _, node := range p.Starved {
		if turns[node.Pool] >= p.Ledger.Allowance(node.Pool, plan.ReasonDaemonSet) {
			continue
		}
		moved := lo.CountBy(p.fewestFor(node), func(pod *model.Pod) bool {
			return p.relocate(ctx, relocation{
				rule: roomRule, pod: pod, rank: quality.Faults, why: "DaemonSet " + node.Starved[0].Set.Name + " needs its room", mayLaunch: true,
				gain: func(to *model.Node) float64 { return lo.Ternary[float64](len(to.Starved) == 0, 1, 0) },
			})
		})
		turns[node.Pool] += min(moved, 1)
	}
}

// fewestFor returns the pods whose leaving gives a node's starved pods their room, or none if
// no choice would. Each is the one that frees most of what is still lacking, and of equals the smallest.
func (p *planner) fewestFor(node *model.Node) (chosen []*model.Pod) {
	lacking := slices.Clone(node.Starved[len(node.Starved)-1].Lacking)
	freed := func(pod *model.Pod) (part float64) {
		for i, amount := range lacking {
			if amount > 0 {
				part += float64(min(amount, pod.Class.Requests[i])) / float64(amount)
			}
		}
		return part
	}
	pods := lo.Filter(inOrder(roomRule, runningPods(node)), func(pod *model.Pod, _ int) bool {
		return p.admitsMove(roomRule, pod, quality.Faults) && p.Movable(pod) && p.hasPlace(pod)
	})
	for slices.Max(lacking) > 0 {
		pod, at := lo.MaxIndexBy(pods, func(a, b *model.Pod) bool {
			return cmp.Or(cmp.Compare(freed(a), freed(b)), cmp.Compare(b.Class.Requests.Size(), a.Class.Requests.Size())) > 0
		})
		if at < 0 || freed(pod) == 0 {
			return nil
		}
		lacking.Sub(pod.Class.Requests)
		chosen, pods = append(chosen, pod), slices.Delete(pods, at, at+1)
	}
	return chosen
}

// hasPlace reports whether another node, or a new one, would take a pod.
func (p *planner) hasPlace(pod *model.Pod) bool {
	from := pod.Node
	defer p.snap.Revert(p.snap.Fork())
	p.snap.Unbind(pod)
	return slices.ContainsFunc(slices.Concat(p.Open, p.Held), func(node *model.Node) bool { return node != from && placement.Fits(pod.Class, node) }) ||
		slices.ContainsFunc(p.Supply.Templates, func(template *supply.Template) bool {
			return p.Supply.Try(pod.Class, template).Stage == supply.Launchable
		})
}
