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
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	autoscalingv1beta1 "github.com/stowage-sh/stowage/apis/autoscaling/v1beta1"
	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	karpv1alpha1 "github.com/stowage-sh/stowage/apis/karpenter/v1alpha1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/cache"
	"github.com/stowage-sh/stowage/pkg/internal/controllers"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/autoscaler"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/autoscaler/shadow"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/clustermetrics"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/node/nomination"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/node/termination"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/node/zonalshift"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/nodeclaim/drift"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/nodeclaim/garbage"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/nodeclaim/lifecycle"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/nodeclaim/repair"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/nodepool"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/nodepool/backoff"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/nodepool/nodeoverlay"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/options"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/events"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/metrics"
)

// planningAllowance is added to the batch window to judge that a pod has been
// passed over by a plan.
const planningAllowance = 5 * time.Second

// Scheme returns a scheme with every kind that the controllers use.
//
// Deprecated: use operator.Scheme.
func Scheme() *runtime.Scheme {
	kinds := runtime.NewScheme()
	lo.Must0(errors.Join(scheme.AddToScheme(kinds), karpv1.AddToScheme(kinds), karpv1alpha1.AddToScheme(kinds), awsv1.AddToScheme(kinds), autoscalingv1beta1.AddToScheme(kinds)))
	return kinds
}

// Add registers the controllers and probes with a manager that has not started.
// Caches fill on every replica, and controllers run on the leader alone. The caller
// drives the loop, once the caches have filled and it leads.
func Add(ctx context.Context, mgr manager.Manager, provider cloud.Provider, addClassController func(controllers.Env) error, clk clock.Clock, settings *options.Options) (*autoscaler.Loop, error) {
	gates := settings.FeatureGates
	cluster, err := cache.New(ctx, mgr.GetCache(), mgr.GetAPIReader(), provider, clk, gates.Gates)
	if meta.IsNoMatchError(err) {
		return nil, fmt.Errorf("%w; install the CRDs in the chart's crds folder", err)
	} else if err != nil {
		return nil, err
	}
	metrics.FollowCaches(cluster.Synced)
	if err := errors.Join(
		mgr.AddHealthzCheck("ping", healthz.Ping),
		mgr.AddReadyzCheck("caches", func(*http.Request) error {
			return lo.Ternary(cluster.Synced(), nil, errors.New("the caches are still filling"))
		}),
	); err != nil {
		return nil, err
	}
	if settings.ShadowMode {
		return addShadowLoop(ctx, mgr, controllers.Env{Live: mgr.GetAPIReader(), State: cluster, Cloud: metrics.Measured(provider, shadow.Name), Clock: clk}, *settings)
	}
	core, err := corev1client.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return nil, fmt.Errorf("making a client for evictions: %w", err)
	}
	recorder := events.NewRecorder(mgr.GetClient(), clk)
	writer := controllers.NewWriter(mgr.GetClient())
	var shifts *zonalshift.Watcher
	env := func(controller string) controllers.Env {
		return controllers.Env{
			Client: writer, Behind: writer.Behind, Live: mgr.GetAPIReader(), State: cluster,
			Cloud: metrics.Measured(shifts.Guard(provider), controller), Events: recorder, Clock: clk,
		}
	}
	// The environments that are made from here on respect zonal shifts.
	if shifts, err = addSignals(mgr, provider, env, settings); err != nil {
		return nil, err
	}
	metrics.DisruptionPaused.WithLabelValues().Set(lo.Ternary(settings.PauseDisruption, 1.0, 0))
	loop, err := addLoop(ctx, mgr, env(autoscaler.Name), core.RESTClient(), shifts, settings)
	if err != nil {
		return nil, err
	}
	attempts, drifts := &nodepool.Attempts{}, &drift.Controller{Env: env("nodeclaim.drift")}
	errs := []error{
		mgr.Add(recorder),
		mgr.Add(&garbage.Collector{Env: env("garbagecollection"), Listed: drifts.Listed}),
		mgr.Add(&clustermetrics.Observer{Env: env("metrics"), Informers: mgr.GetCache(), Brief: settings.DisableClusterStateObservability}),
		addClassController(env(controllers.ClassController)),
		(&nodepool.Controller{Env: env("nodepool"), Attempts: attempts, StaticCapacity: gates.StaticCapacity}).Register(mgr),
		(&backoff.Controller{Env: env("nodepool.backoff")}).Register(mgr),
		(&lifecycle.Controller{Env: env("nodeclaim.lifecycle"), Attempts: attempts, Reserve: !settings.DisableReservations}).Register(mgr),
		(&lifecycle.Activity{Env: env("nodeclaim.activity")}).Register(mgr),
		drifts.Register(mgr),
		(&drift.Outgoing{Env: env("node.outgoing")}).Register(mgr),
		(&termination.Controller{Env: env("node.termination"), Core: core.RESTClient()}).Register(mgr),
		(&nomination.Stages{
			Env: env("reservation.stages"), Disabled: settings.DisableReservations, Patience: settings.BatchMaxDuration + planningAllowance,
		}).Register(mgr),
	}
	if cluster.Overlays.Watched() {
		errs = append(errs, (&nodeoverlay.Controller{Env: env("nodeoverlay")}).Register(mgr))
	}
	if settings.ReplaceForDaemonSets {
		errs = append(errs, mgr.Add(&garbage.DaemonPods{Env: env("garbagecollection")}))
	}
	if gates.NodeRepair {
		errs = append(errs, mgr.Add(&repair.Controller{Env: env(repair.Name), Triggers: settings.NodeRepairConditions, Shifted: shifts.Shifted}))
	}
	if !settings.DisableReservations {
		errs = append(errs, (&nomination.Tolerations{Env: env("reservation.tolerations")}).Register(mgr))
	}
	return loop, errors.Join(errs...)
}
