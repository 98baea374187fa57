// Package cluster is how the executor and the reconcilers reach the API server. Its
// subpackages read a cluster from informers, from files or once, and write to it.
package cluster

import (
	"cmp"
	"context"
	"fmt"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/annotations/poolbackoff"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/cache"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/write"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/events"
)

// Access reads and changes one cluster.
type Access struct {
	// Client is for writes. Reads go to State, or to Live where a stale answer would do harm.
	Client *write.Client
	Live   client.Reader
	State  *cache.State
	// Evict asks the Eviction API once.
	Evict  func(context.Context, *policyv1.Eviction) error
	Events *events.Recorder
	Clock  clock.Clock
}

// NodeOf returns a claim's Node from the cache, or nil.
func (a Access) NodeOf(claim *karpv1.NodeClaim) *corev1.Node {
	return lo.FirstOrEmpty(a.State.NodesOf(claim))
}

// LiveNode asks the API server for a claim's Node, and returns nil if there is none.
func (a Access) LiveNode(ctx context.Context, claim *karpv1.NodeClaim) (*corev1.Node, error) {
	name := cmp.Or(lo.FromPtr(a.NodeOf(claim)).Name, claim.Status.NodeName)
	if name == "" {
		return nil, nil
	}
	node, err := write.Reader[corev1.Node](a.Live)(ctx, name)
	return lo.Ternary(err == nil && node.Spec.ProviderID == claim.Status.ProviderID, node, nil), client.IgnoreNotFound(err)
}

// LiveClaim asks the API server for a claim.
func (a Access) LiveClaim(ctx context.Context, name string) (*karpv1.NodeClaim, error) {
	return write.Reader[karpv1.NodeClaim](a.Live)(ctx, name)
}

// LivePods asks the API server for the pods on a node. The name "" has none.
func (a Access) LivePods(ctx context.Context, node string) ([]*corev1.Pod, error) {
	if node == "" {
		return nil, nil
	}
	var pods corev1.PodList
	if err := a.Live.List(ctx, &pods, client.MatchingFields{"spec.nodeName": node}); err != nil {
		return nil, fmt.Errorf("listing the pods of Node %s: %w", node, err)
	}
	return lo.ToSlicePtr(pods.Items), nil
}

// DeleteClaim deletes a claim, and not a later one of the same name. The next snapshot shows that.
func (a Access) DeleteClaim(ctx context.Context, claim *karpv1.NodeClaim) error {
	if claim.DeletionTimestamp != nil {
		return nil
	}
	defer a.State.MayHavePatched(claim)
	if err := a.Client.Delete(ctx, claim.DeepCopy(), client.Preconditions{UID: &claim.UID}); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting NodeClaim %s: %w", claim.Name, err)
	}
	return nil
}

// Tell raises an event on a claim and on its Node.
func (a Access) Tell(raise func(object client.Object, reason, message string), claim *karpv1.NodeClaim, reason, message string) {
	raise(claim, reason, message)
	for _, node := range a.State.NodesOf(claim) {
		raise(node, reason, message)
	}
}

// RecordFailure notes on a claim's pool that its node has been of no use, and returns the
// pool's record. cause completes "the last ...".
func (a Access) RecordFailure(ctx context.Context, claim *karpv1.NodeClaim, cause string) (failed poolbackoff.Record, _ error) {
	// The cache may not show the last failure yet. The chart allows a list, but no get.
	read := func(ctx context.Context, name string) (*karpv1.NodePool, error) {
		var pools karpv1.NodePoolList
		if err := a.Live.List(ctx, &pools, client.MatchingFields{"metadata.name": name}); err != nil || len(pools.Items) != 1 {
			return nil, cmp.Or[error](err, apierrors.NewNotFound(schema.GroupResource{Resource: "nodepools"}, name))
		}
		return &pools.Items[0], nil
	}
	pool, err := read(ctx, kube.PoolName(claim))
	if err == nil {
		_, err = write.Retrying(write.Patch[*karpv1.NodePool], read)(ctx, a.Client, pool, func(pool *karpv1.NodePool) {
			now := a.Clock.Now()
			failed = poolbackoff.Of(pool, now).With(claim, cause, now)
			failed.Store(pool)
		})
	}
	if client.IgnoreNotFound(err) != nil {
		return failed, fmt.Errorf("recording the failure of NodeClaim %s: %w", claim.Name, err)
	}
	return failed, nil
}
