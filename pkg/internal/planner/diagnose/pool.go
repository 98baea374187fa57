package diagnose

import (
	"fmt"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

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
	available := supply.New(snap, snap.Classes, supply.Options{BestEffortMinValues: options.BestEffortMinValues})
	pool, found := lo.Find(available.NodePools, func(pool *supply.NodePool) bool { return pool.Name == name })
	if !found {
		return nil, notFound("NodePool", name, lo.Map(snap.Pools, func(pool *model.Pool, _ int) string { return pool.Name }))
	}
	daemonWarnings := explain.DaemonWarnings(available)
	if pool.Static {
		available = available.OfStatic()
		pool = available.NodePool(pool.Pool)
	}
	c := newChecker(available, nil)
	funnel, left := c.funnel(pool)
	report := &PoolReport{
		Funnel:        funnel,
		InstanceTypes: distinct(left, func(offer *supply.Offer, _ int) []string { return []string{offer.Type.Name} }),
		Zones:         distinct(left, func(offer *supply.Offer, _ int) []string { return []string{offer.Zone} }),
		CapacityTypes: distinct(left, func(offer *supply.Offer, _ int) []string { return []string{offer.CapacityType} }),
		Overlays: distinct(left, func(offer *supply.Offer, _ int) []string {
			return lo.Compact(append([]string{offer.PriceOverlay()}, offer.CapacityOverlays()...))
		}),
		Notes: Notes{lo.Concat(explain.PoolWarnings(pool, c.narrowed(pool).cuts), daemonWarnings, explain.OverlayWarnings(snap))},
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
	case pool.Static:
		report.State, report.Reason = Static, staticReason(available, pool)
	case len(left) == 0:
		report.State, report.Reason = Exhausted, fmt.Sprintf("NodePool %q can launch nothing at present; the last offerings fail on: %s", name, lo.LastOrEmpty(funnel.Steps).Rule)
	default:
		report.State, report.Reason = Launchable, fmt.Sprintf("The cheapest node of NodePool %q is %s", name, describe(*funnel.Cheapest))
	}
	return report, nil
}

// staticReason says how a static pool stands to its replicas.
func staticReason(available *supply.Supply, pool *supply.NodePool) string {
	size := provision.SizeOfStatic(available.Snapshot, pool.Pool)
	reason := fmt.Sprintf("NodePool %q is static, and has %d of its %d nodes", pool.Name, size.Most, size.Replicas)
	launches, pools := provision.FillStatic(available)
	if next, found := lo.Find(launches, func(launch *placement.Launch) bool { return launch.Node.Pool == pool.Pool }); found {
		reason += "; the next is " + describe(provision.Describe(next.Offer))
	} else if size.Least > size.Replicas {
		reason += "; the next round removes the rest"
	}
	if own, _ := lo.Find(pools, func(static plan.StaticPool) bool { return static.Name == pool.Name }); own.Reason != "" {
		reason += ". " + own.Reason
	}
	return reason
}

// distinct returns, sorted, the values that offers have.
func distinct(offers []*supply.Offer, values func(*supply.Offer, int) []string) []string {
	return sets.List(sets.New(lo.FlatMap(offers, values)...))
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
