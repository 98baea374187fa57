// Package handback readies a cluster for Karpenter, once Stowage has stopped. It
// removes the marks that only Stowage would remove, and deletes and drains nothing.
package handback

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/annotations/drifthash"
	"github.com/stowage-sh/stowage/pkg/internal/cloud"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/write"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/model"
)

// pageSize bounds the pods that are in memory at a time.
const pageSize = 500

// Change is what was done to one object.
type Change struct {
	// Object is "kind/name".
	Object string
	Steps  []string
}

// Result is what Clear did.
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

// Clear removes the marks. One object that cannot be changed stops no other, and
// running it again does what is left. A dry run only reads.
func Clear(ctx context.Context, c client.Client, kind cloud.ClassKind, dryRun bool) (Result, error) {
	var (
		claimList karpv1.NodeClaimList
		pools     karpv1.NodePoolList
		nodes     corev1.NodeList
	)
	classKind := kind.Cloud().Class
	empty, err := c.Scheme().New(classKind.GroupVersion().WithKind(classKind.Kind + "List"))
	if err != nil {
		return Result{}, err
	}
	classes, _ := empty.(client.ObjectList)
	for _, list := range []client.ObjectList{&claimList, &pools, classes, &nodes} {
		if err := c.List(ctx, list); err != nil {
			return Result{}, fmt.Errorf("reading the cluster: %w", err)
		}
	}
	r := &run{client: c, dryRun: dryRun}
	for next, more := "", true; more; more = next != "" {
		var pods corev1.PodList
		if err := c.List(ctx, &pods, client.Limit(pageSize), client.Continue(next)); err != nil {
			return r.Result, fmt.Errorf("reading the cluster: %w", err)
		}
		for _, pod := range lo.ToSlicePtr(pods.Items) {
			if kube.Surging(pod) || annotations.HasDeletionCost(pod) {
				edit(ctx, r, "pod/"+pod.Namespace, pod, nil, clearPod)
			}
		}
		next = pods.Continue
	}
	claims := lo.Filter(lo.ToSlicePtr(claimList.Items), func(claim *karpv1.NodeClaim, _ int) bool { return kind.Cloud().Manages(claim.Spec.NodeClassRef) })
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
			edit(ctx, r, "nodeclaim", claim, clearClaimStatus, func(claim *karpv1.NodeClaim) []string { return clearAnnotations(&claim.ObjectMeta) })
		}
	}
	ofPool := lo.GroupBy(claims, func(claim *karpv1.NodeClaim) string { return kube.PoolName(claim) })
	for _, pool := range lo.ToSlicePtr(pools.Items) {
		edit(ctx, r, "nodepool", pool,
			func(pool *karpv1.NodePool) []string { return clearOwnerStatus(&pool.Status.Conditions) },
			func(pool *karpv1.NodePool) []string {
				return append(clearAnnotations(&pool.ObjectMeta), stampOwner(drifthash.OfPool(pool), pool, ofPool[pool.Name])...)
			})
	}
	ofClass := lo.GroupBy(claims, func(claim *karpv1.NodeClaim) string { return claim.Spec.NodeClassRef.Name })
	err = meta.EachListItem(classes, func(item runtime.Object) error {
		class, _ := item.(model.NodeClass)
		edit(ctx, r, strings.ToLower(classKind.Kind), class,
			func(class model.NodeClass) []string { return clearOwnerStatus(kind.Conditions(class)) },
			func(class model.NodeClass) []string {
				return stampOwner(kind.Stamp(class), class, ofClass[class.GetName()])
			})
		return nil
	})
	return r.Result, errors.Join(append(r.errs, err)...)
}

// edit changes an object's status, unless status is nil, and then the rest of it. Each
// function returns what it did. edit reports whether nothing is left to do.
func edit[T client.Object](ctx context.Context, r *run, kind string, object T, status, rest func(T) []string) bool {
	change := Change{Object: kind + "/" + object.GetName()}
	read := func(ctx context.Context, name string) (T, error) {
		fresh, _ := reflect.New(reflect.TypeOf(object).Elem()).Interface().(T)
		return fresh, r.client.Get(ctx, client.ObjectKey{Namespace: object.GetNamespace(), Name: name}, fresh)
	}
	apply := func(patch write.Func[T], how func(T) []string) (err error) {
		var steps []string
		if how != nil && r.dryRun {
			steps = how(object)
		} else if how != nil {
			object, err = write.Retrying(patch, read)(ctx, r.client, object, func(object T) { steps = how(object) })
		}
		if err == nil {
			change.Steps = append(change.Steps, steps...)
		}
		return err
	}
	err := apply(write.PatchStatus[T], status)
	if err == nil {
		err = apply(write.Patch[T], rest)
	}
	if len(change.Steps) > 0 {
		r.Changes = append(r.Changes, change)
	}
	if err != nil {
		r.errs = append(r.errs, fmt.Errorf("%s: %w", change.Object, err))
	}
	return err == nil
}
