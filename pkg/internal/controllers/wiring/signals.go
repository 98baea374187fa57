package wiring

import (
	"errors"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/stowage-sh/stowage/pkg/internal/cloud"
	"github.com/stowage-sh/stowage/pkg/internal/controllers"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/node/zonalshift"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/nodeclaim/interruption"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/options"
)

// addSignals registers the controllers that act on a provider's warnings, if it
// has any. The Watcher is nil unless zonal shifts are to be followed.
func addSignals(mgr manager.Manager, provider cloud.Provider, env func(string) controllers.Env, settings *options.Options) (shifts *zonalshift.Watcher, err error) {
	source, signalling := provider.(cloud.Signaller)
	if !signalling {
		return nil, nil
	}
	signals := source.Signals()
	if settings.EnableZonalShift {
		shifts = zonalshift.NewWatcher(env("zonalshift"), signals)
		err = mgr.Add(shifts)
	}
	if name := settings.InterruptionQueue; name != "" {
		err = errors.Join(err, mgr.Add(&interruption.Listener{Env: env("interruption"), Signals: signals, Queue: signals.Queue(name)}))
	}
	return shifts, errors.Join(err, mgr.Add(&interruption.StatusChecker{Env: env("interruption.status"), Signals: signals, Shifted: shifts.Shifted}))
}
