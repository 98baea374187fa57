package diagnose

import (
	"context"
	"fmt"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-sh/stowage/pkg/internal/explain"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/provision"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// Pod plans the cluster and reports on one pod. Its name is "namespace/name", or a name
// that is unique or is in the given namespace. The cluster is left unchanged.
func Pod(ctx context.Context, cluster *model.Cluster, name, namespace string, options provision.Options) (*PodReport, error) {
	object, err := findPod(cluster, name, namespace)
	if err != nil {
		return nil, err
	}
	options.PendingOnly = true
	outcome := provision.Run(ctx, cluster, options, true)
	available, snap := outcome.Supply, outcome.Supply.Snapshot
	report := &PodReport{Pod: kube.PodKey(object), Nodes: []Verdict{}, Pools: []Funnel{}, Remedies: []Remedy{}}
	report.Warn(explain.DaemonWarnings(available)...)
	pod, known := lo.Find(snap.Pods, func(pod *model.Pod) bool { return pod.Name == report.Pod })
	if !known || pod.Daemon {
		report.State, report.Reason = Ignored, whyIgnored(object, known)
		if starved, found := lo.Find(outcome.Plan.Starved, func(s plan.Starved) bool { return s.Pod == report.Pod }); found {
			report.State, report.Cause, report.Reason = Unschedulable, plan.CauseResources, starved.Reason
		}
		return report, ctx.Err()
	}
	report.Warnings = lo.Concat(explain.RuleWarnings(available, []*model.Pod{pod}), report.Warnings)

	switch rejection, rejected := lo.Find(outcome.Plan.Unschedulable, func(u plan.Unschedulable) bool { return u.Pod == pod.Name }); {
	case rejected:
		report.State, report.Cause, report.Reason = Unschedulable, rejection.Cause, rejection.Reason
	case object.Spec.NodeName != "":
		report.State, report.Reason = Bound, "The pod is on node "+object.Spec.NodeName
	default:
		report.State, report.Reason = Placed, "The pod gets "+placeIn(outcome.Plan, pod.Name)
	}
	if pod.Class.Obstacle != nil {
		return report, ctx.Err()
	}

	unplaced := pod.Node == nil
	undoPlacement(snap, pod)
	report.Nodes = verdicts(snap, pod.Class, snap.Existing)
	c := newChecker(available, pod)
	for _, pool := range available.NodePools {
		funnel, _ := c.funnel(pool)
		report.Pools = append(report.Pools, funnel)
	}
	if unplaced {
		report.Remedies = c.remedies(ctx, simulation{cluster: cluster, options: options, pod: pod.Name, before: outcome.Plan})
	}
	return report, ctx.Err()
}

// undoPlacement undoes a pod's placement, and the launch of a node that was for it alone.
func undoPlacement(snap *model.Snapshot, pod *model.Pod) {
	node := pod.Node
	if node == nil {
		return
	}
	snap.Unbind(pod)
	if node.IsNew() && lo.EveryBy(node.Pods, func(other *model.Pod) bool { return other.Daemon }) {
		snap.RemoveNode(node)
	}
}

// placeIn describes the node that a plan gives a pod, or returns "".
func placeIn(result *plan.Plan, pod string) string {
	for _, launch := range result.Launch {
		if slices.Contains(launch.Pods, pod) {
			return fmt.Sprintf("a new %s from NodePool %q", describe(launch.Offering), launch.NodePool)
		}
	}
	for _, placement := range result.Place {
		if slices.Contains(placement.Pods, pod) {
			return "room on node " + placement.Node
		}
	}
	return ""
}

func describe(offering plan.Offering) string {
	return fmt.Sprintf("%s (%s, %s, $%.4f an hour)", offering.InstanceType, offering.Zone, offering.CapacityType, offering.HourlyPrice)
}

// whyIgnored takes a pod that the snapshot left out, or else one that belongs to its node.
func whyIgnored(pod *corev1.Pod, known bool) string {
	switch {
	case kube.Finished(pod):
		return "The pod has finished, so it needs no node"
	case pod.DeletionTimestamp != nil:
		return "The pod is being deleted, so it needs no node"
	case len(pod.Spec.SchedulingGates) > 0:
		return fmt.Sprintf("The pod has the scheduling gate %s; it is planned for once that is removed", pod.Spec.SchedulingGates[0].Name)
	case pod.Spec.NodeName != "" && !known:
		return fmt.Sprintf("The pod is bound to node %s, which does not exist or is not in the input", pod.Spec.NodeName)
	default:
		return "The pod belongs to one node, as those of a DaemonSet do, so no node is launched for it and it is never moved"
	}
}
