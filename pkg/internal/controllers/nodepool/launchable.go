package nodepool

import (
	"context"
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/predicate"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/write"
	"github.com/stowage-sh/stowage/pkg/internal/controllers"
	"github.com/stowage-sh/stowage/pkg/internal/explain"
	"github.com/stowage-sh/stowage/pkg/internal/kube/conditions"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling/supply"
)

const (
	// recheckAfter picks up changes to DaemonSets and to the catalog.
	recheckAfter         = 5 * time.Minute
	reasonNothingOnOffer = "NoCompatibleInstanceTypes"
)

// registerLaunchable adds a reconciler of its own, because listing a pool's offers is
// too much work to repeat whenever one of its claims changes.
func (c *Controller) registerLaunchable() error {
	own := c.Env
	own.Name += ".launchable"
	return own.Controller(1).
		For(&karpv1.NodePool{}, predicate.GenerationChangedPredicate{}).
		Watches(c.Cloud.NewClass(), controllers.Enqueue(0, c.poolsOf)).
		Complete(controllers.Each(c.State.ManagedPool, c.reportLaunchable))
}

// reportLaunchable says whether a pool's requirements leave anything to launch.
func (c *Controller) reportLaunchable(ctx context.Context, pool *karpv1.NodePool) (time.Duration, error) {
	if pool.DeletionTimestamp != nil {
		return 0, nil
	}
	name := pool.Spec.Template.Spec.NodeClassRef.Name
	class := c.State.Classes.Get(name)
	reason, message := c.ClassFault(name, class)
	if reason == "" {
		types, err := c.Cloud.InstanceTypes(ctx, class)
		if err != nil {
			return 0, fmt.Errorf("listing the instance types of %s %s: %w", c.State.Cloud.Class.Kind, name, err)
		}
		snap := model.New(&model.Cluster{
			Cloud:     c.State.Cloud,
			NodePools: []*karpv1.NodePool{pool}, DaemonSets: c.State.DaemonSets.List(),
			InstanceTypes: map[string][]*catalog.InstanceType{name: types},
		})
		// Whether minValues binds is a setting of the planner, whose events tell of it.
		stock := supply.New(snap, snap.Classes, supply.Options{BestEffortMinValues: true})
		if snap.Pools[0].Static && c.StaticCapacity {
			stock = stock.OfStatic()
		}
		if message = explain.Idle(stock.NodePools[0]).String(); message != "" {
			reason = reasonNothingOnOffer
			c.Events.Warning(pool, reason, message)
		}
	}
	_, err := write.PatchStatus(ctx, c.Client, pool, func(pool *karpv1.NodePool) {
		conditions.Edit(pool, &pool.Status.Conditions, c.Clock.Now()).TrueUnless(stowage.ConditionLaunchable, reason, message)
	})
	return recheckAfter, err
}
