// Package batch joins concurrent calls into one request.
package batch

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/stowage-sh/stowage/pkg/internal/telemetry/metrics"
)

// Result is the answer to one input.
type Result[Out any] struct {
	Value Out
	Err   error
}

// Batcher gathers inputs by key. It is safe for concurrent use, and must not be
// copied after its first use.
type Batcher[In, Out any] struct {
	// Name is the batcher's in metrics.
	Name string
	// Run returns a result for each input, in their order. Its context ends when
	// those of all the callers have.
	Run func(context.Context, []In) []Result[Out]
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
	open map[string]*gathering[In, Out]
	// stretch is added to the Window.
	stretch time.Duration
}

type gathering[In, Out any] struct {
	// calls and started are guarded by the Batcher's lock.
	calls   []*call[In, Out]
	started bool
	done    chan struct{}
	opened  time.Time
}

type call[In, Out any] struct {
	ctx    context.Context
	input  In
	result Result[Out]
}

// Do returns the result for input. If ctx ends before the batch runs, the input is
// withdrawn. Otherwise Do waits for Run, which so never outlives it.
func (b *Batcher[In, Out]) Do(ctx context.Context, key string, input In) (Out, error) {
	own := &call[In, Out]{ctx: ctx, input: input}
	g := b.join(key, own)
	select {
	case <-g.done:
	case <-ctx.Done():
		if b.withdraw(g, own) {
			return own.result.Value, ctx.Err()
		}
		<-g.done
	}
	return own.result.Value, own.result.Err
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

func (b *Batcher[In, Out]) join(key string, c *call[In, Out]) *gathering[In, Out] {
	b.mu.Lock()
	defer b.mu.Unlock()
	g := b.open[key]
	if g == nil || len(g.calls) >= b.Size {
		g = &gathering[In, Out]{done: make(chan struct{}), opened: time.Now()}
		if b.open == nil {
			b.open = map[string]*gathering[In, Out]{}
		}
		b.open[key] = g
		time.AfterFunc(max(b.Window+b.stretch, b.Pace.Reserve().Delay()), func() { b.run(key, g) })
	}
	g.calls = append(g.calls, c)
	return g
}

func (b *Batcher[In, Out]) withdraw(g *gathering[In, Out], c *call[In, Out]) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !g.started {
		g.calls = slices.DeleteFunc(g.calls, func(other *call[In, Out]) bool { return other == c })
	}
	return !g.started
}

func (b *Batcher[In, Out]) run(key string, g *gathering[In, Out]) {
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
	for i, result := range b.Run(ctx, inputs) {
		g.calls[i].result = result
	}
}
