package manifests

import (
	"cmp"
	"fmt"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/api/meta"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/model/validation"
)

const defaultExpireAfter = "720h"

// completePools defaults the pools, marks those that can launch nothing, and
// returns the classes of the others. A pool's status plays no part.
func (b *builder) completePools() []model.NodeClass {
	for _, claim := range b.cluster.NodeClaims {
		claim.Spec.ExpireAfter = cmp.Or(claim.Spec.ExpireAfter, defaultExpireAfter)
	}
	classes, used := lo.KeyBy(ofType[model.NodeClass](b.others), model.NodeClass.GetName), map[string]model.NodeClass{}
	for _, pool := range kube.SortedByName(b.cluster.NodePools) {
		defaultPool(pool)
		name := pool.Spec.Template.Spec.NodeClassRef.Name
		if classes[name] == nil {
			classes[name] = b.provider.NewClass()
			classes[name].SetName(name)
			b.subjects[classes[name]] = &entry{upgraded: Upgraded{Missing: name}}
		}
		if why := b.whyUnusable(pool, classes[name]); why != "" {
			b.cluster.UnusablePools[pool.Name] = why
			continue
		}
		if missing := b.subjects[classes[name]].upgraded.Missing; missing != "" && used[name] == nil {
			b.warn(b.about(pool), fmt.Sprintf("%s %q is not in the input, so %s is assumed", b.cluster.Cloud.Class.Kind, missing, b.provider.DescribeEmptyClass()))
		}
		used[name] = classes[name]
	}
	return kube.SortedByName(lo.Values(used))
}

// whyUnusable returns a phrase that completes `NodePool "x" ...`, or "" for a pool
// that can launch nodes. The details go into a warning.
func (b *builder) whyUnusable(pool *karpv1.NodePool, class model.NodeClass) string {
	cloud := b.cluster.Cloud
	if err := cmp.Or(b.subjects[pool].upgraded.Fault, validation.NodePool(cloud, pool), b.checkPool(pool)); err != nil {
		b.warn(b.about(pool), "is invalid and launches nothing: "+err.Error())
		return "is invalid"
	}
	if ref := pool.Spec.Template.Spec.NodeClassRef; !cloud.Manages(ref) {
		b.warn(b.about(pool), fmt.Sprintf("launches nothing, because spec.template.spec.nodeClassRef names %s of %s and not %s of %s",
			ref.Kind, ref.Group, cloud.Class.Kind, cloud.Class.Group))
		return "does not refer to an " + cloud.Class.Kind
	}
	refers := fmt.Sprintf("refers to %s %q, which ", cloud.Class.Kind, cmp.Or(b.subjects[class].upgraded.Missing, class.GetName()))
	if fault := b.liveFault(class); fault != "" {
		b.warn(b.about(pool), "launches nothing, because it "+refers+fault)
		return refers + fault
	}
	if err := cmp.Or(b.subjects[class].upgraded.Fault, b.provider.AdmitClass(class)); err != nil {
		b.warn(b.about(class), fmt.Sprintf("is invalid, so NodePool %q launches nothing: %v", pool.Name, err))
		return refers + "is invalid"
	}
	return ""
}

// liveFault judges the class of a live cluster as the controller does. In files, a
// class needs no status.
func (b *builder) liveFault(class model.NodeClass) string {
	if !lo.FromPtr(b.snapshot).Live {
		return ""
	}
	if b.subjects[class].upgraded.Missing != "" {
		return "does not exist"
	}
	class, _ = class.DeepCopyObject().(model.NodeClass)
	if ready := meta.FindStatusCondition(*b.provider.Conditions(class), karpv1.ConditionReady); ready != nil {
		// A snapshot keeps no message, and the cluster's controller may record no generation.
		ready.Message, ready.ObservedGeneration = ready.Reason, cmp.Or(ready.ObservedGeneration, class.GetGeneration())
	} else if !b.snapshot.ClassesReportReady && class.GetDeletionTimestamp() == nil {
		return ""
	}
	return model.ClassFault(class)
}

// checkPool makes the checks that in a cluster the CRD makes. Those that span several
// fields are CEL rules there, which only an API server can run.
func (b *builder) checkPool(pool *karpv1.NodePool) error {
	var c checker
	c.Require(pool.Spec.Replicas == nil || pool.Spec.Weight == nil, "spec.weight cannot be set together with spec.replicas")
	c.amounts(pool.Spec.Limits, "spec.limits")
	for i, budget := range pool.Spec.Disruption.Budgets {
		c.Require((budget.Schedule == "") == (budget.Duration == ""), "spec.disruption.budgets[%d] needs both schedule and duration, or neither", i)
	}
	// A live cluster has admitted the pool by its own CRD, which may be a newer Karpenter's.
	if c.Err != nil || lo.FromPtr(b.snapshot).Live {
		return c.Err
	}
	return checkSchema(pool)
}

// defaultPool applies the defaults of the CRD, which only an API server can read from it.
func defaultPool(pool *karpv1.NodePool) {
	node, disruption := &pool.Spec.Template.Spec, &pool.Spec.Disruption
	node.ExpireAfter = cmp.Or(node.ExpireAfter, defaultExpireAfter)
	disruption.ConsolidateAfter = cmp.Or(disruption.ConsolidateAfter, "0s")
	disruption.ConsolidationPolicy = cmp.Or(disruption.ConsolidationPolicy, karpv1.ConsolidationPolicyWhenEmptyOrUnderutilized)
	if disruption.Budgets == nil {
		disruption.Budgets = []karpv1.Budget{{}}
	}
	for i := range disruption.Budgets {
		disruption.Budgets[i].Nodes = cmp.Or(disruption.Budgets[i].Nodes, "10%")
	}
}
