package cli

import (
	"cmp"
	"fmt"
	"io"
	"math"

	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/replay"
)

// The size of a plot's area, in the units of its SVG. replay.html leaves the margins.
const plotWidth, plotHeight = 900, 200

// plot is a chart whose axes begin at zero.
type plot struct {
	Title, XTitle  string
	Lines          []plotLine
	XTicks, YTicks []point
}

type plotLine struct {
	// Class is that of the page's style.
	Name, Class string
	Points      []point
}

// point is in the units of its data until scaled has put it into the plot's area.
type point struct {
	X, Y  float64
	Label string
}

// scaled fits lines into the area, and gives the axes their ticks.
func scaled(title, xTitle string, lines ...plotLine) plot {
	var right, top float64
	for _, at := range lo.FlatMap(lines, func(line plotLine, _ int) []point { return line.Points }) {
		right, top = max(right, at.X), max(top, at.Y)
	}
	xs, ys := ticks(right), ticks(top)
	place := func(at point, _ int) point {
		return point{math.Round(plotWidth * at.X / lo.LastOrEmpty(xs)), math.Round(plotHeight * (1 - at.Y/lo.LastOrEmpty(ys))), at.Label}
	}
	for i := range lines {
		lines[i].Points = lo.Map(lines[i].Points, place)
	}
	return plot{
		title, xTitle, lines,
		lo.Map(xs, func(x float64, _ int) point { return place(point{X: x, Label: fmt.Sprintf("%.5g", x)}, 0) }),
		lo.Map(ys, func(y float64, _ int) point { return place(point{Y: y, Label: fmt.Sprintf("%.5g", y)}, 0) }),
	}
}

// ticks returns a few round numbers from zero to the first that is at least most.
func ticks(most float64) []float64 {
	most = cmp.Or(most, 1)
	unit := math.Pow(10, math.Floor(math.Log10(most/4)))
	step, _ := lo.Find([]float64{unit, 2 * unit, 5 * unit, 10 * unit}, func(step float64) bool { return most/step <= 6 })
	return lo.Times(int(math.Ceil(most/step))+1, func(i int) float64 { return float64(i) * step })
}

func writeReplayPage(w io.Writer, result *replayResult) error {
	length := result.Seconds / float64(len(result.Samples))
	line := func(name, class string, value func(replay.Sample) float64) plotLine {
		return plotLine{name, class, lo.FlatMap(result.Samples, func(s replay.Sample, _ int) []point {
			return []point{{X: s.At / 3600, Y: value(s)}, {X: (s.At + length) / 3600, Y: value(s)}}
		})}
	}
	costs := []plotLine{
		line("Stowage", "first", func(s replay.Sample) float64 { return s.HourlyCost }),
		line("A fresh plan", "second", func(s replay.Sample) float64 { return s.FreshHourlyCost }),
	}
	if result.Recorded != nil {
		costs = append(costs, line("As recorded", "third", func(s replay.Sample) float64 { return s.RecordedHourlyCost }))
	}
	const hours = "Hours from the start"
	plots := []plot{
		scaled("Dollars an hour", hours, costs...),
		scaled("Nodes", hours, line("", "first", func(s replay.Sample) float64 { return s.Nodes })),
		scaled(fmt.Sprintf("Evictions in each %s", seconds(length)), hours, line("", "first", func(s replay.Sample) float64 { return float64(s.Evictions) })),
	}
	if len(result.Sweep) > 0 {
		plots = append(plots, scaled("Dollars above a fresh plan, by eviction cost", "Evictions", plotLine{Class: "first", Points: lo.Map(result.Sweep, func(p sweepPoint, _ int) point {
			return point{float64(p.Evictions), max(0, p.Cost-result.FreshCost), p.EvictionCost.Duration.String()}
		})}))
	}
	return writeHTML(w, "replay.html", map[string]any{
		"Result": result, "Plots": plots, "Reasons": mostFirst(result.EvictionsByReason), "Workloads": mostFirst(result.EvictionsByWorkload),
	})
}
