package fleet

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/instances"
)

// retention is how long what is known of a claim or a batch outlives its last use.
// Losing it is as safe as a restart.
const retention = 3 * SettleTime

// claimState is what this process knows of a claim's launches. Its lock is held for
// the whole of a launch.
type claimState struct {
	sync.Mutex
	instance *instances.Instance
	// token is that of the latest launch.
	token string
	// doubtedAt is the latest time at which an instance may have been started
	// unseen. It is zero if none can have been.
	doubtedAt time.Time
	// mixed is set if the doubt covers another token too, so that none is safe to send.
	mixed bool
	// unanswered is the request in doubt. It is repeated as it was, even if the class
	// has changed, so that EC2 recognises it.
	unanswered *fleetRequest
	// slot is set until the outcome of a shared launch is known.
	slot *slot
}

func (s *claimState) inDoubt() bool { return !s.doubtedAt.IsZero() }
func (s *claimState) settle()       { s.doubtedAt, s.mixed, s.unanswered = time.Time{}, false, nil }

type claimKey struct {
	name string
	uid  types.UID
}

// retain returns what is known under a claim's key or a batch's token, or else fresh,
// and keeps that for another retention.
func retain[T any](l *Launcher, key any, fresh *T) *T {
	l.retaining.Lock()
	defer l.retaining.Unlock()
	if known, ok := l.retained.Get(key); ok {
		fresh = known.(*T)
	}
	l.retained.Set(key, fresh, retention)
	return fresh
}
