package disrupt

import (
	"time"

	"github.com/stowage-sh/stowage/pkg/internal/planner/provision"
	"github.com/stowage-sh/stowage/pkg/internal/planner/rebalance"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// Options are the settings that change a round of disruption.
type Options struct {
	provision.Options
	// MinSaving is the least that a consolidation must save, in dollars an hour.
	MinSaving float64
	// EvictionCost is what an eviction is taken to cost, as a time for which an average pod
	// runs. With 0, every move that saves is made at once, and no node is left to empty itself.
	EvictionCost time.Duration
	// NoSearch leaves out the search for nodes to consolidate and to empty, which takes longest.
	NoSearch bool
	// SpotToSpot lets a spot node be replaced by a cheaper one.
	SpotToSpot bool
	// ExpiryGrace is how long an expired node may wait for budget and room, and a drifted one
	// for its pods to finish. For expiry it is never longer than the node's own expireAfter.
	ExpiryGrace time.Duration
	// ReplaceForDaemonSets replaces a node for which a DaemonSet's pod waits in vain.
	ReplaceForDaemonSets bool
	// NoSurge keeps successors from starting before their predecessors are evicted.
	NoSurge bool
	// ClaimsOnly keeps every Node that has no NodeClaim.
	ClaimsOnly bool
	// Kept is for a controller.
	Kept Kept

	Rebalancing rebalance.Options
}

// The usual settings.
const (
	DefaultMinSaving    = 0.01
	DefaultEvictionCost = 42 * time.Minute
	DefaultExpiryGrace  = 72 * time.Hour
)

// ActiveMove is a move that has begun.
type ActiveMove struct {
	Reason string
	// Sources and Replacements name NodeClaims.
	Sources, Replacements []string
}

// Verdict says whether a move can go on from the present state.
type Verdict struct {
	// Obstacle is one sentence on why it cannot, or empty.
	Obstacle string
	// Place holds where each pod that is still to be evicted is meant to go, in the
	// order in which to evict: nodes that were there before come first, and within
	// each the largest pods.
	Place []plan.Placement
	// Avoid holds the nodes that are due to go themselves, and that kube-scheduler might
	// pick for a successor.
	Avoid []string
}
