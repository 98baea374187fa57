package rebalance

import (
	"context"
	"slices"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/stowage-sh/stowage/pkg/internal/descheduler"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling"
)

// cleanUp evicts the pods that a rule wants restarted or removed. They need no
// better place, and their successors go wherever kube-scheduler likes.
func (p *planner) cleanUp(ctx context.Context, rule *descheduler.Rule) {
	nodes := lo.KeyBy(p.sources, func(node *model.Node) string { return node.Name })
	pods := runningPods(p.sources...)
	// The snapshot leaves out the finished pods, so these have no class.
	for _, pod := range slices.Concat(p.Cluster.Pods, p.Cluster.Finished) {
		if kube.Finished(pod) && pod.DeletionTimestamp == nil && nodes[pod.Spec.NodeName] != nil {
			pods = append(pods, &model.Pod{Name: kube.PodKey(pod), Object: pod, Owner: model.OwnerOf(pod)})
		}
	}
	reasons := map[*model.Pod]string{}
	for _, pod := range pods {
		if why, selected := rule.Selects(pod.Object, p.snap.Now); selected {
			reasons[pod] = why
		}
	}
	var unplaced []*Move
	for _, pod := range inOrder(rule, lo.Keys(reasons)) {
		m := &Move{Rule: rule, Pod: pod, From: nodes[pod.Object.Spec.NodeName], Why: reasons[pod]}
		if ctx.Err() != nil || !p.admits(rule, pod, m.From) || !p.fitsElsewhere(rule, pod) {
			continue
		}
		if !pod.Daemon && !kube.Finished(pod.Object) && !p.restart(m) {
			unplaced = append(unplaced, m)
		}
		p.commit(m)
	}
	// A controller leaves the launches to provisioning, as such an eviction waits for nothing.
	if p.Live == nil {
		p.Launches = append(p.Launches, p.launchFor(ctx, lo.Map(unplaced, func(m *Move, _ int) *model.Pod { return m.Pod }))...)
	}
	for _, m := range unplaced {
		m.Stranded = m.Pod.Node == nil
	}
}

// restart binds the pod where its successor is likely to go, which may be where it is.
func (p *planner) restart(m *Move) bool {
	if !predictable(m.Pod) {
		return true
	}
	p.snap.Unbind(m.Pod)
	node := scheduling.Choose(m.Pod.Class, p.Judge.Siblings(m.Pod), p.Open)
	if node != nil {
		p.snap.Bind(m.Pod, node)
	}
	return node != nil
}

// fitsElsewhere is the evictor's nodeFit.
func (p *planner) fitsElsewhere(rule *descheduler.Rule, pod *model.Pod) bool {
	if !rule.Evictor.NodeFit || kube.Finished(pod.Object) {
		return true
	}
	from := pod.Node
	defer p.snap.Revert(p.snap.Fork())
	p.snap.Unbind(pod)
	return slices.ContainsFunc(p.Open, func(node *model.Node) bool {
		return node != from && rule.Evictor.FitNodes.Matches(labels.Set(node.Labels)) && !scheduling.Check(pod.Class, node).Rejected()
	})
}
