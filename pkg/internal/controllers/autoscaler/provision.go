package autoscaler

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-sh/stowage/pkg/internal/executor"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/drain"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/provision"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/metrics"
)

const (
	provisionTimeout = time.Minute
	// classPatience is how long planning waits for a new or changed class.
	classPatience = 10 * time.Second
)

// provisioning is what the loop keeps between its plans for pending pods.
type provisioning struct {
	batcher
	// ready is a plan that waits for its batch to close. missed holds the changes since
	// it was made, which count towards the next batch.
	ready  *executor.Round
	missed Change
	// seen holds the demand that the latest plan saw, and served that of the latest to be carried out.
	seen, served []types.UID
	// unresolvedSince holds when each unresolved version of a class was first seen.
	unresolvedSince map[string]time.Time
}

func (p *provisioning) note(changes Change, now time.Time) {
	p.batcher.note(changes, now)
	if changes.has(PodWaits | LaunchFailed | NodeDeleted) {
		p.ready = nil
	}
	p.missed |= changes & RoomChanged
}

// provision plans if that is due, and carries the plan out once its batch has closed.
func (l *Loop) provision(ctx context.Context) (err error) {
	p, now := &l.provisioning, l.Clock.Now()
	if !p.open() || now.Before(p.planAt()) {
		return nil
	}
	if p.ready == nil {
		p.batch.plannedAhead, p.missed = true, 0
		// The next step shows whether a pod has joined the batch during the plan.
		if p.ready, err = l.planLaunches(ctx); now.Before(p.closes()) {
			return err
		}
	}
	if round := p.ready; round != nil {
		err = l.launch(ctx, round)
	}
	p.ready = nil
	p.close(l.Clock.Now())
	p.batcher.note(p.missed, l.Clock.Now())
	return err
}

// planLaunches returns nil if there is nothing to plan for yet.
func (l *Loop) planLaunches(ctx context.Context) (*executor.Round, error) {
	p, began := &l.provisioning, l.Clock.Now()
	if !l.State.HasDemand() {
		l.Executor.Idle()
		succeeded(metrics.LoopProvisioning, began)
		return nil, nil
	}
	if l.awaitsClass(began) {
		return nil, nil
	}
	p.seen = l.demand()
	cluster, err := l.snapshot(ctx)
	if err != nil {
		return nil, fmt.Errorf("provisioning: %w", err)
	}
	l.Executor.Queued(len(l.State.UnschedulablePods()))
	ctx, cancel := context.WithTimeout(ctx, provisionTimeout)
	defer cancel()
	decided := provision.Plan(ctx, cluster, l.settings.Disruption().Options)
	p.took = l.Clock.Since(began)
	return &executor.Round{Cluster: cluster, Plan: decided, Took: l.Clock.Since(cluster.Now)}, nil
}

func (l *Loop) launch(ctx context.Context, round *executor.Round) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	l.warn(ctx, round.Plan)
	outdated, err := l.Executor.Provision(ctx, round)
	if p := &l.provisioning; outdated {
		p.missed |= RoomChanged
	} else {
		p.served = p.seen
	}
	if err != nil {
		return fmt.Errorf("provisioning: %w", err)
	}
	succeeded(metrics.LoopProvisioning, l.Clock.Now())
	return nil
}

// awaitsClass reports whether a class is about to be resolved. A plan without it
// would send its pools' pods to lesser pools, or tell them that they have none.
func (l *Loop) awaitsClass(now time.Time) bool {
	waiting, unresolved := false, map[string]time.Time{}
	for _, class := range l.State.Classes.List() {
		if class.GetDeletionTimestamp() != nil || model.Readiness(class).Status != metav1.ConditionUnknown {
			continue
		}
		key := fmt.Sprint(class.GetUID(), "/", class.GetGeneration())
		unresolved[key] = lo.ValueOr(l.provisioning.unresolvedSince, key, now)
		waiting = waiting || now.Sub(unresolved[key]) < classPatience
	}
	l.provisioning.unresolvedSince = unresolved
	return waiting
}

// provisioned reports whether every pod that needs a node has been through a plan,
// whatever came of it.
func (l *Loop) provisioned() bool { return len(lo.Without(l.demand(), l.provisioning.served...)) == 0 }

// demand returns the unschedulable pods, and the deleted claims with pods to move.
func (l *Loop) demand() []types.UID {
	demand := lo.Map(l.State.UnschedulablePods(), func(pod *corev1.Pod, _ int) types.UID { return pod.UID })
	for _, claim := range l.State.DeletingClaims() {
		if slices.ContainsFunc(l.State.PodsOn(claim.Status.NodeName), drain.Movable) {
			demand = append(demand, claim.UID)
		}
	}
	return demand
}
