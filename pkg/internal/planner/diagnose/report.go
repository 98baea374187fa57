// Package diagnose answers questions about one pod, node or pool of a cluster. The
// JSON form of its reports is the output of `stowage explain -o json`.
package diagnose

import (
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-sh/stowage/pkg/plan"
)

// State is where a pod, node or pool stands. Later releases may add states.
type State string

// The states of a pod.
const (
	// Bound is a pod that has a node.
	Bound State = "Bound"
	// Placed is a pod that the plan gives a node, old or new.
	Placed        State = "Placed"
	Unschedulable State = "Unschedulable"
	// Ignored is a pod or node that Stowage does not plan for.
	Ignored State = "Ignored"
)

// The states of a node, besides Ignored.
const (
	Stays   State = "Stays"
	Removed State = "Removed"
	// Leaving is a node whose removal has begun.
	Leaving State = "Leaving"
)

// The states of a pool.
const (
	Launchable State = "Launchable"
	// Exhausted is a pool that its limits, capacity or subnets stop for the present.
	Exhausted State = "Exhausted"
	// Idle is a pool that has nothing to launch.
	Idle State = "Idle"
	// Static is a pool that keeps its replicas, and launches nothing for pods.
	Static State = "Static"
)

// Report is a report on a pod, a node or a pool.
type Report interface{ Warn(warnings ...string) }

// Notes is what every report has beside its answer.
type Notes struct {
	Warnings []string `json:"warnings"`
}

// Warn adds warnings.
func (n *Notes) Warn(warnings ...string) { n.Warnings = lo.Concat(n.Warnings, warnings) }

// PodReport says where a pod goes, or why it has no place.
type PodReport struct {
	Pod   string     `json:"pod"`
	State State      `json:"state"`
	Cause plan.Cause `json:"cause,omitempty"`
	// Reason is the pod's event if it is unschedulable.
	Reason string `json:"reason"`
	// Nodes and Pools judge the pod as if it came after all other waiting pods.
	Nodes []Verdict `json:"nodes"`
	Pools []Funnel  `json:"pools"`
	// Remedies are alternatives, the smallest first.
	Remedies []Remedy `json:"remedies"`
	Notes
}

// Verdict is what some nodes have to say to a pod.
type Verdict struct {
	Fits   bool     `json:"fits"`
	Reason string   `json:"reason"`
	Nodes  []string `json:"nodes"`
}

// Funnel follows a pool's instance types through the rules, until none is left.
type Funnel struct {
	NodePool string `json:"nodePool"`
	// Problem is set if the pool can launch nothing for any pod.
	Problem string `json:"problem,omitempty"`
	// Steps starts with all that the pool's class offers.
	Steps []Step `json:"steps"`
	// Cheapest is nil if nothing is left.
	Cheapest *plan.Offering `json:"cheapest,omitempty"`
}

// Step is what one rule does to what the rules before it left. An offering is an
// instance type in one zone, with one capacity type.
type Step struct {
	Rule             string `json:"rule"`
	TypesRemoved     int    `json:"typesRemoved"`
	TypesLeft        int    `json:"typesLeft"`
	OfferingsRemoved int    `json:"offeringsRemoved"`
	OfferingsLeft    int    `json:"offeringsLeft"`
}

// Remedy is a set of changes with which a plan gave the pod a place, and took none
// from another pod.
type Remedy struct {
	Changes []Change `json:"changes"`
	// Result is a phrase that names the place.
	Result string `json:"result"`
}

// Change is one edit to one object. That of a pod is meant for all its replicas.
type Change struct {
	Kind   string `json:"kind"`
	Name   string `json:"name"`
	Action string `json:"action"`
}

// NodeReport says why a node stays or goes.
type NodeReport struct {
	Node     string    `json:"node"`
	NodePool string    `json:"nodePool,omitempty"`
	State    State     `json:"state"`
	Cause    plan.Hold `json:"cause,omitempty"`
	Reason   string    `json:"reason"`
	// Requested includes the DaemonSets.
	Requested   corev1.ResourceList `json:"requested"`
	Allocatable corev1.ResourceList `json:"allocatable"`
	// Pods leaves out those of DaemonSets.
	Pods []NodePod `json:"pods"`
	Notes
}

// NodePod is a pod of the node, with what the other nodes would say if it alone had to move.
type NodePod struct {
	Pod       string    `json:"pod"`
	Elsewhere []Verdict `json:"elsewhere"`
}

// PoolReport says what a pool can launch.
type PoolReport struct {
	Funnel
	State  State  `json:"state"`
	Reason string `json:"reason"`
	// InstanceTypes, Zones and CapacityTypes describe what the last step left.
	InstanceTypes []string `json:"instanceTypes"`
	Zones         []string `json:"zones"`
	CapacityTypes []string `json:"capacityTypes"`
	// MostRoom is the most of each resource that a new node has free for pods.
	MostRoom corev1.ResourceList `json:"mostRoom"`
	Notes
	// Overlays names the NodeOverlays that change what the pool can launch.
	Overlays []string `json:"overlays,omitempty"`
}
