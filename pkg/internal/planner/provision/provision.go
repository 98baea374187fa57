// Package provision plans nodes for the pods that have none, for static pools that are
// below their replicas, and for CapacityBuffers.
package provision

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/explain"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/packing"
	"github.com/stowage-sh/stowage/pkg/internal/planner/placement"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling/supply"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// Options are the settings that change a plan.
type Options struct {
	// IgnorePreferences disregards preferred affinity and ScheduleAnyway spreads.
	IgnorePreferences bool
	// BestEffortMinValues launches a node even if it cannot honour minValues.
	BestEffortMinValues bool
	// PendingOnly leaves pods on nodes that are being deleted where they are.
	PendingOnly bool
	// RolloutWait is how long a rollout's new pod may wait for the room of an old one before
	// it is planned for. Such a pod is in no list of the plan.
	RolloutWait time.Duration
	// Caps bound the nodes of all pools together.
	Caps model.Caps
}

// Plan finds a place for each pending pod, and for each pod that a node's deletion
// is about to displace. It also fills the static pools and the buffers. Equal clusters
// give equal plans. If ctx ends early the plan is still valid, but may cost more or leave
// out pods that have a place.
func Plan(ctx context.Context, cluster *model.Cluster, options Options) *plan.Plan {
	return RunOn(ctx, model.ForDemand(cluster), cluster, options, false).Plan
}

// Outcome is a plan and the simulated cluster that it leads to, from which another
// planner can go on.
type Outcome struct {
	Plan *plan.Plan
	// Supply is for pods, and Static for the static pools.
	Supply, Static *supply.Supply
	// Open holds the nodes that exist or are on their way, and are not on their way out.
	Open []*model.Node
	// Placed holds the pods that the plan gave a node, and Launched those of them
	// whose node is new and not static.
	Placed, Launched []*model.Pod

	taken   map[string]bool
	numbers map[string]int
}

// Run is Plan for other planners. With forRunning, the supply also serves the pods
// that have a node.
func Run(ctx context.Context, cluster *model.Cluster, options Options, forRunning bool) *Outcome {
	return RunOn(ctx, model.New(cluster), cluster, options, forRunning)
}

// RunOn is Run on a new snapshot of the cluster.
func RunOn(ctx context.Context, snap *model.Snapshot, cluster *model.Cluster, options Options, forRunning bool) *Outcome {
	snap.ApplyCaps(cluster, options.Caps)
	p := &planner{snap: snap, options: placement.Options{IgnorePreferences: options.IgnorePreferences, Effort: packing.Thorough}}
	p.findDemand(options.PendingOnly)
	p.dropRollouts(cluster, options.RolloutWait)
	classes := snap.Classes
	if !forRunning {
		classes = placement.Classes(p.demand)
		classes = append(classes, lo.Compact(lo.Map(snap.Buffers, func(buffer *model.Buffer, _ int) *model.PodClass { return buffer.Class }))...)
	}
	p.supply = supply.New(snap, classes, supply.Options{BestEffortMinValues: options.BestEffortMinValues})

	o := &Outcome{Plan: plan.New(), Supply: p.supply, Static: p.supply.OfStatic(), Open: slices.Clone(p.open), taken: map[string]bool{}, numbers: map[string]int{}}
	o.Plan.Starved = starved(snap)
	for _, node := range snap.Nodes {
		o.taken[node.Name] = true
	}
	outgrown := explain.Outgrown(snap, p.open)

	p.holdNominations()
	p.findAssignments(cluster.Assignments)
	var fixed []*placement.Launch
	fixed, o.Plan.StaticPools = FillStatic(o.Static)
	p.open = append(p.open, placement.Nodes(fixed)...)
	p.placeAll(ctx)
	p.reportPods(o)
	o.Plan.Buffers = p.fillBuffers(ctx)

	o.AddLaunches(append(p.launches, fixed...), math.Inf(1))
	o.Total()
	o.Plan.Warnings = append(o.Plan.Warnings, slices.Concat(explain.Warnings(p.supply, p.demand), outgrown, shortfalls(o.Plan))...)
	return o
}

type planner struct {
	snap    *model.Snapshot
	supply  *supply.Supply
	options placement.Options

	// demand holds the pods to plan for, by name.
	demand []*model.Pod
	open   []*model.Node
	// preempting holds the pods whose nominated node has no room for them yet.
	preempting map[*model.Pod]bool
	// assigned returns the node that an earlier plan gave a pod, or nil.
	assigned func(*model.Pod) *model.Node

	launches []*placement.Launch
}

// strategy is one way to go about placing the demand.
type strategy struct {
	// byPriority places each priority before the next, which may then lose the
	// room that earlier plans gave it.
	byPriority        bool
	ignorePreferences bool
}

// placeAll places all pods together, which is cheapest. If that leaves a pod
// without a node, it also tries ways that cost more but may serve more pods, or
// more important ones.
func (p *planner) placeAll(ctx context.Context) {
	waiting := placement.Unbound(p.demand)
	fork := p.snap.Fork()
	best := strategy{ignorePreferences: p.options.IgnorePreferences}
	limited := p.run(ctx, waiting, best)
	bestLeft := leftOut(waiting)
	if len(bestLeft) == 0 {
		return
	}

	var others []strategy
	outranks := slices.ContainsFunc(waiting, func(pod *model.Pod) bool { return pod.Node != nil && pod.Class.Priority < bestLeft[0] })
	if outranks {
		others = append(others, strategy{true, best.ignorePreferences})
	}
	if limited && !best.ignorePreferences {
		others = append(others, strategy{outranks, true})
	}
	last := best
	for _, other := range others {
		if ctx.Err() != nil {
			break
		}
		p.snap.Revert(fork)
		p.run(ctx, waiting, other)
		last = other
		if left := leftOut(waiting); slices.Compare(left, bestLeft) < 0 {
			best, bestLeft = other, left
		}
	}
	if last != best {
		p.snap.Revert(fork)
		p.run(ctx, waiting, best)
	}
}

// leftOut returns the priorities of the pods without a node, highest first.
func leftOut(pods []*model.Pod) []int32 {
	priorities := lo.Map(placement.Placeable(pods), func(pod *model.Pod, _ int) int32 { return pod.Class.Priority })
	slices.SortFunc(priorities, func(a, b int32) int { return cmp.Compare(b, a) })
	return priorities
}

// run places pods and reports whether a limit was in the way.
func (p *planner) run(ctx context.Context, pods []*model.Pod, how strategy) (limited bool) {
	batches := [][]*model.Pod{pods}
	if how.byPriority {
		batches = lo.PartitionBy(pods, func(pod *model.Pod) int32 { return pod.Class.Priority })
		slices.SortFunc(batches, func(a, b []*model.Pod) int { return cmp.Compare(b[0].Class.Priority, a[0].Class.Priority) })
	}
	options := p.options
	options.IgnorePreferences = how.ignorePreferences

	var result placement.Result
	for _, batch := range batches {
		result = placement.Pods(ctx, p.supply, placement.Request{Pods: p.keepAssignments(batch), Open: p.open, Launches: result.Launches}, options)
		limited = limited || result.Limited
	}
	p.launches = result.Launches
	return limited
}
