package disrupt

import (
	"github.com/stowage-sh/stowage/pkg/internal/planner/budget"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// Acts is a set of things that a round can do to a node.
type Acts uint8

// What can still be done to a node that is kept from consolidation and drift.
const (
	// Expire replaces an expired node within the budgets.
	Expire Acts = 1 << iota
	// ForceExpiry removes a node whose grace is over.
	ForceExpiry
	// MovePods is rebalancing.
	MovePods
	// ScaleDown removes a node beyond the replicas of a static pool.
	ScaleDown
)

// Keep holds a node back for a cause that only a controller knows.
type Keep struct {
	budget.Hold
	Except Acts
}

// Kept holds the nodes that are held back, by name.
type Kept map[string]Keep

// Add keeps a node. One that is kept twice is spared what either spares it, and
// shows the first cause.
func (k Kept) Add(node string, keep Keep) {
	if earlier, found := k[node]; found {
		keep = Keep{earlier.Hold, earlier.Except & keep.Except}
	}
	k[node] = keep
}

func (k Kept) allows(node string, act Acts) bool {
	keep, found := k[node]
	return !found || keep.Except&act != 0
}

// Stops returns what keeps a node from being removed for a reason, or nil.
func (k Kept) Stops(node, reason string) *budget.Hold {
	if keep, found := k[node]; found && (reason != plan.ReasonExpired || keep.Except&Expire == 0) {
		return &keep.Hold
	}
	return nil
}
