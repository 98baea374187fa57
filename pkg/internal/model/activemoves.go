package model

import (
	"maps"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-sh/stowage/pkg/internal/annotations"
)

// ReadActiveMoves fills in PlannedOfferings, Leaving and Assignments from the annotations
// of the cluster's claims, so that a launch or a move that has begun is not planned again.
// The arguments are those of annotations.Assignments.
func (c *Cluster) ReadActiveMoves(pod func(key string) *corev1.Pod, unschedulable []*corev1.Pod, leaving func(node string) bool) {
	c.PlannedOfferings, c.Leaving = map[string]PlannedOffering{}, map[string]bool{}
	for _, claim := range c.NodeClaims {
		if first, planned := lo.First(annotations.Offerings(claim)); planned {
			c.PlannedOfferings[claim.Name] = PlannedOffering{InstanceType: first.InstanceType, Zone: first.Zone, CapacityType: first.CapacityType}
		}
		if annotations.HasMove(claim) && claim.DeletionTimestamp == nil {
			c.Leaving[claim.Name] = true
		}
	}
	c.Assignments = annotations.Holds(c.NodeClaims, pod)
	maps.Copy(c.Assignments, annotations.Assignments(annotations.AllPlaces(c.NodeClaims), pod, unschedulable, leaving))
}
