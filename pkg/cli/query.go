package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/samber/lo"
	"github.com/spf13/cobra"

	"github.com/stowage-sh/stowage/pkg/internal/cluster/source"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/options"
	"github.com/stowage-sh/stowage/pkg/internal/planner/disrupt"
)

// query is a command that reads a cluster, plans, and prints the result.
type query struct {
	*cobra.Command
	inputFlags
	output, preferences, minValues *choice
	planner                        disrupt.Options
	gates                          options.FeatureGates
}

// newQuery gives a command the flags for its input, and for a table, JSON or one of moreFormats.
func newQuery(command *cobra.Command, moreFormats ...string) *query {
	q := &query{Command: command, output: newChoice(append([]string{"table", "json"}, moreFormats...)...)}
	q.registerCluster(command)
	flags := command.Flags()
	q.registerPrices(command)
	flags.Func("now", "`time` to plan at, in RFC 3339 (default: that of a snapshot, or the present)", func(text string) (err error) {
		if q.given.Now, err = time.Parse(time.RFC3339, text); err != nil {
			return errors.New("must be a time such as 2026-01-15T12:00:00Z")
		}
		return nil
	})
	flags.VarP(q.output, "output", "o", "output format")
	return q
}

// registerSettings adds those of the controller's settings that change a plan, and those
// that change only disruption if that is asked for.
func (q *query) registerSettings(disruption bool) {
	q.preferences, q.minValues = newChoice("Respect", options.PreferencePolicyIgnore), newChoice("Strict", options.MinValuesPolicyBestEffort)
	flags := q.Flags()
	flags.Var(q.preferences, "preference-policy", "whether preferred affinities and ScheduleAnyway spreads count")
	flags.Var(q.minValues, "min-values-policy", "whether a node may fall short of a NodePool's minValues")
	if disruption {
		flags.Float64Var(&q.planner.MinSaving, "min-saving", disrupt.DefaultMinSaving, "least that a consolidation must save, in `dollars` an hour")
		flags.DurationVar(&q.planner.ExpiryGrace, "expiry-grace-period", disrupt.DefaultExpiryGrace, "how long an expired node may wait for budget and room")
		flags.BoolVar(&q.planner.ReplaceForDaemonSets, "replace-nodes-for-daemonsets", false, "replace a node that has no room for a DaemonSet's pending pod, instead of moving some of its pods")
		flags.Var(&q.gates, "feature-gates", "comma-separated Name=true or Name=false; names other than SpotToSpotConsolidation are ignored")
	}
}

// registerEvictionCost is for a command that plans one round. The cost only puts moves off, so
// it does not change where a cluster settles.
func (q *query) registerEvictionCost() {
	q.Flags().DurationVar(&q.planner.EvictionCost, "eviction-cost", disrupt.DefaultEvictionCost, "what an eviction is taken to cost, as a time for which an average pod runs")
}

func (q *query) settings() disrupt.Options {
	settings := q.planner
	settings.IgnorePreferences = q.preferences.value == options.PreferencePolicyIgnore
	settings.BestEffortMinValues = q.minValues.value == options.MinValuesPolicyBestEffort
	settings.SpotToSpot = q.gates.SpotToSpotConsolidation
	return settings
}

// run checks the settings, reads the cluster and calls work, which may tell its progress.
func (q *query) run(work func(in *source.Input, tell func(doing string)) error) error {
	if err := source.CheckSettings(q.settings()); err != nil {
		return err
	}
	return q.use(q.Command, func(from source.Options) error {
		in, err := source.Load(q.Context(), from)
		if err != nil {
			return err
		}
		from.Progress("Planning")
		return work(in, from.Progress)
	})
}

// write prints a result as JSON, or as the page that describe fills. Its error calls the
// result by name, or is errUnschedulable.
func (q *query) write(name string, result any, unschedulable bool, describe func(*page)) (err error) {
	if w := q.OutOrStdout(); q.output.value == "json" {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		err = encoder.Encode(result)
	} else {
		err = writePage(w, describe)
	}
	if err != nil {
		return fmt.Errorf("writing the %s: %w", name, err)
	}
	return lo.Ternary(unschedulable, errUnschedulable, nil)
}
