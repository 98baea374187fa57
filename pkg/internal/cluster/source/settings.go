package source

import (
	"fmt"
	"math"

	"github.com/stowage-sh/stowage/pkg/internal/planner/disrupt"
)

// CheckSettings refuses planner settings that a user has given out of range.
func CheckSettings(settings disrupt.Options) error {
	if saving := settings.MinSaving; saving < 0 || math.IsNaN(saving) || math.IsInf(saving, 0) {
		return fmt.Errorf("the minimum saving is %v; give 0 or more dollars an hour, such as 0.01", saving)
	}
	if settings.EvictionCost < 0 {
		return fmt.Errorf("the eviction cost is %v; give 0s or more", settings.EvictionCost)
	}
	if settings.ExpiryGrace < 0 {
		return fmt.Errorf("the expiry grace period is %v; give 0s or more", settings.ExpiryGrace)
	}
	return nil
}
