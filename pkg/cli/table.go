package cli

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/samber/lo"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/source"
	"github.com/stowage-sh/stowage/pkg/internal/savings"
	"github.com/stowage-sh/stowage/pkg/plan"
	"github.com/stowage-sh/stowage/pkg/simulator"
)

const hoursPerMonth = savings.HoursPerMonth

// leastAmount is the least that does not print as $0.0000.
const leastAmount = 0.00005

// page is text for a terminal, in sections with a blank line between them.
type page struct {
	text    strings.Builder
	palette palette
}

// writeTable prints a plan for people. The cost comes last, where it stays in
// view under a long list of nodes.
func writeTable(w io.Writer, result *simulator.Result, disrupt bool) error {
	p := page{palette: paletteOf(w)}
	launches, placements := forPendingPods(&result.Plan)
	p.launches(launches)
	p.placements(placements)
	p.unschedulable(result.Unschedulable)
	if len(launches)+len(placements)+len(result.Unschedulable) == 0 {
		p.section("No pod is waiting for a node.")
	}
	p.starved(result.Starved)
	p.standing(&result.Plan)
	if disrupt {
		p.evictions(&result.Plan)
		p.moves(&result.Plan)
		p.blocked(result.Blocked)
	}
	p.warnings(result.Warnings)
	p.cost(result)
	_, err := io.WriteString(w, p.text.String())
	return err
}

func (p *page) launches(launches []plan.Launch) {
	if len(launches) == 0 {
		return
	}
	pods := lo.SumBy(launches, func(l plan.Launch) int { return len(l.Pods) })
	p.section("Launch %s for %s:", count(len(launches), "node"), count(pods, "pod"))
	p.table([]string{"NODE", "POOL", "TYPE", "ZONE", "CAPACITY", "$/HOUR", "PODS"}, lo.Map(launches, func(l plan.Launch, _ int) []string {
		load := strconv.Itoa(len(l.Pods))
		if spare := lo.Sum(lo.Values(l.Headroom)); spare > 0 {
			load += fmt.Sprintf(", and room for %d", spare)
		}
		return []string{l.Name, l.NodePool, l.InstanceType, l.Zone, l.CapacityType, fmt.Sprintf("%.4f", l.HourlyPrice), load}
	}))
}

func (p *page) placements(placements []plan.Placement) {
	if len(placements) == 0 {
		return
	}
	pods := lo.SumBy(placements, func(place plan.Placement) int { return len(place.Pods) })
	p.section("Place %s on %s:", count(pods, "pod"), count(len(placements), "existing node"))
	p.table([]string{"NODE", "PODS"}, lo.Map(placements, func(place plan.Placement, _ int) []string {
		return []string{place.Node, someOf(place.Pods)}
	}))
}

func (p *page) unschedulable(pods []plan.Unschedulable) {
	if len(pods) == 0 {
		return
	}
	p.section("No place for %s:", count(len(pods), "pod"))
	for _, group := range lo.PartitionBy(pods, func(u plan.Unschedulable) string { return u.Reason }) {
		p.line("  %s", someOf(lo.Map(group, func(u plan.Unschedulable, _ int) string { return u.Pod })))
		p.line("    %s", group[0].Reason)
	}
}

func (p *page) starved(pods []plan.Starved) {
	if len(pods) > 0 {
		p.section("No room on its node for %s:", count(len(pods), "DaemonSet pod"))
		p.line("  %s", someOf(lo.Map(pods, func(s plan.Starved, _ int) string { return s.Pod })))
		p.line("    %s%s", lo.Ternary(len(pods) > 1, "For example: ", ""), pods[0].Reason)
	}
}

