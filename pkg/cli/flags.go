package cli

import (
	"fmt"
	"strings"

	"github.com/samber/lo"
	"github.com/spf13/cobra"

	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/offline"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/source"
)

// inputFlags say where a command's cluster and prices come from.
type inputFlags struct {
	given source.Options
	live  source.Live
}

// registerCluster adds the flags that say where objects come from.
func (f *inputFlags) registerCluster(command *cobra.Command) {
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringArrayVarP(&f.given.Paths, "filename", "f", nil, "`path` of a manifest file or a directory, or - for standard input; may be repeated (default: read the live cluster)")
	f.registerLive(command)
}

// registerPrices adds the flags that say where instance types and prices come from.
func (f *inputFlags) registerPrices(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&f.given.Region, "region", "", "AWS `region` of the built-in catalog (default: that of the zones in the input, or us-east-1)")
	flags.StringVar(&f.given.CatalogFile, "catalog", "", "JSON `file` of instance types and prices that replaces the built-in catalog")
}

// registerLive adds the flags that name a live cluster.
func (f *inputFlags) registerLive(command *cobra.Command) {
	flags := command.Flags()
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

// use runs work on the source that the flags name, and shows its progress.
func (f *inputFlags) use(command *cobra.Command, work func(source.Options) error) error {
	from := f.given
	if len(from.Paths) == 0 {
		from.Live = &f.live
	} else if name, given := firstGiven(command, "kubeconfig", "context", "descheduler-policy"); given {
		return fmt.Errorf("--%s is for a live cluster, and with -f none is read; leave out one of them", name)
	}
	return withProgress(command.ErrOrStderr(), func(tell func(string)) error {
		from.Provider, from.Stdin, from.Progress = offline.Provider{}, command.InOrStdin(), tell
		return work(from)
	})
}

func firstGiven(command *cobra.Command, flags ...string) (name string, given bool) {
	return lo.Find(flags, command.Flags().Changed)
}

// noArguments is for a command whose files come with -f.
func noArguments(_ *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("unexpected argument %q; put -f before each file or directory", args[0])
	}
	return nil
}

// choice is a flag with a few possible values, of which the first is the default.
type choice struct {
	value   string
	allowed []string
}

func newChoice(allowed ...string) *choice { return &choice{value: allowed[0], allowed: allowed} }

func (c *choice) String() string { return c.value }
func (c *choice) Type() string   { return strings.Join(c.allowed, "|") }

func (c *choice) Set(text string) error {
	value, known := lo.Find(c.allowed, func(value string) bool { return strings.EqualFold(value, text) })
	if !known {
		return fmt.Errorf("must be %s", strings.Join(c.allowed, " or "))
	}
	c.value = value
	return nil
}
