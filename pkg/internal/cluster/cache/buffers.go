package cache

import (
	"context"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stowage-sh/stowage/pkg/internal/cluster/kinds"
	"github.com/stowage-sh/stowage/pkg/internal/model/buffer"
)

const (
	// bufferMaxAge bounds the age of what is known of the object that a buffer refers to.
	bufferMaxAge  = 10 * time.Second
	bufferTimeout = 5 * time.Second
)

// resolvedBuffers holds what buffers refer to. Those objects are asked for by name,
// since a watch would keep every ReplicaSet of the cluster in memory.
type resolvedBuffers struct {
	mu    sync.Mutex
	byRef map[sourceKey]source
}

type sourceKey struct {
	namespace string
	buffer.Ref
}

// source is an answer of the API server. Its object is nil if there is none.
type source struct {
	object metav1.Object
	at     time.Time
}

// resolveBuffers keeps the last answer about an object that cannot be read now.
func (s *State) resolveBuffers(ctx context.Context) []buffer.Buffer {
	ctx, cancel := context.WithTimeout(ctx, bufferTimeout)
	defer cancel()
	s.resolved.mu.Lock()
	defer s.resolved.mu.Unlock()
	earlier := s.resolved.byRef
	s.resolved.byRef = map[sourceKey]source{}

	var buffers []buffer.Buffer
	for _, object := range s.Buffers.List() {
		if object.DeletionTimestamp != nil {
			continue
		}
		buffers = append(buffers, buffer.Resolve(object, func(ref buffer.Ref) (metav1.Object, error) {
			key := sourceKey{object.Namespace, ref}
			last, known := earlier[key]
			if !known || last.object == nil || s.clock.Since(last.at) >= bufferMaxAge {
				read := kinds.Named(ref.Kind).New()
				switch err := s.live.Get(ctx, client.ObjectKey{Namespace: key.namespace, Name: ref.Name}, read); {
				case err == nil:
					last = source{read, s.clock.Now()}
				case apierrors.IsNotFound(err):
					last = source{}
				case last.object == nil:
					return nil, err
				}
			}
			s.resolved.byRef[key] = last
			return last.object, nil
		}))
	}
	return buffers
}
