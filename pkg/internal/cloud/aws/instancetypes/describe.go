package instancetypes

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/ec2data"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/awsapi"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

// describe returns the types that can be nodes, sorted by name and without prices.
func describe(ctx context.Context, client *ec2.Client) ([]nodeclass.Machine, error) {
	offeringPages := ec2.NewDescribeInstanceTypeOfferingsPaginator(client, &ec2.DescribeInstanceTypeOfferingsInput{
		LocationType: types.LocationTypeAvailabilityZone, MaxResults: new(int32(1000)),
	})
	offered, err := awsapi.List(ctx, "instance type offerings", offeringPages, func(page *ec2.DescribeInstanceTypeOfferingsOutput) []types.InstanceTypeOffering {
		return page.InstanceTypeOfferings
	})
	if err != nil {
		return nil, err
	}
	zones := lo.GroupByMap(offered, func(o types.InstanceTypeOffering) (types.InstanceType, string) {
		return o.InstanceType, aws.ToString(o.Location)
	})
	typePages := ec2.NewDescribeInstanceTypesPaginator(client, &ec2.DescribeInstanceTypesInput{MaxResults: new(int32(100))})
	infos, err := awsapi.List(ctx, "instance types", typePages, func(page *ec2.DescribeInstanceTypesOutput) []types.InstanceTypeInfo { return page.InstanceTypes })
	if err != nil {
		return nil, err
	}
	var all []nodeclass.Machine
	for _, info := range infos {
		if facts, ok := factsOf(info); ok && len(zones[info.InstanceType]) > 0 {
			all = append(all, nodeclass.Machine{Type: facts, Offerings: offeringsOf(info, zones[info.InstanceType])})
		}
	}
	if len(all) == 0 {
		return nil, errors.New("EC2 lists no instance type that can be a node")
	}
	slices.SortFunc(all, func(a, b nodeclass.Machine) int { return cmp.Compare(a.Name, b.Name) })
	return slices.CompactFunc(all, func(a, b nodeclass.Machine) bool { return a.Name == b.Name }), nil
}

// offeringsOf relies on EC2's usage classes being named as the capacity types are.
func offeringsOf(info types.InstanceTypeInfo, zones []string) (offerings []catalog.Offering) {
	for _, zone := range slices.Compact(slices.Sorted(slices.Values(zones))) {
		for _, capacityType := range []string{catalog.OnDemand, catalog.Spot} {
			if slices.Contains(info.SupportedUsageClasses, types.UsageClassType(capacityType)) {
				offerings = append(offerings, catalog.Offering{Zone: zone, CapacityType: capacityType})
			}
		}
	}
	return offerings
}

// factsOf reports false for a type that cannot be a node.
func factsOf(info types.InstanceTypeInfo) (*ec2data.Type, bool) {
	processor, network := lo.FromPtr(info.ProcessorInfo), lo.FromPtr(info.NetworkInfo)
	t := &ec2data.Type{
		Name:                 string(info.InstanceType),
		VCPUs:                int(lo.FromPtr(lo.FromPtr(info.VCpuInfo).DefaultVCpus)),
		MemoryMiB:            int(lo.FromPtr(lo.FromPtr(info.MemoryInfo).SizeInMiB)),
		CPUManufacturer:      lo.FromPtr(processor.Manufacturer),
		ClockMHz:             thousandths(processor.SustainedClockSpeedInGhz),
		Hypervisor:           string(info.Hypervisor),
		EncryptionInTransit:  lo.FromPtr(network.EncryptionInTransitSupported),
		ENIs:                 int(lo.FromPtr(network.MaximumNetworkInterfaces)),
		IPv4PerENI:           int(lo.FromPtr(network.Ipv4AddressesPerInterface)),
		EFAs:                 int(lo.FromPtr(lo.FromPtr(network.EfaInfo).MaximumEfaInterfaces)),
		NetworkCards:         len(network.NetworkCards),
		NestedVirtualization: slices.Contains(processor.SupportedFeatures, types.SupportedAdditionalProcessorFeatureNestedVirtualization),
	}
	for _, architecture := range processor.SupportedArchitectures {
		if architecture == ec2data.X86 || architecture == ec2data.ARM {
			t.Architecture = string(architecture)
		}
	}
	for _, card := range network.NetworkCards {
		t.NetworkMbps += thousandths(card.BaselineBandwidthInGbps)
		if lo.FromPtr(card.NetworkCardIndex) == lo.FromPtr(network.DefaultNetworkCardIndex) {
			t.ENIs = int(lo.FromPtr(card.MaximumNetworkInterfaces))
		}
	}
	if ebs := lo.FromPtr(info.EbsInfo); ebs.EbsOptimizedSupport == types.EbsOptimizedSupportDefault {
		t.EBSMbps = int(lo.FromPtr(lo.FromPtr(ebs.EbsOptimizedInfo).MaximumBandwidthInMbps))
	}
	if store := info.InstanceStorageInfo; store != nil {
		t.InstanceStoreGB = int(lo.FromPtr(store.TotalSizeInGB))
		t.NVMe = store.NvmeSupport == types.EphemeralNvmeSupportRequired || store.NvmeSupport == types.EphemeralNvmeSupportSupported
	}
	addDevices(t, info)
	hvm := slices.Contains(info.SupportedVirtualizationTypes, types.VirtualizationTypeHvm)
	return t, hvm && t.Architecture != "" && t.VCPUs > 0 && t.MemoryMiB > 0 && t.ENIs > 0 && t.IPv4PerENI > 0
}

func addDevices(t *ec2data.Type, info types.InstanceTypeInfo) {
	for _, gpu := range lo.FromPtr(info.GpuInfo).Gpus {
		t.GPUs = append(t.GPUs, ec2data.Device{
			Manufacturer: lo.FromPtr(gpu.Manufacturer),
			Name:         lo.FromPtr(gpu.Name),
			// A fraction of a GPU has no count, and appears to the node as one device.
			Count:     int(cmp.Or(lo.FromPtr(gpu.Count), lo.FromPtr(gpu.LogicalGpuCount))),
			MemoryMiB: int(lo.FromPtr(lo.FromPtr(gpu.MemoryInfo).SizeInMiB)),
		})
	}
	if devices := lo.FromPtr(info.NeuronInfo).NeuronDevices; len(devices) > 0 {
		t.Neuron = ec2data.Device{
			Manufacturer: "AWS",
			Name:         lo.FromPtr(devices[0].Name),
			Count:        int(lo.FromPtr(devices[0].Count)),
			MemoryMiB:    int(lo.FromPtr(lo.FromPtr(devices[0].MemoryInfo).SizeInMiB)),
			Cores:        int(lo.FromPtr(lo.FromPtr(devices[0].CoreInfo).Count)),
		}
	}
}

func thousandths(n *float64) int { return int(math.Round(lo.FromPtr(n) * 1000)) }
