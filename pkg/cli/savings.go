package cli

import (
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/samber/lo"
	"github.com/spf13/cobra"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/source"
	"github.com/stowage-sh/stowage/pkg/internal/savings"
)

// savingsResult is the output of `stowage savings -o json`.
type savingsResult struct {
	*savings.Report
	Time   time.Time      `json:"time"`
	Prices *source.Prices `json:"prices,omitempty"`
}

func newSavingsCommand() *cobra.Command {
	var input inputFlags
	var planner plannerFlags
	output := newChoice("table", "json", "html")
	command := &cobra.Command{
		Use:   "savings",
		Short: "Show what a cluster's nodes cost, and what consolidation would save",
		Long: `Savings shows, by NodePool, what the nodes cost today, what they would cost once
consolidation has settled, and a proven floor. It also says what keeps each node.

It reads the cluster of your kubeconfig, or files with -f. It changes nothing, and needs
no AWS account. With -o html it writes one page that draws every node, before and after.`,
		Example: `  stowage savings
  stowage savings --context prod -o html > savings.html
  stowage savings -f cluster.json --feature-gates SpotToSpotConsolidation=true`,
		Args: noArguments,
		RunE: func(command *cobra.Command, _ []string) error {
			options := planner.options()
			if err := source.CheckSettings(options); err != nil {
				return err
			}
			in, err := input.load(command)
			if err != nil {
				return err
			}
			in.MarkDrifted()
			status := startProgress(command.ErrOrStderr())
			report, err := savings.Estimate(command.Context(), in.Cluster, options, func(round int, hourly float64) {
				status.set(fmt.Sprintf("Planning round %d, at $%.2f an hour", round, hourly))
			})
			status.stop()
			if err != nil {
				return err
			}
			report.Warnings = append(append([]string{}, in.Warnings...), report.Warnings...)
			result := &savingsResult{report, in.Cluster.Now.UTC().Truncate(time.Second), in.Prices}
			switch w := command.OutOrStdout(); output.value {
			case "json":
				return writeJSON(w, result)
			case "html":
				return writeSavingsPage(w, result)
			default:
				return writeSavingsTable(w, result)
			}
		},
	}
	input.register(command)
	output.register(command)
	planner.register(command)
	return command
}

func writeSavingsTable(w io.Writer, result *savingsResult) error {
	p := page{palette: paletteOf(w)}
	p.blocked(result.Blocked)
	p.warnings(result.Warnings)
	row := func(name string, c savings.Costs) []string {
		return []string{
			name, fmt.Sprintf("%d -> %d", c.Today.Nodes, c.Settled.Nodes), fmt.Sprintf("%.4f -> %.4f", c.Today.Hourly, c.Settled.Hourly),
			fmt.Sprintf("%.2f -> %.2f", c.Today.Monthly, c.Settled.Monthly), fmt.Sprintf("%.1f%%", c.SavedPercent()), fmt.Sprintf("%.2f", c.Floor.Monthly),
		}
	}
	rows := lo.Map(result.Pools, func(pool savings.Pool, _ int) []string { return row(pool.Name, pool.Costs) })
	if len(rows) > 1 {
		rows = append(rows, row("(all)", result.Costs))
	}
	p.section("Today, and once consolidation has settled:")
	p.table([]string{"POOL", "NODES", "$/HOUR", "$/MONTH", "SAVED", "FLOOR $/MONTH"}, rows)
	p.section("%s", result.Headline())
	for _, note := range result.Notes() {
		p.line("%s", note)
	}
	_, err := io.WriteString(w, p.text.String())
	return err
}

// Headline is the answer in one sentence.
func (r *savingsResult) Headline() string {
	switch saving := r.Saving(); {
	case saving.Hourly >= leastAmount:
		return fmt.Sprintf("Stowage would save %s a month (%.1f%%).", dollars(saving.Monthly), r.SavedPercent())
	case saving.Hourly <= -leastAmount:
		return fmt.Sprintf("The nodes that are due to be launched or replaced would add %s a month.", dollars(-saving.Monthly))
	default:
		return "Stowage would leave the cost as it is."
	}
}

// Notes are the sentences that the figures need.
func (r *savingsResult) Notes() []string {
	var notes []string
	if r.Rounds > 0 {
		notes = append(notes, fmt.Sprintf("That takes %s and %s.", count(r.Rounds, "round"), count(r.Evictions, "eviction")))
	}
	notes = append(notes, fmt.Sprintf("No new nodes can hold the pools' pods for under %s a month. That floor is a proof, not a target.", dollars(r.Floor.Monthly)))
	if others := len(r.Before) - r.Today.Nodes; others > 0 {
		notes = append(notes, fmt.Sprintf("The costs leave out %s of no pool.", count(others, "node")))
	}
	if prices := r.Prices; prices != nil {
		spot := slices.ContainsFunc(slices.Concat(r.Before, r.After), func(n savings.Node) bool { return n.CapacityType == karpv1.CapacityTypeSpot })
		notes = append(notes, priceNotes(*prices, spot)...)
	}
	return notes
}
