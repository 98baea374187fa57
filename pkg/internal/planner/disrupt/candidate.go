package disrupt

import (
	"cmp"
	"strconv"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/budget"
	"github.com/stowage-sh/stowage/pkg/internal/planner/reasons"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// candidate is a node of a pool, as the round finds it.
type candidate struct {
	*model.Node
	// pods holds those that need a new place if the node goes, by name.
	pods []*model.Pod
	// price is 0 if the catalog does not have it.
	price float64
	// waste is the price less what the pods would cost if well packed, and finishing the like
	// cost of those that end by themselves. Both are set by appraise.
	waste, finishing float64
	// weight is what disturbing the pods costs.
	weight float64
	// expired is how long ago the node expired, and lifetime its expireAfter.
	expired, lifetime time.Duration
	// due holds how long the node has waited for each reason that it is to be replaced for.
	due map[string]time.Duration
	// blocker keeps the node for any reason but a forced expiry.
	blocker *budget.Hold

	// hold is the most telling reason so far for the node to stay.
	hold    *budget.Hold
	removed bool
}

func nodesOf(candidates []*candidate) []*model.Node {
	return lo.Map(candidates, func(c *candidate, _ int) *model.Node { return c.Node })
}

func namesOf(nodes []*model.Node) []string {
	return lo.Map(nodes, func(node *model.Node, _ int) string { return node.Name })
}

func podsOf(candidates []*candidate) []*model.Pod {
	return lo.FlatMap(candidates, func(c *candidate, _ int) []*model.Pod { return c.pods })
}

func (c *candidate) outgoing() bool { return len(c.due) > 0 }

// removalReason returns the first reason for which a round would remove the node.
func (c *candidate) removalReason() string {
	if reason, found := lo.Find(reasons.All, func(r reasons.Reason) bool { return lo.HasKey(c.due, r.Name) }); found {
		return reason.Name
	}
	return lo.Ternary(c.weight == 0, plan.ReasonEmpty, plan.ReasonUnderutilized)
}

func (c *candidate) spot() bool {
	return c.Labels[karpv1.CapacityTypeLabelKey] == karpv1.CapacityTypeSpot
}

// assess finds the candidates and the destinations.
func (p *planner) assess() {
	for _, node := range p.Open {
		lasting := true
		if node.Pool != nil && node.Object != nil {
			c := p.newCandidate(node)
			p.candidates = append(p.candidates, c)
			lasting = !c.outgoing()
		}
		if lasting && node.Settled() {
			p.destinations = append(p.destinations, node)
		}
	}
}

func (p *planner) newCandidate(node *model.Node) *candidate {
	c := &candidate{Node: node, price: node.Price()}
	for _, pod := range node.Pods {
		// Pods that are only planned onto the node are not its own yet.
		if !pod.Daemon && pod.Object.Spec.NodeName == node.Name && (!kube.Outgoing(pod.Object) || pod.Recreated()) {
			c.pods, c.weight = append(c.pods, pod), c.weight+weightOf(pod)
		}
	}
	model.SortByName(c.pods)
	born, lifetime := node.Object.CreationTimestamp, node.Pool.Object.Spec.Template.Spec.ExpireAfter
	if node.Claim != nil {
		born, lifetime = node.Claim.CreationTimestamp, node.Claim.Spec.ExpireAfter
	}
	if length, finite := lifetime.Finite(); finite && !born.IsZero() {
		c.lifetime, c.expired = length, p.snap.Now.Sub(born.Add(length))
	}
	c.blocker = blockerOf(c)
	if p.ClaimsOnly && node.Claim == nil {
		c.blocker, c.expired = budget.Holdf(plan.HoldUnknown, "The node has no NodeClaim, so Stowage does not manage it"), 0
	}
	for _, reason := range reasons.All {
		if find := finders[reason.Name].due; find != nil {
			if waited, due := find(p, c); due {
				c.due = lo.Assign(c.due, map[string]time.Duration{reason.Name: waited})
			}
		}
	}
	c.hold = p.stops(c, plan.ReasonUnderutilized)
	return c
}

// weightOf is Karpenter's cost of disturbing a pod: 1, as its deletion cost and
// priority raise or lower it, between 0 and 10.
func weightOf(pod *model.Pod) float64 {
	var deletionCost int64
	if text, annotated := annotations.UsersDeletionCost(pod.Object); annotated {
		deletionCost, _ = strconv.ParseInt(text, 10, 32)
	}
	return min(max(1+float64(deletionCost)/(1<<27)+float64(pod.Class.Priority)/(1<<25), 0), 10)
}

// unmovable returns a hold if moving one of pods would risk more than a saving is worth.
func (p *planner) unmovable(pods []*model.Pod) *budget.Hold {
	tainted := &model.Node{Taints: []corev1.Taint{{Key: karpv1.DisruptedTaintKey, Effect: corev1.TaintEffectNoSchedule}}}
	for _, pod := range pods {
		if pod.Owner == "" {
			return budget.Holdf(plan.HoldUnknown, "Pod %s has no controller, so it would not come back", pod.Name).Fixf("delete it or give it one")
		}
		// Such a pod is not evicted, as it could come straight back. It ends with its node.
		switch {
		case pod.Class.Filter.Tolerations.Untolerated(tainted) != nil:
		case p.ledger.Covers(pod):
			return budget.Holdf(plan.HoldPDB, "Pod %s tolerates the taint %s, so a drain could not honour its PodDisruptionBudget", pod.Name, karpv1.DisruptedTaintKey).
				Fixf("narrow its tolerations")
		case pod.Object.Annotations[kube.SafeToEvictAnnotation] != "true":
			return budget.Holdf(plan.HoldUnknown, "Pod %s tolerates the taint %s, so it would stop before its successor is ready", pod.Name, karpv1.DisruptedTaintKey).
				Fixf("narrow its tolerations")
		}
		if hold := p.ledger.LastPod(pod); hold != nil {
			return hold
		}
	}
	return unfinished(pods)
}

// unfinished returns a hold if evicting one of pods would throw work away.
func unfinished(pods []*model.Pod) *budget.Hold {
	pod, found := lo.Find(pods, func(pod *model.Pod) bool { return kube.HasWorkToLose(pod.Object) })
	switch {
	case !found:
		return nil
	case pod.Object.Annotations[kube.SafeToEvictAnnotation] == "false":
		return budget.Holdf(plan.HoldUnfinished, "Pod %s has the annotation %s=false", pod.Name, kube.SafeToEvictAnnotation).Fixf("the node can go once that ends")
	}
	return budget.Holdf(plan.HoldUnfinished, "Pod %s runs to completion, and would lose its work", pod.Name).Fixf("the node can go once it has finished")
}

// podHold returns what keeps a node's pods from being moved for a reason. A node that has
// to go waits for unfinished work until its grace is over.
func (p *planner) podHold(c *candidate, reason string) *budget.Hold {
	switch {
	case !reasons.Of(reason).Retires:
		return p.unmovable(c.pods)
	case c.due[reason] > p.ExpiryGrace || p.overdue(c):
		return nil
	}
	return unfinished(c.pods)
}

// overdue reports whether a node has waited for as long as it may after its expiry.
func (p *planner) overdue(c *candidate) bool { return c.expired > min(p.ExpiryGrace, c.lifetime) }

// blockerOf returns what keeps a node however it is judged.
func blockerOf(c *candidate) *budget.Hold {
	switch {
	case c.Pool.Unusable != "" && !c.Pool.Static:
		return budget.Holdf(plan.HoldPolicy, "NodePool %q %s", c.Pool.Name, c.Pool.Unusable).Fixf("its nodes stay")
	// One that is not going to be initialised needs a move only if it has pods.
	case c.Starting(), c.Booting && len(c.pods) == 0, !c.Booting && c.Ready() && !c.Settled():
		return budget.Holdf(plan.HoldBusy, "The node is starting").Fixf("it is judged once it is initialised and open")
	default:
		return cmp.Or(handingOver(c.Node), unpredictable(c.pods))
	}
}

// handingOver returns a hold while a pod on the node serves until its successor is ready.
func handingOver(node *model.Node) *budget.Hold {
	if pod, found := lo.Find(node.Pods, func(pod *model.Pod) bool { return kube.Alive(pod.Object) && kube.Surging(pod.Object) }); found {
		return budget.Holdf(plan.HoldSuccessor, "Pod %s serves until its successor is ready", pod.Name)
	}
	return nil
}

func unpredictable(pods []*model.Pod) *budget.Hold {
	for _, pod := range pods {
		if scheduler := cmp.Or(pod.Object.Spec.SchedulerName, corev1.DefaultSchedulerName); scheduler != corev1.DefaultSchedulerName {
			return budget.Holdf(plan.HoldUnknown, "Pod %s uses the scheduler %q, whose choices cannot be simulated", pod.Name, scheduler).Fixf("drain the node yourself")
		}
		if len(pod.Object.Spec.ResourceClaims) > 0 {
			return budget.Holdf(plan.HoldUnknown, "Pod %s has resource claims, which cannot be simulated", pod.Name).Fixf("drain the node yourself")
		}
	}
	return nil
}

// quietIn returns how long it is until the node's pods have been unchanged for its
// pool's consolidateAfter. A pool that never consolidates has no such wait.
func (p *planner) quietIn(c *candidate) time.Duration {
	wait, _ := c.Pool.Object.Spec.Disruption.ConsolidateAfter.Finite()
	if wait == 0 {
		return 0
	}
	return max(0, wait-p.quietFor(c))
}

// quietFor returns for how long the node's pods have been unchanged.
func (p *planner) quietFor(c *candidate) time.Duration {
	last := c.Object.CreationTimestamp.Time
	if claim := c.Claim; claim != nil {
		initialized := lo.FromPtr(meta.FindStatusCondition(claim.Status.Conditions, karpv1.ConditionInitialized))
		last = lo.Latest(last, claim.Status.LastPodEventTime.Time, initialized.LastTransitionTime.Time)
		for _, pod := range c.pods {
			last = lo.Latest(last, pod.Object.CreationTimestamp.Time)
		}
	}
	return max(0, p.snap.Now.Sub(last))
}

// unconsolidatable returns what keeps a node from being removed to save money.
func (p *planner) unconsolidatable(c *candidate) *budget.Hold {
	settings, empty := c.Pool.Object.Spec.Disruption, c.weight == 0
	switch hold := p.stops(c, plan.ReasonUnderutilized); {
	case hold != nil:
		return hold
	case c.Pool.Static:
		return budget.Holdf(plan.HoldPolicy, "NodePool %q is static, so it is never consolidated", c.Pool.Name).Fixf("lower its replicas to remove nodes")
	case settings.ConsolidateAfter == karpv1.Never:
		return budget.Holdf(plan.HoldPolicy, "NodePool %q has consolidateAfter: Never", c.Pool.Name)
	case !empty && settings.ConsolidationPolicy == karpv1.ConsolidationPolicyWhenEmpty:
		return budget.Holdf(plan.HoldPolicy, "The node has pods, and NodePool %q has consolidationPolicy: WhenEmpty", c.Pool.Name)
	case p.quietIn(c) > 0:
		return budget.Holdf(plan.HoldConsolidateAfter, "The node's pods changed within the last %s, the consolidateAfter of NodePool %q",
			settings.ConsolidateAfter, c.Pool.Name)
	}
	switch hold := p.unmovable(c.pods); {
	case hold != nil || empty:
		return hold
	case !c.Ready():
		return budget.Holdf(plan.HoldUnknown, "The node is not Ready, so its pods cannot be moved gracefully")
	case c.price == 0:
		return budget.Holdf(plan.HoldUnknown, "The price of this %s is not known, so no saving can be shown", c.Labels[corev1.LabelInstanceTypeStable])
	}
	return nil
}
