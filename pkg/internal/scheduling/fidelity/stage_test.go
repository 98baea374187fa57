package fidelity_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/cache"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/plantest"
	"github.com/stowage-sh/stowage/test/sandbox/controlplane"
)

// scene is the objects of one cluster, as they are to be stored.
type scene []client.Object

const (
	// runtimeClass gives its pods an overhead.
	runtimeClass = "sandboxed"
	// laterLabel is the annotation for a pod's version label that is set after its creation.
	laterLabel = "fidelity/version"
	// patience bounds each wait for the API server or kube-scheduler.
	patience = time.Minute
)

var namespaces = []string{"default", "blue", "green"}

// stage holds one scene at a time in a real API server.
type stage struct {
	client.WithWatch
	plane      *controlplane.ControlPlane
	namespaces []*corev1.Namespace
}

func newStage(ctx context.Context, plane *controlplane.ControlPlane) (*stage, error) {
	config := rest.CopyConfig(plane.Config)
	config.WarningHandlerWithContext = rest.NoWarnings{}
	api, err := client.NewWithWatch(config, client.Options{})
	if err != nil {
		return nil, err
	}
	s := &stage{WithWatch: api, plane: plane}
	for _, name := range namespaces {
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
		if name != "default" {
			namespace.Labels = map[string]string{"team": name}
		}
		if err := client.IgnoreAlreadyExists(s.Create(ctx, namespace)); err != nil {
			return nil, err
		}
		s.namespaces = append(s.namespaces, namespace)
	}
	return s, s.Create(ctx, &nodev1.RuntimeClass{
		ObjectMeta: metav1.ObjectMeta{Name: runtimeClass}, Handler: runtimeClass,
		Overhead: &nodev1.Overhead{PodFixed: plantest.Resources("cpu", "750m", "memory", "1Gi")},
	})
}

// storedKinds pairs each kind that a scene stores with its list.
func storedKinds() map[client.Object]client.ObjectList {
	return map[client.Object]client.ObjectList{
		&corev1.Pod{}: &corev1.PodList{}, &corev1.Node{}: &corev1.NodeList{},
		&corev1.PersistentVolume{}: &corev1.PersistentVolumeList{}, &corev1.PersistentVolumeClaim{}: &corev1.PersistentVolumeClaimList{},
		&storagev1.StorageClass{}: &storagev1.StorageClassList{}, &storagev1.CSINode{}: &storagev1.CSINodeList{},
		&storagev1.CSIDriver{}: &storagev1.CSIDriverList{}, &storagev1.CSIStorageCapacity{}: &storagev1.CSIStorageCapacityList{},
		&storagev1.VolumeAttachment{}: &storagev1.VolumeAttachmentList{},
	}
}

