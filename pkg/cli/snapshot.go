package cli

import (
	"github.com/spf13/cobra"

	"github.com/stowage-sh/stowage/pkg/internal/cluster/source"
)

func newSnapshotCommand() *cobra.Command {
	var input inputFlags
	command := &cobra.Command{
		Use:   "snapshot",
		Short: "Save a cluster to a file, for planning elsewhere and for bug reports",
		Long: `Snapshot writes what planning reads of a cluster to standard output. Give the file to
plan, savings or explain with -f: they work at the time at which it was taken.

Only listed fields are kept, so it has no environment values, commands, arguments, user
data, Secrets or other programs' annotations. It does have the names and labels of
objects, the names of images, and the IDs of instances and subnets.`,
		Example: `  stowage snapshot --context prod > cluster.json
  stowage savings -f cluster.json
  stowage snapshot -f manifests/ > report.json`,
		Args: noArguments,
		RunE: func(command *cobra.Command, _ []string) error {
			var text []byte
			var warnings []string
			if err := input.use(command, func(from source.Options) (err error) {
				text, warnings, err = source.Snapshot(command.Context(), from)
				return err
			}); err != nil {
				return err
			}
			return writeFile(command, text, warnings)
		},
	}
	input.registerCluster(command)
	input.registerPolicy(command)
	return command
}
