package aws

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/log"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/classes"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/network"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

func (p *Provider) resolveSubnets(ctx context.Context, class *awsv1.EC2NodeClass) error {
	asked := p.clock.Now()
	subnets, err := network.Subnets(ctx, p.ec2, class.Spec.SubnetSelectorTerms)
	if err != nil {
		return err
	}
	if class.Status.Subnets = subnets.Status(); len(subnets) == 0 {
		return &problem{"SubnetsNotFound", "spec.subnetSelectorTerms match no subnet; check their tags and IDs"}
	}
	// A class can launch without counts, so a failure here is no fault of its own.
	counts, err := subnets.Counts(ctx, p.ec2, asked)
	if err != nil && ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "Could not count the free addresses of subnets")
	}
	p.addresses.Record(counts, p.clock.Now())
	return nil
}

// Subnets implements cloud.Provider. A subnet that EC2 has just called full has no free address.
func (p *Provider) Subnets(class model.NodeClass) []catalog.Subnet {
	counts, view := p.addresses.Of(classes.EC2(class).Status.Subnets, p.clock.Now()), p.unavailable.View()
	for i := range counts {
		if view.SubnetFull(counts[i].ID) {
			counts[i].Free = 0
		}
	}
	return counts
}

func (p *Provider) resolveSecurityGroups(ctx context.Context, class *awsv1.EC2NodeClass) error {
	groups, err := network.SecurityGroups(ctx, p.ec2, class.Spec.SecurityGroupSelectorTerms)
	if err != nil {
		return err
	}
	if class.Status.SecurityGroups = groups; len(groups) == 0 {
		return &problem{"SecurityGroupsNotFound", "spec.securityGroupSelectorTerms match no security group; check their tags, names and IDs"}
	}
	return nil
}
