package executor

import (
	"context"
	"errors"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// maxMarks bounds the nodes whose taint one round changes. Later rounds do the rest.
const maxMarks = 50

// markEmptying taints the nodes that a plan leaves to empty themselves, and no others. The taint
// is the whole record: the next plan, and the pods' deletion costs, follow from it.
func (e *Env) markEmptying(ctx context.Context, round *Round) error {
	if round.TimedOut {
		return nil
	}
	emptying, removed := lo.Keyify(round.Plan.Emptying), lo.KeyBy(round.Plan.Remove, func(r plan.Removal) string { return r.Node })
	// The round's own copies may show cordons that are not there.
	wrong := lo.Filter(e.State.Nodes.List(), func(node *corev1.Node, _ int) bool {
		// A patch to a pod of a node that is leaving would conflict with its eviction.
		leaving := node.DeletionTimestamp != nil || lo.HasKey(removed, node.Name) || round.Cluster.Leaving[lo.FromPtr(e.State.ClaimOf(node)).Name]
		return !leaving && kube.HasTaint(node.Spec.Taints, kube.AvoidedTaint) != lo.HasKey(emptying, node.Name)
	})
	return errors.Join(lo.Map(lo.Slice(kube.SortedByName(wrong), 0, maxMarks), func(node *corev1.Node, _ int) error {
		return client.IgnoreNotFound(e.patchNode(ctx, node, func(node *corev1.Node) { kube.SetTaint(node, kube.AvoidedTaint, lo.HasKey(emptying, node.Name)) }))
	})...)
}
