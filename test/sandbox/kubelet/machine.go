package kubelet

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-sh/stowage/pkg/ec2data"
	"github.com/stowage-sh/stowage/test/sandbox/fakeaws"
)

const (
	betaArchLabel = "beta.kubernetes.io/arch"
	betaOSLabel   = "beta.kubernetes.io/os"
	zoneIDLabel   = "topology.k8s.aws/zone-id"
	ebsZoneLabel  = "topology.ebs.csi.aws.com/zone"

	uninitializedTaint = "node.cloudprovider.kubernetes.io/uninitialized"
)

// machine is an instance whose user data lets it join the cluster.
type machine struct {
	instance fakeaws.Instance
	// node is what the kubelet registers.
	node *corev1.Node
	// gpus is what a device plugin would find.
	gpus                int64
	registerAt, readyAt time.Time
	// hold is nil for a machine that boots by the clock alone.
	hold *bootHold

	booted, stopped atomic.Bool

	// The node queue hands a machine to one worker at a time, which owns these.
	registered, hasDriver bool
	renewAt               time.Time
}

func (m *machine) runsPods() bool { return m.booted.Load() && !m.stopped.Load() }

// newMachine does what the image and the kubelet do before they first call the API
// server. An error is a reason for which a real instance would never join.
func newMachine(instance fakeaws.Instance, cluster Cluster, bootTime time.Duration) (*machine, error) {
	hardware, known := ec2data.LookupType(instance.InstanceType)
	if !known {
		return nil, fmt.Errorf("unknown instance type %q", instance.InstanceType)
	}
	config, err := configure(instance.Image.System, instance.Template.UserData, cluster.ServiceCIDR)
	if err != nil {
		return nil, fmt.Errorf("user data: %w", err)
	}
	switch given := config.Cluster; {
	case given.Name != cluster.Name || given.Endpoint != cluster.Endpoint || given.ServiceCIDR != cluster.ServiceCIDR:
		return nil, fmt.Errorf("user data names the cluster %q at %q with services in %q, not %q at %q with %q",
			given.Name, given.Endpoint, given.ServiceCIDR, cluster.Name, cluster.Endpoint, cluster.ServiceCIDR)
	case !bytes.Equal(given.CA, cluster.CA):
		return nil, errors.New("user data lacks the cluster's certificate authority")
	case instance.Template.InstanceProfile == "":
		return nil, errors.New("the instance has no instance profile to authenticate with")
	case len(instance.Template.SecurityGroupIDs) == 0:
		return nil, errors.New("the instance has no security group that lets it reach the API server")
	}
	capacity, allocatable, err := nodeResources(hardware, instance, config)
	if err != nil {
		return nil, err
	}

	name, architecture := instance.PrivateDNSName(), "amd64"
	if hardware.Architecture == ec2data.ARM {
		architecture = "arm64"
	}
	labels := map[string]string{
		corev1.LabelHostname: name, corev1.LabelArchStable: architecture, betaArchLabel: architecture,
		corev1.LabelOSStable: "linux", betaOSLabel: "linux",
	}
	maps.Copy(labels, config.Kubelet.Config.labels)

	m := &machine{instance: instance, registerAt: instance.LaunchedAt.Add(bootTime / 2), readyAt: instance.LaunchedAt.Add(bootTime)}
	m.node = &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels, Annotations: map[string]string{managedAttachAnnotation: "true"}},
		Spec: corev1.NodeSpec{
			ProviderID: instance.ProviderID(),
			Taints:     append(config.Kubelet.Config.Taints, corev1.Taint{Key: uninitializedTaint, Value: "true", Effect: corev1.TaintEffectNoSchedule}),
		},
		Status: corev1.NodeStatus{
			Capacity:    capacity,
			Allocatable: allocatable,
			Addresses:   []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: instance.PrivateIP}, {Type: corev1.NodeInternalDNS, Address: name}},
			NodeInfo:    corev1.NodeSystemInfo{Architecture: architecture, OperatingSystem: "linux", OSImage: instance.Image.Name},
		},
	}
	for _, gpu := range hardware.GPUs {
		if gpu.Manufacturer == "NVIDIA" && instance.Image.NVIDIADriver {
			m.gpus += int64(gpu.Count)
		}
	}
	return m, nil
}

// cloudLabels are those that AWS's cloud controller adds.
func (m *machine) cloudLabels() map[string]string {
	i := m.instance
	return map[string]string{
		corev1.LabelInstanceTypeStable: i.InstanceType, corev1.LabelInstanceType: i.InstanceType,
		corev1.LabelTopologyZone: i.Zone, corev1.LabelFailureDomainBetaZone: i.Zone, zoneIDLabel: i.ZoneID,
		corev1.LabelTopologyRegion: fakeaws.Region, corev1.LabelFailureDomainBetaRegion: fakeaws.Region,
	}
}
