package cli

import (
	"github.com/spf13/cobra"

	settings "github.com/stowage-sh/stowage/pkg/internal/controllers/options"
	"github.com/stowage-sh/stowage/pkg/internal/planner/disrupt"
)

// plannerFlags are those of the controller's settings that change a plan.
type plannerFlags struct {
	given                  disrupt.Options
	preferences, minValues *choice
	gates                  settings.FeatureGates
}

func (f *plannerFlags) register(command *cobra.Command) {
	f.preferences, f.minValues = newChoice("Respect", "Ignore"), newChoice("Strict", "BestEffort")
	flags := command.Flags()
	flags.Var(f.preferences, "preference-policy", "whether preferred affinities and ScheduleAnyway spreads count")
	flags.Var(f.minValues, "min-values-policy", "whether a node may fall short of a NodePool's minValues")
	flags.Float64Var(&f.given.MinSaving, "min-saving", disrupt.DefaultMinSaving, "least that a consolidation must save, in `dollars` an hour")
	flags.DurationVar(&f.given.ExpiryGrace, "expiry-grace-period", disrupt.DefaultExpiryGrace, "how long an expired node may wait for budget and room")
	flags.BoolVar(&f.given.ReplaceForDaemonSets, "replace-nodes-for-daemonsets", false, "replace a node that has no room for a DaemonSet's pending pod")
	flags.Var(&f.gates, "feature-gates", "comma-separated Name=true or Name=false; names other than SpotToSpotConsolidation are ignored")
}

func (f *plannerFlags) options() disrupt.Options {
	options := f.given
	options.IgnorePreferences, options.BestEffortMinValues = f.preferences.value == "Ignore", f.minValues.value == "BestEffort"
	options.SpotToSpot = f.gates.SpotToSpotConsolidation
	return options
}
