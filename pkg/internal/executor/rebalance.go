package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/log"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/descheduler"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/drain"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/nomination"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/budget"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/metrics"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// Rebalancer carries out a plan's evictions, under the executor's lock. It keeps no
// plan: each round does what can be done at once, and the next plans the rest again.
type Rebalancer struct {
	*Executor
	// Evicted counts towards the policy's caps, until the caller resets it.
	Evicted budget.Tally

	memory  memory
	awaited []*departure
	// closed holds the nodes that may have the rebalancing taint.
	closed map[string]bool
	held   map[string]*holding
}

// transfer is a planned eviction with its pod.
type transfer struct {
	plan.Eviction
	pod *corev1.Pod
}

func (t transfer) strategy() descheduler.Strategy { return descheduler.Strategy(t.Reason) }

// Phrase says where an eviction sends its pod, and why.
func Phrase(e plan.Eviction) string {
	if descheduler.Strategy(e.Reason).CleansUp() {
		return fmt.Sprintf("by %s from node %s, as %s", e.Reason, e.From, e.Detail)
	}
	return fmt.Sprintf("by %s to move to node %s, as %s", e.Reason, e.To, e.Detail)
}

// Rebalance launches the nodes that the plan's evictions need, and starts a wave of
// those whose destination is open. rules may be nil if there are no evictions. It is
// not to be called while Landing is true. It reports whether it changed anything
// that calls for another round at once.
func (r *Rebalancer) Rebalance(ctx context.Context, cluster *model.Cluster, decided *plan.Plan, rules *descheduler.Policy) (bool, error) {
	transfers := r.stillDue(cluster, decided.Evict)
	r.noteClosed(cluster.Nodes)
	errs := []error{r.tend(ctx, cluster, transfers), r.launch(ctx, cluster, decided, transfers)}

	allowance := drain.NewAllowance(cluster.PDBs)
	next, waiting := r.nextWave(transfers, allowance)
	if len(next) > 0 {
		return true, errors.Join(append(errs, r.evict(ctx, next, allowance, rules))...)
	}
	opened, err := r.openOne(ctx, cluster, waiting)
	return opened, errors.Join(append(errs, err)...)
}

// stillDue leaves out the evictions whose pod has left, been replaced or been
// protected while the plan was made.
func (r *Rebalancer) stillDue(cluster *model.Cluster, evictions []plan.Eviction) []transfer {
	if len(evictions) == 0 {
		return nil
	}
	planned := lo.KeyBy(slices.Concat(cluster.Pods, cluster.Finished), func(pod *corev1.Pod) types.UID { return pod.UID })
	return lo.FilterMap(evictions, func(eviction plan.Eviction, _ int) (transfer, bool) {
		pod, node := r.State.Pods.Get(eviction.Pod), r.State.Nodes.Get(eviction.From)
		if pod == nil || node == nil || planned[pod.UID] == nil || pod.DeletionTimestamp != nil {
			return transfer{}, false
		}
		if kube.Finished(pod) {
			return transfer{eviction, pod}, kube.Finished(planned[pod.UID])
		}
		return transfer{eviction, pod}, !budget.Protected(pod, r.Clock.Now()) && node.Annotations[karpv1.DoNotDisruptAnnotationKey] != "true"
	})
}

// receives reports whether a node can take a successor now.
func (r *Rebalancer) receives(name string) bool {
	node := r.State.Nodes.Get(name)
	return node != nil && kube.Ready(node) && !node.Spec.Unschedulable && nomination.StageOf(node) == nomination.Open && !r.State.Leaving(name)
}

