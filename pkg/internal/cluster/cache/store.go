package cache

import (
	"context"
	"fmt"
	"reflect"
	"strconv"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/stowage-sh/stowage/pkg/internal/cluster/kinds"
)

// lookTimeout bounds the look for objects whose gate is off, which only serves the log.
const lookTimeout = 10 * time.Second

// Store holds the cached objects of one kind. The zero Store is empty.
type Store[T client.Object] struct{ indexer toolscache.Indexer }

// Watched reports whether the kind has an informer. No other code may ask the
// cache for a kind that has none, as that would start one.
func (s Store[T]) Watched() bool { return s.indexer != nil }

// Get returns the object with this name, or "namespace/name", or nil.
func (s Store[T]) Get(key string) (object T) {
	if s.Watched() {
		// An in-memory store has no errors.
		item, _, _ := s.indexer.GetByKey(key)
		object, _ = item.(T)
	}
	return object
}

// List returns every object, in no order.
func (s Store[T]) List() []T {
	if !s.Watched() {
		return nil
	}
	return typed[T](s.indexer.List())
}

// Empty reports whether there is no object.
func (s Store[T]) Empty() bool { return !s.Watched() || len(s.indexer.ListKeys()) == 0 }

// index returns a function that finds the objects that have a key.
func (s Store[T]) index(keys func(T) []string) func(key string) []T {
	name := strconv.Itoa(len(s.indexer.GetIndexers()))
	lo.Must0(s.indexer.AddIndexers(toolscache.Indexers{name: func(item any) ([]string, error) {
		object, _ := item.(T)
		return keys(object), nil
	}}))
	return func(key string) []T { return typed[T](lo.Must(s.indexer.ByIndex(name, key))) }
}

// by is index for one key, which is "" for an object that has none.
func (s Store[T]) by(key func(T) string) func(key string) []T {
	return s.index(func(object T) []string { return lo.Compact([]string{key(object)}) })
}

// where returns a function that finds the objects that meet a test, without a scan.
func (s Store[T]) where(test func(T) bool) func() []T {
	const member = "member"
	find := s.by(func(object T) string { return lo.Ternary(test(object), member, "") })
	return func() []T { return find(member) }
}

func typed[T any](items []any) []T {
	objects := make([]T, len(items))
	for i, item := range items {
		objects[i], _ = item.(T)
	}
	return objects
}

// storeOf returns the store of an object's kind.
func storeOf[T client.Object](s *State, object T) Store[T] {
	if informer := s.informers[reflect.TypeOf(object)]; informer != nil {
		return Store[T]{informer.GetIndexer()}
	}
	return Store[T]{}
}

func (s *State) watch(ctx context.Context, informers cache.Informers, object client.Object) error {
	informer, err := informers.GetInformer(ctx, object, cache.BlockUntilSynced(false))
	if err != nil {
		return fmt.Errorf("watching %T: %w", object, err)
	}
	// The cache's own List copies every object; the informer's store does not.
	shared, ok := informer.(toolscache.SharedIndexInformer)
	if !ok {
		return fmt.Errorf("watching %T: a %T has no store", object, informer)
	}
	s.informers[reflect.TypeOf(object)] = shared
	return nil
}

// watchKind watches a kind that planning reads from a cluster. If its gate is off or its
// optional CRD is missing, the log says so where that leaves something undone.
func (s *State) watchKind(ctx context.Context, informers cache.Informers, kind kinds.Kind) error {
	gated := kind.Is(kinds.Gated)
	if !gated && kind.Add == nil {
		return nil
	}
	if gated && !s.gates.on(kind.Kind) {
		if s.anyExists(ctx, kind.GroupVersionKind) {
			log.FromContext(ctx).Info(fmt.Sprintf("The cluster has a %s, which has no effect while the feature gate %[1]s is off", kind.Kind))
		}
		return nil
	}
	err := s.watch(ctx, informers, kind.New())
	if gated && meta.IsNoMatchError(err) {
		log.FromContext(ctx).Error(err, fmt.Sprintf("The feature gate %s is on, but the cluster has no CRD for it in %s; "+
			"apply the chart's crds folder, which a Helm upgrade does not, and restart the controller", kind.Kind, kind.GroupVersion()))
		return nil
	}
	return err
}

func (s *State) anyExists(ctx context.Context, kind schema.GroupVersionKind) bool {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	return s.live.List(ctx, list, client.Limit(1)) == nil && len(list.Items) > 0
}
