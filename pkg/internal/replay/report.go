package replay

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/cluster/manifests"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/source"
	"github.com/stowage-sh/stowage/pkg/internal/planner/provision"
	"github.com/stowage-sh/stowage/pkg/internal/replay/world"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// Report is what a replay has cost, and how much it has disturbed.
type Report struct {
	Seconds float64 `json:"seconds"`
	Totals
	// FreshCost is what the nodes of a fresh plan would have cost, planned anew for each sample.
	FreshCost float64 `json:"freshCost"`
	// MeanPods and MeanNodes are averages over time. The first counts the pods that are wanted.
	MeanPods  float64 `json:"meanPods"`
	MeanNodes float64 `json:"meanNodes"`
	// EvictionsByWorkload has keys such as "namespace/name".
	EvictionsByReason   map[string]int `json:"evictionsByReason"`
	EvictionsByWorkload map[string]int `json:"evictionsByWorkload"`
	// Interrupted counts the pods that ended because the cloud took their node.
	Interrupted int      `json:"interrupted"`
	Waits       Waits    `json:"waits"`
	Samples     []Sample `json:"samples"`
	// Recorded is what the cluster's own autoscaler did, if the timeline says.
	Recorded *Totals  `json:"recorded,omitempty"`
	Warnings []string `json:"warnings"`
}

// Totals are an autoscaler's figures for a length of time.
type Totals struct {
	// Cost is in dollars, for all instances.
	Cost float64 `json:"cost"`
	// Evictions counts the pods that it ended or had replaced, other than those of DaemonSets.
	Evictions int `json:"evictions"`
	Launches  int `json:"launches"`
}

// Waits says for how many seconds pods were without a node.
type Waits struct {
	Pods int `json:"pods"`
	// Delayed counts those that did not get one within a second.
	Delayed int     `json:"delayed"`
	Mean    float64 `json:"mean"`
	P99     float64 `json:"p99"`
	Longest float64 `json:"longest"`
}

// Sample is one of the equal parts of a replay. Its figures are averages over it.
type Sample struct {
	// At is the second at which it begins.
	At         float64 `json:"at"`
	HourlyCost float64 `json:"hourlyCost"`
	// FreshHourlyCost and Pods are those of its middle.
	FreshHourlyCost    float64 `json:"freshHourlyCost"`
	RecordedHourlyCost float64 `json:"recordedHourlyCost,omitempty"`
	Pods               int     `json:"pods"`
	Nodes              float64 `json:"nodes"`
	Evictions          int     `json:"evictions"`
}

// CostOverFresh is the cost as a multiple of a fresh plan's.
func (r *Report) CostOverFresh() float64 { return ratio(r.Cost, r.FreshCost) }

// EvictionsPerPod is for the whole replay, by the mean size of the cluster.
func (r *Report) EvictionsPerPod() float64 { return ratio(float64(r.Evictions), r.MeanPods) }

// LaunchesPerNode is like EvictionsPerPod.
func (r *Report) LaunchesPerNode() float64 { return ratio(float64(r.Launches), r.MeanNodes) }

func ratio(a, b float64) float64 { return lo.Ternary(b == 0, 0, a/b) }

// bill adds up what instances cost.
type bill struct {
	Totals
	// prices holds the hourly price of each instance that runs, and hourly their sum.
	prices map[string]float64
	hourly float64
	// until is the second up to which Cost and nodeSeconds count.
	until, nodeSeconds float64
}

func (b *bill) advance(to float64) {
	b.Cost += b.hourly * (to - b.until) / time.Hour.Seconds()
	b.nodeSeconds += float64(len(b.prices)) * (to - b.until)
	b.until = to
}

func (b *bill) start(at float64, name string, price float64) {
	b.stop(at, name)
	b.prices[name], b.hourly = price, b.hourly+price
}

func (b *bill) stop(at float64, name string) {
	b.advance(at)
	b.hourly -= b.prices[name]
	delete(b.prices, name)
}

// tally makes a Report from events.
type tally struct {
	Report
	own, recorded bill
	// sampled holds the two bills as of the last sample.
	sampled [2]bill
	// created holds the second since which each pod has waited.
	created map[string]float64
	waits   []float64
}

func newTally(timeline *source.Timeline) *tally {
	t := &tally{own: bill{prices: map[string]float64{}}, recorded: bill{prices: map[string]float64{}}, created: map[string]float64{}}
	t.Report = Report{
		Seconds: timeline.Length.Seconds(), EvictionsByReason: map[string]int{}, EvictionsByWorkload: map[string]int{}, Warnings: append([]string{}, timeline.Warnings...),
	}
	return t
}

