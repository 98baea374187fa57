// Package write changes objects on the API server. A patch holds only what differs, and
// never touches a cached object.
package write

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/samber/lo"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// conflictRetries bounds how often Retrying starts again.
const conflictRetries = 4

// Func applies change to a copy of object, and returns the result as stored.
type Func[T client.Object] func(ctx context.Context, c client.Client, object T, change func(T)) (T, error)

// Patch is a Func. It writes only if something changed, and fails with a conflict if
// object is stale. After a failure it returns object.
func Patch[T client.Object](ctx context.Context, c client.Client, object T, change func(T)) (T, error) {
	return patch(object, change, func(changed T, p client.Patch) error { return c.Patch(ctx, changed, p) })
}

// PatchStatus is Patch for the status subresource.
func PatchStatus[T client.Object](ctx context.Context, c client.Client, object T, change func(T)) (T, error) {
	return patch(object, change, func(changed T, p client.Patch) error { return c.Status().Patch(ctx, changed, p) })
}

// PatchAnyVersion is a Func for a change that must not be lost to a conflict. It always
// writes, and fails on a later object of the same name.
func PatchAnyVersion[T client.Object](ctx context.Context, c client.Client, object T, change func(T)) (T, error) {
	base, changed := Copy(object), Copy(object)
	// This puts the UID into the patch.
	base.SetUID("")
	change(changed)
	if err := c.Patch(ctx, changed, client.MergeFrom(base)); err != nil {
		return object, fmt.Errorf("patching %s: %w", object.GetName(), err)
	}
	return changed, nil
}

// DeleteUnchanged deletes an object, and fails with a conflict if it is stale.
func DeleteUnchanged(ctx context.Context, c client.Client, object client.Object) error {
	if err := c.Delete(ctx, Copy(object), client.Preconditions{UID: new(object.GetUID()), ResourceVersion: new(object.GetResourceVersion())}); err != nil {
		return fmt.Errorf("deleting %s: %w", object.GetName(), err)
	}
	return nil
}

// Copy returns a copy of a cached object, which a client may write its answer to.
func Copy[T client.Object](object T) T {
	copied, _ := object.DeepCopyObject().(T)
	return copied
}

func patch[T client.Object](object T, change func(T), send func(T, client.Patch) error) (T, error) {
	changed := Copy(object)
	// Most calls change nothing, which the exact comparison finds much sooner.
	if change(changed); reflect.DeepEqual(object, changed) || equality.Semantic.DeepEqual(object, changed) {
		return object, nil
	}
	if err := send(changed, client.MergeFromWithOptions(object, client.MergeFromWithOptimisticLock{})); err != nil {
		return object, fmt.Errorf("patching %s: %w", object.GetName(), err)
	}
	return changed, nil
}

// Retrying returns a Func that answers a conflict by starting again, at once, from the
// object that read returns. An object that is gone is no error.
func Retrying[T client.Object](write Func[T], read func(ctx context.Context, name string) (T, error)) Func[T] {
	return func(ctx context.Context, c client.Client, object T, change func(T)) (T, error) {
		stored, err := write(ctx, c, object, change)
		for retry := 0; retry < conflictRetries && apierrors.IsConflict(err); retry++ {
			if object, err = read(ctx, stored.GetName()); err == nil {
				stored, err = write(ctx, c, object, change)
			}
		}
		return stored, client.IgnoreNotFound(err)
	}
}

// Reader returns a function that reads a cluster-scoped object by name.
func Reader[T any, P interface {
	*T
	client.Object
}](live client.Reader) func(ctx context.Context, name string) (P, error) {
	return func(ctx context.Context, name string) (P, error) {
		object := P(new(T))
		if err := live.Get(ctx, client.ObjectKey{Name: name}, object); err != nil {
			return object, fmt.Errorf("reading %s: %w", name, err)
		}
		return object, nil
	}
}

// Parallel is how many writes of one task are in flight at once.
const Parallel = 16

type inTurnKey struct{}

// InTurn returns a context under which a task's writes are made in order, one at a time.
func InTurn(ctx context.Context) context.Context { return context.WithValue(ctx, inTurnKey{}, true) }

// Workers returns how many writes of one task may be in flight.
func Workers(ctx context.Context) int { return lo.Ternary(ctx.Value(inTurnKey{}) == nil, Parallel, 1) }

// Each calls do for every item, several at a time. One failure stops no other.
func Each[T any](ctx context.Context, items []T, do func(T) error) error {
	errs := make([]error, len(items))
	workqueue.ParallelizeUntil(ctx, Workers(ctx), len(items), func(i int) { errs[i] = do(items[i]) })
	return errors.Join(append(errs, ctx.Err())...)
}

// Evicter returns a function that sends an eviction with a client of the core API group. By
// default that client would sit out a refusal's Retry-After, ten times over.
func Evicter(core rest.Interface) func(context.Context, *policyv1.Eviction) error {
	return func(ctx context.Context, eviction *policyv1.Eviction) error {
		return core.Post().Namespace(eviction.Namespace).Resource("pods").Name(eviction.Name).SubResource("eviction").Body(eviction).MaxRetries(0).Do(ctx).Error()
	}
}
