package manifests

import (
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	autoscalingv1beta1 "github.com/stowage-sh/stowage/apis/autoscaling/v1beta1"
	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	karpv1alpha1 "github.com/stowage-sh/stowage/apis/karpenter/v1alpha1"
	"github.com/stowage-sh/stowage/pkg/internal/kube/strict"
)

type kind struct {
	new        func() metav1.Object
	namespaced bool
}

// kinds are those that are read. builder.add has a case for each.
var kinds = map[metav1.TypeMeta]kind{
	{APIVersion: "v1", Kind: "Pod"}:                                 namespaced[corev1.Pod](),
	{APIVersion: "v1", Kind: "Node"}:                                clusterWide[corev1.Node](),
	{APIVersion: "v1", Kind: "Namespace"}:                           clusterWide[corev1.Namespace](),
	{APIVersion: "v1", Kind: "PersistentVolumeClaim"}:               namespaced[corev1.PersistentVolumeClaim](),
	{APIVersion: "v1", Kind: "PersistentVolume"}:                    clusterWide[corev1.PersistentVolume](),
	{APIVersion: "v1", Kind: "LimitRange"}:                          namespaced[corev1.LimitRange](),
	{APIVersion: "v1", Kind: "PodTemplate"}:                         namespaced[corev1.PodTemplate](),
	{APIVersion: "apps/v1", Kind: "DaemonSet"}:                      namespaced[appsv1.DaemonSet](),
	{APIVersion: "apps/v1", Kind: "Deployment"}:                     namespaced[appsv1.Deployment](),
	{APIVersion: "apps/v1", Kind: "ReplicaSet"}:                     namespaced[appsv1.ReplicaSet](),
	{APIVersion: "apps/v1", Kind: "StatefulSet"}:                    namespaced[appsv1.StatefulSet](),
	{APIVersion: "batch/v1", Kind: "Job"}:                           namespaced[batchv1.Job](),
	{APIVersion: "policy/v1", Kind: "PodDisruptionBudget"}:          namespaced[budget](),
	{APIVersion: "storage.k8s.io/v1", Kind: "StorageClass"}:         clusterWide[storagev1.StorageClass](),
	{APIVersion: "storage.k8s.io/v1", Kind: "CSINode"}:              clusterWide[storagev1.CSINode](),
	{APIVersion: "storage.k8s.io/v1", Kind: "CSIDriver"}:            clusterWide[storagev1.CSIDriver](),
	{APIVersion: "storage.k8s.io/v1", Kind: "CSIStorageCapacity"}:   namespaced[storagev1.CSIStorageCapacity](),
	{APIVersion: "storage.k8s.io/v1", Kind: "VolumeAttachment"}:     clusterWide[storagev1.VolumeAttachment](),
	{APIVersion: "scheduling.k8s.io/v1", Kind: "PriorityClass"}:     clusterWide[schedulingv1.PriorityClass](),
	{APIVersion: "node.k8s.io/v1", Kind: "RuntimeClass"}:            clusterWide[nodev1.RuntimeClass](),
	{APIVersion: "karpenter.sh/v1", Kind: "NodePool"}:               clusterWide[karpv1.NodePool](),
	{APIVersion: "karpenter.sh/v1beta1", Kind: "NodePool"}:          clusterWide[betaPool](),
	{APIVersion: "karpenter.sh/v1", Kind: "NodeClaim"}:              clusterWide[karpv1.NodeClaim](),
	{APIVersion: "karpenter.sh/v1beta1", Kind: "NodeClaim"}:         clusterWide[betaClaim](),
	{APIVersion: "karpenter.k8s.aws/v1", Kind: "EC2NodeClass"}:      clusterWide[awsv1.EC2NodeClass](),
	{APIVersion: "karpenter.k8s.aws/v1beta1", Kind: "EC2NodeClass"}: clusterWide[betaClass](),

	{APIVersion: "karpenter.sh/v1alpha1", Kind: "NodeOverlay"}:            clusterWide[karpv1alpha1.NodeOverlay](),
	{APIVersion: "autoscaling.x-k8s.io/v1beta1", Kind: "CapacityBuffer"}:  namespaced[autoscalingv1beta1.CapacityBuffer](),
	{APIVersion: "autoscaling.x-k8s.io/v1alpha1", Kind: "CapacityBuffer"}: namespaced[autoscalingv1beta1.CapacityBuffer](),
}

type objectPointer[T any] interface {
	*T
	metav1.Object
}

func clusterWide[T any, P objectPointer[T]]() kind {
	return kind{new: func() metav1.Object { return P(new(T)) }}
}

func namespaced[T any, P objectPointer[T]]() kind {
	return kind{new: clusterWide[T, P]().new, namespaced: true}
}

// skip passes over an object of a kind that is not read. It warns where the user
// is likely to expect that the object counts.
func skip(meta metav1.TypeMeta, text []byte) entry {
	if meta.Kind == "" {
		return entry{warnings: []string{"skipped, because it has no kind"}}
	}
	var near []string
	for known := range kinds {
		if strings.EqualFold(known.Kind, meta.Kind) || known.APIVersion == meta.APIVersion && strict.EditDistance(known.Kind, meta.Kind) <= 2 {
			near = append(near, fmt.Sprintf("apiVersion %q with kind %q", known.APIVersion, known.Kind))
		}
	}
	warning := fmt.Sprintf("skipped, because this kind of %q is not supported", meta.APIVersion)
	if group := meta.GroupVersionKind().Group; len(near) > 0 {
		warning = fmt.Sprintf("skipped, because apiVersion %q with this kind is unknown; did you mean %s?", meta.APIVersion, slices.Min(near))
	} else if group != karpv1.Group && group != awsv1.Group {
		return entry{}
	}
	return entry{kind: meta.Kind, label: labelFromText(meta.Kind, text), warnings: []string{warning}}
}
