package model

import "github.com/stowage-sh/stowage/pkg/internal/model/catalog"

// CapacityReservation is a reservation or block, and what the snapshot's nodes have
// yet to take from it. All pools and classes that select it share one. A node that
// goes frees no place within a plan.
type CapacityReservation struct {
	available, due int
}

// Left returns the number of nodes that may still be planned into it.
func (r *CapacityReservation) Left() int { return max(0, r.available-r.due) }

// CapacityReservation returns the count of one of the catalog's reservations, or
// nil for the zero value. Where classes disagree, the lowest count holds.
func (s *Snapshot) CapacityReservation(listed catalog.Reservation) *CapacityReservation {
	if listed.ID == "" {
		return nil
	}
	reservation := s.reservation(listed.ID)
	reservation.available = min(reservation.available, listed.Available)
	return reservation
}

func (s *Snapshot) reservation(id string) *CapacityReservation {
	if s.reservations[id] == nil {
		s.reservations[id] = &CapacityReservation{available: maxReserved}
	}
	return s.reservations[id]
}

// maxReserved bounds the nodes that one plan puts in one reservation.
const maxReserved = 1 << 20

// chargeReservation charges a claim that has yet to launch to its reservation. The catalog's
// count allows for the others.
func (b *nodeBuilder) chargeReservation(node *Node) {
	id := node.Labels[b.Cloud.Labels.ReservationID]
	if id != "" && node.Claim != nil && node.Claim.Status.ProviderID == "" && !node.Deleting {
		node.Reservation = b.reservation(id)
	}
}
