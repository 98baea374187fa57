// Package disruption plans rounds of consolidation, drift, expiry and rebalancing, and
// drives the executor through their moves. designs/moves.md has the reasons.
package disruption

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/samber/lo"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/stowage-sh/stowage/pkg/internal/controllers"
	"github.com/stowage-sh/stowage/pkg/internal/descheduler"
	"github.com/stowage-sh/stowage/pkg/internal/executor"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/metrics"
	"github.com/stowage-sh/stowage/pkg/plan"
)

const (
	// Name is the controller's name in logs and metrics.
	Name = "disruption"
	// tick is how often the controller asks itself whether anything is due.
	tick = 100 * time.Millisecond
	// flightInterval is the longest time between two passes over the moves in flight.
	flightInterval = time.Second
	// stepTimeout bounds reading and writing, and planTimeout planning. Provisioning
	// waits for both.
	stepTimeout = 30 * time.Second
	planTimeout = 20 * time.Second
	// ownerTimeout bounds the question whether a round's instances are the cluster's.
	ownerTimeout = 3 * time.Second
	// maxDeferral keeps an endless stream of new pods from putting off drift and expiry.
	maxDeferral = 5 * time.Minute
)

// Controller runs on the leader.
type Controller struct {
	controllers.Env
	Informers cache.Informers
	Executor  *executor.Executor
	// Provisioned reports whether provisioning has planned for every pod that waits.
	Provisioned func() bool
	// Shifted reports whether the cluster is shifted away from a zone.
	Shifted     func(ctx context.Context, zone string) bool
	Rebalancing Rebalancing
	// Paused keeps every node, and DisruptAdopted gives up those that Karpenter launched.
	Paused, DisruptAdopted bool

	pace     pacer
	reporter reporter
	// flying is true while there may be a move in flight, and landing while a wave is.
	flying, landing    bool
	advanced, deferred time.Time
}

// Start works until ctx ends.
func (c *Controller) Start(ctx context.Context) error {
	ctx = log.IntoContext(ctx, log.FromContext(ctx).WithValues("controller", Name))
	if err := watch(ctx, c.Informers, c.State, &c.pace); err != nil && ctx.Err() == nil {
		return err
	}
	c.reporter.Env, c.Rebalancing.Executor, c.flying = c.Env, c.Executor, true
	metrics.DisruptionPaused.WithLabelValues().Set(lo.Ternary(c.Paused, 1.0, 0))
	metrics.LoopSuccess.WithLabelValues(metrics.LoopDisruption).SetToCurrentTime()
	for wait := tick; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-c.Rebalancing.Source.Changed():
			c.pace.urgent.Store(true)
		case <-time.After(wait):
		}
		wait = tick
		if err := c.step(ctx); err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "disrupting")
			wait = flightInterval
		}
	}
}

// step does what is due. It reads nothing if nothing is.
func (c *Controller) step(ctx context.Context) error {
	if !c.State.Synced() {
		return nil
	}
	planning, hurrying := c.pace.due(time.Now()), c.pace.hurries(time.Now()) && c.Rebalancing.active()
	advancing := c.landing || c.flying && (c.pace.stirred.Load() || time.Since(c.advanced) >= flightInterval)
	if !planning && !hurrying && !advancing && !c.Rebalancing.Steering() {
		return nil
	}
	c.Executor.Lock()
	defer c.Executor.Unlock()
	limited, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	arrived, err := c.Rebalancing.Steer(limited)
	if arrived {
		c.pace.urgent.Store(true)
	}
	var landingErr error
	if c.landing, landingErr = c.Executor.Landing(limited); c.landing || landingErr != nil {
		return errors.Join(err, landingErr)
	}
	// Rebalancing does not wait for provisioning: its plan leaves room for the pending pods.
	if planning = planning && c.mayPlan(); planning || hurrying {
		roundErr := c.round(ctx, planning)
		if errors.Is(roundErr, errYielded) {
			// Provisioning gets the lock at once, unless a move has to go on.
			roundErr, planning = nil, false
		}
		if err = errors.Join(err, roundErr); err == nil && planning {
			metrics.LoopSuccess.WithLabelValues(metrics.LoopDisruption).SetToCurrentTime()
		}
		if c.landing = c.Executor.InWave(); c.landing {
			c.flying = true
			return err
		}
	}
	if planning || advancing {
		err = errors.Join(err, c.advance(ctx))
	}
	return err
}

