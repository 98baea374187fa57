package executor

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stowage-sh/stowage/apis/stowage"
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

var rebalancingTaint = corev1.Taint{Key: stowage.RebalancingTaintKey, Effect: corev1.TaintEffectNoSchedule}

// departure is one owner's evicted pods, whose successors are awaited.
type departure struct {
	owner     types.UID
	transfers []transfer
	// earlier holds the pods that there were before.
	earlier map[types.UID]bool
	// Nodes are kept closed for steer, and successors are expected for patience.
	began           time.Time
	steer, patience time.Duration
	// late is set once the nodes are no longer kept closed.
	late bool
}

func (d *departure) avoided() []string {
	return lo.FlatMap(d.transfers, func(t transfer, _ int) []string { return t.Avoid })
}

func (r *Rebalancer) await(gone []transfer, earlier map[types.UID]bool, rules *descheduler.Policy) {
	steered := lo.Reject(gone, func(t transfer, _ int) bool { return t.strategy().CleansUp() })
	for owner, transfers := range lo.GroupBy(steered, func(t transfer) types.UID { return kube.Owner(t.pod) }) {
		d := &departure{owner: owner, transfers: transfers, earlier: earlier, began: time.Now(), steer: successorWait, patience: successorWait}
		pod := transfers[0].pod
		// Only a ReplicaSet is sure not to wait for the pod to end.
		if controller := metav1.GetControllerOfNoCopy(pod); controller != nil && controller.Kind != "ReplicaSet" {
			grace := lo.FromPtrOr(lo.CoalesceOrEmpty(rules.GracePeriodSeconds, pod.Spec.TerminationGracePeriodSeconds), corev1.DefaultTerminationGracePeriodSeconds)
			ending := time.Duration(min(grace, int64(longestGrace.Seconds()))) * time.Second
			d.steer, d.patience = min(longestSteer, ending+successorWait), ending+latePatience
		}
		r.awaited = append(r.awaited, d)
	}
}

// Steering reports whether Steer has anything to do that cannot wait for the next round.
func (r *Rebalancer) Steering() bool {
	return len(r.closed) > 0 || slices.ContainsFunc(r.awaited, func(d *departure) bool { return !d.late })
}

// Steer ends the departures whose successors have bound or are overdue, and opens
// the nodes that no other needs closed. It reports whether it did either.
func (r *Rebalancer) Steer(ctx context.Context) (bool, error) {
	before := len(r.awaited)
	r.awaited = slices.DeleteFunc(r.awaited, r.arrived)
	needed := lo.FlatMap(r.awaited, func(d *departure, _ int) []string { return lo.Ternary(d.late, nil, d.avoided()) })
	spare := lo.Without(lo.Keys(r.closed), needed...)
	failed, err := r.setClosed(ctx, spare, false)
	for _, name := range lo.Without(spare, failed...) {
		delete(r.closed, name)
	}
	return len(r.awaited) < before || len(failed) < len(spare), err
}

// arrived reports whether a departure is over, and if so remembers how it went.
func (r *Rebalancer) arrived(d *departure) bool {
	successors := lo.Filter(r.State.PodsOf(d.owner), func(pod *corev1.Pod, _ int) bool { return !d.earlier[pod.UID] && kube.Alive(pod) })
	waiting, bound := lo.FilterReject(successors, func(pod *corev1.Pod, _ int) bool { return kube.Pending(pod) })
	d.late = time.Since(d.began) >= d.steer
	if len(bound) < len(d.transfers) && time.Since(d.began) < d.patience && (!d.late || !slices.ContainsFunc(waiting, kube.WantsNode)) {
		return false
	}
	now := r.Clock.Now()
	r.memory.moved(lo.Map(d.transfers, func(t transfer, _ int) *corev1.Pod { return t.pod }), successors, now)
	sources := lo.Map(d.transfers, func(t transfer, _ int) string { return t.From })
	sought := lo.Map(d.transfers, func(t transfer, _ int) string { return t.To })
	unwanted := lo.Without(append(d.avoided(), sources...), sought...)
	astray, found := lo.Find(bound, func(pod *corev1.Pod) bool { return slices.Contains(unwanted, pod.Spec.NodeName) })
	if !found && len(bound) < len(d.transfers) {
		astray, found = lo.First(waiting)
	}
	if found {
		for _, strategy := range lo.UniqMap(d.transfers, func(t transfer, _ int) descheduler.Strategy { return t.strategy() }) {
			r.memory.failed(cause{d.owner, strategy}, now)
			r.Events.Warning(astray, "RebalancingBackOff", fmt.Sprintf("A move by %s did not get this pod to a better node, so its workload is left alone for a while", strategy))
		}
	}
	return true
}

// noteClosed finds the taints that an earlier leader has left.
func (r *Rebalancer) noteClosed(nodes []*corev1.Node) {
	if r.closed == nil {
		r.closed = map[string]bool{}
	}
	for _, node := range nodes {
		if kube.HasTaint(node.Spec.Taints, rebalancingTaint) {
			r.closed[node.Name] = true
		}
	}
}

func (r *Rebalancer) closeNodes(ctx context.Context, names []string) (failed []string, err error) {
	for _, name := range names {
		r.closed[name] = true
	}
	return r.setClosed(ctx, names, true)
}

// setClosed reads each Node from the API server, as the cache may not show the last change.
func (r *Rebalancer) setClosed(ctx context.Context, names []string, closed bool) (failed []string, _ error) {
	var mu sync.Mutex
	var done []string
	err := each(ctx, names, func(name string) error {
		node := &corev1.Node{}
		err := r.Live.Get(ctx, client.ObjectKey{Name: name}, node)
		if err == nil {
			_, err = update(ctx, r.Live, r.patchObject, node, func(node *corev1.Node) { kube.SetTaint(node, rebalancingTaint, closed) })
		}
		if err = client.IgnoreNotFound(err); err == nil {
			mu.Lock()
			defer mu.Unlock()
			done = append(done, name)
		}
		return err
	})
	return lo.Without(names, done...), err
}
