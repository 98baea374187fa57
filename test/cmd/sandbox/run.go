package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stowage-sh/stowage/pkg/plan"
	"github.com/stowage-sh/stowage/test/sandbox"
)

// quietPeriod outlasts the controller's batch window, so a late launch is seen.
const quietPeriod = 3 * time.Second

// trial is one run of a workload, from an empty cluster until it has settled.
// Disruption is paused, so that its cost is that of provisioning alone.
type trial struct {
	controllerFirst bool
	maxRatio        float64
	timeout         time.Duration
}

// result is how a trial ended.
type result struct {
	*sandbox.Outcome
	plan    *plan.Plan
	elapsed time.Duration
}

func (r *result) ratio() float64 {
	if r.HourlyCost() == r.plan.HourlyCost {
		return 1 // Also when both are zero.
	}
	return r.HourlyCost() / r.plan.HourlyCost
}

// checkCost holds the ratio to a limit, unless that is zero.
func (r *result) checkCost(limit float64) error {
	if limit > 0 && r.ratio() > limit {
		return fmt.Errorf("the nodes cost %.4f times what stowage plan gives, over the limit of %g", r.ratio(), limit)
	}
	return nil
}

func newRunCommand(env *environment) *cobra.Command {
	var t trial
	command := &cobra.Command{
		Use:   "run FILE|DIR",
		Short: "Run a workload until it has settled, and compare its cost with `stowage plan`",
		Args:  cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return env.withWorkload(command, args[0], func(box *sandbox.Sandbox, workload []*unstructured.Unstructured) error {
				r, err := t.run(command.Context(), command.OutOrStdout(), box, workload)
				if r != nil {
					printSummary(command.OutOrStdout(), r)
				}
				return err
			})
		},
	}
	flags := command.Flags()
	flags.BoolVar(&t.controllerFirst, "controller-first", false, "start the controller before the workload is applied, not once its pods exist")
	flags.Float64Var(&t.maxRatio, "max-ratio", 1.02, "fail if the hourly cost is over this many times that of the plan; 0 for no limit")
	flags.DurationVar(&t.timeout, "timeout", 10*time.Minute, "fail if the cluster has not settled by then")
	return command
}

// run also returns a result when the cluster did not settle or cost too much.
func (t trial) run(ctx context.Context, out io.Writer, box *sandbox.Sandbox, workload []*unstructured.Unstructured) (*result, error) {
	paused, err := sandbox.Paused(workload)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, t.timeout)
	defer cancel()
	startController := func() error {
		say(out, "Starting the controller under the chart's RBAC.")
		// A scale-down may follow, which is to settle in minutes.
		_, err := box.StartController(ctx, "EVICTION_COST=0s")
		return err
	}
	apply := func() error {
		say(out, "Applying %d objects.", len(workload))
		if err := box.Apply(ctx, paused...); err != nil || t.controllerFirst {
			return err
		}
		_, err := box.Await(ctx, 0, (*sandbox.Outcome).PodsExist)
		return err
	}
	first, second := apply, startController
	if t.controllerFirst {
		first, second = startController, apply
	}
	if err := first(); err != nil {
		return nil, err
	}
	start := time.Now()
	if err := second(); err != nil {
		return nil, err
	}

	offline, err := box.Plan(ctx, workload)
	if err != nil {
		return nil, err
	}
	progress := progressPrinter{out: out, start: start}
	outcome, err := box.Await(ctx, quietPeriod, func(o *sandbox.Outcome) error {
		progress.print(o)
		return o.Settled(len(offline.Unschedulable))
	})
	if outcome == nil || errors.Is(err, context.Canceled) {
		return nil, err
	}
	r := &result{Outcome: outcome, plan: offline, elapsed: time.Since(start)}
	if err != nil {
		return r, fmt.Errorf("the cluster did not settle: %w", err)
	}
	r.elapsed -= quietPeriod
	return r, r.checkCost(t.maxRatio)
}
