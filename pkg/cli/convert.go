package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/convert"
)

func newConvertCommand() *cobra.Command {
	var paths []string
	command := &cobra.Command{
		Use:   "convert -f FILE|DIR|- [-f ...]",
		Short: "Rewrite Karpenter's v1beta1 manifests as v1",
		Long: `Convert rewrites the NodePools, EC2NodeClasses and NodeClaims of v1beta1 as v1, with
their comments, and passes other documents through. It writes YAML to standard output
and changes no file.

Give a class together with all its pools, because their kubelet settings move into it.`,
		Example: `  stowage convert -f old/ > v1.yaml
  helm template ./nodes | stowage convert -f - | kubectl diff -f -`,
		Args: noArguments,
		RunE: func(command *cobra.Command, _ []string) error {
			if len(paths) == 0 {
				return errors.New("no manifests; give a file or directory with -f, or standard input with -f -")
			}
			text, warnings, err := convert.Files(paths, command.InOrStdin())
			if err != nil {
				return err
			}
			return writeFile(command, text, warnings)
		},
	}
	command.Flags().StringArrayVarP(&paths, "filename", "f", nil, "`path` of a manifest file or a directory, or - for standard input; may be repeated")
	return command
}
