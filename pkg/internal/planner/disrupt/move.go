package disrupt

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/explain"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/budget"
	"github.com/stowage-sh/stowage/pkg/internal/planner/packing"
	"github.com/stowage-sh/stowage/pkg/internal/planner/placement"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling"
	"github.com/stowage-sh/stowage/pkg/plan"
)

const (
	// nodesPerClass bounds the destinations that are offered to each class of a move
	// in a large cluster, where kube-scheduler too looks only at a sample.
	largeCluster, nodesPerClass = 150, 8
	// competingMoves is the number of earlier moves whose pods are taken to compete with
	// a move's for the same room.
	competingMoves = 8
)

// move is the removal of some nodes, and what becomes of their pods.
type move struct {
	reason  string
	sources []*candidate
	// pods holds the sources' pods by name.
	pods     []*model.Pod
	launches []*placement.Launch
	// staticReplacements are for the sources that belong to static pools. They are not among launches.
	staticReplacements []*placement.Launch
	// open holds the destinations that the pods were offered.
	open   []*model.Node
	saving float64
	// extra is how much dearer than planned each launch may turn out.
	extra float64

	noLaunches bool
	forced     bool
	stranded   []plan.Unschedulable
}

func newMove(reason string, sources ...*candidate) *move {
	m := &move{reason: reason, sources: sources, pods: podsOf(sources), extra: math.Inf(1), noLaunches: reason == plan.ReasonEmpty}
	model.SortByName(m.pods)
	return m
}

func (m *move) allLaunches() []*placement.Launch {
	return slices.Concat(m.launches, m.staticReplacements)
}

func (m *move) removes(node *model.Node) bool {
	return slices.ContainsFunc(m.sources, func(c *candidate) bool { return c.Node == node })
}

func (m *move) price() float64 {
	return lo.SumBy(m.sources, func(c *candidate) float64 { return c.price })
}

// weight is what the move disturbs: each node counts as one pod more.
func (m *move) weight() float64 {
	return lo.SumBy(m.sources, func(c *candidate) float64 { return 1 + c.weight })
}

// score is the saving for each pod disturbed.
func (m *move) score() float64 { return m.saving / m.weight() }

// simulate carries the move out on the snapshot, at the least cost that it finds.
// It returns a hold if a pod has no place. The caller reverts or commits.
func (p *planner) simulate(ctx context.Context, m *move, effort packing.Effort) *budget.Hold {
	if hold := p.removeSources(ctx, m); hold != nil {
		return hold
	}
	m.open = p.destinationsFor(m)
	return p.placeRest(ctx, m, m.open, effort)
}

// removeSources takes the move's sources out of the snapshot, and adds the replacements
// of the static ones.
func (p *planner) removeSources(ctx context.Context, m *move) *budget.Hold {
	if p.headroom == nil {
		p.headroom = p.headroomBeside(ctx, nil)
	}
	m.launches, m.staticReplacements = nil, nil
	for _, source := range m.sources {
		p.snap.RemoveNode(source.Node)
	}
	return p.replaceStatic(m)
}

// placeRest places those of the move's pods that have no node.
func (p *planner) placeRest(ctx context.Context, m *move, open []*model.Node, effort packing.Effort) *budget.Hold {
	options := placement.Options{IgnorePreferences: p.IgnorePreferences, NoLaunches: m.noLaunches, Effort: effort}
	m.launches = placement.Pods(ctx, p.Supply, placement.Request{Pods: m.pods, Open: slices.Concat(open, placement.Nodes(m.staticReplacements)), Launches: m.launches}, options).Launches
	left := placement.Unbound(m.pods)
	var lostHeadroom *budget.Hold
	if len(left) == 0 && !m.forced {
		lostHeadroom = p.keepHeadroom(ctx, m, options)
	}
	m.saving = m.price() - placement.Price(m.allLaunches())
	switch {
	case len(left) == 0 && !p.rebalanced.Holds(p.snap):
		return budget.Holdf(plan.HoldBusy, "Moving the node's pods would get in the way of rebalancing").Fixf("it is judged again after that")
	case len(left) == 0:
		return cmp.Or(lostHeadroom, m.starvesAgain())
	case options.NoLaunches:
		return budget.Holdf(plan.HoldNoPlace, "Pod %s fits no other node", left[0].Name)
	}
	why := explain.Unschedulable(p.Supply, left[0].Class)
	return &budget.Hold{Cause: plan.HoldNoPlace, Message: why.Prefixf("Pod %s has nowhere to go. ", left[0].Name)}
}

