package cli

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"runtime/debug"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-sh/stowage/pkg/internal/cluster/source"
	"github.com/stowage-sh/stowage/pkg/internal/replay"
	"github.com/stowage-sh/stowage/pkg/internal/replay/world"
)

// replayResult is the output of `stowage replay -o json`.
type replayResult struct {
	*replay.Report
	Sweep  []sweepPoint   `json:"sweep,omitempty"`
	Prices *source.Prices `json:"prices,omitempty"`
}

// sweepPoint is the same timeline with another eviction cost.
type sweepPoint struct {
	EvictionCost metav1.Duration `json:"evictionCost"`
	replay.Totals
}

// replayedSettings are those of the controller's that change what a replay does.
var replayedSettings = []string{
	"eviction-cost", "min-saving", "batch-idle-duration", "batch-max-duration", "preference-policy", "min-values-policy", "max-nodes", "max-hourly-cost",
	"expiry-grace-period", "disable-reservations", "disable-surge", "replace-nodes-for-daemonsets", "pause-disruption", "descheduling-interval", "feature-gates",
}

type replayCommand struct {
	query
	options replay.Options
	path    string
	events  string
	sweep   []time.Duration
}

func newReplayCommand() *cobra.Command {
	r := &replayCommand{options: replay.Options{World: world.Usual}, query: query{output: newChoice("table", "json", "html"), Command: &cobra.Command{
		Use:   "replay -f TIMELINE",
		Short: "Play a timeline through the controller, and show its cost and evictions",
		Long: `Replay runs the controller on a virtual clock, against a simulated cluster and cloud
whose workloads follow a timeline. It needs no cluster and no AWS account, and equal inputs
give equal output. 'stowage record' writes the timeline of a live cluster.`,
		Example: `  stowage replay -f day.jsonl
  stowage replay -f day.jsonl --sweep 0s,15m,42m,3h -o html > day.html`,
		Args: noArguments,
	}}}
	flags, simulated := r.Flags(), &r.options.World
	flags.SortFlags = false
	flags.StringVarP(&r.path, "filename", "f", "", "`path` of the timeline, or - for standard input")
	r.registerPrices(r.Command)
	flags.VarP(r.output, "output", "o", "output format")
	flags.StringVar(&r.events, "events", "", "`file` to which to write every launch, binding and end, as JSON lines")
	flags.DurationSliceVar(&r.sweep, "sweep", nil, "other values of --eviction-cost with which to play the timeline too")
	flags.Uint64Var(&simulated.Seed, "seed", simulated.Seed, "seed of the scheduler's ties and of spot interruptions")
	flags.DurationVar(&simulated.BootTime, "boot-time", simulated.BootTime, "time from a launch to a Ready node")
	flags.DurationVar(&simulated.ShutdownTime, "shutdown-time", simulated.ShutdownTime, "time from the end of a node's last pod to the end of its bill")
	flags.DurationVar(&simulated.ReadyTime, "pod-ready-time", simulated.ReadyTime, "time from a pod's binding to its readiness, unless its annotation gives one")
	flags.DurationVar(&simulated.StopTime, "pod-stop-time", simulated.StopTime, "time that a pod takes to end")
	flags.Float64Var(&simulated.InterruptionRate, "interruption-rate", simulated.InterruptionRate, "how often a spot instance is reclaimed in a day, on average")
	settings := pflag.NewFlagSet("", pflag.ContinueOnError)
	r.options.Settings.Register(settings)
	r.options.Settings.ClusterName = "replay"
	for _, name := range replayedSettings {
		flags.AddFlag(settings.Lookup(name))
	}
	r.RunE = func(*cobra.Command, []string) error { return r.run() }
	return r.Command
}

func (r *replayCommand) check() error {
	w := r.options.World
	switch {
	case r.path == "":
		return errors.New("give a timeline with -f; 'stowage record' writes one")
	case slices.Min(append([]time.Duration{w.BootTime, w.ShutdownTime, w.ReadyTime, w.StopTime}, r.sweep...)) < 0:
		return errors.New("--boot-time, --shutdown-time, --pod-ready-time, --pod-stop-time and --sweep must be 0s or more")
	case w.InterruptionRate < 0 || w.InterruptionRate > 100 || math.IsNaN(w.InterruptionRate):
		return errors.New("--interruption-rate must be from 0 to 100, such as 0.005")
	}
	return r.options.Settings.Validate()
}

func (r *replayCommand) run() error {
	if err := r.check(); err != nil {
		return err
	}
	// A replay makes much garbage and keeps little.
	defer debug.SetGCPercent(debug.SetGCPercent(400))
	result := &replayResult{}
	r.given.Paths = []string{r.path}
	if err := r.use(r.Command, func(from source.Options) error {
		timeline, err := source.LoadTimeline(from)
		if err != nil {
			return err
		}
		result.Prices = timeline.Prices
		return r.playAll(timeline, from.Progress, result)
	}); err != nil {
		return err
	}
	if r.output.value == "html" {
		return writeReplayPage(r.OutOrStdout(), result)
	}
	return r.write("report", result, false, func(p *page) { p.replay(result) })
}

func (r *replayCommand) playAll(timeline *source.Timeline, tell func(string), result *replayResult) error {
	play := func(cost time.Duration, events func(world.Event)) (*replay.Report, error) {
		options := r.options
		options.Settings.EvictionCost, options.Events = cost, events
		options.Progress = func(played time.Duration) {
			tell(fmt.Sprintf("Playing with an eviction cost of %s: %d%%", cost, int(100*played.Seconds()/timeline.Length.Seconds())))
		}
		return replay.Run(r.Context(), timeline, options)
	}
	usual := r.options.Settings.EvictionCost
	err := withEvents(r.events, func(events func(world.Event)) (err error) {
		result.Report, err = play(usual, events)
		return err
	})
	if err != nil || len(r.sweep) == 0 {
		return err
	}
	for _, cost := range slices.Compact(slices.Sorted(slices.Values(append(r.sweep, usual)))) {
		report := result.Report
		if cost != usual {
			if report, err = play(cost, func(world.Event) {}); err != nil {
				return err
			}
		}
		result.Sweep = append(result.Sweep, sweepPoint{metav1.Duration{Duration: cost}, report.Totals})
	}
	return nil
}

// withEvents gives work a function that writes events to a file, or drops them if there is no path.
func withEvents(path string, work func(func(world.Event)) error) error {
	file, err := os.Create(cmp.Or(path, os.DevNull))
	if err != nil {
		return fmt.Errorf("--events: %w", err)
	}
	buffer := bufio.NewWriter(file)
	encoder := json.NewEncoder(buffer)
	// The buffer keeps its first error for Flush.
	return errors.Join(work(func(event world.Event) { _ = encoder.Encode(event) }), buffer.Flush(), file.Close())
}