// standing prints the capacity that is kept whatever the pods ask for.
func (p *page) standing(result *plan.Plan) {
	if len(result.StaticPools) > 0 {
		p.section("Static pools:")
		p.table([]string{"POOL", "REPLICAS", "NODES", "TO LAUNCH"}, lo.Map(result.StaticPools, func(pool plan.StaticPool, _ int) []string {
			launches, _ := forPendingPods(result)
			own := lo.CountBy(launches, func(l plan.Launch) bool { return l.NodePool == pool.Name })
			return []string{pool.Name, strconv.Itoa(pool.Replicas), strconv.Itoa(pool.Nodes), strconv.Itoa(own)}
		}))
	}
	if len(result.Buffers) > 0 {
		p.section("Room for buffers, in pods:")
		p.table([]string{"BUFFER", "WANTED", "READY", "STARTING", "TO LAUNCH"}, lo.Map(result.Buffers, func(b plan.Buffer, _ int) []string {
			return []string{b.Name, strconv.Itoa(b.Replicas), strconv.Itoa(b.Ready), strconv.Itoa(b.Starting), strconv.Itoa(b.Launching)}
		}))
	}
}

func (p *page) warnings(warnings []string) {
	if len(warnings) > 0 {
		p.section("Warnings:")
	}
	for _, warning := range warnings {
		p.line("  - %s", warning)
	}
}

func (p *page) cost(result *simulator.Result) {
	if len(result.Launch) > 0 {
		p.section("New nodes cost $%.4f an hour, or $%.2f a month.", result.HourlyCost, result.HourlyCost*hoursPerMonth)
		// The floor is that of the pods alone.
		standing := slices.ContainsFunc(result.Launch, func(l plan.Launch) bool { return l.Static || len(l.Headroom) > 0 })
		if len(result.Moves)+len(result.Evict) == 0 && !standing {
			p.floor(result.HourlyCost, result.LowerBound)
		}
	} else {
		p.section("No new nodes, so no new cost.")
	}
	p.saving(result.Moves)
	if overlays := lo.Uniq(lo.FlatMap(result.Launch, func(l plan.Launch, _ int) []string { return l.PriceOverlays })); len(overlays) > 0 {
		p.line("NodeOverlays have changed prices: %s.", someOf(overlays))
	}
	if result.Prices == nil {
		return
	}
	spot := slices.ContainsFunc(result.Launch, func(l plan.Launch) bool { return l.CapacityType == karpv1.CapacityTypeSpot })
	for _, note := range priceNotes(source.Prices(*result.Prices), spot) {
		p.line("%s", note)
	}
}

func priceNotes(prices source.Prices, spot bool) []string {
	notes := []string{fmt.Sprintf("Prices are for Linux in %s as of %s, without disks and traffic.", prices.Region, prices.Date)}
	if spot && prices.SpotEstimated {
		notes = append(notes, "Spot prices are estimates: the real ones differ by zone and change often.")
	}
	return notes
}

func (p *page) floor(cost, floor float64) {
	switch gap := cost - floor; {
	case floor <= 0:
	case gap < leastAmount:
		p.line("No plan for these pods costs less.")
	default:
		p.line("No plan for these pods costs under $%.4f an hour, so at most $%.2f a month (%.1f%%) could still be saved.",
			floor, gap*hoursPerMonth, 100*gap/cost)
	}
}

func (p *page) section(format string, args ...any) {
	if p.text.Len() > 0 {
		p.text.WriteString("\n")
	}
	p.text.WriteString(p.palette.paint(bold, printable(fmt.Sprintf(format, args...))) + "\n")
}

func (p *page) line(format string, args ...any) {
	p.text.WriteString(printable(fmt.Sprintf(format, args...)) + "\n")
}

func (p *page) table(header []string, rows [][]string) {
	const padding = 2
	// Writing to a strings.Builder cannot fail.
	var aligned strings.Builder
	columns := tabwriter.NewWriter(&aligned, 0, 0, padding, ' ', 0)
	for _, row := range append([][]string{header}, rows...) {
		cells := lo.Map(row, func(cell string, _ int) string { return printable(cell) })
		_, _ = fmt.Fprintln(columns, "  "+strings.Join(cells, "\t"))
	}
	_ = columns.Flush()
	for row := range strings.Lines(aligned.String()) {
		p.line("%s", strings.TrimRight(row, " \n"))
	}
}

// printable keeps text from a manifest from steering the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune { return lo.Ternary(unicode.IsControl(r), ' ', r) }, text)
}

func count(n int, noun string) string {
	return fmt.Sprintf("%d %s%s", n, noun, lo.Ternary(n == 1, "", "s"))
}

// someOf names the first few and counts the rest.
func someOf(names []string) string {
	const shown = 3
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}
