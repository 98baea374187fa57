package templates

import (
	"cmp"
	"encoding/base64"
	"math"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/samber/lo"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/tags"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

// Spec is everything that goes into a launch template. The image, type and subnet
// are left to a fleet's overrides.
type Spec struct {
	Class    *awsv1.EC2NodeClass
	UserData string
	// Tags go on the template, and on the interfaces and spot requests that it makes.
	Tags tags.Set
	Spot bool
	IPv6 bool
	// EFAs is how many network cards get an EFA. A class that lists its interfaces
	// gets those instead.
	EFAs int32

	// Reservation, if it has an ID, is the only one that the instance may use. Otherwise
	// EC2 uses any open one that matches, unless Unreserved is set.
	Reservation catalog.Reservation
	Unreserved  bool
	Placement   Placement
}

// Placement says what hardware an instance runs on. The zero value is any shared host.
type Placement struct {
	// GroupID names a placement group.
	GroupID string
	// Partition counts from 1. With 0, EC2 chooses.
	Partition int32
	// Tenancy is "default", "dedicated", or empty for that of the VPC.
	Tenancy string
}

func (s Spec) data() *types.RequestLaunchTemplateData {
	data := &types.RequestLaunchTemplateData{
		IamInstanceProfile:  &types.LaunchTemplateIamInstanceProfileSpecificationRequest{Name: new(s.Class.Status.InstanceProfile)},
		Monitoring:          &types.LaunchTemplatesMonitoringRequest{Enabled: new(lo.FromPtr(s.Class.Spec.DetailedMonitoring))},
		UserData:            lo.EmptyableToPtr(base64.StdEncoding.EncodeToString([]byte(s.UserData))),
		MetadataOptions:     metadataOptions(nodeclass.MetadataOptions(s.Class)),
		BlockDeviceMappings: lo.Map(nodeclass.Disks(s.Class), blockDevice),
		NetworkInterfaces:   s.interfaces(),
		TagSpecifications:   []types.LaunchTemplateTagSpecificationRequest{{ResourceType: types.ResourceTypeNetworkInterface, Tags: s.Tags.EC2()}},
	}
	s.addReservation(data)
	if p := s.Placement; p != (Placement{}) {
		data.Placement = &types.LaunchTemplatePlacementRequest{
			GroupId: lo.EmptyableToPtr(p.GroupID), PartitionNumber: lo.EmptyableToPtr(p.Partition), Tenancy: types.Tenancy(p.Tenancy),
		}
	}
	// Disabled is the default, and a type that lacks the feature may refuse any mention of it.
	if lo.FromPtr(s.Class.Spec.CPUOptions).NestedVirtualization == "enabled" {
		data.CpuOptions = &types.LaunchTemplateCpuOptionsRequest{NestedVirtualization: types.NestedVirtualizationSpecificationEnabled}
	}
	if s.Spot { // EC2 refuses these tags on an on-demand launch.
		data.TagSpecifications = append(data.TagSpecifications,
			types.LaunchTemplateTagSpecificationRequest{ResourceType: types.ResourceTypeSpotInstancesRequest, Tags: s.Tags.EC2()})
	}
	return data
}

func (s Spec) addReservation(data *types.RequestLaunchTemplateData) {
	r := s.Reservation
	if r.ID != "" {
		data.CapacityReservationSpecification = &types.LaunchTemplateCapacityReservationSpecificationRequest{
			CapacityReservationPreference: types.CapacityReservationPreferenceCapacityReservationsOnly,
			CapacityReservationTarget:     &types.CapacityReservationTarget{CapacityReservationId: &r.ID},
		}
	} else if s.Unreserved {
		data.CapacityReservationSpecification = &types.LaunchTemplateCapacityReservationSpecificationRequest{CapacityReservationPreference: types.CapacityReservationPreferenceNone}
	}
	if r.Type == nodeclass.CapacityBlock {
		data.InstanceMarketOptions = &types.LaunchTemplateInstanceMarketOptionsRequest{MarketType: types.MarketTypeCapacityBlock}
	} else if r.Interruptible {
		data.InstanceMarketOptions = &types.LaunchTemplateInstanceMarketOptionsRequest{MarketType: types.MarketTypeInterruptibleCapacityReservation}
	}
}

func metadataOptions(o *awsv1.MetadataOptions) *types.LaunchTemplateInstanceMetadataOptionsRequest {
	return &types.LaunchTemplateInstanceMetadataOptionsRequest{
		HttpEndpoint:            types.LaunchTemplateInstanceMetadataEndpointState(o.HTTPEndpoint),
		HttpProtocolIpv6:        types.LaunchTemplateInstanceMetadataProtocolIpv6(o.HTTPProtocolIPv6),
		HttpTokens:              types.LaunchTemplateHttpTokensState(o.HTTPTokens),
		HttpPutResponseHopLimit: narrow(o.HTTPPutResponseHopLimit),
		// The metadata service cannot hold the mandatory tags, whose keys have a slash.
		InstanceMetadataTags: types.LaunchTemplateInstanceMetadataTagsStateDisabled,
	}
}

func blockDevice(mapping awsv1.BlockDeviceMapping, _ int) types.LaunchTemplateBlockDeviceMappingRequest {
	request := types.LaunchTemplateBlockDeviceMappingRequest{DeviceName: lo.EmptyableToPtr(mapping.DeviceName)}
	if ebs := mapping.EBS; ebs != nil {
		request.Ebs = &types.LaunchTemplateEbsBlockDeviceRequest{
			DeleteOnTermination:      ebs.DeleteOnTermination,
			Encrypted:                ebs.Encrypted,
			Iops:                     narrow(ebs.IOPS),
			KmsKeyId:                 lo.EmptyableToPtr(ebs.KMSKeyID),
			SnapshotId:               lo.EmptyableToPtr(ebs.SnapshotID),
			Throughput:               narrow(ebs.Throughput),
			VolumeInitializationRate: ebs.VolumeInitializationRate,
			VolumeType:               types.VolumeType(ebs.VolumeType),
		}
		if ebs.VolumeSize != nil {
			const gibi = 1 << 30
			request.Ebs.VolumeSize = narrow(new((ebs.VolumeSize.Value() + gibi - 1) / gibi))
		}
	}
	return request
}

// layout returns the interfaces that an instance starts with, the primary one first.
func (s Spec) layout() []awsv1.NetworkInterface {
	if listed := s.Class.Spec.NetworkInterfaces; len(listed) > 0 {
		return slices.SortedFunc(slices.Values(listed), func(a, b awsv1.NetworkInterface) int {
			return cmp.Or(cmp.Compare(a.NetworkCardIndex, b.NetworkCardIndex), cmp.Compare(a.DeviceIndex, b.DeviceIndex))
		})
	}
	layout := make([]awsv1.NetworkInterface, max(1, s.EFAs))
	for card := range s.EFAs {
		layout[card] = awsv1.NetworkInterface{NetworkCardIndex: card, DeviceIndex: min(card, 1), InterfaceType: "efa"}
	}
	return layout
}

func (s Spec) interfaces() []types.LaunchTemplateInstanceNetworkInterfaceSpecificationRequest {
	spec, groups := s.Class.Spec, nodeclass.SecurityGroupIDs(s.Class)
	var interfaces []types.LaunchTemplateInstanceNetworkInterfaceSpecificationRequest
	for _, nic := range s.layout() {
		request := types.LaunchTemplateInstanceNetworkInterfaceSpecificationRequest{
			NetworkCardIndex: lo.EmptyableToPtr(nic.NetworkCardIndex), DeviceIndex: new(nic.DeviceIndex),
			InterfaceType: lo.EmptyableToPtr(nic.InterfaceType), Groups: groups, DeleteOnTermination: new(true),
		}
		// An EFA-only interface carries no IP traffic, and so has no connections to track.
		if tracking := spec.ConnectionTracking; tracking != nil && nic.InterfaceType != nodeclass.EFAOnly {
			request.ConnectionTrackingSpecification = &types.ConnectionTrackingSpecificationRequest{
				TcpEstablishedTimeout: tracking.TCPEstablishedTimeout, UdpStreamTimeout: tracking.UDPStreamTimeout, UdpTimeout: tracking.UDPTimeout,
			}
		}
		interfaces = append(interfaces, request)
	}

	primary := &interfaces[0]
	primary.AssociatePublicIpAddress = spec.AssociatePublicIPAddress
	prefixes := lo.EmptyableToPtr(lo.FromPtr(spec.IPPrefixCount))
	if s.IPv6 {
		primary.PrimaryIpv6, primary.Ipv6AddressCount, primary.Ipv6PrefixCount = new(true), new(int32(1)), prefixes
	} else {
		primary.Ipv4PrefixCount = prefixes
	}
	return interfaces
}

// narrow turns a value that is too large into one that EC2 refuses, instead of
// letting it wrap around to one that it might accept.
func narrow(n *int64) *int32 {
	if n == nil {
		return nil
	}
	return new(int32(max(math.MinInt32, min(*n, math.MaxInt32))))
}
