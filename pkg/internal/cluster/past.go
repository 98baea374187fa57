package cluster

import (
	"context"
	"fmt"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

// Previous asks the API server for a cluster-scoped object as it was before its last write.
// That is known until etcd is compacted, which by default is 5 to 10 minutes after the write.
func Previous[T client.Object](ctx context.Context, a Access, object T) (previous T, known bool, _ error) {
	revision, numeric := revisionOf(object)
	if !numeric {
		return previous, false, nil
	}
	kind, err := apiutil.GVKForObject(object, a.Client.Scheme())
	if err != nil {
		return previous, false, err
	}
	empty, err := a.Client.Scheme().New(kind.GroupVersion().WithKind(kind.Kind + "List"))
	if err != nil {
		return previous, false, err
	}
	list, _ := empty.(client.ObjectList)
	before := &metav1.ListOptions{ResourceVersion: strconv.FormatUint(revision-1, 10), ResourceVersionMatch: metav1.ResourceVersionMatchExact}
	switch err := a.Live.List(ctx, list, &client.ListOptions{Raw: before}, client.MatchingFields{"metadata.name": object.GetName()}); {
	case apierrors.IsResourceExpired(err) || apierrors.IsGone(err):
		return previous, false, nil
	case err != nil:
		return previous, false, fmt.Errorf("reading %s %s as it was before its last change: %w", kind.Kind, object.GetName(), err)
	}
	items, err := meta.ExtractList(list)
	if len(items) != 1 {
		return previous, false, err
	}
	previous, _ = items[0].(T)
	earlier, _ := revisionOf(previous)
	return previous, previous.GetUID() == object.GetUID() && earlier < revision, nil
}

// revisionOf reads a resource version as etcd's revision, which it is in kube-apiserver.
func revisionOf(object client.Object) (revision uint64, ok bool) {
	revision, err := strconv.ParseUint(object.GetResourceVersion(), 10, 64)
	return revision, err == nil && revision > 1
}
