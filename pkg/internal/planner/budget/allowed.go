package budget

import (
	"time"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
)

// Allowed returns how many nodes of a pool of this size its budgets let be on their
// way out at once, for a reason. Without a budget that applies, that is all of them.
func Allowed(budgets []karpv1.Budget, size int, reason string, now time.Time) int {
	a := account{size: size}
	a.open(budgets, now)
	allowed, budget := a.strictest(reason)
	if budget == nil {
		return min(allowed, size)
	}
	return allowed
}
