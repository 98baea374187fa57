package budget

import "github.com/stowage-sh/stowage/pkg/internal/planner/reasons"

// Consolidates reports whether a move for a reason is only there to save money.
func Consolidates(reason string) bool {
	return reasons.Of(reason).Consolidates
}

// Retires reports whether a move for a reason is of nodes that have to go sooner or
// later, whatever runs on them.
func Retires(reason string) bool {
	return reasons.Of(reason).Retires
}
