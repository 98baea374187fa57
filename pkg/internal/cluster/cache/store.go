package cache

import (
	"context"
	"fmt"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Store holds the cached objects of one kind. The zero Store is empty.
type Store[T any] struct{ indexer toolscache.Indexer }

// Get returns the object with this name, or "namespace/name", or nil.
func (s Store[T]) Get(key string) *T {
	if !s.Watched() {
		return nil
	}
	// An in-memory store has no errors.
	item, _, _ := s.indexer.GetByKey(key)
	object, _ := item.(*T)
	return object
}

// List returns every object, in no order.
func (s Store[T]) List() []*T {
	if !s.Watched() {
		return nil
	}
	return typed[T](s.indexer.List())
}

// Empty reports whether there is no object.
func (s Store[T]) Empty() bool { return !s.Watched() || len(s.indexer.ListKeys()) == 0 }

func (s Store[T]) by(index, value string) []*T {
	items, err := s.indexer.ByIndex(index, value)
	if err != nil {
		panic(fmt.Sprintf("index %q was never registered: %v", index, err))
	}
	return typed[T](items)
}

func typed[T any](items []any) []*T {
	objects := make([]*T, len(items))
	for i, item := range items {
		objects[i], _ = item.(*T)
	}
	return objects
}

type indexes[T any] map[string]func(*T) []string

// binder keeps the first error of a series of calls to bind.
type binder struct {
	informers cache.Informers
	state     *State
	err       error
}

func bind[T any, P interface {
	*T
	client.Object
}](ctx context.Context, b *binder, wanted indexes[T]) Store[T] {
	if b.err != nil {
		return Store[T]{}
	}
	object := P(new(T))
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
			object, _ := item.(*T)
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
