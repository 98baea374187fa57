// Package rebalance plans the evictions that make room for DaemonSets, and those that a
// descheduler policy asks for. A pod moves only if the simulation gives its successor a
// better place, which kube-scheduler can be made to choose. designs/rebalancing.md has the reasons.
package rebalance

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-sh/stowage/pkg/internal/descheduler"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/budget"
	"github.com/stowage-sh/stowage/pkg/internal/planner/placement"
	"github.com/stowage-sh/stowage/pkg/internal/planner/quality"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling/supply"
)

// Work bounds a rule's turn in place of a clock. Its unit is one look at a node. Each
// rule has its own allowance, so that one with much to do starves no other.
const (
	maxWork = 40_000_000
	// relocationWork is what any relocation costs, and weighWork what it costs to score a node
	// or to judge a move.
	relocationWork, weighWork = 2000, 20
)

// Options say what to rebalance. Without a policy, nothing is.
type Options struct {
	Policy *descheduler.Policy
	Usage  descheduler.Usage
	// Conditions are the node conditions that the taint strategy drains, besides
	// Node Problem Detector's permanent faults.
	Conditions []quality.Condition
	// Live is set by a controller, which plans again and again.
	Live *Live
}

// Live is what a controller adds to a round. Such a round plans all the moves that a
// PodDisruptionBudget will allow in turn, so that a new node is sized for them all.
type Live struct {
	// Evicted holds what has been spent of the policy's caps.
	Evicted budget.Tally
	// Periodic allows the strategies whose own effect would not stop them.
	Periodic bool
	// BackingOff reports whether a pod is to be left alone for now.
	BackingOff func(*corev1.Pod, descheduler.Strategy) bool
	// Begin is called as each rule's turn begins, and its result as that ends.
	Begin func(*descheduler.Rule) (end func())
}

// Quality returns the measures that go with the options.
func (o Options) Quality(ignorePreferences bool) quality.Options {
	return quality.Options{IgnorePreferences: ignorePreferences, Policy: o.Policy, Conditions: append([]quality.Condition{
		{Type: "KernelDeadlock", Status: corev1.ConditionTrue}, {Type: "ReadonlyFilesystem", Status: corev1.ConditionTrue},
	}, o.Conditions...)}
}

// Round is the simulation that rebalancing goes on from.
type Round struct {
	Cluster *model.Cluster
	Supply  *supply.Supply
	Ledger  *budget.Ledger
	Judge   *quality.Judge
	// Running holds the nodes that are ready and not on their way out, and Open those
	// of them that may take pods.
	Running, Open []*model.Node
	// Held holds the nodes that earlier rounds launched, and that are not open yet.
	Held []*model.Node
	// Kept reports whether a node must lose no pod.
	Kept func(*model.Node) bool
	// Starved holds the nodes on which room is to be made, by moving pods that are Movable.
	Starved []*model.Node
	Movable func(*model.Pod) bool
}

// Move is one eviction. Its pod is bound to its destination, if it has one.
type Move struct {
	Rule *descheduler.Rule
	Pod  *model.Pod
	From *model.Node
	// Why is a phrase about the pod.
	Why string
	// Avoid holds the nodes that must be closed for the successor to go as planned.
	Avoid []*model.Node
	// Stranded is set if the pod will have a successor, and no place was found.
	Stranded bool
}

// Result is what a round did to the snapshot.
type Result struct {
	// Moves is in an order that works.
	Moves    []*Move
	Launches []*placement.Launch
	Warnings []string

	// dependent holds the moved pods whose place depends on other pods and nodes.
	dependent []*model.Pod
}

// Holds reports whether kube-scheduler would still accept each move. A later move,
// or a node in a new zone, can break a spread or an affinity that held.
func (r *Result) Holds(snap *model.Snapshot) bool {
	return !slices.ContainsFunc(r.dependent, func(pod *model.Pod) bool {
		node := pod.Node
		if node == nil {
			return false
		}
		defer snap.Revert(snap.Fork())
		snap.Unbind(pod)
		return slices.ContainsFunc(pod.Class.Rules, func(rule model.Rule) bool { return dependsOnOthers(rule) && !scheduling.Holds(&rule, node) })
	})
}

