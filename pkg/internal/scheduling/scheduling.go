// Package scheduling answers one question as kube-scheduler's filters do: may a
// pod run on this node now, and if not, why.
package scheduling

import (
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// Rejection is the first rule that keeps a pod off a node. The zero value
// rejects nothing.
type Rejection struct {
	Cause plan.Cause
	// Resource is the position in the schema of what is short, for CauseResources.
	Resource int
	// Volume is the predicate that the node fails, for a volume out of its reach.
	Volume *model.Predicate
	// Rule is set where other pods are the cause.
	Rule *model.Rule
}

// Rejected reports whether there is a cause.
func (r Rejection) Rejected() bool { return r.Cause != "" }

// Check runs every filter for a pod of class on a node of the snapshot.
func Check(class *model.PodClass, node *model.Node) Rejection {
	if rejection := CheckNode(class, node); rejection.Rejected() {
		return rejection
	}
	for i := range class.Rules {
		if rule := &class.Rules[i]; !rule.Soft && !Holds(rule, node) {
			return Rejection{Cause: rule.Cause, Rule: rule}
		}
	}
	return Rejection{}
}

// CheckNode runs the filters that look only at the node's labels, taints and room.
func CheckNode(class *model.PodClass, node *model.Node) Rejection {
	if rejection := CheckFilter(class.Filter, node); rejection.Rejected() {
		return rejection
	}
	if short := shortResource(class, node); short >= 0 {
		return Rejection{Cause: plan.CauseResources, Resource: short}
	}
	return Rejection{}
}

// CheckFilter runs the filters that look only at the node's labels and taints.
func CheckFilter(filter *model.Filter, node *model.Node) Rejection {
	if !filter.Tolerations.Accepts(node) {
		return Rejection{Cause: plan.CauseTaint}
	}
	if !filter.Affinity.Accepts(node) {
		return Rejection{Cause: plan.CauseNodeAffinity}
	}
	if volume := filter.RefusingVolume(node); volume != nil {
		return Rejection{Cause: plan.CauseVolume, Volume: volume}
	}
	return Rejection{}
}

func shortResource(class *model.PodClass, node *model.Node) int {
	if short := class.Requests.Short(node.Free); short >= 0 {
		return short
	}
	for _, volume := range class.SharedVolumes {
		slots := class.Requests[volume.Resource]
		for _, other := range class.SharedVolumes {
			if other.Resource == volume.Resource && !node.Mounts(other) {
				slots++
			}
		}
		if slots > 0 && slots > node.Free[volume.Resource] {
			return volume.Resource
		}
	}
	return -1
}

// Holds reports whether a pod with the rule may join node, as if the rule were
// a required one.
func Holds(rule *model.Rule, node *model.Node) bool {
	if node.Domains[rule.Key().ID] == model.NoDomain {
		// The first pod to use a shared claim may take it to any node, even one with no zone.
		return rule.Kind == model.Repel || rule.Cause == plan.CauseVolume && rule.FirstOfGroup()
	}
	count := rule.Counter.At(node)
	switch rule.Kind {
	case model.Repel:
		return count == 0
	case model.Attract:
		return count > 0 || rule.FirstOfGroup()
	default:
		if rule.Self {
			count++
		}
		return count <= rule.MaxSkew || count-rule.Counter.Least(rule.MinDomains) <= rule.MaxSkew
	}
}
