package model

import (
	"slices"
	"strings"

	"github.com/samber/lo"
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
	plugin, _ := translator.GetInTreePluginNameFromSpec(volume, nil) // Empty for any other volume.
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
		limit, learnt := s.attachLimits[attachSlots{instanceType, name}]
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
func (b *volumeBuilder) reportedLimits(node string) map[corev1.ResourceName]int64 {
	csiNode := b.csiNodes[node]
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

// attachSlots names one driver's attachment slots on the nodes of one instance type.
type attachSlots struct {
	instanceType string
	resource     corev1.ResourceName
}

// lowestLimits returns the lowest limits that the nodes of each instance type report.
func (b *volumeBuilder) lowestLimits() map[attachSlots]int64 {
	lowest := map[attachSlots]int64{}
	for _, node := range b.cluster.Nodes {
		for name, limit := range b.reportedLimits(node.Name) {
			slots := attachSlots{node.Labels[corev1.LabelInstanceTypeStable], name}
			lowest[slots] = min(limit, lo.ValueOr(lowest, slots, limit))
		}
	}
	return lowest
}

// applyAttachLimits replaces expected slots with those that kube-scheduler
// enforces on a running node: the CSINode's, or none.
func (b *volumeBuilder) applyAttachLimits(node *Node, schema resources.Schema) {
	reported := b.reportedLimits(node.Name)
	for i, name := range schema {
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
func (b *volumeBuilder) countLeftoverAttachments(node *Node, schema resources.Schema) {
	attachments := b.attachments[node.Name]
	if len(attachments) == 0 {
		return
	}
	counted := map[string]bool{}
	for _, pod := range node.Pods {
		for _, name := range ClaimsOf(pod.Object) {
			if claim := b.claims[name]; claim != nil {
				counted[claim.Spec.VolumeName] = true
			}
		}
	}
	for _, attachment := range attachments {
		volume := b.volumes[ptr.Deref(attachment.Spec.Source.PersistentVolumeName, "")]
		at := slices.Index(schema, attachResource(attachment.Spec.Attacher))
		if at >= 0 && volume != nil && volume.Spec.CSI != nil && !counted[volume.Name] {
			counted[volume.Name] = true
			node.Free[at]--
		}
	}
}
