package autoscaler

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrlcache "sigs.k8s.io/controller-runtime/pkg/cache"

	autoscalingv1beta1 "github.com/stowage-sh/stowage/apis/autoscaling/v1beta1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	karpv1alpha1 "github.com/stowage-sh/stowage/apis/karpenter/v1alpha1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/controllers"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/nomination"
)

// Watch has informers notify the loop of the changes that can alter a plan. The
// controller's own progress and kube-scheduler's repeated verdicts are not among them,
// so a pod that stays unschedulable causes no further plan.
func (l *Loop) Watch(ctx context.Context, informers ctrlcache.Informers) error {
	const both = RoomChanged | ClusterChanged
	w := watcher{informers, l}
	errs := []error{
		watch(ctx, w, l.podChange),
		watch(ctx, w, l.nodeChange),
		watch(ctx, w, claimChange),
		watch(ctx, w, when(RoomChanged|BudgetFreed|PoolEdited, controllers.Respecified[*karpv1.NodePool])),
		watch(ctx, w, when(RoomChanged, controllers.Respecified[*appsv1.DaemonSet])),
		controllers.WatchClasses(ctx, informers, l.State.Kind, func() { l.Notify(both) }),
		watch(ctx, w, when(RoomChanged, func(old, pvc *corev1.PersistentVolumeClaim) bool { return old.Status.Phase != pvc.Status.Phase })),
		watch(ctx, w, when(RoomChanged, func(old, pv *corev1.PersistentVolume) bool { return old.Status.Phase != pv.Status.Phase })),
		watch(ctx, w, when(RoomChanged, func(_, _ *storagev1.StorageClass) bool { return true })),
		watch(ctx, w, when(ClusterChanged|MoveUnblocked, func(old, pdb *policyv1.PodDisruptionBudget) bool {
			return old.Generation != pdb.Generation || (old.Status.DisruptionsAllowed > 0) != (pdb.Status.DisruptionsAllowed > 0)
		})),
	}
	if l.State.Overlays.Watched() {
		errs = append(errs, watch(ctx, w, when(both, controllers.Respecified[*karpv1alpha1.NodeOverlay])))
	}
	if l.State.Buffers.Watched() {
		errs = append(errs, watch(ctx, w, when(both, controllers.Respecified[*autoscalingv1beta1.CapacityBuffer])))
	}
	return errors.Join(errs...)
}

type watcher struct {
	informers ctrlcache.Informers
	loop      *Loop
}

// watch passes nil as the old state of an object that is new, and as the current one of one that is gone.
func watch[T any, P controllers.Object[T]](ctx context.Context, w watcher, classify func(old, current P) Change) error {
	return controllers.Watch(ctx, w.informers, P(new(T)), func(old, current P) {
		if changes := classify(old, current); changes != 0 {
			w.loop.Notify(changes)
		}
	})
}

// when gives changes for an object that comes, goes, or changes as told.
func when[T any](changes Change, matters func(old, current *T) bool) func(old, current *T) Change {
	return func(old, current *T) Change {
		return changes.onlyIf(old == nil || current == nil || matters(old, current))
	}
}

func (l *Loop) podChange(old, pod *corev1.Pod) Change {
	waits := kube.WantsNode(pod) && (!kube.WantsNode(old) || old.UID != pod.UID)
	// A buffer's room changes as pods bind.
	bound := pod != nil && pod.Spec.NodeName != "" && (old == nil || old.Spec.NodeName == "")
	return PodWaits.onlyIf(waits) | RoomChanged.onlyIf(bound && !l.State.Buffers.Empty()) |
		ClusterChanged.onlyIf(old == nil || pod == nil || old.Spec.NodeName != pod.Spec.NodeName || kube.Alive(old) != kube.Alive(pod) || kube.Surging(old) != kube.Surging(pod) ||
			old.Generation != pod.Generation || kube.Rejection(old) == nil && kube.Rejection(pod) != nil || reprotected(old, pod))
}

func (l *Loop) nodeChange(old, node *corev1.Node) Change {
	if old == nil || node == nil {
		return RoomChanged | BudgetFreed | ClusterChanged | MoveUnblocked | Unbalanced
	}
	stage := nomination.StageOf(node)
	edited := !maps.Equal(old.Labels, node.Labels) || !equality.Semantic.DeepEqual(old.Spec, node.Spec)
	cordoned := !old.Spec.Unschedulable && node.Spec.Unschedulable && stage != nomination.Cordoned
	opened := stage == nomination.Open && nomination.StageOf(old) != stage
	return RoomChanged.onlyIf(deleted(old, node) || cordoned || edited && !l.State.Buffers.Empty()) |
		(ClusterChanged | MoveUnblocked).onlyIf(edited || reprotected(old, node)) |
		BudgetFreed.onlyIf(opened || kube.Ready(old) != kube.Ready(node)) |
		Unbalanced.onlyIf(mayRepel(old, node))
}

func claimChange(old, claim *karpv1.NodeClaim) Change {
	const freed = BudgetFreed | MoveUnblocked
	if old == nil || claim == nil {
		return freed | RoomChanged.onlyIf(claim == nil)
	}
	turned := func(condition string) bool { return kube.Reached(old, condition) != kube.Reached(claim, condition) }
	launched := old.Status.ProviderID != claim.Status.ProviderID
	return Launched.onlyIf(launched) | RoomChanged.onlyIf(launched && fellBack(claim)) |
		lo.Ternary(claim.Status.ProviderID == "", LaunchFailed, NodeDeleted).onlyIf(deleted(old, claim)) |
		freed.onlyIf(turned(karpv1.ConditionInitialized) || turned(karpv1.ConditionDrifted) || turned(karpv1.ConditionInstanceTerminating) ||
			annotations.HasMove(old) && !annotations.HasMove(claim) || annotations.HasPods(old) && !annotations.HasPods(claim))
}

func deleted(old, current metav1.Object) bool {
	return old.GetDeletionTimestamp() == nil && current.GetDeletionTimestamp() != nil
}

func reprotected(old, current metav1.Object) bool {
	return slices.ContainsFunc([]string{karpv1.DoNotDisruptAnnotationKey, kube.SafeToEvictAnnotation}, func(key string) bool {
		return old.GetAnnotations()[key] != current.GetAnnotations()[key]
	})
}

// fellBack reports whether a claim launched as other than its first choice.
func fellBack(claim *karpv1.NodeClaim) bool {
	offerings := annotations.Offerings(claim)
	return len(offerings) == 0 || offerings[0].InstanceType != claim.Labels[corev1.LabelInstanceTypeStable] ||
		offerings[0].Zone != claim.Labels[corev1.LabelTopologyZone]
}

// mayRepel reports whether a node has changed in a way that can make it unfit for
// its pods, or fit for others.
func mayRepel(old, node *corev1.Node) bool {
	foreign := func(taint corev1.Taint, _ int) bool {
		return !strings.HasPrefix(taint.Key, stowage.Domain+"/") && taint.Key != karpv1.DisruptedTaintKey
	}
	return !maps.Equal(old.Labels, node.Labels) ||
		!equality.Semantic.DeepEqual(lo.Filter(old.Spec.Taints, foreign), lo.Filter(node.Spec.Taints, foreign)) ||
		!slices.EqualFunc(old.Status.Conditions, node.Status.Conditions, func(a, b corev1.NodeCondition) bool { return a.Type == b.Type && a.Status == b.Status })
}