// nextWave returns the transfers that can go together now, and the first of each
// owner's that waits for its destination. An owner's transfers keep their order, as
// each was planned with the ones before it done. None closes a node that a successor
// is meant for, or is meant for a closed one, whether in this wave or an earlier.
func (r *Rebalancer) nextWave(transfers []transfer, allowance drain.Allowance) (next, waiting []transfer) {
	stalled, avoided, sought := map[types.UID]bool{}, lo.Assign(r.closed), map[string]bool{}
	for _, d := range r.awaited {
		for _, t := range d.transfers {
			sought[t.To] = sought[t.To] || !d.late
		}
	}
	for _, t := range transfers {
		owner, steered := kube.Owner(t.pod), !t.strategy().CleansUp()
		switch {
		case steered && stalled[owner]:
			continue
		case !allowance.Allows(t.pod):
		case steered && !r.receives(t.To):
			waiting = append(waiting, t)
		case steered && (avoided[t.To] || slices.ContainsFunc(t.Avoid, func(name string) bool { return sought[name] })):
		default:
			allowance.Spend(t.pod)
			next, sought[t.To] = append(next, t), sought[t.To] || steered
			for _, name := range t.Avoid {
				avoided[name] = true
			}
			continue
		}
		stalled[owner] = true
	}
	return next, waiting
}

func (r *Rebalancer) evict(ctx context.Context, transfers []transfer, allowance drain.Allowance, rules *descheduler.Policy) error {
	avoided := lo.Uniq(lo.FlatMap(transfers, func(t transfer, _ int) []string { return t.Avoid }))
	failed, err := r.closeNodes(ctx, avoided)
	transfers = slices.DeleteFunc(transfers, func(t transfer) bool {
		unsteered := lo.Some(t.Avoid, failed)
		if unsteered {
			r.memory.refused(t.pod, r.Clock.Now())
		}
		return unsteered
	})
	if len(avoided) > 0 {
		time.Sleep(openDelay)
	}

	w := r.newWave(lo.Map(transfers, func(t transfer, _ int) *corev1.Pod { return t.pod }))
	queues := lo.PartitionBy(transfers, func(t transfer) string { return cmp.Or(allowance.PDB(t.pod), string(t.pod.UID)) })
	evict := func(ctx context.Context, t transfer) error {
		return evictWithin(ctx, r.Core, t.pod, rules.GracePeriodSeconds)
	}
	var gone []transfer
	evictAll(ctx, queues, evict, func(t transfer, err error) {
		if r.note(ctx, t, err, rules); err == nil {
			gone = append(gone, t)
		}
	})
	gone = slices.DeleteFunc(gone, func(t transfer) bool { return kube.Finished(t.pod) })
	w.evicted = lo.Map(gone, func(t transfer, _ int) *corev1.Pod { return t.pod })
	r.await(gone, w.earlier, rules)
	r.start(w)
	return err
}

func (r *Rebalancer) note(ctx context.Context, t transfer, err error, rules *descheduler.Policy) {
	count := func(result string) {
		metrics.PodsEvicted.WithLabelValues(result, t.Reason, t.Profile, t.pod.Namespace, t.From).Inc()
	}
	switch {
	case err == nil:
		count("success")
		r.Evicted.Add(t.pod)
		r.Events.Normal(t.pod, t.Reason, "Evicted "+Phrase(t.Eviction))
		log.FromContext(ctx).Info("evicted a pod", "pod", t.Pod, "strategy", t.Reason, "profile", t.Profile, "from", t.From, "to", t.To, "cause", t.Detail)
	case !Gone(err):
		count("error")
		r.memory.refused(t.pod, r.Clock.Now())
		log.FromContext(ctx).Info("an eviction was refused", "pod", t.Pod, "strategy", t.Reason, "answer", Refusal(err))
		if rules.ReportFailures {
			r.Events.Warning(t.pod, "EvictionFailed", fmt.Sprintf("%s could not evict the pod: %s", t.Reason, Refusal(err)))
		}
	}
}

// Resting reports whether a strategy is to leave a pod alone for now. While successors
// are missing, their peers look worse placed than they are, but a taint is still a taint.
func (r *Rebalancer) Resting(pod *corev1.Pod, strategy descheduler.Strategy) bool {
	owner := kube.Owner(pod)
	return r.memory.resting(pod, strategy, r.Clock.Now()) ||
		!strategy.CleansUp() && slices.ContainsFunc(r.awaited, func(d *departure) bool {
			return d.owner == owner && (!d.late || strategy != descheduler.NodeTaints)
		})
}

// Holding reports whether a node that was launched for rebalancing is still kept for it.
func (r *Rebalancer) Holding() bool { return len(r.held) > 0 }
