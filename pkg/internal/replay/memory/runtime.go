package memory

import (
	"cmp"
	"context"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/stowage-sh/stowage/pkg/internal/controllers"
)

// Runtime implements controllers.Runtime with timers.
type Runtime struct {
	// Context is what the controllers are called with.
	Context context.Context
	Timers  *Timers
	Store   *Store
	// Failed is told of each error of a controller.
	Failed func(controller string, err error)
}

// Control implements controllers.Runtime.
func (r Runtime) Control(c *controllers.Controller) error {
	q := queue{runtime: r, controller: c}
	for _, source := range c.Sources {
		to, passes := cmp.Or[handler.EventHandler](source.Handler, &handler.EnqueueRequestForObject{}), predicate.And(source.Predicates...)
		if err := controllers.Watch(r.Context, r.Store, source.Kind, func(old, current client.Object) {
			created, updated, deleted := event.CreateEvent{Object: current}, event.UpdateEvent{ObjectOld: old, ObjectNew: current}, event.DeleteEvent{Object: old}
			switch {
			case old == nil && passes.Create(created):
				to.Create(r.Context, created, q)
			case current == nil && passes.Delete(deleted):
				to.Delete(r.Context, deleted, q)
			case old != nil && current != nil && passes.Update(updated):
				to.Update(r.Context, updated, q)
			}
		}); err != nil {
			return err
		}
	}
	return nil
}

// Repeat implements controllers.Runtime.
func (r Runtime) Repeat(p controllers.Periodic) error {
	var run func()
	run = func() {
		if err := p.Task(r.Context); err != nil {
			r.Failed(p.Name, err)
		}
		r.Timers.In(p.Interval, "periodic "+p.Name, run)
	}
	r.Timers.In(0, "periodic "+p.Name, run)
	return nil
}

// queue turns a controller's requests into timers.
type queue struct {
	controllers.Queue
	runtime    Runtime
	controller *controllers.Controller
}

func (q queue) Add(request reconcile.Request) { q.AddAfter(request, 0) }

func (q queue) AddAfter(request reconcile.Request, wait time.Duration) {
	q.runtime.Timers.In(wait, "reconcile "+q.controller.Name+" "+request.Name, func() {
		if result, err := q.controller.Reconciler.Reconcile(q.runtime.Context, request); err != nil {
			q.runtime.Failed(q.controller.Name, err)
			q.AddAfter(request, controllers.LongestRetry)
		} else if result.RequeueAfter > 0 {
			q.AddAfter(request, result.RequeueAfter)
		}
	})
}