func (p *planner) destinationsFor(m *move) []*model.Node {
	if len(p.destinations) <= largeCluster {
		return slices.DeleteFunc(slices.Clone(p.destinations), m.removes)
	}
	var open []*model.Node
	roomy := p.roomFor(m.pods)
	for _, pods := range placement.ByClass(m.pods) {
		class, wanted := pods[0].Class, nodesPerClass+len(pods)
		for _, node := range roomy {
			if !class.Requests.Fits(node.Free) || m.removes(node) || scheduling.Check(class, node).Rejected() {
				continue
			}
			open = append(open, node)
			if wanted--; wanted == 0 {
				break
			}
		}
	}
	return lo.Uniq(open)
}

// roomFor returns the destinations that have, of each resource, what the most modest
// of pods asks for. In a well-packed cluster those are few.
func (p *planner) roomFor(pods []*model.Pod) []*model.Node {
	if len(pods) == 0 {
		return nil
	}
	least := placement.LeastRequests(placement.Classes(pods))
	var roomy []*model.Node
	for _, node := range p.destinations {
		if least.Fits(node.Free) {
			roomy = append(roomy, node)
		}
	}
	return roomy
}

// onExisting returns the move's pods that are planned onto nodes that exist.
func (m *move) onExisting() []*model.Pod {
	return slices.DeleteFunc(slices.Clone(m.pods), func(pod *model.Pod) bool { return pod.Node == nil || pod.Node.IsNew() })
}

// largestFirst sorts pods into the order in which they are evicted.
func largestFirst(pods []*model.Pod) {
	slices.SortStableFunc(pods, func(a, b *model.Pod) int { return cmp.Compare(b.Class.Requests.Size(), a.Class.Requests.Size()) })
}

// leaveToScheduler binds pods to the open nodes that kube-scheduler would pick for
// their successors, and reports whether all found one.
func (p *planner) leaveToScheduler(pods []*model.Pod, open []*model.Node) bool {
	largestFirst(pods)
	_, left := placement.BindInPasses(p.snap, pods, func(pod *model.Pod) *model.Node {
		node := scheduling.Choose(pod.Class, p.judge.Siblings(pod), open)
		// kube-scheduler knows nothing of addresses, and would leave the pod stuck there.
		return lo.Ternary(node != nil && node.HasAddressFor(pod.Class), node, nil)
	})
	return len(left) == 0
}

// holdsWithScheduler reports whether the pods that a simulated move sends to existing nodes
// would all bind there if kube-scheduler chose their nodes, beside those of the
// moves before it, and leave the buffers their room. It leaves the snapshot unchanged.
func (p *planner) holdsWithScheduler(ctx context.Context, m *move) bool {
	pods, open := m.onExisting(), m.open
	if len(pods) == 0 {
		return true
	}
	if len(p.destinations) <= largeCluster {
		for _, earlier := range p.moves[max(0, len(p.moves)-competingMoves):] {
			pods = append(pods, earlier.onExisting()...)
		}
	} else {
		// The scheduler is drawn to the emptiest nodes, which the sample may lack.
		open = lo.Uniq(slices.Concat(open, slices.DeleteFunc(slices.Clone(p.destinations[len(p.destinations)-nodesPerClass:]), m.removes)))
	}
	defer p.snap.Revert(p.snap.Fork())
	for _, pod := range pods {
		p.snap.Unbind(pod)
	}
	return p.leaveToScheduler(pods, open) && p.headroomBeside(ctx, m.allLaunches()).Short(p.headroom) < 0
}

// simulateWithScheduler is simulate for a move that must hold although kube-scheduler, and
// not the plan, places the successors. If the tightest plan does not, it leaves the
// existing nodes to the scheduler and buys room for whatever they then refuse.
func (p *planner) simulateWithScheduler(ctx context.Context, m *move, effort packing.Effort) *budget.Hold {
	fork := p.snap.Fork()
	if hold := p.simulate(ctx, m, effort); hold != nil || p.holdsWithScheduler(ctx, m) {
		return hold
	}
	pods := m.onExisting()
	p.snap.Revert(fork)
	if hold := p.removeSources(ctx, m); hold != nil {
		return hold
	}
	p.leaveToScheduler(pods, m.open)
	if hold := p.placeRest(ctx, m, nil, effort); hold != nil || p.holdsWithScheduler(ctx, m) {
		return hold
	}
	return budget.Holdf(plan.HoldBusy, "The room that the node's pods need is in use by other moves").Fixf("it is judged again after them")
}
