package executor

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/log"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/write"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/model/buffer"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/metrics"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// schedulerName is the value of the controller label in the metrics of provisioning.
const schedulerName = "provisioner"

// launcher carries out the plans for pending pods.
type launcher struct{ *Env }

// Queued is told how many pods are about to be planned for.
func (*launcher) Queued(pods int) {
	metrics.QueueDepth.WithLabelValues(schedulerName).Set(float64(pods))
}

// Idle is told that nothing needs a node.
func (e *launcher) Idle() {
	e.Queued(0)
	metrics.UnschedulablePods.WithLabelValues(schedulerName).Set(0)
}

// report measures a plan, and logs it, at debug level unless it launches.
func (e *launcher) report(ctx context.Context, round *Round) {
	decided := round.Plan
	e.Queued(0)
	metrics.SchedulingSeconds.WithLabelValues(schedulerName).Observe(round.Took.Seconds())
	metrics.UnschedulablePods.WithLabelValues(schedulerName).Set(float64(len(decided.Unschedulable)))
	log.FromContext(ctx).V(lo.Ternary(len(decided.Launch) > 0, 0, 1)).Info("planned",
		"newNodes", len(decided.Launch), "hourlyCost", decided.HourlyCost,
		"podsOnNewNodes", lo.SumBy(decided.Launch, func(l plan.Launch) int { return len(l.Pods) }),
		"podsOnOtherNodes", lo.SumBy(decided.Place, func(l plan.Placement) int { return len(l.Pods) }),
		"unschedulable", len(decided.Unschedulable), "duration", round.Took.Round(time.Millisecond).String())
}

// launchAll creates the plan's claims, records its placements and tells the pods.
// One failed write stops no other.
func (e *launcher) launchAll(ctx context.Context, cluster *model.Cluster, decided *plan.Plan) error {
	defer e.Events.Yield()()
	pods := plannedPods(cluster, decided)
	maker := newClaimMaker(cluster)

	launches, unrecorded := e.withoutBackedOff(ctx, cluster, decided)
	var writes []func() error
	for _, launch := range launches {
		name, pool, own := maker.name(launch.NodePool), maker.pools[launch.NodePool], pods.get(launch.Pods)
		writes = append(writes, func() error {
			claim := newClaim(cluster.Cloud, name, pool, launch, own)
			annotations.SetBuffers(claim, lo.FilterMap(cluster.Buffers, func(b buffer.Buffer, _ int) (*corev1.Pod, bool) { return b.Pod, launch.Headroom[b.Name()] > 0 }))
			return e.launch(ctx, claim, pool, launch, own)
		})
	}
	for _, change := range amendments(cluster, decided) {
		writes = append(writes, func() error {
			_, err := e.updateClaim(ctx, write.PatchAnyVersion, change.claim, func(claim *karpv1.NodeClaim) { annotations.SetPods(claim, pods.get(change.pods)) })
			return err
		})
	}
	err := errors.Join(unrecorded, write.Each(ctx, writes, func(send func() error) error { return send() }))

	claims := lo.KeyBy(cluster.NodeClaims, func(claim *karpv1.NodeClaim) string { return claim.Name })
	for _, placement := range decided.Place {
		target, stalled := lo.Ternary(placement.NodeClaim != "", "nodeclaim/"+placement.NodeClaim, "node/"+placement.Node), ""
		if claim := claims[placement.NodeClaim]; claim != nil {
			stalled = stallMessage(claim, e.NodeOf(claim), cluster.Now)
		}
		e.tellPods(pods.get(placement.Pods), target, stalled)
	}
	for _, failure := range decided.Unschedulable {
		if pod := pods[failure.Pod]; pod != nil {
			e.Events.KeyedWarning(pod, "FailedScheduling", failure.Reason, failure.Key)
		}
	}
	for _, pool := range decided.StaticPools {
		if pool.Reason != "" {
			e.Events.Warning(maker.pools[pool.Name], "BelowReplicas", pool.Reason)
		}
	}
	return err
}

func (e *launcher) launch(ctx context.Context, claim *karpv1.NodeClaim, pool *karpv1.NodePool, launch plan.Launch, pods []*corev1.Pod) error {
	if _, err := e.create(ctx, claim, lo.Ternary(launch.Static, "static", "provisioned")); err != nil {
		if status, ok := errors.AsType[*apierrors.StatusError](err); ok && refused(err) {
			e.Events.Warning(pool, "FailedCreate", fmt.Sprintf("The API server refuses this pool's NodeClaims (%s); the controller's log has its answer", status.Status().Reason))
		}
		return err
	}
	log.FromContext(ctx).Info("created NodeClaim", "NodeClaim", claim.Name, "NodePool", pool.Name, "instanceType", launch.InstanceType,
		"zone", launch.Zone, "capacityType", launch.CapacityType, "hourlyPrice", launch.HourlyPrice, "pods", len(pods))
	e.tellPods(pods, "nodeclaim/"+claim.Name, "")
	return nil
}

// tellPods tells pending pods of their node, or why it has stalled. They keep their place
// then, since another node would most likely stall too.
func (e *launcher) tellPods(pods []*corev1.Pod, target, stalled string) {
	for _, pod := range pods {
		switch {
		case !kube.Pending(pod):
		case stalled != "":
			e.Events.Warning(pod, "FailedScheduling", stalled)
		default:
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
