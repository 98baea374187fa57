package election

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

const (
	// Handover is how long another namespace's Lease must have been free. That leaves
	// its own standby the time to take it, after a restart or a crash of its leader.
	Handover = 15 * time.Second
	// A leader's search must leave it the time to renew.
	leaderTimeout, standbyTimeout = 2 * time.Second, 5 * time.Second
)

// Lock is a lock on a Lease that cannot be taken or renewed while a Lease of the same name
// is held in another namespace. It is for one elector of client-go, which makes one call at a time.
//
// A candidate takes its own Lease first and looks for others afterwards, so of two that start
// together at least one sees the other. One that does gives its Lease back, so that no standby
// holds up another, and the elector's jitter parts their next attempts. A leader gives way too,
// because Karpenter never would.
type Lock struct {
	// Interface is the lock on the controller's own Lease.
	resourcelock.Interface
	// Reader must not be a cache.
	Reader client.Reader
	Clock  clock.PassiveClock

	leading bool
	// other is the last holder that was found in another namespace, and seen is when.
	other string
	seen  time.Time
}

// Get shows a standby its Lease as held for as long as it must wait for another namespace.
func (l *Lock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	if l.leading {
		return l.Interface.Get(ctx)
	}
	if _, err := l.search(ctx); err != nil {
		return nil, nil, err
	}
	if l.other != "" && l.Clock.Since(l.seen) < Handover {
		// The elector takes a record that has changed for one that was renewed.
		held := &resourcelock.LeaderElectionRecord{HolderIdentity: l.other, LeaseDurationSeconds: int(Handover.Seconds())}
		return held, []byte(l.Clock.Now().String()), nil
	}
	if l.other != "" {
		log.FromContext(ctx).Info("no controller leads in another namespace any more", "Lease", l.other)
		l.other = ""
	}
	return l.Interface.Get(ctx)
}

// Create takes a Lease that does not exist yet.
func (l *Lock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, record, l.Interface.Create)
}

// Update takes, renews or releases the Lease.
func (l *Lock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, record, l.Interface.Update)
}

func (l *Lock) write(ctx context.Context, record resourcelock.LeaderElectionRecord, send func(context.Context, resourcelock.LeaderElectionRecord) error) error {
	if record.HolderIdentity == "" {
		return send(ctx, record)
	}
	if l.leading {
		// A failed search is no reason to leave the cluster without a leader: other candidates see this Lease.
		if found, err := l.search(ctx); err != nil {
			log.FromContext(ctx).Error(err, "renewing the Lease without knowing of other namespaces")
		} else if found {
			return l.refusal()
		}
		return send(ctx, record)
	}
	if err := send(ctx, record); err != nil {
		return err
	}
	found, err := l.search(ctx)
	if found {
		err = l.refusal()
	}
	if err != nil {
		record.HolderIdentity = ""
		return errors.Join(err, l.Interface.Update(ctx, record))
	}
	l.leading = true
	return nil
}

// search reports whether a Lease is held in another namespace, and logs each new holder.
func (l *Lock) search(ctx context.Context) (found bool, _ error) {
	timeout := standbyTimeout
	if l.leading {
		timeout = leaderTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	namespace, name, _ := strings.Cut(l.Describe(), "/")
	other, err := Holder(ctx, l.Reader, name, l.Clock.Now(), namespace)
	if other == "" {
		return false, err
	}
	if other != l.other {
		log.FromContext(ctx).Info("standing by, because Karpenter or another Stowage leads in another namespace; stop that one to let this one act", "Lease", other)
	}
	l.other, l.seen = other, l.Clock.Now()
	return true, nil
}

func (l *Lock) refusal() error {
	return fmt.Errorf("the Lease %s is held in another namespace", l.other)
}
