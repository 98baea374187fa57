package cli

import (
	"fmt"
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
	q := newQuery(&cobra.Command{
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
	}, "html")
	q.registerSettings(true)
	q.RunE = func(command *cobra.Command, _ []string) error {
		result := &savingsResult{}
		if err := q.run(func(in *source.Input, tell func(string)) (err error) {
			in.MarkDrifted()
			result.Time, result.Prices = in.Cluster.Now.UTC().Truncate(time.Second), in.Prices
			if result.Report, err = savings.Estimate(command.Context(), in.Cluster, q.settings(), func(round int, hourly float64) {
				tell(fmt.Sprintf("Planning round %d, at $%.2f an hour", round, hourly))
			}); err == nil {
				result.Warnings = lo.Concat(in.Warnings, result.Warnings)
			}
			return err
		}); err != nil {
			return err
		}
		if q.output.value == "html" {
			return writeSavingsPage(command.OutOrStdout(), result)
		}
		return q.write("report", result, false, func(p *page) { p.savings(result) })
	}
	return q.Command
}

func (p *page) savings(result *savingsResult) {
	p.blocked(result.Blocked)
	p.warnings(result.Warnings)
	pools := result.Pools
	if len(pools) > 1 {
		pools = append(slices.Clone(pools), savings.Pool{Name: "(all)", Costs: result.Costs})
	}
	table(p, "Today, and once consolidation has settled:", row{"POOL", "NODES", "$/HOUR", "$/MONTH", "SAVED", "FLOOR $/MONTH"}, pools, func(c savings.Pool) row {
		return row{
			c.Name, fmt.Sprintf("%d -> %d", c.Today.Nodes, c.Settled.Nodes), fmt.Sprintf("%.4f -> %.4f", c.Today.Hourly, c.Settled.Hourly),
			fmt.Sprintf("%.2f -> %.2f", c.Today.Monthly, c.Settled.Monthly), fmt.Sprintf("%.1f%%", c.SavedPercent()), fmt.Sprintf("%.2f", c.Floor.Monthly),
		}
	})
	p.section("%s", result.Headline())
	p.lines("", result.Notes())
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
	spot := slices.ContainsFunc(slices.Concat(r.Before, r.After), func(n savings.Node) bool { return n.CapacityType == karpv1.CapacityTypeSpot })
	return append(notes, priceNotes(r.Prices, spot)...)
}
