package fleet

import (
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

// targetCapacityType returns the capacity type of a fleet that is not spot.
func targetCapacityType(r catalog.Reservation) types.DefaultTargetCapacityType {
	switch {
	case r.Type == nodeclass.CapacityBlock:
		return types.DefaultTargetCapacityTypeCapacityBlock
	case r.Interruptible:
		return types.DefaultTargetCapacityTypeReservedCapacity
	default:
		return types.DefaultTargetCapacityTypeOnDemand
	}
}

func (fr *fleetRequest) tagSpecifications(resources ...types.ResourceType) []types.TagSpecification {
	all := lo.Assign(fr.tags, fr.identity).EC2()
	return lo.Map(resources, func(resource types.ResourceType, _ int) types.TagSpecification {
		return types.TagSpecification{ResourceType: resource, Tags: all}
	})
}

func (fr *fleetRequest) input() *ec2.CreateFleetInput {
	input := &ec2.CreateFleetInput{
		Type:        types.FleetTypeInstant,
		ClientToken: &fr.token,
		Context:     lo.EmptyableToPtr(fr.class.Spec.Context),
		TargetCapacitySpecification: &types.TargetCapacitySpecificationRequest{
			TotalTargetCapacity:       new(int32(fr.size)),
			DefaultTargetCapacityType: targetCapacityType(fr.groups[0].key.reservation),
		},
		TagSpecifications: fr.tagSpecifications(types.ResourceTypeFleet, types.ResourceTypeInstance, types.ResourceTypeVolume),
	}
	switch target := input.TargetCapacitySpecification; {
	case fr.capacityType == catalog.Spot:
		target.DefaultTargetCapacityType = types.DefaultTargetCapacityTypeSpot
		input.SpotOptions = &types.SpotOptionsRequest{
			AllocationStrategy: lo.Ternary(fr.repriced, types.SpotAllocationStrategyCapacityOptimizedPrioritized, types.SpotAllocationStrategyPriceCapacityOptimized),
		}
	case target.DefaultTargetCapacityType == types.DefaultTargetCapacityTypeOnDemand:
		input.OnDemandOptions = &types.OnDemandOptionsRequest{AllocationStrategy: types.FleetOnDemandAllocationStrategyPrioritized}
	case target.DefaultTargetCapacityType == types.DefaultTargetCapacityTypeReservedCapacity:
		input.ReservedCapacityOptions = &types.ReservedCapacityOptionsRequest{
			ReservationTypes: []types.FleetReservationType{types.FleetReservationTypeInterruptibleCapacityReservation},
		}
	}

	// With the family Custom, groups that differ in their pod limit alone have one template.
	configOf := map[string]int{}
	for _, g := range fr.groups {
		if _, ok := configOf[g.template]; !ok {
			configOf[g.template] = len(input.LaunchTemplateConfigs)
			input.LaunchTemplateConfigs = append(input.LaunchTemplateConfigs, types.FleetLaunchTemplateConfigRequest{
				LaunchTemplateSpecification: &types.FleetLaunchTemplateSpecificationRequest{LaunchTemplateName: new(g.template), Version: new("$Latest")},
			})
		}
		config := &input.LaunchTemplateConfigs[configOf[g.template]]
		for _, override := range g.overrides {
			entry := types.FleetLaunchTemplateOverridesRequest{
				InstanceType: types.InstanceType(override.instanceType), AvailabilityZone: &override.zone, SubnetId: &override.subnet, ImageId: &override.image,
			}
			if input.OnDemandOptions != nil || input.SpotOptions != nil && fr.repriced {
				entry.Priority = new(float64(override.rank))
			}
			config.Overrides = append(config.Overrides, entry)
		}
	}
	return input
}
