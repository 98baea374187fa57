// Package autoscaler is the one loop that decides. It plans for pending pods and for
// disruption in turn, so that no two plans count on the same room, and hands each plan
// to an executor. designs/moves.md has the reasons.
package autoscaler

import (
	"context"
	"errors"
	"maps"
	"sync/atomic"
	"time"

	"github.com/samber/lo"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/stowage-sh/stowage/pkg/internal/cluster/cache"
	"github.com/stowage-sh/stowage/pkg/internal/controllers"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/options"
	"github.com/stowage-sh/stowage/pkg/internal/descheduler"
	"github.com/stowage-sh/stowage/pkg/internal/executor"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/disrupt"
	"github.com/stowage-sh/stowage/pkg/internal/planner/rebalance"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/metrics"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// Name is the loop's name in logs.
const Name = "autoscaler"

const (
	// requestTimeout bounds the reading before a plan, and the writing after it.
	requestTimeout = time.Minute
	// warningMemory is how long a warning must be absent from all plans to count as new again.
	warningMemory = 10 * time.Minute
)

// Executor is what becomes of plans: executor.Executor, which has the contracts, carries
// them out, and shadow mode only reports them.
type Executor interface {
	Queued(pods int)
	Idle()
	Provision(ctx context.Context, round *executor.Round) (outdated bool, err error)

	NodeBackoffs() map[string]string
	Rebalancing(periodic bool) rebalance.Live
	Disrupt(ctx context.Context, round *executor.Round) (executor.FollowUp, error)
	Advance(ctx context.Context, cluster *model.Cluster, paused disrupt.Kept) error
	Await(ctx context.Context) (executor.FollowUp, error)
	Status() executor.Status
}

// Env is what a loop works with.
type Env struct {
	State    *cache.State
	Snapshot func(context.Context) (*model.Cluster, error)
	// Executor must read the time from Clock.
	Executor Executor
	Clock    *Clock
	// Policy returns the descheduler policy that is in force, which may be nil.
	Policy func() (*descheduler.Policy, descheduler.Usage)
	// Shifted reports whether the cluster is shifted away from a zone.
	Shifted func(ctx context.Context, zone string) bool
}

// Loop decides what is due. Only Notify may be called while a Step runs.
type Loop struct {
	Env
	settings *options.Options

	// changes holds those that no Step has seen, and wake has a value if there may be any.
	changes atomic.Uint32
	wake    chan struct{}

	provisioning provisioning
	disruption   disruption
	// warned holds when each warning was last in a plan.
	warned map[string]time.Time
}

// New returns a loop whose first steps plan for everything.
func New(env Env, settings *options.Options) *Loop {
	l := &Loop{Env: env, settings: settings, wake: make(chan struct{}, 1), warned: map[string]time.Time{}}
	// Until a plan has been timed, the cluster may be large.
	l.provisioning.batcher = batcher{idle: settings.BatchIdleDuration, longest: settings.BatchMaxDuration, took: settings.BatchIdleDuration}
	l.disruption.rest, l.disruption.searches.gap = settings.Rest(), settings.SearchGap()
	return l
}

// Notify tells the next Step of changes. It never blocks.
func (l *Loop) Notify(changes Change) {
	if changes.has(PodWaits) {
		l.disruption.yield.podWaits()
	}
	l.changes.Or(uint32(changes))
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// Notified reports whether there are changes that no Step has seen.
func (l *Loop) Notified() bool { return l.changes.Load() != 0 }

// Step does what is due at now, and returns when more will be, unless Notify is called
// first. That may be at once. It never sleeps, and reads nothing if nothing is due.
func (l *Loop) Step(ctx context.Context, now time.Time) (next time.Time, err error) {
	l.Clock.set(now)
	changes := Change(l.changes.Swap(0))
	l.provisioning.note(changes, now)
	l.disruption.pending |= changes

	// A plan that has been made but not yet carried out, of either kind, holds up the other.
	if l.Executor.Status().EvictAt.IsZero() {
		err = l.provision(ctx)
	}
	if l.provisioning.ready != nil {
		return l.provisioning.planAt(), err
	}
	if !l.Clock.Now().Before(l.disruptionDue()) {
		err = errors.Join(err, l.disrupt(ctx))
	}
	if evictAt := l.Executor.Status().EvictAt; !evictAt.IsZero() {
		return evictAt, err
	}
	return lo.Earliest(l.provisioning.planAt(), l.disruptionDue()), err
}

// Run steps whenever something is due by the inner clock, until ctx ends.
func (l *Loop) Run(ctx context.Context) error {
	clk := l.Clock.Clock
	ctx = log.IntoContext(ctx, log.FromContext(ctx).WithValues("controller", Name))
	succeeded(metrics.LoopProvisioning, clk.Now())
	succeeded(metrics.LoopDisruption, clk.Now())
	for ctx.Err() == nil {
		next, err := l.Step(ctx, clk.Now())
		controllers.LogError(ctx, err, "failed, and will try again")
		timer := clk.NewTimer(next.Sub(clk.Now()))
		select {
		case <-ctx.Done():
		case <-l.wake:
		case <-timer.C():
		}
		timer.Stop()
	}
	return nil
}

func succeeded(loop string, now time.Time) {
	metrics.LoopSuccess.WithLabelValues(loop).Set(float64(now.Unix()))
}

func (l *Loop) snapshot(ctx context.Context) (*model.Cluster, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	cluster, err := l.Snapshot(ctx)
	if err == nil {
		cluster.Now = l.Clock.Now()
	}
	return cluster, err
}

// warn logs each of a plan's warnings once while it lasts.
func (l *Loop) warn(ctx context.Context, decided *plan.Plan) {
	now := l.Clock.Now()
	maps.DeleteFunc(l.warned, func(_ string, at time.Time) bool { return now.Sub(at) > warningMemory })
	for _, warning := range decided.Warnings {
		if !lo.HasKey(l.warned, warning) {
			log.FromContext(ctx).Info("plan warning", "warning", warning)
		}
		l.warned[warning] = now
	}
}
