package aws

import (
	"context"
	"fmt"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
)

// lifetimes explain the commonest reason for which an alias has no image.
var lifetimes = map[awsv1.AMIFamily]string{
	awsv1.AMIFamilyAL2:         "; AL2 ends at Kubernetes 1.32, and al2023 follows it",
	awsv1.AMIFamilyWindows2025: "; Windows2025 starts at Kubernetes 1.35",
}

func (p *Provider) resolveImages(ctx context.Context, class *awsv1.EC2NodeClass) error {
	found, advice, err := p.findImages(ctx, class)
	if err != nil {
		return err
	}
	if class.Status.AMIs = found; len(found) == 0 {
		return &problem{"AMINotFound", "spec.amiSelectorTerms match no image; " + advice}
	}
	return nil
}

// findImages also returns what to tell a user if there are none.
func (p *Provider) findImages(ctx context.Context, class *awsv1.EC2NodeClass) (found []awsv1.AMI, advice string, err error) {
	family, release, aliased := nodeclass.Alias(class)
	if !aliased {
		found, err = p.images.Selected(ctx, class.Spec.AMISelectorTerms)
		return found, "check their names, owners, tags, IDs and parameters", err
	}
	info, err := p.cluster.Info(ctx)
	if err != nil {
		return nil, "", err
	}
	found, err = p.images.Aliased(ctx, family, release, info.Version)
	return found, fmt.Sprintf("check that %s has the release %q for Kubernetes %s%s", family, release, info.Version, lifetimes[family]), err
}
