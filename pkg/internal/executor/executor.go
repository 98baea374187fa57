// Package executor carries out plans. It writes each decision to a NodeClaim, so that
// the controllers, under this leader or the next, see it through. It never sleeps: what
// must wait is in Status, and is done by a later call. designs/moves.md has the reasons.
package executor

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/utils/clock"

	"github.com/stowage-sh/stowage/pkg/internal/cluster"
	"github.com/stowage-sh/stowage/pkg/internal/descheduler"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/budget"
	"github.com/stowage-sh/stowage/pkg/internal/planner/disrupt"
	"github.com/stowage-sh/stowage/pkg/internal/planner/rebalance"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// Env is what all parts of the executor work with.
type Env struct {
	cluster.Access
	Evictor *Evictor
	// Nominate lets a move open and close its replacements.
	Nominate bool
	// Foreign reports whether a node's instance lacks the cluster's tags.
	Foreign func(context.Context, *corev1.Node) bool
}

// Round is a plan, with what it was made from.
type Round struct {
	Cluster *model.Cluster
	Plan    *plan.Plan
	// Took is the time spent planning. TimedOut is set if that was cut short.
	Took     time.Duration
	TimedOut bool

	// The remaining fields are for disruption.

	// Full is unset if the plan holds nothing but rebalancing.
	Full bool
	// Searched is set if it also says which nodes are to empty, and why each other stays.
	Searched bool
	// Policy is nil if none is in force.
	Policy *descheduler.Policy
	// DryRun holds the evictions that are only to be reported.
	DryRun []plan.Eviction
	// Timings holds how long each rule of the policy took. It is nil without a policy.
	Timings map[*descheduler.Rule]time.Duration
}

// Status says what the executor is waiting for.
type Status struct {
	// EvictAt is when Await sends the evictions of a wave, or zero if it has none to send.
	EvictAt time.Time
	// InWave is set until the successors of a wave have bound. So long, a snapshot
	// shows room that is about to be taken, and neither Disrupt nor Advance may be called.
	InWave bool
	// Steering is set while nodes are closed for a successor, and Await has to open them.
	Steering bool
	// Moving is set while there may be an active move, for Advance to see through.
	Moving bool
}

// FollowUp says which plans are due because of what the executor has done.
type FollowUp struct{ Disruption, Rebalancing bool }

// Executor changes the cluster as plans say. It is for one goroutine.
type Executor struct {
	*launcher
	moves      *mover
	rebalancer *rebalancer
	waves      *waves
	blocked    blockedReporter
}

// New returns an executor that checks its moves with a planner's settings.
func New(env Env, planner disrupt.Options) *Executor {
	waves := &waves{Env: &env, closed: map[string]bool{}}
	return &Executor{
		launcher: &launcher{&env}, moves: newMover(waves, planner), rebalancer: newRebalancer(waves), waves: waves, blocked: blockedReporter{Env: &env},
	}
}

// Status returns what the executor is waiting for now.
func (e *Executor) Status() Status {
	return Status{EvictAt: lo.FromPtr(e.waves.current).evictAt, InWave: e.waves.current != nil, Steering: e.rebalancer.steering(), Moving: e.moves.moving}
}

// Provision carries out a plan for the pending pods. Instead of launching a node for the
// successor of a pod that a consolidation has evicted, it rolls that move back, and
// reports that the plan is out of date.
func (e *Executor) Provision(ctx context.Context, round *Round) (outdated bool, err error) {
	e.report(ctx, round)
	if outdated, err := e.moves.reclaim(ctx, round.Cluster, round.Plan); outdated {
		return true, err
	}
	return false, errors.Join(e.launchAll(ctx, round.Cluster, round.Plan), e.reportBuffers(ctx, round.Cluster, round.Plan))
}

// Disrupt begins a plan's moves, which Advance then sees through, and does what can be
// done at once of its rebalancing.
func (e *Executor) Disrupt(ctx context.Context, round *Round) (FollowUp, error) {
	var beginErr error
	if round.Full {
		e.moves.dropForeign(ctx, round.Plan)
		beginErr = e.moves.beginAll(ctx, round.Cluster, round.Plan)
	}
	if round.Searched {
		e.blocked.report(ctx, round)
		beginErr = errors.Join(beginErr, e.markEmptying(ctx, round))
	}
	e.rebalancer.report(ctx, round)
	acted, err := e.rebalancer.rebalance(ctx, round.Cluster, round.Plan, cmp.Or(round.Policy, &descheduler.Policy{}))
	// A move may be dropped as it begins, which raises no event.
	return FollowUp{Disruption: len(round.Plan.Moves)+len(e.rebalancer.claims) > 0, Rebalancing: acted}, errors.Join(beginErr, err)
}

// Advance takes each active move as far as it can go without waiting, and may start a
// wave. It rolls back those that have a paused source.
func (e *Executor) Advance(ctx context.Context, cluster *model.Cluster, paused disrupt.Kept) error {
	return e.moves.advance(ctx, cluster, paused)
}

// Await sends the evictions of a wave when they are due, and looks for their successors.
func (e *Executor) Await(ctx context.Context) (next FollowUp, err error) {
	waveErr := e.waves.await(ctx)
	// Until its evictions are sent, the nodes that a wave has closed look spare.
	if e.Status().EvictAt.IsZero() {
		next.Rebalancing, err = e.rebalancer.steer(ctx)
	}
	return next, errors.Join(waveErr, err)
}

// NodeBackoffs returns, by node, why its last move failed, while it is left alone for that.
func (e *Executor) NodeBackoffs() map[string]string { return e.moves.nodeBackoffs() }

// Rebalancing returns what limits the next plan of rebalancing. periodic starts a new
// interval of the policy's caps.
func (e *Executor) Rebalancing(periodic bool) rebalance.Live {
	if periodic {
		e.rebalancer.evicted = budget.Tally{}
	}
	return rebalance.Live{Periodic: periodic, Evicted: e.rebalancer.evicted, BackingOff: e.rebalancer.backingOff}
}

// newBackoff returns waits that start at 30 s and double with each failure, up to an hour.
func newBackoff(clk clock.Clock) *flowcontrol.Backoff {
	backoff := flowcontrol.NewBackOff(firstBackoff, longestBackoff)
	backoff.Clock = clk
	return backoff
}

const firstBackoff, longestBackoff = 30 * time.Second, time.Hour
