package nodeclass

import (
	"fmt"
	"strings"

	"github.com/stowage-sh/stowage/pkg/ec2data"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

// Machine is an instance type as EC2 sells it, before a NodeClass has made a
// node of it.
type Machine struct {
	*ec2data.Type
	Offerings []catalog.Offering
}

// Region is what one region sells. It is never changed once built.
type Region struct {
	Name string
	// Machines are sorted by name.
	Machines []Machine
	// ZoneNamesAssumed is set when the offerings pair zone names with zone IDs in
	// a way that may not be the account's.
	ZoneNamesAssumed bool
	// PricesDate is the day of the prices as YYYY-MM-DD, or empty for live ones.
	PricesDate string
	// SpotEstimated is set when spot prices are not those of each zone.
	SpotEstimated bool
}

// BuiltIn returns the catalog that is compiled in, with Linux prices in US
// dollars. FromFacts turns it into instance types.
func BuiltIn(region string) (*Region, error) {
	data, ok := ec2data.LookupRegion(region)
	if !ok {
		return nil, fmt.Errorf("the built-in catalog has no region %q; pass a catalog file, or choose one of %s",
			region, strings.Join(ec2data.Regions(), ", "))
	}
	result := &Region{Name: region, ZoneNamesAssumed: true, PricesDate: ec2data.PricesDate(), SpotEstimated: true}
	for _, facts := range ec2data.Types() {
		offer := data.Offers[facts.Name]
		if len(offer.Zones) == 0 {
			continue
		}
		offerings := make([]catalog.Offering, 0, 2*len(offer.Zones))
		for _, zone := range offer.Zones {
			offerings = append(offerings, catalog.Offering{Zone: zone.Name, ZoneID: zone.ID, CapacityType: catalog.OnDemand, Price: offer.OnDemand})
			if offer.Spot > 0 {
				offerings = append(offerings, catalog.Offering{Zone: zone.Name, ZoneID: zone.ID, CapacityType: catalog.Spot, Price: offer.Spot})
			}
		}
		result.Machines = append(result.Machines, Machine{Type: facts, Offerings: offerings})
	}
	return result, nil
}
