// Package placement finds nodes for a set of pods: room that exists first, then the
// cheapest new nodes. The planners share it.
//
// It works in rounds. A round states the waiting pods as a packing problem, solves
// it, and binds the answer pod by pod under kube-scheduler's filters, so nothing
// that the packer believes is taken on trust. What a round leaves goes to the
// next, with pools at their limit gone and preferences on hosts dropped.
package placement

import (
	"context"
	"slices"

	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/packing"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling/supply"
)

// maxRounds bounds the work on inputs where each round places only a few pods.
const maxRounds = 24

// Options change how pods are placed.
type Options struct {
	IgnorePreferences bool
	// NoLaunches keeps pods to the open nodes.
	NoLaunches bool
	Effort     packing.Effort
}

// Launch is a node that was added to the snapshot.
type Launch struct {
	Node  *model.Node
	Offer *supply.Offer
	// Spare holds the pods of buffers that the node has room for. They are not bound.
	Spare []*model.Pod
	// sealed is set if the node's spare room is what keeps its fallbacks possible.
	sealed bool
}

// Nodes returns the node of each launch.
func Nodes(launches []*Launch) []*model.Node {
	return lo.Map(launches, func(launch *Launch, _ int) *model.Node { return launch.Node })
}

// Price adds up the launches' hourly prices.
func Price(launches []*Launch) float64 {
	return lo.SumBy(launches, func(launch *Launch) float64 { return launch.Offer.Price })
}

// Classes returns the class of each pod.
func Classes(pods []*model.Pod) []*model.PodClass {
	return lo.Map(pods, func(pod *model.Pod, _ int) *model.PodClass { return pod.Class })
}

// Unbound returns those of pods that have no node.
func Unbound(pods []*model.Pod) []*model.Pod {
	return lo.Filter(pods, func(pod *model.Pod, _ int) bool { return pod.Node == nil })
}

// Placeable returns those of pods that have no node, and nothing that rules out every node.
func Placeable(pods []*model.Pod) []*model.Pod {
	return lo.Filter(pods, func(pod *model.Pod, _ int) bool { return pod.Node == nil && pod.Class.Obstacle == nil })
}

// ByClass splits pods by class, and keeps their order.
func ByClass(pods []*model.Pod) [][]*model.Pod {
	return lo.PartitionBy(pods, func(pod *model.Pod) *model.PodClass { return pod.Class })
}

// Fits reports whether a pod would pass kube-scheduler's filters on a node, and get an address there.
func Fits(class *model.PodClass, node *model.Node) bool {
	return !scheduling.Check(class, node).Rejected() && node.HasAddressFor(class)
}

// Request is a set of pods and the room that they may use.
type Request struct {
	// Pods are in order of name. Those that have a node stay there.
	Pods []*model.Pod
	Open []*model.Node
	// Launches are those of an earlier call for the same plan. They are open too,
	// and the result includes them.
	Launches []*Launch
}

// Result is what Pods did besides binding pods.
type Result struct {
	Launches []*Launch
	// Limited is set if a pool's limit, a reservation's size or a subnet's stood in the way of some pod.
	Limited bool
}

// Pods binds pods to open nodes or to new ones, in the supply's snapshot. A pod
// that has no node afterwards can have none.
func Pods(ctx context.Context, supply *supply.Supply, request Request, options Options) Result {
	p := &placer{
		Options: options, Result: Result{Launches: slices.Clone(request.Launches)}, snap: supply.Snapshot, supply: supply,
		open: slices.Concat(request.Open, Nodes(request.Launches)), waiting: map[*model.PodClass][]*model.Pod{},
	}
	p.wait(Placeable(request.Pods))
	if !p.bindAllDirectly() {
		p.runRounds(ctx)
		p.placeRest(ctx)
		p.recheck()
	}
	p.mixOwners()
	return p.Result
}

// placer is the state of one call of Pods.
type placer struct {
	Options
	Result
	snap   *model.Snapshot
	supply *supply.Supply
	// open holds the nodes that may take pods, launches included.
	open []*model.Node

	classes []*model.PodClass
	waiting map[*model.PodClass][]*model.Pod
	// bound holds the pods that were given a node, in an order that works.
	bound []*model.Pod
	// unsettled is set once nodes came or went after some pod was bound.
	unsettled bool
}

func (p *placer) runRounds(ctx context.Context) {
	relaxed := p.IgnorePreferences
	for range maxRounds {
		p.classes = slices.DeleteFunc(p.classes, func(class *model.PodClass) bool { return len(p.waiting[class]) == 0 })
		if len(p.classes) == 0 {
			return
		}
		before := len(p.bound)
		r := p.newRound(relaxed)
		solution := r.solve(ctx)
		limited := p.commit(r, solution) || solution.Limited
		p.Limited = p.Limited || limited

		progress := len(p.bound) > before
		if ctx.Err() != nil || !progress && relaxed {
			return
		}
		// Pods that only a limit or a shortage held back deserve their preferences elsewhere.
		relaxed = relaxed || !progress || !limited
	}
}

// wait adds pods to those that are to be placed.
func (p *placer) wait(pods []*model.Pod) {
	p.classes = lo.Uniq(append(p.classes, Classes(pods)...))
	for _, pod := range pods {
		p.waiting[pod.Class] = append(p.waiting[pod.Class], pod)
	}
}

// bind gives the next waiting pod of class the node.
func (p *placer) bind(class *model.PodClass, node *model.Node) {
	pod := p.waiting[class][0]
	p.waiting[class] = p.waiting[class][1:]
	p.snap.Bind(pod, node)
	p.bound = append(p.bound, pod)
}

// launch adds a node. Trimmed says that it was packed below its room, for breadth.
func (p *placer) launch(offer *supply.Offer, trimmed bool) *model.Node {
	node := p.supply.Launch(offer)
	sealed := trimmed || offer.Template.HasMinValues()
	p.Launches, p.open = append(p.Launches, &Launch{Node: node, Offer: offer, sealed: sealed}), append(p.open, node)
	p.unsettled = p.unsettled || len(p.bound) > 0
	return node
}

// Pods returns the launch's pods, without those of DaemonSets.
func (l *Launch) Pods() []*model.Pod {
	return slices.DeleteFunc(slices.Clone(l.Node.Pods), func(pod *model.Pod) bool { return pod.Daemon })
}

// Demand sums up the launch's pods and its spare room.
func (l *Launch) Demand(supply *supply.Supply) *supply.Demand {
	demand := supply.DemandOf(Classes(append(l.Pods(), l.Spare...)))
	if l.Node.Pool.Static {
		demand.KeepZone(supply.Snapshot)
	}
	return demand
}
