package lookup

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"sigs.k8s.io/controller-runtime/pkg/log"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/awsapi"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

// CountLag is how long EC2's count may fail to show a launch. For that long a
// listing can lower a count but not raise it.
const CountLag = 30 * time.Second

// Reservations holds the latest listing of the account's capacity reservations, with
// their room corrected for the launches since. It is safe for concurrent use.
type Reservations struct {
	*awsapi.Account
	Groups *PlacementGroups
	// Enabled is the feature gate ReservedCapacity. Without it nothing is listed.
	Enabled bool

	// listing keeps an older listing from replacing a newer one.
	listing sync.Mutex
	// attempted is set once a listing has succeeded or failed.
	attempted atomic.Bool

	mu      sync.Mutex
	entries map[string]*reservationCount
}

type reservationCount struct {
	// ended does not go by the end date, which can be put off.
	ended     bool
	available int
	loweredAt time.Time
}

// refresh needs the listing lock. It sends no filter: one listing serves all of a
// class's terms, and shows which reservations have ended.
func (rs *Reservations) refresh(ctx context.Context) ([]types.CapacityReservation, error) {
	defer rs.attempted.Store(true)
	started := rs.Clock.Now()
	pages := ec2.NewDescribeCapacityReservationsPaginator(rs.EC2, &ec2.DescribeCapacityReservationsInput{MaxResults: new(int32(1000))})
	all, err := awsapi.List(ctx, "capacity reservations", pages, func(page *ec2.DescribeCapacityReservationsOutput) []types.CapacityReservation {
		return page.CapacityReservations
	})
	if err != nil {
		return nil, err
	}

	rs.mu.Lock()
	defer rs.mu.Unlock()
	entries := make(map[string]*reservationCount, len(all))
	for _, described := range all {
		id := aws.ToString(described.CapacityReservationId)
		e := &reservationCount{ended: described.State != types.CapacityReservationStateActive, available: int(aws.ToInt32(described.AvailableInstanceCount))}
		if old := rs.entries[id]; old != nil && started.Sub(old.loweredAt) < CountLag {
			e.available, e.loweredAt = min(e.available, old.available), old.loweredAt
		}
		entries[id] = e
	}
	rs.entries = entries
	return all, nil
}

// warm reads the counts for a new process, whose classes are ready before it has
// resolved them. Without counts, its first plan would pass over the reservations.
func (rs *Reservations) warm(ctx context.Context) {
	if rs.attempted.Load() {
		return
	}
	rs.listing.Lock()
	defer rs.listing.Unlock()
	if rs.attempted.Load() {
		return
	}
	if _, err := rs.refresh(ctx); err != nil {
		log.FromContext(ctx).Error(err, "Taking capacity reservations as full until they can be read")
	}
}

// Reservation is one that a class selects.
type Reservation struct {
	catalog.Reservation
	InstanceType, Zone string
	// Unavailable says why nothing can be launched into it, or is empty.
	Unavailable string
}

// Of returns the reservations in a class's status, with their present counts.
func (rs *Reservations) Of(ctx context.Context, class *awsv1.EC2NodeClass) []Reservation {
	if !rs.Enabled || len(class.Status.CapacityReservations) == 0 {
		return nil
	}
	rs.warm(ctx)
	rs.mu.Lock()
	defer rs.mu.Unlock()
	var reservations []Reservation
	for _, selected := range class.Status.CapacityReservations {
		reservation := Reservation{
			Reservation:  catalog.Reservation{ID: selected.ID, Type: selected.ReservationType, Interruptible: selected.Interruptible},
			InstanceType: selected.InstanceType, Zone: selected.AvailabilityZone,
		}
		switch e := rs.entries[selected.ID]; {
		case e == nil:
			reservation.Unavailable = "the reservation cannot be read"
		case e.ended || nodeclass.BlockClosing(selected, rs.Clock.Now()):
			reservation.Unavailable = "the reservation is ending"
		case e.available == 0:
			reservation.Unavailable = "the reservation is full"
		default:
			reservation.Available = e.available
		}
		reservations = append(reservations, reservation)
	}
	return reservations
}

// Take lowers a reservation's room by a number of instances, or to none if it has less.
func (rs *Reservations) Take(id string, instances int) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if e := rs.entries[id]; e != nil {
		e.available, e.loweredAt = max(0, e.available-instances), rs.Clock.Now()
	}
}

// Ended reports whether a reservation is known to be no longer active.
func (rs *Reservations) Ended(id string) bool {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return rs.entries[id] != nil && rs.entries[id].ended
}
