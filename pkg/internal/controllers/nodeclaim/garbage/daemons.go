package garbage

import (
	"context"
	"errors"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/stowage-sh/stowage/pkg/internal/cluster/write"
	"github.com/stowage-sh/stowage/pkg/internal/controllers"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
)

// daemonInterval bounds the pause in a DaemonSet's rollout after each replaced node.
const daemonInterval = 5 * time.Second

// DaemonPods deletes the DaemonSet pods that wait for a node that is gone. The DaemonSet
// controller would too, but a Node's deletion does not wake it, and until something
// else does, such a pod holds up the rollout.
type DaemonPods struct{ controllers.Env }

// Register adds the controller to its runtime.
func (d *DaemonPods) Register() error {
	return d.Every(daemonInterval, func(ctx context.Context) error {
		return errors.Join(lo.Map(d.State.UnboundDaemonPods(), func(pod *corev1.Pod, _ int) error { return d.collect(ctx, pod) })...)
	})
}

func (d *DaemonPods) collect(ctx context.Context, pod *corev1.Pod) error {
	name := kube.TargetNode(pod)
	if name == "" || d.State.Nodes.Get(name) != nil {
		return nil
	}
	if err := d.Live.Get(ctx, client.ObjectKey{Name: name}, &corev1.Node{}); !apierrors.IsNotFound(err) {
		return err
	}
	// This spares a pod that has been bound meanwhile.
	if err := write.DeleteUnchanged(ctx, d.Client, pod); err != nil {
		return controllers.IgnoreStale(err)
	}
	log.FromContext(ctx).Info("deleted a DaemonSet's pod that waited for a node that is gone", "pod", kube.PodKey(pod), "Node", name)
	return nil
}
