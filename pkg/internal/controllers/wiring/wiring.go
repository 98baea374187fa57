// Package wiring puts every controller into one manager.
package wiring

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/api/meta"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/clock"
	ctrlcache "sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/stowage-sh/stowage/pkg/internal/cloud"
	"github.com/stowage-sh/stowage/pkg/internal/cluster"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/cache"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/write"
	"github.com/stowage-sh/stowage/pkg/internal/controllers"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/autoscaler"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/autoscaler/policysource"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/clustermetrics"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/node/emptying"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/node/nomination"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/node/termination"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/node/zonalshift"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/nodeclaim/drift"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/nodeclaim/garbage"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/nodeclaim/interruption"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/nodeclaim/lifecycle"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/nodeclaim/repair"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/nodepool"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/nodepool/backoff"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/nodepool/nodeoverlay"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/options"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/surge"
	"github.com/stowage-sh/stowage/pkg/internal/descheduler"
	"github.com/stowage-sh/stowage/pkg/internal/executor"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/events"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/metrics"
)

// planningAllowance is added to the batch window to judge that a pod has been
// passed over by a plan.
const planningAllowance = 5 * time.Second

// Add registers the controllers and probes with a manager that has not started.
// Caches fill on every replica, and controllers run on the leader alone. The caller
// drives the loop, once the caches have filled and it leads.
func Add(ctx context.Context, mgr manager.Manager, provider cloud.Provider, addClassController func(controllers.Env) error, clk clock.Clock, settings *options.Options) (*autoscaler.Loop, error) {
	state, err := cache.New(ctx, mgr.GetCache(), mgr.GetAPIReader(), provider, clk, settings.FeatureGates.Gates)
	if meta.IsNoMatchError(err) {
		return nil, fmt.Errorf("%w; install the CRDs in the chart's crds folder", err)
	} else if err != nil {
		return nil, err
	}
	metrics.FollowCaches(state.Synced)
	if err := errors.Join(
		mgr.AddHealthzCheck("ping", healthz.Ping),
		mgr.AddReadyzCheck("caches", func(*http.Request) error {
			return lo.Ternary(state.Synced(), nil, errors.New("the caches are still filling"))
		}),
	); err != nil {
		return nil, err
	}
	base := controllers.Env{Access: cluster.Access{Live: mgr.GetAPIReader(), State: state, Clock: clk}, Runtime: controllers.Managed{Manager: mgr}, Cloud: provider}
	if !settings.ShadowMode {
		core, err := corev1client.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
		if err != nil {
			return nil, fmt.Errorf("making a client for evictions: %w", err)
		}
		base.Client, base.Evict, base.Events = write.NewClient(mgr.GetClient(), clk), write.Evicter(core.RESTClient()), events.NewRecorder(mgr.GetClient(), clk)
	}
	policies, err := policysource.New(base, mgr, settings)
	if err != nil {
		return nil, err
	}
	parts := &Parts{Env: base, Informers: mgr.GetCache(), Settings: settings, Policy: policies.Current}
	var loop *autoscaler.Loop
	if settings.ShadowMode {
		loop, err = parts.shadowLoop(ctx)
	} else if err = parts.addSignals(mgr); err == nil {
		loop, err = parts.Register(ctx)
		err = errors.Join(err, mgr.Add(base.Events), addClassController(parts.env("nodeclass")),
			mgr.Add(&clustermetrics.Observer{Env: parts.env("metrics"), Informers: parts.Informers, Brief: settings.DisableClusterStateObservability}))
	}
	policies.Changed = func() { loop.Notify(autoscaler.Unbalanced) }
	return loop, err
}

// Parts are what the controllers run on, in a cluster or in a replay.
type Parts struct {
	controllers.Env
	Informers ctrlcache.Informers
	Settings  *options.Options
	// Policy returns the descheduler policy that is in force, which may be nil.
	Policy func() (*descheduler.Policy, descheduler.Usage)

	shifts *zonalshift.Watcher
}

