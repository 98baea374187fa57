// Package executor carries out a plan. It writes each decision to a NodeClaim, so
// that the controllers, under this leader or the next, see it through.
package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/cache"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/model/buffer"
	"github.com/stowage-sh/stowage/pkg/internal/planner/disrupt"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/events"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/metrics"
	"github.com/stowage-sh/stowage/pkg/plan"
)

const (
	parallelWrites = 16
	nameSuffix     = 5
)

var createBackoff = wait.Backoff{Steps: 4, Duration: 100 * time.Millisecond, Factor: 3, Jitter: .2}

// Executor carries out plans, one at a time. Callers hold its lock from before
// their snapshot until their last call, so that no two plans count on the same room.
type Executor struct {
	sync.Mutex
	Client client.Client
	Live   client.Reader
	// Core is a client of the core API group, for evictions.
	Core   rest.Interface
	State  *cache.State
	Events *events.Recorder
	Clock  clock.PassiveClock
	// Planner holds the settings with which moves are planned and checked.
	Planner disrupt.Options
	// Reserve lets a move open and close its replacements.
	Reserve bool
	Rests   Rests

	progress map[string]*progress
	wave     *wave
}

// namer returns a source of names for new claims of a pool.
func namer(cluster *model.Cluster) func(pool string) string {
	taken := lo.Keyify(kube.Names(cluster.NodeClaims))
	return func(pool string) string {
		for {
			if name := claimName(pool, rand.String(nameSuffix)); !lo.HasKey(taken, name) {
				taken[name] = struct{}{}
				return name
			}
		}
	}
}

// Execute creates the plan's claims, records its placements and tells the pods.
// cluster is the snapshot that was planned on. One failed write stops no other.
func (e *Executor) Execute(ctx context.Context, cluster *model.Cluster, decided *plan.Plan) error {
	defer e.Events.Yield()()
	pods := plannedPods(cluster, decided)
	pools := lo.KeyBy(cluster.NodePools, func(pool *karpv1.NodePool) string { return pool.Name })
	newName := namer(cluster)

	launches, unrecorded := e.withoutRunaways(ctx, cluster, decided)
	var writes []func() error
	for _, launch := range launches {
		name, pool, own := newName(launch.NodePool), pools[launch.NodePool], pods.get(launch.Pods)
		writes = append(writes, func() error {
			claim := newClaim(name, pool, launch, own)
			annotations.SetBuffers(claim, lo.FilterMap(cluster.Buffers, func(b buffer.Buffer, _ int) (*corev1.Pod, bool) { return b.Pod, launch.Headroom[b.Name()] > 0 }))
			return e.launch(ctx, claim, pool, launch, own)
		})
	}
	for _, change := range amendments(cluster, decided) {
		writes = append(writes, func() error { return e.amend(ctx, change.claim, pods.get(change.pods)) })
	}
	err := errors.Join(unrecorded, each(ctx, writes, func(write func() error) error { return write() }))

	claims := lo.KeyBy(cluster.NodeClaims, func(claim *karpv1.NodeClaim) string { return claim.Name })
	for _, placement := range decided.Place {
		// The pods keep their place, since another node would most likely stall too.
		if message := stallMessage(claims[placement.NodeClaim], cluster.Now); message != "" {
			for _, pod := range pods.get(placement.Pods) {
				if kube.Pending(pod) {
					e.Events.Warning(pod, "FailedScheduling", message)
				}
			}
			continue
		}
		e.nominate(pods.get(placement.Pods), lo.Ternary(placement.NodeClaim != "", "nodeclaim/"+placement.NodeClaim, "node/"+placement.Node))
	}
	for _, failure := range decided.Unschedulable {
		if pod := pods[failure.Pod]; pod != nil {
			e.Events.Warning(pod, "FailedScheduling", failure.Reason)
		}
	}
	for _, pool := range decided.StaticPools {
		if pool.Reason != "" {
			e.Events.Warning(pools[pool.Name], "BelowReplicas", pool.Reason)
		}
	}
	return err
}

