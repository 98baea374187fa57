package kubelet

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stowage-sh/stowage/test/sandbox/fakeaws"
)

const (
	// Driver is the provisioner that a StorageClass must name.
	Driver = "ebs.csi.aws.com"
	// AttachTimeParameter, in a StorageClass, is how long its volumes take to attach, and to detach.
	AttachTimeParameter = "attachTime"

	defaultAttachTime      = 3 * time.Second
	provisionerAnnotation  = "volume.kubernetes.io/storage-provisioner"
	selectedNodeAnnotation = "volume.kubernetes.io/selected-node"
	attacherFinalizer      = "external-attacher/ebs-csi-aws-com"
)

// syncClaim provisions a volume once kube-controller-manager asks for one.
func (f *Fleet) syncClaim(ctx context.Context, key string) error {
	claim := cached[corev1.PersistentVolumeClaim](f.claims, key)
	if claim == nil || claim.Spec.VolumeName != "" || claim.Spec.StorageClassName == nil || claim.Annotations[provisionerAnnotation] != Driver {
		return nil
	}
	class, err := f.client.StorageV1().StorageClasses().Get(ctx, *claim.Spec.StorageClassName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	zone := firstZone(class)
	if name := claim.Annotations[selectedNodeAnnotation]; name != "" {
		m := f.machine(name)
		if m == nil {
			return fmt.Errorf("the selected node %s has no driver", name)
		}
		zone = m.instance.Zone
	}
	_, err = f.client.CoreV1().PersistentVolumes().Create(ctx, &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: "pvc-" + string(claim.UID), Annotations: map[string]string{"pv.kubernetes.io/provisioned-by": Driver}},
		Spec: corev1.PersistentVolumeSpec{
			Capacity: claim.Spec.Resources.Requests, AccessModes: claim.Spec.AccessModes, VolumeMode: claim.Spec.VolumeMode,
			StorageClassName: class.Name, PersistentVolumeReclaimPolicy: *class.ReclaimPolicy,
			ClaimRef: &corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
			PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{
				Driver: Driver, VolumeHandle: "vol-" + string(claim.UID), VolumeAttributes: class.Parameters,
			}},
			NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
				MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{zone}}},
			}}}},
		},
	}, metav1.CreateOptions{})
	return client.IgnoreAlreadyExists(err)
}

// firstZone is where a volume goes that does not wait for a pod.
func firstZone(class *storagev1.StorageClass) string {
	for _, term := range class.AllowedTopologies {
		for _, allowed := range term.MatchLabelExpressions {
			if allowed.Key == corev1.LabelTopologyZone || allowed.Key == ebsZoneLabel {
				return allowed.Values[0]
			}
		}
	}
	return fakeaws.Zones()[0]
}

// syncVolume deletes a volume whose claim has gone, once it is detached.
func (f *Fleet) syncVolume(ctx context.Context, name string) error {
	volume := cached[corev1.PersistentVolume](f.volumes, name)
	if volume == nil || volume.Spec.CSI == nil || volume.Spec.CSI.Driver != Driver || volume.DeletionTimestamp != nil ||
		volume.Status.Phase != corev1.VolumeReleased || volume.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete {
		return nil
	}
	if slices.ContainsFunc(f.attachments.GetStore().List(), func(a any) bool { return volumeOf(a.(*storagev1.VolumeAttachment)) == name }) {
		return fmt.Errorf("the volume %s is still attached", name)
	}
	return client.IgnoreNotFound(f.client.CoreV1().PersistentVolumes().Delete(ctx, name, metav1.DeleteOptions{}))
}

// volumeOf is empty for the attachment of an inline volume.
func volumeOf(attachment *storagev1.VolumeAttachment) string {
	return *cmp.Or(attachment.Spec.Source.PersistentVolumeName, new(""))
}

// syncAttachment attaches a volume, or detaches it, some time after it was asked to.
func (f *Fleet) syncAttachment(ctx context.Context, name string) error {
	attachment := cached[storagev1.VolumeAttachment](f.attachments, name).DeepCopy()
	if attachment == nil || attachment.Spec.Attacher != Driver {
		return nil
	}
	api := f.client.StorageV1().VolumeAttachments()
	detaching, held := attachment.DeletionTimestamp != nil, slices.Contains(attachment.Finalizers, attacherFinalizer)
	switch {
	case !detaching && !held:
		attachment.Finalizers = append(attachment.Finalizers, attacherFinalizer)
		_, err := api.Update(ctx, attachment, metav1.UpdateOptions{})
		return client.IgnoreNotFound(err)
	case !held || !detaching && attachment.Status.Attached:
		return nil
	}
	length, err := f.attachTime(volumeOf(attachment))
	if err != nil {
		return err
	}
	// The API's times are rounded down to a second.
	asked := cmp.Or(attachment.DeletionTimestamp, &attachment.CreationTimestamp).Add(time.Second)
	switch left := time.Until(asked.Add(length)); {
	case left > 0:
		f.attachmentQueue.AddAfter(name, left)
	case detaching:
		attachment.Finalizers = slices.DeleteFunc(attachment.Finalizers, func(finalizer string) bool { return finalizer == attacherFinalizer })
		_, err = api.Update(ctx, attachment, metav1.UpdateOptions{})
	default:
		attachment.Status.Attached = true
		_, err = api.UpdateStatus(ctx, attachment, metav1.UpdateOptions{})
	}
	return client.IgnoreNotFound(err)
}

func (f *Fleet) attachTime(volumeName string) (time.Duration, error) {
	volume := cached[corev1.PersistentVolume](f.volumes, volumeName)
	if volume == nil || volume.Spec.CSI == nil || volume.Spec.CSI.VolumeAttributes[AttachTimeParameter] == "" {
		return defaultAttachTime, nil
	}
	length, err := time.ParseDuration(volume.Spec.CSI.VolumeAttributes[AttachTimeParameter])
	if err != nil {
		return 0, fmt.Errorf("the StorageClass %s needs a duration such as 5s in %s: %w", volume.Spec.StorageClassName, AttachTimeParameter, err)
	}
	return length, nil
}
