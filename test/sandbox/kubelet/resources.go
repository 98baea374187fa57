package kubelet

import (
	"cmp"
	"fmt"
	"maps"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/stowage-sh/stowage/pkg/ec2data"
	"github.com/stowage-sh/stowage/test/sandbox/fakeaws"
)

const (
	mebibyte = 1 << 20
	gibibyte = 1 << 30

	// The firmware and the kernel keep some memory. The share differs between real
	// types; this one stands for all of them.
	hiddenMemoryPercent = 6
	hiddenGravitonMiB   = 64

	// imageVolumeGiB is the size of a volume that the template does not resize.
	imageVolumeGiB = 20
)

// nodeResources works out what a kubelet reports. It shares no code with the
// controller's estimate, so that a mistake in either shows.
func nodeResources(hardware *ec2data.Type, instance fakeaws.Instance, config *nodeConfig) (capacity, allocatable corev1.ResourceList, err error) {
	kubelet := config.Kubelet.Config
	cores := int64(hardware.VCPUs)

	memoryMiB := int64(hardware.MemoryMiB)
	if hardware.Architecture == ec2data.ARM {
		memoryMiB -= hiddenGravitonMiB
	}
	memoryMiB -= memoryMiB * hiddenMemoryPercent / 100

	bottlerocket, device := instance.Image.System == fakeaws.Bottlerocket, "/dev/xvda"
	if bottlerocket {
		device = "/dev/xvdb"
	}
	disk := int64(cmp.Or(instance.Template.VolumesGiB[device], imageVolumeGiB)) * gibibyte
	if config.Instance.LocalStorage.Strategy == "RAID0" && hardware.InstanceStoreGB > 0 {
		disk = int64(hardware.InstanceStoreGB) * 1e9
	}

	addressablePods := int64(hardware.ENIs*(hardware.IPv4PerENI-1) + 2)
	pods := cmp.Or(kubelet.MaxPods, addressablePods)
	if kubelet.PodsPerCore > 0 {
		pods = min(pods, kubelet.PodsPerCore*cores)
	}

	capacity = corev1.ResourceList{
		corev1.ResourceCPU:              *resource.NewQuantity(cores, resource.DecimalSI),
		corev1.ResourceMemory:           *resource.NewQuantity(memoryMiB*mebibyte, resource.BinarySI),
		corev1.ResourceEphemeralStorage: *resource.NewQuantity(disk, resource.BinarySI),
		corev1.ResourcePods:             *resource.NewQuantity(pods, resource.DecimalSI),
	}

	// Amazon Linux sizes its defaults from the interfaces, whatever maxPods says.
	reservedPods := addressablePods
	if bottlerocket {
		reservedPods = pods
	}
	kubeReserved := map[string]string{
		"cpu":               fmt.Sprintf("%dm", reservedMillicores(cores)),
		"memory":            fmt.Sprintf("%dMi", 255+11*reservedPods),
		"ephemeral-storage": "1Gi",
	}
	if kubelet.onlyOwnReserved {
		clear(kubeReserved)
	}
	maps.Copy(kubeReserved, kubelet.KubeReserved)
	evictionHard := map[string]string{"memory.available": "100Mi", "nodefs.available": "10%"}
	if kubelet.onlyOwnThresholds {
		clear(evictionHard)
	}
	maps.Copy(evictionHard, kubelet.EvictionHard)

	allocatable = capacity.DeepCopy()
	for name, signal := range map[corev1.ResourceName]string{
		corev1.ResourceCPU: "", corev1.ResourceMemory: "memory.available", corev1.ResourceEphemeralStorage: "nodefs.available",
	} {
		left := allocatable[name]
		for _, text := range []string{kubeReserved[string(name)], kubelet.SystemReserved[string(name)], evictionHard[signal]} {
			withheld, err := amountOf(text, capacity[name])
			if err != nil {
				return nil, nil, fmt.Errorf("reserving %q of %s: %w", text, name, err)
			}
			left.Sub(withheld)
		}
		if left.Sign() < 0 {
			return nil, nil, fmt.Errorf("more %s is reserved than %s has", name, hardware.Name)
		}
		allocatable[name] = left
	}
	return capacity, allocatable, nil
}

// reservedMillicores is 6% of the first core, 1% of the second, 0.5% of the next
// two and 0.25% of the rest.
func reservedMillicores(cores int64) int64 {
	between := func(from, to int64) int64 { return max(0, min(cores, to)-from) }
	return 60*between(0, 1) + 10*between(1, 2) + 5*between(2, 4) + 5*between(4, cores)/2
}

// amountOf reads a quantity, or a percentage of total. 100% turns a threshold off.
func amountOf(text string, total resource.Quantity) (resource.Quantity, error) {
	if text == "" || text == "100%" {
		return resource.Quantity{}, nil
	}
	number, isPercentage := strings.CutSuffix(text, "%")
	if !isPercentage {
		return resource.ParseQuantity(text)
	}
	percent, err := strconv.ParseFloat(number, 64)
	return *resource.NewQuantity(int64(float64(total.Value())*percent/100), total.Format), err
}
