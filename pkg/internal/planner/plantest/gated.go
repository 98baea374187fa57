package plantest

import (
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	autoscalingv1beta1 "github.com/stowage-sh/stowage/apis/autoscaling/v1beta1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	karpv1alpha1 "github.com/stowage-sh/stowage/apis/karpenter/v1alpha1"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/model/buffer"
)

// Static gives the pool replicas.
func Static(replicas int64) PoolOption {
	return func(pool *karpv1.NodePool) { pool.Spec.Replicas = &replicas }
}

// Buffer returns one that keeps room for pods of an app.
func Buffer(app string, replicas int, options ...PodOption) buffer.Buffer {
	pod := With(Pod(app, Labelled("app", app)), options...)
	return buffer.Buffer{Object: &autoscalingv1beta1.CapacityBuffer{ObjectMeta: pod.ObjectMeta}, Pod: pod, Replicas: replicas}
}

// Overlay returns one for the nodes whose labels have the values in pairs.
func Overlay(name string, edit func(*karpv1alpha1.NodeOverlaySpec), pairs ...string) *karpv1alpha1.NodeOverlay {
	overlay := &karpv1alpha1.NodeOverlay{ObjectMeta: metav1.ObjectMeta{Name: name}}
	overlay.Spec.Requirements = lo.Map(lo.Chunk(pairs, 2), func(pair []string, _ int) karpv1alpha1.Requirement {
		return karpv1alpha1.Requirement{Key: pair[0], Operator: corev1.NodeSelectorOpIn, Values: pair[1:]}
	})
	edit(&overlay.Spec)
	return overlay
}

// Adjusting returns an edit for Overlay.
func Adjusting(adjustment string, weight int32) func(*karpv1alpha1.NodeOverlaySpec) {
	return func(spec *karpv1alpha1.NodeOverlaySpec) { spec.PriceAdjustment, spec.Weight = &adjustment, &weight }
}

// Awaiting returns a DaemonSet's pod that waits for a node.
func Awaiting(set *appsv1.DaemonSet, node string) *corev1.Pod {
	pod := kube.PodFrom(&set.Spec.Template, set.Namespace, set.Name+"-"+node)
	return With(pod, OwnedBy("DaemonSet", set.Name), Requiring(corev1.NodeSelectorTerm{
		MatchFields: []corev1.NodeSelectorRequirement{{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{node}}},
	}))
}
