package nodepool

import (
	"fmt"
	"strings"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/kube/conditions"
	"github.com/stowage-sh/stowage/pkg/internal/planner/budget"
)

// reportHonored names the settings of a pool that do not have their usual effect.
func reportHonored(pool *karpv1.NodePool, staticCapacity bool, edit conditions.Editor) {
	reason, faults := "SettingsNotActedOn", []string(nil)
	for i, b := range pool.Spec.Disruption.Budgets {
		if b.Schedule == "" {
			continue
		}
		if _, err := budget.ParseSchedule(b.Schedule); err != nil {
			reason = "InvalidBudget"
			faults = append(faults, fmt.Sprintf("spec.disruption.budgets[%d].schedule cannot be read (%v), so the pool's budgets allow no disruption; give five cron fields", i, err))
		}
	}
	if pool.Spec.Replicas != nil && !staticCapacity {
		faults = append(faults, "spec.replicas is not acted on, so this pool launches no node; turn on the feature gate StaticCapacity")
	}
	if len(faults) == 0 {
		edit.True(stowage.ConditionFullyHonored)
	} else {
		edit.False(stowage.ConditionFullyHonored, reason, strings.Join(faults, ". "))
	}
}
