// Package events writes Kubernetes events. Unlike client-go's recorder, it
// keeps up with a burst of one event for each of thousands of pods, writes a
// repeated event once, and gives way to more urgent writes.
package events

import (
	"cmp"
	"context"
	"fmt"
	"hash/maphash"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/stowage-sh/stowage/pkg/internal/telemetry/metrics"
)

const (
	component = "stowage"
	// repeatAfter is half of the API server's default retention, so the event of
	// a lasting state is always there to be read.
	repeatAfter     = 30 * time.Minute
	queueLength     = 20_000
	writers         = 4
	writesPerSecond = 100
	maxMessageBytes = 1024
	// maxYield keeps endless urgent work from silencing pod events.
	maxYield = 30 * time.Second
)

// Recorder queues events and writes them in the background. A nil one drops them.
type Recorder struct {
	client client.Client
	clock  clock.PassiveClock
	// Pods have a queue of their own, so that a burst delays no node's event.
	pods, others chan pending
	urgent       atomic.Int32

	mu     sync.Mutex
	seed   maphash.Seed
	recent map[uint64]time.Time
	swept  time.Time
}

type identity struct {
	uid             types.UID
	reason, message string
}

type pending struct {
	*corev1.Event
	key uint64
}

// NewRecorder returns a recorder that writes nothing until it is started.
func NewRecorder(c client.Client, clk clock.PassiveClock) *Recorder {
	return &Recorder{
		client: c, clock: clk,
		pods: make(chan pending, queueLength), others: make(chan pending, queueLength),
		seed: maphash.MakeSeed(), recent: map[uint64]time.Time{},
	}
}

// Normal records that something happened as it should. It never blocks.
func (r *Recorder) Normal(object client.Object, reason, message string) {
	r.record(object, corev1.EventTypeNormal, reason, message, "")
}

// Warning records something that a user may have to fix. It never blocks.
func (r *Recorder) Warning(object client.Object, reason, message string) {
	r.record(object, corev1.EventTypeWarning, reason, message, "")
}

// KeyedWarning is Warning for a message with figures that move. It is a repeat of an
// earlier one with the same key, unless the key is empty.
func (r *Recorder) KeyedWarning(object client.Object, reason, message, key string) {
	r.record(object, corev1.EventTypeWarning, reason, message, key)
}

// Yield holds back events about pods until resume is called.
func (r *Recorder) Yield() (resume func()) {
	if r == nil {
		return func() {}
	}
	r.urgent.Add(1)
	return func() { r.urgent.Add(-1) }
}

func (r *Recorder) record(object client.Object, kind, reason, message, messageKey string) {
	if r == nil {
		return
	}
	gvk, err := r.client.GroupVersionKindFor(object)
	if err != nil {
		metrics.EventsDropped.Inc()
		return
	}
	key := maphash.Comparable(r.seed, identity{object.GetUID(), reason, cmp.Or(messageKey, message)})
	if !r.remember(key) {
		return
	}
	if len(message) > maxMessageBytes {
		message = strings.ToValidUTF8(message[:maxMessageBytes], "")
	}
	// A name has at most 253 characters, and each of its parts ends in a letter or digit.
	name, at := object.GetName(), metav1.Now()
	name = fmt.Sprintf("%s.%x%x", strings.TrimRight(name[:min(len(name), 200)], ".-"), at.UnixNano(), uint16(key))
	event := &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: cmp.Or(object.GetNamespace(), metav1.NamespaceDefault), Name: name},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: gvk.GroupVersion().String(), Kind: gvk.Kind, Namespace: object.GetNamespace(), Name: object.GetName(), UID: object.GetUID(),
		},
		Type: kind, Reason: reason, Message: message,
		Source: corev1.EventSource{Component: component}, ReportingController: component,
		FirstTimestamp: at, LastTimestamp: at, Count: 1,
	}
	queue := r.others
	if _, isPod := object.(*corev1.Pod); isPod {
		queue = r.pods
	}
	select {
	case queue <- pending{event, key}:
	default:
		r.drop(key)
	}
}

// remember reports whether the event is new, or old enough to repeat.
func (r *Recorder) remember(key uint64) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := r.clock.Now()
	if now.Sub(r.swept) >= repeatAfter {
		maps.DeleteFunc(r.recent, func(_ uint64, at time.Time) bool { return now.Sub(at) >= repeatAfter })
		r.swept = now
	}
	if at, seen := r.recent[key]; seen && now.Sub(at) < repeatAfter {
		return false
	}
	r.recent[key] = now
	return true
}

// drop lets an event that was not written be recorded again.
func (r *Recorder) drop(key uint64) {
	metrics.EventsDropped.Inc()
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.recent, key)
}

// Start writes events until ctx ends.
func (r *Recorder) Start(ctx context.Context) error {
	var group sync.WaitGroup
	limiter := rate.NewLimiter(writesPerSecond, writesPerSecond)
	for range writers {
		group.Go(func() { r.drain(ctx, r.pods, limiter, maxYield) })
	}
	group.Go(func() { r.drain(ctx, r.others, rate.NewLimiter(writesPerSecond, writesPerSecond), 0) })
	group.Wait()
	return nil
}

func (r *Recorder) drain(ctx context.Context, queue <-chan pending, limiter *rate.Limiter, yield time.Duration) {
	for {
		select {
		case <-ctx.Done():
			return
		case event := <-queue:
			for r.urgent.Load() > 0 && time.Since(event.FirstTimestamp.Time) < yield && ctx.Err() == nil {
				time.Sleep(50 * time.Millisecond)
			}
			if limiter.Wait(ctx) == nil {
				r.write(ctx, event)
			}
		}
	}
}

func (r *Recorder) write(ctx context.Context, event pending) {
	err := r.client.Create(ctx, event.Event)
	switch {
	case err == nil || ctx.Err() != nil:
		return
	case apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsNotFound(err):
		// Sending it again would be refused again.
		metrics.EventsDropped.Inc()
	default:
		r.drop(event.key)
	}
	log.FromContext(ctx).V(1).Info("dropped an event", "reason", event.Reason, "object", event.InvolvedObject.Name, "error", err.Error())
}
