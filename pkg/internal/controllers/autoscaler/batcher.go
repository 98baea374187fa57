package autoscaler

import (
	"math"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// retryInterval is the longest time between two plans while pods wait. It covers
	// what raises no event, such as capacity that has come back.
	retryInterval = 15 * time.Second
	// failureMemory is how long after a failed launch another counts as in a row.
	failureMemory = time.Minute
)

// batcher decides when to plan for pending pods. A pod opens a batch and keeps it open.
// Any other change only opens it, so that a busy cluster does not stretch every batch to
// its limit.
type batcher struct {
	idle, longest time.Duration
	// took is how long the last plan did.
	took time.Duration

	// batch is zero while none is open. One opens by itself at retryAt.
	batch   batch
	retryAt time.Time

	// failures gives the waits after the second and further failed launches in a row.
	failures wait.Backoff
	failedAt time.Time
}

type batch struct {
	// quiet is when it closes if no pod comes, and latest when it does in any case.
	quiet, latest time.Time
	newPods       bool
	// held is set while it only waits because launches keep failing.
	held bool
	// plannedAhead is set once it has had its one plan before closing.
	plannedAhead bool
}

func (b *batcher) open() bool { return !b.batch.latest.IsZero() }

func (b *batcher) note(changes Change, now time.Time) {
	open, quiet := &b.batch, now.Add(b.idle)
	opens := changes.has(PodWaits|NodeDeleted|RoomChanged) || !now.Before(b.retryAt)
	if opens && !b.open() || open.held && changes.has(PodWaits) {
		*open = batch{quiet: quiet, latest: now.Add(b.longest)}
	}
	if changes.has(PodWaits) {
		open.quiet, open.newPods = quiet, true
	}
	if changes.has(NodeDeleted) && !open.held {
		open.quiet, open.latest = quiet, lo.Earliest(open.latest, quiet)
	}
	if changes.has(Launched) {
		b.failedAt = time.Time{}
	}
	if changes.has(LaunchFailed) && !open.held {
		// New pods do not wait for the failures of others.
		wait := lo.Ternary(open.newPods, 0, b.countFailure(now))
		*open = batch{quiet: now.Add(wait), latest: now.Add(wait), held: wait > 0}
	}
}

// countFailure returns how long to wait before planning again.
func (b *batcher) countFailure(now time.Time) time.Duration {
	first := now.Sub(b.failedAt) > failureMemory
	if b.failedAt = now; first {
		b.failures = wait.Backoff{Duration: time.Second, Factor: 2, Cap: retryInterval, Steps: math.MaxInt}
		return 0
	}
	return b.failures.Step()
}

func (b *batcher) closes() time.Time { return lo.Earliest(b.batch.quiet, b.batch.latest) }

// planAt returns when to plan. On a large cluster that is ahead of the close, while the
// batch waits for further pods. The lead allows for a plan that takes twice as long as
// the last, and its bound is how stale a plan may grow while it waits.
func (b *batcher) planAt() time.Time {
	switch {
	case !b.open():
		return b.retryAt
	case b.batch.newPods && !b.batch.plannedAhead && b.batch.quiet.Before(b.batch.latest):
		return b.closes().Add(-min(2*b.took, min(b.idle, time.Second)*7/8))
	}
	return b.closes()
}

func (b *batcher) close(now time.Time) { b.batch, b.retryAt = batch{}, now.Add(retryInterval) }
