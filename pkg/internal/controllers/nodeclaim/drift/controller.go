// Package drift keeps the Drifted condition of NodeClaims current, and closes
// the nodes that have to go but cannot yet.
package drift

import (
	"context"
	"maps"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/write"
	"github.com/stowage-sh/stowage/pkg/internal/controllers"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/drift"
	"github.com/stowage-sh/stowage/pkg/internal/model"
)

const (
	recheckInterval = 5 * time.Minute
	// routineMaxAge bounds the age of an instance by which a claim stays undrifted. The
	// garbage collector's listings are more frequent, so such claims cost none of their own.
	routineMaxAge = 10 * time.Minute
	// listingMaxAge is the bound for a drifted claim, and for one that a listing lacks.
	// It is also the wait before a claim whose facts were missing is judged again.
	listingMaxAge = time.Minute
	// evidenceMaxAge is the bound for an instance that makes its claim drifted.
	evidenceMaxAge = 5 * time.Second
	// resolveAllowance lets an edited class be resolved before its claims are
	// judged, so that an edit during a roll does not clear every condition.
	resolveAllowance = 5 * time.Second
)

// Controller sets and removes the Drifted condition.
type Controller struct {
	controllers.Env

	instances listing
}

// Register adds the controller to its runtime.
func (c *Controller) Register() error {
	ofClass := func(resolved bool) func(model.NodeClass) []string {
		return func(class model.NodeClass) []string {
			if drift.Usable(class) != resolved {
				return nil
			}
			return kube.Names(c.State.ClaimsOfClass(class.GetName()))
		}
	}
	// A pool's status and Stowage's own annotations change with each move, and play no part.
	others := func(pool client.Object) map[string]string {
		return lo.OmitBy(pool.GetAnnotations(), func(key, _ string) bool { return annotations.Own(key) })
	}
	respecified := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		return controllers.Respecified(e.ObjectOld, e.ObjectNew) || !maps.Equal(others(e.ObjectOld), others(e.ObjectNew))
	}}
	return c.Controller(20).
		For(&karpv1.NodeClaim{}).
		Watches(&karpv1.NodePool{}, controllers.Enqueue(0, func(pool *karpv1.NodePool) []string {
			return kube.Names(c.State.ClaimsOfPool(pool.Name))
		}), respecified).
		Watches(c.Cloud.NewClass(), controllers.Enqueue(0, ofClass(true))).
		Watches(c.Cloud.NewClass(), controllers.Enqueue(resolveAllowance, ofClass(false))).
		Complete(controllers.Each(c.State.ManagedClaim, c.Reconcile))
}

// Reconcile judges a claim.
func (c *Controller) Reconcile(ctx context.Context, claim *karpv1.NodeClaim) (time.Duration, error) {
	if claim.DeletionTimestamp != nil {
		return 0, nil
	}
	verdict, informed := c.judge(ctx, claim)
	wait := lo.Ternary(informed, recheckInterval, listingMaxAge)
	if verdict.Reason == "" && meta.FindStatusCondition(claim.Status.Conditions, karpv1.ConditionDrifted) == nil {
		return wait, nil
	}
	_, err := write.PatchStatus(ctx, c.Client, claim, func(claim *karpv1.NodeClaim) { verdict.Record(claim, c.Clock.Now()) })
	if err == nil && verdict.Reason != recorded(claim) {
		log.FromContext(ctx).Info(lo.Ternary(verdict.Reason == "", "NodeClaim no longer counts as drifted", "NodeClaim has drifted"),
			"reason", verdict.Reason, "cause", verdict.Message)
	}
	return wait, err
}

// judge also reports whether the cloud told it all that it asked.
func (c *Controller) judge(ctx context.Context, claim *karpv1.NodeClaim) (_ drift.Verdict, informed bool) {
	facts := drift.Facts{
		Kind: c.Cloud, Now: c.Clock.Now(), Claim: claim,
		Pool: c.State.Pools.Get(kube.PoolName(claim)), Class: c.State.Classes.Get(claim.Spec.NodeClassRef.Name),
	}
	if claim.Status.ProviderID == "" || facts.Pool == nil || !drift.Usable(facts.Class) {
		return facts.Judge(), true
	}
	types, err := c.Cloud.InstanceTypes(ctx, facts.Class)
	controllers.LogError(ctx, err, "listing instance types")
	facts.Types = lo.Ternary(err == nil, types, nil)
	// A verdict that nothing about the instance could change does not wait for the cloud.
	facts.Instance = &drift.Instance{}
	switch verdict := facts.Judge(); {
	case verdict.Reason == drift.ReasonInstanceType:
	case verdict.Reason != "", len(c.Cloud.SelectedSubnets(facts.Class)) == 0:
		return verdict, err == nil
	}
	if facts.Instance = c.instances.find(ctx, c.Env, claim.Status.ProviderID, routineMaxAge); facts.Instance == nil || recorded(claim) != "" {
		facts.Instance = c.instances.find(ctx, c.Env, claim.Status.ProviderID, listingMaxAge)
	}
	verdict := facts.Judge()
	if verdict.Reason != "" && verdict.Reason != recorded(claim) {
		facts.Instance = c.instances.find(ctx, c.Env, claim.Status.ProviderID, evidenceMaxAge)
		verdict = facts.Judge()
	}
	return verdict, err == nil && facts.Instance != nil
}

// recorded returns the reason of a claim's Drifted condition, or "".
func recorded(claim *karpv1.NodeClaim) string {
	return lo.FromPtr(meta.FindStatusCondition(claim.Status.Conditions, karpv1.ConditionDrifted)).Reason
}
