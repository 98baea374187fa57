package autoscaler

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-sh/stowage/pkg/internal/annotations/drifthash"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/budget"
	"github.com/stowage-sh/stowage/pkg/internal/planner/disrupt"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// The holds that only the controller knows of.
const (
	holdPaused     plan.Hold = "Paused"
	holdAdopted    plan.Hold = "Adopted"
	holdZonalShift plan.Hold = "ZonalShift"
	holdBackOff    plan.Hold = "BackOff"
)

var (
	paused = disrupt.Keep{Hold: *budget.Holdf(holdPaused, "All voluntary disruption is paused").Fixf("set PAUSE_DISRUPTION=false to resume it")}
	// Karpenter would remove an expired node too, and users count on that bound on its age.
	adopted = disrupt.Keep{
		Hold: *budget.Holdf(holdAdopted, "The node was launched by Karpenter, so it is not consolidated, replaced for drift or rebalanced").
			Fixf("set DISRUPT_ADOPTED_NODES=true to allow that"),
		Except: disrupt.Expire | disrupt.ForceExpiry | disrupt.ScaleDown,
	}
)

// pauses returns the nodes that the settings keep.
func (l *Loop) pauses(cluster *model.Cluster) disrupt.Kept {
	kept := disrupt.Kept{}
	if l.settings.PauseDisruption {
		for _, node := range cluster.Nodes {
			kept.Add(node.Name, paused)
		}
		// A plan knows a claim that has no Node by its own name.
		for _, claim := range cluster.NodeClaims {
			kept.Add(claim.Name, paused)
		}
	}
	for _, claim := range cluster.NodeClaims {
		if !l.settings.DisruptAdoptedNodes && drifthash.Adopted(claim) {
			kept.Add(claim.Status.NodeName, adopted)
		}
	}
	return kept
}

// keep returns all the nodes that a round must leave. It also shows the planner those
// of shifted zones as cordoned, so that no plan counts on their room.
func (l *Loop) keep(ctx context.Context, cluster *model.Cluster) disrupt.Kept {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	kept, backoffs, shifted := l.pauses(cluster), l.Executor.NodeBackoffs(), map[string]bool{"": false}
	for i, node := range cluster.Nodes {
		zone := node.Labels[corev1.LabelTopologyZone]
		if _, asked := shifted[zone]; !asked {
			shifted[zone] = l.Shifted(ctx, zone)
		}
		if shifted[zone] {
			kept.Add(node.Name, disrupt.Keep{Hold: *budget.Holdf(holdZonalShift, "The node stays until the zonal shift away from %s ends", zone)})
			cordoned := *node
			cordoned.Spec.Unschedulable, cluster.Nodes[i] = true, &cordoned
		}
		// The share of a budget that such a node would take goes to others.
		if cause := backoffs[node.Name]; cause != "" {
			kept.Add(node.Name, disrupt.Keep{
				Hold:   *budget.Holdf(holdBackOff, "The node's last move failed, and will be tried again: %s", cause),
				Except: disrupt.ForceExpiry | disrupt.MovePods | disrupt.ScaleDown,
			})
		}
	}
	return kept
}
