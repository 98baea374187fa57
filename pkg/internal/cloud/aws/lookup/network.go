// Package lookup finds what an EC2NodeClass refers to: its cluster, subnets, security
// groups, images, placement group and capacity reservations.
//
// Each Resolve method writes what it finds into the class's status. It returns a
// *nodeclass.Problem if the class is at fault, and changes nothing if a call fails.
package lookup

import (
	"cmp"
	"context"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/cache"
	"sigs.k8s.io/controller-runtime/pkg/log"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/awsapi"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/tags"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

// countMaxAge is how long a count of free addresses is believed. It is renewed every
// minute while EC2 answers.
const countMaxAge = 10 * time.Minute

// podSubnetTag marks a subnet in which the VPC CNI may put the pods of any node of its zone.
const podSubnetTag = "kubernetes.io/role/cni"

// Network finds subnets and security groups. It is safe for concurrent use.
type Network struct {
	*awsapi.Account

	// recording keeps an older count from replacing a newer one.
	recording sync.Mutex
	// counts holds a catalog.Subnet for each subnet's ID.
	counts *cache.Expiring
}

// NewNetwork returns a Network that has counted nothing yet.
func NewNetwork(account *awsapi.Account) *Network {
	return &Network{Account: account, counts: cache.NewExpiringWithClock(account.Clock)}
}

// termFilters returns the filters for a selector term's tags, and for those of its other
// fields that are set. A term that has none selects nothing, not the whole account.
func termFilters(selector map[string]string, fields ...types.Filter) []types.Filter {
	var filters []types.Filter
	for _, key := range slices.Sorted(maps.Keys(selector)) {
		filters = append(filters, lo.Ternary(selector[key] == "*", tags.Filter("tag-key", key), tags.Filter("tag:"+key, selector[key])))
	}
	return append(filters, slices.DeleteFunc(fields, func(field types.Filter) bool { return field.Values[0] == "" })...)
}

// ResolveSecurityGroups sorts the groups by ID.
func (n *Network) ResolveSecurityGroups(ctx context.Context, class *awsv1.EC2NodeClass) error {
	var found []awsv1.SecurityGroup
	for _, term := range class.Spec.SecurityGroupSelectorTerms {
		filters := termFilters(term.Tags, tags.Filter("group-id", term.ID), tags.Filter("group-name", term.Name))
		if len(filters) == 0 {
			continue
		}
		pages := ec2.NewDescribeSecurityGroupsPaginator(n.EC2, &ec2.DescribeSecurityGroupsInput{Filters: filters, MaxResults: new(int32(1000))})
		groups, err := awsapi.List(ctx, "security groups", pages, func(page *ec2.DescribeSecurityGroupsOutput) []types.SecurityGroup { return page.SecurityGroups })
		if err != nil {
			return err
		}
		for _, g := range groups {
			found = append(found, awsv1.SecurityGroup{ID: aws.ToString(g.GroupId), Name: aws.ToString(g.GroupName)})
		}
	}
	slices.SortFunc(found, func(a, b awsv1.SecurityGroup) int { return cmp.Compare(a.ID, b.ID) })
	if class.Status.SecurityGroups = slices.Compact(found); len(found) == 0 {
		return nodeclass.Failed("SecurityGroupsNotFound", "spec.securityGroupSelectorTerms match no security group; check their tags, names and IDs")
	}
	return nil
}

// ResolveSubnets puts the subnets with the most free addresses first, and counts those.
func (n *Network) ResolveSubnets(ctx context.Context, class *awsv1.EC2NodeClass) error {
	asked := n.Clock.Now()
	var found []types.Subnet
	for _, term := range class.Spec.SubnetSelectorTerms {
		filters := termFilters(term.Tags, tags.Filter("subnet-id", term.ID))
		if len(filters) == 0 {
			continue
		}
		subnets, err := n.subnets(ctx, filters...)
		if err != nil {
			return err
		}
		found = append(found, subnets...)
	}
	if len(found) == 0 {
		class.Status.Subnets = nil
		return nodeclass.Failed("SubnetsNotFound", "spec.subnetSelectorTerms match no subnet; check their tags and IDs")
	}
	found = lo.UniqBy(found, idOf)
	slices.SortFunc(found, func(a, b types.Subnet) int {
		return cmp.Or(cmp.Compare(aws.ToInt32(b.AvailableIpAddressCount), aws.ToInt32(a.AvailableIpAddressCount)), cmp.Compare(idOf(a), idOf(b)))
	})
	class.Status.Subnets = lo.Map(found, func(s types.Subnet, _ int) awsv1.Subnet {
		return awsv1.Subnet{ID: idOf(s), Zone: zoneOf(s), ZoneID: aws.ToString(s.AvailabilityZoneId)}
	})
	// A class can launch without counts, so a failure here is no fault of its own.
	if err := n.count(ctx, found, asked); err != nil && ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "Could not count the free addresses of subnets")
	}
	return nil
}

func idOf(subnet types.Subnet) string   { return aws.ToString(subnet.SubnetId) }
func zoneOf(subnet types.Subnet) string { return aws.ToString(subnet.AvailabilityZone) }

// count records the free addresses of the subnets that have an IPv4 range. at is a
// time before they were listed.
func (n *Network) count(ctx context.Context, subnets []types.Subnet, at time.Time) error {
	forPods, err := n.subnets(ctx, tags.Filter("tag-key", podSubnetTag))
	if err != nil {
		return err
	}
	n.recording.Lock()
	defer n.recording.Unlock()
	for _, subnet := range subnets {
		cidr, _ := netip.ParsePrefix(aws.ToString(subnet.CidrBlock))
		known, counted := n.counts.Get(idOf(subnet))
		if !cidr.IsValid() || subnet.AvailableIpAddressCount == nil || counted && at.Before(known.(catalog.Subnet).CountedAt) {
			continue
		}
		n.counts.Set(idOf(subnet), catalog.Subnet{
			ID: idOf(subnet), Zone: zoneOf(subnet), CIDR: cidr, Free: int(*subnet.AvailableIpAddressCount), CountedAt: at,
			Overflows: slices.ContainsFunc(forPods, func(other types.Subnet) bool {
				return idOf(other) != idOf(subnet) && zoneOf(other) == zoneOf(subnet) && aws.ToString(other.VpcId) == aws.ToString(subnet.VpcId)
			}),
		}, countMaxAge-n.Clock.Since(at))
	}
	return nil
}

// Counts returns the free addresses of subnets, or nil if one of them has no recent count.
func (n *Network) Counts(subnets []awsv1.Subnet) []catalog.Subnet {
	var counts []catalog.Subnet
	for _, subnet := range subnets {
		count, known := n.counts.Get(subnet.ID)
		if !known {
			return nil
		}
		counts = append(counts, count.(catalog.Subnet))
	}
	return counts
}

// ZoneIDs returns, by name, the IDs of the zones in which the account has a subnet.
func (n *Network) ZoneIDs(ctx context.Context) (map[string]string, error) {
	subnets, err := n.subnets(ctx)
	return lo.SliceToMap(subnets, func(s types.Subnet) (string, string) { return zoneOf(s), aws.ToString(s.AvailabilityZoneId) }), err
}

func (n *Network) subnets(ctx context.Context, filters ...types.Filter) ([]types.Subnet, error) {
	pages := ec2.NewDescribeSubnetsPaginator(n.EC2, &ec2.DescribeSubnetsInput{Filters: filters, MaxResults: new(int32(1000))})
	return awsapi.List(ctx, "subnets", pages, func(page *ec2.DescribeSubnetsOutput) []types.Subnet { return page.Subnets })
}
