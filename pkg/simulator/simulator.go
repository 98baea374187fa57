// Package simulator plans from manifests or a live cluster, with no cloud account.
// It runs the same planner as the controller.
package simulator

import (
	"context"
	"io"
	"time"

	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/offline"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/source"
	"github.com/stowage-sh/stowage/pkg/internal/planner/disrupt"
	"github.com/stowage-sh/stowage/pkg/internal/planner/provision"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// Options say what to plan for. Only Paths or Cluster is required.
type Options struct {
	// Paths are manifest files and directories. The path "-" stands for Stdin.
	Paths []string
	Stdin io.Reader
	// Cluster, if it is set, is read in place of Paths. Nothing is written to it.
	Cluster *Cluster
	// Progress, if it is set, is told in a few words what is being done.
	Progress func(doing string)

	// CatalogFile is a JSON file that replaces the built-in EC2 catalog.
	CatalogFile string
	// Region chooses the built-in catalog. By default it is the region of the zones
	// that the manifests name, or us-east-1. It excludes CatalogFile.
	Region string
	// Now is the time to plan at. By default it is that of a snapshot in the input, or the present.
	Now time.Time

	// IgnorePreferences disregards preferred affinities and ScheduleAnyway spreads.
	IgnorePreferences bool
	// BestEffortMinValues launches a node even if it falls short of a minValues.
	BestEffortMinValues bool

	// Disrupt adds the next round of consolidation, drift and expiry to the plan, and of
	// rebalancing if the manifests hold a DeschedulerPolicy. The fields below count only with it.
	Disrupt bool
	// MinSaving is the least that a consolidation must save, in dollars an hour, and
	// ExpiryGracePeriod how long an expired node may wait for budget and room. Nil
	// stands for the controller's default.
	MinSaving         *float64
	ExpiryGracePeriod *time.Duration
	// EvictionCost is what an eviction is taken to cost, as a time for which an average pod
	// runs. Nil stands for the controller's default.
	EvictionCost *time.Duration
	// SpotToSpotConsolidation lets a spot node be replaced by a cheaper one.
	SpotToSpotConsolidation bool
	// ReplaceNodesForDaemonSets replaces a node that has no room for a DaemonSet's pending pod.
	ReplaceNodesForDaemonSets bool
}

// Cluster names a live cluster by kubectl's conventions. Every field is optional.
type Cluster struct {
	Kubeconfig, Context string
	// DeschedulerPolicy is the "namespace/name" of a ConfigMap that holds one.
	DeschedulerPolicy string
}

// Result is a plan and where its prices came from. Its JSON form is the output of
// `stowage plan -o json`.
type Result struct {
	plan.Plan

	// Prices is nil when a catalog file supplied them.
	Prices *Prices `json:"prices,omitempty"`
}

// Prices describes the built-in prices, which are for Linux and in US dollars.
type Prices struct {
	Region string `json:"region"`
	// Date is YYYY-MM-DD.
	Date string `json:"date"`
	// SpotEstimated is set when spot prices are not those of each zone.
	SpotEstimated bool `json:"spotEstimated"`
}

// Plan finds a place for the pending pods of the manifests. A pod without one is
// part of the result, not an error. If ctx ends first, its error is returned.
func Plan(ctx context.Context, options Options) (*Result, error) {
	settings, err := options.planner()
	if err != nil {
		return nil, err
	}
	input, err := source.Load(ctx, source.Options{
		Provider: offline.Provider{},
		Paths:    options.Paths, Stdin: options.Stdin, Live: (*source.Live)(options.Cluster), Progress: options.Progress,
		CatalogFile: options.CatalogFile, Region: options.Region, Now: options.Now,
	})
	if err != nil {
		return nil, err
	}
	if options.Progress != nil {
		options.Progress("Planning")
	}
	result := &Result{Prices: (*Prices)(input.Prices)}
	if options.Disrupt {
		input.MarkDrifted()
		settings.Rebalancing.Policy = input.Policy
		result.Plan = *disrupt.Plan(ctx, input.Cluster, settings)
	} else {
		result.Plan = *provision.Plan(ctx, input.Cluster, settings.Options)
	}
	result.SolveSeconds = time.Since(input.Decoded).Seconds()
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	result.Warnings = append(append([]string{}, input.Warnings...), result.Warnings...)
	return result, nil
}

// planner returns the planners' settings, with defaults applied.
func (o Options) planner() (disrupt.Options, error) {
	settings := disrupt.Options{
		Options:              provision.Options{IgnorePreferences: o.IgnorePreferences, BestEffortMinValues: o.BestEffortMinValues, PendingOnly: true},
		MinSaving:            lo.FromPtrOr(o.MinSaving, disrupt.DefaultMinSaving),
		EvictionCost:         lo.FromPtrOr(o.EvictionCost, disrupt.DefaultEvictionCost),
		SpotToSpot:           o.SpotToSpotConsolidation,
		ReplaceForDaemonSets: o.ReplaceNodesForDaemonSets,
		ExpiryGrace:          lo.FromPtrOr(o.ExpiryGracePeriod, disrupt.DefaultExpiryGrace),
	}
	return settings, source.CheckSettings(settings)
}
