package model

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"
	csitranslation "k8s.io/csi-translation-lib"
	"k8s.io/utils/ptr"

	"github.com/stowage-sh/stowage/pkg/internal/kube/resources"
)

const (
	ebsDriver = "ebs.csi.aws.com"
	// assumedEBSLimit stands in until a node of the type reports its own. Most
	// Nitro types share 28 attachments with the root disk and their interfaces.
	assumedEBSLimit = 25
	// attachPrefix makes a driver's attachment slots a resource. No real resource
	// has a space in its name.
	attachPrefix = "volumes of "
)

// SharedVolume is a volume that several pods mount. It takes one attachment slot
// on a node, however many of them run there.
type SharedVolume struct {
	// Resource is the position of its driver's slots in the schema.
	Resource int
	claim    string
}

func attachResource(driver string) corev1.ResourceName {
	return corev1.ResourceName(attachPrefix + driver)
}

// IsAttachResource reports whether name stands for a driver's attachment slots,
// and so is no resource that a node reports.
func IsAttachResource(name corev1.ResourceName) bool {
	return strings.HasPrefix(string(name), attachPrefix)
}

var translator = csitranslation.New()

// driverOfVolume returns the CSI driver that attaches volume, or "".
func driverOfVolume(volume *corev1.PersistentVolume) string {
	if volume.Spec.CSI != nil {
		return volume.Spec.CSI.Driver
	}
	plugin, err := translator.GetInTreePluginNameFromSpec(volume, nil)
	if err != nil {
		return ""
	}
	return driverOfProvisioner(plugin)
}

func driverOfProvisioner(provisioner string) string {
	if provisioner == volumehelper.NotSupportedProvisioner {
		return ""
	}
	if driver, err := translator.GetCSINameFromInTreeName(provisioner); err == nil {
		return driver
	}
	return provisioner
}

// Allocatable returns the room of a new node of an instance type. Attachment
// slots are those that nodes of the type report.
func (s *Snapshot) Allocatable(instanceType string, allocatable corev1.ResourceList) resources.Vector {
	room := s.Schema.Vector(allocatable)
	for i, name := range s.Schema {
		if i <= resources.Pods || !IsAttachResource(name) {
			continue
		}
		limit, learnt := s.attachLimits[instanceType][name]
		switch {
		case learnt:
			room[i] = limit
		case name == attachResource(ebsDriver):
			room[i] = assumedEBSLimit
		default:
			room[i] = resources.Unlimited
		}
	}
	return room
}

// reportedLimits returns the attachment slots that a node's CSINode states.
func (b *builder) reportedLimits(node string) map[corev1.ResourceName]int64 {
	csiNode := b.storage.csiNodes[node]
	if csiNode == nil {
		return nil
	}
	limits := map[corev1.ResourceName]int64{}
	for _, driver := range csiNode.Spec.Drivers {
		if driver.Allocatable != nil && driver.Allocatable.Count != nil {
			limits[attachResource(driver.Name)] = int64(*driver.Allocatable.Count)
		}
	}
	return limits
}

func (b *builder) learnAttachLimits(machines []machine) {
	b.attachLimits = map[string]map[corev1.ResourceName]int64{}
	for _, m := range machines {
		if m.object == nil {
			continue
		}
		instanceType := m.object.Labels[corev1.LabelInstanceTypeStable]
		for name, limit := range b.reportedLimits(m.name) {
			if b.attachLimits[instanceType] == nil {
				b.attachLimits[instanceType] = map[corev1.ResourceName]int64{}
			}
			if lowest, known := b.attachLimits[instanceType][name]; !known || limit < lowest {
				b.attachLimits[instanceType][name] = limit
			}
		}
	}
}

// applyAttachLimits replaces expected slots with those that kube-scheduler
// enforces on a running node: the CSINode's, or none.
func (b *builder) applyAttachLimits(node *Node) {
	reported := b.reportedLimits(node.Name)
	for i, name := range b.Schema {
		if limit, ok := reported[name]; ok {
			node.Free[i] = limit
		} else if IsAttachResource(name) && !node.Booting {
			node.Free[i] = resources.Unlimited
		}
	}
}

// countLeftoverAttachments takes a slot for each volume that is still attached
// to node although no pod there mounts it. Like kube-scheduler, it sees only the
// CSI volumes that still exist.
func (b *builder) countLeftoverAttachments(node *Node) {
	attachments := b.storage.attachments[node.Name]
	if len(attachments) == 0 {
		return
	}
	counted := map[string]bool{}
	for _, pod := range node.Pods {
		for _, name := range claimsOf(pod.Object) {
			if claim := b.storage.claims[name]; claim != nil {
				counted[claim.Spec.VolumeName] = true
			}
		}
	}
	for _, attachment := range attachments {
		volume := b.storage.volumes[ptr.Deref(attachment.Spec.Source.PersistentVolumeName, "")]
		at := slices.Index(b.Schema, attachResource(attachment.Spec.Attacher))
		if at >= 0 && volume != nil && volume.Spec.CSI != nil && !counted[volume.Name] {
			counted[volume.Name] = true
			node.Free[at]--
		}
	}
}
