package memory

import (
	"context"
	"encoding/json"
	"errors"
	"reflect"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stowage-sh/stowage/pkg/internal/cluster/write"
)

// Client is the API of a Store.
type Client struct {
	// Of this interface, only what Stowage's controllers call is implemented.
	client.Client
	Store *Store
	// PodsOn finds the pods of a node.
	PodsOn func(node string) []*corev1.Pod
}

func resourceOf(object any) schema.GroupResource {
	return schema.GroupResource{Resource: reflect.TypeOf(object).Elem().Name()}
}

// copyInto gives a caller's object the content of another, and shares nothing.
func copyInto(to, from client.Object) {
	reflect.ValueOf(to).Elem().Set(reflect.ValueOf(from.DeepCopyObject()).Elem())
}

func (c Client) find(kind client.Object, key client.ObjectKey) (client.Object, error) {
	if stored := Get(c.Store, kind, toolscache.NamespacedNameAsObjectName(key).String()); stored != nil {
		return stored, nil
	}
	return nil, apierrors.NewNotFound(resourceOf(kind), key.Name)
}

// Get implements client.Reader.
func (c Client) Get(_ context.Context, key client.ObjectKey, object client.Object, _ ...client.GetOption) error {
	stored, err := c.find(object, key)
	if err == nil {
		copyInto(object, stored)
	}
	return err
}

// List implements client.Reader, for typed lists, and for selectors of a name or of a pod's node.
// A list of metadata stays empty: that only serves to find what a cache is behind on.
func (c Client) List(_ context.Context, list client.ObjectList, given ...client.ListOption) error {
	if _, partial := list.(*metav1.PartialObjectMetadataList); partial {
		return nil
	}
	options := (&client.ListOptions{FieldSelector: fields.Everything()}).ApplyOptions(given)
	kind, _ := reflect.TypeAssert[client.Object](reflect.New(reflect.ValueOf(list).Elem().FieldByName("Items").Type().Elem()))
	var found []client.Object
	if name, selected := options.FieldSelector.RequiresExactMatch(metav1.ObjectNameField); selected {
		if stored, err := c.find(kind, client.ObjectKey{Namespace: options.Namespace, Name: name}); err == nil {
			found = append(found, stored)
		}
	} else if node, selected := options.FieldSelector.RequiresExactMatch("spec.nodeName"); selected {
		found = lo.Map(c.PodsOn(node), func(pod *corev1.Pod, _ int) client.Object { return pod })
	} else {
		found = List(c.Store, kind)
	}
	return meta.SetList(list, lo.Map(found, func(object client.Object, _ int) runtime.Object { return object.DeepCopyObject() }))
}

// Create implements client.Writer.
func (c Client) Create(_ context.Context, object client.Object, _ ...client.CreateOption) error {
	if Current(c.Store, object) != nil {
		return apierrors.NewAlreadyExists(resourceOf(object), object.GetName())
	}
	stored := write.Copy(object)
	c.Store.Put(stored)
	copyInto(object, stored)
	return nil
}

// Delete implements client.Writer.
func (c Client) Delete(_ context.Context, object client.Object, given ...client.DeleteOption) error {
	options := (&client.DeleteOptions{}).ApplyOptions(given)
	stored, err := c.find(object, client.ObjectKeyFromObject(object))
	if err != nil {
		return err
	}
	wanted := lo.FromPtr(options.Preconditions)
	if lo.FromPtrOr(wanted.UID, stored.GetUID()) != stored.GetUID() || lo.FromPtrOr(wanted.ResourceVersion, stored.GetResourceVersion()) != stored.GetResourceVersion() {
		return apierrors.NewConflict(resourceOf(object), object.GetName(), errChanged)
	}
	c.Store.Delete(stored, options.GracePeriodSeconds)
	return nil
}

var errChanged = errors.New("the object has changed")

// Patch implements client.Writer for merge patches. Where the caller's object stems from the
// stored version, it is the result already, and the patch need not be worked out.
func (c Client) Patch(_ context.Context, object client.Object, patch client.Patch, _ ...client.PatchOption) error {
	stored, err := c.find(object, client.ObjectKeyFromObject(object))
	if err != nil {
		return err
	}
	if object.GetResourceVersion() != stored.GetResourceVersion() {
		if err := merge(object, stored, patch); err != nil {
			return err
		}
	}
	patched := write.Copy(object)
	c.Store.Put(patched)
	object.SetResourceVersion(patched.GetResourceVersion())
	return nil
}

// merge makes object the result of applying its patch to stored.
func merge(object, stored client.Object, patch client.Patch) error {
	text, err := patch.Data(object)
	if err != nil {
		return err
	}
	if text, err = jsonpatch.MergePatch(lo.Must(json.Marshal(stored)), text); err != nil {
		return err
	}
	reflect.ValueOf(object).Elem().SetZero()
	if err := json.Unmarshal(text, object); err != nil {
		return err
	}
	if object.GetResourceVersion() != stored.GetResourceVersion() || object.GetUID() != stored.GetUID() {
		return apierrors.NewConflict(resourceOf(object), object.GetName(), errChanged)
	}
	return nil
}

// Status implements client.StatusClient, for Patch.
func (c Client) Status() client.SubResourceWriter { return statusWriter{client: c} }

type statusWriter struct {
	client.SubResourceWriter
	client Client
}

func (s statusWriter) Patch(ctx context.Context, object client.Object, patch client.Patch, _ ...client.SubResourcePatchOption) error {
	return s.client.Patch(ctx, object, patch)
}
