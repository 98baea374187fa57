package controllers

import (
	"time"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// Runtime runs controllers: in a manager, or one at a time on a virtual clock.
type Runtime interface {
	Control(*Controller) error
	Repeat(Periodic) error
}

// Controller is a Reconciler and the changes that call it.
type Controller struct {
	Name       string
	Workers    int
	Sources    []Source
	Reconciler Reconciler

	runtime Runtime
}

// Source hands those changes to one kind that pass its predicates to a handler.
type Source struct {
	Kind       client.Object
	Predicates []predicate.Predicate
	// Handler is nil for the kind that is reconciled.
	Handler handler.EventHandler
}

// The wait after a failure doubles between these. It stays short, because a failure keeps
// pods waiting or an instance running.
const firstRetry, LongestRetry = 100 * time.Millisecond, 30 * time.Second

// Controller begins a controller with the Env's name.
func (e Env) Controller(workers int) *Controller {
	return &Controller{Name: e.Name, Workers: workers, runtime: e.Runtime}
}

// For reconciles each object of a kind that changes.
func (c *Controller) For(kind client.Object, predicates ...predicate.Predicate) *Controller {
	return c.Watches(kind, nil, predicates...)
}

// Watches adds a Source.
func (c *Controller) Watches(kind client.Object, to handler.EventHandler, predicates ...predicate.Predicate) *Controller {
	c.Sources = append(c.Sources, Source{kind, predicates, to})
	return c
}

// Complete adds the controller to its Runtime.
func (c *Controller) Complete(reconciler Reconciler) error {
	c.Reconciler = reconciler
	return c.runtime.Control(c)
}

// Managed is the Runtime of a manager, whose controllers run on the leader.
type Managed struct{ manager.Manager }

// Control implements Runtime.
func (m Managed) Control(c *Controller) error {
	made := builder.ControllerManagedBy(m.Manager).Named(c.Name).WithOptions(controller.Options{
		MaxConcurrentReconciles: c.Workers,
		RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](firstRetry, LongestRetry),
	})
	for _, source := range c.Sources {
		if only := builder.WithPredicates(source.Predicates...); source.Handler == nil {
			made.For(source.Kind, only)
		} else {
			made.Watches(source.Kind, source.Handler, only)
		}
	}
	return made.Complete(c.Reconciler)
}

// Repeat implements Runtime.
func (m Managed) Repeat(p Periodic) error { return m.Add(p) }
