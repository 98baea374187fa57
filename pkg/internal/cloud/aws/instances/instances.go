// Package instances reads, tags and ends a cluster's instances. It neither lists
// nor changes an instance without the cluster's tags.
package instances

import (
	"context"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/samber/lo"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/awsapi"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/tags"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/metrics"
)

const notFoundCode = "InvalidInstanceID.NotFound"

// Instance is a cloud.Instance and what it was bought as.
type Instance struct {
	cloud.Instance
	InstanceType, Zone, CapacityType string
	// ClassName and Profile name the instance's class and instance profile.
	ClassName, Profile string
	// Tenancy is empty for the default, and Partition is 0 outside a partition group.
	Tenancy   string
	Partition int32

	id, zoneID string
	state      types.InstanceStateName
	tags       tags.Set
}

// ProviderID returns the spec.providerID of an instance's Node.
func ProviderID(zone, id string) string { return "aws:///" + zone + "/" + id }

// providerIDPattern admits no wildcard, since the ID goes into a filter.
var providerIDPattern = regexp.MustCompile(`^aws://[^/]*/[^/]*/(i-[0-9a-z]+)$`)

// List returns every instance that is not terminated, sorted by ID.
func (c *Client) List(ctx context.Context) ([]*Instance, error) {
	return c.describeOwned(ctx, tags.Filter("instance-state-name", "pending", "running", "stopping", "stopped", "shutting-down"))
}

// Get returns cloud.ErrNotFound for an instance that is terminated or unknown, and
// cloud.ErrNotOwned for one that exists without the cluster's tags.
func (c *Client) Get(ctx context.Context, providerID string) (*Instance, error) {
	match := providerIDPattern.FindStringSubmatch(providerID)
	if match == nil {
		return nil, fmt.Errorf("the provider ID %q is not of the form aws:///ZONE/INSTANCE-ID", providerID)
	}
	found, _, err := c.lookups.Do(ctx, "", match[1])
	switch instance, _ := lo.Find(found, func(i *Instance) bool { return i.id == match[1] }); {
	case err != nil:
		return nil, err
	case instance == nil || instance.state == types.InstanceStateNameTerminated:
		return nil, cloud.ErrNotFound
	case !instance.tags.LaunchedBy(c.ClusterName):
		return nil, fmt.Errorf("%w: %s needs %s", cloud.ErrNotOwned, instance.id, instance.tags.Lacking(c.ClusterName))
	default:
		return new(*instance), nil // The other callers of the batch share the listing.
	}
}

// OfLaunch returns the instances of a shared launch, also those that have ended,
// sorted by ID.
func (c *Client) OfLaunch(ctx context.Context, token string) ([]*Instance, error) {
	return c.describeOwned(ctx, tags.Filter("tag:"+tags.Launch, token))
}

// OfClaim returns the instance that was launched for a claim, even if it has
// ended since, or cloud.ErrNotFound.
func (c *Client) OfClaim(ctx context.Context, claim *karpv1.NodeClaim) (*Instance, error) {
	found, err := c.describeOwned(ctx, tags.Filter("tag:"+tags.NodeClaim, claim.Name))
	if err != nil {
		return nil, err
	}
	for _, instance := range found {
		// Another controller's instance has only the name to go by.
		uid, tagged := instance.tags[tags.NodeClaimUID]
		if instance.ClaimName == claim.Name && (tagged && uid == string(claim.UID) || !tagged && !instance.Terminating) {
			return instance, nil
		}
	}
	return nil, cloud.ErrNotFound
}

// Terminate asks for an instance's end, and returns cloud.ErrNotFound once it is
// terminated or unknown.
func (c *Client) Terminate(ctx context.Context, providerID string) error {
	instance, err := c.Get(ctx, providerID)
	if err != nil || instance.Terminating {
		return err
	}
	// Should this call deny the instance that was just seen, it is lagging, so
	// that is no ErrNotFound.
	outcomes, index, err := c.terminations.Do(ctx, "", instance.id)
	if err == nil {
		err = outcomes[index]
	}
	if err == nil {
		return nil
	}
	if ctx.Err() == nil {
		metrics.TerminationFailures.WithLabelValues(instance.Zone, instance.zoneID).Inc()
	}
	return fmt.Errorf("terminating instance %s: %w", instance.id, err)
}

