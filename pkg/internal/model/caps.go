package model

import (
	"cmp"
	"math"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/annotations/poolbackoff"
	"github.com/stowage-sh/stowage/pkg/internal/kube/message"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

// Caps bound the nodes of all pools together. Zero sets no bound.
type Caps struct {
	Nodes int
	// HourlyCost is in dollars.
	HourlyCost float64
}

// microdollars rounds to a unit in which prices add up exactly.
func microdollars(dollars float64) int64 {
	return int64(math.Round(min(dollars, catalog.MaxPrice) * 1e6))
}

// ApplyCaps adds the caps, and each pool's back-off, to the limits of the pools. It is
// called once, before anything is planned.
func (s *Snapshot) ApplyCaps(cluster *Cluster, caps Caps) {
	var shared []*Limit
	if caps.Nodes > 0 {
		shared = append(shared, &Limit{Max: int64(caps.Nodes), charge: func(Bill) int64 { return 1 }, Why: new(message.Newf(
			"Another node would take the cluster past its cap of %d nodes", caps.Nodes).Fixf("raise MAX_NODES (settings.maxNodes in the chart)"))})
	}
	if caps.HourlyCost > 0 {
		s.priceNodes(cluster.InstanceTypes, cluster.PlannedOfferings)
		shared = append(shared, &Limit{Max: microdollars(caps.HourlyCost), charge: func(b Bill) int64 { return microdollars(b.Price) }, Why: new(message.Newf(
			"A node for the pod would take the cluster past its cap of $%g an hour", caps.HourlyCost).Fixf("raise MAX_HOURLY_COST (settings.maxHourlyCost in the chart)"))})
	}
	for _, limit := range shared {
		for _, node := range s.Nodes {
			if node.Pool != nil && !node.Deleting {
				limit.Used += limit.Charge(node.bill())
			}
		}
	}
	for _, pool := range s.Pools {
		pool.Limits = append(pool.Limits, shared...)
		if failed := poolbackoff.Of(pool.Object, cluster.Now); failed.BackingOff() {
			pool.Limits = append(pool.Limits, backOff(failed, pool.Name, cluster))
		}
	}
}

// backOff charges only for launches, so that a node that goes makes no room for one.
func backOff(failed poolbackoff.Record, pool string, cluster *Cluster) *Limit {
	return &Limit{Max: int64(failed.Allowed(pool, cluster.NodeClaims, cluster.Now)), Why: new(failed.Message(pool)), charge: func(b Bill) int64 {
		if b.InstanceType != "" && failed.Covers(b.InstanceType, b.Zone) {
			return 1
		}
		return 0
	}}
}

// priceNodes gives each node of a pool its price. One that no class lists is taken to
// cost as much as the dearest other node.
func (s *Snapshot) priceNodes(byClass map[string][]*catalog.InstanceType, planned map[string]PlannedOffering) {
	types := lo.GroupBy(lo.Flatten(lo.Values(byClass)), func(kind *catalog.InstanceType) string { return kind.Name })
	var dearest float64
	var unlisted []*Node
	for _, node := range s.Nodes {
		if node.Pool == nil {
			continue
		}
		for _, kind := range types[cmp.Or(node.Labels[corev1.LabelInstanceTypeStable], planned[node.Name].InstanceType)] {
			for _, offering := range kind.Offerings {
				if offering.Zone == node.Zone() && offering.CapacityType == node.Labels[karpv1.CapacityTypeLabelKey] {
					node.Bill.Price = max(node.Bill.Price, offering.Price)
				}
			}
		}
		node.Bill.Price = cmp.Or(node.Price(), node.Bill.Price)
		if dearest = max(dearest, node.Bill.Price); node.Bill.Price == 0 {
			unlisted = append(unlisted, node)
		}
	}
	for _, node := range unlisted {
		node.Bill.Price = dearest
	}
}
