package catalog

import (
	"maps"
	"slices"
	"strconv"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
)

// OfferingKey is equal for offerings that give a node the same labels.
type OfferingKey struct{ zone, zoneID, capacityType, reservation string }

// Key returns the offering's key.
func (o *Offering) Key() OfferingKey {
	return OfferingKey{o.Zone, o.ZoneID, o.CapacityType, o.Reservation.ID}
}

// Labels returns a new map of the labels that a node gets from the offering.
func (o *Offering) Labels(cloud *Cloud) map[string]string {
	labels := map[string]string{corev1.LabelTopologyZone: o.Zone, karpv1.CapacityTypeLabelKey: o.CapacityType}
	if o.ZoneID != "" {
		labels[cloud.Labels.ZoneID] = o.ZoneID
	}
	maps.Copy(labels, o.Reservation.Labels(cloud))
	return labels
}

// Labels returns those of a node in the reservation, or nil for the zero value.
func (r Reservation) Labels(cloud *Cloud) map[string]string {
	if r.ID == "" {
		return nil
	}
	return map[string]string{
		cloud.Labels.ReservationID:            r.ID,
		cloud.Labels.ReservationType:          r.Type,
		cloud.Labels.ReservationInterruptible: strconv.FormatBool(r.Interruptible),
	}
}

// Variant is an instance type with some of its choices made.
type Variant struct {
	// InstanceType has the chosen values among its labels.
	*InstanceType
	Chosen map[string]string
}

// Variants returns the type once for each way to make the choices that matter,
// the preferred way first. The other choices are left to the launch.
func (t *InstanceType) Variants(matters func(key string) bool) []Variant {
	variants := []Variant{{InstanceType: t}}
	for _, key := range slices.Sorted(maps.Keys(t.Choices)) {
		if !matters(key) {
			continue
		}
		var longer []Variant
		for _, variant := range variants {
			for _, value := range t.Choices[key] {
				kind, chosen := *variant.InstanceType, map[string]string{key: value}
				kind.Labels = lo.Assign(kind.Labels, chosen)
				longer = append(longer, Variant{&kind, lo.Assign(variant.Chosen, chosen)})
			}
		}
		variants = longer
	}
	return variants
}

// Supports reports whether the variant can be had through one of its type's offerings.
// Reservations are for the default tenancy.
func (v Variant) Supports(cloud *Cloud, offering *Offering) bool {
	tenancy := v.Labels[cloud.Labels.Tenancy]
	return offering.Reservation.ID == "" || tenancy == "" || tenancy == cloud.Labels.Tenancies[0]
}
