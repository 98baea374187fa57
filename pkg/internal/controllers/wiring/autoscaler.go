package wiring

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-sh/stowage/pkg/internal/controllers"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/autoscaler"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/autoscaler/policysource"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/autoscaler/shadow"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/node/zonalshift"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/options"
	"github.com/stowage-sh/stowage/pkg/internal/executor"
	"github.com/stowage-sh/stowage/pkg/internal/model"
)

// addLoop returns the loop with an executor that carries its plans out.
func addLoop(ctx context.Context, env controllers.Env, evictor *executor.Evictor, shifts *zonalshift.Watcher, settings *options.Options) (*autoscaler.Loop, error) {
	clk := &autoscaler.Clock{Clock: env.Clock}
	access := env.Access
	access.Clock = clk
	return newLoop(ctx, env, settings, autoscaler.Env{
		Clock: clk, Shifted: shifts.Shifted,
		Snapshot: func(ctx context.Context) (*model.Cluster, error) { return env.State.Snapshot(ctx, env.Cloud) },
		Executor: executor.New(executor.Env{
			Access: access, Evictor: evictor, Nominate: !settings.DisableReservations,
			Foreign: func(ctx context.Context, node *corev1.Node) bool {
				_, err := env.Cloud.Get(ctx, node.Spec.ProviderID)
				return env.ReportNotOwned(node, err)
			},
		}, settings.Disruption()),
	})
}

// addShadowLoop returns the loop with an executor that only reports. env has no client
// for writes, and no recorder of events.
func addShadowLoop(ctx context.Context, env controllers.Env, settings options.Options) (*autoscaler.Loop, error) {
	// Every node is Karpenter's, and the point is to see what would become of it.
	settings.DisruptAdoptedNodes, settings.PauseDisruption, settings.DeschedulerDryRun = true, false, false
	clk := &autoscaler.Clock{Clock: env.Clock}
	view := &shadow.View{State: env.State, Cloud: env.Cloud, Clock: clk}
	return newLoop(ctx, env, &settings, autoscaler.Env{
		Clock: clk, Snapshot: view.Snapshot, Executor: &shadow.Reporter{View: view}, Shifted: func(context.Context, string) bool { return false },
	})
}

func newLoop(ctx context.Context, env controllers.Env, settings *options.Options, parts autoscaler.Env) (*autoscaler.Loop, error) {
	policies, err := policysource.New(env, settings)
	if err != nil {
		return nil, err
	}
	parts.State, parts.Policy = env.State, policies.Current
	loop := autoscaler.New(parts, settings)
	policies.Changed = func() { loop.Notify(autoscaler.Unbalanced) }
	return loop, loop.Watch(ctx, env.Manager.GetCache())
}
