package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/samber/lo"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/stowage-sh/stowage/pkg/internal/cluster/kinds"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/manifests"
)

// LongestRecording is a day short of what a timeline may last.
const LongestRecording = 30 * 24 * time.Hour

// heartbeat bounds how much of its length a quiet timeline loses if it is cut off.
const heartbeat = time.Minute

// Recording says where a timeline goes.
type Recording struct {
	To     io.Writer
	Length time.Duration
	// Warn is told of what may have left a gap in the timeline.
	Warn func(string)
}

// Record writes the timeline of the live cluster, a whole line at a time. The end of ctx ends it early,
// and is no error. After a broken watch it lists the kind again, and writes what has changed meanwhile.
func Record(ctx context.Context, options Options, recording Recording) error {
	s, err := options.connect()
	if err != nil {
		return err
	}
	config := rest.CopyConfig(s.config)
	config.Timeout = 0
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return fmt.Errorf("reading the kubeconfig: %w", err)
	}
	resources, err := s.recorded(ctx, client, options.Provider.Kinds(), recording.Warn)
	if err != nil {
		return err
	}
	if err := s.readPolicy(ctx, options.Live.DeschedulerPolicy); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	r := newRecorder(recording, stop)
	for _, policy := range s.read.items {
		r.write(manifests.Line{Apply: policy})
	}
	for _, resource := range resources {
		options.tell("Listing " + resource.Resource)
		if err := r.watch(ctx, client, resource); err != nil {
			return err
		}
	}
	r.start()
	r.beat()
	for end, beats := time.After(recording.Length), time.Tick(heartbeat); ; {
		options.tell("Recording")
		select {
		case <-beats:
			r.beat()
		case <-end:
			return r.close()
		case <-ctx.Done():
			return r.close()
		}
	}
}

// recorded returns what to watch, in the order in which a timeline must begin. It fails unless it may list them all.
func (s *server) recorded(ctx context.Context, client dynamic.Interface, all []kinds.Kind, warn func(string)) (resources []schema.GroupVersionResource, _ error) {
	// These describe the recorded nodes, which a replay does not have.
	all = lo.Reject(all, func(kind kinds.Kind, _ int) bool {
		return slices.Contains([]string{"CSINode", "VolumeAttachment"}, kind.Kind)
	})
	shaping, others := lo.FilterReject(all, func(kind kinds.Kind, _ int) bool {
		return slices.Contains([]string{"LimitRange", "PriorityClass", "RuntimeClass", "StorageClass", "Node"}, kind.Kind)
	})
	for _, kind := range append(shaping, others...) {
		var resource schema.GroupVersionResource
		var err error
		for _, version := range kind.Versions {
			resource = schema.GroupVersionResource{Group: kind.Group, Version: version, Resource: kind.Resource}
			if _, err = client.Resource(resource).List(ctx, metav1.ListOptions{Limit: 1, TimeoutSeconds: new(int64(requestTimeout.Seconds()))}); !apierrors.IsNotFound(err) {
				break
			}
		}
		switch optional := kind.Is(kinds.Gated) || kind.Kind == "PodTemplate"; {
		case err == nil:
			resources = append(resources, resource)
		case optional && apierrors.IsNotFound(err):
		case optional && apierrors.IsForbidden(err):
			warn(fmt.Sprintf("you may not list %s, so the timeline has none", resource.GroupResource()))
		default:
			return nil, fmt.Errorf("cannot list %s in the cluster at %s: %w\ncheck --context, that the CRDs are installed, and that you may list and watch them", resource.GroupResource(), s.host, err)
		}
	}
	return resources, nil
}

// watch returns once the objects that exist have been written.
func (r *recorder) watch(ctx context.Context, client dynamic.Interface, resource schema.GroupVersionResource) error {
	informer := dynamicinformer.NewFilteredDynamicInformer(client, resource, metav1.NamespaceAll, 0, nil, nil).Informer()
	handle := func(item any, gone bool) {
		if tombstone, ok := item.(toolscache.DeletedFinalStateUnknown); ok {
			item = tombstone.Obj
		}
		if object, ok := item.(*unstructured.Unstructured); ok {
			r.note(object, gone)
		}
	}
	handler, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc: func(item any) { handle(item, false) }, UpdateFunc: func(_, item any) { handle(item, false) }, DeleteFunc: func(item any) { handle(item, true) },
	})
	if err = errors.Join(err, informer.SetTransform(r.reduce), informer.SetWatchErrorHandler(func(_ *toolscache.Reflector, err error) {
		r.warn(fmt.Sprintf("the watch of %s broke, so some changes may be recorded late: %v", resource.GroupResource(), err))
	})); err != nil {
		return err
	}
	go informer.RunWithContext(ctx)
	toolscache.WaitFor(ctx, "", handler.HasSyncedChecker())
	return nil
}
