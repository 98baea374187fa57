package drift

import (
	"context"
	"sync"
	"time"

	"github.com/stowage-sh/stowage/pkg/internal/cloud"
	"github.com/stowage-sh/stowage/pkg/internal/controllers"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/drift"
)

const listingTimeout = 30 * time.Second

// listing shares one listing of the cluster's instances among all claims.
type listing struct {
	mu        sync.Mutex
	at        time.Time
	instances map[string]*drift.Instance
}

// find returns an instance as it was at most maxAge ago, or nil if that is not
// known. A listing that fails counts as an empty one, so it too is not repeated
// for every claim.
func (l *listing) find(ctx context.Context, env controllers.Env, providerID string, maxAge time.Duration) *drift.Instance {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.instances != nil && env.Clock.Since(l.at) < maxAge {
		return l.instances[providerID]
	}
	bounded, cancel := context.WithTimeout(ctx, listingTimeout)
	defer cancel()
	listed, err := env.Cloud.List(bounded)
	controllers.LogError(ctx, err, "listing instances")
	l.at, l.instances = env.Clock.Now(), Instances(listed)
	return l.instances[providerID]
}

// Listed lets the claims be compared with a listing that another controller began at a time.
func (c *Controller) Listed(at time.Time, listed []*cloud.Instance) {
	c.instances.mu.Lock()
	defer c.instances.mu.Unlock()
	if at.After(c.instances.at) {
		c.instances.at, c.instances.instances = at, Instances(listed)
	}
}

// Instances returns, by provider ID, the facts of the instances that are not ending.
func Instances(listed []*cloud.Instance) map[string]*drift.Instance {
	instances := make(map[string]*drift.Instance, len(listed))
	for _, instance := range listed {
		if !instance.Terminating {
			instances[instance.ProviderID] = &drift.Instance{
				SubnetID: instance.SubnetID, SecurityGroupIDs: instance.SecurityGroupIDs, Unpriced: instance.Unpriced, ReservationID: instance.ReservationID,
			}
		}
	}
	return instances
}
