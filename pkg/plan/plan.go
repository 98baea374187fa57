// Package plan holds the result of planning: which nodes to launch, where each
// pod goes, and why a pod has no place. Its JSON form is the output of
// `stowage plan -o json`.
package plan

import corev1 "k8s.io/api/core/v1"

// Plan is one round of decisions. Pods are named "namespace/name", and
// DaemonSet pods are listed only under Starved.
type Plan struct {
	Launch        []Launch        `json:"launch"`
	Place         []Placement     `json:"place"`
	Remove        []Removal       `json:"remove"`
	Evict         []Eviction      `json:"evict"`
	Unschedulable []Unschedulable `json:"unschedulable"`
	Blocked       []Blocked       `json:"blocked"`
	Warnings      []string        `json:"warnings"`
	// Moves groups the removals with the launches and places that they depend on.
	Moves []Move `json:"moves"`
	// StaticPools and Buffers hold one entry for each NodePool with replicas that is
	// acted on, and for each CapacityBuffer.
	StaticPools []StaticPool `json:"staticPools,omitempty"`
	Buffers     []Buffer     `json:"buffers,omitempty"`
	// Starved holds the DaemonSet pods that wait for room on their node.
	Starved []Starved `json:"starved,omitempty"`
	// Emptying names the nodes that are to empty themselves: new pods avoid them, and
	// scale-downs take their pods first.
	Emptying []string `json:"emptying,omitempty"`
	// HourlyCost is the sum of the launches' prices.
	HourlyCost float64 `json:"hourlyCost"`
	// LowerBound is a proven floor on the HourlyCost of any plan that launches
	// room for the same pods. It leaves out static launches and buffers.
	LowerBound float64 `json:"lowerBound"`
	// SolveSeconds is the time from decoded objects to the finished plan.
	SolveSeconds float64 `json:"solveSeconds"`
}

// New returns an empty plan, whose lists encode as [] and not as null.
func New() *Plan {
	return &Plan{
		Launch:        []Launch{},
		Place:         []Placement{},
		Remove:        []Removal{},
		Evict:         []Eviction{},
		Unschedulable: []Unschedulable{},
		Blocked:       []Blocked{},
		Warnings:      []string{},
		Moves:         []Move{},
	}
}

// Offering is an instance type on sale in one zone.
type Offering struct {
	InstanceType string  `json:"instanceType"`
	Zone         string  `json:"zone"`
	CapacityType string  `json:"capacityType"`
	HourlyPrice  float64 `json:"hourlyPrice"`
}

// Launch is a new node.
type Launch struct {
	// Name is unique within the plan. It is not the name the node will get.
	Name     string `json:"name"`
	NodePool string `json:"nodePool"`
	Offering
	// Labels are those that the plan chose itself, such as a value for a custom
	// requirement of the pool.
	Labels map[string]string `json:"labels"`
	Pods   []string          `json:"pods"`
	// Requests is what the pods and the node's DaemonSets ask for together.
	Requests corev1.ResourceList `json:"requests"`
	// Fallbacks hold the same pods under the same rules, best first. They share
	// the launch's capacity type.
	Fallbacks []Offering `json:"fallbacks"`
	// Subnets holds, for each zone of the offerings, the ID of a subnet that has addresses for the
	// node and its pods. It is empty if free addresses are not known.
	Subnets []string `json:"subnets,omitempty"`
	// MinValuesRelaxed reports that the offerings span fewer values than a
	// minValues of the pool asks for, which only the BestEffort policy allows.
	MinValuesRelaxed bool `json:"minValuesRelaxed,omitempty"`
	// Static marks a node that its pool's replicas call for, whatever its pods.
	Static bool `json:"static,omitempty"`
	// Headroom counts the pods that the node has room for, by CapacityBuffer.
	Headroom map[string]int `json:"headroom,omitempty"`
	// PriceOverlays names the NodeOverlays that priced the offering or a fallback, and
	// CapacityOverlays those that give the offering resources.
	PriceOverlays    []string `json:"priceOverlays,omitempty"`
	CapacityOverlays []string `json:"capacityOverlays,omitempty"`
}

