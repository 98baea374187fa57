package instancetypes

import (
	"cmp"
	"slices"

	"github.com/samber/lo"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/lookup"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/unavailable"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

// reservedDiscount makes a reservation, which is paid for anyway, cheaper than any
// other offering, while a small reserved type stays cheaper than a large one.
const reservedDiscount = 1e7

// addPlacement gives types that nothing shares yet the labels that say where a
// node runs.
func addPlacement(types []*catalog.InstanceType, group lookup.PlacementGroup) {
	choices := map[string][]string{awsv1.InstanceTenancyLabelKey: nodeclass.Cloud.Labels.Tenancies}
	if group.Partitions > 0 {
		choices[awsv1.PlacementGroupPartitionLabelKey] = group.PartitionNames()
	}
	for _, t := range types {
		t.Choices = choices
		if group.ID != "" {
			t.Labels[awsv1.PlacementGroupIDLabelKey] = group.ID
		}
	}
}

// reserve copies the types that have a reservation, and shares the rest. A
// reservation counts only where the class can launch its type.
func reserve(types []*catalog.InstanceType, reservations []lookup.Reservation) []*catalog.InstanceType {
	if len(reservations) == 0 {
		return types
	}
	types = slices.Clone(types)
	for _, reserved := range reservations {
		at := slices.IndexFunc(types, func(t *catalog.InstanceType) bool { return t.Name == reserved.InstanceType })
		if at < 0 {
			continue
		}
		local := lo.Filter(types[at].Offerings, func(o catalog.Offering, _ int) bool { return o.Zone == reserved.Zone })
		if len(local) == 0 {
			continue
		}
		sold := lo.FindOrElse(local, local[0], func(o catalog.Offering) bool { return o.CapacityType == catalog.OnDemand })
		types[at] = new(*types[at])
		types[at].Offerings = append(slices.Clip(types[at].Offerings), catalog.Offering{
			Zone: sold.Zone, ZoneID: sold.ZoneID, CapacityType: catalog.Reserved, Price: sold.Price / reservedDiscount,
			Unavailable: reserved.Unavailable, Reservation: reserved.Reservation,
		})
	}
	return types
}

// mark copies the types that have an unavailable offering, and shares the rest.
func mark(types []*catalog.InstanceType, view *unavailable.View, class *awsv1.EC2NodeClass, group lookup.PlacementGroup) []*catalog.InstanceType {
	if view.Empty() && group.Zone == "" {
		return types
	}
	marked := slices.Clone(types)
	for i, t := range types {
		vcpus := t.Capacity.Cpu().Value()
		for j, o := range t.Offerings {
			reason := view.Reason(class.Name, t.Name, vcpus, o.Zone, o.CapacityType, class.Status.Subnets)
			if !group.Admits(o.Zone) {
				reason = cmp.Or(reason, "the placement group is in another zone")
			}
			if reason == "" {
				continue
			}
			if marked[i] == t {
				marked[i] = new(*t)
				marked[i].Offerings = slices.Clone(t.Offerings)
			}
			marked[i].Offerings[j].Unavailable = reason
		}
	}
	return marked
}
