// Package cli is the stowage command.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"

	"github.com/samber/lo"
	"github.com/spf13/cobra"

	"github.com/stowage-sh/stowage/pkg/internal/kube/version"
)

const (
	exitOK            = 0
	exitError         = 1
	exitUnschedulable = 2
)

// errUnschedulable ends a command whose output has already said what is wrong.
var errUnschedulable = errors.New("some pods have no place")

// Run runs the command with the arguments that follow the program's name, and
// returns its exit status: 0 for success, 2 for a plan in which some pod has no
// place, and 1 for an error.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := newRootCommand()
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	addCompletions(root)
	// Given nil, cobra would read os.Args.
	root.SetArgs(append([]string{}, adaptToKubectl(root, os.Args[0], args)...))

	switch err := root.ExecuteContext(ctx); {
	case err == nil:
		return exitOK
	case errors.Is(err, errUnschedulable):
		return exitUnschedulable
	default:
		lines := lo.Map(strings.Split(strings.TrimSpace(err.Error()), "\n"), func(line string, _ int) string { return printable(line) })
		_, _ = fmt.Fprintln(stderr, paint(stderr, red, "error:"), strings.Join(lines, "\n       "))
		return exitError
	}
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "stowage",
		Short: "Stowage launches the Kubernetes nodes that pending pods need, at least cost",
		Example: `  stowage savings                        # what your cluster costs, and what it could
  stowage plan -f pools.yaml -f apps/    # the nodes that manifests need`,
		Version:       version.Version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate(versionLine())
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w; see '%s --help'", err, command.CommandPath())
	})
	root.AddCommand(newCatalogCommand(), newControllerCommand(), newConvertCommand(), newExplainCommand(),
		newPlanCommand(), newRecordCommand(), newReleaseCommand(), newReplayCommand(), newSavingsCommand(), newSnapshotCommand(), newVersionCommand())
	return root
}

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: "  stowage version",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			_, err := io.WriteString(command.OutOrStdout(), versionLine())
			return err
		},
	}
}

func versionLine() string {
	return fmt.Sprintf("stowage %s (commit %s, %s, %s/%s)\n", version.Version, version.Commit, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
