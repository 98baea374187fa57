// Package handback readies a cluster for Karpenter, once Stowage has stopped. It
// removes the marks that only Stowage would remove, and deletes and drains nothing.
package handback

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/samber/lo"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/annotations/drifthash"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
)

// Holder returns the Lease of that name, in any namespace, that a controller holds
// now, as "namespace/name (holder)". It returns "" if there is none.
func Holder(ctx context.Context, reader client.Reader, name string, now time.Time) (string, error) {
	var leases coordinationv1.LeaseList
	if err := reader.List(ctx, &leases, client.MatchingFields{"metadata.name": name}); err != nil {
		return "", fmt.Errorf("looking for the Lease %s: %w", name, err)
	}
	for _, lease := range leases.Items {
		holder, term := lo.FromPtr(lease.Spec.HolderIdentity), time.Duration(lo.FromPtr(lease.Spec.LeaseDurationSeconds))*time.Second
		if holder != "" && now.Before(lo.FromPtr(lease.Spec.RenewTime).Add(term)) {
			return fmt.Sprintf("%s/%s (%s)", lease.Namespace, name, holder), nil
		}
	}
	return "", nil
}

// Change is what was done to one object.
type Change struct {
	// Object is "kind/name".
	Object string
	Steps  []string
}

// Result is what Run did.
type Result struct {
	Changes []Change
	// Drifted names the claims that have drifted already, which Karpenter will replace.
	Drifted []string
}

type run struct {
	client client.Client
	dryRun bool
	Result
	errs []error
}

// Run clears the marks. One object that cannot be changed stops no other, and
// running it again does what is left. A dry run only reads.
func Run(ctx context.Context, c client.Client, dryRun bool) (Result, error) {
	var (
		claimList karpv1.NodeClaimList
		pools     karpv1.NodePoolList
		classes   awsv1.EC2NodeClassList
		nodes     corev1.NodeList
	)
	for _, list := range []client.ObjectList{&claimList, &pools, &classes, &nodes} {
		if err := c.List(ctx, list); err != nil {
			return Result{}, fmt.Errorf("reading the cluster: %w", err)
		}
	}
	r := &run{client: c, dryRun: dryRun}
	claims := lo.Filter(lo.ToSlicePtr(claimList.Items), func(claim *karpv1.NodeClaim, _ int) bool { return kube.Managed(claim.Spec.NodeClassRef) })
	sources, tainted := map[string]bool{}, map[string]bool{}
	for _, claim := range claims {
		sources[claim.Status.ProviderID] = claim.Status.ProviderID != "" && annotations.HasMove(claim) && claim.DeletionTimestamp == nil
		if kube.Reached(claim, karpv1.ConditionDrifted) && claim.DeletionTimestamp == nil {
			r.Drifted = append(r.Drifted, claim.Name)
		}
	}
	// Only a claim's record tells Stowage's disrupted taint from Karpenter's, so it goes last.
	for _, node := range lo.ToSlicePtr(nodes.Items) {
		source := sources[node.Spec.ProviderID]
		tainted[node.Spec.ProviderID] = !edit(ctx, r, "node", node, nil, func(node *corev1.Node) []string { return clearNode(node, source) }) && source
	}
	for _, claim := range claims {
		if !tainted[claim.Status.ProviderID] {
			edit(ctx, r, "nodeclaim", claim, clearClaimStatus, clearClaim)
		}
	}
	ofPool := lo.GroupBy(claims, func(claim *karpv1.NodeClaim) string { return kube.PoolName(claim) })
	for _, pool := range lo.ToSlicePtr(pools.Items) {
		edit(ctx, r, "nodepool", pool,
			func(pool *karpv1.NodePool) []string { return clearOwnerStatus(&pool.Status.Conditions) },
			func(pool *karpv1.NodePool) []string {
				return append(clearPool(pool), stampOwner(drifthash.OfPool(pool), pool, ofPool[pool.Name])...)
			})
	}
	ofClass := lo.GroupBy(claims, func(claim *karpv1.NodeClaim) string { return claim.Spec.NodeClassRef.Name })
	for _, class := range lo.ToSlicePtr(classes.Items) {
		edit(ctx, r, "ec2nodeclass", class,
			func(class *awsv1.EC2NodeClass) []string { return clearOwnerStatus(&class.Status.Conditions) },
			func(class *awsv1.EC2NodeClass) []string {
				return stampOwner(drifthash.OfClass(class), class, ofClass[class.Name])
			})
	}
	return r.Result, errors.Join(r.errs...)
}

// edit changes an object's status, unless status is nil, and then the rest of it. Each
// function returns what it did. edit reports whether nothing is left to do.
func edit[T any, P interface {
	*T
	client.Object
}](ctx context.Context, r *run, kind string, object P, status, rest func(P) []string) bool {
	change, stale := Change{Object: kind + "/" + object.GetName()}, false
	apply := func(how func(P) []string, send func(client.Patch) error) error {
		before, _ := object.DeepCopyObject().(P)
		steps := how(object)
		if len(steps) > 0 && !r.dryRun {
			if err := send(client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); err != nil {
				return err
			}
		}
		change.Steps = append(change.Steps, steps...)
		return nil
	}
	err := client.IgnoreNotFound(retry.RetryOnConflict(retry.DefaultRetry, func() error {
		if stale {
			fresh := P(new(T))
			if err := r.client.Get(ctx, client.ObjectKeyFromObject(object), fresh); err != nil {
				return err
			}
			object = fresh
		}
		if stale = true; status != nil {
			if err := apply(status, func(patch client.Patch) error { return r.client.Status().Patch(ctx, object, patch) }); err != nil {
				return err
			}
		}
		return apply(rest, func(patch client.Patch) error { return r.client.Patch(ctx, object, patch) })
	}))
	if len(change.Steps) > 0 {
		r.Changes = append(r.Changes, change)
	}
	if err != nil {
		r.errs = append(r.errs, fmt.Errorf("%s: %w", change.Object, err))
	}
	return err == nil
}
