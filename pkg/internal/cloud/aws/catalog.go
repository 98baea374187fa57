package aws

import (
	"context"
	"fmt"

	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/instancetypes"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/lookup"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
)

// ReadCatalog returns what the account can buy in the SDK's default region. It
// needs no cluster. Unlike a Provider, it fails if any part cannot be read.
func ReadCatalog(ctx context.Context, isolatedVPC bool) (*nodeclass.Region, error) {
	account, err := connect(ctx, Options{IsolatedVPC: isolatedVPC, ReadOnly: true})
	if err != nil {
		return nil, err
	}
	zoneIDs, err := lookup.NewNetwork(account).ZoneIDs(ctx)
	if err != nil {
		return nil, fmt.Errorf("reading the zones of %s: %w", account.Config.Region, err)
	}
	live := &instancetypes.Catalog{Account: account}
	if err := live.Refresh(ctx); err != nil {
		return nil, fmt.Errorf("reading the instance types and prices of %s: %w", account.Config.Region, err)
	}
	region, err := live.Region(ctx)
	if err != nil {
		return nil, err
	}
	// Nothing else has this catalog, so its region may still be changed.
	for _, machine := range region.Machines {
		for i := range machine.Offerings {
			machine.Offerings[i].ZoneID = zoneIDs[machine.Offerings[i].Zone]
		}
	}
	return region, nil
}
