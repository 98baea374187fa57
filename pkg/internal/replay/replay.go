// Package replay plays a timeline through the controller's own loop, executor and reconcilers,
// on a virtual clock and against a simulated cluster and cloud. designs/replay.md has the reasons.
package replay

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/go-logr/logr"
	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/stowage-sh/stowage/pkg/internal/cloud"
	"github.com/stowage-sh/stowage/pkg/internal/cluster"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/cache"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/manifests"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/source"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/write"
	"github.com/stowage-sh/stowage/pkg/internal/controllers"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/autoscaler"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/nodeclaim/interruption"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/options"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/wiring"
	"github.com/stowage-sh/stowage/pkg/internal/descheduler"
	"github.com/stowage-sh/stowage/pkg/internal/planner/provision"
	"github.com/stowage-sh/stowage/pkg/internal/replay/memory"
	"github.com/stowage-sh/stowage/pkg/internal/replay/world"
)

// usualStart is when a timeline starts that says nothing of it: a Monday, for budgets' schedules.
var usualStart = time.Date(2026, time.January, 5, 0, 0, 0, 0, time.UTC)

// samples is how many times a replay's cost is set against a fresh plan.
const samples = 48

// Options say how to replay.
type Options struct {
	World    world.Options
	Settings options.Options
	// Progress is told how much of the timeline has been played, and Events of all that happens.
	Progress func(played time.Duration)
	Events   func(world.Event)
}

// run is one replay.
type run struct {
	Options
	timeline *source.Timeline
	start    time.Time
	timers   *memory.Timers
	world    *world.World
	loop     *autoscaler.Loop
	policy   *descheduler.Policy
	tally    *tally
}

// Run replays a timeline, which it leaves unchanged. Equal inputs give equal reports, as long
// as nothing else in the process draws names at random meanwhile.
func Run(ctx context.Context, timeline *source.Timeline, given Options) (*Report, error) {
	ctx = write.InTurn(log.IntoContext(ctx, logr.Discard()))
	rand.Seed(int64(given.World.Seed))
	start := cmp.Or(timeline.StartedAt, usualStart)
	r := &run{Options: given, timeline: timeline, start: start, timers: memory.NewTimers(start), tally: newTally(timeline)}
	if err := r.wire(ctx); err != nil {
		return nil, err
	}
	changes := timeline.Changes
	for i := range samples {
		from, to := timeline.Length*time.Duration(i)/samples, timeline.Length*time.Duration(i+1)/samples
		var err error
		if changes, err = r.play(ctx, changes, (from+to)/2); err != nil {
			return nil, err
		}
		wanted, err := r.world.Wanted(ctx)
		if err != nil {
			return nil, err
		}
		fresh := provision.Plan(ctx, wanted, r.Settings.Disruption().Options)
		if changes, err = r.play(ctx, changes, to); err != nil {
			return nil, err
		}
		r.tally.sample(from, to, fresh, len(wanted.Pods))
	}
	return r.tally.report(), nil
}

// wire puts the controllers into the world.
func (r *run) wire(ctx context.Context) error {
	store := memory.NewStore(r.timers)
	api := &memory.Client{Store: store}
	state, err := cache.New(ctx, store, api, r.timeline.Provider, r.timers, r.Settings.FeatureGates.Gates)
	if err != nil {
		return err
	}
	api.PodsOn = state.PodsOn
	if r.world, err = world.New(ctx, r.timeline, store, r.timers, state, r.World, func(event world.Event) {
		event.At = r.timers.Since(r.start).Round(time.Millisecond).Seconds()
		r.tally.note(event)
		r.Events(event)
	}); err != nil {
		return err
	}
	parts := &wiring.Parts{
		Informers: store, Settings: &r.Settings,
		Policy: func() (*descheduler.Policy, descheduler.Usage) { return r.policy, descheduler.Usage{} },
		Env: controllers.Env{
			Access:  cluster.Access{Client: write.NewClient(api, r.timers), Live: api, State: state, Evict: r.world.Evict, Clock: r.timers},
			Runtime: memory.Runtime{Context: ctx, Timers: r.timers, Store: store, Failed: r.tally.failed}, Cloud: r.world.Cloud,
		},
	}
	listener := &interruption.Listener{Env: parts.Env, Avoid: r.world.Avoid}
	r.world.Warn = func(notice cloud.Notice) { r.tally.failed("interruption", listener.React(ctx, notice)) }
	r.loop, err = parts.Register(ctx)
	r.stepIn(ctx, 0)
	return err
}

// stepIn has the loop step after a wait, once all else of that instant is done.
func (r *run) stepIn(ctx context.Context, wait time.Duration) {
	r.timers.In(wait, "step", func() {
		next, err := r.loop.Step(ctx, r.timers.Now())
		r.tally.failed(autoscaler.Name, err)
		r.stepIn(ctx, max(next.Sub(r.timers.Now()), time.Millisecond))
	})
}

// play runs until a time, and returns the changes that come later.
func (r *run) play(ctx context.Context, changes []manifests.Change, until time.Duration) ([]manifests.Change, error) {
	for ; len(changes) > 0 && changes[0].At <= until; changes = changes[1:] {
		// The changes of one instant come together, before anything reacts.
		if at := r.start.Add(changes[0].At); at.After(r.timers.Now()) {
			r.runUntil(ctx, at)
		}
		switch change := changes[0]; {
		case change.Observed != nil:
			r.tally.observe(change.At, change.Observed, r.world.Price)
		case change.Policy != nil:
			r.policy = lo.Ternary(change.Deleted, nil, change.Policy)
			r.loop.Notify(autoscaler.Unbalanced)
		case change.Deleted:
			r.world.Delete(change.Object)
		default:
			if err := r.world.Apply(change.Object); err != nil {
				return nil, fmt.Errorf("at %v seconds: %w", change.At.Seconds(), err)
			}
		}
	}
	r.runUntil(ctx, r.start.Add(until))
	return changes, ctx.Err()
}

func (r *run) runUntil(ctx context.Context, end time.Time) {
	for more := true; more && ctx.Err() == nil; more = r.timers.Next(end) {
		if r.loop.Notified() {
			r.stepIn(ctx, 0)
		}
	}
	r.Progress(r.timers.Since(r.start))
}
