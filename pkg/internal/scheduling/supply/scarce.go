package supply

import (
	"github.com/stowage-sh/stowage/pkg/internal/kube/resources"
	"github.com/stowage-sh/stowage/pkg/internal/model"
)

const (
	// nearlyFull is the number of free addresses under which a zone is avoided. It is
	// about what two or three nodes of middling size take.
	nearlyFull = 128
	// aversion is the part of its price that is added to a node in such a zone, or with
	// another choice than the preferred. It settles ties and near ties.
	aversion = 0.03
)

// Surcharge returns the part by which a plan should take the template's offers to
// be dearer than they are.
func (t *Template) Surcharge() (part float64) {
	if subnet := t.Subnets.Roomiest(); subnet != nil && subnet.Left() < nearlyFull {
		part += aversion
	}
	if t.unusual {
		part += aversion
	}
	return part
}

// Shortage says, as a short phrase, why the offer is not on sale. It is empty if it is.
func (o *Offer) Shortage() string {
	if reservation := o.Template.Reservation; o.Unavailable == "" && reservation != nil && reservation.Left() == 0 {
		return "reservation " + o.Reservation.ID + " is used up"
	}
	return o.Unavailable
}

// AddressesFor returns the addresses that a node of the offer takes in subnet, with its
// DaemonSets and a number of other pods that need one.
func (o *Offer) AddressesFor(subnet *model.Subnet, pods int) int {
	return subnet.AddressesFor(o.hardware, o.Template.addressed+pods)
}

// HasAddresses reports whether a node of the offer could be launched for a number
// of pods that need an address.
func (o *Offer) HasAddresses(pods int) bool {
	subnet := o.Template.Subnets.Roomiest()
	return subnet == nil || o.AddressesFor(subnet, pods) <= subnet.Left()
}

// PodRoom returns how many pods a new node has both room and addresses for.
func (o *Offer) PodRoom() int {
	most := int(o.Room[resources.Pods])
	subnet := o.Template.Subnets.Roomiest()
	if subnet == nil {
		return most
	}
	return max(0, subnet.MaxPods(o.hardware, subnet.Left(), o.Template.addressed+most)-o.Template.addressed)
}
