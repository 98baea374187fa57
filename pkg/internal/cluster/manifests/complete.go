package manifests

import (
	"cmp"
	"maps"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/stowage-sh/stowage/pkg/internal/kube"
)

// completeStorage defaults the storage objects, and binds each claim that names
// its volume.
func (b *builder) completeStorage() {
	for _, class := range b.cluster.StorageClasses {
		class.VolumeBindingMode = cmp.Or(class.VolumeBindingMode, new(storagev1.VolumeBindingImmediate))
	}
	for _, volume := range b.cluster.PVs {
		volume.Status.Phase = cmp.Or(volume.Status.Phase, lo.Ternary(volume.Spec.ClaimRef == nil, corev1.VolumeAvailable, corev1.VolumeBound))
	}
	fallback := DefaultStorageClass(b.cluster.StorageClasses)
	for _, claim := range b.cluster.PVCs {
		named := claim.Spec.VolumeName != ""
		claim.Status.Phase = cmp.Or(claim.Status.Phase, lo.Ternary(named, corev1.ClaimBound, corev1.ClaimPending))
		if named && claim.Status.Phase == corev1.ClaimBound {
			// Claims made from one template share their annotations.
			claim.Annotations = lo.Assign(claim.Annotations, map[string]string{volumehelpers.AnnBindCompleted: "yes"})
		}
		if !named && fallback != nil && !volumehelpers.PersistentVolumeClaimHasClass(claim) {
			claim.Spec.StorageClassName = &fallback.Name
		}
	}
}

// DefaultStorageClass returns the newest class that is marked as the default, or nil.
func DefaultStorageClass(classes []*storagev1.StorageClass) *storagev1.StorageClass {
	marked := lo.Filter(kube.SortedByName(classes), func(class *storagev1.StorageClass, _ int) bool {
		return class.Annotations["storageclass.kubernetes.io/is-default-class"] == "true" ||
			class.Annotations["storageclass.beta.kubernetes.io/is-default-class"] == "true"
	})
	return lo.LatestBy(marked, func(class *storagev1.StorageClass) time.Time { return class.CreationTimestamp.Time })
}

// completeNamespaces adds the namespaces that pods imply, and labels each with
// its name, so that namespace selectors find them.
func (b *builder) completeNamespaces() {
	imply := func(name string) {
		if b.take("Namespace", "", name) {
			b.cluster.Namespaces = append(b.cluster.Namespaces, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
		}
	}
	for _, pod := range b.cluster.Pods {
		imply(pod.Namespace)
	}
	for _, set := range b.cluster.DaemonSets {
		imply(set.Namespace)
	}
	for _, namespace := range b.cluster.Namespaces {
		metav1.SetMetaDataLabel(&namespace.ObjectMeta, corev1.LabelMetadataName, namespace.Name)
	}
}

// completeNodes defaults the nodes, and warns of pods whose node is missing.
func (b *builder) completeNodes() {
	for _, node := range b.cluster.Nodes {
		if node.Status.Allocatable == nil {
			node.Status.Allocatable = maps.Clone(node.Status.Capacity)
		}
	}
	for _, pod := range b.cluster.Pods {
		if b.subjects[pod] != nil && pod.Spec.NodeName != "" && b.named[objectKey{"Node", "", pod.Spec.NodeName}] == nil && !kube.Finished(pod) {
			b.warn(b.about(pod), "spec.nodeName names a Node that is not in the input, so the pod is left out; add the Node, or remove the field to plan for the pod")
		}
	}
}
