// Command soak runs Stowage in the sandbox under constant churn and seeded faults,
// and fails if the independent watcher finds a promise broken. designs/testing.md
// describes it.
package main

import (
	"context"
	"errors"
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
)

type settings struct {
	binary, chart, logs string
	seed                uint64
	length, settle      time.Duration
	// without names the guard to remove, if any.
	without string
}

func main() {
	if err := command(); err != nil {
		say("FAILED: %v", err)
		os.Exit(1)
	}
}

func command() (err error) {
	logf.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	var s settings
	pflag.StringVar(&s.binary, "binary", "bin/stowage", "path of the stowage binary")
	pflag.StringVar(&s.chart, "chart", "charts/stowage", "path of the Helm chart")
	pflag.StringVar(&s.logs, "logs", ".sandbox", "directory under which the run gets a directory for its logs")
	pflag.Uint64Var(&s.seed, "seed", 1, "decides the faults, their moments and the churn")
	pflag.DurationVar(&s.length, "length", 30*time.Minute, "how long faults are injected")
	pflag.DurationVar(&s.settle, "settle", 20*time.Minute, "how long the cluster may then take to come to rest")
	pflag.StringVar(&s.without, "without", "", "build the controller without this guard, and pass only if the watcher notices")
	pflag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if s.length <= 0 || s.settle <= 0 {
		return errors.New("--length and --settle must be positive")
	}
	if err := os.MkdirAll(s.logs, 0o750); err != nil {
		return err
	}
	if s.logs, err = os.MkdirTemp(s.logs, "soak-"); err != nil {
		return err
	}
	say("Seed %d. The logs are in %s.", s.seed, s.logs)
	if s.without != "" {
		return soakWithout(ctx, s)
	}
	if s.binary, err = filepath.Abs(s.binary); err != nil {
		return err
	}
	if err := soak(ctx, s, nil); err != nil {
		return err
	}
	say("PASSED: no violation.")
	return nil
}

func say(format string, args ...any) {
	fmt.Printf("%s %s\n", time.Now().UTC().Format("15:04:05.000"), fmt.Sprintf(format, args...))
}

// pause reports whether the time passed before the context ended.
func pause(ctx context.Context, length time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(length):
		return true
	}
}