// load replaces the stage's objects, and returns them as the controller's cache would
// hold them. A kube-scheduler that starts afterwards sees exactly these: it fills its
// caches from the API server's before it takes a pod, and load waits for those.
func (s *stage) load(ctx context.Context, objects scene) (*model.Cluster, error) {
	if err := s.clear(ctx); err != nil {
		return nil, err
	}
	cluster := plantest.Cluster()
	cluster.Namespaces = s.namespaces
	var stored scene
	var group errgroup.Group
	group.SetLimit(8)
	for _, wanted := range objects {
		object := wanted.DeepCopyObject().(client.Object)
		plantest.Add(cluster, object)
		switch object.(type) {
		case *karpv1.NodePool, *appsv1.DaemonSet: // Only the planner reads these.
		default:
			stored = append(stored, object)
			group.Go(func() error { return s.store(ctx, object) })
		}
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return cluster, s.awaitCaches(ctx, stored)
}

// store creates an object, and then gives it what a creation cannot.
func (s *stage) store(ctx context.Context, object client.Object) error {
	wanted := object.DeepCopyObject().(client.Object)
	object.SetDeletionTimestamp(nil)
	if err := s.Create(ctx, object); err != nil {
		return err
	}
	var err error
	switch stored := object.(type) {
	case *corev1.Node:
		// Admission adds a taint that no node controller is here to lift.
		stored.Spec.Taints = wanted.(*corev1.Node).Spec.Taints
		err = s.Update(ctx, stored)
	case *corev1.PersistentVolume:
		// A write of the status also sheds the finalizer that admission adds.
		stored.Finalizers, stored.Status = nil, wanted.(*corev1.PersistentVolume).Status
		err = s.Status().Update(ctx, stored)
	case *corev1.PersistentVolumeClaim:
		stored.Finalizers, stored.Status = wanted.GetFinalizers(), wanted.(*corev1.PersistentVolumeClaim).Status
		err = s.Status().Update(ctx, stored)
	case *corev1.Pod:
		err = s.finishPod(ctx, stored, wanted.(*corev1.Pod))
	}
	if err == nil && wanted.GetDeletionTimestamp() != nil {
		err = errors.Join(s.Delete(ctx, object), s.Get(ctx, client.ObjectKeyFromObject(object), object))
	}
	if err == nil {
		_, err = cache.Strip(object)
	}
	return err
}

func (s *stage) finishPod(ctx context.Context, pod, wanted *corev1.Pod) error {
	if version, ok := wanted.Annotations[laterLabel]; ok {
		metav1.SetMetaDataLabel(&pod.ObjectMeta, "version", version)
		if err := s.Update(ctx, pod); err != nil {
			return err
		}
	}
	if reflect.ValueOf(wanted.Status).IsZero() {
		return nil
	}
	wanted.Status.QOSClass = pod.Status.QOSClass
	pod.Status = wanted.Status
	return s.Status().Update(ctx, pod)
}

// cached lists from the API server's watch cache, as an informer does.
func (s *stage) cached(ctx context.Context, list client.ObjectList) (scene, error) {
	if err := s.List(ctx, list, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}}); err != nil {
		return nil, err
	}
	items, err := meta.ExtractList(list)
	return lo.Map(items, func(item runtime.Object, _ int) client.Object { return item.(client.Object) }), err
}

func (s *stage) awaitCaches(ctx context.Context, stored scene) error {
	versions := func(objects scene) map[string]string {
		return lo.SliceToMap(objects, func(o client.Object) (string, string) { return string(o.GetUID()), o.GetResourceVersion() })
	}
	for kind, list := range storedKinds() {
		wanted := versions(lo.Filter(stored, func(o client.Object, _ int) bool { return reflect.TypeOf(o) == reflect.TypeOf(kind) }))
		if err := poll(ctx, func(ctx context.Context) (bool, error) {
			found, err := s.cached(ctx, list)
			return maps.Equal(versions(found), wanted), err
		}); err != nil {
			return fmt.Errorf("waiting for the API server's cache of %T: %w", kind, err)
		}
	}
	return nil
}

func (s *stage) clear(ctx context.Context) error {
	for kind, list := range storedKinds() {
		if err := s.List(ctx, list); err != nil {
			return err
		}
		var inUse []string
		if err := meta.EachListItem(list, func(item runtime.Object) error {
			object := item.(client.Object)
			inUse = append(inUse, object.GetNamespace())
			if len(object.GetFinalizers()) == 0 {
				return nil
			}
			return s.Patch(ctx, object, client.RawPatch("application/merge-patch+json", []byte(`{"metadata":{"finalizers":null}}`)))
		}); err != nil {
			return err
		}
		slices.Sort(inUse)
		var group errgroup.Group
		for _, namespace := range slices.Compact(inUse) {
			group.Go(func() error {
				return s.DeleteAllOf(ctx, kind, client.InNamespace(namespace), client.GracePeriodSeconds(0))
			})
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
	return nil
}

func poll(ctx context.Context, done wait.ConditionWithContextFunc) error {
	return wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, patience, true, done)
}
