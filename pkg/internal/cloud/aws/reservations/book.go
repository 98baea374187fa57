// Package reservations follows the account's capacity reservations, and how much
// room each has left.
package reservations

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/log"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

// CountLag is how long EC2's count may fail to show a launch. For that long a
// listing can lower a count but not raise it.
const CountLag = 30 * time.Second

// Book holds the latest listing, corrected for the launches since. It is safe for
// concurrent use. A nil Book stands for reservations being turned off.
type Book struct {
	client *ec2.Client
	clock  clock.PassiveClock

	// listing keeps an older listing from replacing a newer one, and guards attempted.
	listing   sync.Mutex
	attempted bool

	mu      sync.Mutex
	listed  bool
	entries map[string]*entry
}

type entry struct {
	described types.CapacityReservation
	available int
	loweredAt time.Time
}

// NewBook returns a Book that has read nothing yet.
func NewBook(client *ec2.Client, clock clock.PassiveClock) *Book {
	return &Book{client: client, clock: clock}
}

// refresh needs the listing lock. It sends no filter: one listing serves all of a
// class's terms, and shows which reservations have ended.
func (b *Book) refresh(ctx context.Context) ([]types.CapacityReservation, error) {
	b.attempted = true
	started := b.clock.Now()
	var all []types.CapacityReservation
	pages := ec2.NewDescribeCapacityReservationsPaginator(b.client, &ec2.DescribeCapacityReservationsInput{MaxResults: new(int32(1000))})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, fmt.Errorf("listing capacity reservations: %w", err)
		}
		all = append(all, page.CapacityReservations...)
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	entries := make(map[string]*entry, len(all))
	for _, described := range all {
		id := aws.ToString(described.CapacityReservationId)
		e := &entry{described: described, available: int(aws.ToInt32(described.AvailableInstanceCount))}
		if old := b.entries[id]; old != nil && started.Sub(old.loweredAt) < CountLag {
			e.available, e.loweredAt = min(e.available, old.available), old.loweredAt
		}
		entries[id] = e
	}
	b.entries, b.listed = entries, true
	return all, nil
}

// warm reads the counts for a new process, whose classes are ready before it has
// resolved them. Without counts, its first plan would pass over the reservations.
func (b *Book) warm(ctx context.Context) {
	b.mu.Lock()
	listed := b.listed
	b.mu.Unlock()
	if listed {
		return
	}
	b.listing.Lock()
	defer b.listing.Unlock()
	if b.attempted {
		return
	}
	if _, err := b.refresh(ctx); err != nil {
		log.FromContext(ctx).Error(err, "Taking capacity reservations as full until they can be read")
	}
}

// Offer is a reservation that a class selects.
type Offer struct {
	catalog.Reservation
	InstanceType, Zone string
	// Unavailable says why nothing can be launched into it, or is empty.
	Unavailable string
}

// Offers returns the reservations in a class's status, with their present counts.
func (b *Book) Offers(ctx context.Context, class *awsv1.EC2NodeClass) []Offer {
	if b == nil || len(class.Status.CapacityReservations) == 0 {
		return nil
	}
	b.warm(ctx)
	b.mu.Lock()
	defer b.mu.Unlock()
	var offers []Offer
	for _, selected := range class.Status.CapacityReservations {
		offer := Offer{
			Reservation:  catalog.Reservation{ID: selected.ID, Type: selected.ReservationType, Interruptible: selected.Interruptible},
			InstanceType: selected.InstanceType, Zone: selected.AvailabilityZone,
		}
		switch e := b.entries[selected.ID]; {
		case e == nil:
			offer.Unavailable = "the reservation cannot be read"
		case e.ended() || BlockClosing(selected, b.clock.Now()):
			offer.Unavailable = "the reservation is ending"
		case e.available == 0:
			offer.Unavailable = "the reservation is full"
		default:
			offer.Available = e.available
		}
		offers = append(offers, offer)
	}
	return offers
}

// Take counts an instance that was launched into a reservation.
func (b *Book) Take(id string) { b.lower(id, func(available int) int { return max(0, available-1) }) }

// Exhaust notes that EC2 has found a reservation full.
func (b *Book) Exhaust(id string) { b.lower(id, func(int) int { return 0 }) }

func (b *Book) lower(id string, change func(int) int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if e := b.entries[id]; e != nil {
		e.available, e.loweredAt = change(e.available), b.clock.Now()
	}
}

// Ended reports whether a reservation is known to be no longer active.
func (b *Book) Ended(id string) bool {
	if b == nil {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.entries[id] != nil && b.entries[id].ended()
}

// ended does not go by the end date, which can be put off.
func (e *entry) ended() bool { return e.described.State != types.CapacityReservationStateActive }
