package nodeclass

import (
	"maps"
	"math"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	"github.com/stowage-sh/stowage/pkg/ec2data"
)

// Extended resources that follow from an instance type.
const (
	ResourceNVIDIAGPU   corev1.ResourceName = "nvidia.com/gpu"
	ResourceAMDGPU      corev1.ResourceName = "amd.com/gpu"
	ResourceGaudi       corev1.ResourceName = "habana.ai/gaudi"
	ResourceNeuron      corev1.ResourceName = "aws.amazon.com/neuron"
	ResourceNeuronCore  corev1.ResourceName = "aws.amazon.com/neuroncore"
	ResourceEFA         corev1.ResourceName = "vpc.amazonaws.com/efa"
	ResourcePodENI      corev1.ResourceName = "vpc.amazonaws.com/pod-eni"
	ResourcePrivateIPv4 corev1.ResourceName = "vpc.amazonaws.com/PrivateIPv4Address"
)

var gpuResources = map[string]corev1.ResourceName{"nvidia": ResourceNVIDIAGPU, "amd": ResourceAMDGPU, "habana": ResourceGaudi}

const (
	windowsPods = 110
	// armReservedMiB is memory that arm64 instances set aside for contiguous allocations.
	armReservedMiB = 64
	// customDiskGiB is assumed for a Custom image whose class names no disk.
	customDiskGiB = 20
)

func (c *parsedClass) capacityOf(t *ec2data.Type, options Options) corev1.ResourceList {
	efas, efasOnFirstCard := efaOnlyInterfaces(c.class)
	if len(c.class.Spec.NetworkInterfaces) == 0 {
		efas = t.EFAs
	}
	pods := eniPods(t, options.ReservedENIs+efasOnFirstCard)
	if c.family.windows() {
		pods = windowsPods
	}
	memoryMiB := int64(t.MemoryMiB)
	if t.Architecture == ec2data.ARM {
		memoryMiB -= armReservedMiB
	}
	memoryMiB -= int64(math.Ceil(float64(memoryMiB) * options.VMMemoryOverheadPercent))

	capacity := corev1.ResourceList{
		corev1.ResourceCPU:              count(int64(t.VCPUs)),
		corev1.ResourceMemory:           *resource.NewQuantity(memoryMiB*mebi, resource.BinarySI),
		corev1.ResourcePods:             count(c.podLimit(pods, int64(t.VCPUs))),
		corev1.ResourceEphemeralStorage: c.storage(nvmeGB(t)),
	}
	add := func(name corev1.ResourceName, n int) {
		if name != "" && n > 0 {
			have := capacity[name]
			capacity[name] = count(have.Value() + int64(n))
		}
	}
	for _, gpu := range t.GPUs {
		add(gpuResources[strings.ToLower(gpu.Manufacturer)], gpu.Count)
	}
	add(ResourceNeuron, t.Neuron.Count)
	add(ResourceNeuronCore, t.Neuron.Count*t.Neuron.Cores)
	add(ResourceEFA, efas)
	add(ResourcePodENI, ec2data.BranchInterfaces(t.Name))
	if c.family.windows() {
		add(ResourcePrivateIPv4, t.IPv4PerENI-1)
	}
	return capacity
}

func (c *parsedClass) allocatableOf(capacity corev1.ResourceList, eniPods int64) corev1.ResourceList {
	allocatable := maps.Clone(capacity)
	pods := c.reservedFor(eniPods, capacity.Pods().Value())
	for _, name := range reservable {
		allocatable[name] = c.kubelet.allocatable(name, capacity[name], pods)
	}
	return allocatable
}

// reservedFor returns the number of pods that sizes kube-reserved memory.
func (c *parsedClass) reservedFor(eniPods, podLimit int64) int64 {
	if c.family.reservesForPodLimit {
		return podLimit
	}
	return eniPods
}

// eniPods counts the pod addresses of a type, and two pods on the host's network.
func eniPods(t *ec2data.Type, reservedENIs int) int64 {
	if t.ENIs <= reservedENIs {
		return 0
	}
	return int64((t.ENIs-reservedENIs)*(t.IPv4PerENI-1) + 2)
}

func (c *parsedClass) podLimit(byDefault, vCPUs int64) int64 {
	pods := byDefault
	if c.kubelet.maxPods != nil {
		pods = int64(*c.kubelet.maxPods)
	}
	if c.kubelet.podsPerCore > 0 && !c.family.ignoresPodsPerCore {
		pods = min(pods, c.kubelet.podsPerCore*min(vCPUs, math.MaxInt32))
	}
	return pods
}

// storage returns the size of the file system that holds the kubelet's directory.
func (c *parsedClass) storage(nvmeGB int) resource.Quantity {
	if c.class.Spec.InstanceStorePolicy == awsv1.InstanceStorePolicyRAID0 && nvmeGB > 0 && !c.family.windows() {
		return *resource.NewScaledQuantity(int64(nvmeGB), resource.Giga)
	}
	data := lo.LastOr(c.family.disks, disk{gib: customDiskGiB})
	var volume *awsv1.BlockDevice
	for _, mapping := range c.class.Spec.BlockDeviceMappings {
		if mapping.RootVolume {
			volume = mapping.EBS
			break
		}
		if mapping.DeviceName == data.device || c.family.name == awsv1.AMIFamilyCustom {
			volume = mapping.EBS
		}
	}
	if volume != nil && volume.VolumeSize != nil {
		return volume.VolumeSize.DeepCopy()
	}
	return *resource.NewQuantity(data.gib*gibi, resource.BinarySI)
}

func count(n int64) resource.Quantity { return *resource.NewQuantity(n, resource.DecimalSI) }
