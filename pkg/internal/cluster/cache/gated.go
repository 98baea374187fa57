package cache

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// lookTimeout bounds the look for objects whose gate is off, which only serves the log.
const lookTimeout = 10 * time.Second

// Gates are the feature gates that decide what is read and acted on.
type Gates struct{ NodeOverlay, StaticCapacity, CapacityBuffer bool }

// gated is bind for a kind that has a gate of its name, and an optional CRD. If the gate
// is off or the CRD is missing, the log says so where that leaves something undone.
func gated[T any, P interface {
	*T
	client.Object
}](ctx context.Context, b *binder, kind schema.GroupVersionKind, on bool) Store[T] {
	if b.err != nil {
		return Store[T]{}
	}
	if !on {
		if b.state.anyExists(ctx, kind) {
			log.FromContext(ctx).Info(fmt.Sprintf("The cluster has a %s, which has no effect while the feature gate %[1]s is off", kind.Kind))
		}
		return Store[T]{}
	}
	store := bind[T, P](ctx, b, nil)
	if meta.IsNoMatchError(b.err) {
		log.FromContext(ctx).Error(b.err, fmt.Sprintf("The feature gate %s is on, but the cluster has no CRD for it in %s; "+
			"apply the chart's crds folder, which a Helm upgrade does not, and restart the controller", kind.Kind, kind.GroupVersion()))
		b.err = nil
	}
	return store
}

// Watched reports whether the kind has an informer. No other code may ask the
// cache for a kind that has none, as that would start one.
func (s Store[T]) Watched() bool { return s.indexer != nil }

func (s *State) anyExists(ctx context.Context, kind schema.GroupVersionKind) bool {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	return s.live.List(ctx, list, client.Limit(1)) == nil && len(list.Items) > 0
}
