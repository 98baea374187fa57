package model

import (
	"path"

	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-sh/stowage/pkg/plan"
)

// disk is a block device that a pod names in its own spec, without a claim. Pods on
// one node can share it only if they all just read.
type disk struct {
	name     string
	readOnly bool
}

func ebsDisk(source *corev1.AWSElasticBlockStoreVolumeSource) string {
	return "EBS volume " + source.VolumeID
}

func disksOf(pod *corev1.Pod) []disk {
	var disks []disk
	for i := range pod.Spec.Volumes {
		switch source := &pod.Spec.Volumes[i].VolumeSource; {
		case source.AWSElasticBlockStore != nil:
			// kube-scheduler lets not even readers share one.
			disks = append(disks, disk{name: ebsDisk(source.AWSElasticBlockStore)})
		case source.ISCSI != nil:
			disks = append(disks, disk{"iSCSI target " + source.ISCSI.IQN, source.ISCSI.ReadOnly})
		case source.RBD != nil:
			for _, monitor := range source.RBD.CephMonitors {
				disks = append(disks, disk{"RBD image " + path.Join(monitor, source.RBD.RBDPool, source.RBD.RBDImage), source.RBD.ReadOnly})
			}
		}
	}
	return disks
}

func (b *ruleBuilder) addDiskRules(class *PodClass) {
	for _, d := range class.volumes.disks {
		users, writers := b.counter("users of "+d.name, b.snap.Keys[nodeKey], nil), b.counter("writers of "+d.name, b.snap.Keys[nodeKey], nil)
		class.join(users)
		rivals := writers
		if !d.readOnly {
			class.join(writers)
			rivals = users
		}
		class.Rules = append(class.Rules, Rule{Kind: Repel, Counter: rivals, Cause: plan.CauseVolume, Subject: d.name, Disk: true})
	}
}
