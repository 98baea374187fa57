package executor

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-sh/stowage/pkg/internal/descheduler"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
)

const (
	// successorWait is how long a successor has to appear and bind.
	successorWait = 15 * time.Second
	// longestSteer bounds that wait where a successor comes only once the pod has ended.
	longestSteer = 2 * time.Minute
	// latePatience is how long after its predecessor's grace period such a successor
	// is still expected, and longestGrace bounds that period.
	latePatience, longestGrace = 5 * time.Minute, time.Hour
)

// awaitedPods is one owner's evicted pods, whose successors are awaited.
type awaitedPods struct {
	owner       types.UID
	relocations []relocation
	// earlier holds the pods that there were before.
	earlier map[types.UID]bool
	// Nodes are kept closed for steer, and successors are expected for patience.
	began           time.Time
	steer, patience time.Duration
	// late is set once the nodes are no longer kept closed.
	late bool
}

func (d *awaitedPods) avoided() []string {
	return lo.FlatMap(d.relocations, func(t relocation, _ int) []string { return t.Avoid })
}

func (r *rebalancer) expect(gone []relocation, earlier map[types.UID]bool, rules *descheduler.Policy) {
	steered := lo.Reject(gone, func(t relocation, _ int) bool { return t.strategy().CleansUp() })
	for owner, relocations := range lo.GroupBy(steered, func(t relocation) types.UID { return kube.Owner(t.pod) }) {
		d := &awaitedPods{owner: owner, relocations: relocations, earlier: earlier, began: r.Clock.Now(), steer: successorWait, patience: successorWait}
		pod := relocations[0].pod
		// Only a ReplicaSet is sure not to wait for the pod to end.
		if controller := metav1.GetControllerOfNoCopy(pod); controller != nil && controller.Kind != "ReplicaSet" {
			grace := lo.FromPtrOr(lo.CoalesceOrEmpty(rules.GracePeriodSeconds, pod.Spec.TerminationGracePeriodSeconds), corev1.DefaultTerminationGracePeriodSeconds)
			ending := time.Duration(min(grace, int64(longestGrace.Seconds()))) * time.Second
			d.steer, d.patience = min(longestSteer, ending+successorWait), ending+latePatience
		}
		r.awaited = append(r.awaited, d)
	}
}

// steering reports whether steer has anything to do that cannot wait for the next round.
func (r *rebalancer) steering() bool {
	return len(r.closed) > 0 || slices.ContainsFunc(r.awaited, func(d *awaitedPods) bool { return !d.late })
}

// steer stops waiting for the successors that have bound or are overdue, and opens
// the nodes that no other needs closed. It reports whether it did either.
func (r *rebalancer) steer(ctx context.Context) (bool, error) {
	before := len(r.awaited)
	r.awaited = slices.DeleteFunc(r.awaited, r.arrived)
	needed := lo.FlatMap(r.awaited, func(d *awaitedPods, _ int) []string { return lo.Ternary(d.late, nil, d.avoided()) })
	opened, err := r.reopen(ctx, needed)
	return len(r.awaited) < before || opened, err
}

// arrived reports whether the wait for successors is over, and if so remembers how it went.
func (r *rebalancer) arrived(d *awaitedPods) bool {
	successors := r.successors(d.owner, d.earlier)
	waiting, bound := lo.FilterReject(successors, func(pod *corev1.Pod, _ int) bool { return kube.Pending(pod) })
	d.late = r.Clock.Since(d.began) >= d.steer
	if len(bound) < len(d.relocations) && r.Clock.Since(d.began) < d.patience && (!d.late || !slices.ContainsFunc(waiting, kube.WantsNode)) {
		return false
	}
	now := r.Clock.Now()
	r.backoff.moved(lo.Map(d.relocations, func(t relocation, _ int) *corev1.Pod { return t.pod }), successors, now)
	sources := lo.Map(d.relocations, func(t relocation, _ int) string { return t.From })
	sought := lo.Map(d.relocations, func(t relocation, _ int) string { return t.To })
	unwanted := lo.Without(append(d.avoided(), sources...), sought...)
	astray, found := lo.Find(bound, func(pod *corev1.Pod) bool { return slices.Contains(unwanted, pod.Spec.NodeName) })
	if !found && len(bound) < len(d.relocations) {
		astray, found = lo.First(waiting)
	}
	if found {
		for _, strategy := range lo.UniqMap(d.relocations, func(t relocation, _ int) descheduler.Strategy { return t.strategy() }) {
			r.backoff.failed(goal{d.owner, strategy}, now)
			r.Events.Warning(astray, "RebalancingBackOff", fmt.Sprintf("A move by %s did not get this pod to a better node, so its workload is left alone for a while", strategy))
		}
	}
	return true
}
