package cache

import (
	"context"
	"fmt"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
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

// by panics on an index that was never registered.
func (s Store[T]) by(index, value string) []T {
	return typed[T](lo.Must(s.indexer.ByIndex(index, value)))
}

func typed[T any](items []any) []T {
	objects := make([]T, len(items))
	for i, item := range items {
		objects[i], _ = item.(T)
	}
	return objects
}

type indexes[T any] map[string]func(T) []string

// binder keeps the first error of a series of calls to bind.
type binder struct {
	informers cache.Informers
	state     *State
	err       error
}

func bind[T client.Object](ctx context.Context, b *binder, object T, wanted indexes[T]) Store[T] {
	if b.err != nil {
		return Store[T]{}
	}
	informer, err := b.informers.GetInformer(ctx, object, cache.BlockUntilSynced(false))
	if err != nil {
		b.err = fmt.Errorf("watching %T: %w", object, err)
		return Store[T]{}
	}
	// The cache's own List copies every object; the informer's store does not.
	shared, ok := informer.(toolscache.SharedIndexInformer)
	if !ok {
		b.err = fmt.Errorf("watching %T: a %T has no store", object, informer)
		return Store[T]{}
	}
	indexers := toolscache.Indexers{}
	for name, keys := range wanted {
		indexers[name] = func(item any) ([]string, error) {
			object, _ := item.(T)
			return keys(object), nil
		}
	}
	b.err = shared.AddIndexers(indexers)
	b.state.informers = append(b.state.informers, shared)
	return Store[T]{shared.GetIndexer()}
}

func nonEmpty(key string) []string { return flag(key, key != "") }

func flag(key string, set bool) []string {
	if !set {
		return nil
	}
	return []string{key}
}

// gated is bind for a kind that has a gate of its name, and an optional CRD. If the gate
// is off or the CRD is missing, the log says so where that leaves something undone.
func gated[T client.Object](ctx context.Context, b *binder, object T, kind schema.GroupVersionKind, on bool) Store[T] {
	if b.err != nil {
		return Store[T]{}
	}
	if !on {
		if b.state.anyExists(ctx, kind) {
			log.FromContext(ctx).Info(fmt.Sprintf("The cluster has a %s, which has no effect while the feature gate %[1]s is off", kind.Kind))
		}
		return Store[T]{}
	}
	store := bind(ctx, b, object, nil)
	if meta.IsNoMatchError(b.err) {
		log.FromContext(ctx).Error(b.err, fmt.Sprintf("The feature gate %s is on, but the cluster has no CRD for it in %s; "+
			"apply the chart's crds folder, which a Helm upgrade does not, and restart the controller", kind.Kind, kind.GroupVersion()))
		b.err = nil
	}
	return store
}

func (s *State) anyExists(ctx context.Context, kind schema.GroupVersionKind) bool {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	return s.live.List(ctx, list, client.Limit(1)) == nil && len(list.Items) > 0
}
