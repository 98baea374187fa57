package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/annotations/poolbackoff"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/write"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/model/buffer"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// bufferTrial is how long after its creation a claim for a buffer can count as failed.
const bufferTrial = 20 * time.Minute

// Failed notes on a claim's pool that its node has been of no use.
func (e *Executor) Failed(ctx context.Context, claim *karpv1.NodeClaim, cause string) (poolbackoff.Record, error) {
	return RecordFailure(ctx, e.Client, e.Live, claim, cause, e.Clock.Now())
}

// RecordFailure notes on a claim's pool that its node has been of no use, and returns the
// pool's record. cause completes "the last ...".
func RecordFailure(ctx context.Context, c client.Client, live client.Reader, claim *karpv1.NodeClaim, cause string, now time.Time) (failed poolbackoff.Record, _ error) {
	// The cache may not show the last failure yet. The chart allows a list, but no get.
	read := func(ctx context.Context, name string) (*karpv1.NodePool, error) {
		var pools karpv1.NodePoolList
		if err := live.List(ctx, &pools, client.MatchingFields{"metadata.name": name}); err != nil || len(pools.Items) != 1 {
			return nil, cmp.Or[error](err, apierrors.NewNotFound(schema.GroupResource{Resource: "nodepools"}, name))
		}
		return &pools.Items[0], nil
	}
	pool, err := read(ctx, kube.PoolName(claim))
	if err == nil {
		_, err = write.Retrying(write.Patch[*karpv1.NodePool], read)(ctx, c, pool, func(pool *karpv1.NodePool) {
			failed = poolbackoff.Of(pool, now).With(claim, cause, now)
			failed.Store(pool)
		})
	}
	if client.IgnoreNotFound(err) != nil {
		return failed, fmt.Errorf("recording the failure of NodeClaim %s: %w", claim.Name, err)
	}
	return failed, nil
}

// withoutRunaways records the nodes that the plan gives up on, and drops the launches
// that this puts into back-off. The next plan sees the back-off for itself.
func (e *Executor) withoutRunaways(ctx context.Context, cluster *model.Cluster, decided *plan.Plan) ([]plan.Launch, error) {
	launches := slices.Clone(decided.Launch)
	var errs []error
	for _, dud := range append(duds(cluster, decided), e.bufferDuds(cluster, decided)...) {
		failed, err := e.Failed(ctx, dud.claim, dud.cause)
		errs = append(errs, err)
		launches = slices.DeleteFunc(launches, func(l plan.Launch) bool {
			return failed.Waiting(cluster.Now) && l.NodePool == kube.PoolName(dud.claim) && failed.Covers(l.InstanceType, l.Zone)
		})
	}
	return launches, errors.Join(errs...)
}

type dud struct {
	claim *karpv1.NodeClaim
	cause string
}

// duds returns the nodes that have come up and will take none of their pods: each is
// empty, the plan puts nothing on it, and a pod that had a place there needs a new one.
func duds(cluster *model.Cluster, decided *plan.Plan) []dud {
	homeless := lo.Keyify(append(lo.FlatMap(decided.Launch, func(l plan.Launch, _ int) []string { return l.Pods }),
		lo.Map(decided.Unschedulable, func(u plan.Unschedulable, _ int) string { return u.Pod })...))
	refused := map[string]*corev1.Pod{}
	for key, claim := range cluster.Assignments {
		if lo.HasKey(homeless, key) {
			refused[claim] = nil
		}
	}
	for _, placement := range decided.Place {
		delete(refused, placement.NodeClaim)
	}
	if len(refused) == 0 {
		return nil
	}
	inUse := map[string]bool{}
	for _, pod := range cluster.Pods {
		inUse[pod.Spec.NodeName] = inUse[pod.Spec.NodeName] || kube.Workload(pod)
		if key := kube.PodKey(pod); lo.HasKey(homeless, key) && lo.HasKey(refused, cluster.Assignments[key]) {
			refused[cluster.Assignments[key]] = pod
		}
	}
	nodes := lo.KeyBy(cluster.Nodes, func(node *corev1.Node) string { return node.Spec.ProviderID })
	var found []dud
	for _, claim := range cluster.NodeClaims {
		pod, node := refused[claim.Name], nodes[claim.Status.ProviderID]
		if pod == nil || claim.Status.ProviderID == "" || node == nil || inUse[node.Name] || cluster.Leaving[claim.Name] ||
			claim.DeletionTimestamp != nil || node.DeletionTimestamp != nil {
			continue
		}
		found = append(found, dud{claim, whyRefused(claim, node, pod)})
	}
	return found
}

// bufferDuds returns the nodes that have come up for a buffer that is to get yet another,
// although they are empty and have no room for its pod.
func (e *Executor) bufferDuds(cluster *model.Cluster, decided *plan.Plan) (found []dud) {
	short := lo.Filter(cluster.Buffers, func(b buffer.Buffer, _ int) bool {
		return slices.ContainsFunc(decided.Buffers, func(planned plan.Buffer) bool { return planned.Name == b.Name() && planned.Launching > 0 })
	})
	if len(short) == 0 {
		return nil
	}
	useful := lo.Keyify(slices.Concat(lo.FlatMap(decided.Buffers, func(b plan.Buffer, _ int) []string { return b.Nodes }),
		lo.Map(decided.Place, func(placement plan.Placement, _ int) string { return placement.Node })))
	for _, claim := range cluster.NodeClaims {
		// An old node may have lost its room in many ways.
		if cluster.Now.Sub(claim.CreationTimestamp.Time) > bufferTrial {
			continue
		}
		node := e.nodeOf(claim)
		b, wanted := lo.Find(short, func(b buffer.Buffer) bool { return annotations.MeantFor(claim, b.Pod) })
		if wanted && node != nil && !lo.HasKey(useful, node.Name) && !lo.HasKey(useful, claim.Name) && !cluster.Leaving[claim.Name] && !e.State.Leaving(node.Name) &&
			!slices.ContainsFunc(e.State.PodsOn(node.Name), kube.Workload) {
			found = append(found, dud{claim, whyRefused(claim, node, b.Pod)})
		}
	}
	return found
}

func whyRefused(claim *karpv1.NodeClaim, node *corev1.Node, pod *corev1.Pod) string {
	for _, taint := range node.Spec.Taints {
		passing := kube.BootTaint(claim, taint) || taint.Key == stowage.ReservedTaintKey || taint.Key == corev1.TaintNodeUnschedulable
		if !passing && taint.Effect != corev1.TaintEffectPreferNoSchedule && !kube.Tolerates(&pod.Spec, taint) {
			return "had the undeclared taint " + taint.Key
		}
	}
	return "took none of its pods"
}
