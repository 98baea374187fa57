// Package batcher joins concurrent calls into one request.
package batcher

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/stowage-sh/stowage/pkg/internal/telemetry/metrics"
)

// Batcher gathers inputs by key. It is safe for concurrent use, and must not be
// copied after its first use.
type Batcher[In, Out any] struct {
	// Name is the batcher's in metrics.
	Name string
	// Run answers a whole batch. Its context ends when those of all the callers have.
	Run func(context.Context, []In) (Out, error)
	// Size is the most inputs in a batch.
	Size int
	// Window is the least time for which a batch stays open.
	Window time.Duration
	// MaxWindow is how far Throttled can stretch that.
	MaxWindow time.Duration
	// Pace limits how often batches run. A batch stays open while it waits, so more
	// load makes larger batches and not more of them.
	Pace *rate.Limiter

	mu   sync.Mutex
	open map[string]*batch[In, Out]
	// stretch is added to the Window.
	stretch time.Duration
}

type batch[In, Out any] struct {
	// calls and started are guarded by the Batcher's lock.
	calls   []*call[In]
	started bool
	done    chan struct{}
	opened  time.Time
	// out and err are set before done is closed.
	out Out
	err error
}

type call[In any] struct {
	ctx   context.Context
	input In
}

// Do returns the answer for the batch that input joins, and the input's index in it.
// If ctx ends before the batch runs, the input is withdrawn. Otherwise Do waits for
// Run, which so never outlives it.
func (b *Batcher[In, Out]) Do(ctx context.Context, key string, input In) (out Out, index int, err error) {
	own := &call[In]{ctx, input}
	g := b.join(key, own)
	select {
	case <-g.done:
	case <-ctx.Done():
		if b.withdraw(g, own) {
			return out, 0, ctx.Err()
		}
		<-g.done
	}
	return g.out, slices.Index(g.calls, own), g.err
}

// Throttled tells whether a request met the server's rate limit, which others may be
// using up. If so, later batches stay open twice as long. If not, the window shrinks back.
func (b *Batcher[In, Out]) Throttled(throttled bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if throttled {
		b.stretch = max(0, min(2*(b.Window+b.stretch), b.MaxWindow)-b.Window)
	} else {
		b.stretch = b.stretch * 3 / 4
	}
}

func (b *Batcher[In, Out]) join(key string, c *call[In]) *batch[In, Out] {
	b.mu.Lock()
	defer b.mu.Unlock()
	g := b.open[key]
	if g == nil || len(g.calls) >= b.Size {
		g = &batch[In, Out]{done: make(chan struct{}), opened: time.Now()}
		if b.open == nil {
			b.open = map[string]*batch[In, Out]{}
		}
		b.open[key] = g
		time.AfterFunc(max(b.Window+b.stretch, b.Pace.Reserve().Delay()), func() { b.run(key, g) })
	}
	g.calls = append(g.calls, c)
	return g
}

func (b *Batcher[In, Out]) withdraw(g *batch[In, Out], c *call[In]) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !g.started {
		g.calls = slices.DeleteFunc(g.calls, func(other *call[In]) bool { return other == c })
	}
	return !g.started
}

func (b *Batcher[In, Out]) run(key string, g *batch[In, Out]) {
	defer close(g.done)
	b.mu.Lock()
	g.started = true
	if b.open[key] == g {
		delete(b.open, key)
	}
	b.mu.Unlock()
	if len(g.calls) == 0 {
		return
	}
	metrics.BatchSize.WithLabelValues(b.Name).Observe(float64(len(g.calls)))
	metrics.BatchSeconds.WithLabelValues(b.Name).Observe(time.Since(g.opened).Seconds())

	ctx, cancel := context.WithCancel(context.WithoutCancel(g.calls[0].ctx))
	defer cancel()
	var gone atomic.Int64
	inputs := make([]In, len(g.calls))
	for i, c := range g.calls {
		inputs[i] = c.input
		stop := context.AfterFunc(c.ctx, func() {
			if gone.Add(1) == int64(len(g.calls)) {
				cancel()
			}
		})
		defer stop()
	}
	g.out, g.err = b.Run(ctx, inputs)
}
