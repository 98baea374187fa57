package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/prometheus/procfs"
	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/test/sandbox"
	"github.com/stowage-sh/stowage/test/sandbox/feed"
)

// patience bounds each wait. A large cluster plans disruption only every five minutes.
const patience = 30 * time.Minute

// figures are what one size measured.
type figures struct {
	nodes, pods int
	// least is how many nodes the controller must see throughout.
	least int
	// scaleUp is the time that a real cluster took to run its pods.
	scaleUp time.Duration
	// startCPU is spent from the start until the cluster is at rest.
	startCPU time.Duration
	// idleCPU is a share of one core.
	idleCPU    float64
	idleWrites []string
	// waits are from a pod's creation to its claim's, shortest first.
	waits     []time.Duration
	peakBytes uint64
}

// subject is a cluster to measure the controller on.
type subject interface {
	// prepare runs before the controller starts, and returns what to add to its watches.
	prepare(ctx context.Context, box *sandbox.Sandbox) (feed.Objects, error)
	// await returns once every pod runs. The nodes and pods in its figures are the fed ones.
	await(ctx context.Context, box *sandbox.Sandbox) (figures, error)
}

func measure(ctx context.Context, s settings, cluster subject) (f figures, err error) {
	dir, err := os.MkdirTemp(s.logs, "scale-")
	if err != nil {
		return f, err
	}
	box, err := sandbox.Start(ctx, sandbox.Options{Dir: dir, Binary: s.binary, Chart: "charts/stowage", BootTimes: []time.Duration{3 * time.Second}})
	if err != nil {
		return f, err
	}
	defer func() { err = errors.Join(err, box.Err(), box.Stop()) }()
	if err := applySeed(ctx, box); err != nil {
		return f, err
	}
	objects, err := cluster.prepare(ctx, box)
	if err != nil {
		return f, err
	}
	proxy, err := feed.Start(box.ControlPlane.Config, box.Client.Scheme(), objects)
	if err != nil {
		return f, err
	}
	defer proxy.Close()
	kubeconfig := filepath.Join(box.Dir(), "fed-kubeconfig")
	if err := proxy.WriteKubeconfig(kubeconfig); err != nil {
		return f, err
	}
	// The chart passes a container's memory limit on in this way.
	controller, err := box.StartController(ctx, "KUBECONFIG="+kubeconfig, fmt.Sprint("MEMORY_LIMIT=", mostBytes), "ENABLE_PROFILING=true", everyRoundSearches)
	if err != nil {
		return f, err
	}
	defer controller.Kill()
	fmt.Printf("The controller has started. Metrics and profiles: %s; log: %s\n", controller.MetricsURL, controller.LogPath)
	process, err := procfs.NewProc(controller.PID())
	if err != nil {
		return f, err
	}

	if f, err = cluster.await(ctx, box); err != nil {
		return f, err
	}
	outcome, err := awaitRest(ctx, box, controller, proxy.Writes)
	if err != nil {
		return f, err
	}
	f.nodes, f.pods = f.nodes+lo.CountBy(outcome.Machines, sandbox.Machine.Open), f.pods+len(outcome.Pods)+outcome.DaemonSetPodsReady
	if f.startCPU, err = cpuTime(process); err != nil {
		return f, err
	}
	began := time.Now()
	if err := watchIdle(ctx, controller, s.idle, f.least); err != nil {
		return f, err
	}
	busy, err := cpuTime(process)
	if err != nil {
		return f, err
	}
	f.idleCPU, f.idleWrites = (busy-f.startCPU).Seconds()/time.Since(began).Seconds(), proxy.Writes()
	if f.waits, err = probe(ctx, box); err != nil {
		return f, err
	}
	status, err := process.NewStatus()
	f.peakBytes = status.VmHWM
	return f, err
}

func cpuTime(process procfs.Proc) (time.Duration, error) {
	stat, err := process.Stat()
	return time.Duration(stat.CPUTime() * float64(time.Second)), err
}

func sleep(ctx context.Context, span time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(span):
	}
	return ctx.Err()
}

// everyRoundSearches is the setting under which the controller works hardest.
const everyRoundSearches = "EVICTION_COST=0s"
