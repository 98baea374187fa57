// Package informers lets a test fill a controller's cache by hand, with no API server.
package informers

import (
	"context"
	"reflect"

	"github.com/samber/lo"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Static hands out informers that never run, and so call no event handler.
type Static struct {
	cache.Informers
	byType map[reflect.Type]toolscache.SharedIndexInformer
}

// New returns informers that hold no object.
func New() *Static { return &Static{byType: map[reflect.Type]toolscache.SharedIndexInformer{}} }

// GetInformer returns the one informer of an object's kind.
func (s *Static) GetInformer(_ context.Context, object client.Object, _ ...cache.InformerGetOption) (cache.Informer, error) {
	return s.of(object), nil
}

// Set adds objects, or replaces those of the same names.
func (s *Static) Set(objects ...client.Object) {
	for _, object := range objects {
		lo.Must0(s.of(object).GetIndexer().Update(object))
	}
}

func (s *Static) of(object client.Object) toolscache.SharedIndexInformer {
	kind := reflect.TypeOf(object)
	if s.byType[kind] == nil {
		s.byType[kind] = toolscache.NewSharedIndexInformer(&toolscache.ListWatch{}, object, 0, toolscache.Indexers{})
	}
	return s.byType[kind]
}
