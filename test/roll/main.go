// Command roll drifts a pool of nodes with slow pods in the sandbox, and kills the
// controller twice. It fails unless every node is replaced without any workload
// noticing. designs/testing.md describes it.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/pflag"
	"k8s.io/klog/v2"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/stowage-sh/stowage/test/sandbox/kubelet"
)

type settings struct {
	binary, chart, logs string
	nodes               int
	podTimes            kubelet.PodTimes
	jobTime, timeout    time.Duration
}

func main() {
	if err := command(); err != nil {
		say("FAILED:\n%v", err)
		os.Exit(1)
	}
	say("PASSED: every node was replaced, and no workload noticed.")
}

func command() (err error) {
	logf.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	var s settings
	pflag.StringVar(&s.binary, "binary", "bin/stowage", "path of the stowage binary")
	pflag.StringVar(&s.chart, "chart", "charts/stowage", "path of the Helm chart")
	pflag.StringVar(&s.logs, "logs", ".sandbox", "directory under which the run gets a directory for its logs")
	pflag.IntVar(&s.nodes, "nodes", 30, "how many nodes the workloads fill")
	pflag.DurationVar(&s.podTimes.ReadyAfter, "ready-after", 8*time.Second, "how long a pod takes to get ready")
	pflag.DurationVar(&s.podTimes.StopsAfter, "stops-after", 4*time.Second, "how long a pod takes to stop")
	pflag.DurationVar(&s.jobTime, "job-time", 5*time.Minute, "how long a Job runs")
	pflag.DurationVar(&s.timeout, "timeout", 25*time.Minute, "how long the roll may take, from the drift until the cluster is at rest")
	pflag.Parse()
	if s.nodes < fewestNodes {
		return fmt.Errorf("--nodes must be at least %d, to hold a workload of every kind", fewestNodes)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if s.binary, err = filepath.Abs(s.binary); err != nil {
		return err
	}
	if err := os.MkdirAll(s.logs, 0o750); err != nil {
		return err
	}
	if s.logs, err = os.MkdirTemp(s.logs, "roll-"); err != nil {
		return err
	}
	say("The logs are in %s.", s.logs)
	return roll(ctx, s)
}

func say(format string, args ...any) {
	fmt.Printf("%s %s\n", time.Now().UTC().Format("15:04:05"), fmt.Sprintf(format, args...))
}
