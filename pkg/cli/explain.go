package cli

import (
	"errors"
	"fmt"
	"io"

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

// question is what the kinds of explain share.
type question struct {
	input   inputFlags
	planner plannerFlags
	output  *choice
}

// answer returns a report, and a function that prints it for people.
type answer func(in *source.Input, name string, options disrupt.Options) (report any, printTo func(*page), err error)

// ask completes a command that takes one name. Unless it is about disruption, it
// has none of the settings for that.
func (q *question) ask(command *cobra.Command, disruption bool, find answer) *cobra.Command {
	q.output = newChoice("table", "json")
	q.input.register(command)
	q.output.register(command)
	if disruption {
		q.planner.register(command)
		q.input.registerPolicy(command)
	} else {
		all := &cobra.Command{}
		q.planner.register(all)
		command.Flags().AddFlag(all.Flag("preference-policy"))
		command.Flags().AddFlag(all.Flag("min-values-policy"))
	}
	command.Args = func(command *cobra.Command, args []string) error {
		if len(args) != 1 || args[0] == "" {
			return fmt.Errorf("give the name of one %s, and put -f before each file or directory", command.Name())
		}
		return nil
	}
	command.RunE = func(command *cobra.Command, args []string) error {
		options := q.planner.options()
		if err := source.CheckSettings(options); err != nil {
			return err
		}
		in, err := q.input.load(command)
		if err != nil {
			return err
		}
		status := startProgress(command.ErrOrStderr())
		status.set("Planning")
		report, printTo, err := find(in, args[0], options)
		status.stop()
		if err != nil {
			return err
		}
		if err := q.write(command.OutOrStdout(), report, printTo); err != nil {
			return fmt.Errorf("writing the report: %w", err)
		}
		if pod, isPod := report.(*diagnose.PodReport); isPod && pod.State == diagnose.Unschedulable {
			return errUnschedulable
		}
		return nil
	}
	return command
}

func (q *question) write(w io.Writer, report any, printTo func(*page)) error {
	if q.output.value == "json" {
		return writeJSON(w, report)
	}
	p := page{palette: paletteOf(w)}
	printTo(&p)
	_, err := io.WriteString(w, p.text.String())
	return err
}

func newExplainPodCommand() *cobra.Command {
	var q question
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
	q.ask(command, false, func(in *source.Input, name string, options disrupt.Options) (any, func(*page), error) {
		if namespace != "" {
			name = namespace + "/" + name
		}
		report, err := diagnose.Pod(command.Context(), in.Cluster, name, in.Namespace, options.Options)
		if err != nil {
			return nil, nil, err
		}
		report.Warnings = append(report.Warnings, in.Warnings...)
		return report, func(p *page) { p.podReport(report) }, nil
	})
	command.Flags().StringVarP(&namespace, "namespace", "n", "", "`namespace` of the pod (default: that of the context, and then any)")
	return command
}

func newExplainNodeCommand() *cobra.Command {
	var q question
	command := &cobra.Command{
		Use:     "node NAME",
		Aliases: []string{"nodes", "no", "nodeclaim"},
		Short:   "Say why a node stays, or why the next round removes it",
		Example: `  stowage explain node ip-10-0-1-7.ec2.internal
  stowage explain node general-x7k2p -f cluster.json --min-saving 0`,
	}
	return q.ask(command, true, func(in *source.Input, name string, options disrupt.Options) (any, func(*page), error) {
		in.MarkDrifted()
		options.PendingOnly, options.Rebalancing.Policy = true, in.Policy
		report, err := diagnose.Node(command.Context(), in.Cluster, name, options)
		if err != nil {
			return nil, nil, err
		}
		report.Warnings = append(report.Warnings, in.Warnings...)
		return report, func(p *page) { p.nodeReport(report) }, nil
	})
}

func newExplainPoolCommand() *cobra.Command {
	var q question
	command := &cobra.Command{
		Use:     "pool NAME",
		Aliases: []string{"pools", "nodepool", "nodepools"},
		Short:   "Say what a NodePool can launch, and what each requirement removes",
		Example: `  stowage explain pool general
  stowage explain pool general -f pools.yaml --region eu-west-1 -o json`,
	}
	return q.ask(command, false, func(in *source.Input, name string, options disrupt.Options) (any, func(*page), error) {
		report, err := diagnose.Pool(in.Cluster, name, options.Options)
		if err != nil {
			return nil, nil, err
		}
		report.Warnings = append(report.Warnings, in.Warnings...)
		return report, func(p *page) { p.poolReport(report) }, nil
	})
}
