package wiring

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-sh/stowage/pkg/internal/controllers/autoscaler"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/autoscaler/shadow"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/options"
	"github.com/stowage-sh/stowage/pkg/internal/executor"
	"github.com/stowage-sh/stowage/pkg/internal/model"
)

// loop returns the loop with an executor that carries its plans out.
func (p *Parts) loop(ctx context.Context, evictor *executor.Evictor) (*autoscaler.Loop, error) {
	env, settings := p.env(autoscaler.Name), p.Settings
	clk := &autoscaler.Clock{Clock: env.Clock}
	access := env.Access
	access.Clock = clk
	return p.newLoop(ctx, settings, autoscaler.Env{
		Clock: clk, Shifted: p.shifts.Shifted,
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

// shadowLoop returns the loop with an executor that only reports. It needs no client for
// writes, and no recorder of events.
func (p *Parts) shadowLoop(ctx context.Context) (*autoscaler.Loop, error) {
	env, settings := p.env(shadow.Name), *p.Settings
	// Every node is Karpenter's, and the point is to see what would become of it.
	settings.DisruptAdoptedNodes, settings.PauseDisruption, settings.DeschedulerDryRun = true, false, false
	clk := &autoscaler.Clock{Clock: env.Clock}
	view := &shadow.View{State: env.State, Cloud: env.Cloud, Clock: clk}
	return p.newLoop(ctx, &settings, autoscaler.Env{
		Clock: clk, Snapshot: view.Snapshot, Executor: &shadow.Reporter{View: view}, Shifted: func(context.Context, string) bool { return false },
	})
}

func (p *Parts) newLoop(ctx context.Context, settings *options.Options, env autoscaler.Env) (*autoscaler.Loop, error) {
	env.State, env.Policy = p.State, p.Policy
	loop := autoscaler.New(env, settings)
	return loop, loop.Watch(ctx, p.Informers)
}
