package cli

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/stowage-sh/stowage/pkg/internal/cluster/source"
)

func newRecordCommand() *cobra.Command {
	var input inputFlags
	var length time.Duration
	command := &cobra.Command{
		Use:   "record",
		Short: "Write a live cluster's timeline, for replay",
		Long: `Record watches a cluster and writes its timeline to standard output, until it is
interrupted. It only reads, and keeps no more fields than a snapshot does.

It also notes the nodes and evictions that really happen, so that 'stowage replay' can
set them beside what Stowage would have done.`,
		Example: `  stowage record --context prod --for 24h > day.jsonl
  stowage replay -f day.jsonl`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if length <= 0 || length > source.LongestRecording {
				return fmt.Errorf("--for is %s; give more than 0s, and at most %s", length, source.LongestRecording)
			}
			ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			return input.use(command, func(from source.Options) error {
				return source.Record(ctx, from, source.Recording{
					To: command.OutOrStdout(), Length: length, Warn: func(warning string) { command.PrintErrln("warning:", printable(warning)) },
				})
			})
		},
	}
	command.Flags().DurationVar(&length, "for", source.LongestRecording, "how long to record")
	input.registerLive(command)
	input.registerPolicy(command)
	return command
}
