package autoscaler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/descheduler"
	"github.com/stowage-sh/stowage/pkg/internal/executor"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/disrupt"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/metrics"
	"github.com/stowage-sh/stowage/pkg/plan"
)

const (
	// pollInterval is the least time between two looks at disruption, and paces the wait
	// for successors. advanceInterval is the longest between two passes over the active moves.
	pollInterval    = 100 * time.Millisecond
	advanceInterval = time.Second
	// disruptTimeout bounds the planning of a round, for which pending pods may have to wait.
	disruptTimeout = 20 * time.Second
	// maxDeferral keeps an endless stream of new pods from putting off drift and expiry.
	maxDeferral = 5 * time.Minute
)

// disruption is what the loop keeps between its rounds of disruption.
type disruption struct {
	pacer
	searches searchPacer
	yield    yielder
	// notBefore spaces the looks at disruption, and advanced is the last pass over the moves.
	notBefore, advanced time.Time
	// deferred is since when a round has waited for provisioning.
	deferred time.Time
	// intervalBegan is when the present interval of the descheduler policy did.
	intervalBegan time.Time
}

// disruptionDue returns when disrupt has something to do.
func (l *Loop) disruptionDue() time.Time {
	d, status := &l.disruption, l.Executor.Status()
	switch {
	case !status.EvictAt.IsZero():
		return status.EvictAt
	case status.InWave || status.Steering:
		return d.notBefore
	}
	return lo.Latest(d.notBefore, lo.Earliest(d.roundAt(), l.rebalanceAt(), l.advanceAt()))
}

// never is later than any step.
var never = time.Unix(1<<40, 0)

// rebalanceAt returns when a round that only rebalances is due.
func (l *Loop) rebalanceAt() time.Time {
	if rules, _ := l.Policy(); rules == nil || len(rules.Rules) == 0 || !l.disruption.pending.has(Unbalanced) {
		return never
	}
	return l.disruption.rebalanceAfter
}

// advanceAt returns when the next pass over the active moves is due.
func (l *Loop) advanceAt() time.Time {
	if !l.Executor.Status().Moving {
		return never
	}
	return l.disruption.advanced.Add(lo.Ternary(l.disruption.pending.has(MoveUnblocked), 0, advanceInterval))
}

// disrupt waits for the last wave, plans a round, and advances the moves, as each is due.
func (l *Loop) disrupt(ctx context.Context) (err error) {
	d, now := &l.disruption, l.Clock.Now()
	defer func() {
		d.notBefore = l.Clock.Now().Add(lo.Ternary(err == nil, pollInterval, advanceInterval))
		if err != nil {
			err = fmt.Errorf("disrupting: %w", err)
		}
	}()
	if l.Executor.Status().InWave {
		d.pending |= MoveUnblocked
	}
	if err = l.execute(ctx, l.Executor.Await); l.Executor.Status().InWave {
		return err
	}
	// Rebalancing does not wait for provisioning: its plan leaves room for the pending pods.
	full := !now.Before(d.roundAt()) && l.mayPlan(now)
	if full || !now.Before(l.rebalanceAt()) {
		finished, roundErr := l.round(ctx, full)
		if err, full = errors.Join(err, roundErr), full && finished; full && err == nil {
			succeeded(metrics.LoopDisruption, l.Clock.Now())
		}
	}
	// After a full round, a pass also removes what belongs to no move.
	if !l.Executor.Status().InWave && (full || !now.Before(l.advanceAt())) {
		err = errors.Join(err, l.advance(ctx))
	}
	return err
}

// execute makes one call of the executor, and notes the rounds that it asks for.
func (l *Loop) execute(ctx context.Context, call func(context.Context) (executor.FollowUp, error)) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	next, err := call(ctx)
	l.disruption.pending |= ClusterChanged.onlyIf(next.Disruption) | Unbalanced.onlyIf(next.Rebalancing)
	return err
}

func (l *Loop) mayPlan(now time.Time) bool {
	d := &l.disruption
	if d.deferred = cmp.Or(d.deferred, now); !l.provisioned() && now.Sub(d.deferred) < maxDeferral {
		return false
	}
	d.deferred = time.Time{}
	return true
}

func (l *Loop) advance(ctx context.Context) error {
	d := &l.disruption
	d.pending &^= MoveUnblocked
	cluster, err := l.snapshot(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err = l.Executor.Advance(ctx, cluster, l.pauses(cluster))
	d.advanced = l.Clock.Now()
	return err
}

// round plans, and begins what it has planned. Unless it is full, it only rebalances. It
// has not finished if the cluster could not be read, or it has given way to a pod.
func (l *Loop) round(ctx context.Context, full bool) (finished bool, _ error) {
	d, began := &l.disruption, l.Clock.Now()
	if d.pending.has(PoolEdited) {
		d.searches.next = began
	}
	d.begin(full)
	defer func() { d.end(full, finished, began, l.Clock.Now()) }()
	planning := ctx
	if full {
		var end func()
		planning, end = d.yield.begin(ctx, began, d.patience())
		defer end()
	}
	cluster, err := l.snapshot(ctx)
	if err != nil {
		return false, err
	}
	periodic := cluster.Now.Sub(d.intervalBegan) >= l.settings.DeschedulingInterval
	round := l.planDisruption(planning, cluster, l.keep(ctx, cluster), full, periodic)
	if errors.Is(context.Cause(planning), errYielded) {
		// Only rebalancing cannot wait for the next round.
		d.pending |= ClusterChanged | Unbalanced
		return false, nil
	}
	if periodic {
		d.intervalBegan = cluster.Now
	}
	if d.searches.note(round); full {
		d.judge(round.Plan)
	}
	return true, l.execute(ctx, func(ctx context.Context) (executor.FollowUp, error) { return l.Executor.Disrupt(ctx, round) })
}

func (l *Loop) planDisruption(ctx context.Context, cluster *model.Cluster, kept disrupt.Kept, full, periodic bool) *executor.Round {
	ctx, cancel := context.WithTimeout(ctx, disruptTimeout)
	defer cancel()
	round, began := &executor.Round{Cluster: cluster, Full: full}, l.Clock.Now()
	options, planner := l.settings.Disruption(), lo.Ternary(full, disrupt.Plan, disrupt.Rebalance)
	round.Searched = full && l.disruption.searches.due(cluster)
	options.NoSearch = !round.Searched
	live := l.Executor.Rebalancing(periodic)
	options.Kept, options.Rebalancing.Live = kept, &live
	if rules, usage := l.Policy(); rules != nil {
		withPolicy := options
		round.Timings = map[*descheduler.Rule]time.Duration{}
		live.Begin = func(rule *descheduler.Rule) func() {
			began := l.Clock.Now()
			return func() { round.Timings[rule] += l.Clock.Since(began) }
		}
		withPolicy.Rebalancing.Policy, withPolicy.Rebalancing.Usage = rules, usage
		if l.settings.DeschedulerDryRun {
			decided := disrupt.Rebalance(ctx, cluster, withPolicy)
			l.warn(ctx, decided)
			round.DryRun = slices.DeleteFunc(decided.Evict, func(e plan.Eviction) bool { return e.Reason == plan.ReasonDaemonSet })
		} else {
			options, round.Policy = withPolicy, rules
		}
	}
	round.Plan = planner(ctx, cluster, options)
	l.warn(ctx, round.Plan)
	round.Took, round.TimedOut = l.Clock.Since(began), ctx.Err() != nil
	return round
}