func (t *tally) note(event world.Event) {
	switch {
	case event.Launch != "":
		t.own.Launches++
		t.own.start(event.At, event.Launch, event.HourlyPrice)
	case event.Terminate != "":
		t.own.stop(event.At, event.Terminate)
	case event.Create != "":
		t.created[event.Create] = event.At
	case event.Cause == world.Evicted:
		namespace, _, _ := strings.Cut(event.End, "/")
		t.own.Evictions++
		t.EvictionsByReason[cmp.Or(event.Reason, "SuccessorFailed")]++
		t.EvictionsByWorkload[namespace+"/"+event.Owner]++
	case event.Cause == world.Interrupted:
		t.Interrupted++
	}
	if pod := cmp.Or(event.Bind, event.End); lo.HasKey(t.created, pod) {
		t.waits = append(t.waits, event.At-t.created[pod])
		delete(t.created, pod)
	}
}

func (t *tally) observe(at time.Duration, seen *manifests.Observation, priceOf func(instanceType, zone, capacityType string) float64) {
	switch t.Recorded = &t.recorded.Totals; {
	case seen.Launch != "":
		price := priceOf(seen.InstanceType, seen.Zone, seen.CapacityType)
		if price == 0 {
			t.warn(fmt.Sprintf("The catalog has no price for the recorded %s %s in %s, which counts as free; check --region or --catalog", seen.CapacityType, seen.InstanceType, seen.Zone))
		}
		t.recorded.Launches += lo.Ternary(seen.Inherited, 0, 1)
		t.recorded.start(at.Seconds(), seen.Launch, price)
	case seen.Terminate != "":
		t.recorded.stop(at.Seconds(), seen.Terminate)
	case seen.Evict != "":
		t.recorded.Evictions++
	}
}

// sample ends one part of the replay. fresh is a plan for the pods that were wanted in its middle.
func (t *tally) sample(from, to time.Duration, fresh *plan.Plan, pods int) {
	t.own.advance(to.Seconds())
	t.recorded.advance(to.Seconds())
	own, recorded, length := t.sampled[0], t.sampled[1], to-from
	t.Samples = append(t.Samples, Sample{
		At: from.Seconds(), FreshHourlyCost: fresh.HourlyCost, Pods: pods, Evictions: t.own.Evictions - own.Evictions,
		HourlyCost: provision.RoundPrice(ratio(t.own.Cost-own.Cost, length.Hours())), RecordedHourlyCost: provision.RoundPrice(ratio(t.recorded.Cost-recorded.Cost, length.Hours())),
		Nodes: round(ratio(t.own.nodeSeconds-own.nodeSeconds, length.Seconds())),
	})
	t.sampled, t.FreshCost = [2]bill{t.own, t.recorded}, t.FreshCost+fresh.HourlyCost*length.Hours()
	if first, found := lo.First(fresh.Unschedulable); found {
		t.warn("Some pods can have no node: " + first.Reason)
	}
}

// failed notes a controller's error, which may be nil.
func (t *tally) failed(controller string, err error) {
	if err != nil {
		t.warn(fmt.Sprintf("The controller %s failed, and tried again: %v", controller, err))
	}
}

func (t *tally) warn(warning string) {
	const most = 30
	if len(t.Warnings) < most && !slices.Contains(t.Warnings, warning) {
		t.Warnings = append(t.Warnings, warning)
	}
}

func (t *tally) report() *Report {
	for _, since := range t.created {
		t.waits = append(t.waits, t.Seconds-since)
	}
	slices.Sort(t.waits)
	t.Waits = Waits{
		Pods: len(t.waits), Delayed: lo.CountBy(t.waits, func(wait float64) bool { return wait > 1 }),
		Mean: round(lo.Mean(t.waits)), P99: round(lo.NthOrEmpty(t.waits, len(t.waits)*99/100)), Longest: round(lo.LastOrEmpty(t.waits)),
	}
	t.Totals, t.MeanNodes = t.own.Totals, round(t.own.nodeSeconds/t.Seconds)
	t.MeanPods = round(lo.MeanBy(t.Samples, func(s Sample) float64 { return float64(s.Pods) }))
	t.Cost, t.FreshCost, t.recorded.Cost = provision.RoundPrice(t.Cost), provision.RoundPrice(t.FreshCost), provision.RoundPrice(t.recorded.Cost)
	return &t.Report
}

func round(value float64) float64 { return math.Round(100*value) / 100 }
