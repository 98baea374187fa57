package cli

import (
	"bytes"
	"encoding/json"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/stowage-sh/stowage/pkg/internal/cluster/source"
	"github.com/stowage-sh/stowage/pkg/internal/replay"
	"github.com/stowage-sh/stowage/pkg/internal/replay/world"
)

// replayResult is the output of `stowage replay -o json`.
type replayResult struct {
	*replay.Report
	Prices *source.Prices `json:"prices,omitempty"`
}

func newReplayCommand() *cobra.Command {
	q := &query{Command: &cobra.Command{Use: "replay -f TIMELINE", Args: noArguments}, output: newChoice("table", "json", "html")}
	flags, given := q.Flags(), replay.Options{World: world.Usual}
	var events string
	flags.StringArrayVarP(&q.given.Paths, "filename", "f", nil, "")
	flags.StringVar(&q.given.CatalogFile, "catalog", "", "")
	flags.StringVar(&events, "events", "", "")
	flags.VarP(q.output, "output", "o", "output format")
	given.Settings.Register(flags)
	q.RunE = func(command *cobra.Command, _ []string) error {
		return q.use(command, func(from source.Options) error {
			timeline, err := source.LoadTimeline(from)
			if err != nil {
				return err
			}
			var text bytes.Buffer
			given.Progress, given.Events = func(time.Duration) {}, func(e world.Event) { json.NewEncoder(&text).Encode(e) }
			report, err := replay.Run(command.Context(), timeline, given)
			if err != nil {
				return err
			}
			if events != "" {
				os.WriteFile(events, text.Bytes(), 0o600)
			}
			return q.write("report", replayResult{Report: report}, false, func(p *page) {
				p.line("cost %.3f ev %.2f launches %.2f | n=%.1f pods=%.0f $%.1f L=%d wait=%.1f/%.0f %v %v", report.CostOverFresh(), report.EvictionsPerPod(), report.LaunchesPerNode(), report.MeanNodes, report.MeanPods, report.Cost, report.Launches, report.Waits.Mean, report.Waits.Longest, report.EvictionsByReason, report.Warnings)
			})
		})
	}
	return q.Command
}
