package catalog

import (
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
)

// Overlaid is what NodeOverlays have made of an offering.
type Overlaid struct {
	// PriceBy names the overlay that set the offering's price, or is empty.
	PriceBy string
	// CapacityBy names the overlays that gave resources. If there are any, Capacity and
	// Allocatable stand in for those of the type.
	CapacityBy            []string
	Capacity, Allocatable corev1.ResourceList
}

// PriceOverlay names the overlay that set the price, or returns "".
func (o *Offering) PriceOverlay() string { return lo.FromPtr(o.Overlaid).PriceBy }

// CapacityOverlays names the overlays that give a node of the offering resources.
func (o *Offering) CapacityOverlays() []string { return lo.FromPtr(o.Overlaid).CapacityBy }

// WithOverlays returns the type with the resources that a node of one of its offerings has.
// That is t itself unless an overlay gave some.
func (t *InstanceType) WithOverlays(offering *Offering) *InstanceType {
	if len(offering.CapacityOverlays()) == 0 {
		return t
	}
	sold := *t
	sold.Capacity, sold.Allocatable = offering.Overlaid.Capacity, offering.Overlaid.Allocatable
	return &sold
}
