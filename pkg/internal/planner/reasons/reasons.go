// Package reasons is the table of what each reason for removing a node implies. A new
// reason needs its constant in pkg/plan, a row here, and a finder in disrupt/finders.go.
package reasons

import (
	"slices"
	"strings"

	"github.com/samber/lo"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// Reason is a reason for removing a node.
type Reason struct {
	// Name is how plans, commands, events and stored moves spell it.
	Name string
	// Budget is the reason that a NodePool's budget names in order to apply. Without
	// one, only the budgets that name no reason apply.
	Budget karpv1.DisruptionReason
	// Consolidates marks a move that is only there to save money.
	Consolidates bool
	// Retires marks nodes that have to go sooner or later, whatever runs on them.
	Retires bool
	// Condition must still be true of a NodeClaim for as long as its move runs, if it is set.
	Condition string
	// ReportsEligible gives the reason a series in the gauge of eligible nodes.
	ReportsEligible bool
	// single and multi are Karpenter's consolidation types for one node and for several.
	single, multi string
}

// All holds the reasons in the order in which a round serves them. It goes down the
// table twice: first for the moves that it forces, then for the others.
var All = []Reason{
	{Name: plan.ReasonScaledDown},
	{Name: plan.ReasonEmpty, Budget: karpv1.DisruptionReasonEmpty, Consolidates: true, ReportsEligible: true, single: "empty", multi: "empty"},
	{Name: plan.ReasonExpired, Retires: true, ReportsEligible: true},
	{Name: plan.ReasonDrifted, Budget: karpv1.DisruptionReasonDrifted, Retires: true, Condition: karpv1.ConditionDrifted, ReportsEligible: true},
	{Name: plan.ReasonDaemonSet, Budget: karpv1.DisruptionReasonDrifted},
	{Name: plan.ReasonUnderutilized, Budget: karpv1.DisruptionReasonUnderutilized, Consolidates: true, ReportsEligible: true, single: "single", multi: "multi"},
}

// Of returns the reason with a name. One that is not in the table implies nothing.
func Of(name string) Reason {
	if at := slices.IndexFunc(All, func(r Reason) bool { return r.Name == name }); at >= 0 {
		return All[at]
	}
	return Reason{Name: name}
}

// Budgeted returns the names of the reasons that a NodePool's budget can name.
func Budgeted() []string {
	return lo.FilterMap(All, func(r Reason, _ int) (string, bool) { return r.Name, r.Name == string(r.Budget) })
}

// Label returns the value of a metric's reason label.
func (r Reason) Label() string { return strings.ToLower(r.Name) }

// ConsolidationType returns Karpenter's consolidation_type label for a move of so many nodes.
func (r Reason) ConsolidationType(nodes int) string { return lo.Ternary(nodes > 1, r.multi, r.single) }
