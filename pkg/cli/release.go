package cli

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/samber/lo"
	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/classes"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/election"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/source"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/options"
	"github.com/stowage-sh/stowage/pkg/internal/executor/handback"
	"github.com/stowage-sh/stowage/pkg/operator"
)

func newReleaseCommand() *cobra.Command {
	var cluster source.Live
	var lease string
	var dryRun, force bool
	command := &cobra.Command{
		Use:   "release",
		Short: "Hand a cluster's nodes back to Karpenter",
		Long: `Remove Stowage's taints, its cordons and the marks of its work in flight, and
leave the drift hashes so that Karpenter replaces no node on their account.
Nothing is drained or deleted, and it is safe to run again.

Run it after Stowage's controller has stopped, and before Karpenter starts.`,
		Example: "  stowage release --dry-run\n  stowage release --context production",
		Args:    cobra.NoArgs,
	}
	flags := command.Flags()
	flags.StringVar(&cluster.Kubeconfig, "kubeconfig", "", "kubeconfig `file` of the cluster (default: $KUBECONFIG, or ~/.kube/config)")
	flags.StringVar(&cluster.Context, "context", "", "`name` of the kubeconfig context (default: the current one)")
	flags.StringVar(&lease, "leader-election-name", options.DefaultLease, "`name` of the controller's Lease")
	flags.BoolVar(&dryRun, "dry-run", false, "list the changes, and make none")
	flags.BoolVar(&force, "force", false, "go on although the Lease is held, as it is if Karpenter has started already")
	command.RunE = func(command *cobra.Command, _ []string) error {
		kube, err := writingClient(&cluster)
		if err != nil {
			return err
		}
		if !dryRun && !force {
			if holder, err := election.Holder(command.Context(), kube, lease, time.Now()); err != nil {
				return err
			} else if holder != "" {
				return fmt.Errorf("a controller holds the Lease %s; stop Stowage first, or add --force if that is Karpenter", holder)
			}
		}
		result, err := handback.Clear(command.Context(), kube, classes.Kind{}, dryRun)
		return errors.Join(err, writePage(command.OutOrStdout(), func(p *page) { p.release(result, dryRun, err == nil) }))
	}
	return command
}

func writingClient(cluster *source.Live) (client.Client, error) {
	config, err := cluster.Config().ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured; set KUBECONFIG, or give --kubeconfig")
	} else if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	// Requests go one at a time, which is limit enough.
	config.QPS, config.Timeout = -1, time.Minute
	return client.New(config, client.Options{Scheme: operator.Scheme()})
}

func (p *page) release(result handback.Result, dryRun, complete bool) {
	for _, change := range result.Changes {
		p.line("%s: %s", change.Object, strings.Join(change.Steps, ", "))
	}
	if len(result.Drifted) > 0 {
		p.line("These NodeClaims have drifted already, and Karpenter will replace them: %s", strings.Join(result.Drifted, ", "))
	}
	if complete {
		p.line(lo.Ternary(dryRun, "Dry run: %d object(s) would change.", "Changed %d object(s). Karpenter can start."), len(result.Changes))
	}
}
