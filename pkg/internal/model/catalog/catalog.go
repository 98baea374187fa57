// Package catalog describes instance types and what they cost.
package catalog

import corev1 "k8s.io/api/core/v1"

// The capacity types that an Offering can have.
const (
	OnDemand = "on-demand"
	Spot     = "spot"
	Reserved = "reserved"
)

// InstanceType is an instance type as a node of one NodeClass would have it.
// Values are shared between goroutines and never changed once built.
type InstanceType struct {
	Name string `json:"name"`
	// Labels are those that every node of the type has, whatever its offering.
	// They use current keys only, never a deprecated alias.
	Labels      map[string]string   `json:"labels"`
	Capacity    corev1.ResourceList `json:"capacity"`
	Allocatable corev1.ResourceList `json:"allocatable"`
	Offerings   []Offering          `json:"offerings"`
	// Choices holds the labels whose value a launch chooses, such as tenancy, with
	// the values on offer. The first is preferred.
	Choices map[string][]string `json:"choices,omitempty"`
}

// Offering is one way to buy an instance type.
type Offering struct {
	Zone string `json:"zone"`
	// ZoneID is empty where the account's mapping of zones is not known.
	ZoneID       string `json:"zoneID,omitempty"`
	CapacityType string `json:"capacityType"`
	// Price is per hour.
	Price float64 `json:"price"`
	// Unavailable says why the offering cannot be launched at present, as a short
	// phrase such as "no capacity". It is empty for an offering that can.
	Unavailable string `json:"unavailable,omitempty"`
	// Reservation is set if the capacity type is "reserved". A type has one
	// offering for each reservation.
	Reservation Reservation `json:"reservation,omitzero"`
	// Overlaid is nil unless a NodeOverlay has changed the offering.
	Overlaid *Overlaid `json:"-"`
}

// Reservation is capacity that has been paid for in advance.
type Reservation struct {
	ID string `json:"id"`
	// Type is "default" or "capacity-block".
	Type          string `json:"type"`
	Interruptible bool   `json:"interruptible,omitempty"`
	// Available counts the instances that can still be launched into it. It does
	// not allow for claims that have yet to launch.
	Available int `json:"available"`
}
