package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/stowage-sh/stowage/pkg/internal/cluster/source"
	"github.com/stowage-sh/stowage/pkg/internal/planner/diagnose"
	"github.com/stowage-sh/stowage/pkg/internal/planner/disrupt"
)

func newExplainCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "explain pod|node|pool NAME",
		Short: "Say why a pod waits, why a node stays, or what a pool can launch",
		Long: `Explain runs the controller's planner and reports on one pod, node or NodePool.

It reads the cluster of your kubeconfig, or files with -f. It changes nothing, and needs
no AWS account.`,
		Example: `  stowage explain pod shop/web-7d4b9c-x2x8p
  stowage explain node ip-10-0-1-7.ec2.internal -o json
  stowage explain pool general -f pools.yaml`,
		// The flags belong to the kinds, and a wrong kind is the more useful complaint.
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("cannot explain %q; give pod, node or pool, and then a name", args[0])
			}
			return errors.New("nothing to explain; give pod, node or pool, and then a name")
		},
	}
	command.AddCommand(newExplainPodCommand(), newExplainNodeCommand(), newExplainPoolCommand())
	return command
}

// explainOne completes a command that takes one name, finds a report on it and describes that.
// Unless it is about disruption, it has none of the settings for that.
func explainOne[R diagnose.Report](command *cobra.Command, disruption bool, describe func(*page, R), find func(in *source.Input, name string, settings disrupt.Options) (R, error)) *cobra.Command {
	q := newQuery(command)
	q.registerSettings(disruption)
	if disruption {
		q.registerEvictionCost()
		q.registerPolicy(command)
	}
	command.RunE = func(_ *cobra.Command, args []string) error {
		if len(args) != 1 || args[0] == "" {
			return fmt.Errorf("give the name of one %s, and put -f before each file or directory", command.Name())
		}
		var report R
		if err := q.run(func(in *source.Input, _ func(string)) (err error) {
			if report, err = find(in, args[0], q.settings()); err == nil {
				report.Warn(in.Warnings...)
			}
			return err
		}); err != nil {
			return err
		}
		pod, isPod := any(report).(*diagnose.PodReport)
		return q.write("report", report, isPod && pod.State == diagnose.Unschedulable, func(p *page) { describe(p, report) })
	}
	return command
}

func newExplainPodCommand() *cobra.Command {
	var namespace string
	command := &cobra.Command{
		Use:     "pod [NAMESPACE/]NAME",
		Aliases: []string{"pods", "po"},
		Short:   "Say where a pod goes, or why it has no place and what would give it one",
		Long: `For a pod, explain shows what each node says to it, and for each NodePool which rule
removes how many instance types. If the pod has no place, it lists the smallest changes
with which a new plan does place it.

The exit status is 2 if the pod has no place, and 1 on an error.`,
		Example: `  stowage explain pod -n shop web-7d4b9c-x2x8p
  stowage explain pod report -f examples/ -o json`,
	}
	explainOne(command, false, (*page).podReport, func(in *source.Input, name string, options disrupt.Options) (*diagnose.PodReport, error) {
		if namespace != "" {
			name = namespace + "/" + name
		}
		return diagnose.Pod(command.Context(), in.Cluster, name, in.Namespace, options.Options)
	})
	command.Flags().StringVarP(&namespace, "namespace", "n", "", "`namespace` of the pod (default: that of the context, and then any)")
	return command
}

func newExplainNodeCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "node NAME",
		Aliases: []string{"nodes", "no", "nodeclaim"},
		Short:   "Say why a node stays, or why the next round removes it",
		Example: `  stowage explain node ip-10-0-1-7.ec2.internal
  stowage explain node general-x7k2p -f cluster.json --min-saving 0`,
	}
	return explainOne(command, true, (*page).nodeReport, func(in *source.Input, name string, options disrupt.Options) (*diagnose.NodeReport, error) {
		in.MarkDrifted()
		options.PendingOnly, options.Rebalancing.Policy = true, in.Policy
		return diagnose.Node(command.Context(), in.Cluster, name, options)
	})
}

func newExplainPoolCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "pool NAME",
		Aliases: []string{"pools", "nodepool", "nodepools"},
		Short:   "Say what a NodePool can launch, and what each requirement removes",
		Example: `  stowage explain pool general
  stowage explain pool general -f pools.yaml --region eu-west-1 -o json`,
	}
	return explainOne(command, false, (*page).poolReport, func(in *source.Input, name string, options disrupt.Options) (*diagnose.PoolReport, error) {
		return diagnose.Pool(in.Cluster, name, options.Options)
	})
}
