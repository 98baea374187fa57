package placement

import (
	"cmp"
	"slices"

	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/packing"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling"
)

// queue holds the places of one class in one zone. If the first cannot be taken
// for a rule on a wide key, neither can the others, for now.
type queue struct {
	class *model.PodClass
	nodes []*model.Node
}

// commit launches the solution's nodes, and binds each pod for which some order
// of binding passes every filter. It reports whether a reservation or a subnet ran out.
func (p *placer) commit(r *round, solution packing.Solution) (ranOut bool) {
	type identity struct {
		class *model.PodClass
		zone  model.Domain
	}
	var queues []*queue
	byIdentity := map[identity]*queue{}
	for _, bin := range solution.Bins {
		s := r.shapes[bin.Shape]
		node := s.target.node
		if s.offer != nil {
			// The packer knows what a subnet can give one node, but not all of them.
			addressed := r.addressed(bin)
			if !s.offer.HasAddresses(addressed) {
				ranOut = true
				continue
			}
			node = p.launch(s.offer, s.trimmed)
			node.ExpectPods(addressed)
			ranOut = ranOut || s.slot && !s.offer.Available()
		}
		for _, load := range bin.Loads {
			for _, class := range r.items[load.Item].members {
				id := identity{class, node.Domains[model.ZoneKey]}
				q := byIdentity[id]
				if q == nil {
					q = &queue{class: class}
					byIdentity[id], queues = q, append(queues, q)
				}
				for range load.Count {
					q.nodes = append(q.nodes, node)
				}
			}
		}
	}
	// Pods with a spread go first: those that it counts but that have none themselves can
	// only get in its way.
	p.bindQueues(lo.Filter(queues, func(q *queue, _ int) bool {
		return slices.ContainsFunc(q.class.Rules, func(rule model.Rule) bool { return rule.Kind == model.Spread && !rule.Soft })
	}))
	whole := p.bindQueues(queues)
	for _, launch := range p.Launches {
		launch.Node.ExpectPods(0)
	}
	if !whole {
		p.shrink()
	}
	return ranOut
}

// addressed counts the bin's pods that need an address.
func (r *round) addressed(bin packing.Bin) (pods int) {
	for _, load := range bin.Loads {
		pods += int(load.Count) * lo.SumBy(r.items[load.Item].members, (*model.PodClass).Addresses)
	}
	return pods
}

// bindQueues binds pods to the queues' places until no more can be, and reports whether all
// were taken.
func (p *placer) bindQueues(queues []*queue) bool {
	for before := -1; len(p.bound) > before; {
		before = len(p.bound)
		queues = slices.DeleteFunc(queues, p.bindQueue)
	}
	return len(queues) == 0
}

// bindQueue binds pods to the places that accept one now, and reports whether that was all.
func (p *placer) bindQueue(q *queue) bool {
	// The places before skipped were refused, and are kept for the next pass.
	for skipped := 0; skipped < len(q.nodes); {
		node := q.nodes[skipped]
		switch rejection := scheduling.Check(q.class, node); {
		case !rejection.Rejected() && node.HasAddressFor(q.class):
			p.bind(q.class, node)
			q.nodes[skipped] = q.nodes[0]
			q.nodes = q.nodes[1:]
		case rejection.Rule != nil && rejection.Rule.Key().ID == model.ZoneKey:
			return false
		default:
			skipped++
		}
	}
	return len(q.nodes) == 0
}

