package savings

import (
	"cmp"
	"math"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/kube/resources"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/placement"
	"github.com/stowage-sh/stowage/pkg/internal/planner/provision"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling/supply"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// Node is a node and how full it is.
type Node struct {
	Name string `json:"name"`
	// NodePool is empty for a node of no pool, whose price is in no total.
	NodePool string `json:"nodePool"`
	// Offering has the price 0 if the catalog lacks it.
	plan.Offering
	// Pods leaves out those of DaemonSets.
	Pods int `json:"pods"`
	// CPU and Memory are requests as a fraction of allocatable.
	CPU    float64 `json:"cpu"`
	Memory float64 `json:"memory"`
}

func (n Node) pooled() bool { return n.NodePool != "" }

// prices holds hourly prices by an offering that has none.
type prices map[plan.Offering]float64

// pricesOf returns the least price of any class, for the nodes that their own pool does not list.
func pricesOf(cluster *model.Cluster) prices {
	least := prices{}
	for _, types := range cluster.InstanceTypes {
		for _, kind := range types {
			for _, o := range kind.Offerings {
				key := plan.Offering{InstanceType: kind.Name, Zone: o.Zone, CapacityType: o.CapacityType}
				least[key] = min(o.Price, cmp.Or(least[key], o.Price))
			}
		}
	}
	return least
}

func describe(snap *model.Snapshot, listed prices) []Node {
	return lo.Map(snap.Nodes, func(node *model.Node, _ int) Node {
		described := Node{
			Name:     node.Name,
			Offering: plan.Offering{InstanceType: node.Labels[corev1.LabelInstanceTypeStable], Zone: node.Zone(), CapacityType: node.Labels[karpv1.CapacityTypeLabelKey]},
			Pods:     lo.CountBy(node.Pods, func(pod *model.Pod) bool { return !pod.Daemon }),
			CPU:      fill(node, resources.CPU), Memory: fill(node, resources.Memory),
		}
		if node.Pool != nil {
			described.NodePool = node.Pool.Name
		}
		described.HourlyPrice = cmp.Or(node.Price(), listed[described.Offering])
		return described
	})
}

func fill(node *model.Node, resource int) float64 {
	if node.Allocatable[resource] == 0 {
		return 0
	}
	return math.Round(1000*float64(node.Allocatable[resource]-node.Free[resource])/float64(node.Allocatable[resource])) / 1000
}

func (r *Report) total(settled *model.Snapshot) {
	r.Costs = r.costsOf(settled, settled.Pools)
	for _, pool := range settled.Pools {
		if costs := r.costsOf(settled, []*model.Pool{pool}); costs.Today.Nodes+costs.Settled.Nodes > 0 {
			r.Pools = append(r.Pools, Pool{pool.Name, costs})
		}
	}
	slices.SortFunc(r.Pools, func(a, b Pool) int { return cmp.Compare(a.Name, b.Name) })
}

func (r *Report) costsOf(settled *model.Snapshot, pools []*model.Pool) Costs {
	names := lo.KeyBy(pools, func(pool *model.Pool) string { return pool.Name })
	within := func(node Node, _ int) bool { return names[node.NodePool] != nil }
	costs := Costs{Today: totalOf(lo.Filter(r.Before, within)), Settled: totalOf(lo.Filter(r.After, within))}
	// A node that exists may be roomier than the catalog says, or of a type that its
	// pool no longer sells, and so beat every new one.
	costs.Floor = costOf(min(floor(settled, pools), costs.Settled.Hourly))
	return costs
}

// floor bounds the cost of new nodes of pools for the pods that those pools hold.
func floor(snap *model.Snapshot, pools []*model.Pool) float64 {
	pods := lo.Filter(snap.Pods, func(pod *model.Pod, _ int) bool {
		return !pod.Daemon && pod.Object.DeletionTimestamp == nil && pod.Node != nil && slices.Contains(pools, pod.Node.Pool)
	})
	if len(pods) == 0 {
		return 0
	}
	narrowed := *snap
	// The pods of a static pool could as well run on new nodes of it.
	narrowed.Pools = lo.Map(pools, func(pool *model.Pool, _ int) *model.Pool {
		open := *pool
		open.Unusable = lo.Ternary(pool.Static, "", pool.Unusable)
		return &open
	})
	classes := lo.Map(pods, func(pod *model.Pod, _ int) *model.PodClass { return pod.Class })
	return placement.Floor(supply.New(&narrowed, classes, supply.Options{BestEffortMinValues: true}), pods)
}

func totalOf(nodes []Node) Total {
	nodes = lo.Filter(nodes, func(node Node, _ int) bool { return node.pooled() })
	return Total{len(nodes), costOf(lo.SumBy(nodes, func(node Node) float64 { return node.HourlyPrice }))}
}

func costOf(hourly float64) Cost {
	return Cost{provision.RoundPrice(hourly), math.Round(100*hourly*HoursPerMonth) / 100}
}
