package cli

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/samber/lo"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/source"
	"github.com/stowage-sh/stowage/pkg/internal/savings"
	"github.com/stowage-sh/stowage/pkg/plan"
	"github.com/stowage-sh/stowage/pkg/simulator"
)

// leastAmount is the least that does not print as $0.0000.
const leastAmount = 0.00005

// plan puts the cost last, where it stays in view under a long list of nodes.
func (p *page) plan(result *simulator.Result, disrupt bool) {
	launches, placements := forPendingPods(&result.Plan)
	p.launches(launches)
	table(p, fmt.Sprintf("Place %s on %s:", count(podsIn(placements), "pod"), count(len(placements), "existing node")),
		row{"NODE", "PODS"}, placements, func(place plan.Placement) row { return row{place.Node, someOf(place.Pods)} })
	p.unschedulable(result.Unschedulable)
	if len(launches)+len(placements)+len(result.Unschedulable) == 0 {
		p.section("No pod is waiting for a node.")
	}
	p.starved(result.Starved)
	table(p, "Static pools:", row{"POOL", "REPLICAS", "NODES", "TO LAUNCH"}, result.StaticPools, func(pool plan.StaticPool) row {
		return row{pool.Name, pool.Replicas, pool.Nodes, lo.CountBy(launches, func(l plan.Launch) bool { return l.NodePool == pool.Name })}
	})
	table(p, "Room for buffers, in pods:", row{"BUFFER", "WANTED", "READY", "STARTING", "TO LAUNCH"}, result.Buffers, func(b plan.Buffer) row {
		return row{b.Name, b.Replicas, b.Ready, b.Starting, b.Launching}
	})
	if disrupt {
		p.evictions(&result.Plan)
		p.moves(&result.Plan)
		p.blocked(result.Blocked)
	}
	p.warnings(result.Warnings)
	p.cost(result)
}

func podsIn(placements []plan.Placement) int {
	return lo.SumBy(placements, func(place plan.Placement) int { return len(place.Pods) })
}

func (p *page) launches(launches []plan.Launch) {
	pods := lo.SumBy(launches, func(l plan.Launch) int { return len(l.Pods) })
	title := fmt.Sprintf("Launch %s for %s:", count(len(launches), "node"), count(pods, "pod"))
	table(p, title, row{"NODE", "POOL", "TYPE", "ZONE", "CAPACITY", "$/HOUR", "PODS"}, launches, func(l plan.Launch) row {
		load := strconv.Itoa(len(l.Pods))
		if spare := lo.Sum(lo.Values(l.Headroom)); spare > 0 {
			load += fmt.Sprintf(", and room for %d", spare)
		}
		return row{l.Name, l.NodePool, l.InstanceType, l.Zone, l.CapacityType, fmt.Sprintf("%.4f", l.HourlyPrice), load}
	})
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

func (p *page) cost(result *simulator.Result) {
	if len(result.Launch) > 0 {
		p.section("New nodes cost $%.4f an hour, or $%.2f a month.", result.HourlyCost, result.HourlyCost*savings.HoursPerMonth)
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
	spot := slices.ContainsFunc(result.Launch, func(l plan.Launch) bool { return l.CapacityType == karpv1.CapacityTypeSpot })
	p.lines("", priceNotes((*source.Prices)(result.Prices), spot))
}

func priceNotes(prices *source.Prices, spot bool) []string {
	if prices == nil {
		return nil
	}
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
			floor, gap*savings.HoursPerMonth, 100*gap/cost)
	}
}
