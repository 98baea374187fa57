// Package nodepool keeps the status and hash annotations of NodePools current.
package nodepool

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/annotations/drifthash"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/write"
	"github.com/stowage-sh/stowage/pkg/internal/controllers"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/kube/conditions"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/model/validation"
	"github.com/stowage-sh/stowage/pkg/internal/planner/budget"
)

// Controller reconciles NodePools.
type Controller struct {
	controllers.Env
	Attempts *Attempts
	// StaticCapacity is the feature gate.
	StaticCapacity bool
}

// Register adds the controller to its runtime.
func (c *Controller) Register() error {
	if err := c.registerLaunchable(); err != nil {
		return err
	}
	return c.Controller(4).
		For(&karpv1.NodePool{}).
		Watches(&karpv1.NodeClaim{}, controllers.Enqueue(time.Second, func(claim *karpv1.NodeClaim) []string {
			return []string{kube.PoolName(claim)}
		})).
		Watches(c.Cloud.NewClass(), controllers.Enqueue(0, c.poolsOf)).
		Complete(c.Reconcile)
}

func (c *Controller) poolsOf(class model.NodeClass) (names []string) {
	for _, pool := range c.State.Pools.List() {
		if pool.Spec.Template.Spec.NodeClassRef.Name == class.GetName() {
			names = append(names, pool.Name)
		}
	}
	return names
}

// Reconcile brings a pool's annotations and status up to date.
func (c *Controller) Reconcile(ctx context.Context, name string) (time.Duration, error) {
	pool := c.State.ManagedPool(name)
	if pool == nil {
		c.Attempts.forget(name)
		return 0, nil
	}
	claims := c.State.ClaimsOfPool(pool.Name)
	stamp := drifthash.OfPool(pool)
	if err := c.AdoptPoolHashes(ctx, pool, claims); err != nil {
		return 0, err
	}
	pool, err := write.Patch(ctx, c.Client, pool, func(pool *karpv1.NodePool) { stamp.Apply(pool) })
	if err != nil {
		return 0, err
	}
	_, err = write.PatchStatus(ctx, c.Client, pool, func(pool *karpv1.NodePool) {
		c.setUsage(pool, claims)
		c.setConditions(pool, c.State.Classes.Get(pool.Spec.Template.Spec.NodeClassRef.Name))
	})
	return 0, err
}

// setUsage sums the capacity of the pool's nodes that are not being deleted.
func (c *Controller) setUsage(pool *karpv1.NodePool, claims []*karpv1.NodeClaim) {
	total := corev1.ResourceList{corev1.ResourceCPU: {}, corev1.ResourceMemory: {}, corev1.ResourcePods: {}, corev1.ResourceEphemeralStorage: {}}
	pool.Status.Nodes = 0
	for _, claim := range claims {
		if claim.DeletionTimestamp != nil {
			continue
		}
		capacity := claim.Status.Capacity
		if nodes := c.State.NodesOf(claim); len(nodes) == 1 && kube.Reached(claim, karpv1.ConditionInitialized) {
			capacity = nodes[0].Status.Capacity
		}
		for name, quantity := range capacity {
			sum := total[name]
			sum.Add(quantity)
			total[name] = sum
		}
		pool.Status.Nodes++
	}
	total[karpv1.ResourceNodes] = *resource.NewQuantity(pool.Status.Nodes, resource.DecimalSI)
	pool.Status.Resources = total
}

func (c *Controller) setConditions(pool *karpv1.NodePool, class model.NodeClass) {
	edit := conditions.Edit(pool, &pool.Status.Conditions, c.Clock.Now())
	if err := validation.NodePool(c.State.Cloud, pool); err != nil {
		edit.False(karpv1.ConditionValidationSucceeded, karpv1.ReasonNodePoolValidationFailed, err.Error())
	} else {
		edit.True(karpv1.ConditionValidationSucceeded)
	}
	reason, problem := c.ClassFault(pool.Spec.Template.Spec.NodeClassRef.Name, class)
	edit.TrueUnless(karpv1.ConditionNodeClassReady, reason, problem)
	edit.Summarize(karpv1.ConditionValidationSucceeded, karpv1.ConditionNodeClassReady)

	health := conditions.Current(pool, pool.Status.Conditions, karpv1.ConditionNodeRegistrationHealthy)
	respecified := health.Reason == ""
	if class != nil && class.GetGeneration() != pool.Status.NodeClassObservedGeneration {
		pool.Status.NodeClassObservedGeneration, respecified = class.GetGeneration(), true
	}
	if respecified {
		c.Attempts.forget(pool.Name)
		edit.Unknown(karpv1.ConditionNodeRegistrationHealthy, karpv1.ReasonAwaitingReconciliation, "no node has been launched with the current spec")
	}
	c.Attempts.report(pool.Name, edit)
	reportHonored(pool, c.StaticCapacity, edit)
}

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
	edit.TrueUnless(stowage.ConditionFullyHonored, reason, strings.Join(faults, ". "))
}
