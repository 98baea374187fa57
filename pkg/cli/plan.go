package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/stowage-sh/stowage/pkg/internal/cluster/source"
	"github.com/stowage-sh/stowage/pkg/simulator"
)

func newPlanCommand() *cobra.Command {
	q := newQuery(&cobra.Command{
		Use:   "plan [-f FILE|DIR|- ...]",
		Short: "Show the nodes that pending pods need, and their cost",
		Long: `Plan reads NodePools, workloads and, if there are any, the nodes that exist, and
shows which nodes Stowage would launch. With -f it needs no cluster; without, it reads the
cluster of your kubeconfig. It changes nothing, and needs no AWS account.
With --disrupt it also shows which nodes would be removed next, and why the others stay.

The exit status is 0 if every pod has a place, 2 if some pod has none, and 1 on an error.`,
		Example: `  stowage plan -f pools.yaml -f apps/ --region eu-west-1
  helm template ./shop | stowage plan -f pools.yaml -f - -o json
  stowage plan --context prod --disrupt`,
		Args: noArguments,
	})
	disrupt := q.Flags().Bool("disrupt", false, "also plan the next round of consolidation, drift and expiry")
	q.registerSettings(true)
	q.registerEvictionCost()
	q.registerPolicy(q.Command)
	q.RunE = func(command *cobra.Command, _ []string) error {
		if name, given := firstGiven(command, "min-saving", "eviction-cost", "expiry-grace-period", "replace-nodes-for-daemonsets", "feature-gates", "descheduler-policy"); given && !*disrupt {
			return fmt.Errorf("--%s has no effect without --disrupt; add that, or leave it out", name)
		}
		var result *simulator.Result
		if err := q.use(command, func(from source.Options) (err error) {
			settings := q.settings()
			result, err = simulator.Plan(command.Context(), simulator.Options{
				Paths: from.Paths, Stdin: from.Stdin, Cluster: (*simulator.Cluster)(from.Live), Progress: from.Progress,
				CatalogFile: from.CatalogFile, Region: from.Region, Now: from.Now,
				IgnorePreferences: settings.IgnorePreferences, BestEffortMinValues: settings.BestEffortMinValues,
				Disrupt: *disrupt, MinSaving: &settings.MinSaving, EvictionCost: &settings.EvictionCost, ExpiryGracePeriod: &settings.ExpiryGrace,
				SpotToSpotConsolidation: settings.SpotToSpot, ReplaceNodesForDaemonSets: settings.ReplaceForDaemonSets,
			})
			return err
		}); err != nil {
			return err
		}
		return q.write("plan", result, len(result.Unschedulable) > 0, func(p *page) { p.plan(result, *disrupt) })
	}
	return q.Command
}
