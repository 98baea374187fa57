// Package nomination carries out what lifecycle/nomination decides. All that it
// knows is stored on claims, nodes and pods, so a restart changes nothing.
package nomination

import (
	"context"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/write"
	"github.com/stowage-sh/stowage/pkg/internal/controllers"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/nomination"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/metrics"
)

// passInterval paces the passes while a node is nominated. Following every pod
// event instead would cost more and gain little.
const passInterval = 500 * time.Millisecond

// Stages moves all nominated nodes through their stages in one pass, as each
// depends on the pods of the others. It also retires records that have served.
type Stages struct {
	controllers.Env
	// Disabled opens the nodes that an earlier run nominated.
	Disabled bool
	// PlanWait is how long a pod may have to wait for a plan.
	PlanWait time.Duration
}

// Register adds the controller to its runtime.
func (s *Stages) Register() error {
	passIf := func(due bool) []string { return lo.Ternary(due, []string{"all"}, nil) }
	return s.Controller(1).
		Watches(&corev1.Node{}, controllers.Enqueue(passInterval/2, func(node *corev1.Node) []string {
			return passIf(nomination.StageOf(node) != nomination.Open)
		})).
		Watches(&karpv1.NodeClaim{}, controllers.Enqueue(passInterval, func(claim *karpv1.NodeClaim) []string {
			return passIf(annotations.HasPods(claim))
		})).
		Complete(s.Reconcile)
}

// Reconcile makes one pass. A write that fails is logged and left to the next
// pass, so that one object cannot slow the deadlines of the others.
func (s *Stages) Reconcile(ctx context.Context, _ string) (time.Duration, error) {
	claims := s.State.PlannedClaims()
	view := s.view(claims)
	metrics.ReservedNodes.Set(float64(len(view.Nominated)))

	var writes []func() error
	for _, step := range nomination.Steps(view) {
		writes = append(writes, func() error { return s.take(ctx, step) })
	}
	for _, extra := range nomination.ExtraTolerations(view, s.PlanWait) {
		writes = append(writes, func() error {
			_, err := tolerate(ctx, s.Env, extra.Pod, extra.Claims...)
			return err
		})
	}
	for _, claim := range claims {
		if s.served(claim) {
			writes = append(writes, func() error { return s.retire(ctx, claim) })
		}
	}
	controllers.LogError(ctx, write.Each(ctx, writes, func(send func() error) error { return controllers.IgnoreStale(send()) }), "advancing a reservation")
	switch {
	case len(view.Nominated) > 0:
		return passInterval, nil
	case len(claims) > 0:
		return controllers.PollInterval, nil
	}
	return 0, nil
}

func (s *Stages) view(claims []*karpv1.NodeClaim) nomination.View {
	view := nomination.View{Now: s.Clock.Now()}
	for _, node := range s.State.NominatedNodes() {
		nominated := nomination.Node{Node: node, Pods: s.State.PodsOn(node.Name)}
		// A node without a claim is opened.
		if !s.Disabled {
			nominated.Claim = s.State.ClaimOf(node)
		}
		view.Nominated = append(view.Nominated, nominated)
	}
	if len(view.Nominated) == 0 {
		return view
	}
	view.DaemonSets, view.Unschedulable = s.State.DaemonSets.List(), s.State.UnschedulablePods()
	for key, place := range annotations.AllPlaces(claims) {
		if pod := s.State.Pods.Get(key); kube.Pending(pod) {
			view.Planned = append(view.Planned, nomination.PlannedPod{Pod: pod, Class: place.Class, Claim: place.Claim})
		}
	}
	return view
}

func (s *Stages) take(ctx context.Context, step nomination.Step) error {
	name := lo.FromPtr(step.Node.Claim).Name
	_, err := write.Patch(ctx, s.Client, step.Node.Node, func(node *corev1.Node) { nomination.SetStage(node, name, step.To) })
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

// served reports whether a claim's node is open and no pod needs its place there.
func (s *Stages) served(claim *karpv1.NodeClaim) bool {
	return kube.Reached(claim, karpv1.ConditionInitialized) && slices.ContainsFunc(s.State.NodesOf(claim), opened) &&
		!slices.ContainsFunc(annotations.Places(claim), func(place annotations.Place) bool {
			return annotations.NeedsPlace(s.State.Pods.Get(place.Pod), s.State.Leaving)
		})
}

func (s *Stages) retire(ctx context.Context, claim *karpv1.NodeClaim) error {
	_, err := write.Patch(ctx, s.Client, claim, func(claim *karpv1.NodeClaim) {
		annotations.SetPods(claim, nil)
		annotations.SetTolerationRefused(claim, false)
	})
	return err
}
