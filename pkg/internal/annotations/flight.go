package annotations

import (
	"maps"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-sh/stowage/pkg/internal/model"
)

// NoteWorkInFlight fills in a cluster's PlannedOfferings, Leaving and Assignments from the
// records on its claims, so that a launch or a move that has begun is not planned again.
// The other arguments are those of Assignments.
func NoteWorkInFlight(cluster *model.Cluster, pod func(key string) *corev1.Pod, unschedulable []*corev1.Pod, leaving func(node string) bool) {
	cluster.PlannedOfferings, cluster.Leaving = map[string]model.PlannedOffering{}, map[string]bool{}
	for _, claim := range cluster.NodeClaims {
		if first, planned := lo.First(Offerings(claim)); planned {
			cluster.PlannedOfferings[claim.Name] = model.PlannedOffering{InstanceType: first.InstanceType, Zone: first.Zone, CapacityType: first.CapacityType}
		}
		if HasMove(claim) && claim.DeletionTimestamp == nil {
			cluster.Leaving[claim.Name] = true
		}
	}
	cluster.Assignments = Holds(cluster.NodeClaims, pod)
	maps.Copy(cluster.Assignments, Assignments(AllPlaces(cluster.NodeClaims), pod, unschedulable, leaving))
}
