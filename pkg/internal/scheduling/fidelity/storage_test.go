package fidelity_test

import (
	"fmt"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"

	. "github.com/stowage-sh/stowage/pkg/internal/planner/plantest"
)

const (
	inTreeEBS = "kubernetes.io/aws-ebs"
	// measuredDriver publishes its capacity.
	measuredDriver = "lvm.example.com"
)

type claim struct {
	name  string
	bound bool
}

// csiNode is what a kubelet reports, with or without the EBS driver.
func (g *generator) csiNode(name string) *storagev1.CSINode {
	node := AttachLimit(name, one[int32](g.dice, 0, 1, 1, 1, 2, 2, 3, 25))
	node.Spec.Drivers[0].NodeID = name
	if g.percent(90) {
		node.Annotations = map[string]string{corev1.MigratedPluginsAnnotationKey: inTreeEBS}
	}
	switch g.IntN(8) {
	case 0:
		node.Spec.Drivers = nil
	case 1:
		node.Spec.Drivers[0].Allocatable = nil
	}
	return node
}

func (g *generator) addStorage() {
	class := func(name, provisioner string, allowed ...string) *storagev1.StorageClass {
		class := StorageClass(allowed...)
		class.Name, class.Provisioner = name, provisioner
		g.objects = append(g.objects, class)
		return class
	}
	class(EBS, one(g.dice, EBS, inTreeEBS))
	class("zonal", EBS, one(g.dice, zones[:1], zones[1:2], zones[1:])...)
	class("static", volumehelper.NotSupportedProvisioner)
	class("measured", measuredDriver)
	class("immediate", EBS).VolumeBindingMode = nil

	g.objects = append(g.objects, &storagev1.CSIDriver{ObjectMeta: metav1.ObjectMeta{Name: measuredDriver}, Spec: storagev1.CSIDriverSpec{StorageCapacity: new(true)}})
	for _, zone := range zones {
		g.objects = append(g.objects, &storagev1.CSIStorageCapacity{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: zone}, StorageClassName: "measured",
			NodeTopology: &metav1.LabelSelector{MatchLabels: map[string]string{Zone: zone}},
			Capacity:     new(g.size()), MaximumVolumeSize: one(g.dice, nil, new(g.size())),
		})
	}
	for i := range g.between(3, 6) {
		volume := g.volume(fmt.Sprint("free-", i))
		volume.Spec.StorageClassName, volume.Spec.Capacity["storage"] = one(g.dice, "static", "static", "static", "zonal"), g.size()
		volume.Status.Phase = one(g.dice, corev1.VolumeAvailable, corev1.VolumeAvailable, corev1.VolumeAvailable, corev1.VolumeReleased)
	}
	var volumes []string
	for i := range 9 {
		volumes = append(volumes, g.addBoundClaim(fmt.Sprint("bound-", i)))
	}
	for i := range 10 {
		g.addWaitingClaim(fmt.Sprint("waiting-", i))
	}
	for i := range len(g.nodes) {
		g.objects = append(g.objects, &storagev1.VolumeAttachment{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("attachment-", i)},
			Spec: storagev1.VolumeAttachmentSpec{
				Attacher: EBS, NodeName: one(g.dice, g.nodes...),
				Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: new(one(g.dice, append(volumes, "gone")...))},
			},
		})
	}
}

func (d dice) size() resource.Quantity { return resource.MustParse(one(d, "5Gi", "10Gi", "20Gi")) }

func (g *generator) volume(name string) *corev1.PersistentVolume {
	zone := one(g.dice, zones...)
	volume := Volume(name, one(g.dice, nil, nil, []corev1.NodeSelectorTerm{Term(Zone, "In", zone)}, []corev1.NodeSelectorTerm{Term(ebsZone, "In", zone)},
		[]corev1.NodeSelectorTerm{Term(corev1.LabelFailureDomainBetaZone, "In", zone)},
		[]corev1.NodeSelectorTerm{Term(Host, "In", one(g.dice, g.nodes...)), Term("disk", "In", "ssd")})...)
	volume.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	g.objects = append(g.objects, volume)
	return volume
}