func dependsOnOthers(rule model.Rule) bool { return !rule.Soft && rule.Kind != model.Repel }

type planner struct {
	Options
	Round
	Result
	snap  *model.Snapshot
	facts descheduler.Facts
	// evicted holds pods by name, and rolling the workloads that are replacing theirs.
	evicted map[string]bool
	rolling map[kube.WorkloadRef]bool
	// sources holds the running nodes that the policy selects.
	sources []*model.Node
	// work is what this rule's turn has done.
	work int
	// failed holds the relocations that found no place in this rule's turn.
	failed map[attempt]bool
}

// Run plans one pass on the round's snapshot and ledger.
// If ctx ends early, the result holds the moves that were found so far.
func Run(ctx context.Context, round Round, options Options) Result {
	snap, policy := round.Supply.Snapshot, options.Policy
	p := &planner{Options: options, Round: round, snap: snap, facts: evictorFacts(round.Cluster), evicted: map[string]bool{}, rolling: rollouts(snap.Pods, snap.Now)}
	p.apply(ctx, roomRule)
	if policy == nil {
		return p.Result
	}
	round.Ledger.Cap(budget.Caps{PerNode: policy.MaxPerNode, PerNamespace: policy.MaxPerNamespace, Total: policy.MaxTotal}, lo.FromPtr(options.Live).Evicted)
	p.sources = slices.DeleteFunc(slices.Clone(round.Running), func(node *model.Node) bool { return !round.Judge.Selected(node) })
	for _, rule := range policy.Rules {
		if options.Live == nil {
			p.apply(ctx, rule)
		} else if options.Live.Periodic || !rule.Periodic() {
			end := options.Live.Begin(rule)
			p.apply(ctx, rule)
			end()
		}
	}
	return p.Result
}

func (p *planner) apply(ctx context.Context, rule *descheduler.Rule) {
	p.failed, p.work = map[attempt]bool{}, 0
	earlier := len(p.Launches)
	switch rule.Strategy {
	case roomRule.Strategy:
		p.makeRoom(ctx)
	case descheduler.NodeTaints, descheduler.PodAntiAffinity:
		p.repairFaults(ctx, rule)
	case descheduler.NodeAffinity:
		p.repairFaults(ctx, rule)
		p.followPreferences(ctx, rule)
	case descheduler.TopologySpread:
		p.repairSpreads(ctx, rule)
	case descheduler.Duplicates:
		p.separateDuplicates(ctx, rule)
	case descheduler.LowUtilization:
		p.relieveNodes(ctx, rule)
	case descheduler.HighUtilization:
		p.emptyNodes(ctx, rule)
	case descheduler.TooManyRestarts, descheduler.FailedPods, descheduler.PodLifeTime:
		p.cleanUp(ctx, rule)
	}
	p.repack(ctx, earlier)
	if p.work >= maxWork {
		p.Warnings = append(p.Warnings, fmt.Sprintf("%s has more pods to judge than one pass takes on; if that lasts, narrow its namespaces or selectors", rule.Strategy))
	}
}

// runningPods returns the pods that run on nodes and have not been moved.
func runningPods(nodes ...*model.Node) (pods []*model.Pod) {
	for _, node := range nodes {
		for _, pod := range node.Pods {
			if unmoved(pod) {
				pods = append(pods, pod)
			}
		}
	}
	return pods
}

func unmoved(pod *model.Pod) bool {
	return pod.Node != nil && pod.Object != nil && !kube.Outgoing(pod.Object) && pod.Node.Object != nil && pod.Object.Spec.NodeName == pod.Node.Name
}

func inOrder(rule *descheduler.Rule, pods []*model.Pod) []*model.Pod {
	slices.SortFunc(pods, func(a, b *model.Pod) int {
		return cmp.Or(rule.Compare(a.Object, b.Object), cmp.Compare(a.Name, b.Name))
	})
	return pods
}
