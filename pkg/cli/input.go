package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/offline"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/source"
)

// inputFlags say where a command's cluster and prices come from.
type inputFlags struct {
	given source.Options
	live  source.Live
}

// register adds all the flags.
func (f *inputFlags) register(command *cobra.Command) {
	f.registerCluster(command)
	flags := command.Flags()
	flags.StringVar(&f.given.Region, "region", "", "AWS `region` of the built-in catalog (default: that of the zones in the input, or us-east-1)")
	flags.StringVar(&f.given.CatalogFile, "catalog", "", "JSON `file` of instance types and prices that replaces the built-in catalog")
	flags.Func("now", "`time` to plan at, in RFC 3339 (default: that of a snapshot, or the present)", func(text string) (err error) {
		if f.given.Now, err = time.Parse(time.RFC3339, text); err != nil {
			return errors.New("must be a time such as 2026-01-15T12:00:00Z")
		}
		return nil
	})
}

// registerCluster adds only the flags that say where objects come from.
func (f *inputFlags) registerCluster(command *cobra.Command) {
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringArrayVarP(&f.given.Paths, "filename", "f", nil, "`path` of a manifest file or a directory, or - for standard input; may be repeated (default: read the live cluster)")
	flags.StringVar(&f.live.Kubeconfig, "kubeconfig", "", "kubeconfig `file` of the live cluster (default: $KUBECONFIG, or ~/.kube/config)")
	flags.StringVar(&f.live.Context, "context", "", "`name` of the kubeconfig context (default: the current one)")
	// This fails only if the flag is missing.
	_ = command.RegisterFlagCompletionFunc("context", func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		return f.live.Contexts(), cobra.ShellCompDirectiveNoFileComp
	})
}

// registerPolicy adds the flag for a command that follows a descheduler policy.
func (f *inputFlags) registerPolicy(command *cobra.Command) {
	command.Flags().StringVar(&f.live.DeschedulerPolicy, "descheduler-policy", "", "`namespace/name` of a ConfigMap in the live cluster that holds a DeschedulerPolicy")
}

// options returns what the flags say.
func (f *inputFlags) options(command *cobra.Command, status *progress) (source.Options, error) {
	options := f.given
	options.Provider, options.Stdin, options.Progress = offline.Provider{}, command.InOrStdin(), status.set
	if len(options.Paths) == 0 {
		options.Live = &f.live
	}
	for _, name := range []string{"kubeconfig", "context", "descheduler-policy"} {
		if options.Live == nil && command.Flags().Changed(name) {
			return options, fmt.Errorf("--%s is for a live cluster, and with -f none is read; leave out one of them", name)
		}
	}
	return options, nil
}

// load reads the cluster that the flags name.
func (f *inputFlags) load(command *cobra.Command) (*source.Input, error) {
	status := startProgress(command.ErrOrStderr())
	defer status.stop()
	options, err := f.options(command, status)
	if err != nil {
		return nil, err
	}
	return source.Load(command.Context(), options)
}

// noArguments is for a command whose files come with -f.
func noArguments(_ *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("unexpected argument %q; put -f before each file or directory", args[0])
	}
	return nil
}

func printWarnings(command *cobra.Command, warnings []string) {
	for _, warning := range warnings {
		command.PrintErrln("warning:", printable(warning))
	}
}
