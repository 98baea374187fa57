package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/samber/lo"
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stowage-sh/stowage/test/sandbox"
	"github.com/stowage-sh/stowage/test/sandbox/fakeaws"
)

const (
	appLabel = "app.kubernetes.io/name"
	// moveReason is that of the event that gives a move's saving.
	moveReason = "DisruptionTerminating"
	// patience bounds each wait. It is meant for a machine that is busy with other work.
	patience = 15 * time.Minute
	// eventPatience is for events about what has already happened.
	eventPatience = 2 * time.Minute
)

func newDemoCommand(env *environment) *cobra.Command {
	var examples string
	command := &cobra.Command{
		Use:   "demo",
		Short: "Provision nodes for the examples, scale them down, show what happened, and check it",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return env.withWorkload(command, examples, func(box *sandbox.Sandbox, workload []*unstructured.Unstructured) error {
				ctx, out := command.Context(), command.OutOrStdout()
				r, runErr := trial{maxRatio: 1.02, timeout: patience}.run(ctx, out, box, workload)
				if r == nil {
					return runErr
				}
				events, eventsErr := awaitEvents(ctx, box, func(e corev1.Event) bool { return e.InvolvedObject.Kind == "Pod" },
					func(events []corev1.Event) error { return checkEvents(r.Outcome, events) })
				printEvents(out, "Stowage's events", "POD", events)
				printNodes(out, r.Outcome)
				printZones(out, r.Outcome)
				printSummary(out, r)
				if err := errors.Join(runErr, eventsErr, checkSpread(r.Outcome)); err != nil {
					return err
				}
				return showScaleDown(ctx, out, box, workload, r.Outcome)
			})
		},
	}
	command.Flags().StringVar(&examples, "examples", "examples", "directory of the manifests to apply")
	return command
}

func showScaleDown(ctx context.Context, out io.Writer, box *sandbox.Sandbox, workload []*unstructured.Unstructured, before *sandbox.Outcome) error {
	// With so few nodes, the ratio depends on which pods the ReplicaSets delete.
	s, runErr := scaleDown{mustSave: true, within: patience, quiet: 10 * time.Second}.run(ctx, out, box, workload, before)
	if s == nil {
		return runErr
	}
	moves, err := awaitEvents(ctx, box, func(e corev1.Event) bool { return e.InvolvedObject.Kind == "Node" && e.Reason == moveReason },
		func(moves []corev1.Event) error {
			return lo.Validate(len(moves) > 0, "no node has a %s event", moveReason)
		})
	printEvents(out, "Stowage's moves", "NODE", moves)
	printNodes(out, s.Outcome)
	printSettlement(out, s)
	return errors.Join(runErr, err)
}

// awaitEvents waits until those of Stowage's events that keep accepts pass a check, as
// they are written in the background. It returns the last that it saw, even on failure.
func awaitEvents(ctx context.Context, box *sandbox.Sandbox, keep func(corev1.Event) bool, check func([]corev1.Event) error) (events []corev1.Event, _ error) {
	ctx, cancel := context.WithTimeout(ctx, eventPatience)
	defer cancel()
	_, err := box.Await(ctx, 0, func(*sandbox.Outcome) error {
		all, err := box.Events(ctx, corev1.NamespaceAll)
		if err == nil {
			events = lo.Filter(all, func(e corev1.Event, _ int) bool { return keep(e) })
		}
		return errors.Join(err, check(events))
	})
	return events, err
}

// checkEvents wants each bound pod nominated and each pending one explained.
func checkEvents(o *sandbox.Outcome, events []corev1.Event) error {
	var errs []error
	for _, pod := range o.Pods {
		reason := lo.Ternary(pod.Spec.NodeName == "", "FailedScheduling", "Nominated")
		if !slices.ContainsFunc(events, func(e corev1.Event) bool { return e.InvolvedObject.UID == pod.UID && e.Reason == reason }) {
			errs = append(errs, fmt.Errorf("the pod %s has no %s event from Stowage", pod.Name, reason))
		}
	}
	return errors.Join(errs...)
}

// checkSpread wants every zone spread met, even one that is only a preference.
func checkSpread(o *sandbox.Outcome) error {
	var errs []error
	for app, pods := range podsByApp(o) {
		counts := countByZone(pods)
		for _, spread := range pods[0].Spec.TopologySpreadConstraints {
			if spread.TopologyKey == corev1.LabelTopologyZone && slices.Max(counts)-slices.Min(counts) > int(spread.MaxSkew) {
				errs = append(errs, fmt.Errorf("%s has %v pods in the zones, which is over its maxSkew of %d", app, counts, spread.MaxSkew))
			}
		}
	}
	return errors.Join(errs...)
}

func podsByApp(o *sandbox.Outcome) map[string][]sandbox.Pod {
	return lo.GroupBy(o.Pods, func(pod sandbox.Pod) string { return lo.CoalesceOrEmpty(pod.Labels[appLabel], pod.Name) })
}

// countByZone counts pods in the order of fakeaws.Zones.
func countByZone(pods []sandbox.Pod) []int {
	return lo.Map(fakeaws.Zones(), func(zone string, _ int) int {
		return lo.CountBy(pods, func(pod sandbox.Pod) bool { return pod.Zone == zone })
	})
}
