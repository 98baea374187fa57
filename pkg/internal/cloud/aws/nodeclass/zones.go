package nodeclass

import (
	"slices"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

// zones are the subnets in a class's status. A class without any has not been
// resolved, and may use every zone.
type zones []awsv1.Subnet

// narrow returns the offerings that a subnet can reach, with the account's names
// and IDs for their zones. It returns its argument if that changes nothing.
func (z zones) narrow(offerings []catalog.Offering, namesAssumed bool) []catalog.Offering {
	changed := func(o catalog.Offering) bool {
		placed, ok := z.place(o, namesAssumed)
		return !ok || placed != o
	}
	if !slices.ContainsFunc(offerings, changed) {
		return offerings
	}
	narrowed := make([]catalog.Offering, 0, len(offerings))
	for _, o := range offerings {
		if placed, ok := z.place(o, namesAssumed); ok {
			narrowed = append(narrowed, placed)
		}
	}
	return narrowed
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
			o.Zone = subnet.Zone
			if subnet.ZoneID != "" {
				o.ZoneID = subnet.ZoneID
			}
			return o, true
		}
	}
	return o, len(z) == 0
}
