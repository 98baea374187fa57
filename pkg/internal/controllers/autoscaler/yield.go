package autoscaler

import (
	"context"
	"errors"
	"sync"
	"time"
)

var errYielded = errors.New("a pod is waiting for a node")

// yielder cuts the planning of a round short when a pod needs a node, since
// provisioning cannot plan until the round is over. It is safe for concurrent use.
type yielder struct {
	mu     sync.Mutex
	cancel context.CancelCauseFunc
	// since is when the first of the present row of rounds gave way.
	since time.Time
}

// begin returns the context to plan under. Its cause is errYielded if a pod waits,
// unless rounds have given way for all of patience.
func (y *yielder) begin(ctx context.Context, now time.Time, patience time.Duration) (_ context.Context, end func()) {
	y.mu.Lock()
	defer y.mu.Unlock()
	ctx, cancel := context.WithCancelCause(ctx)
	if y.since.IsZero() || now.Sub(y.since) < patience {
		y.cancel = cancel
	}
	return ctx, func() {
		y.mu.Lock()
		defer y.mu.Unlock()
		cancel(nil)
		y.cancel = nil
		if !errors.Is(context.Cause(ctx), errYielded) {
			y.since = time.Time{}
		} else if y.since.IsZero() {
			y.since = now
		}
	}
}

func (y *yielder) podWaits() {
	y.mu.Lock()
	defer y.mu.Unlock()
	if y.cancel != nil {
		y.cancel(errYielded)
	}
}
