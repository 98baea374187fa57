package nodeclass

import (
	"regexp"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	"github.com/stowage-sh/stowage/pkg/ec2data"
)

// familyName captures the category and generation: "inf" and 2 of inf2, and "u"
// and 1 of u-6tb1.
var familyName = regexp.MustCompile(`^([a-z]+)(?:-[0-9]+tb)?([0-9]+)?`)

// Architecture returns Kubernetes's name for one of EC2's architectures.
func Architecture(ec2Name string) string {
	if ec2Name == ec2data.X86 {
		return "amd64"
	}
	return ec2Name
}

func labelsOf(t *ec2data.Type, region string) map[string]string {
	family, size, _ := strings.Cut(t.Name, ".")
	labels := make(map[string]string, 26)
	text := func(key, value string) {
		if value != "" {
			labels[key] = strings.ReplaceAll(strings.ToLower(value), " ", "-")
		}
	}
	number := func(key string, value int) {
		if value > 0 {
			labels[key] = strconv.Itoa(value)
		}
	}

	text(corev1.LabelInstanceTypeStable, t.Name)
	text(corev1.LabelArchStable, Architecture(t.Architecture))
	text(corev1.LabelTopologyRegion, region)
	text(awsv1.InstanceFamilyLabelKey, family)
	text(awsv1.InstanceSizeLabelKey, size)
	if parts := familyName.FindStringSubmatch(family); parts != nil {
		text(awsv1.InstanceCategoryLabelKey, parts[1])
		text(awsv1.InstanceGenerationLabelKey, parts[2])
	}
	number(awsv1.InstanceCPULabelKey, t.VCPUs)
	number(awsv1.InstanceMemoryLabelKey, t.MemoryMiB)
	number(awsv1.InstanceLocalNVMeLabelKey, nvmeGB(t))
	text(awsv1.InstanceCPUManufacturerLabelKey, t.CPUManufacturer)
	number(awsv1.InstanceCPUSustainedClockSpeedMHzLabelKey, t.ClockMHz)
	number(awsv1.InstanceNetworkBandwidthLabelKey, t.NetworkMbps)
	number(awsv1.InstanceEBSBandwidthLabelKey, t.EBSMbps)
	labels[awsv1.InstanceHypervisorLabelKey] = t.Hypervisor
	labels[awsv1.InstanceEncryptionInTransitSupportedLabelKey] = strconv.FormatBool(t.EncryptionInTransit)
	labels[awsv1.InstanceCapabilityFlexLabelKey] = strconv.FormatBool(strings.Contains(family, "-flex"))
	labels[awsv1.InstanceTenancyLabelKey] = "default"

	if len(t.GPUs) == 1 {
		gpu := t.GPUs[0]
		text(awsv1.InstanceGPUNameLabelKey, gpu.Name)
		text(awsv1.InstanceGPUManufacturerLabelKey, gpu.Manufacturer)
		number(awsv1.InstanceGPUCountLabelKey, gpu.Count)
		number(awsv1.InstanceGPUMemoryLabelKey, gpu.MemoryMiB)
	}
	if t.Neuron.Count > 0 {
		text(awsv1.InstanceAcceleratorNameLabelKey, t.Neuron.Name)
		text(awsv1.InstanceAcceleratorManufacturerLabelKey, t.Neuron.Manufacturer)
		number(awsv1.InstanceAcceleratorCountLabelKey, t.Neuron.Count)
	}
	return labels
}

func nvmeGB(t *ec2data.Type) int {
	if !t.NVMe {
		return 0
	}
	return t.InstanceStoreGB
}
