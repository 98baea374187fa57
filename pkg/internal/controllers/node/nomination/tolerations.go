package nomination

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/write"
	"github.com/stowage-sh/stowage/pkg/internal/controllers"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/nomination"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/metrics"
)

// Tolerations gives the pods that a claim's record names its node's toleration.
type Tolerations struct{ controllers.Env }

// Register adds the controller to its runtime.
func (t *Tolerations) Register() error {
	recordChanged := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool { return !annotations.SamePods(e.ObjectOld, e.ObjectNew) }}
	// A StatefulSet's new pod has the name, and so the place, of the one before.
	replaced := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool { return e.ObjectOld.GetUID() != e.ObjectNew.GetUID() }}
	return t.Controller(write.Parallel).
		For(&karpv1.NodeClaim{}, recordChanged).
		Watches(&corev1.Pod{}, controllers.Enqueue(0, func(pod *corev1.Pod) []string {
			return kube.Names(t.State.ClaimsWithPlaceFor(kube.PodKey(pod)))
		}), replaced).
		Complete(controllers.Each(t.State.Claims.Get, t.Reconcile))
}

// Reconcile patches the claim's pending pods that lack the toleration.
func (t *Tolerations) Reconcile(ctx context.Context, claim *karpv1.NodeClaim) (time.Duration, error) {
	if !nomination.Wanted(claim) || !annotations.HasPods(claim) || slices.ContainsFunc(t.State.NodesOf(claim), opened) {
		return 0, nil
	}
	defer t.Events.Yield()()
	var failure error
	for _, place := range annotations.Places(claim) {
		pod := t.State.Pods.Get(place.Pod)
		if !kube.Pending(pod) || kube.Tolerates(&pod.Spec, nomination.Taint(claim.Name)) {
			continue
		}
		refused, err := tolerate(ctx, t.Env, pod, claim.Name)
		if refused {
			return 0, err
		}
		failure = cmp.Or(err, failure)
	}
	return 0, failure
}

func opened(node *corev1.Node) bool {
	return node.Labels[karpv1.RegisteredLabelKey] == "true" && nomination.StageOf(node) == nomination.Open
}

// tolerate adds the tolerations of claims to a pod. If they are refused, as they would be
// on every later try, it abandons the claims' nominations.
func tolerate(ctx context.Context, env controllers.Env, pod *corev1.Pod, claims ...string) (refused bool, _ error) {
	patched, err := write.Patch(ctx, env.Client, pod, func(pod *corev1.Pod) {
		for _, claim := range claims {
			pod.Spec.Tolerations = append(pod.Spec.Tolerations, nomination.Toleration(claim))
		}
	})
	refused = apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
	if err == nil && !kube.Tolerates(&patched.Spec, nomination.Taint(claims[0])) {
		refused, err = true, errors.New("an admission webhook or policy removed it")
	}
	if !refused {
		metrics.TolerationsPatched.WithLabelValues(lo.Ternary(err == nil, "added", "retried")).Inc()
		return false, err
	}
	metrics.TolerationsPatched.WithLabelValues("refused").Inc()
	cause := fmt.Sprintf("the toleration was refused for pod %s: %v", kube.PodKey(pod), err)
	return true, errors.Join(lo.Map(claims, func(claim string, _ int) error { return abandon(ctx, env, claim, cause) })...)
}

// abandon makes a claim's node go without a nomination, from now on.
func abandon(ctx context.Context, env controllers.Env, name, cause string) error {
	claim := env.State.Claims.Get(name)
	if !nomination.Wanted(claim) {
		return nil
	}
	if _, err := write.Patch(ctx, env.Client, claim, func(claim *karpv1.NodeClaim) { annotations.SetTolerationRefused(claim, true) }); err != nil {
		return err
	}
	log.FromContext(ctx).Info("giving up a reservation", "NodeClaim", name, "cause", cause)
	env.Events.Warning(claim, "ReservationAbandoned", "The node is open to any pod, as "+cause)
	return nil
}