func (c *Controller) mayPlan() bool {
	if c.deferred.IsZero() {
		c.deferred = time.Now()
	}
	if !c.Provisioned() && time.Since(c.deferred) < maxDeferral {
		return false
	}
	c.deferred = time.Time{}
	return true
}

func (c *Controller) advance(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	c.pace.stirred.Store(false)
	cluster, err := c.State.Snapshot(ctx, c.Cloud)
	if err != nil {
		return err
	}
	c.Executor.Halt(cluster, c.pauses(cluster))
	c.flying, err = c.Executor.Advance(ctx, cluster)
	c.advanced, c.landing = time.Now(), c.Executor.InWave()
	return err
}

// round plans, and begins what it has planned. Unless it is full, it only rebalances.
// It returns errYielded if it has given way to a pod.
func (c *Controller) round(ctx context.Context, full bool) error {
	yielded, ended := false, c.pace.begin(time.Now(), full)
	defer func() { ended(yielded) }()
	yielding := ctx
	if full {
		var end func()
		yielding, end = c.pace.yield.begin(ctx, time.Now(), c.pace.patience())
		defer end()
	}
	reading, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	cluster, err := c.State.Snapshot(reading, c.Cloud)
	if err != nil {
		return err
	}
	kept := c.keep(reading, cluster)

	planning, cancel := context.WithTimeout(yielding, planTimeout)
	defer cancel()
	start := time.Now()
	interval := c.Rebalancing.began
	decided, rules := c.Rebalancing.plan(planning, cluster, kept, full)
	if !full {
		return c.rebalance(ctx, cluster, decided, rules)
	}
	if yielded = errors.Is(context.Cause(yielding), errYielded); yielded {
		// Only rebalancing cannot wait for the next round.
		c.Rebalancing.began = interval
		c.pace.changed.Store(true)
		c.pace.urgent.Store(true)
		return errYielded
	}
	c.pace.judge(decided)
	metrics.DisruptionSeconds.WithLabelValues("", "").Observe(time.Since(start).Seconds())
	if planning.Err() != nil {
		metrics.ConsolidationTimeouts.WithLabelValues("multi").Inc()
	}
	log.FromContext(ctx).V(1).Info("planned", "moves", len(decided.Moves), "blocked", len(decided.Blocked), "duration", time.Since(start).Round(time.Millisecond).String())

	asking, cancel := context.WithTimeout(ctx, ownerTimeout)
	defer cancel()
	decided.Moves = slices.DeleteFunc(decided.Moves, func(move plan.Move) bool {
		return !move.Forced && slices.ContainsFunc(move.Nodes, func(node string) bool { return c.foreign(asking, node) })
	})
	for _, blocked := range decided.Blocked {
		// Time alone ends these holds.
		if blocked.Cause == plan.HoldConsolidateAfter || blocked.Cause == holdBackOff {
			c.pace.changed.Store(true)
		}
	}
	c.reporter.report(cluster, decided)
	// A move may be dropped as it begins, which raises no event.
	if len(decided.Moves) > 0 {
		c.pace.changed.Store(true)
	}

	writing, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	return errors.Join(c.Executor.Begin(writing, cluster, decided), c.rebalance(ctx, cluster, decided, rules))
}

func (c *Controller) rebalance(ctx context.Context, cluster *model.Cluster, decided *plan.Plan, rules *descheduler.Policy) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	acted, err := c.Rebalancing.Rebalance(ctx, cluster, decided, rules)
	if acted {
		c.pace.urgent.Store(true)
	}
	if c.Rebalancing.Holding() {
		c.pace.changed.Store(true)
	}
	return err
}

// foreign reports whether a node's instance lacks the cluster's tags. It could
// never be terminated, so emptying it would gain nothing.
func (c *Controller) foreign(ctx context.Context, name string) bool {
	node := c.State.Nodes.Get(name)
	if node == nil {
		return false
	}
	if _, err := c.Cloud.Get(ctx, node.Spec.ProviderID); !c.ReportNotOwned(node, err) {
		return false
	}
	c.Executor.Rests.Add(name, "its instance lacks the cluster's tags", c.Clock.Now())
	return true
}
