package nodeclass

import (
	"cmp"

	"github.com/samber/lo"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

// zones are the subnets in a class's status. A class without any has not been
// resolved, and may use every zone.
type zones []awsv1.Subnet

// narrow returns the offerings that a subnet can reach, with the account's names
// and IDs for their zones.
func (z zones) narrow(offerings []catalog.Offering, namesAssumed bool) []catalog.Offering {
	if len(z) == 0 && !namesAssumed {
		return offerings
	}
	return lo.FilterMap(offerings, func(o catalog.Offering, _ int) (catalog.Offering, bool) { return z.place(o, namesAssumed) })
}

func (z zones) place(o catalog.Offering, namesAssumed bool) (catalog.Offering, bool) {
	id := o.ZoneID
	if namesAssumed {
		o.ZoneID = ""
	}
	for _, subnet := range z {
		matches := subnet.Zone == o.Zone
		if namesAssumed && id != "" && subnet.ZoneID != "" {
			matches = subnet.ZoneID == id
		}
		if matches {
			o.Zone, o.ZoneID = subnet.Zone, cmp.Or(subnet.ZoneID, o.ZoneID)
			return o, true
		}
	}
	return o, len(z) == 0
}

// ZoneID returns the ID of a zone, or "" if none of the subnets gives it.
func ZoneID(subnets []awsv1.Subnet, zone string) string {
	subnet, _ := lo.Find(subnets, func(s awsv1.Subnet) bool { return s.Zone == zone && s.ZoneID != "" })
	return subnet.ZoneID
}
