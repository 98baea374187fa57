package provision

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-sh/stowage/pkg/internal/explain"
	"github.com/stowage-sh/stowage/pkg/internal/kube/resources"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/placement"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling/supply"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// reportPods writes down where the demand ended up.
func (p *planner) reportPods(o *Outcome) {
	result := o.Plan
	reasons := map[*model.PodClass]plan.Unschedulable{}
	for _, pod := range p.demand {
		switch {
		case p.preempting[pod]:
			result.Unschedulable = append(result.Unschedulable, explain.Preempting(pod.Node.Name).Of(pod.Name))
		case pod.Node == nil:
			entry, known := reasons[pod.Class]
			if !known {
				entry = explain.Unschedulable(p.supply, pod.Class).Of(pod.Name)
				reasons[pod.Class] = entry
			}
			entry.Pod = pod.Name
			result.Unschedulable = append(result.Unschedulable, entry)
		default:
			o.Placed = append(o.Placed, pod)
		}
	}
	result.Place = Placements(o.Placed)
}

func starved(snap *model.Snapshot) (all []plan.Starved) {
	for _, node := range snap.Existing {
		for _, pod := range node.Starved {
			all = append(all, plan.Starved{Pod: pod.Name, Node: node.Name, Reason: explain.Starved(snap, node, pod).String()})
		}
	}
	return all
}

// shortfalls returns a warning for each static pool and buffer that stays short.
func shortfalls(result *plan.Plan) (warnings []string) {
	for _, pool := range result.StaticPools {
		if pool.Reason != "" {
			warnings = append(warnings, fmt.Sprintf("Static pool %s stays below its %d replicas. %s", pool.Name, pool.Replicas, pool.Reason))
		}
	}
	for _, buffer := range result.Buffers {
		if buffer.Reason != "" {
			warnings = append(warnings, fmt.Sprintf("CapacityBuffer %s is not filled: %s", buffer.Name, buffer.Reason))
		}
	}
	return warnings
}

// Placements lists, by node, those of pods that are on a node that is not new.
func Placements(pods []*model.Pod) []plan.Placement {
	placements := []plan.Placement{}
	for node, there := range lo.GroupBy(pods, func(pod *model.Pod) *model.Node { return pod.Node }) {
		if node != nil && !node.IsNew() {
			placements = append(placements, Placement(node, sortedNames(there)...))
		}
	}
	slices.SortFunc(placements, func(a, b plan.Placement) int {
		return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.NodeClaim, b.NodeClaim))
	})
	return placements
}

// Placement sends pods to node.
func Placement(node *model.Node, pods ...string) plan.Placement {
	placement := plan.Placement{Node: node.Name, Pods: pods}
	if node.Claim != nil {
		placement.NodeClaim = node.Claim.Name
	}
	return placement
}

func sortedNames(pods []*model.Pod) []string {
	names := lo.Map(pods, func(pod *model.Pod, _ int) string { return pod.Name })
	slices.Sort(names)
	return names
}

// Total sets the plan's cost and floor from its launches.
func (o *Outcome) Total() {
	o.Plan.HourlyCost = RoundPrice(lo.SumBy(o.Plan.Launch, func(launch plan.Launch) float64 { return launch.HourlyPrice }))
	slices.SortFunc(o.Launched, func(a, b *model.Pod) int { return a.Class.ID - b.Class.ID })
	o.Plan.LowerBound = math.Floor(placement.Floor(o.Supply, o.Launched)*pricePrecision+1e-3) / pricePrecision
}

// pricePrecision hides the noise of adding up floating-point prices.
const pricePrecision = 1e6

// RoundPrice rounds a sum of prices.
func RoundPrice(price float64) float64 { return math.Round(price*pricePrecision) / pricePrecision }

// AddLaunches sorts launches, adds them to the plan and returns their names in that order.
// No fallback costs more than its launch plus extra.
func (o *Outcome) AddLaunches(launches []*placement.Launch, extra float64) []string {
	podsOf := map[*placement.Launch][]string{}
	for _, launch := range launches {
		pods := launch.Pods()
		if podsOf[launch] = sortedNames(pods); !launch.Node.Pool.Static {
			o.Launched = append(o.Launched, pods...)
		}
	}
	slices.SortStableFunc(launches, func(a, b *placement.Launch) int {
		return cmp.Or(cmp.Compare(a.Node.Pool.Name, b.Node.Pool.Name), cmp.Compare(a.Offer.Zone, b.Offer.Zone),
			cmp.Compare(b.Offer.Price, a.Offer.Price), cmp.Compare(lo.FirstOrEmpty(podsOf[a]), lo.FirstOrEmpty(podsOf[b])))
	})
	names := make([]string, len(launches))
	for i, choice := range placement.Choices(o.Supply, launches, extra) {
		launch, pool := launches[i], launches[i].Node.Pool.Name
		for names[i] == "" || o.taken[names[i]] {
			o.numbers[pool]++
			names[i] = fmt.Sprintf("%s-%d", pool, o.numbers[pool])
		}
		o.taken[names[i]] = true
		o.Plan.Launch = append(o.Plan.Launch, plan.Launch{
			Name: names[i], NodePool: pool, Offering: Describe(launch.Offer),
			Labels: maps.Clone(launch.Offer.Template.Chosen), Pods: podsOf[launch], Requests: requestsOn(o.Supply.Snapshot.Schema, launch),
			Fallbacks: lo.Map(choice.Fallbacks, func(offer *supply.Offer, _ int) plan.Offering { return Describe(offer) }), Subnets: choice.Subnets, MinValuesRelaxed: choice.Narrow,
			Static: launch.Node.Pool.Static, Headroom: headroomOn(launch),
			PriceOverlays: priceOverlays(append(choice.Fallbacks, launch.Offer)), CapacityOverlays: launch.Offer.CapacityOverlays(),
		})
	}
	return names
}

// Describe returns an offer as a plan has it.
func Describe(offer *supply.Offer) plan.Offering {
	return plan.Offering{InstanceType: offer.Type.Name, Zone: offer.Zone, CapacityType: offer.CapacityType, HourlyPrice: offer.Price}
}

func headroomOn(launch *placement.Launch) map[string]int {
	if len(launch.Spare) == 0 {
		return nil
	}
	return lo.CountValuesBy(launch.Spare, func(pod *model.Pod) string { return pod.Name })
}

func priceOverlays(offers []*supply.Offer) []string {
	names := lo.UniqMap(offers, func(offer *supply.Offer, _ int) string { return offer.PriceOverlay() })
	return slices.Sorted(slices.Values(lo.Compact(names)))
}

func requestsOn(schema resources.Schema, launch *placement.Launch) corev1.ResourceList {
	total := make(resources.Vector, len(schema))
	for _, pod := range slices.Concat(launch.Node.Pods, launch.Spare) {
		total.Add(pod.Class.Requests)
	}
	requests := corev1.ResourceList{}
	for i, name := range schema {
		if total[i] > 0 && !model.IsAttachResource(name) {
			requests[name] = resources.Quantity(name, total[i])
		}
	}
	return requests
}
