// Package stowage names the labels, annotations and taints that are Stowage's
// own. Karpenter's keys are in the packages beside it.
package stowage

// Domain prefixes every key in this package.
const Domain = "stowage.sh"

// ReservedTaintKey keeps a new node for the pods that were planned onto it.
// The taint's effect is NoSchedule. Its value is the NodeClaim's name, or
// "DaemonSets" while the node boots and their pods have yet to bind.
const ReservedTaintKey = Domain + "/reserved"

// CordonedAnnotation marks a Node's cordon as Stowage's. Such a cordon lets
// DaemonSet pods bind before the reserved taint is set, and soon ends.
const CordonedAnnotation = Domain + "/cordoned"

// Annotations on a NodeClaim. Each is removed once it has served, and none is
// copied to the Node.
const (
	// OfferingsAnnotation ranks what the claim may launch, best first, as
	// comma-separated "instance type/zone/capacity type/hourly price".
	OfferingsAnnotation = Domain + "/offerings"
	// SubnetsAnnotation lists, comma-separated, the IDs of the subnets in which the
	// plan found addresses for the claim's node and pods.
	SubnetsAnnotation = Domain + "/subnets"
	// PlannedPodsAnnotation lists the pods that have a place on the claim's node,
	// as a JSON object from a class of like pods to their "namespace/name".
	PlannedPodsAnnotation = Domain + "/planned-pods"
	// LaunchTokenAnnotation is the idempotency token of a launch that may have
	// reached the cloud.
	LaunchTokenAnnotation = Domain + "/launch-token"
	// UnreservedAnnotation says why the claim's node gets no reservation.
	UnreservedAnnotation = Domain + "/unreserved"
	// MoveAnnotation marks a source of a move in flight. It holds the move as JSON.
	MoveAnnotation = Domain + "/move"
	// BuffersAnnotation lists, comma-separated, the CapacityBuffers that the claim
	// was launched for, as "namespace/name=class of its pod". It alone stays.
	BuffersAnnotation = Domain + "/buffers"
	// ReplacementAnnotation holds the ID of the move in flight that launched the claim.
	ReplacementAnnotation = Domain + "/replacement-in"
)

// AdoptedAnnotation is "true" on a NodeClaim that Karpenter created. Unless the
// controller may disrupt adopted nodes, the claim's node stays until it expires.
const AdoptedAnnotation = Domain + "/adopted"

// RebalancingTaintKey has the effect NoSchedule. It keeps an evicted pod's
// successor off a node that would not do, for the seconds until it has bound.
const RebalancingTaintKey = Domain + "/rebalancing"

// ConditionTaintKey is never set on a node. The descheduler policy's taint strategy
// takes a faulty node to have it, with the condition's type as its value, so that
// the policy can exclude it and a pod can tolerate it.
const ConditionTaintKey = Domain + "/condition"

// ConditionFullyHonored is false on a NodePool or an EC2NodeClass while that
// has settings that Stowage accepts but does not act on. Ready ignores it.
const ConditionFullyHonored = "FullyHonored"

// ConditionLaunchable is false on a NodePool that can launch no node for any pod,
// whatever its limits and the capacity of the moment. Ready ignores it.
const ConditionLaunchable = "Launchable"

// OutgoingTaintKey has the effect NoSchedule. It closes a node that has drifted or expired
// and waits for a pod to finish, or that is not going to be initialised. With the effect
// PreferNoSchedule, it marks a node that is left to empty itself.
const OutgoingTaintKey = Domain + "/outgoing"

// DeletionCostAnnotation on a pod repeats the deletion cost that Stowage has given it. A
// cost that differs from it is the user's.
const DeletionCostAnnotation = Domain + "/deletion-cost"

// FailedNodesAnnotation on a NodePool holds, as JSON, its nodes that did not join or
// took no pod. Removing it ends the pool's back-off.
const FailedNodesAnnotation = Domain + "/failed-nodes"

// ConditionLaunchesAllowed is false on a NodePool that is backing off because its
// nodes keep failing, and absent otherwise. Ready ignores it.
const ConditionLaunchesAllowed = "LaunchesAllowed"

// AwaitedAnnotation on a NodePool holds, as JSON, the workloads whose evicted pods have no
// ready successors yet, each with the number of ready pods that it had before.
const AwaitedAnnotation = Domain + "/awaited"

// SurgeAnnotation marks a pod that has been taken out of its ReplicaSet, and serves until
// its successor is ready. SurgeFailedAnnotation says when and why that was undone. Both hold JSON.
const (
	SurgeAnnotation       = Domain + "/surge"
	SurgeFailedAnnotation = Domain + "/surge-failed"
)

// DrainAtOnceAnnotation is "true" on a NodeClaim whose drain is to wait for no turn, new node
// or successor, as when the cloud is taking its instance away. Users may set it.
const DrainAtOnceAnnotation = Domain + "/drain-at-once"

// RevisionAnnotation numbers the templates of a workload in a recorded timeline, so that a
// change to a field that is not recorded still rolls out.
const RevisionAnnotation = Domain + "/revision"

// RunsForAnnotation and ReadyAfterAnnotation are for the pods of a timeline. Each holds a
// duration from the pod's binding, and tells the simulated cluster alone how the pod behaves.
const (
	RunsForAnnotation    = Domain + "/runs-for"
	ReadyAfterAnnotation = Domain + "/ready-after"
)
