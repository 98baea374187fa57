package executor

import (
	"context"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/write"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
)

var rebalancingTaint = corev1.Taint{Key: stowage.RebalancingTaintKey, Effect: corev1.TaintEffectNoSchedule}

// noteClosed finds the taints that an earlier leader has left.
func (e *waves) noteClosed(nodes []*corev1.Node) {
	for _, node := range nodes {
		if kube.HasTaint(node.Spec.Taints, rebalancingTaint) {
			e.closed[node.Name] = true
		}
	}
}

// setClosed taints nodes or untaints them, and returns those on which that failed.
func (e *waves) setClosed(ctx context.Context, names []string, closed bool) (failed []string, _ error) {
	done := make([]bool, len(names))
	err := write.Each(ctx, lo.Range(len(names)), func(i int) error {
		node, err := write.Reader[corev1.Node](e.Live)(ctx, names[i])
		if err == nil {
			err = e.patchNode(ctx, node, func(node *corev1.Node) { kube.SetTaint(node, rebalancingTaint, closed) })
		}
		done[i] = client.IgnoreNotFound(err) == nil
		return client.IgnoreNotFound(err)
	})
	for i, name := range names {
		if e.closed[name] = true; !done[i] {
			failed = append(failed, name)
		} else if !closed {
			delete(e.closed, name)
		}
	}
	return failed, err
}

// reopen opens the closed nodes that neither the current wave nor needed names, and reports
// whether there was any.
func (e *waves) reopen(ctx context.Context, needed []string) (bool, error) {
	spare := lo.Without(lo.Keys(e.closed), append(needed, lo.FromPtr(e.current).avoid...)...)
	failed, err := e.setClosed(ctx, spare, false)
	return len(failed) < len(spare), err
}
