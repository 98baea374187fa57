package disrupt

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/kube/conditions"
	"github.com/stowage-sh/stowage/pkg/internal/kube/requirements"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// finder finds the nodes that are to go for one of reasons.All.
type finder struct {
	// due reports whether a node is to be replaced, and since how long. It sees what the
	// finders of the earlier reasons found.
	due func(*planner, *candidate) (time.Duration, bool)
	// search commits the moves of a reason that is no property of one node.
	search func(*planner, context.Context)
	// force commits the moves that wait for neither budget nor room.
	force func(*planner, context.Context)
}

var finders = map[string]finder{
	plan.ReasonScaledDown:    {force: (*planner).scaleDown},
	plan.ReasonEmpty:         {search: (*planner).removeEmpty},
	plan.ReasonExpired:       {due: (*planner).expired, force: (*planner).expireByForce},
	plan.ReasonDrifted:       {due: (*planner).drifted},
	plan.ReasonDaemonSet:     {due: (*planner).starved},
	plan.ReasonUnderutilized: {search: (*planner).consolidate},
}

func (*planner) expired(c *candidate) (time.Duration, bool) { return c.expired, c.expired > 0 }

// starved finds a node that is to make way for one with room for its DaemonSets.
func (p *planner) starved(c *candidate) (time.Duration, bool) {
	return 0, p.ReplaceForDaemonSets && len(c.Starved) > 0 && !c.outgoing()
}

// drifted takes a claim's word, if there is a claim.
func (p *planner) drifted(c *candidate) (time.Duration, bool) {
	if c.Claim == nil {
		return 0, contradictsPool(c.Node)
	}
	since, drifted := conditions.TrueSince(c.Claim.Status.Conditions, karpv1.ConditionDrifted)
	return p.snap.Now.Sub(since), drifted
}

// contradictsPool reports whether a node's labels plainly contradict its pool. A
// well-known label that it merely lacks proves nothing.
func contradictsPool(node *model.Node) bool {
	template, kind := &node.Pool.Object.Spec.Template, node.Pool.Type(node.Labels[corev1.LabelInstanceTypeStable])
	for key, wanted := range template.Labels {
		if value, has := node.Labels[key]; has && value != wanted {
			return true
		}
	}
	return slices.ContainsFunc(template.Spec.Requirements, func(requirement karpv1.Requirement) bool {
		key := requirements.Normalize(requirement.Key)
		value, has := node.Labels[key]
		if !has && kind != nil {
			value, has = kind.Labels[key]
		}
		return has && !requirements.Allows(requirement, value, true)
	})
}
