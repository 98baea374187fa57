// Package images finds the machine images that a class selects.
package images

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	"github.com/stowage-sh/stowage/pkg/ec2data"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/apierror"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/tags"
)

// Finder looks up images. Its results are ordered as a class's status needs
// them: those that are not deprecated first, then the newest first.
type Finder struct {
	EC2   *ec2.Client
	SSM   *ssm.Client
	Clock clock.PassiveClock
}

// image is a candidate for a class's status.
type image struct {
	awsv1.AMI
	architecture string
	created      time.Time
}

// Selected returns, for each architecture, the best image that any term selects.
func (f Finder) Selected(ctx context.Context, terms []awsv1.AMISelectorTerm) ([]awsv1.AMI, error) {
	var candidates []image
	for _, term := range terms {
		matches, err := f.matching(ctx, term)
		if err != nil {
			return nil, err
		}
		candidates = append(candidates, matches...)
	}
	var found []awsv1.AMI
	covered := map[string]bool{}
	for _, i := range sorted(candidates) {
		if !covered[i.architecture] {
			covered[i.architecture] = true
			found = append(found, i.AMI)
		}
	}
	return found, nil
}

func (f Finder) matching(ctx context.Context, term awsv1.AMISelectorTerm) ([]image, error) {
	filters := tags.SelectorFilters(term.Tags)
	id := term.ID
	if id == "" && term.SSMParameter != "" {
		var err error
		if id, err = f.parameter(ctx, term.SSMParameter); err != nil || id == "" {
			return nil, err
		}
	}
	if id != "" {
		filters = append(filters, tags.Filter("image-id", id))
	}
	var owners []string
	if term.Name != "" {
		filters = append(filters, tags.Filter("name", term.Name))
		// Anyone can publish an image under any name.
		owners = []string{"self", "amazon"}
	}
	if term.Owner != "" {
		owners = []string{term.Owner}
	}
	if len(filters) == 0 {
		return nil, nil
	}
	return f.describe(ctx, owners, filters...)
}

// parameter returns "" for a parameter that does not exist.
func (f Finder) parameter(ctx context.Context, name string) (string, error) {
	out, err := f.SSM.GetParameter(ctx, &ssm.GetParameterInput{Name: &name})
	switch {
	case apierror.Code(err) == "ParameterNotFound":
		return "", nil
	case err != nil:
		return "", fmt.Errorf("reading SSM parameter %s: %w", name, err)
	case out.Parameter == nil:
		return "", nil
	}
	return aws.ToString(out.Parameter.Value), nil
}

func (f Finder) describe(ctx context.Context, owners []string, filters ...types.Filter) ([]image, error) {
	pages := ec2.NewDescribeImagesPaginator(f.EC2, &ec2.DescribeImagesInput{
		Owners:            owners,
		Filters:           append(filters, tags.Filter("state", "available")),
		IncludeDeprecated: new(true),
		MaxResults:        new(int32(1000)),
	})
	var found []image
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, fmt.Errorf("listing images: %w", err)
		}
		for _, i := range page.Images {
			if architecture := string(i.Architecture); architecture == ec2data.X86 || architecture == ec2data.ARM {
				found = append(found, f.convert(i))
			}
		}
	}
	return found, nil
}

func (f Finder) convert(i types.Image) image {
	architecture := nodeclass.Architecture(string(i.Architecture))
	// An image without a readable date counts as the oldest.
	created, _ := time.Parse(time.RFC3339, aws.ToString(i.CreationDate))
	deprecation, err := time.Parse(time.RFC3339, aws.ToString(i.DeprecationTime))
	return image{architecture: architecture, created: created, AMI: awsv1.AMI{
		ID:         aws.ToString(i.ImageId),
		Name:       aws.ToString(i.Name),
		Deprecated: err == nil && !deprecation.After(f.Clock.Now()),
		Requirements: []corev1.NodeSelectorRequirement{
			{Key: corev1.LabelArchStable, Operator: corev1.NodeSelectorOpIn, Values: []string{architecture}},
		},
	}}
}

func sorted(images []image) []image {
	slices.SortFunc(images, func(a, b image) int {
		switch {
		case a.Deprecated == b.Deprecated:
			return cmp.Or(b.created.Compare(a.created), cmp.Compare(a.ID, b.ID))
		case a.Deprecated:
			return 1
		default:
			return -1
		}
	})
	return images
}