// StaticPool is a NodePool with replicas.
type StaticPool struct {
	Name     string `json:"name"`
	Replicas int    `json:"replicas"`
	// Nodes counts those that exist or are on their way, without the plan's launches.
	Nodes int `json:"nodes"`
	// Reason says why the launches do not reach Replicas. It is empty if they do.
	Reason string `json:"reason,omitempty"`
}

// Buffer is a CapacityBuffer, and where there is room for its pods.
type Buffer struct {
	// Name is "namespace/name".
	Name     string `json:"name"`
	Replicas int    `json:"replicas"`
	// Ready counts the pods that ready nodes have room for, Starting those that nodes on
	// their way have, and Launching those that the plan's launches have.
	Ready     int `json:"ready"`
	Starting  int `json:"starting"`
	Launching int `json:"launching"`
	// Nodes names the nodes that have the first two kinds of room.
	Nodes []string `json:"nodes"`
	// Reason says why there is no room for the rest, or why the buffer has no size.
	Reason string `json:"reason,omitempty"`
}

// Starved is a DaemonSet's pod for which its node has no room.
type Starved struct {
	Pod  string `json:"pod"`
	Node string `json:"node"`
	// Reason is one sentence of at most 256 characters.
	Reason string `json:"reason"`
}

// Placement sends pods to a node that exists or is already on its way.
type Placement struct {
	// Node is the Node's name, or the NodeClaim's until a Node has registered.
	Node      string   `json:"node"`
	NodeClaim string   `json:"nodeClaim,omitempty"`
	Pods      []string `json:"pods"`
}

// Removal is a node to drain and delete.
type Removal struct {
	Node string `json:"node"`
	// Reason is one of the constants below. Later releases may add reasons.
	Reason      string  `json:"reason"`
	HourlyPrice float64 `json:"hourlyPrice"`
}

// The reasons for which a node is removed.
const (
	ReasonEmpty         = "Empty"
	ReasonUnderutilized = "Underutilized"
	ReasonDrifted       = "Drifted"
	ReasonExpired       = "Expired"
	// ReasonScaledDown is a node beyond the replicas of a static pool.
	ReasonScaledDown = "ScaledDown"
	// ReasonDaemonSet is a node that has no room for a DaemonSet's pod.
	ReasonDaemonSet = "DaemonSetDoesNotFit"
)

// Move removes nodes together. No two moves share a node to remove or a launch,
// and none needs room that another frees.
type Move struct {
	Reason string   `json:"reason"`
	Nodes  []string `json:"nodes"`
	// Launches names the entries of Plan.Launch that must be ready first.
	Launches []string `json:"launches"`
	// Place holds the pods that go to nodes that exist.
	Place []Placement `json:"place"`
	// Surge holds the pods whose successors start before they are evicted.
	Surge []string `json:"surge,omitempty"`
	// HourlySaving is negative if the new nodes cost more than the old.
	HourlySaving float64 `json:"hourlySaving"`
	// Forced marks nodes that go without waiting for budget or room: one that is long
	// past its expiry, or those that a static pool is scaled down by.
	Forced bool `json:"forced,omitempty"`
}

// Eviction moves a pod off a node that stays.
type Eviction struct {
	Pod string `json:"pod"`
	// Reason is the name of the policy's plugin, and Profile that of its profile. Without
	// a profile it is ReasonDaemonSet.
	Reason  string `json:"reason"`
	Profile string `json:"profile"`
	// Detail is a phrase on what the plugin found.
	Detail string `json:"detail"`
	From   string `json:"from"`
	// To names a node as Placement does, or an entry of Plan.Launch that must be ready
	// first. It is empty if the pod has no successor, or none whose place is known.
	To string `json:"to"`
	// Avoid holds the nodes that are tainted until the successor has bound, because
	// kube-scheduler might prefer them.
	Avoid []string `json:"avoid"`
	// Surge is set if the successor starts before the pod is evicted.
	Surge bool `json:"surge,omitempty"`
}

