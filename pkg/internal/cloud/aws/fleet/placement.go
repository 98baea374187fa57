package fleet

import (
	"cmp"
	"hash/crc32"
	"slices"

	"github.com/samber/lo"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/lookup"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/templates"
	"github.com/stowage-sh/stowage/pkg/internal/kube/requirements"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

// allows reports whether a claim's labels and requirements let its node have a label.
func allows(claim *karpv1.NodeClaim, key, value string) bool {
	return cmp.Or(claim.Labels[key], value) == value && !slices.ContainsFunc(claim.Spec.Requirements, func(r karpv1.Requirement) bool {
		return r.Key == key && !requirements.Allows(r, value, true)
	})
}

// placementOf chooses a claim's tenancy and partition. If the claim allows no value
// for one, it returns that label's key.
func placementOf(claim *karpv1.NodeClaim, group lookup.PlacementGroup) (_ templates.Placement, unmet string) {
	allowed := func(key string, values []string) []string {
		return lo.Filter(values, func(value string, _ int) bool { return allows(claim, key, value) })
	}
	chosen := templates.Placement{GroupID: group.ID}
	tenancies := allowed(awsv1.InstanceTenancyLabelKey, nodeclass.Cloud.Labels.Tenancies)
	if len(tenancies) == 0 {
		return chosen, awsv1.InstanceTenancyLabelKey
	}
	if tenancies[0] != nodeclass.Cloud.Labels.Tenancies[0] {
		chosen.Tenancy = tenancies[0]
	}
	if group.Partitions == 0 {
		return chosen, ""
	}
	partitions := allowed(awsv1.PlacementGroupPartitionLabelKey, group.PartitionNames())
	if len(partitions) == 0 {
		return chosen, awsv1.PlacementGroupPartitionLabelKey
	}
	// Left to EC2, the partition would be unknown until it lists the instance. A hash
	// spreads claims, and gives a replay the same request.
	name := partitions[crc32.ChecksumIEEE([]byte(claim.Name))%uint32(len(partitions))]
	chosen.Partition = int32(slices.Index(group.PartitionNames(), name) + 1)
	return chosen, ""
}

// emptiestReservation picks among the reservations of one type and zone, of which a
// fleet may name only one. One that is full is still tried, as the room may have
// gone to this very claim's earlier request. It returns the zero value if the claim allows none.
func emptiestReservation(claim *karpv1.NodeClaim, sold []catalog.Offering) catalog.Reservation {
	sold = lo.Filter(sold, func(o catalog.Offering, _ int) bool {
		return lo.EveryBy(lo.Entries(o.Reservation.Labels(nodeclass.Cloud)), func(label lo.Entry[string, string]) bool { return allows(claim, label.Key, label.Value) })
	})
	return lo.MaxBy(sold, func(a, b catalog.Offering) bool { return a.Reservation.Available > b.Reservation.Available }).Reservation
}
