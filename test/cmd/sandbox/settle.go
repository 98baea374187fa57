package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stowage-sh/stowage/test/sandbox"
	"github.com/stowage-sh/stowage/test/sandbox/watcher"
)

const progressInterval = 10 * time.Second

// scaleDown halves a workload that a trial has provisioned, and follows the
// consolidation.
type scaleDown struct {
	maxRatio float64
	// mustSave wants the cluster to cost less than before.
	mustSave      bool
	within, quiet time.Duration
}

// settlement is how far a scale-down has come. Its elapsed time ends at the last
// sign of activity.
type settlement struct {
	result
	before *sandbox.Outcome
	seen   watcher.Report
	// unsettled says what is going on, and is nil in a cluster at rest.
	unsettled error
	// stillFor is the time since the last sign of activity.
	stillFor time.Duration
}

func newSettleCommand(env *environment) *cobra.Command {
	var s scaleDown
	provisioning := trial{}
	command := &cobra.Command{
		Use:   "settle FILE|DIR",
		Short: "Run a workload, halve it, and check the consolidation that follows",
		Args:  cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return env.withWorkload(command, args[0], func(box *sandbox.Sandbox, workload []*unstructured.Unstructured) error {
				ctx, out := command.Context(), command.OutOrStdout()
				provisioned, err := provisioning.run(ctx, out, box, workload)
				if provisioned != nil {
					printSummary(out, provisioned)
				}
				if err != nil {
					return err
				}
				settled, err := s.run(ctx, out, box, workload, provisioned.Outcome)
				if settled == nil {
					return err
				}
				printSettlement(out, settled)
				return errors.Join(err, box.Dump(ctx, filepath.Join(box.Dir(), "cluster.json")))
			})
		},
	}
	flags := command.Flags()
	flags.Float64Var(&s.maxRatio, "max-ratio", 1.10, "fail if the hourly cost ends over this many times that of a plan for the halved workload; 0 for no limit")
	flags.DurationVar(&s.within, "within", 5*time.Minute, "fail if the cluster has not settled this long after the scale-down")
	flags.DurationVar(&s.quiet, "quiet", 5*time.Minute, "how long the cluster must then stay still")
	flags.DurationVar(&provisioning.timeout, "timeout", 10*time.Minute, "fail if the whole workload has not been provisioned by then")
	return command
}

// run also returns a settlement when that falls short.
func (s scaleDown) run(ctx context.Context, out io.Writer, box *sandbox.Sandbox, workload []*unstructured.Unstructured, before *sandbox.Outcome) (*settlement, error) {
	halved, err := sandbox.Halved(workload)
	if err != nil {
		return nil, err
	}
	pdbs, err := sandbox.MissingPDBs(workload)
	if err != nil {
		return nil, err
	}
	say(out, "\nAdding %d PodDisruptionBudgets, halving every Deployment, and allowing disruption.", len(pdbs))
	if err := box.Apply(ctx, pdbs...); err != nil {
		return nil, err
	}
	state := &settlement{before: before}
	if state.plan, err = box.Plan(ctx, halved); err != nil {
		return nil, err
	}
	witness, err := watcher.Start(ctx, box.ControlPlane.Config, watcher.Scope{})
	if err != nil {
		return nil, err
	}
	defer witness.Stop()
	start := time.Now()
	if err := box.Apply(ctx, halved...); err != nil {
		return nil, err
	}

	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for nextLine := progressInterval; ; {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-ticker.C:
		}
		outcome, err := box.Observe(ctx)
		if err := errors.Join(err, box.Err()); err != nil {
			return nil, err
		}
		age := time.Since(start)
		state.update(outcome, witness.Report(), age)
		if age >= nextLine {
			say(out, "%5.0fs  %d nodes (%d leaving), %.3f times the plan, %d evictions, %d pods pending",
				age.Seconds(), len(state.Machines), state.seen.InFlight, state.ratio(), state.seen.Evictions, len(state.Pending()))
			nextLine = age.Truncate(progressInterval) + progressInterval
		}
		if done, err := s.verdict(state); done {
			return state, errors.Join(err, state.seen.Err())
		}
	}
}

// update takes in the cluster as it is at a time after the scale-down.
func (s *settlement) update(o *sandbox.Outcome, seen watcher.Report, age time.Duration) {
	s.unsettled = o.Settled(len(s.plan.Unschedulable))
	switch {
	case seen.Evictions != s.seen.Evictions:
		s.unsettled = errors.New("a pod was evicted")
	case seen.InFlight > 0 || seen.Disruptions != s.seen.Disruptions:
		s.unsettled = errors.New("a node was being disrupted")
	case seen.Launches != s.seen.Launches:
		s.unsettled = errors.New("a node was launched")
	}
	if s.unsettled != nil {
		s.elapsed = age
	}
	s.Outcome, s.seen, s.stillFor = o, seen, age-s.elapsed
}

// verdict reports whether the outcome is decided. A cluster that rests at too high
// a cost still has until the deadline.
func (s scaleDown) verdict(state *settlement) (done bool, err error) {
	tooCostly := state.checkCost(s.maxRatio)
	if s.mustSave && state.HourlyCost() >= state.before.HourlyCost() {
		tooCostly = errors.New("the scale-down led to no move that saved money")
	}
	switch {
	case state.elapsed > s.within:
		return true, fmt.Errorf("the cluster had not settled %s after the scale-down: %w", state.elapsed.Round(time.Second), state.unsettled)
	case tooCostly != nil:
		return state.elapsed+state.stillFor > s.within, tooCostly
	default:
		return state.unsettled == nil && state.stillFor >= s.quiet, nil
	}
}
