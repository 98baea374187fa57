package scheduling

import (
	"cmp"
	"math"
	"slices"

	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/kube/resources"
	"github.com/stowage-sh/stowage/pkg/internal/model"
)

// The weights of kube-scheduler's default scoring plugins. Each gives 0 to 1 here.
const (
	preferenceWeight = 2
	spreadWeight     = 2
	affinityWeight   = 2
)

// Choice is a node that accepts a pod. A score of 1 is 100 of kube-scheduler's points.
type Choice struct {
	Node  *model.Node
	Score float64
}

// Choose returns the node that kube-scheduler would most likely pick for a pod of
// class, or nil if it fits none of nodes. Siblings are the other pods of its owner,
// which the default spread counts. Image locality is not modelled, and of equals
// the first wins, where kube-scheduler picks at random.
func Choose(class *model.PodClass, siblings []*model.Pod, nodes []*model.Node) *model.Node {
	return lo.MaxBy(score(class, siblings, nodes), func(a, b Choice) bool { return a.Score > b.Score }).Node
}

// Rank returns all the nodes that Choose weighs, the likeliest first.
func Rank(class *model.PodClass, siblings []*model.Pod, nodes []*model.Node) []Choice {
	choices := score(class, siblings, nodes)
	slices.SortStableFunc(choices, func(a, b Choice) int { return cmp.Compare(b.Score, a.Score) })
	return choices
}

func score(class *model.PodClass, siblings []*model.Pod, nodes []*model.Node) []Choice {
	var feasible []*model.Node
	for _, node := range nodes {
		if !Check(class, node).Rejected() {
			feasible = append(feasible, node)
		}
	}
	if len(feasible) == 0 {
		return nil
	}
	scores := make([]float64, len(feasible))
	addScaled := func(weight float64, raw func(*model.Node) float64) {
		values := make([]float64, len(feasible))
		for i, node := range feasible {
			values[i] = raw(node)
		}
		low, high := slices.Min(values), slices.Max(values)
		for i, value := range values {
			if high > low {
				scores[i] += weight * (value - low) / max(high-low, math.Abs(low), math.Abs(high))
			}
		}
	}
	addScaled(preferenceWeight, func(node *model.Node) float64 { return float64(class.Filter.Preference(node)) })
	addScaled(affinityWeight, func(node *model.Node) float64 { return attraction(class, node) })
	crowding := crowdingOf(class, siblings, len(feasible))
	addScaled(spreadWeight, func(node *model.Node) float64 { return -crowding(node) })
	return lo.Map(feasible, func(node *model.Node, i int) Choice { return Choice{node, scores[i] + roominess(class, node)} })
}

// roominess adds LeastAllocated and BalancedAllocation.
func roominess(class *model.PodClass, node *model.Node) float64 {
	free := func(resource int) float64 {
		return float64(node.Free[resource]-class.Requests[resource]) / float64(max(node.Allocatable[resource], 1))
	}
	cpu, memory := free(resources.CPU), free(resources.Memory)
	return (cpu+memory)/2 + 1 - math.Abs(cpu-memory)/2
}

func attraction(class *model.PodClass, node *model.Node) (score float64) {
	for i := range class.Rules {
		switch rule := &class.Rules[i]; {
		case rule.Soft && rule.Kind == model.Attract:
			score += float64(rule.Counter.At(node))
		case rule.Soft && rule.Kind == model.Repel:
			score -= float64(rule.Counter.At(node))
		}
	}
	return score
}

// crowdingOf returns the raw score of the pod's soft spreads. A pod with no spread
// at all gets the system's: hosts with maxSkew 3 and zones with maxSkew 5.
func crowdingOf(class *model.PodClass, siblings []*model.Pod, hosts int) func(*model.Node) float64 {
	const usualZones = 3
	term := func(count, maxSkew int32, perNode bool) float64 {
		domains := usualZones
		if perNode {
			domains = hosts
		}
		return float64(count)*math.Log(float64(domains+2)) + float64(maxSkew-1)
	}
	if slices.ContainsFunc(class.Rules, func(rule model.Rule) bool { return rule.Kind == model.Spread }) {
		return func(node *model.Node) (sum float64) {
			for i := range class.Rules {
				if rule := &class.Rules[i]; rule.Kind == model.Spread && rule.Soft {
					sum += term(rule.Counter.At(node), rule.MaxSkew, rule.Key().PerNode)
				}
			}
			return sum
		}
	}
	onHost, inZone := map[*model.Node]int32{}, map[model.Domain]int32{}
	for _, sibling := range siblings {
		if sibling.Node != nil {
			onHost[sibling.Node]++
			inZone[sibling.Node.Domains[model.ZoneKey]]++
		}
	}
	return func(node *model.Node) float64 {
		return term(onHost[node], 3, true) + term(inZone[node.Domains[model.ZoneKey]], 5, false)
	}
}
