// Command sandbox runs Stowage against a real Kubernetes control plane and a
// simulated AWS on this machine. designs/testing.md describes it.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/klog/v2"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/stowage-sh/stowage/test/sandbox"
)

func main() { os.Exit(run()) }

func run() int {
	logf.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()

	err := newRootCommand().ExecuteContext(ctx)
	switch {
	case err == nil:
		return 0
	case ctx.Err() != nil:
		fmt.Fprintln(os.Stderr, "Interrupted.")
		return 130
	default:
		fmt.Fprintln(os.Stderr, "Error:", err)
		return 1
	}
}

// environment holds the flags that every command shares.
type environment struct {
	options sandbox.Options
	logs    string
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:               "sandbox",
		Short:             "Run Stowage against a real control plane and a simulated AWS",
		SilenceUsage:      true,
		SilenceErrors:     true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	env := &environment{}
	flags := root.PersistentFlags()
	flags.StringVar(&env.options.Binary, "binary", "bin/stowage", "path of the stowage binary")
	flags.StringVar(&env.options.Chart, "chart", "charts/stowage", "path of the Helm chart")
	flags.StringArrayVar(&env.options.ChartValues, "set", nil, "a chart value, such as settings.disableReservations=true")
	flags.StringVar(&env.options.ClusterName, "cluster-name", sandbox.DefaultClusterName, "the cluster's name, and the value of karpenter.sh/discovery on its subnets and security group")
	flags.DurationSliceVar(&env.options.BootTimes, "boot-times",
		[]time.Duration{5 * time.Second, 11 * time.Second, 8 * time.Second, 15 * time.Second, 6 * time.Second, 13 * time.Second, 9 * time.Second},
		"times from launch to a ready node, given to instances in turn")
	flags.StringVar(&env.logs, "logs", ".sandbox", "directory under which each run gets a directory for its logs")
	root.AddCommand(newUpCommand(env), newDemoCommand(env), newPlayCommand(env), newRunCommand(env), newSettleCommand(env))
	return root
}

// with starts a sandbox, calls use, and stops the sandbox whatever happens.
func (e *environment) with(command *cobra.Command, use func(*sandbox.Sandbox) error) (err error) {
	options := e.options
	if options.Binary, err = filepath.Abs(options.Binary); err != nil {
		return err
	}
	if _, err := os.Stat(options.Binary); err != nil {
		return fmt.Errorf("%w; run `make build`, or pass --binary", err)
	}
	if err := os.MkdirAll(e.logs, 0o750); err != nil {
		return err
	}
	if options.Dir, err = os.MkdirTemp(e.logs, command.Name()+"-"); err != nil {
		return err
	}
	out := command.OutOrStdout()
	say(out, "Starting etcd, kube-apiserver, kube-controller-manager, kube-scheduler and a simulated AWS.")
	box, err := sandbox.Start(command.Context(), options)
	if err != nil {
		return err
	}
	defer func() {
		err = errors.Join(err, box.Stop())
		say(out, "\nThe sandbox has stopped. Its logs are in %s.", options.Dir)
	}()
	return use(box)
}

// withWorkload is like with, but first loads the manifests at path, so that a bad file starts nothing.
func (e *environment) withWorkload(command *cobra.Command, path string, use func(*sandbox.Sandbox, []*unstructured.Unstructured) error) error {
	workload, err := sandbox.Load(path)
	if err != nil {
		return err
	}
	return e.with(command, func(box *sandbox.Sandbox) error { return use(box, workload) })
}

// say prints a line. Output that cannot be written must not keep the sandbox from
// finishing or cleaning up.
func say(out io.Writer, format string, args ...any) {
	_, _ = fmt.Fprintf(out, format+"\n", args...)
}
