// Package emptying steers scale-downs onto the nodes that are left to empty themselves.
package emptying

import (
	"context"
	"errors"
	"time"

	"github.com/samber/lo"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/write"
	"github.com/stowage-sh/stowage/pkg/internal/controllers"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
)

// The bound on writes to pods, over all nodes. Every watcher of pods sees each of them.
const writesPerSecond, burst = 5, 100

// Controller lowers the deletion cost of the ReplicaSets' pods on a node with kube.AvoidedTaint,
// and restores it when the taint goes.
type Controller struct {
	controllers.Env

	writes *rate.Limiter
}

// Register adds the controller to its runtime.
func (c *Controller) Register() error {
	c.writes = rate.NewLimiter(writesPerSecond, burst)
	return c.Controller(1).
		For(&corev1.Node{}).
		Watches(&corev1.Pod{}, controllers.Enqueue(0, func(pod *corev1.Pod) []string {
			return lo.Ternary(outdated(pod, c.State.Nodes.Get(pod.Spec.NodeName)), []string{pod.Spec.NodeName}, nil)
		})).
		Complete(controllers.Each(c.State.Nodes.Get, c.Reconcile))
}

// Reconcile patches a node's pods. One that cannot be patched stops no other.
func (c *Controller) Reconcile(ctx context.Context, node *corev1.Node) (wait time.Duration, err error) {
	for _, pod := range c.State.PodsOn(node.Name) {
		if !outdated(pod, node) {
			continue
		}
		if !c.writes.AllowN(c.Clock.Now(), 1) {
			return controllers.PollInterval, err
		}
		// The patch fails if the pod has changed, so it cannot overwrite a cost that a user has just set.
		_, failure := write.Patch(ctx, c.Client, pod, func(pod *corev1.Pod) { annotations.LowerDeletionCost(pod, goesFirst(pod, node)) })
		err = errors.Join(err, client.IgnoreNotFound(failure))
	}
	return 0, err
}

// outdated takes nil for a node that is not known.
func outdated(pod *corev1.Pod, node *corev1.Node) bool {
	return node != nil && kube.Alive(pod) && annotations.HasDeletionCost(pod) != goesFirst(pod, node)
}

// goesFirst leaves out a pod that its user has protected from disruption, as it should outlast its siblings.
func goesFirst(pod *corev1.Pod, node *corev1.Node) bool {
	_, users := annotations.UsersDeletionCost(pod)
	return kube.HasTaint(node.Spec.Taints, kube.AvoidedTaint) && kube.ReplicaSetRef(pod) != nil && !users &&
		!kube.HasWorkToLose(pod) && pod.Annotations[karpv1.DoNotDisruptAnnotationKey] == ""
}
