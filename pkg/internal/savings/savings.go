// Package savings says what a cluster's pools cost, and what they would cost once
// round after round of disruption has nothing left to do.
package savings

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/disrupt"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// HoursPerMonth is a twelfth of a year, as in AWS's own calculator.
const HoursPerMonth = 730

// maxRounds ends a simulation whose budgets let too few nodes go at a time.
const maxRounds = 1000

// Report is the output of `stowage savings -o json`.
type Report struct {
	Costs
	// Pools is sorted by name. Their floors may add up to more than the cluster's,
	// which lets pods change pools.
	Pools []Pool `json:"pools"`
	// Rounds counts those that changed something, and Evictions the pods that they moved.
	Rounds    int `json:"rounds"`
	Evictions int `json:"evictions"`
	// Blocked says why each node of a pool stays in the end.
	Blocked []plan.Blocked `json:"blocked"`
	// Before and After hold every node, also those of no pool.
	Before   []Node   `json:"before"`
	After    []Node   `json:"after"`
	Warnings []string `json:"warnings"`
}

// Costs are those of nodes that belong to pools.
type Costs struct {
	Today   Total `json:"today"`
	Settled Total `json:"settled"`
	// Floor is a proven lower bound on the cost of new nodes for the pods that
	// the settled nodes hold.
	Floor Cost `json:"floor"`
}

// Pool is one NodePool's part.
type Pool struct {
	Name string `json:"name"`
	Costs
}

// Total is a number of nodes and their cost.
type Total struct {
	Nodes int `json:"nodes"`
	Cost
}

// Cost is in dollars.
type Cost struct {
	Hourly  float64 `json:"hourly"`
	Monthly float64 `json:"monthly"`
}

// Saving is negative if replacing drifted or expired nodes, or filling static pools and
// buffers, costs more than consolidation saves.
func (c Costs) Saving() Cost { return costOf(c.Today.Hourly - c.Settled.Hourly) }

// SavedPercent is the saving as a part of today's cost.
func (c Costs) SavedPercent() float64 {
	if c.Today.Hourly == 0 {
		return 0
	}
	return 100 * c.Saving().Hourly / c.Today.Hourly
}

// Estimate simulates rounds at the cluster's time, and leaves the cluster unchanged.
// It tells progress the number of each round and the hourly cost so far.
func Estimate(ctx context.Context, cluster *model.Cluster, options disrupt.Options, progress func(round int, hourly float64)) (*Report, error) {
	prices := pricesOf(cluster)
	today := model.New(cluster)
	report := &Report{Before: describe(today, prices), Warnings: []string{}}
	if !slices.ContainsFunc(report.Before, Node.pooled) {
		return nil, errors.New("no node belongs to a NodePool, so there is no cost to lower; 'stowage plan -f' prices the nodes that workloads need")
	}
	report.warnOfGaps(today)

	s := newSimulation(cluster, today)
	// A policy's evictions need never end, and do not aim at cost.
	options.Rebalancing.Policy = nil
	hourly := totalOf(report.Before).Hourly
	for {
		progress(report.Rounds+1, hourly)
		round := disrupt.Plan(ctx, s.Cluster, options)
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		report.Blocked = round.Blocked
		if len(round.Remove)+len(round.Launch)+len(round.Place) == 0 {
			report.warnOfUnschedulable(round.Unschedulable)
			break
		}
		if report.Rounds == maxRounds {
			report.warn("The cluster had not settled after %d rounds, so the final cost may be lower", maxRounds)
			break
		}
		report.Rounds++
		report.Evictions += s.apply(round)
		hourly += round.HourlyCost - lo.SumBy(round.Remove, func(r plan.Removal) float64 { return r.HourlyPrice })
	}

	settled := model.New(s.Cluster)
	report.After = describe(settled, prices)
	report.total(settled)
	return report, nil
}

// warnOfGaps names what the costs leave out.
func (r *Report) warnOfGaps(today *model.Snapshot) {
	if pending := lo.CountBy(today.Pods, func(pod *model.Pod) bool { return pod.Node == nil }); pending > 0 {
		r.warn("Pending pods are left out of every cost (%d in all); 'stowage plan' prices their nodes", pending)
	}
	if unpriced := lo.Filter(r.Before, func(n Node, _ int) bool { return n.pooled() && n.HourlyPrice == 0 }); len(unpriced) > 0 {
		first := unpriced[0]
		r.warn("The catalog has no price for %d of the pools' nodes, such as %s (%s, %s, %s), so they count as free; check --region or --catalog",
			len(unpriced), first.Name, first.InstanceType, first.Zone, first.CapacityType)
	}
}

func (r *Report) warnOfUnschedulable(pods []plan.Unschedulable) {
	if len(pods) > 0 {
		r.warn("The settled cost leaves out pods that lose their node and find no other, %d in all, such as %s: %s", len(pods), pods[0].Pod, pods[0].Reason)
	}
}

func (r *Report) warn(format string, args ...any) {
	r.Warnings = append(r.Warnings, fmt.Sprintf(format, args...))
}
