package disrupt

import (
	"cmp"
	"slices"

	"github.com/samber/lo"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/budget"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// designs/replay.md says how these were chosen.
const (
	// emptyingPart is the price of a pool's emptying nodes, as a multiple of all that the pool wastes.
	emptyingPart = 2.5
	// leastWaste is the part of its price that a node must waste to be emptied.
	leastWaste = 0.03
	// stickiness favours the nodes that are emptying already, as each change costs writes and progress.
	stickiness = 2.0
)

// chooseEmptying names, in each pool, the nodes that waste most for each pod that has yet to leave.
func (p *planner) chooseEmptying() {
	if p.EvictionCost == 0 {
		return
	}
	// A node is not newly chosen for room that pods are planned into.
	staying := lo.Filter(p.candidates, func(c *candidate, _ int) bool {
		return !c.removed && !c.outgoing() && c.Settled() && (c.emptying() || !p.receiving[c.Node])
	})
	for _, nodes := range lo.PartitionBy(staying, func(c *candidate) *model.Pool { return c.Pool }) {
		spare := emptyingPart * lo.SumBy(nodes, func(c *candidate) float64 { return max(0, c.comingWaste()) })
		// The taint outweighs a soft spread, so each zone keeps half of its nodes without it.
		inZone, chosen := lo.CountValuesBy(nodes, (*candidate).Zone), map[string]int{}
		slices.SortStableFunc(nodes, func(a, b *candidate) int { return cmp.Compare(b.emptyingScore(), a.emptyingScore()) })
		for _, c := range nodes {
			if chosen[c.Zone()] < inZone[c.Zone()]/2 && spare > c.price/2 && c.comingWaste() > leastWaste*c.price && p.couldEmpty(c) {
				spare -= c.price
				chosen[c.Zone()]++
				p.Plan.Emptying = append(p.Plan.Emptying, c.Name)
			}
		}
	}
	slices.Sort(p.Plan.Emptying)
}

func (c *candidate) emptying() bool { return kube.HasTaint(c.Object.Spec.Taints, kube.AvoidedTaint) }

// comingWaste is what the node will waste once its pods that end by themselves have.
func (c *candidate) comingWaste() float64 { return c.waste + c.finishing }

func (c *candidate) emptyingScore() float64 {
	score := c.comingWaste() / float64(1+len(lo.Reject(c.pods, finishes)))
	return score * lo.Ternary(c.emptying(), stickiness, 1)
}

// couldEmpty reports whether nothing but the wait for its pods keeps a node.
func (p *planner) couldEmpty(c *candidate) bool {
	lasting := lo.Reject(c.pods, finishes)
	return p.stops(c, plan.ReasonEmpty) == nil && c.price > 0 && !c.Pool.Static && c.Pool.Object.Spec.Disruption.ConsolidateAfter != karpv1.Never &&
		!p.ledger.Closed(c.Pool, plan.ReasonEmpty) && c.Object.Annotations[karpv1.DoNotDisruptAnnotationKey] != "true" &&
		!slices.ContainsFunc(lasting, func(pod *model.Pod) bool {
			return pod.Owner == "" || budget.Protected(pod.Object, p.snap.Now) || kube.HasWorkToLose(pod.Object)
		})
}
