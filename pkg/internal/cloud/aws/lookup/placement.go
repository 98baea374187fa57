package lookup

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/cache"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/awsapi"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/tags"
)

// listingLag is how long EC2 may take to list a new instance.
const listingLag = 5 * time.Minute

// errNoGroup reports a selector that matches no group that is available.
var errNoGroup = errors.New("spec.placementGroupSelector matches no available placement group; check its name, or use the id of a group that another account shares")

// PlacementGroup is a placement group. The zero value stands for none.
type PlacementGroup struct {
	ID, ARN string
	// Cluster is set if all the group's instances must share a zone. Zone is that
	// zone, or empty while the group is.
	Cluster bool
	Zone    string
	// Partitions is 0 unless the group's strategy is "partition".
	Partitions int
}

// PartitionNames returns the values of the partition label.
func (g PlacementGroup) PartitionNames() []string {
	return lo.Times(g.Partitions, func(i int) string { return strconv.Itoa(i + 1) })
}

// Admits reports whether the group can take an instance in a zone.
func (g PlacementGroup) Admits(zone string) bool { return g.Zone == "" || g.Zone == zone }

// PlacementGroups remembers what selectors have found, as a class's status has no
// place for it. It is safe for concurrent use.
type PlacementGroups struct {
	*awsapi.Account

	// found holds the group of each selector.
	found sync.Map
	// launches holds the zone of a recent launch into each cluster group, by its ID.
	launches *cache.Expiring
}

// NewPlacementGroups returns a PlacementGroups that has read nothing yet.
func NewPlacementGroups(account *awsapi.Account) *PlacementGroups {
	return &PlacementGroups{Account: account, launches: cache.NewExpiringWithClock(account.Clock)}
}

// Of returns a class's group, and looks it up only if it is not known.
func (g *PlacementGroups) Of(ctx context.Context, class *awsv1.EC2NodeClass) (group PlacementGroup, err error) {
	selector := lo.FromPtr(class.Spec.PlacementGroupSelector)
	if known, ok := g.found.Load(selector); ok {
		group = known.(PlacementGroup)
	} else if group, err = g.describe(ctx, selector); err != nil {
		return PlacementGroup{}, err
	}
	if zone, launched := g.launches.Get(group.ID); launched && group.Zone == "" {
		group.Zone = zone.(string)
	}
	return group, nil
}

// Resolve looks a class's group up again.
func (g *PlacementGroups) Resolve(ctx context.Context, class *awsv1.EC2NodeClass) error {
	selector := lo.FromPtr(class.Spec.PlacementGroupSelector)
	_, err := g.describe(ctx, selector)
	if errors.Is(err, errNoGroup) {
		g.found.Delete(selector)
		return nodeclass.Failed("PlacementGroupNotFound", err.Error())
	}
	return err
}

// Launched notes an instance's zone, which ties a cluster group to it.
func (g *PlacementGroups) Launched(group PlacementGroup, zone string) {
	if group.Cluster {
		g.launches.Set(group.ID, zone, listingLag)
	}
}

// describe remembers the group that it finds.
func (g *PlacementGroups) describe(ctx context.Context, selector awsv1.PlacementGroupSelector) (PlacementGroup, error) {
	if selector == (awsv1.PlacementGroupSelector{}) {
		return PlacementGroup{}, nil
	}
	out, err := g.EC2.DescribePlacementGroups(ctx, &ec2.DescribePlacementGroupsInput{
		GroupIds: lo.Compact([]string{selector.ID}), GroupNames: lo.Compact([]string{selector.Name}),
	})
	if code := awsapi.Code(err); code == "InvalidPlacementGroup.Unknown" || code == "InvalidPlacementGroupId.Malformed" {
		return PlacementGroup{}, errNoGroup
	}
	if err != nil {
		return PlacementGroup{}, fmt.Errorf("reading the placement group: %w", err)
	}
	described, found := lo.Find(out.PlacementGroups, func(p types.PlacementGroup) bool { return p.State == types.PlacementGroupStateAvailable })
	if !found {
		return PlacementGroup{}, errNoGroup
	}
	group := PlacementGroup{ID: aws.ToString(described.GroupId), ARN: aws.ToString(described.GroupArn), Cluster: described.Strategy == types.PlacementStrategyCluster}
	if described.Strategy == types.PlacementStrategyPartition {
		group.Partitions = int(aws.ToInt32(described.PartitionCount))
	}
	if group.Cluster {
		group.Zone, err = g.occupiedZone(ctx, aws.ToString(described.GroupName))
	}
	if err == nil {
		g.found.Store(selector, group)
	}
	return group, err
}

// occupiedZone returns the zone of any instance in a group, whoever launched it.
func (g *PlacementGroups) occupiedZone(ctx context.Context, name string) (string, error) {
	pages := ec2.NewDescribeInstancesPaginator(g.EC2, &ec2.DescribeInstancesInput{
		Filters:    []types.Filter{tags.Filter("placement-group-name", name), tags.Filter("instance-state-name", "pending", "running")},
		MaxResults: new(int32(1000)),
	})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return "", fmt.Errorf("finding the zone of placement group %s: %w", name, err)
		}
		for _, reservation := range page.Reservations {
			if len(reservation.Instances) > 0 {
				return aws.ToString(lo.FromPtr(reservation.Instances[0].Placement).AvailabilityZone), nil
			}
		}
	}
	return "", nil
}