// TagRegistered adds those of the tags for a registered node that are absent.
func (c *Client) TagRegistered(ctx context.Context, providerID, nodeName, claimName string) error {
	instance, err := c.Get(ctx, providerID)
	if err != nil {
		return err
	}
	missing := tags.Set{tags.Name: nodeName, tags.NodeClaim: claimName, tags.ClusterName: c.ClusterName}
	maps.DeleteFunc(missing, func(key, _ string) bool { return lo.HasKey(instance.tags, key) })
	if len(missing) == 0 {
		return nil
	}
	select {
	case c.taggers <- struct{}{}:
		defer func() { <-c.taggers }()
	default:
		return cloud.ErrBusy
	}
	_, err = c.EC2.CreateTags(ctx, &ec2.CreateTagsInput{Resources: []string{instance.id}, Tags: missing.EC2()})
	if awsapi.Code(err) == notFoundCode {
		return cloud.ErrNotFound
	}
	if err != nil {
		return fmt.Errorf("tagging instance %s: %w", instance.id, err)
	}
	return nil
}

func (c *Client) describeOwned(ctx context.Context, filter types.Filter) ([]*Instance, error) {
	found, err := c.describe(ctx, append(tags.ClusterFilters(c.ClusterName), filter)...)
	return slices.DeleteFunc(found, func(i *Instance) bool { return !i.tags.LaunchedBy(c.ClusterName) }), err
}

func (c *Client) describe(ctx context.Context, filters ...types.Filter) ([]*Instance, error) {
	pages := ec2.NewDescribeInstancesPaginator(c.EC2, &ec2.DescribeInstancesInput{Filters: filters, MaxResults: new(int32(1000))})
	found, err := awsapi.List(ctx, "instances", pages, func(page *ec2.DescribeInstancesOutput) []*Instance {
		return lo.FlatMap(page.Reservations, func(r types.Reservation, _ int) []*Instance { return lo.Map(r.Instances, convert) })
	})
	// Two pages can have the same instance.
	byID := lo.KeyBy(found, func(i *Instance) string { return i.id })
	return slices.SortedFunc(maps.Values(byID), func(a, b *Instance) int { return strings.Compare(a.id, b.id) }), err
}

func convert(described types.Instance, _ int) *Instance {
	placement := lo.FromPtr(described.Placement)
	i := &Instance{
		InstanceType: string(described.InstanceType),
		Zone:         aws.ToString(placement.AvailabilityZone),
		zoneID:       aws.ToString(placement.AvailabilityZoneId),
		Partition:    aws.ToInt32(placement.PartitionNumber),
		Tenancy:      lo.Ternary(placement.Tenancy == types.TenancyDefault, "", string(placement.Tenancy)),
		CapacityType: lo.Ternary(described.InstanceLifecycle == types.InstanceLifecycleTypeSpot, karpv1.CapacityTypeSpot, karpv1.CapacityTypeOnDemand),
		id:           aws.ToString(described.InstanceId),
		state:        lo.FromPtr(described.State).Name,
		tags:         tags.FromEC2(described.Tags),
	}
	i.ClassName = i.tags[tags.NodeClass]
	if profile := described.IamInstanceProfile; profile != nil {
		i.Profile = path.Base(aws.ToString(profile.Arn))
	}
	i.Instance = cloud.Instance{
		ProviderID:  ProviderID(i.Zone, i.id),
		ImageID:     aws.ToString(described.ImageId),
		LaunchedAt:  aws.ToTime(described.LaunchTime),
		Terminating: i.state == types.InstanceStateNameShuttingDown || i.state == types.InstanceStateNameTerminated,
		ClaimName:   i.tags[tags.NodeClaim],

		SharedToken:   i.tags[tags.Launch],
		ReservationID: aws.ToString(described.CapacityReservationId),

		SubnetID:         aws.ToString(described.SubnetId),
		SecurityGroupIDs: lo.Map(primaryGroups(described), func(g types.GroupIdentifier, _ int) string { return aws.ToString(g.GroupId) }),
	}
	return i
}

// primaryGroups leaves out the interfaces that a network plugin has attached,
// whose groups are not the class's.
func primaryGroups(described types.Instance) []types.GroupIdentifier {
	for _, nic := range described.NetworkInterfaces {
		if at := nic.Attachment; at != nil && aws.ToInt32(at.DeviceIndex) == 0 && aws.ToInt32(at.NetworkCardIndex) == 0 {
			return nic.Groups
		}
	}
	return described.SecurityGroups
}