func (e *Executor) launch(ctx context.Context, claim *karpv1.NodeClaim, pool *karpv1.NodePool, launch plan.Launch, pods []*corev1.Pod) error {
	if _, err := e.create(ctx, claim, lo.Ternary(launch.Static, "static", "provisioned")); err != nil {
		if status, ok := errors.AsType[*apierrors.StatusError](err); ok && refused(err) {
			e.Events.Warning(pool, "FailedCreate", fmt.Sprintf("The API server refuses this pool's NodeClaims (%s); the controller's log has its answer", status.Status().Reason))
		}
		return err
	}
	log.FromContext(ctx).Info("created NodeClaim", "NodeClaim", claim.Name, "NodePool", pool.Name, "instanceType", launch.InstanceType,
		"zone", launch.Zone, "capacityType", launch.CapacityType, "hourlyPrice", launch.HourlyPrice, "pods", len(pods))
	e.nominate(pods, "nodeclaim/"+claim.Name)
	return nil
}

// create repeats a create until its outcome is known. If that never is, later
// plans count on the claim for as long as it could still appear. reason is a
// metric's label.
func (e *Executor) create(ctx context.Context, claim *karpv1.NodeClaim, reason string) (created *karpv1.NodeClaim, err error) {
	inDoubt := false
	_ = wait.ExponentialBackoffWithContext(ctx, createBackoff, func(ctx context.Context) (bool, error) {
		created = claim.DeepCopy()
		switch err = e.Client.Create(ctx, created); {
		case err == nil:
			inDoubt = false
			e.State.Wrote(created)
		case apierrors.IsAlreadyExists(err) && inDoubt:
			err = nil
		case !refused(err):
			inDoubt = true
			return false, nil
		}
		return true, nil
	})
	if inDoubt {
		e.State.MayHaveCreated(claim)
	} else {
		err = cmp.Or(err, ctx.Err())
	}
	if err != nil {
		return nil, fmt.Errorf("creating NodeClaim %s: %w", claim.Name, err)
	}
	metrics.ClaimsCreated.WithLabelValues(reason, kube.PoolName(claim), claim.Annotations[karpv1.MinValuesRelaxedAnnotationKey]).Inc()
	return created, nil
}

// refused reports whether an error proves that the request changed nothing.
func refused(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && status.Status().Code/100 == 4 && status.Status().Code != http.StatusRequestTimeout
}

func (e *Executor) amend(ctx context.Context, claim *karpv1.NodeClaim, pods []*corev1.Pod) error {
	amended := claim.DeepCopy()
	annotations.SetPods(amended, pods)
	switch err := e.Client.Patch(ctx, amended, client.MergeFrom(claim)); {
	case err == nil:
		e.State.Wrote(amended)
	case !apierrors.IsNotFound(err):
		e.State.MayHavePatched(claim)
		return fmt.Errorf("recording pods on NodeClaim %s: %w", claim.Name, err)
	}
	return nil
}

func (e *Executor) nominate(pods []*corev1.Pod, target string) {
	for _, pod := range pods {
		if kube.Pending(pod) {
			e.Events.Normal(pod, "Nominated", "Pod should schedule on "+target)
		}
	}
}

type podIndex map[string]*corev1.Pod

func (index podIndex) get(keys []string) []*corev1.Pod {
	return lo.FilterMap(keys, func(key string, _ int) (*corev1.Pod, bool) { return index[key], index[key] != nil })
}

// plannedPods indexes the pods that a plan places or gives up on.
func plannedPods(cluster *model.Cluster, decided *plan.Plan) podIndex {
	named := map[string]bool{}
	note := func(keys ...string) {
		for _, key := range keys {
			_, name, _ := strings.Cut(key, "/")
			named[name] = true
		}
	}
	for _, launch := range decided.Launch {
		note(launch.Pods...)
	}
	for _, placement := range decided.Place {
		note(placement.Pods...)
	}
	for _, failure := range decided.Unschedulable {
		note(failure.Pod)
	}
	index := podIndex{}
	for _, pod := range cluster.Pods {
		if named[pod.Name] {
			index[kube.PodKey(pod)] = pod
		}
	}
	return index
}
