// Package shadow lets the loop plan for a cluster that Karpenter runs, and only reports
// the result. It has no client that could write, and does not serve Karpenter's own
// metrics of the cluster, which dashboards would count twice.
package shadow

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/cache"
	"github.com/stowage-sh/stowage/pkg/internal/controllers"
	driftcontroller "github.com/stowage-sh/stowage/pkg/internal/controllers/nodeclaim/drift"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/drift"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

// Name is the value of the controller label in the metrics of calls to the cloud.
const Name = "shadow"

// lookupMaxAge bounds the age of what the cloud has said of classes and instances.
const lookupMaxAge = time.Minute

// View shows the cluster as Stowage would judge it, and not as Karpenter has.
type View struct {
	State *cache.State
	// Cloud must be read-only.
	Cloud cloud.Provider
	Clock clock.PassiveClock

	// classes holds Stowage's own view of each class, as their status is Karpenter's.
	classes   map[string]model.NodeClass
	instances map[string]*drift.Instance
	looked    time.Time
	// drifted holds, by node, the verdicts on the last snapshot that Karpenter does not share.
	drifted map[string]drift.Verdict
}

// Snapshot returns the cluster for planning.
func (c *View) Snapshot(ctx context.Context) (*model.Cluster, error) {
	c.lookUp(ctx)
	cluster, err := c.State.Snapshot(ctx, ownCatalog{c})
	if err != nil {
		return nil, err
	}
	forgetUnregistered(cluster)
	c.drifted = c.judgeDrift(cluster)
	return cluster, nil
}

// lookUp resolves the classes and lists the instances, if it is time or a class has changed.
func (c *View) lookUp(ctx context.Context) {
	classes := c.State.Classes.List()
	if c.Clock.Since(c.looked) < lookupMaxAge && len(classes) == len(c.classes) && lo.EveryBy(classes, func(class model.NodeClass) bool {
		own := c.classes[class.GetName()]
		return own != nil && own.GetUID() == class.GetUID() && own.GetGeneration() == class.GetGeneration()
	}) {
		return
	}
	c.classes, c.looked = map[string]model.NodeClass{}, c.Clock.Now()
	for _, class := range classes {
		var err error
		c.classes[class.GetName()], err = c.Cloud.Preview(ctx, class)
		controllers.LogError(ctx, err, "resolving a node class", c.State.Cloud.Class.Kind, class.GetName())
	}
	listed, err := c.Cloud.List(ctx)
	controllers.LogError(ctx, err, "listing instances")
	c.instances = driftcontroller.Instances(listed)
}

// usable returns Stowage's view of a class, or nil if it could not launch from it.
func (c *View) usable(name string) model.NodeClass {
	if class := c.classes[name]; drift.Usable(class) {
		return class
	}
	return nil
}

// ownCatalog answers for Stowage's view of each class.
type ownCatalog struct{ *View }

func (c ownCatalog) InstanceTypes(ctx context.Context, class model.NodeClass) ([]*catalog.InstanceType, error) {
	own := c.usable(class.GetName())
	if own == nil {
		return nil, fmt.Errorf("%s %q would not be ready", c.State.Cloud.Class.Kind, class.GetName())
	}
	return c.Cloud.InstanceTypes(ctx, own)
}

func (c ownCatalog) Subnets(class model.NodeClass) []catalog.Subnet {
	return c.Cloud.Subnets(c.classes[class.GetName()])
}

// forgetUnregistered leaves out the nodes that Karpenter is just launching. With them,
// the plan would only repeat Karpenter's answer to the pending pods.
func forgetUnregistered(cluster *model.Cluster) {
	forgotten := map[string]bool{}
	cluster.NodeClaims = slices.DeleteFunc(cluster.NodeClaims, func(claim *karpv1.NodeClaim) bool {
		starting := !kube.Reached(claim, karpv1.ConditionRegistered)
		forgotten[claim.Status.ProviderID] = starting && claim.Status.ProviderID != ""
		return starting
	})
	cluster.Nodes = slices.DeleteFunc(cluster.Nodes, func(node *corev1.Node) bool { return forgotten[node.Spec.ProviderID] })
}

// judgeDrift gives the snapshot's claims Stowage's verdicts. It returns, by node,
// those that Karpenter does not share.
func (c *View) judgeDrift(cluster *model.Cluster) map[string]drift.Verdict {
	surprises := map[string]drift.Verdict{}
	for i, claim := range cluster.NodeClaims {
		if claim.DeletionTimestamp != nil {
			continue
		}
		class := claim.Spec.NodeClassRef.Name
		verdict := drift.Facts{
			Kind: c.Cloud, Now: cluster.Now, Claim: claim, Pool: c.State.Pools.Get(kube.PoolName(claim)),
			Class: c.usable(class), Types: cluster.InstanceTypes[class], Instance: c.instances[claim.Status.ProviderID],
		}.Judge()
		if verdict.Reason != "" && !kube.Reached(claim, karpv1.ConditionDrifted) {
			surprises[claim.Status.NodeName] = verdict
		}
		cluster.NodeClaims[i] = claim.DeepCopy()
		verdict.Record(cluster.NodeClaims[i], cluster.Now)
	}
	return surprises
}

// faults returns, by name, why nothing could be launched from a class.
func (c *View) faults() map[string]string {
	return lo.OmitByValues(lo.MapValues(c.classes, func(class model.NodeClass, _ string) string { return model.ClassFault(class) }), []string{""})
}
