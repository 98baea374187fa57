package budget

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/robfig/cron/v3"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/intstr"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/reasons"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// account is the node budgets of one pool.
type account struct {
	spent int
	// forcible is how many more nodes may go despite the budgets.
	forcible int
	active   []activeBudget
	// fault says why the budgets cannot be read, which allows nothing.
	fault error
}

type activeBudget struct {
	karpv1.Budget
	allowed int
}

// counted reports whether a node is part of the size that a percentage is taken of.
func counted(node *model.Node) bool {
	return !node.Starting() && (node.Claim == nil || !meta.IsStatusConditionTrue(node.Claim.Status.Conditions, karpv1.ConditionInstanceTerminating))
}

// unavailable reports whether a node spends budget: it does while it is unready or being
// removed, for any cause, until it is gone.
func unavailable(node *model.Node) bool {
	return !node.Starting() && (node.Deleting || node.Leaving || !node.Ready())
}

// going reports whether a node is on its way out. One whose drain has hung does not count,
// so that it cannot keep the others from expiring.
func going(node *model.Node, now time.Time) bool {
	if node.Claim != nil && node.Claim.DeletionTimestamp != nil {
		return now.Sub(node.Claim.DeletionTimestamp.Time) < time.Hour
	}
	return node.Deleting || node.Leaving
}

func newAccount(budgets []karpv1.Budget, size, spent int, now time.Time) *account {
	a := &account{spent: spent}
	for i, budget := range budgets {
		active, err := isActive(budget, now)
		nodes := intstr.Parse(budget.Nodes)
		allowed, countErr := intstr.GetScaledValueFromIntOrPercent(&nodes, size, true)
		switch {
		case err != nil:
			a.fault = fmt.Errorf("spec.disruption.budgets[%d].%w", i, err)
		case countErr != nil:
			a.fault = fmt.Errorf("spec.disruption.budgets[%d].nodes %q", i, budget.Nodes)
		case active:
			a.active = append(a.active, activeBudget{budget, allowed})
		}
	}
	return a
}

// ParseSchedule reads a budget's schedule, which is in UTC.
func ParseSchedule(schedule string) (cron.Schedule, error) {
	return cron.ParseStandard("TZ=UTC " + schedule)
}

// isActive reports whether now is within a budget's duration of a time in its
// schedule.
func isActive(budget karpv1.Budget, now time.Time) (bool, error) {
	if budget.Schedule == "" && budget.Duration == "" {
		return true, nil
	}
	schedule, err := ParseSchedule(budget.Schedule)
	if err != nil {
		return false, fmt.Errorf("schedule %q", budget.Schedule)
	}
	duration, finite := budget.Duration.Finite()
	if !finite {
		return false, fmt.Errorf("duration %q", budget.Duration)
	}
	opened := schedule.Next(now.Add(-duration))
	return !opened.IsZero() && !opened.After(now), nil
}

// strictest returns the least that an active budget allows for a reason.
func (a *account) strictest(reason string) (allowed int, budget *activeBudget) {
	if a.fault != nil {
		return 0, nil
	}
	allowed = math.MaxInt32
	for i, candidate := range a.active {
		applies := len(candidate.Reasons) == 0 || slices.Contains(candidate.Reasons, reasons.Of(reason).Budget)
		if applies && candidate.allowed < allowed {
			allowed, budget = candidate.allowed, &a.active[i]
		}
	}
	return allowed, budget
}

func (a *account) hold(pool *model.Pool, reason string) *Hold {
	allowed, budget := a.strictest(reason)
	switch {
	case budget == nil:
		return Holdf(plan.HoldPolicy, "NodePool %q has an invalid %v, so none of its nodes is disrupted", pool.Name, a.fault).Fixf("correct it")
	case allowed == 0 && budget.Schedule != "":
		return Holdf(plan.HoldBudget, "A budget of NodePool %q allows no %s node to go for %s after %q UTC", pool.Name, reason, budget.Duration, budget.Schedule).
			Fixf("the node waits for that window to end")
	case allowed == 0:
		return Holdf(plan.HoldBudget, "A budget of NodePool %q allows no %s node to go", pool.Name, reason).Fixf("raise its nodes above %s", budget.Nodes)
	default:
		return Holdf(plan.HoldBudget, "The budget of NodePool %q (nodes: %s) is taken by nodes that are unready or on their way out", pool.Name, budget.Nodes).
			Fixf("the node waits its turn")
	}
}

// Allowed returns how many nodes of a pool of this size its budgets let be on their
// way out at once, for a reason. Without a budget that applies, that is all of them.
func Allowed(budgets []karpv1.Budget, size int, reason string, now time.Time) int {
	allowed, budget := newAccount(budgets, size, 0, now).strictest(reason)
	if budget == nil {
		return min(allowed, size)
	}
	return allowed
}

// Few returns how many nodes of a pool of this size go at once where no budget has a say.
func Few(size int) int { return max(1, size/5) }

// MaxUnhealthyPercent of a pool or cluster, rounded up, may be unhealthy. Beyond that the
// fault is unlikely to lie with the nodes, and emptying them would not help.
const MaxUnhealthyPercent = 20

// TooUnhealthy reports whether more than MaxUnhealthyPercent of all nodes are unhealthy.
func TooUnhealthy(unhealthy, all int) bool { return unhealthy > (all*MaxUnhealthyPercent+99)/100 }
