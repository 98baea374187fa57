// Package nomination carries out what package reservation decides. All that it
// knows is stored on claims, nodes and pods, so a restart changes nothing.
package nomination

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/controllers"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/nomination"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/metrics"
)

const (
	parallelWrites = 16
	// passInterval paces the passes while a node is reserved. Following every pod
	// event instead would cost more and gain little.
	passInterval = 500 * time.Millisecond
)

// Stages moves all reserved nodes through their stages in one pass, as each
// depends on the pods of the others. It also retires records that have served.
type Stages struct {
	controllers.Env
	// Disabled opens the nodes that an earlier run reserved.
	Disabled bool
	// Patience is how long a pod may have to wait for a plan.
	Patience time.Duration
}

// Register adds the controller to a manager.
func (s *Stages) Register(mgr manager.Manager) error {
	passIf := func(due bool) []string {
		if due {
			return []string{"all"}
		}
		return nil
	}
	return builder.ControllerManagedBy(mgr).Named("reservation.stages").WithOptions(controllers.Workers(1)).
		Watches(&corev1.Node{}, controllers.Enqueue(passInterval/2, func(node *corev1.Node) []string {
			return passIf(nomination.StageOf(node) != nomination.Open)
		})).
		Watches(&karpv1.NodeClaim{}, controllers.Enqueue(passInterval, func(claim *karpv1.NodeClaim) []string {
			return passIf(annotations.HasPods(claim))
		})).
		Complete(s)
}

// Reconcile makes one pass. A write that fails is logged and left to the next
// pass, so that one object cannot slow the deadlines of the others.
func (s *Stages) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	claims := s.State.PlannedClaims()
	view := s.view(claims)
	metrics.ReservedNodes.Set(float64(len(view.Reserved)))

	var writes []func() error
	for _, step := range nomination.Steps(view) {
		writes = append(writes, func() error { return s.take(ctx, step) })
	}
	for _, guest := range nomination.Guests(view, s.Patience) {
		writes = append(writes, func() error { return s.admit(ctx, guest) })
	}
	for _, claim := range claims {
		if s.served(claim) {
			writes = append(writes, func() error { return s.retire(ctx, claim) })
		}
	}
	workqueue.ParallelizeUntil(ctx, parallelWrites, len(writes), func(i int) {
		if err := writes[i](); err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "advancing a reservation")
		}
	})
	switch {
	case len(view.Reserved) > 0:
		return reconcile.Result{RequeueAfter: passInterval}, nil
	case len(claims) > 0:
		return reconcile.Result{RequeueAfter: controllers.PollInterval}, nil
	}
	return reconcile.Result{}, nil
}

func (s *Stages) view(claims []*karpv1.NodeClaim) nomination.View {
	view := nomination.View{Now: s.Clock.Now()}
	for _, node := range s.State.ReservedNodes() {
		reserved := nomination.Node{Node: node, Pods: s.State.PodsOn(node.Name)}
		// A node without a claim is opened.
		if !s.Disabled {
			reserved.Claim = s.State.ClaimOf(node)
		}
		view.Reserved = append(view.Reserved, reserved)
	}
	if len(view.Reserved) == 0 {
		return view
	}
	view.DaemonSets, view.Unschedulable = s.State.DaemonSets.List(), s.State.UnschedulablePods()
	for key, place := range annotations.AllPlaces(claims) {
		if pod := s.State.Pods.Get(key); kube.Pending(pod) {
			view.Waiters = append(view.Waiters, nomination.Waiter{Pod: pod, Class: place.Class, Claim: place.Claim})
		}
	}
	return view
}

func (s *Stages) take(ctx context.Context, step nomination.Step) error {
	name := ""
	if step.Node.Claim != nil {
		name = step.Node.Claim.Name
	}
	_, err := controllers.Patch(ctx, s.Client, step.Node.Node, func(node *corev1.Node) { nomination.SetStage(node, name, step.To) })
	if err != nil || step.To != nomination.Open {
		return err
	}
	log.FromContext(ctx).V(1).Info("ended a reservation", "Node", step.Node.Name, "outcome", step.Outcome)
	metrics.ReservationsEnded.WithLabelValues(string(step.Outcome)).Inc()
	if step.Outcome == nomination.TimedOut {
		s.Events.Normal(step.Node.Node, "ReservationExpired", "The node is open to any pod now, although planned pods are still pending")
	}
	return nil
}

func (s *Stages) admit(ctx context.Context, guest nomination.Guest) error {
	refusal := tolerate(ctx, s.Env, guest.Pod, guest.Claims...)
	if !errors.Is(refusal, errRefused) {
		return refusal
	}
	var errs []error
	for _, claim := range guest.Claims {
		errs = append(errs, unreserve(ctx, s.Env, claim, refusal))
	}
	return errors.Join(errs...)
}

// served reports whether a claim's node is open and no pod needs its place there.
func (s *Stages) served(claim *karpv1.NodeClaim) bool {
	return kube.Reached(claim, karpv1.ConditionInitialized) && slices.ContainsFunc(s.State.NodesOf(claim), opened) &&
		!slices.ContainsFunc(annotations.Places(claim), func(place annotations.Place) bool {
			return annotations.NeedsPlace(s.State.Pods.Get(place.Pod), s.State.Leaving)
		})
}

func (s *Stages) retire(ctx context.Context, claim *karpv1.NodeClaim) error {
	_, err := controllers.Patch(ctx, s.Client, claim, func(claim *karpv1.NodeClaim) {
		delete(claim.Annotations, stowage.PlannedPodsAnnotation)
		delete(claim.Annotations, stowage.UnreservedAnnotation)
	})
	return err
}
