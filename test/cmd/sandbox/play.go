package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stowage-sh/stowage/test/sandbox"
	"github.com/stowage-sh/stowage/test/sandbox/fakeaws"
)

// step is a line of a timeline. The last has no object.
type step struct {
	At            float64
	Apply, Delete *unstructured.Unstructured
}

// figures are those of `stowage replay -o json`.
type figures struct {
	Seconds, Cost       float64
	Evictions, Launches int
	Recorded            *figures
}

func newPlayCommand(env *environment) *cobra.Command {
	return &cobra.Command{
		Use:   "play TIMELINE",
		Short: "Play a timeline in real time, record it, and compare what happened with the recording's replay",
		Args:  cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			steps, err := readSteps(args[0])
			if err != nil {
				return err
			}
			return env.with(command, func(box *sandbox.Sandbox) error {
				path := filepath.Join(box.Dir(), "timeline.jsonl")
				if err := playAndRecord(command.Context(), box, env.options.Binary, steps, path); err != nil {
					return err
				}
				return compareWithReplay(command.Context(), command.OutOrStdout(), env.options, path)
			})
		},
	}
}

func readSteps(path string) (steps []step, _ error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	for line := range bytes.Lines(bytes.TrimSpace(text)) {
		var next step
		if err := json.Unmarshal(line, &next); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, len(steps)+1, err)
		}
		steps = append(steps, next)
	}
	return steps, nil
}

func playAndRecord(ctx context.Context, box *sandbox.Sandbox, binary string, steps []step, path string) error {
	if _, err := box.StartController(ctx); err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	recorder := exec.CommandContext(ctx, binary, "record", "--kubeconfig", box.ControlPlane.Kubeconfig)
	recorder.Stdout, recorder.Stderr = file, os.Stderr
	if err := recorder.Start(); err != nil {
		return errors.Join(err, file.Close())
	}
	return errors.Join(play(ctx, box, steps), recorder.Process.Signal(os.Interrupt), recorder.Wait(), file.Close())
}

func play(ctx context.Context, box *sandbox.Sandbox, steps []step) (err error) {
	start := time.Now()
	for _, next := range steps {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Until(start.Add(time.Duration(next.At * float64(time.Second))))):
		}
		if next.Apply != nil {
			err = box.Apply(ctx, next.Apply)
		} else if next.Delete != nil {
			err = box.Client.Delete(ctx, next.Delete)
		}
		if err != nil {
			return fmt.Errorf("at %v seconds: %w", next.At, err)
		}
	}
	return nil
}

// compareWithReplay fails unless the two agree within a tenth in cost, and within a quarter or ten in evictions.
func compareWithReplay(ctx context.Context, out io.Writer, options sandbox.Options, path string) error {
	var boot time.Duration
	for _, each := range options.BootTimes {
		boot += each / time.Duration(len(options.BootTimes))
	}
	replay := exec.CommandContext(ctx, options.Binary, "replay", "-f", path, "--region", fakeaws.Region, "-o", "json",
		"--boot-time", boot.String(), "--shutdown-time", "0s", "--pod-ready-time", "0s", "--pod-stop-time", "0s")
	replay.Stderr = os.Stderr
	text, err := replay.Output()
	var replayed figures
	if err = errors.Join(err, json.Unmarshal(text, &replayed)); err != nil || replayed.Recorded == nil {
		return errors.Join(errors.New("stowage replay gave no figures for the recording"), err)
	}
	live, hours := replayed.Recorded, replayed.Seconds/time.Hour.Seconds()
	say(out, "Live:     $%.3f an hour, %d evictions, %d launches.", live.Cost/hours, live.Evictions, live.Launches)
	say(out, "Replayed: $%.3f an hour, %d evictions, %d launches.", replayed.Cost/hours, replayed.Evictions, replayed.Launches)
	if math.Abs(replayed.Cost-live.Cost) > live.Cost/10 || max(replayed.Evictions-live.Evictions, live.Evictions-replayed.Evictions) > max(10, live.Evictions/4) {
		return errors.New("the replay does not agree with what happened")
	}
	return nil
}