// Unschedulable is a pod for which no node exists or can be launched.
type Unschedulable struct {
	Pod   string `json:"pod"`
	Cause Cause  `json:"cause"`
	// Reason is one sentence of at most 256 characters.
	Reason string `json:"reason"`
	// Key is set if Reason has figures that move, such as the usage of a limit. It is
	// equal for reasons that differ only in those, and is not encoded.
	Key string `json:"-"`
}

// Blocked is a node that stays, with what keeps it.
type Blocked struct {
	Node  string `json:"node"`
	Cause Hold   `json:"cause"`
	// Reason is one sentence of at most 256 characters.
	Reason string `json:"reason"`
	// RemovalReason is the reason for which the node would otherwise go. It is not encoded.
	RemovalReason string `json:"-"`
}

// Hold is the kind of thing that keeps a node. Later releases may add holds.
type Hold string

// Holds that keep a node whatever moving it would gain.
const (
	HoldDoNotDisrupt Hold = "DoNotDisrupt"
	HoldPDB          Hold = "PodDisruptionBudget"
	HoldBudget       Hold = "Budget"
	// HoldBusy is a node that is starting, or is part of a move or a reservation.
	HoldBusy Hold = "Busy"
	// HoldUnknown is a node whose price, pool or pods cannot be simulated.
	HoldUnknown Hold = "Unknown"
	// HoldPolicy is a node that its pool's settings keep.
	HoldPolicy           Hold = "Policy"
	HoldConsolidateAfter Hold = "ConsolidateAfter"
	// HoldSuccessor is a node with a pod whose workload waits for an evicted pod's successor.
	HoldSuccessor Hold = "Successor"
	// HoldLastPod is a node with the last ready pod of a workload that cannot run two.
	HoldLastPod Hold = "LastPod"
	// HoldUnfinished is a node with a pod that would lose its work.
	HoldUnfinished Hold = "Unfinished"
	// HoldTooSoon is a node whose pods have not been unchanged for long enough to show that a
	// move would pay for its evictions.
	HoldTooSoon Hold = "TooSoon"
)

// Holds that come from trying to move the node's pods.
const (
	HoldNoPlace Hold = "NoPlace"
	// HoldPreference means that a spread, affinity or preference would get worse.
	HoldPreference Hold = "Preference"
	HoldNoSaving   Hold = "NoSaving"
	// HoldBuffer means that a CapacityBuffer would lose room.
	HoldBuffer Hold = "CapacityBuffer"
)

// Cause is the kind of rule that keeps a pod off a node. Later releases may add
// causes.
type Cause string

// The rules of kube-scheduler.
const (
	CauseTaint           Cause = "Taint"
	CauseNodeAffinity    Cause = "NodeAffinity"
	CauseHostPort        Cause = "HostPort"
	CauseResources       Cause = "Resources"
	CauseVolume          Cause = "Volume"
	CauseTopologySpread  Cause = "TopologySpread"
	CausePodAffinity     Cause = "PodAffinity"
	CausePodAntiAffinity Cause = "PodAntiAffinity"
	// CausePreemption is a pod that waits for the pods that it preempted to end.
	CausePreemption Cause = "Preemption"
)

// The rules for launching a node.
const (
	// CauseNoNodePool means that no NodePool can launch anything.
	CauseNoNodePool Cause = "NoNodePool"
	CauseLimit      Cause = "Limit"
	CauseMinValues  Cause = "MinValues"
	CauseNoCapacity Cause = "NoCapacity"
	// CauseUnsupported is a pod whose placement Stowage cannot predict.
	CauseUnsupported Cause = "Unsupported"
)
