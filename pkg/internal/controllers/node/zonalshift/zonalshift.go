// Package zonalshift keeps the controller's hands off a zone that the cluster has
// been shifted away from. What the cloud says of an impaired zone cannot be trusted,
// and its nodes are wanted again when the shift ends.
package zonalshift

import (
	"context"
	"fmt"
	"path"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/stowage-sh/stowage/pkg/internal/cloud"
	"github.com/stowage-sh/stowage/pkg/internal/controllers"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

const (
	// Interval is the time between two readings of the shifts.
	Interval = 30 * time.Second
	// readTimeout bounds a reading, and so a new leader's wait for its first.
	readTimeout = 10 * time.Second
)

// Watcher follows the cluster's shifts. It runs on the leader. A nil Watcher
// reports none.
type Watcher struct {
	env     controllers.Env
	signals cloud.Signals

	// asked is closed once the first reading has succeeded or failed.
	asked    chan struct{}
	askedNow func()
	zoneIDs  atomic.Pointer[[]string]
}

// Register adds a Watcher to its runtime. Its methods wait for its first reading.
func Register(env controllers.Env, signals cloud.Signals) (*Watcher, error) {
	asked := make(chan struct{})
	w := &Watcher{env: env, signals: signals, asked: asked, askedNow: sync.OnceFunc(func() { close(asked) })}
	return w, env.Every(Interval, w.read)
}

func (w *Watcher) read(ctx context.Context) error {
	defer w.askedNow()
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	current, err := w.signals.ShiftedZones(ctx)
	ended, begun := lo.Difference(lo.FromPtr(w.zoneIDs.Swap(&current)), current)
	if len(ended)+len(begun) > 0 {
		log.FromContext(ctx).Info("zonal shifts have changed", "begun", begun, "ended", ended)
	}
	for _, pool := range w.env.State.Pools.List() {
		class := w.env.State.Classes.Get(pool.Spec.Template.Spec.NodeClassRef.Name)
		if class == nil {
			continue
		}
		for _, subnet := range w.env.Cloud.SelectedSubnets(class) {
			if slices.Contains(current, subnet.ZoneID) {
				w.env.Events.Warning(pool, "ZonalShiftActive", "The cluster is shifted away from "+subnet.Zone+"; no instance is launched or ended there")
			} else if slices.Contains(ended, subnet.ZoneID) {
				w.env.Events.Normal(pool, "ZonalShiftCleared", "The shift away from "+subnet.Zone+" is over")
			}
		}
	}
	return err
}

// await returns the IDs of the shifted zones, once the cloud has been asked.
func (w *Watcher) await(ctx context.Context) ([]string, error) {
	if w == nil {
		return nil, nil
	}
	select {
	case <-w.asked:
		return *w.zoneIDs.Load(), nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Shifted reports whether the cluster is shifted away from the zone of that name,
// or may be.
func (w *Watcher) Shifted(ctx context.Context, zone string) bool {
	ids, err := w.await(ctx)
	if len(ids) == 0 {
		return err != nil
	}
	for _, class := range w.env.State.Classes.List() {
		if subnet, found := lo.Find(w.env.Cloud.SelectedSubnets(class), func(s cloud.Subnet) bool { return s.Zone == zone }); found {
			return slices.Contains(ids, subnet.ZoneID)
		}
	}
	// No class selects the zone any more.
	for _, claim := range w.env.State.Claims.List() {
		if id := claim.Labels[w.env.State.Cloud.Labels.ZoneID]; id != "" && claim.Labels[corev1.LabelTopologyZone] == zone {
			return slices.Contains(ids, id)
		}
	}
	return true
}

// Guard returns a provider that ends no instance in a shifted zone, and that plans
// and launches nothing before the shifts have been read.
func (w *Watcher) Guard(provider cloud.Provider) cloud.Provider {
	if w == nil {
		return provider
	}
	return guarded{provider, w}
}

type guarded struct {
	cloud.Provider
	watcher *Watcher
}

func (g guarded) InstanceTypes(ctx context.Context, class model.NodeClass) ([]*catalog.InstanceType, error) {
	if _, err := g.watcher.await(ctx); err != nil {
		return nil, err
	}
	return g.Provider.InstanceTypes(ctx, class)
}

func (g guarded) Launch(ctx context.Context, request cloud.LaunchRequest) (*cloud.Instance, error) {
	if _, err := g.watcher.await(ctx); err != nil {
		return nil, err
	}
	return g.Provider.Launch(ctx, request)
}

func (g guarded) Terminate(ctx context.Context, providerID string) error {
	// A provider ID ends in "zone/instance".
	zone := path.Base(path.Dir(providerID))
	if !g.watcher.Shifted(ctx, zone) {
		return g.Provider.Terminate(ctx, providerID)
	}
	// An instance that ends by itself need not hold up its claim.
	if instance, err := g.Get(ctx, providerID); err != nil || instance.Terminating {
		return err
	}
	return fmt.Errorf("the instance is kept until the zonal shift away from %s ends", zone)
}
