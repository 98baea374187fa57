package disrupt

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/kube/message"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/budget"
	"github.com/stowage-sh/stowage/pkg/internal/planner/packing"
	"github.com/stowage-sh/stowage/pkg/internal/planner/placement"
	"github.com/stowage-sh/stowage/pkg/internal/planner/provision"
	"github.com/stowage-sh/stowage/pkg/internal/planner/rebalance"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// checkEffort is higher than a trial's, since giving a move up is costly.
const checkEffort packing.Effort = 0.3

// Check judges an active move on the present state. Budgets are not asked again:
// the move has spent them, and the Eviction API holds it to the PodDisruptionBudgets.
func Check(ctx context.Context, cluster *model.Cluster, options Options, active ActiveMove) Verdict {
	p := newPlanner(provision.Run(ctx, cluster, options.Options, true), cluster, options)
	named := func(claims []string) []*model.Node {
		return slices.DeleteFunc(slices.Clone(p.snap.Nodes), func(node *model.Node) bool {
			return node.Claim == nil || node.Deleting || !slices.Contains(claims, node.Claim.Name)
		})
	}
	sources, replacements := named(active.Sources), named(active.Replacements)
	var pods []*model.Pod
	for _, node := range sources {
		if node.Pool == nil {
			return Verdict{Obstacle: fmt.Sprintf("The NodePool of node %s is gone", node.Name)}
		}
		if hold := p.ledger.Protection(node, active.Reason); hold != nil {
			return Verdict{Obstacle: hold.String()}
		}
		own := lo.Reject(p.ledger.RunningPods(node), func(pod *model.Pod, _ int) bool { return pod.Daemon })
		if hold := p.newPodHold(node, own, active.Reason); hold != nil {
			return Verdict{Obstacle: hold.String()}
		}
		pods = append(pods, own...)
	}
	model.SortByName(pods)
	for _, node := range sources {
		p.snap.RemoveNode(node)
	}
	p.assess()
	// A node whose pods have just changed is where the earlier waves went.
	usable := lo.Keyify(append(lo.Without(p.destinations, sources...), replacements...))
	open := lo.Filter(p.Open, func(node *model.Node, _ int) bool { return lo.HasKey(usable, node) })

	avoid := p.outgoingWithRoom(pods, sources)
	// Pods keep the room that is held for them, unless that leaves others without.
	if len(p.fit(ctx, pods, open, checkEffort)) > 0 {
		for _, pod := range pods {
			if pod.Node != nil {
				p.snap.Unbind(pod)
			}
		}
		if stuck := p.fit(ctx, pods, open, checkEffort); len(stuck) > 0 {
			return Verdict{Obstacle: message.Newf("Pod %s no longer has a place on the other nodes", stuck[0].Name).String()}
		}
	}
	return Verdict{Place: inOrder(pods, replacements), Avoid: avoid}
}

// outgoingWithRoom returns the nodes that are due to go and would take one of pods. Of many
// it returns the emptiest, to which kube-scheduler is drawn.
func (p *planner) outgoingWithRoom(pods []*model.Pod, sources []*model.Node) (names []string) {
	classes := lo.Uniq(placement.Classes(pods))
	roomy := lo.FilterMap(p.candidates, func(c *candidate, _ int) (*model.Node, bool) {
		return c.Node, c.outgoing() && !slices.Contains(sources, c.Node) &&
			slices.ContainsFunc(classes, func(class *model.PodClass) bool { return !scheduling.CheckNode(class, c.Node).Rejected() })
	})
	slices.SortStableFunc(roomy, func(a, b *model.Node) int { return cmp.Compare(b.Free.Size(), a.Free.Size()) })
	for _, node := range lo.Slice(roomy, 0, rebalance.MaxAvoided) {
		names = append(names, node.Name)
	}
	return names
}

// newPodHold returns a hold if a pod has arrived since the move was planned that
// would have kept its node.
func (p *planner) newPodHold(node *model.Node, pods []*model.Pod, reason string) *budget.Hold {
	if len(pods) == 0 || node.Object == nil {
		return nil
	}
	if at := slices.IndexFunc(pods, func(pod *model.Pod) bool { return weightOf(pod) > 0 }); at >= 0 && reason == plan.ReasonEmpty {
		return budget.Holdf(plan.HoldBusy, "The node is no longer empty: pod %s runs on it", pods[at].Name)
	}
	c := p.newCandidate(node)
	c.pods = pods
	return cmp.Or(unpredictable(pods), p.podHold(c, reason))
}

func inOrder(pods []*model.Pod, replacements []*model.Node) (places []plan.Placement) {
	largestFirst(pods)
	slices.SortStableFunc(pods, func(a, b *model.Pod) int {
		return slices.Index(replacements, a.Node) - slices.Index(replacements, b.Node)
	})
	for i, pod := range pods {
		if i == 0 || pod.Node != pods[i-1].Node {
			places = append(places, provision.Placement(pod.Node))
		}
		last := &places[len(places)-1]
		last.Pods = append(last.Pods, pod.Name)
	}
	return places
}
