package cli

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/replay"
)

// Headline is the answer in one sentence.
func (r *replayResult) Headline() string {
	return fmt.Sprintf("In %s, Stowage would have cost %s, which is %.2f times a fresh plan, with %s.",
		seconds(r.Seconds), dollars(r.Cost), r.CostOverFresh(), count(r.Evictions, "eviction"))
}

// Notes are the sentences that the figures need.
func (r *replayResult) Notes() []string {
	notes := []string{
		fmt.Sprintf("That is %.2f evictions a pod and %.1f launches a node, for a mean of %.0f pods on %.1f nodes.", r.EvictionsPerPod(), r.LaunchesPerNode(), r.MeanPods, r.MeanNodes),
		fmt.Sprintf("Of %s, %d waited for a node. The mean wait was %s, the 99th percentile %s and the longest %s.",
			count(r.Waits.Pods, "pod"), r.Waits.Delayed, seconds(r.Waits.Mean), seconds(r.Waits.P99), seconds(r.Waits.Longest)),
	}
	if r.Interrupted > 0 {
		notes = append(notes, fmt.Sprintf("Spot interruptions ended %s.", count(r.Interrupted, "pod")))
	}
	return append(notes, priceNotes(r.Prices, false)...)
}

// Runs returns the figures of the replay, of the recorded cluster and of the sweep, each with its name.
func (r *replayResult) Runs() []lo.Entry[string, replay.Totals] {
	runs := []lo.Entry[string, replay.Totals]{{Key: "Stowage", Value: r.Totals}}
	if r.Recorded != nil {
		runs = append(runs, lo.Entry[string, replay.Totals]{Key: "As recorded", Value: *r.Recorded})
	}
	for _, point := range r.Sweep {
		runs = append(runs, lo.Entry[string, replay.Totals]{Key: "Eviction cost " + point.EvictionCost.Duration.String(), Value: point.Totals})
	}
	return runs
}

// mostFirst returns the ten highest counts.
func mostFirst(counts map[string]int) []lo.Entry[string, int] {
	entries := lo.Entries(counts)
	slices.SortFunc(entries, func(a, b lo.Entry[string, int]) int { return cmp.Or(b.Value-a.Value, cmp.Compare(a.Key, b.Key)) })
	return lo.Slice(entries, 0, 10)
}

func seconds(n float64) time.Duration {
	return time.Duration(n * float64(time.Second)).Round(time.Second)
}

func (p *page) replay(result *replayResult) {
	p.warnings(result.Warnings)
	counted := func(entry lo.Entry[string, int]) row { return row{entry.Key, entry.Value} }
	table(p, "Evictions by reason:", row{"REASON", "EVICTIONS"}, mostFirst(result.EvictionsByReason), counted)
	table(p, "The workloads with most evictions:", row{"WORKLOAD", "EVICTIONS"}, mostFirst(result.EvictionsByWorkload), counted)
	table(p, "Totals:", row{"RUN", "COST", "EVICTIONS", "LAUNCHES"}, result.Runs(), func(run lo.Entry[string, replay.Totals]) row {
		return row{run.Key, dollars(run.Value.Cost), run.Value.Evictions, run.Value.Launches}
	})
	p.section("%s", result.Headline())
	p.lines("", result.Notes())
}
