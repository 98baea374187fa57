package provisioning

import (
	"context"
	"errors"
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	ctrlcache "sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	autoscalingv1beta1 "github.com/stowage-sh/stowage/apis/autoscaling/v1beta1"
	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	karpv1alpha1 "github.com/stowage-sh/stowage/apis/karpenter/v1alpha1"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/cache"
	"github.com/stowage-sh/stowage/pkg/internal/controllers"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/nomination"
)

// watch signals the batcher on the changes that can alter a plan. The
// controller's own progress and kube-scheduler's repeated verdicts are not
// among them, so a pod that stays unschedulable causes no loop.
func watch(ctx context.Context, informers ctrlcache.Informers, cluster *cache.State, b *batcher) error {
	return errors.Join(
		watchGated(ctx, informers, cluster, b),
		controllers.Watch(ctx, informers, func(old, pod *corev1.Pod) {
			if kube.WantsNode(pod) && (!kube.WantsNode(old) || old.UID != pod.UID) {
				b.pods.send()
			}
		}),
		controllers.Watch(ctx, informers, func(old, claim *karpv1.NodeClaim) {
			if old != nil && claim != nil && old.Status.ProviderID != claim.Status.ProviderID {
				b.launched.send()
			}
			switch {
			case old == nil:
			case claim == nil:
				b.changes.send()
			case deleted(old, claim) && claim.Status.ProviderID == "":
				b.urgent.send()
			case deleted(old, claim):
				b.displaced.send()
			case old.Status.ProviderID != claim.Status.ProviderID && fellBack(claim):
				b.changes.send()
			}
		}),
		onChange(ctx, informers, b, func(old, node *corev1.Node) bool {
			return deleted(old, node) || !old.Spec.Unschedulable && node.Spec.Unschedulable && nomination.StageOf(node) != nomination.Cordoned
		}),
		onChange(ctx, informers, b, controllers.Respecified[*karpv1.NodePool]),
		onChange(ctx, informers, b, controllers.Respecified[*appsv1.DaemonSet]),
		onChange(ctx, informers, b, func(old, class *awsv1.EC2NodeClass) bool {
			return !equality.Semantic.DeepEqual(old.Status, class.Status)
		}),
		onChange(ctx, informers, b, func(old, pvc *corev1.PersistentVolumeClaim) bool { return old.Status.Phase != pvc.Status.Phase }),
		onChange(ctx, informers, b, func(old, pv *corev1.PersistentVolume) bool { return old.Status.Phase != pv.Status.Phase }),
		onChange(ctx, informers, b, func(_, _ *storagev1.StorageClass) bool { return true }),
	)
}

// watchGated adds the kinds that have a gate. A buffer's room changes as pods bind and
// as nodes open.
func watchGated(ctx context.Context, informers ctrlcache.Informers, cluster *cache.State, b *batcher) (err error) {
	if cluster.Overlays.Watched() {
		err = onChange(ctx, informers, b, controllers.Respecified[*karpv1alpha1.NodeOverlay])
	}
	if !cluster.Buffers.Watched() {
		return err
	}
	return errors.Join(err,
		onChange(ctx, informers, b, controllers.Respecified[*autoscalingv1beta1.CapacityBuffer]),
		controllers.Watch(ctx, informers, func(old, pod *corev1.Pod) {
			if pod != nil && pod.Spec.NodeName != "" && (old == nil || old.Spec.NodeName == "") && !cluster.Buffers.Empty() {
				b.changes.send()
			}
		}),
		onChange(ctx, informers, b, func(old, node *corev1.Node) bool {
			return !cluster.Buffers.Empty() && (!equality.Semantic.DeepEqual(old.Spec.Taints, node.Spec.Taints) || !maps.Equal(old.Labels, node.Labels))
		}),
	)
}

// onChange signals a change when an object comes, goes, or changes as told.
func onChange[T any, P controllers.Object[T]](ctx context.Context, informers ctrlcache.Informers, b *batcher, matters func(old, current P) bool) error {
	return controllers.Watch(ctx, informers, func(old, current P) {
		if old == nil || current == nil || matters(old, current) {
			b.changes.send()
		}
	})
}

func deleted(old, current client.Object) bool {
	return old.GetDeletionTimestamp() == nil && current.GetDeletionTimestamp() != nil
}

// fellBack reports whether a claim launched as other than its first choice.
func fellBack(claim *karpv1.NodeClaim) bool {
	offerings := annotations.Offerings(claim)
	return len(offerings) == 0 || offerings[0].InstanceType != claim.Labels[corev1.LabelInstanceTypeStable] ||
		offerings[0].Zone != claim.Labels[corev1.LabelTopologyZone]
}
