package disruption

import (
	"context"
	"time"

	"github.com/samber/lo"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/stowage-sh/stowage/pkg/internal/controllers"
	"github.com/stowage-sh/stowage/pkg/internal/descheduler"
	"github.com/stowage-sh/stowage/pkg/internal/executor"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/budget"
	"github.com/stowage-sh/stowage/pkg/internal/planner/disrupt"
	"github.com/stowage-sh/stowage/pkg/internal/planner/rebalance"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/metrics"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// PolicySource has the descheduler policy that is in force, which may be none.
type PolicySource interface {
	Current() (*descheduler.Policy, descheduler.Usage)
	Changed() <-chan struct{}
}

// Rebalancing is the part of the controller that follows the descheduler policy.
type Rebalancing struct {
	Source PolicySource
	DryRun bool
	// Interval is the span of the policy's caps, and paces its periodic rules.
	Interval time.Duration
	Warnings controllers.Warnings

	executor.Rebalancer
	// began is when the present interval did.
	began time.Time
	// told holds the pods that the last round reported.
	told map[string]bool
}

func (r *Rebalancing) active() bool {
	rules, _ := r.Source.Current()
	return rules != nil && len(rules.Rules) > 0
}

// plan plans a round. Unless it is full, that holds nothing but rebalancing.
func (r *Rebalancing) plan(ctx context.Context, cluster *model.Cluster, kept disrupt.Kept, full bool) (*plan.Plan, *descheduler.Policy) {
	options, planner := r.Planner, lo.Ternary(full, disrupt.Plan, disrupt.Rebalance)
	options.Kept = kept
	rules, usage := r.Source.Current()
	if rules == nil {
		return planner(ctx, cluster, options), nil
	}
	var took time.Duration
	live := &rebalance.Live{Periodic: cluster.Now.Sub(r.began) >= r.Interval, Resting: r.Resting, Begin: func(rule *descheduler.Rule) func() {
		start := time.Now()
		return func() {
			took += time.Since(start)
			metrics.StrategySeconds.WithLabelValues(string(rule.Strategy), rule.Profile).Observe(time.Since(start).Seconds())
		}
	}}
	if live.Periodic {
		r.began, r.Evicted = cluster.Now, budget.Tally{}
	}
	live.Evicted = r.Evicted
	options.Rebalancing.Policy, options.Rebalancing.Usage, options.Rebalancing.Live = rules, usage, live
	decided := lo.Ternary(r.DryRun, disrupt.Rebalance, planner)(ctx, cluster, options)
	metrics.RebalanceSeconds.Observe(took.Seconds())
	r.report(ctx, decided)
	switch {
	case !r.DryRun:
		return decided, rules
	case full:
		options.Rebalancing = r.Planner.Rebalancing
		return disrupt.Plan(ctx, cluster, options), nil
	default:
		return plan.New(), nil
	}
}

// report logs each warning, and tells each pod of a dry run, once while it lasts.
func (r *Rebalancing) report(ctx context.Context, decided *plan.Plan) {
	r.Warnings.Log(ctx, decided)
	told := map[string]bool{}
	for _, eviction := range decided.Evict {
		pod := r.State.Pods.Get(eviction.Pod)
		if told[eviction.Pod] = true; r.DryRun && pod != nil && !r.told[eviction.Pod] {
			r.Events.Normal(pod, eviction.Reason, "Dry run: would be evicted "+executor.Phrase(eviction))
			log.FromContext(ctx).Info("would evict a pod", "pod", eviction.Pod, "strategy", eviction.Reason, "from", eviction.From, "to", eviction.To, "cause", eviction.Detail)
			metrics.PodsEvicted.WithLabelValues("dry_run", eviction.Reason, eviction.Profile, pod.Namespace, eviction.From).Inc()
		}
	}
	r.told = told
}
