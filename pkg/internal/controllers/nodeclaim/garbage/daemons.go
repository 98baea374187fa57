package garbage

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/stowage-sh/stowage/pkg/internal/controllers"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
)

// daemonInterval bounds the pause in a DaemonSet's rollout after each replaced node.
const daemonInterval = 5 * time.Second

// DaemonPods deletes the DaemonSet pods that wait for a node that is gone. The DaemonSet
// controller would too, but a Node's deletion does not wake it, and until something
// else does, such a pod holds up the rollout.
type DaemonPods struct{ controllers.Env }

// Start works until ctx ends.
func (d *DaemonPods) Start(ctx context.Context) error {
	d.Every(ctx, daemonInterval, "garbagecollection.daemonpods", func(ctx context.Context) error {
		return errors.Join(lo.Map(d.State.UnboundDaemonPods(), func(pod *corev1.Pod, _ int) error { return d.collect(ctx, pod) })...)
	})
	return nil
}

func (d *DaemonPods) collect(ctx context.Context, pod *corev1.Pod) error {
	name := kube.TargetNode(pod)
	if name == "" || d.State.Nodes.Get(name) != nil {
		return nil
	}
	if err := d.Live.Get(ctx, client.ObjectKey{Name: name}, &corev1.Node{}); !apierrors.IsNotFound(err) {
		return err
	}
	// The version spares a pod that has been bound meanwhile.
	err := d.Client.Delete(ctx, controllers.Ref(pod), client.Preconditions{UID: &pod.UID, ResourceVersion: &pod.ResourceVersion})
	if err == nil {
		log.FromContext(ctx).Info("deleted a DaemonSet's pod that waited for a node that is gone", "pod", kube.PodKey(pod), "Node", name)
	} else if !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
		return fmt.Errorf("deleting pod %s: %w", kube.PodKey(pod), err)
	}
	return nil
}
