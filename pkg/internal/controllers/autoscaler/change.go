package autoscaler

import "github.com/samber/lo"

// Change is a set of things that have happened in the cluster.
type Change uint32

// The changes that concern provisioning.
const (
	// PodWaits is a pod for which kube-scheduler has just found no node.
	PodWaits Change = 1 << iota
	// NodeDeleted may be a spot warning, so its pods cannot wait long.
	NodeDeleted
	LaunchFailed
	Launched
	// RoomChanged is anything else that can alter a plan for pending pods.
	RoomChanged

	// The rest concern disruption.

	// BudgetFreed means that budget or a node may have become free.
	BudgetFreed
	// ClusterChanged is anything else that can alter a plan of disruption.
	ClusterChanged
	// PoolEdited is a change to a NodePool, which its user expects to take effect at once.
	PoolEdited
	// MoveUnblocked means that an active move may be able to go on.
	MoveUnblocked
	// Unbalanced means that rebalancing may have something to do.
	Unbalanced
)

func (c Change) has(some Change) bool { return c&some != 0 }

func (c Change) onlyIf(happened bool) Change { return lo.Ternary(happened, c, 0) }