func (g *generator) addClaim(object *corev1.PersistentVolumeClaim) {
	object.Namespace = one(g.dice, "default", "default", "default", "default", "blue")
	g.objects = append(g.objects, object)
	g.claims[object.Namespace] = append(g.claims[object.Namespace], claim{object.Name, object.Spec.VolumeName != ""})
}

func (g *generator) addBoundClaim(name string) (volumeName string) {
	volume := g.volume(name)
	if g.percent(35) {
		volume.Labels = map[string]string{one(g.dice, Zone, corev1.LabelFailureDomainBetaZone): one(g.dice, A, B, A+"__"+C)}
	}
	switch g.IntN(10) {
	case 0, 1:
		volume.Spec.PersistentVolumeSource = corev1.PersistentVolumeSource{AWSElasticBlockStore: &corev1.AWSElasticBlockStoreVolumeSource{VolumeID: "vol-" + name}}
	case 2:
		volume.Spec.PersistentVolumeSource = corev1.PersistentVolumeSource{NFS: &corev1.NFSVolumeSource{Server: "nfs", Path: "/" + name}}
	}
	object := Bound(volume, one(g.dice, corev1.ReadWriteOnce, corev1.ReadWriteOnce, corev1.ReadWriteOncePod))[0].(*corev1.PersistentVolumeClaim)
	object.Status.Phase = corev1.ClaimBound
	switch g.IntN(30) {
	case 0:
		object.Finalizers, object.DeletionTimestamp = []string{"kubernetes.io/pvc-protection"}, &metav1.Time{Time: Now}
	case 1:
		object.Status.Phase, object.Spec.VolumeName = corev1.ClaimLost, "lost-"+name
	case 2:
		object.Status.Phase, object.Annotations = corev1.ClaimPending, nil
	}
	g.addClaim(object)
	return volume.Name
}

func (g *generator) addWaitingClaim(name string) {
	object := Claim(name)
	object.Spec.AccessModes, object.Spec.Resources.Requests["storage"] = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}, g.size()
	object.Spec.StorageClassName = new(one(g.dice, EBS, EBS, "zonal", "zonal", "zonal", "static", "static", "static", "measured", "measured", "immediate", "immediate", "unknown"))
	object.Status.Phase = corev1.ClaimPending
	if g.percent(18) {
		object.Annotations = map[string]string{volumehelper.AnnSelectedNode: one(g.dice, g.nodes...)}
	}
	g.addClaim(object)
}

// tenantVolumes mounts what a pod that has a node can have: no claim that still waits.
func (g *generator) tenantVolumes(pod *corev1.Pod) {
	g.mount(pod, lo.Filter(g.claims[pod.Namespace], func(c claim, _ int) bool { return c.bound }))
}

func (g *generator) probeVolumes(pod *corev1.Pod) {
	g.mount(pod, g.claims[pod.Namespace])
	if g.percent(2) {
		Mounting("missing")(pod)
	}
}

func (g *generator) mount(pod *corev1.Pod, claims []claim) {
	for i := range one(g.dice, 1, 1, 2) {
		if len(claims) == 0 || g.percent(15) {
			pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: fmt.Sprint("disk-", i), VolumeSource: g.inlineDisk()})
			continue
		}
		name := one(g.dice, claims...).name
		if !slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == name }) {
			Mounting(name)(pod)
		}
	}
}

func (d dice) inlineDisk() corev1.VolumeSource {
	if d.percent(60) {
		return corev1.VolumeSource{AWSElasticBlockStore: &corev1.AWSElasticBlockStoreVolumeSource{VolumeID: one(d, "vol-1", "vol-2"), ReadOnly: d.percent(50)}}
	}
	return corev1.VolumeSource{ISCSI: &corev1.ISCSIVolumeSource{TargetPortal: "10.0.0.9", IQN: "iqn.2026-01.com.example:disk", ReadOnly: d.percent(50)}}
}