// shrink drops the launches that have no pod, and moves those that got fewer than
// planned to the cheapest offer in their zone that holds the rest.
func (p *placer) shrink() {
	p.Launches = slices.DeleteFunc(p.Launches, func(launch *Launch) bool {
		pods, old := launch.Pods(), launch.Node
		if len(pods) == 0 {
			p.snap.RemoveNode(old)
			p.open = slices.DeleteFunc(p.open, func(node *model.Node) bool { return node == old })
			p.unsettled = true
			return true
		}
		demand, planned := launch.Demand(p.supply), launch.Offer
		for offer := range demand.Alternatives(planned.Template) {
			if offer.Price >= planned.Price {
				break
			}
			if offer.Zone != planned.Zone || !demand.KeepsPreferences(planned.Template, offer.Template) {
				continue
			}
			fork := p.snap.Fork()
			if p.snap.RemoveNode(old); !offer.Available() || !offer.HasAddresses(demand.Addressed) {
				p.snap.Revert(fork)
				continue
			}
			launch.Node, launch.Offer = p.supply.Launch(offer), offer
			p.open[slices.Index(p.open, old)] = launch.Node
			for _, pod := range pods {
				p.snap.Bind(pod, launch.Node)
			}
			break
		}
		return false
	})
}

// recheck binds every pod again if nodes came or went since the first was bound.
// A node in a new zone is a new domain for spreads that were judged without it.
func (p *placer) recheck() {
	for p.unsettled {
		p.unsettled = false
		pods, nodeOf := p.bound, make(map[*model.Pod]*model.Node, len(p.bound))
		for _, pod := range slices.Backward(pods) {
			nodeOf[pod] = pod.Node
			p.snap.Unbind(pod)
		}
		p.bound, pods = BindInPasses(p.snap, pods, func(pod *model.Pod) *model.Node {
			return lo.Ternary(scheduling.Check(pod.Class, nodeOf[pod]).Rejected(), nil, nodeOf[pod])
		})
		if len(pods) == 0 {
			return
		}
		p.wait(pods)
		p.bindDirectly()
		p.shrink()
	}
}

// BindInPasses binds each pod to the node that choose returns, if any. It asks again for
// the others while that helps, as one pod can open a node to the next. It overwrites pods.
func BindInPasses(snap *model.Snapshot, pods []*model.Pod, choose func(*model.Pod) *model.Node) (bound, left []*model.Pod) {
	for before := -1; len(bound) > before; {
		before = len(bound)
		pods = slices.DeleteFunc(pods, func(pod *model.Pod) bool {
			node := choose(pod)
			if node != nil {
				snap.Bind(pod, node)
				bound = append(bound, pod)
			}
			return node != nil
		})
	}
	return bound, pods
}

// mixOwners hands out each class's places again, so that the pods of one owner, which
// are neighbours by name, get different nodes and zones where there are any.
func (p *placer) mixOwners() {
	for _, pods := range ByClass(p.bound) {
		if lo.EveryBy(pods, func(pod *model.Pod) bool { return pod.Owner == pods[0].Owner }) {
			continue
		}
		// Each node's places are spaced evenly within its zone's, and then each zone's within all.
		nodes := lo.Map(pods, func(pod *model.Pod, _ int) *model.Node { return pod.Node })
		nodes = spaced(nodes, func(node *model.Node) any { return node })
		nodes = spaced(nodes, func(node *model.Node) any { return node.Domains[model.ZoneKey] })
		slices.SortFunc(pods, func(a, b *model.Pod) int { return cmp.Or(cmp.Compare(a.Owner, b.Owner), cmp.Compare(a.Name, b.Name)) })
		for i, pod := range pods {
			p.snap.Unbind(pod)
			p.snap.Bind(pod, nodes[i])
		}
	}
}

// spaced reorders nodes so that the entries of each group lie evenly among all.
func spaced(nodes []*model.Node, group func(*model.Node) any) []*model.Node {
	size, seen := lo.CountValuesBy(nodes, group), map[any]float64{}
	turns := lo.Map(nodes, func(node *model.Node, _ int) float64 {
		seen[group(node)]++
		return (seen[group(node)] - 0.5) / float64(size[group(node)])
	})
	order := lo.Range(len(nodes))
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(turns[a], turns[b]) })
	return lo.Map(order, func(at, _ int) *model.Node { return nodes[at] })
}
