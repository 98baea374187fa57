package placement

import (
	"slices"

	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling/supply"
)

// fallbackSubnets gives one launch a subnet in each zone that it may fall back to.
type fallbackSubnets struct {
	// spent holds what the fallbacks of earlier launches may take from each subnet.
	spent map[*model.Subnet]int
	pods  int
	// own is the launch's planned subnet, and held what the plan has set aside there.
	own  *model.Subnet
	held int
}

// of returns the subnet that an offer would use, or nil, and how much more than
// planned it would take there.
func (f fallbackSubnets) of(offer *supply.Offer) (subnet *model.Subnet, growth int) {
	switch subnets := offer.Template.Subnets; {
	case len(subnets) == 0:
		return nil, 0
	case slices.Contains(subnets, f.own):
		return f.own, offer.AddressesFor(f.own, f.pods) - f.held
	default:
		subnet = slices.MaxFunc(subnets, func(a, b *model.Subnet) int { return f.spare(a) - f.spare(b) })
		return subnet, offer.AddressesFor(subnet, f.pods)
	}
}

func (f fallbackSubnets) spare(subnet *model.Subnet) int {
	return max(0, subnet.Left()-f.spent[subnet])
}

// ample reports whether an offer has addresses even if every launch takes its
// most costly fallback.
func (f fallbackSubnets) ample(offer *supply.Offer) bool {
	subnet, growth := f.of(offer)
	return subnet == nil || growth <= f.spare(subnet)
}

// possible reports whether an offer's pods would get addresses if only this launch
// fell back. In the planned subnet they would, if perhaps with fewer kept warm.
func (f fallbackSubnets) possible(offer *supply.Offer) bool {
	subnet, growth := f.of(offer)
	// A launch names a subnet for all of its zones or for none.
	return subnet == f.own || subnet != nil && f.own != nil && growth <= subnet.Left()
}

// spend books the fallbacks, and returns the IDs of the launch's subnets in order.
func (f fallbackSubnets) spend(fallbacks []*supply.Offer) []string {
	if f.own == nil {
		return nil
	}
	most := map[*model.Subnet]int{f.own: 0}
	for _, offer := range fallbacks {
		if subnet, growth := f.of(offer); subnet != nil {
			most[subnet] = max(most[subnet], growth)
		}
	}
	var ids []string
	for subnet := range most {
		f.spent[subnet] += most[subnet]
		ids = append(ids, subnet.ID)
	}
	slices.Sort(ids)
	return ids
}