func (p *Parts) env(controller string) controllers.Env {
	env := p.Env
	env.Name, env.Cloud = controller, metrics.Measured(p.shifts.Guard(p.Cloud), controller)
	return env
}

// Register adds every controller that launches, moves or ends a node to the runtime, and
// returns the loop for the caller to drive.
func (p *Parts) Register(ctx context.Context) (*autoscaler.Loop, error) {
	settings, gates, env := p.Settings, p.Settings.FeatureGates, p.env
	metrics.DisruptionPaused.WithLabelValues().Set(lo.Ternary(settings.PauseDisruption, 1.0, 0))
	evictor := executor.NewEvictor(p.Access, settings.DisableSurge)
	loop, err := p.loop(ctx, evictor)
	if err != nil {
		return nil, err
	}
	attempts, drifts := &nodepool.Attempts{}, &drift.Controller{Env: env("nodeclaim.drift")}
	errs := []error{
		(&garbage.Collector{Env: env("garbagecollection"), Listed: drifts.Listed}).Register(),
		(&nodepool.Controller{Env: env("nodepool"), Attempts: attempts, StaticCapacity: gates.StaticCapacity}).Register(),
		(&backoff.Controller{Env: env("nodepool.backoff")}).Register(),
		(&lifecycle.Controller{Env: env("nodeclaim.lifecycle"), Attempts: attempts, Nominate: !settings.DisableReservations}).Register(),
		(&lifecycle.Activity{Env: env("nodeclaim.activity")}).Register(),
		drifts.Register(),
		(&drift.Outgoing{Env: env("node.outgoing"), Paused: settings.PauseDisruption, KeepAdopted: !settings.DisruptAdoptedNodes}).Register(),
		(&termination.Controller{Env: env("node.termination"), Evictor: evictor}).Register(),
		(&surge.Controller{Env: env("surge"), Evictor: evictor}).Register(),
		(&nomination.Stages{
			Env: env("reservation.stages"), Disabled: settings.DisableReservations, PlanWait: settings.BatchMaxDuration + planningAllowance,
		}).Register(),
	}
	if p.State.Overlays.Watched() {
		errs = append(errs, (&nodeoverlay.Controller{Env: env("nodeoverlay")}).Register())
	}
	if settings.ReplaceForDaemonSets {
		errs = append(errs, (&garbage.DaemonPods{Env: env("garbagecollection.daemonpods")}).Register())
	}
	if settings.PatchesPods() {
		errs = append(errs, (&emptying.Controller{Env: env("node.emptying")}).Register())
	}
	if gates.NodeRepair {
		errs = append(errs, (&repair.Controller{Env: env("node.repair"), Triggers: settings.NodeRepairConditions, Shifted: p.shifts.Shifted}).Register())
	}
	if !settings.DisableReservations {
		errs = append(errs, (&nomination.Tolerations{Env: env("reservation.tolerations")}).Register())
	}
	return loop, errors.Join(errs...)
}

// addSignals registers the controllers that act on a provider's warnings, if it
// has any. The environments that are made afterwards respect zonal shifts.
func (p *Parts) addSignals(mgr manager.Manager) (err error) {
	source, signalling := p.Cloud.(cloud.Signaller)
	if !signalling {
		return nil
	}
	signals := source.Signals()
	if p.Settings.EnableZonalShift {
		p.shifts, err = zonalshift.Register(p.env("zonalshift"), signals)
	}
	if name := p.Settings.InterruptionQueue; name != "" {
		err = errors.Join(err, mgr.Add(&interruption.Listener{Env: p.env("interruption"), Avoid: signals.Avoid, Queue: signals.Queue(name)}))
	}
	return errors.Join(err, (&interruption.StatusChecker{Env: p.env("interruption.status"), Signals: signals, Shifted: p.shifts.Shifted}).Register())
}
