package controllers

import (
	"context"
	"fmt"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stowage-sh/stowage/pkg/internal/cloud"
	"github.com/stowage-sh/stowage/pkg/internal/model"
)

// Object is a pointer to the API type T.
type Object[T any] interface {
	*T
	client.Object
}

// Watch calls changed for every change to objects of an object's kind, and first for those
// that exist. old is nil for an object that is new, and current for one that is gone.
func Watch[P client.Object](ctx context.Context, informers cache.Informers, object P, changed func(old, current P)) error {
	var none P
	informer, err := informers.GetInformer(ctx, object)
	if err != nil {
		return fmt.Errorf("watching %T: %w", object, err)
	}
	typed := func(item any) P {
		if tombstone, ok := item.(toolscache.DeletedFinalStateUnknown); ok {
			item = tombstone.Obj
		}
		object, _ := item.(P)
		return object
	}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(item any) { changed(none, typed(item)) },
		UpdateFunc: func(old, item any) { changed(typed(old), typed(item)) },
		DeleteFunc: func(item any) { changed(typed(item), none) },
	})
	return err
}

// Respecified reports whether an object's spec has changed.
func Respecified[T client.Object](old, current T) bool {
	return old.GetGeneration() != current.GetGeneration()
}

// WatchClasses calls changed when a class comes, goes or is written. Nothing but a
// change of its spec or of what that selects leads to a write.
func WatchClasses(ctx context.Context, informers cache.Informers, kind cloud.ClassKind, changed func()) error {
	return Watch(ctx, informers, kind.NewClass(), func(old, class model.NodeClass) {
		if old == nil || class == nil || old.GetResourceVersion() != class.GetResourceVersion() {
			changed()
		}
	})
}
