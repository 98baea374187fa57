package memory

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
	ctrlcache "sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stowage-sh/stowage/pkg/internal/cluster/write"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
)

// Store holds a cluster's objects, and is their informers too. An object that it has been
// given or has returned is never changed.
type Store struct {
	// Of these interfaces, only what Stowage's controllers call is implemented.
	ctrlcache.Informers

	clock   clock.PassiveClock
	kinds   map[reflect.Type]*informer
	version int
}

type informer struct {
	toolscache.SharedIndexInformer
	objects  orderedIndexer
	handlers []toolscache.ResourceEventHandler
}

// orderedIndexer answers from its indexes by name, so that equal runs act in the same order.
type orderedIndexer struct{ toolscache.Indexer }

func (o orderedIndexer) ByIndex(index, value string) ([]any, error) {
	keys, err := o.IndexKeys(index, value)
	return o.byKeys(keys), err
}

func (o orderedIndexer) byKeys(keys []string) []any {
	slices.Sort(keys)
	return lo.Map(keys, func(key string, _ int) any {
		item, _, _ := o.GetByKey(key)
		return item
	})
}

func (i *informer) GetIndexer() toolscache.Indexer { return i.objects }
func (i *informer) GetStore() toolscache.Store     { return i.objects }
func (*informer) HasSynced() bool                  { return true }

// AddEventHandler tells of later changes only, so it is for a store that is still empty.
func (i *informer) AddEventHandler(handler toolscache.ResourceEventHandler) (toolscache.ResourceEventHandlerRegistration, error) {
	i.handlers = append(i.handlers, handler)
	return nil, nil
}

// NewStore returns an empty store.
func NewStore(clk clock.PassiveClock) *Store {
	return &Store{clock: clk, kinds: map[reflect.Type]*informer{}}
}

// GetInformer implements cache.Informers.
func (s *Store) GetInformer(_ context.Context, object client.Object, _ ...ctrlcache.InformerGetOption) (ctrlcache.Informer, error) {
	return s.informerOf(object), nil
}

func (s *Store) informerOf(object any) *informer {
	kind := reflect.TypeOf(object)
	if s.kinds[kind] == nil {
		s.kinds[kind] = &informer{objects: orderedIndexer{toolscache.NewIndexer(toolscache.MetaNamespaceKeyFunc, toolscache.Indexers{})}}
	}
	return s.kinds[kind]
}

// Get returns the object of a kind that has this name, or "namespace/name", or nil.
func Get[T client.Object](s *Store, kind T, key string) T {
	item, _, _ := s.informerOf(kind).objects.GetByKey(key)
	object, _ := item.(T)
	return object
}

// List returns the objects of a kind, by name.
func List[T client.Object](s *Store, kind T) []T {
	objects := s.informerOf(kind).objects
	typed, _ := lo.FromAnySlice[T](objects.byKeys(objects.ListKeys()))
	return typed
}

// Current returns the stored version of an object, or nil.
func Current[T client.Object](s *Store, object T) T {
	return Get(s, object, toolscache.MetaObjectToName(object).String())
}

// Put creates or replaces an object. It removes one that is being deleted and waits for nothing.
func (s *Store) Put(object client.Object) {
	kind, old := s.informerOf(object), Current(s, object)
	s.version++
	object.SetResourceVersion(strconv.Itoa(s.version))
	if old == nil {
		object.SetCreationTimestamp(metav1.NewTime(s.clock.Now().Truncate(time.Second)))
		object.SetUID(types.UID(fmt.Sprint(object.GetNamespace(), "/", object.GetName(), "/", s.clock.Now().UnixNano())))
		object.SetGeneration(1)
	} else if object.GetDeletionTimestamp() != nil && len(object.GetFinalizers()) == 0 && object.GetDeletionGracePeriodSeconds() == nil {
		s.Remove(old)
		return
	}
	lo.Must0(kind.objects.Update(object))
	for _, handler := range kind.handlers {
		if old == nil {
			handler.OnAdd(object, false)
		} else {
			handler.OnUpdate(old, object)
		}
	}
}

// Remove takes a stored object away at once.
func (s *Store) Remove(object client.Object) {
	kind := s.informerOf(object)
	lo.Must0(kind.objects.Delete(object))
	for _, handler := range kind.handlers {
		handler.OnDelete(object)
	}
}

// Delete begins the deletion of a stored object, which its finalizers hold up. A pod that
// runs stays until its kubelet removes it. grace may be nil.
func (s *Store) Delete(object client.Object, grace *int64) {
	if object.GetDeletionTimestamp() != nil {
		return
	}
	deleted, at := write.Copy(object), s.clock.Now().Truncate(time.Second)
	if pod, isPod := object.(*corev1.Pod); isPod && pod.Spec.NodeName != "" && !kube.Finished(pod) {
		grace = cmp.Or(grace, pod.Spec.TerminationGracePeriodSeconds, new(int64(corev1.DefaultTerminationGracePeriodSeconds)))
		deleted.SetDeletionGracePeriodSeconds(grace)
		at = at.Add(time.Duration(*grace) * time.Second)
	}
	deleted.SetDeletionTimestamp(&metav1.Time{Time: at})
	s.Put(deleted)
}
