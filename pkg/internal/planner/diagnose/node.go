package diagnose

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/explain"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/disrupt"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling/supply"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// Node plans a round of disruption and reports on one node, which may be named by its
// NodeClaim.
func Node(ctx context.Context, cluster *model.Cluster, name string, options disrupt.Options) (*NodeReport, error) {
	snap := model.New(cluster)
	node, found := lo.Find(snap.Existing, func(node *model.Node) bool {
		return node.Name == name || node.Claim != nil && node.Claim.Name == name
	})
	if !found {
		return nil, notFound("node", name, lo.Map(snap.Existing, func(node *model.Node, _ int) string { return node.Name }))
	}
	requested := slices.Clone(node.Allocatable)
	requested.Sub(node.Free)
	report := &NodeReport{
		Node: node.Name, NodePool: node.Labels[karpv1.NodePoolLabelKey], Pods: []NodePod{},
		Requested: listOf(snap.Schema, requested), Allocatable: listOf(snap.Schema, node.Allocatable),
	}
	switch {
	case node.Deleting || node.Leaving:
		report.State, report.Reason = Leaving, "The node is being removed; its events name any pod that holds up the drain"
	case node.Pool == nil && report.NodePool != "":
		report.State, report.Reason = Ignored, fmt.Sprintf("The node names NodePool %q, which does not exist or is not in the input, so it is not consolidated", report.NodePool)
	case node.Pool == nil:
		report.State, report.Reason = Ignored, "The node belongs to no NodePool, so Stowage never removes it"
	case node.Object == nil:
		report.State, report.Cause, report.Reason = Stays, plan.HoldBusy, "The NodeClaim has no Node yet; its conditions say how far the launch has come"
	default:
		report.State, report.Cause, report.Reason = nodeOutcome(disrupt.Plan(ctx, cluster, options), node.Name)
	}

	pods := lo.Reject(node.Pods, func(pod *model.Pod, _ int) bool { return pod.Daemon })
	others := lo.Without(snap.Existing, node)
	for _, pod := range pods {
		fork := snap.Fork()
		snap.Unbind(pod)
		report.Pods = append(report.Pods, NodePod{Pod: pod.Name, Elsewhere: verdicts(snap, pod.Class, others)})
		snap.Revert(fork)
	}
	available := supply.New(snap, snap.Classes, supply.Options{BestEffortMinValues: options.BestEffortMinValues})
	report.Warnings = lo.Concat(explain.RuleWarnings(available, pods), explain.DaemonWarnings(available), explain.Outgrown(snap, []*model.Node{node}))
	return report, ctx.Err()
}

// nodeOutcome reads what a round does with a node of a pool.
func nodeOutcome(round *plan.Plan, node string) (State, plan.Hold, string) {
	if blocked, stays := lo.Find(round.Blocked, func(b plan.Blocked) bool { return b.Node == node }); stays {
		return Stays, blocked.Cause, blocked.Reason
	}
	move, _ := lo.Find(round.Moves, func(move plan.Move) bool { return slices.Contains(move.Nodes, node) })
	reason := "The next round removes the node as " + move.Reason
	if others := lo.Without(move.Nodes, node); len(others) > 0 {
		reason += ", together with " + strings.Join(others, ", ")
	}
	replacements := lo.FilterMap(round.Launch, func(launch plan.Launch, _ int) (string, bool) {
		return describe(launch.Offering), slices.Contains(move.Launches, launch.Name)
	})
	if len(replacements) > 0 {
		reason += ", and launches " + strings.Join(replacements, ", ")
	}
	if move.HourlySaving > 0 {
		reason += fmt.Sprintf("; that saves $%.4f an hour", move.HourlySaving)
	}
	if len(move.Surge) > 0 {
		reason += ". A successor starts first for " + strings.Join(move.Surge, ", ")
	}
	return Removed, "", reason
}
