package sandbox

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
)

// observer follows the cluster by watches, so that polling it costs the API
// server nothing. Objects read from it must not be changed.
type observer struct {
	cache.Cache

	mu sync.Mutex
	// firstClaims maps "namespace/name" to the first claim that held a place for
	// the pod. Claims drop that record once their pods are bound.
	firstClaims map[string]string
}

func (s *Sandbox) startObserver(ctx context.Context) error {
	watches, err := cache.New(s.ControlPlane.Config, cache.Options{
		Scheme: s.Client.Scheme(), Mapper: s.Client.RESTMapper(),
		DefaultTransform: cache.TransformStripManagedFields(), DefaultUnsafeDisableDeepCopy: new(true),
	})
	if err != nil {
		return err
	}
	s.observer = &observer{Cache: watches, firstClaims: map[string]string{}}
	claims, err := watches.GetInformer(ctx, &karpv1.NodeClaim{})
	if err != nil {
		return err
	}
	if _, err := claims.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    s.observer.recordPlaces,
		UpdateFunc: func(_, claim any) { s.observer.recordPlaces(claim) },
	}); err != nil {
		return err
	}
	s.runUntilStop(watches.Start)
	if !watches.WaitForCacheSync(ctx) {
		return fmt.Errorf("watching NodeClaims: %w", ctx.Err())
	}
	return nil
}

// awaitObserved waits until the watches show a workload as it was applied, or it is gone.
func (s *Sandbox) awaitObserved(ctx context.Context, applied *unstructured.Unstructured) error {
	typed, _ := s.Client.Scheme().New(applied.GroupVersionKind()) // An unknown kind gives nil.
	switch typed.(type) {
	case *corev1.Pod, *appsv1.Deployment, *appsv1.ReplicaSet, *appsv1.StatefulSet, *appsv1.DaemonSet, *batchv1.Job:
	default:
		return nil
	}
	seen, key := typed.(client.Object), client.ObjectKeyFromObject(applied)
	return wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		err := s.observer.Get(ctx, key, seen)
		if apierrors.IsNotFound(err) {
			err = s.Client.Get(ctx, key, applied.DeepCopy())
			return apierrors.IsNotFound(err), client.IgnoreNotFound(err)
		}
		return seen.GetGeneration() >= applied.GetGeneration(), err
	})
}

func (o *observer) recordPlaces(object any) {
	claim := object.(*karpv1.NodeClaim)
	var podsByClass map[string][]string
	if json.Unmarshal([]byte(claim.Annotations[stowage.PlannedPodsAnnotation]), &podsByClass) != nil {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, pods := range podsByClass {
		for _, pod := range pods {
			if o.firstClaims[pod] == "" {
				o.firstClaims[pod] = claim.Name
			}
		}
	}
}

func (o *observer) firstClaim(pod string) string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.firstClaims[pod]
}
