package simulator

import (
	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/cluster/source"
	"github.com/stowage-sh/stowage/pkg/internal/planner/disrupt"
	"github.com/stowage-sh/stowage/pkg/internal/planner/provision"
)

// planner returns the planners' settings, with defaults applied.
func (o Options) planner() (disrupt.Options, error) {
	settings := disrupt.Options{
		Options:              provision.Options{IgnorePreferences: o.IgnorePreferences, BestEffortMinValues: o.BestEffortMinValues, PendingOnly: true},
		MinSaving:            lo.FromPtrOr(o.MinSaving, disrupt.DefaultMinSaving),
		SpotToSpot:           o.SpotToSpotConsolidation,
		ReplaceForDaemonSets: o.ReplaceNodesForDaemonSets,
		ExpiryGrace:          lo.FromPtrOr(o.ExpiryGracePeriod, disrupt.DefaultExpiryGrace),
	}
	return settings, source.CheckSettings(settings)
}
