package interruption

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/log"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud"
	"github.com/stowage-sh/stowage/pkg/internal/controllers"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/metrics"
)

const (
	// receivers poll at once, so that one slow batch holds up no other warning.
	receivers = 4
	// handlingTimeout bounds the work on one notice.
	handlingTimeout = 30 * time.Second
)

// retryDelays follow one failure to receive after another.
var retryDelays = wait.Backoff{Duration: time.Second, Factor: 2, Cap: 30 * time.Second, Steps: math.MaxInt}

// reaction is what a kind of notice leads to.
type reaction struct {
	event, message string
	// avoid is why the instance's offering is not to be launched again soon, if so.
	avoid string
}

var reactions = map[cloud.NoticeKind]reaction{
	cloud.SpotInterrupted:        {"SpotInterrupted", "EC2 is taking the spot instance back in two minutes", "spot interruption"},
	cloud.ReservationInterrupted: {"CapacityReservationInstanceInterrupted", "The capacity reservation's owner is taking the instance back", "reservation interrupted"},
	cloud.RebalanceRecommended:   {event: "SpotRebalanceRecommendation", message: "EC2 reports a raised risk that the spot instance will be interrupted"},
	cloud.ScheduledChange:        {event: "InstanceUnhealthy", message: "AWS has scheduled maintenance for the instance"},
	cloud.InstanceStopped:        {event: "InstanceStopping", message: "The instance is stopping"},
	cloud.InstanceTerminated:     {event: "InstanceTerminating", message: "The instance is terminating"},
}

// Listener acts on the notices of a queue. It runs on the leader.
type Listener struct {
	controllers.Env
	// Avoid is that of cloud.Signals.
	Avoid func(instanceType, zone, capacityType, reason string)
	Queue cloud.Queue
}

// Start listens until ctx ends.
func (l *Listener) Start(ctx context.Context) error {
	ctx = log.IntoContext(ctx, log.FromContext(ctx).WithValues("controller", l.Name))
	var group sync.WaitGroup
	for range receivers {
		group.Go(func() { l.listen(ctx) })
	}
	group.Wait()
	return nil
}

func (l *Listener) listen(ctx context.Context) {
	for retry := retryDelays; ctx.Err() == nil; {
		notices, err := l.Queue.Receive(ctx)
		if err == nil {
			retry = retryDelays
			l.handleAll(ctx, notices)
		} else if ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "receiving interruption notices")
			select {
			case <-ctx.Done():
			case <-l.Clock.After(retry.Step()):
			}
		}
	}
}

func (l *Listener) handleAll(ctx context.Context, notices []cloud.Notice) {
	var group sync.WaitGroup
	for _, notice := range notices {
		group.Go(func() {
			controllers.LogError(ctx, l.handle(ctx, notice), "handling an interruption notice, which will come again", "kind", notice.Kind)
		})
	}
	group.Wait()
}

// handle deletes a notice only once all that it calls for is done.
func (l *Listener) handle(ctx context.Context, notice cloud.Notice) error {
	ctx, cancel := context.WithTimeout(ctx, handlingTimeout)
	defer cancel()
	metrics.MessagesReceived.WithLabelValues(string(notice.Kind)).Inc()
	if !notice.Sent.IsZero() {
		metrics.MessageQueueSeconds.Observe(metrics.Seconds(notice.Sent, l.Clock.Now()))
	}
	if notice.Kind == cloud.Malformed {
		log.FromContext(ctx).Info("dropping a message that is not a well-formed EventBridge event")
	}
	if err := l.React(ctx, notice); err != nil {
		return err
	}
	if err := l.Queue.Delete(ctx, notice); err != nil {
		return err
	}
	metrics.MessagesDeleted.Inc()
	return nil
}

// React does what a notice calls for.
func (l *Listener) React(ctx context.Context, notice cloud.Notice) error {
	var errs []error
	claims := claimsByInstance(l.Env)
	for _, id := range notice.InstanceIDs {
		if claim := claims[id]; claim != nil {
			errs = append(errs, l.react(ctx, notice.Kind, claim))
		}
	}
	return errors.Join(errs...)
}

func (l *Listener) react(ctx context.Context, kind cloud.NoticeKind, claim *karpv1.NodeClaim) error {
	r, known := reactions[kind]
	switch {
	case !known, kind == cloud.InstanceTerminated && claim.DeletionTimestamp != nil: // Every termination has this echo.
		return nil
	case kind == cloud.RebalanceRecommended:
		l.Tell(l.Events.Normal, claim, r.event, r.message)
		return nil
	case r.avoid != "":
		// This precedes the deletion, or the replacement could be of the same offering.
		l.Avoid(claim.Labels[corev1.LabelInstanceTypeStable], claim.Labels[corev1.LabelTopologyZone], claim.Labels[karpv1.CapacityTypeLabelKey], r.avoid)
	}
	l.Tell(l.Events.Warning, claim, r.event, r.message)
	_, err := giveUp(ctx, l.Env, claim, string(kind), kind != cloud.ScheduledChange)
	return err
}
