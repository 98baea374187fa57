package controllers

import (
	"context"
	"errors"
	"time"

	"github.com/samber/lo"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// conflictDelay gives the cache time to catch up after a stale write.
const conflictDelay = 250 * time.Millisecond

// Reconciler takes the next step for a cluster-scoped object. It is due again after
// wait, or only on a change if wait is 0.
type Reconciler func(ctx context.Context, name string) (wait time.Duration, err error)

// Reconcile implements reconcile.Reconciler. An object that was stale is not an error.
func (r Reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	switch wait, err := r(ctx, request.Name); {
	case err == nil:
		return reconcile.Result{RequeueAfter: wait}, nil
	case IgnoreStale(err) == nil:
		return reconcile.Result{RequeueAfter: conflictDelay}, nil
	default:
		return reconcile.Result{}, lo.Ternary(errors.Is(err, context.Canceled), nil, err)
	}
}

// Each returns a Reconciler that has nothing to do for a name that get does not find.
func Each[T client.Object](get func(name string) T, step func(context.Context, T) (time.Duration, error)) Reconciler {
	return func(ctx context.Context, name string) (time.Duration, error) {
		if object := get(name); !lo.IsNil(object) {
			return step(ctx, object)
		}
		return 0, nil
	}
}

// Queue holds the requests of one controller.
type Queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Enqueue returns a handler that reconciles the cluster-scoped objects that
// names returns. A delay folds a burst of events into one reconcile.
func Enqueue[T client.Object](delay time.Duration, names func(T) []string) handler.EventHandler {
	add := func(object client.Object, q Queue) {
		if typed, ok := object.(T); ok {
			for _, name := range names(typed) {
				q.AddAfter(reconcile.Request{NamespacedName: client.ObjectKey{Name: name}}, delay)
			}
		}
	}
	return handler.Funcs{
		CreateFunc: func(_ context.Context, e event.CreateEvent, q Queue) { add(e.Object, q) },
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, q Queue) { add(e.ObjectNew, q) },
		DeleteFunc: func(_ context.Context, e event.DeleteEvent, q Queue) { add(e.Object, q) },
	}
}

// Periodic is a controller that watches nothing. In a manager, it runs on the leader.
type Periodic struct {
	Env
	Interval time.Duration
	Task     func(context.Context) error
	// Wake, which may be nil, brings the next run forward.
	Wake <-chan struct{}
}

// Every adds a Periodic to the Runtime.
func (e Env) Every(interval time.Duration, task func(context.Context) error) error {
	return e.Runtime.Repeat(Periodic{Env: e, Interval: interval, Task: task})
}

// Start runs the task at once, and then at intervals until ctx ends. It logs each failure.
func (p Periodic) Start(ctx context.Context) error {
	ctx = log.IntoContext(ctx, log.FromContext(ctx).WithValues("controller", p.Name))
	for ctx.Err() == nil {
		timer := p.Clock.NewTimer(p.Interval)
		LogError(ctx, p.Task(ctx), "failed, and will try again", "interval", p.Interval.String())
		select {
		case <-ctx.Done():
		case <-timer.C():
		case <-p.Wake:
		}
		timer.Stop()
	}
	return nil
}

// IgnoreStale returns nil if err says that an object has changed or gone since it was read.
func IgnoreStale(err error) error {
	return lo.Ternary(apierrors.IsConflict(err), nil, client.IgnoreNotFound(err))
}

// LogError logs an error, unless it is nil or the controller is stopping.
func LogError(ctx context.Context, err error, message string, keysAndValues ...any) {
	if err != nil && ctx.Err() == nil {
		log.FromContext(ctx).Error(err, message, keysAndValues...)
	}
}
