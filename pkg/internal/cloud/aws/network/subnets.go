package network

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/samber/lo"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/tags"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

// podSubnetTag marks a subnet in which the VPC CNI may put the pods of any node of its zone.
const podSubnetTag = "kubernetes.io/role/cni"

// Selection is a set of subnets, those with the most free addresses first.
type Selection []types.Subnet

// Subnets returns the selected subnets.
func Subnets(ctx context.Context, client *ec2.Client, terms []awsv1.SubnetSelectorTerm) (Selection, error) {
	var found Selection
	for _, term := range terms {
		filters := withFilter(tags.SelectorFilters(term.Tags), "subnet-id", term.ID)
		if len(filters) == 0 {
			continue // An empty term selects nothing, not the whole account.
		}
		subnets, err := describeSubnets(ctx, client, filters...)
		if err != nil {
			return nil, err
		}
		found = append(found, subnets...)
	}
	found = lo.UniqBy(found, idOf)
	slices.SortFunc(found, func(a, b types.Subnet) int {
		return cmp.Or(cmp.Compare(aws.ToInt32(b.AvailableIpAddressCount), aws.ToInt32(a.AvailableIpAddressCount)), cmp.Compare(idOf(a), idOf(b)))
	})
	return found, nil
}

func idOf(subnet types.Subnet) string { return aws.ToString(subnet.SubnetId) }

// Status returns the subnets as a class's status lists them.
func (s Selection) Status() (subnets []awsv1.Subnet) {
	for _, subnet := range s {
		subnets = append(subnets, awsv1.Subnet{ID: idOf(subnet), Zone: aws.ToString(subnet.AvailabilityZone), ZoneID: aws.ToString(subnet.AvailabilityZoneId)})
	}
	return subnets
}

// Counts returns the free addresses of the subnets that have an IPv4 range. at is
// a time before they were listed.
func (s Selection) Counts(ctx context.Context, client *ec2.Client, at time.Time) (counts []catalog.Subnet, err error) {
	forPods, err := describeSubnets(ctx, client, tags.Filter("tag-key", podSubnetTag))
	if err != nil {
		return nil, err
	}
	for _, subnet := range s {
		cidr, _ := netip.ParsePrefix(aws.ToString(subnet.CidrBlock))
		if !cidr.IsValid() || subnet.AvailableIpAddressCount == nil {
			continue
		}
		zone := aws.ToString(subnet.AvailabilityZone)
		counts = append(counts, catalog.Subnet{
			ID: idOf(subnet), Zone: zone, CIDR: cidr, Free: int(*subnet.AvailableIpAddressCount), CountedAt: at,
			Overflows: slices.ContainsFunc(forPods, func(other types.Subnet) bool {
				return idOf(other) != idOf(subnet) && aws.ToString(other.AvailabilityZone) == zone && aws.ToString(other.VpcId) == aws.ToString(subnet.VpcId)
			}),
		})
	}
	return counts, nil
}

// ZoneIDs returns, by name, the IDs of the zones in which the account has a subnet.
func ZoneIDs(ctx context.Context, client *ec2.Client) (map[string]string, error) {
	subnets, err := describeSubnets(ctx, client)
	return lo.SliceToMap(subnets.Status(), func(subnet awsv1.Subnet) (string, string) { return subnet.Zone, subnet.ZoneID }), err
}

func describeSubnets(ctx context.Context, client *ec2.Client, filters ...types.Filter) (subnets Selection, _ error) {
	pages := ec2.NewDescribeSubnetsPaginator(client, &ec2.DescribeSubnetsInput{Filters: filters, MaxResults: new(pageSize)})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, fmt.Errorf("listing subnets: %w", err)
		}
		subnets = append(subnets, page.Subnets...)
	}
	return subnets, nil
}
