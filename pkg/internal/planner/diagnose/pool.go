package diagnose

import (
	"fmt"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-sh/stowage/pkg/internal/explain"
	"github.com/stowage-sh/stowage/pkg/internal/kube/resources"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/placement"
	"github.com/stowage-sh/stowage/pkg/internal/planner/provision"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling/supply"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// Pool reports what a pool could launch beside the nodes that it has.
func Pool(cluster *model.Cluster, name string, options provision.Options) (*PoolReport, error) {
	snap := model.New(cluster)
	stock := supply.New(snap, snap.Classes, supply.Options{BestEffortMinValues: options.BestEffortMinValues})
	source, found := lo.Find(stock.NodePools, func(source *supply.NodePool) bool { return source.Name == name })
	if !found {
		return nil, notFound("NodePool", name, lo.Map(snap.Pools, func(pool *model.Pool, _ int) string { return pool.Name }))
	}
	daemonWarnings := explain.DaemonWarnings(stock)
	if source.Static {
		stock = stock.OfStatic()
		source = stock.NodePool(source.Pool)
	}
	e := newExaminer(stock, nil)
	funnel, left := e.funnel(source)
	distinct := func(field func(*supply.Offer) string) []string {
		values := lo.UniqMap(left, func(offer *supply.Offer, _ int) string { return field(offer) })
		slices.Sort(values)
		return values
	}
	report := &PoolReport{
		Funnel:        funnel,
		InstanceTypes: distinct(func(offer *supply.Offer) string { return offer.Type.Name }),
		Zones:         distinct(func(offer *supply.Offer) string { return offer.Zone }),
		CapacityTypes: distinct(func(offer *supply.Offer) string { return offer.CapacityType }),
		Warnings:      append([]string{}, slices.Concat(explain.PoolWarnings(name, e.narrowed(source).cuts), daemonWarnings, explain.OverlayWarnings(snap))...),
		Overlays:      overlaysOn(left),
	}
	most := make(resources.Vector, len(snap.Schema))
	for _, offer := range left {
		for r, room := range offer.Room {
			most[r] = max(most[r], room)
		}
	}
	report.MostRoom = listOf(snap.Schema, most)

	switch {
	case funnel.Problem != "":
		report.State, report.Reason = Idle, funnel.Problem
	case source.Static:
		report.State, report.Reason = Static, staticReason(stock, source)
	case len(left) == 0:
		report.State, report.Reason = Exhausted, fmt.Sprintf("NodePool %q can launch nothing at present; the last offerings fail on: %s", name, lo.LastOrEmpty(funnel.Steps).Rule)
	default:
		report.State, report.Reason = Launchable, fmt.Sprintf("The cheapest node of NodePool %q is %s", name, describe(*funnel.Cheapest))
	}
	return report, nil
}

// staticReason says how a static pool stands to its replicas.
func staticReason(stock *supply.Supply, source *supply.NodePool) string {
	size := provision.SizeOfStatic(stock.Snapshot, source.Pool)
	reason := fmt.Sprintf("NodePool %q is static, and has %d of its %d nodes", source.Name, size.Most, size.Replicas)
	launches, pools := provision.FillStatic(stock)
	if next, found := lo.Find(launches, func(launch *placement.Launch) bool { return launch.Node.Pool == source.Pool }); found {
		reason += "; the next is " + describe(provision.Describe(next.Offer))
	} else if size.Least > size.Replicas {
		reason += "; the next round removes the rest"
	}
	if own, _ := lo.Find(pools, func(pool plan.StaticPool) bool { return pool.Name == source.Name }); own.Reason != "" {
		reason += ". " + own.Reason
	}
	return reason
}

// overlaysOn names the NodeOverlays that change one of offers.
func overlaysOn(offers []*supply.Offer) []string {
	names := lo.Uniq(lo.Compact(lo.FlatMap(offers, func(offer *supply.Offer, _ int) []string {
		return append([]string{offer.PriceOverlay()}, offer.CapacityOverlays()...)
	})))
	slices.Sort(names)
	return names
}

// listOf leaves out what is zero, and what no node reports as a resource.
func listOf(schema resources.Schema, amounts resources.Vector) corev1.ResourceList {
	list := corev1.ResourceList{}
	for r, name := range schema {
		if amounts[r] > 0 && !model.IsAttachResource(name) {
			list[name] = resources.Quantity(name, amounts[r])
		}
	}
	return list
}
