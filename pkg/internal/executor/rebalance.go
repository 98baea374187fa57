package executor

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/go-logr/logr"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/log"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/descheduler"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/nomination"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/budget"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/metrics"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// rebalancer carries out a plan's evictions. It keeps no plan: each round does what can
// be done at once, and the next plans the rest again.
type rebalancer struct {
	*waves
	// evicted counts towards the policy's caps.
	evicted budget.Tally
	backoff rebalanceBackoff
	awaited []*awaitedPods
	claims  map[string]*heldClaim
	// told holds the pods that the last dry run reported.
	told map[string]bool
}

func newRebalancer(waves *waves) *rebalancer {
	return &rebalancer{waves: waves, backoff: rebalanceBackoff{newBackoff(waves.Clock), map[types.UID]streak{}}}
}

// relocation is a planned eviction with its pod.
type relocation struct {
	plan.Eviction
	pod *corev1.Pod
}

func (t relocation) strategy() descheduler.Strategy { return descheduler.Strategy(t.Reason) }

func (t relocation) count(result string) {
	metrics.PodsEvicted.WithLabelValues(result, t.Reason, t.Profile, t.pod.Namespace, t.From).Inc()
}

// phrase says where an eviction sends its pod, and why.
func phrase(e plan.Eviction) string {
	if descheduler.Strategy(e.Reason).CleansUp() {
		return fmt.Sprintf("by %s from node %s, as %s", e.Reason, e.From, e.Detail)
	}
	return fmt.Sprintf("by %s to move to node %s, as %s", e.Reason, e.To, e.Detail)
}

// report measures a round, and tells each pod of a dry run, once while that lasts.
func (r *rebalancer) report(ctx context.Context, round *Round) {
	for rule, took := range round.Timings {
		metrics.StrategySeconds.WithLabelValues(string(rule.Strategy), rule.Profile).Observe(took.Seconds())
	}
	if round.Timings != nil {
		metrics.RebalanceSeconds.Observe(lo.Sum(lo.Values(round.Timings)).Seconds())
	}
	told := map[string]bool{}
	for _, eviction := range round.DryRun {
		pod := r.State.Pods.Get(eviction.Pod)
		if told[eviction.Pod] = true; pod != nil && !r.told[eviction.Pod] {
			r.Events.Normal(pod, eviction.Reason, "Dry run: would be evicted "+phrase(eviction))
			log.FromContext(ctx).Info("would evict a pod", "pod", eviction.Pod, "strategy", eviction.Reason, "from", eviction.From, "to", eviction.To, "cause", eviction.Detail)
			relocation{eviction, pod}.count("dry_run")
		}
	}
	r.told = told
}

// rebalance launches the nodes that the plan's evictions need, and starts a wave of those
// whose destination is open. It reports whether that calls for another round at once.
func (r *rebalancer) rebalance(ctx context.Context, cluster *model.Cluster, decided *plan.Plan, rules *descheduler.Policy) (bool, error) {
	r.backoff.waits.GC()
	r.noteClosed(cluster.Nodes)
	relocations := r.stillDue(cluster, decided.Evict)
	errs := []error{r.tend(ctx, cluster, relocations), r.launch(ctx, cluster, decided, relocations)}
	if len(relocations) == 0 {
		return false, errors.Join(errs...)
	}
	w := r.newWave(cluster)
	next, waiting := r.fill(ctx, w, relocations, rules)
	if len(next) > 0 {
		return true, errors.Join(append(errs, r.startWave(ctx, w, next, rules))...)
	}
	opened, err := r.openOne(ctx, cluster, waiting)
	return opened, errors.Join(append(errs, err)...)
}

// stillDue leaves out the evictions whose pod has left, been replaced or been
// protected while the plan was made.
func (r *rebalancer) stillDue(cluster *model.Cluster, evictions []plan.Eviction) []relocation {
	if len(evictions) == 0 {
		return nil
	}
	planned := lo.KeyBy(slices.Concat(cluster.Pods, cluster.Finished), func(pod *corev1.Pod) types.UID { return pod.UID })
	return lo.FilterMap(evictions, func(eviction plan.Eviction, _ int) (relocation, bool) {
		pod, node := r.State.Pods.Get(eviction.Pod), r.State.Nodes.Get(eviction.From)
		if pod == nil || node == nil || planned[pod.UID] == nil || pod.DeletionTimestamp != nil {
			return relocation{}, false
		}
		if kube.Finished(pod) {
			return relocation{eviction, pod}, kube.Finished(planned[pod.UID])
		}
		return relocation{eviction, pod}, !budget.Protected(pod, r.Clock.Now()) && node.Annotations[karpv1.DoNotDisruptAnnotationKey] != "true"
	})
}

