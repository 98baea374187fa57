// Command scale measures the controller on the state of a large cluster, and fails if
// a figure is out of bounds. Run it from the repository's root, on Linux.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"github.com/samber/lo"
	"github.com/spf13/pflag"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

const (
	mostBytes   = 1 << 30
	longestWait = 2 * time.Second
	mostIdleCPU = 0.03
)

type settings struct {
	binary, logs string
	idle         time.Duration
	fed, real    []int
}

func main() {
	var s settings
	pflag.StringVar(&s.binary, "binary", "bin/stowage", "path of the stowage binary")
	pflag.StringVar(&s.logs, "logs", ".sandbox", "directory under which each run gets a directory for its logs")
	pflag.DurationVar(&s.idle, "idle", 5*time.Minute, "the least time for which to watch the idle cluster")
	pflag.IntSliceVar(&s.fed, "nodes", []int{500, 5000}, "the sizes of the fed clusters, at 30 pods a node; 0 for none")
	pflag.IntSliceVar(&s.real, "real-nodes", []int{50, 500}, "the sizes of the clusters that the sandbox really runs, at 22 pods a node; 0 for none")
	pflag.Parse()
	log.SetLogger(logr.Discard())
	if err := run(s); err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}

func run(s settings) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if s.binary, err = filepath.Abs(s.binary); err != nil {
		return err
	}
	if err := os.MkdirAll(s.logs, 0o750); err != nil {
		return err
	}
	clusters := slices.Concat(
		lo.Map(lo.Compact(s.fed), func(size, _ int) subject { return &fed{size: size} }),
		lo.Map(lo.Compact(s.real), func(size, _ int) subject { return running{size} }))
	var misses []error
	for _, cluster := range clusters {
		f, err := measure(ctx, s, cluster)
		if err != nil {
			return err
		}
		fmt.Println(f)
		misses = append(misses, f.misses())
	}
	return errors.Join(misses...)
}

func (f figures) String() string {
	size := fmt.Sprintf("%d nodes, %d pods", f.nodes, f.pods)
	if f.scaleUp > 0 {
		size += fmt.Sprintf(", all running after %.0f s", f.scaleUp.Seconds())
	}
	return fmt.Sprintf("%s: peak memory %d MiB; %.1f s of CPU to start; idle at %.1f%% of a core with %d writes; pod to claim in %.2f s (median) and %.2f s (worst of %d)",
		size, f.peakBytes>>20, f.startCPU.Seconds(), 100*f.idleCPU, len(f.idleWrites), f.waits[len(f.waits)/2].Seconds(), slices.Max(f.waits).Seconds(), len(f.waits))
}

func (f figures) misses() error {
	return errors.Join(
		lo.Validate(f.peakBytes < mostBytes, "%d nodes took 1 GiB or more", f.nodes),
		lo.Validate(slices.Max(f.waits) <= longestWait, "%d nodes kept a pod waiting for over %s", f.nodes, longestWait),
		lo.Validate(f.idleCPU <= mostIdleCPU, "%d idle nodes took over %.0f%% of a core", f.nodes, 100*mostIdleCPU),
		lo.Validate(len(f.idleWrites) == 0, "%d idle nodes caused writes, such as %v", f.nodes, lo.Slice(f.idleWrites, 0, 5)))
}
