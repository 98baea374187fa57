package nodepool

import (
	"sync"

	"github.com/samber/lo"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/kube/conditions"
)

const (
	attemptsKept      = 4
	unhealthyFailures = 2
)

// Attempts remembers how the last few claims of each pool fared. Its zero value
// is ready for concurrent use.
type Attempts struct {
	mu     sync.Mutex
	byPool map[string][]attempt
}

// attempt has no reason if a node registered.
type attempt struct{ reason, message string }

// Registered notes that a node of the pool has registered.
func (a *Attempts) Registered(pool string) { a.add(pool, attempt{}) }

// TimedOut notes that a claim of the pool did not launch or register in time.
func (a *Attempts) TimedOut(pool, reason, message string) { a.add(pool, attempt{reason, message}) }

func (a *Attempts) add(pool string, latest attempt) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.byPool == nil {
		a.byPool = map[string][]attempt{}
	}
	earlier := a.byPool[pool]
	a.byPool[pool] = append(earlier[max(0, len(earlier)+1-attemptsKept):], latest)
}

func (a *Attempts) forget(pool string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.byPool, pool)
}

// report sets NodeRegistrationHealthy, or leaves it if the attempts say nothing.
func (a *Attempts) report(pool string, edit conditions.Editor) {
	a.mu.Lock()
	defer a.mu.Unlock()
	attempts := a.byPool[pool]
	switch failures := lo.Filter(attempts, func(at attempt, _ int) bool { return at.reason != "" }); {
	case len(failures) >= unhealthyFailures:
		last := failures[len(failures)-1]
		edit.False(karpv1.ConditionNodeRegistrationHealthy, last.reason, last.message)
	case len(attempts) > len(failures):
		edit.True(karpv1.ConditionNodeRegistrationHealthy)
	}
}
