package fleet

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"sync"
	"time"

	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/cloud"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/instances"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/tags"
)

const (
	// maxBatchSize bounds the launches that one lost answer puts in doubt.
	maxBatchSize = 100
	batchWindow  = 100 * time.Millisecond
	// maxBatchWindow gathers throttled launches, whose retries come one by one.
	maxBatchWindow = 8 * time.Second
	// searchInterval lets one member's search serve the whole batch.
	searchInterval = time.Second
	// listedFor is safely less than the hour for which EC2 lists an ended instance.
	listedFor = 45 * time.Minute
)

// batch is one request for the instances of several claims. Sorted by ID, its
// instances belong to its slots in order, so the members need not agree on anything.
type batch struct {
	token string
	size  int

	// mu guards the rest, and is held during a request.
	mu sync.Mutex
	// request is nil in any process but the one that formed the batch. Another cannot
	// know that every slot was recorded, so it never sends the request.
	request            *fleetRequest
	doubtedAt, triedAt time.Time
	// cause says why the outcome is unknown.
	cause string

	// shortfall is nil until the outcome is known. It is then the answer for each slot
	// without an instance.
	shortfall *cloud.LaunchError
	instances []*instances.Instance
}

// slot is a claim's place in a batch.
type slot struct {
	batch *batch
	index int
}

func (s slot) token() string { return fmt.Sprintf("%s/%d/%d", s.batch.token, s.index, s.batch.size) }

var slotPattern = regexp.MustCompile(`^([0-9A-Z]+)/([0-9]{1,4})/([0-9]{1,4})$`)

// slotOf returns the slot that a token names, or nil for a token of a claim's own.
func (l *Launcher) slotOf(token string) *slot {
	parts := slotPattern.FindStringSubmatch(token)
	if parts == nil {
		return nil
	}
	// The pattern admits only numbers.
	index, size := lo.Must(strconv.Atoi(parts[2])), lo.Must(strconv.Atoi(parts[3]))
	foreign := &batch{token: parts[1], size: size, doubtedAt: l.Clock.Now(), cause: "another process made it"}
	return &slot{retain(l, parts[1], foreign), index}
}

// pendingLaunch is a launch that waits for others like it.
type pendingLaunch struct {
	request *fleetRequest
	record  func(token string) error
}

// share waits for identical launches, and sends one request for them all. It returns
// no slot if there were none.
func (l *Launcher) share(ctx context.Context, request cloud.LaunchRequest, fr *fleetRequest) (*slot, error) {
	key, err := json.Marshal(fr.forBatch("", 1).input()) //nolint:gosec // The client token is empty here, and no secret.
	if err != nil {
		return nil, err
	}
	b, index, err := l.batches.Do(ctx, string(key), pendingLaunch{fr, func(token string) error { return request.Record(ctx, token) }})
	if b == nil {
		return nil, err
	}
	return &slot{b, index}, nil
}

func (fr *fleetRequest) forBatch(token string, size int) *fleetRequest {
	shared := *fr
	shared.token, shared.size, shared.identity = token, size, tags.Set{tags.Launch: token}
	return &shared
}

// formBatch sends the request only once every member has recorded its slot, so no
// instance is started that a later process could not give to its claim. A lone
// launch gets no batch.
func (l *Launcher) formBatch(ctx context.Context, launches []pendingLaunch) *batch {
	if len(launches) == 1 {
		return nil
	}
	b := &batch{token: rand.Text(), size: len(launches)}
	b.mu.Lock()
	defer b.mu.Unlock()
	retain(l, b.token, b)

	failures := make([]error, len(launches))
	var recording sync.WaitGroup
	for i, launch := range launches {
		recording.Go(func() { failures[i] = launch.record(slot{b, i}.token()) })
	}
	recording.Wait()
	if err := cmp.Or(failures...); err != nil {
		b.shortfall = &cloud.LaunchError{Failure: cloud.Transient, Code: "LaunchNotRecorded",
			Message: fmt.Sprintf("A launch shared with other NodeClaims could not be recorded, and will be tried again: %v", err)}
		return b
	}
	b.request = launches[0].request.forBatch(b.token, b.size)
	l.sendBatch(ctx, b)
	return b
}

func (l *Launcher) sendBatch(ctx context.Context, b *batch) {
	switch sent := l.post(ctx, b.request); {
	case sent.unknown != nil:
		b.doubtedAt, b.cause = l.Clock.Now(), sent.unknown.Error()
	case sent.answered || b.doubtedAt.IsZero():
		b.finish(sent.instances, sent.failure)
	default:
		b.cause = sent.failure.Message // A refusal says nothing of the earlier request.
	}
	b.triedAt = l.Clock.Now()
}

func (b *batch) finish(launched []*instances.Instance, shortfall *cloud.LaunchError) {
	b.request, b.instances = nil, launched
	b.shortfall = cmp.Or(shortfall, &cloud.LaunchError{Failure: cloud.Transient, Code: "NotLaunched",
		Message: "A launch shared with other NodeClaims left no instance for this one, and will be tried again."})
}

// searchBatch tries to learn the outcome of a batch that is in doubt.
func (l *Launcher) searchBatch(ctx context.Context, b *batch) {
	settled := l.Clock.Since(b.doubtedAt) >= SettleTime
	found, err := l.Instances.OfLaunch(ctx, b.token)
	switch b.triedAt = l.Clock.Now(); {
	case err != nil:
		b.cause = err.Error()
	case len(found) >= b.size:
		b.finish(found, nil)
	case settled && len(found) > 0 && l.Clock.Since(found[0].LaunchedAt) >= listedFor:
		// One may have ended and left the listing, which would shift the rest to wrong slots.
		b.finish(nil, nil)
	case settled:
		b.finish(found, nil)
	case b.request != nil:
		l.sendBatch(ctx, b)
	}
}

// takeSlot sets s.instance, or returns an error.
func (l *Launcher) takeSlot(ctx context.Context, claimName string, s *claimState) error {
	b, index := s.slot.batch, s.slot.index
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.shortfall == nil && l.Clock.Since(b.triedAt) >= searchInterval {
		l.searchBatch(ctx, b)
	}
	if b.shortfall == nil {
		return errors.New("a launch shared with other claims may have started instances that EC2 does not list yet: " + b.cause)
	}
	s.slot = nil
	if index >= len(b.instances) || cmp.Or(b.instances[index].ClaimName, claimName) != claimName {
		return b.shortfall
	}
	s.instance = new(*b.instances[index])
	s.instance.ClaimName = claimName
	return nil
}
