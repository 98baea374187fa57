package cloud

import (
	"context"
	"time"
)

// Signaller is a Provider whose cloud gives warnings.
type Signaller interface {
	// Signals is called once, since its result remembers zonal shifts.
	Signals() Signals
}

// Signals is what a cloud says of trouble to come. What it reports may concern any
// instance of the account.
type Signals interface {
	// Queue returns the queue of that name. It calls no API.
	Queue(name string) Queue
	// Troubles returns the failing status checks and the scheduled maintenance. With
	// an error it may return some of them.
	Troubles(ctx context.Context) ([]Trouble, error)
	// Avoid makes an offering unavailable for some minutes.
	Avoid(instanceType, zone, capacityType, reason string)
	// ShiftedZones returns the IDs of the zones that the cluster is shifted away
	// from, sorted, and makes their offerings unavailable until a later call, which
	// is due within a minute. With an error it returns those last known.
	ShiftedZones(ctx context.Context) ([]string, error)
}

// Queue delivers notices. It may repeat, reorder or lose them.
type Queue interface {
	// Receive waits for some seconds if the queue is empty, and may return nothing.
	Receive(ctx context.Context) ([]Notice, error)
	// Delete ends a notice's deliveries.
	Delete(ctx context.Context, notice Notice) error
}

// NoticeKind says what is to happen to an instance. Its values label metrics.
type NoticeKind string

// The kinds of notice.
const (
	SpotInterrupted        NoticeKind = "spot_interrupted"
	ReservationInterrupted NoticeKind = "capacity_reservation_interrupted"
	RebalanceRecommended   NoticeKind = "rebalance_recommendation"
	ScheduledChange        NoticeKind = "scheduled_change"
	InstanceStopped        NoticeKind = "instance_stopped"
	InstanceTerminated     NoticeKind = "instance_terminated"
	// Irrelevant is any other well-formed message.
	Irrelevant NoticeKind = "no_op"
	Malformed  NoticeKind = "malformed"
)

// Notice is one message of a Queue.
type Notice struct {
	Kind NoticeKind
	// InstanceIDs are the last parts of provider IDs. An irrelevant or malformed
	// notice has none.
	InstanceIDs []string
	// Sent is when the message was queued, or zero if that is unknown.
	Sent    time.Time
	Receipt string
}

// TroubleKind says what reports a Trouble. Its values label metrics.
type TroubleKind string

// The kinds of trouble.
const (
	InstanceCheckFailed  TroubleKind = "InstanceStatus"
	SystemCheckFailed    TroubleKind = "SystemStatus"
	MaintenanceScheduled TroubleKind = "EventStatus"
)

// Trouble is something wrong with a running instance.
type Trouble struct {
	Kind       TroubleKind
	InstanceID string
	// Since is when a check began to fail, or zero if that is unknown.
	Since time.Time
	// Event names the maintenance, such as "instance-retirement".
	Event string
	// Due is the earliest time for the maintenance, or zero if that is unknown.
	Due time.Time
}
