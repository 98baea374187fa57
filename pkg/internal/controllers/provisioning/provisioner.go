// Package provisioning batches unschedulable pods, plans nodes for them, and
// hands the plan to the executor.
package provisioning

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/log"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	"github.com/stowage-sh/stowage/pkg/internal/controllers"
	"github.com/stowage-sh/stowage/pkg/internal/executor"
	"github.com/stowage-sh/stowage/pkg/internal/kube/conditions"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/drain"
	"github.com/stowage-sh/stowage/pkg/internal/planner/provision"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/metrics"
	"github.com/stowage-sh/stowage/pkg/plan"
)

const (
	// Name is the controller's name in logs and metrics.
	Name = "provisioner"
	// stepTimeout bounds each of a round's steps: reading, planning and writing.
	stepTimeout = time.Minute
	// classPatience is how long planning waits for a new or changed class.
	classPatience = 10 * time.Second
)

// Provisioner runs on the leader, one round at a time.
type Provisioner struct {
	controllers.Env
	Informers           cache.Informers
	Executor            *executor.Executor
	Planner             provision.Options
	BatchIdle, BatchMax time.Duration
	Warnings            controllers.Warnings

	// unresolvedSince holds when each unresolved version of a class was first seen.
	unresolvedSince map[string]time.Time
	// planned holds the demand that the last plan saw. The executor's lock guards it.
	planned []types.UID
}

// Start plans whenever a batch closes, until ctx ends.
func (p *Provisioner) Start(ctx context.Context) error {
	ctx = log.IntoContext(ctx, log.FromContext(ctx).WithValues("controller", Name))
	batches := newBatcher(p.BatchIdle, p.BatchMax)
	// Until a plan has been timed, the cluster may be large.
	batches.took = p.BatchIdle
	if err := watch(ctx, p.Informers, p.State, batches); err != nil && ctx.Err() == nil {
		return err
	}
	succeeded := metrics.LoopSuccess.WithLabelValues(metrics.LoopProvisioning)
	succeeded.SetToCurrentTime()
	for batches.wait(ctx) {
		if !p.State.HasDemand() {
			batches.closes(ctx)
			metrics.UnschedulablePods.WithLabelValues(Name).Set(0)
			succeeded.SetToCurrentTime()
		} else if p.awaitsClass() {
			batches.closes(ctx)
		} else if err := p.round(ctx, batches); err == nil {
			succeeded.SetToCurrentTime()
		} else if ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "provisioning")
		}
	}
	return nil
}

// awaitsClass reports whether a class is about to be resolved. A plan without it
// would send its pools' pods to lesser pools, or tell them that they have none.
func (p *Provisioner) awaitsClass() bool {
	waiting, unresolved := false, map[string]time.Time{}
	for _, class := range p.State.Classes.List() {
		if class.DeletionTimestamp != nil || conditions.Current(class, class.Status.Conditions, awsv1.ConditionReady).Status != metav1.ConditionUnknown {
			continue
		}
		key := fmt.Sprint(class.UID, "/", class.Generation)
		unresolved[key] = lo.ValueOr(p.unresolvedSince, key, p.Clock.Now())
		waiting = waiting || p.Clock.Since(unresolved[key]) < classPatience
	}
	p.unresolvedSince = unresolved
	return waiting
}

// Settled reports whether every pod that needs a node has been through a plan,
// whatever came of it. The caller holds the executor's lock.
func (p *Provisioner) Settled() bool { return len(lo.Without(p.demand(), p.planned...)) == 0 }

// demand returns the unschedulable pods, and the deleted claims with pods to move.
func (p *Provisioner) demand() []types.UID {
	demand := lo.Map(p.State.UnschedulablePods(), func(pod *corev1.Pod, _ int) types.UID { return pod.UID })
	for _, claim := range p.State.DeletingClaims() {
		if slices.ContainsFunc(p.State.PodsOn(claim.Status.NodeName), drain.Movable) {
			demand = append(demand, claim.UID)
		}
	}
	return demand
}

// round plans once, and carries the plan out unless its batch has grown meanwhile.
func (p *Provisioner) round(ctx context.Context, batches *batcher) error {
	p.Executor.Lock()
	defer p.Executor.Unlock()
	began, demand := time.Now(), p.demand()
	reading, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	cluster, err := p.State.Snapshot(reading, p.Cloud)
	if err != nil {
		return err
	}

	planning, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	start := time.Now()
	metrics.QueueDepth.WithLabelValues(Name).Set(float64(len(p.State.UnschedulablePods())))
	decided := provision.Plan(planning, cluster, p.Planner)
	metrics.QueueDepth.WithLabelValues(Name).Set(0)
	metrics.SchedulingSeconds.WithLabelValues(Name).Observe(time.Since(start).Seconds())
	metrics.UnschedulablePods.WithLabelValues(Name).Set(float64(len(decided.Unschedulable)))
	took := time.Since(start)
	if batches.took = time.Since(began); !batches.closes(ctx) {
		return nil
	}
	p.report(ctx, decided, took)

	writing, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	if reclaimed, err := p.Executor.Reclaim(writing, cluster, decided); reclaimed {
		batches.changes.send()
		return err
	}
	p.planned = demand
	return errors.Join(p.Executor.Execute(writing, cluster, decided), p.reportBuffers(writing, cluster, decided))
}

// report logs a plan, at debug level unless it launches, and its new warnings.
func (p *Provisioner) report(ctx context.Context, decided *plan.Plan, took time.Duration) {
	logger := log.FromContext(ctx)
	logger.V(lo.Ternary(len(decided.Launch) > 0, 0, 1)).Info("planned",
		"newNodes", len(decided.Launch), "hourlyCost", decided.HourlyCost,
		"podsOnNewNodes", lo.SumBy(decided.Launch, func(l plan.Launch) int { return len(l.Pods) }),
		"podsOnOtherNodes", lo.SumBy(decided.Place, func(l plan.Placement) int { return len(l.Pods) }),
		"unschedulable", len(decided.Unschedulable), "duration", took.Round(time.Millisecond).String())
	p.Warnings.Log(ctx, decided)
}
