package wiring

import (
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/stowage-sh/stowage/pkg/internal/cloud"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/cache"
	"github.com/stowage-sh/stowage/pkg/internal/controllers"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/autoscaler/policysource"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/options"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/shadow"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/metrics"
)

// addShadow registers all that runs in shadow mode. None of it has a client for
// writes, or a recorder of events.
func addShadow(mgr manager.Manager, cluster *cache.State, provider cloud.Provider, clk clock.Clock, settings *options.Options) error {
	policies, err := policysource.New(mgr, controllers.Env{Live: mgr.GetAPIReader(), State: cluster, Clock: clk}, settings)
	if err != nil {
		return err
	}
	return mgr.Add(&shadow.Controller{State: cluster, Cloud: metrics.Measured(provider, shadow.Name), Policies: policies, Planner: settings.Disruption()})
}
