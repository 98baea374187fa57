package world

import (
	"cmp"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/ephemeral"
	volumehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/stowage-sh/stowage/pkg/internal/cluster/manifests"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/replay/memory"
)

// addStatefulVolumes gives a pod its claims from a StatefulSet's templates.
func (w *World) addStatefulVolumes(pod *corev1.Pod, templates []corev1.PersistentVolumeClaim) {
	for _, template := range templates {
		name := template.Name + "-" + pod.Name
		w.addClaim(&corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: name}, Spec: template.Spec})
		pod.Spec.Volumes = append(lo.Reject(pod.Spec.Volumes, func(volume corev1.Volume, _ int) bool { return volume.Name == template.Name }), corev1.Volume{
			Name: template.Name, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}},
		})
	}
}

func (w *World) addEphemeralVolumes(pod *corev1.Pod) {
	for _, volume := range pod.Spec.Volumes {
		if template := lo.FromPtr(volume.Ephemeral).VolumeClaimTemplate; template != nil {
			w.addClaim(&corev1.PersistentVolumeClaim{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{
				Namespace: pod.Namespace, Name: ephemeral.VolumeClaimName(pod, &volume),
				OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(pod, corev1.SchemeGroupVersion.WithKind(podKind))},
			}})
		}
	}
}

func (w *World) removeEphemeralVolumes(pod *corev1.Pod) {
	for _, key := range model.ClaimsOf(pod) {
		if claim := w.State.PVCs.Get(key); claim != nil && metav1.IsControlledBy(claim, pod) {
			w.store.Remove(claim)
		}
	}
}

// addClaim leaves a claim that exists as it is.
func (w *World) addClaim(claim *corev1.PersistentVolumeClaim) {
	if memory.Current(w.store, claim) != nil {
		return
	}
	if class := manifests.DefaultStorageClass(memory.List(w.store, &storagev1.StorageClass{})); class != nil {
		claim.Spec.StorageClassName = cmp.Or(claim.Spec.StorageClassName, &class.Name)
	}
	claim.Status.Phase = corev1.ClaimPending
	w.store.Put(claim)
}

// provisionVolumes binds each of a pod's unbound claims to a new volume in its node's zone.
func (w *World) provisionVolumes(pod *corev1.Pod, node *corev1.Node) {
	for _, key := range model.ClaimsOf(pod) {
		claim := w.State.PVCs.Get(key).DeepCopy()
		if claim == nil || claim.Spec.VolumeName != "" {
			continue
		}
		volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: string(claim.UID)}, Status: corev1.PersistentVolumeStatus{Phase: corev1.VolumeBound}}
		volume.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
			MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{node.Labels[corev1.LabelTopologyZone]}}},
		}}}}
		if class := memory.Get(w.store, &storagev1.StorageClass{}, lo.FromPtr(claim.Spec.StorageClassName)); class != nil {
			volume.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: class.Provisioner}
		}
		w.store.Put(volume)
		claim.Spec.VolumeName, claim.Status.Phase = volume.Name, corev1.ClaimBound
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, volumehelpers.AnnBindCompleted, "yes")
		w.store.Put(claim)
	}
}
