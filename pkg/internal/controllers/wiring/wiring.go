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
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/stowage-sh/stowage/pkg/internal/cloud"
	"github.com/stowage-sh/stowage/pkg/internal/cluster"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/cache"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/write"
	"github.com/stowage-sh/stowage/pkg/internal/controllers"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/autoscaler"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/autoscaler/shadow"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/clustermetrics"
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
	gates := settings.FeatureGates
	state, err := cache.New(ctx, mgr.GetCache(), mgr.GetAPIReader(), provider, clk, gates.Gates)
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
	access := cluster.Access{Live: mgr.GetAPIReader(), State: state, Clock: clk}
	if settings.ShadowMode {
		return addShadowLoop(ctx, controllers.Env{Access: access, Manager: mgr, Cloud: metrics.Measured(provider, shadow.Name)}, *settings)
	}
	core, err := corev1client.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return nil, fmt.Errorf("making a client for evictions: %w", err)
	}
	access.Client, access.Core, access.Events = write.NewClient(mgr.GetClient(), clk), core.RESTClient(), events.NewRecorder(mgr.GetClient(), clk)
	var shifts *zonalshift.Watcher
	env := func(controller string) controllers.Env {
		return controllers.Env{Access: access, Name: controller, Manager: mgr, Cloud: metrics.Measured(shifts.Guard(provider), controller)}
	}
	// The environments that are made from here on respect zonal shifts.
	if shifts, err = addSignals(provider, env, settings); err != nil {
		return nil, err
	}
	metrics.DisruptionPaused.WithLabelValues().Set(lo.Ternary(settings.PauseDisruption, 1.0, 0))
	evictor := executor.NewEvictor(access, settings.DisableSurge)
	loop, err := addLoop(ctx, env(autoscaler.Name), evictor, shifts, settings)
	if err != nil {
		return nil, err
	}
	attempts, drifts := &nodepool.Attempts{}, &drift.Controller{Env: env("nodeclaim.drift")}
	errs := []error{
		mgr.Add(access.Events),
		(&garbage.Collector{Env: env("garbagecollection"), Listed: drifts.Listed}).Register(),
		mgr.Add(&clustermetrics.Observer{Env: env("metrics"), Brief: settings.DisableClusterStateObservability}),
		addClassController(env("nodeclass")),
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
	if state.Overlays.Watched() {
		errs = append(errs, (&nodeoverlay.Controller{Env: env("nodeoverlay")}).Register())
	}
	if settings.ReplaceForDaemonSets {
		errs = append(errs, (&garbage.DaemonPods{Env: env("garbagecollection.daemonpods")}).Register())
	}
	if gates.NodeRepair {
		errs = append(errs, (&repair.Controller{Env: env("node.repair"), Triggers: settings.NodeRepairConditions, Shifted: shifts.Shifted}).Register())
	}
	if !settings.DisableReservations {
		errs = append(errs, (&nomination.Tolerations{Env: env("reservation.tolerations")}).Register())
	}
	return loop, errors.Join(errs...)
}

// addSignals registers the controllers that act on a provider's warnings, if it
// has any. The Watcher is nil unless zonal shifts are to be followed.
func addSignals(provider cloud.Provider, env func(string) controllers.Env, settings *options.Options) (shifts *zonalshift.Watcher, err error) {
	source, signalling := provider.(cloud.Signaller)
	if !signalling {
		return nil, nil
	}
	signals := source.Signals()
	if settings.EnableZonalShift {
		shifts, err = zonalshift.Register(env("zonalshift"), signals)
	}
	if name := settings.InterruptionQueue; name != "" {
		listener := &interruption.Listener{Env: env("interruption"), Signals: signals, Queue: signals.Queue(name)}
		err = errors.Join(err, listener.Manager.Add(listener))
	}
	return shifts, errors.Join(err, (&interruption.StatusChecker{Env: env("interruption.status"), Signals: signals, Shifted: shifts.Shifted}).Register())
}
