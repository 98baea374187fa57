package executor

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/write"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/nomination"
)

// ready reports whether a new node has its DaemonSet pods, and can take others.
func (e *Env) ready(claim *karpv1.NodeClaim) bool {
	node := e.NodeOf(claim)
	return kube.Reached(claim, karpv1.ConditionInitialized) && node != nil && kube.Ready(node) && !nomination.StageOf(node).AwaitsDaemons()
}

// setOpen opens a replacement to any pod, or closes it again.
func (e *Env) setOpen(ctx context.Context, claim *karpv1.NodeClaim, open bool) error {
	if !e.Nominate || !nomination.Wanted(claim) {
		return nil
	}
	node, err := e.LiveNode(ctx, claim)
	if node == nil {
		return cmp.Or(err, fmt.Errorf("the Node of NodeClaim %s is gone", claim.Name))
	}
	return e.patchNode(ctx, node, func(node *corev1.Node) {
		from, stage := nomination.StageOf(node), lo.Ternary(open, nomination.Open, nomination.Tainted)
		if !node.Spec.Unschedulable && !from.AwaitsDaemons() && from != stage {
			nomination.SetStage(node, claim.Name, stage)
		}
	})
}

// release makes a replacement an ordinary node, whose reservation ends as any does.
func (e *Env) release(ctx context.Context, claim *karpv1.NodeClaim) error {
	_, err := e.updateClaim(ctx, write.Patch, claim, func(claim *karpv1.NodeClaim) { annotations.SetHeldFor(claim, "") })
	return err
}

// discard deletes the replacement of a move that is off, unless pods have a use for it.
// One that is initialised counts against the budget when it goes, so it is left to
// consolidation, if its pool has any.
func (e *Env) discard(ctx context.Context, claim *karpv1.NodeClaim) error {
	pods, err := e.LivePods(ctx, claim.Status.NodeName)
	if err != nil {
		return err
	}
	node, err := e.LiveNode(ctx, claim)
	if err != nil {
		return err
	}
	budgeted := false
	if pool := e.State.Pools.Get(kube.PoolName(claim)); pool != nil && node != nil && node.Labels[karpv1.InitializedLabelKey] == "true" {
		_, budgeted = pool.Spec.Disruption.ConsolidateAfter.Finite()
	}
	if budgeted || annotations.HasPods(claim) || slices.ContainsFunc(pods, kube.Workload) {
		return e.release(ctx, claim)
	}
	return e.DeleteClaim(ctx, claim)
}

// createReplacement creates a claim that running pods are to move to.
func (e *Env) createReplacement(ctx context.Context, claim *karpv1.NodeClaim, reason, message string) error {
	created, err := e.create(ctx, claim, reason)
	if err == nil {
		e.Events.Normal(created, "DisruptionLaunching", message)
	}
	return err
}
