package kubelet

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// managedAttachAnnotation leaves a node's volumes to kube-controller-manager.
	managedAttachAnnotation = "volumes.kubernetes.io/controller-managed-attach-detach"
	// attachLimit is the same for every instance type, unlike the real driver's.
	attachLimit = 25
)

// registerDriver creates the node's CSINode.
func (f *Fleet) registerDriver(ctx context.Context, m *machine, node *corev1.Node) error {
	if m.hasDriver {
		return nil
	}
	_, err := f.client.StorageV1().CSINodes().Create(ctx, &storagev1.CSINode{
		ObjectMeta: metav1.ObjectMeta{Name: node.Name, OwnerReferences: ownedBy(node)},
		Spec: storagev1.CSINodeSpec{Drivers: []storagev1.CSINodeDriver{{
			Name: Driver, NodeID: m.instance.ID, TopologyKeys: []string{ebsZoneLabel, corev1.LabelTopologyZone},
			Allocatable: &storagev1.VolumeNodeResources{Count: new(int32(attachLimit))},
		}}},
	}, metav1.CreateOptions{})
	err = client.IgnoreAlreadyExists(err)
	m.hasDriver = err == nil
	return err
}

// claimsOf returns the keys of a pod's PersistentVolumeClaims.
func claimsOf(pod *corev1.Pod) (keys []string) {
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			keys = append(keys, pod.Namespace+"/"+volume.PersistentVolumeClaim.ClaimName)
		} else if volume.Ephemeral != nil {
			keys = append(keys, pod.Namespace+"/"+pod.Name+"-"+volume.Name)
		}
	}
	return keys
}

// volumesOf returns the pod's volumes of the driver, and whether all its claims are bound.
func (f *Fleet) volumesOf(pod *corev1.Pod) (names []corev1.UniqueVolumeName, bound bool) {
	bound = true
	for _, key := range claimsOf(pod) {
		var volume *corev1.PersistentVolume
		if claim := cached[corev1.PersistentVolumeClaim](f.claims, key); claim != nil {
			volume = cached[corev1.PersistentVolume](f.volumes, claim.Spec.VolumeName)
		}
		if volume == nil {
			bound = false
		} else if csi := volume.Spec.CSI; csi != nil && csi.Driver == Driver {
			names = append(names, corev1.UniqueVolumeName("kubernetes.io/csi/"+Driver+"^"+csi.VolumeHandle))
		}
	}
	return names, bound
}

// volumesInUse are those that kube-controller-manager must not detach from the node.
func (f *Fleet) volumesInUse(nodeName string) (inUse []corev1.UniqueVolumeName) {
	for _, pod := range f.podsOn(nodeName) {
		if !isFinished(pod) {
			names, _ := f.volumesOf(pod)
			inUse = append(inUse, names...)
		}
	}
	slices.Sort(inUse)
	return slices.Compact(inUse)
}

// volumesAreReady reports whether the Node lists each of a pod's volumes as attached and in use.
func (f *Fleet) volumesAreReady(pod *corev1.Pod) bool {
	names, bound := f.volumesOf(pod)
	node := cached[corev1.Node](f.nodes, pod.Spec.NodeName)
	for _, name := range names {
		if node == nil || !slices.Contains(node.Status.VolumesInUse, name) {
			f.nodeQueue.Add(pod.Spec.NodeName) // The claim may have been unknown when the pod came.
			return false
		}
		if !slices.ContainsFunc(node.Status.VolumesAttached, func(v corev1.AttachedVolume) bool { return v.Name == name }) {
			return false
		}
	}
	return bound
}
