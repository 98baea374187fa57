package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

func newCatalogCommand() *cobra.Command {
	var isolatedVPC bool
	command := &cobra.Command{
		Use:   "catalog",
		Short: "Write an AWS account's instance types and prices, for plan --catalog",
		Long: `Catalog reads the instance types that an AWS account can launch in one region, with
their zones and present on-demand and spot prices, and writes them to standard output
as JSON. Allocatable is that of an AL2023 node with default settings; plan applies each
EC2NodeClass to it. Capacity reservations are not included.

The region and credentials come from where the AWS CLI finds them: AWS_REGION,
AWS_PROFILE, the shared configuration files, or the machine's role.

It changes nothing in the account, and needs ec2:DescribeInstanceTypes,
ec2:DescribeInstanceTypeOfferings, ec2:DescribeSpotPriceHistory, ec2:DescribeSubnets
and pricing:GetProducts.`,
		Example: `  AWS_PROFILE=prod AWS_REGION=eu-west-1 stowage catalog > catalog.json
  stowage plan -f apps/ --catalog catalog.json`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			region, err := aws.ReadCatalog(command.Context(), isolatedVPC)
			if err != nil {
				return fmt.Errorf("%w\nsee '%s --help' for the settings and permissions that it needs", err, command.CommandPath())
			}
			types, err := nodeclass.FromFacts(nil, region, nodeclass.DefaultOptions())
			if err != nil {
				return err
			}
			if len(types) == 0 {
				return fmt.Errorf("no instance type with a known price is on sale in %s; check the region", region.Name)
			}
			if region.PricesDate != "" {
				command.PrintErrf("warning: on-demand prices are the built-in ones of %s\n", region.PricesDate)
			}
			if err := catalog.Write(command.OutOrStdout(), types); err != nil {
				return fmt.Errorf("writing the catalog: %w", err)
			}
			return nil
		},
	}
	command.Flags().BoolVar(&isolatedVPC, "isolated-vpc", false, "use the built-in on-demand prices, where the Pricing API is out of reach")
	return command
}