// receives reports whether a node can take a successor now.
func (r *rebalancer) receives(name string) bool {
	node := r.State.Nodes.Get(name)
	return node != nil && kube.Ready(node) && !node.Spec.Unschedulable && nomination.StageOf(node) == nomination.Open && !r.State.Leaving(name)
}

// fill adds to a wave, and returns, the relocations that can go together now, and the first of each
// owner's that waits for its destination. An owner's relocations keep their order, as
// each was planned with the ones before it done. None closes a node that a successor
// is meant for, or is meant for a closed one, whether in this wave or an earlier.
func (r *rebalancer) fill(ctx context.Context, w *wave, relocations []relocation, rules *descheduler.Policy) (next, waiting []relocation) {
	stalled, avoided, sought := map[types.UID]bool{}, lo.Assign(r.closed), map[string]bool{}
	for _, d := range r.awaited {
		for _, t := range d.relocations {
			sought[t.To] = sought[t.To] || !d.late
		}
	}
	for _, t := range relocations {
		owner, steered := kube.Owner(t.pod), !t.strategy().CleansUp()
		switch {
		case steered && stalled[owner]:
			continue
		case !w.Allows(t.pod):
		case steered && !r.receives(t.To):
			waiting = append(waiting, t)
		case steered && (avoided[t.To] || slices.ContainsFunc(t.Avoid, func(name string) bool { return sought[name] })):
		default:
			w.Add(t.pod, func(surged bool, err error) { r.noteEviction(log.FromContext(ctx), t, surged, err, rules) })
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

// startWave closes the nodes that the successors are to avoid. A pod stays if one of
// those could not be closed.
func (r *rebalancer) startWave(ctx context.Context, w *wave, relocations []relocation, rules *descheduler.Policy) error {
	avoided := lo.Uniq(lo.FlatMap(relocations, func(t relocation, _ int) []string { return t.Avoid }))
	failed, err := r.setClosed(ctx, avoided, true)
	for _, t := range relocations {
		if lo.Some(t.Avoid, failed) {
			r.backoff.refused(t.pod, r.Clock.Now())
			w.queued = slices.DeleteFunc(w.queued, func(next eviction) bool { return next.pod == t.pod })
		}
	}
	w.GraceSeconds, w.sent = rules.GracePeriodSeconds, func() {
		r.expect(lo.Filter(relocations, func(t relocation, _ int) bool { return slices.Contains(w.evicted, t.pod) }), w.earlier, rules)
	}
	r.start(w, len(avoided) > 0)
	return err
}

func (r *rebalancer) noteEviction(logger logr.Logger, t relocation, surged bool, err error, rules *descheduler.Policy) {
	if err == nil {
		t.count("success")
		r.evicted.Add(t.pod)
		r.Events.Normal(t.pod, t.Reason, lo.Ternary(surged, "To be evicted ", "Evicted ")+phrase(t.Eviction))
		logger.Info("evicted a pod", "pod", t.Pod, "strategy", t.Reason, "profile", t.Profile, "from", t.From, "to", t.To, "cause", t.Detail)
		return
	}
	t.count("error")
	r.backoff.refused(t.pod, r.Clock.Now())
	logger.Info("an eviction was refused", "pod", t.Pod, "strategy", t.Reason, "answer", Refusal(err))
	if rules.ReportFailures {
		r.Events.Warning(t.pod, "EvictionFailed", fmt.Sprintf("%s could not evict the pod: %s", t.Reason, Refusal(err)))
	}
}

// backingOff reports whether a strategy is to leave a pod alone for now. While successors
// are missing, their peers look worse placed than they are, but a taint is still a taint.
func (r *rebalancer) backingOff(pod *corev1.Pod, strategy descheduler.Strategy) bool {
	owner := kube.Owner(pod)
	return r.backoff.holds(pod, strategy, r.Clock.Now()) ||
		!strategy.CleansUp() && slices.ContainsFunc(r.awaited, func(d *awaitedPods) bool {
			return d.owner == owner && (!d.late || strategy != descheduler.NodeTaints)
		})
}
