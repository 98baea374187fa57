package provision

import (
	"slices"

	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling"
)

// findDemand lists the pods to plan for and the nodes that may take them. A node
// that is being deleted is planned as gone.
func (p *planner) findDemand(pendingOnly bool) {
	for _, pod := range p.snap.Pods {
		if pod.Node == nil || !pendingOnly && pod.Node.Deleting && pod.Recreated() {
			p.demand = append(p.demand, pod)
		}
	}
	for _, node := range slices.Clone(p.snap.Nodes) {
		if !node.Deleting && !node.Leaving {
			p.open = append(p.open, node)
		} else if node.Deleting && !pendingOnly {
			p.snap.RemoveNode(node)
		}
	}
}

// holdNominations binds each pod to the node that kube-scheduler is clearing for it.
func (p *planner) holdNominations() {
	p.preempting = map[*model.Pod]bool{}
	for _, pod := range p.demand {
		name := pod.Object.Status.NominatedNodeName
		if name == "" || pod.Object.Spec.NodeName != "" {
			continue
		}
		at := slices.IndexFunc(p.open, func(node *model.Node) bool { return node.Name == name })
		if at >= 0 && pod.Class.Filter.Accepts(p.open[at]) {
			p.preempting[pod] = scheduling.Check(pod.Class, p.open[at]).Rejected()
			p.snap.Bind(pod, p.open[at])
		}
	}
}

func (p *planner) findAssignments(claims map[string]string) {
	byClaim := map[string]*model.Node{}
	for _, node := range p.open {
		if node.Claim != nil {
			byClaim[node.Claim.Name] = node
		}
	}
	p.assigned = func(pod *model.Pod) *model.Node { return byClaim[claims[pod.Name]] }
	// A pod that a move is about to evict holds its room on the replacement.
	for _, pod := range p.snap.Pods {
		if pod.Node == nil || !pod.Node.Leaving || !pod.Recreated() {
			continue
		}
		if node := p.assigned(pod); node != nil && !scheduling.CheckNode(pod.Class, node).Rejected() {
			p.snap.Unbind(pod)
			p.snap.Bind(pod, node)
			p.demand = append(p.demand, pod)
		}
	}
}

// keepAssignments binds the pods that still fit where an earlier plan put them,
// and returns the others. Spread and affinity are not judged again: they hold only
// in the order of that plan, part of which may be waiting for a new place.
func (p *planner) keepAssignments(pods []*model.Pod) (others []*model.Pod) {
	for _, pod := range pods {
		node := p.assigned(pod)
		if node == nil || pod.Class.Obstacle != nil || scheduling.CheckNode(pod.Class, node).Rejected() || repelled(pod.Class, node) {
			others = append(others, pod)
			continue
		}
		p.snap.Bind(pod, node)
	}
	return others
}

func repelled(class *model.PodClass, node *model.Node) bool {
	return slices.ContainsFunc(class.Rules, func(rule model.Rule) bool {
		return rule.Kind == model.Repel && !rule.Soft && !scheduling.Holds(&rule, node)
	})
}
