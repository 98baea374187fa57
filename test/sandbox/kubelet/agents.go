package kubelet

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// DevicePluginImage, as a part of a DaemonSet's image name, makes its pods count
	// as NVIDIA's device plugin.
	DevicePluginImage = "k8s-device-plugin"
	// LiftsTaintAnnotation holds the key of a taint that a DaemonSet's pod, while it is
	// ready, takes off its node.
	LiftsTaintAnnotation = "stowage.sh/lifts-taint"
)

// watchPodsThatChangeNodes queues a Node at each change to a pod that has a say in it.
func (f *Fleet) watchPodsThatChangeNodes() error {
	asPod := func(object any) *corev1.Pod {
		if tombstone, missed := object.(cache.DeletedFinalStateUnknown); missed {
			object = tombstone.Obj
		}
		return object.(*corev1.Pod)
	}
	queueNode := func(object any) { f.nodeQueue.Add(asPod(object).Spec.NodeName) }
	_, err := f.pods.AddEventHandler(cache.FilteringResourceEventHandler{
		FilterFunc: func(object any) bool {
			pod := asPod(object)
			return isRunningDevicePlugin(pod) || taintLiftedBy(pod) != "" || !isFinished(pod) && len(claimsOf(pod)) > 0
		},
		Handler: cache.ResourceEventHandlerFuncs{AddFunc: queueNode, DeleteFunc: queueNode},
	})
	return err
}

func isRunningDevicePlugin(pod *corev1.Pod) bool {
	return IsDaemonSetPod(pod) && IsPodReady(pod) &&
		slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return strings.Contains(c.Image, DevicePluginImage) })
}

// taintLiftedBy is empty for a pod that lifts none.
func taintLiftedBy(pod *corev1.Pod) string {
	if !IsDaemonSetPod(pod) || !IsPodReady(pod) {
		return ""
	}
	return pod.Annotations[LiftsTaintAnnotation]
}

func (f *Fleet) liftTaints(ctx context.Context, node *corev1.Node) error {
	pods := f.podsOn(node.Name)
	kept := slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(taint corev1.Taint) bool {
		return slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return taintLiftedBy(pod) == taint.Key })
	})
	if len(kept) == len(node.Spec.Taints) {
		return nil
	}
	node = node.DeepCopy()
	node.Spec.Taints = kept
	_, err := f.client.CoreV1().Nodes().Update(ctx, node, metav1.UpdateOptions{})
	if apierrors.IsConflict(err) {
		return nil // The newer version is on its way, and will be queued.
	}
	return client.IgnoreNotFound(err)
}
