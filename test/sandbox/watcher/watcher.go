// Package watcher judges disruption from outside. It records what the API server's
// watches report, and finds in that history each node budget, PodDisruptionBudget
// and do-not-disrupt annotation that was not kept, and each outage of a workload. Told of
// the cloud's instances, it also finds those that were leaked or launched twice.
//
// It imports nothing of Stowage's, not even its API types, so that a mistake in
// the product cannot hide itself here.
package watcher

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Scope limits a Watcher to a part of the cluster. An empty field sets no limit.
type Scope struct{ Pool, Namespace string }

// Watcher records a cluster's history. It is safe for concurrent use.
type Watcher struct {
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	history History
	// gaps say why the history is incomplete.
	gaps []error
}

// Start takes the cluster's present state as given, and records every change to
// it until Stop. The context bounds only the start.
func Start(ctx context.Context, config *rest.Config, scope Scope) (*Watcher, error) {
	api, err := client.NewWithWatch(config, client.Options{})
	if err != nil {
		return nil, err
	}
	inPool, inNamespace := client.MatchingLabels{}, client.InNamespace(scope.Namespace)
	if scope.Pool != "" {
		inPool[poolLabel] = scope.Pool
	}
	lifetime, cancel := context.WithCancel(context.WithoutCancel(ctx))
	w := &Watcher{cancel: cancel}
	for _, s := range []source{
		{api, karpenterList("NodePool"), client.MatchingLabels{}},
		{api, karpenterList("NodeClaim"), inPool},
		{api, &corev1.NodeList{}, inPool},
		{api, &appsv1.DeploymentList{}, inNamespace},
		{api, &appsv1.ReplicaSetList{}, inNamespace},
		{api, &appsv1.StatefulSetList{}, inNamespace},
		{api, &policyv1.PodDisruptionBudgetList{}, inNamespace},
		{api, &batchv1.JobList{}, inNamespace},
		{api, &corev1.PodList{}, inNamespace},
		{api, &corev1.ServiceList{}, inNamespace},
		{api, &discoveryv1.EndpointSliceList{}, inNamespace},
	} {
		if err := w.follow(ctx, lifetime, s); err != nil {
			w.Stop()
			return nil, fmt.Errorf("starting the watcher: %w", err)
		}
	}
	return w, nil
}

// Stop ends the watches. It may be repeated, and Report still works.
func (w *Watcher) Stop() {
	w.cancel()
	w.running.Wait()
}

// Report judges the history so far. One watch can be a moment ahead of another, so
// trust its Faults once the cluster is still. A broken watch is a fault too.
func (w *Watcher) Report() Report {
	w.mu.Lock()
	defer w.mu.Unlock()
	report := w.history.Judge()
	report.Faults = append(report.Faults, w.gaps...)
	return report
}

// Tell adds what only the cloud knows to the history.
func (w *Watcher) Tell(add func(*History)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	add(&w.history)
}

// source is the objects of one kind.
type source struct {
	api    client.WithWatch
	list   client.ObjectList
	filter client.ListOption
}

func karpenterList(kind string) client.ObjectList {
	list := &unstructured.UnstructuredList{}
	list.SetAPIVersion("karpenter.sh/v1")
	list.SetKind(kind + "List")
	return list
}

// follow uses no informer, which would list again after a gap and so hide it.
func (w *Watcher) follow(ctx, lifetime context.Context, s source) error {
	// A server fills its cache of a custom kind on first use. A list from before that
	// would be too old to watch from, so wait until a watch is accepted.
	if err := wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		// Without a version, it would wait seconds for a cache that has nothing to catch up on.
		trial, err := s.api.Watch(ctx, s.list, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}}, s.filter)
		if apierrors.IsTooManyRequests(err) {
			return false, nil
		} else if err == nil {
			trial.Stop()
		}
		return true, err
	}); err != nil {
		return err
	}
	if err := s.api.List(ctx, s.list, s.filter); err != nil {
		return err
	}
	if err := meta.EachListItem(s.list, func(item runtime.Object) error {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.history.Given(item.(client.Object))
		return nil
	}); err != nil {
		return err
	}
	stream, err := watchtools.NewRetryWatcherWithContext(lifetime, s.list.GetResourceVersion(), &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return s.api.Watch(ctx, s.list, &client.ListOptions{Raw: &options}, s.filter)
		},
	})
	if err != nil {
		return err
	}
	w.running.Go(func() {
		for event := range stream.ResultChan() {
			if event.Type == watch.Error {
				w.noteGap(apierrors.FromObject(event.Object))
			} else if err := w.record(event); err != nil {
				w.noteGap(err)
			}
		}
		if lifetime.Err() == nil {
			w.noteGap(errors.New("a watch has ended"))
		}
	})
	return nil
}

func (w *Watcher) record(event watch.Event) error {
	object := event.Object.(client.Object)
	object.SetManagedFields(nil)
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.history.Record(object, event.Type == watch.Deleted, time.Now())
}

func (w *Watcher) noteGap(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.gaps = append(w.gaps, fmt.Errorf("the watcher has missed changes: %w", err))
}
