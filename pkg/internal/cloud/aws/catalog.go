package aws

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"k8s.io/utils/clock"

	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/instancetypes"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/network"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/prices"
)

// ReadCatalog returns what the account can buy in the SDK's default region. It
// needs no cluster. Unlike a Provider, it fails if any part cannot be read.
func ReadCatalog(ctx context.Context, isolatedVPC bool) (*nodeclass.Region, error) {
	cfg, err := loadConfig(ctx)
	if err != nil {
		return nil, err
	}
	client := ec2.NewFromConfig(cfg)
	zoneIDs, err := network.ZoneIDs(ctx, client)
	if err != nil {
		return nil, fmt.Errorf("reading the zones of %s: %w", cfg.Region, err)
	}
	market := instancetypes.NewMarket(client, prices.NewSource(cfg, client, clock.RealClock{}, isolatedVPC), cfg.Region)
	if err := market.Refresh(ctx); err != nil {
		return nil, fmt.Errorf("reading the instance types and prices of %s: %w", cfg.Region, err)
	}
	region, err := market.Region(ctx)
	if err != nil {
		return nil, err
	}
	// Nothing else has this market, so its region may still be changed.
	for _, machine := range region.Machines {
		for i := range machine.Offerings {
			machine.Offerings[i].ZoneID = zoneIDs[machine.Offerings[i].Zone]
		}
	}
	return region, nil
}
