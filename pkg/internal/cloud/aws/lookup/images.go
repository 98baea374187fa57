package lookup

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
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	"github.com/stowage-sh/stowage/pkg/ec2data"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/awsapi"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/tags"
)

// supportedVersions explain the commonest reason for which an alias has no image.
var supportedVersions = map[awsv1.AMIFamily]string{
	awsv1.AMIFamilyAL2:         "; AL2 ends at Kubernetes 1.32, and al2023 follows it",
	awsv1.AMIFamilyWindows2025: "; Windows2025 starts at Kubernetes 1.35",
}

// Images finds machine images.
type Images struct {
	*Cluster
	SSM *ssm.Client
}

// image is a candidate for a class's status.
type image struct {
	awsv1.AMI
	architecture string
	created      time.Time
}

// Resolve puts the images that are not deprecated first, and then the newest first.
func (f Images) Resolve(ctx context.Context, class *awsv1.EC2NodeClass) error {
	found, advice, err := f.find(ctx, class)
	if err != nil {
		return err
	}
	if class.Status.AMIs = found; len(found) == 0 {
		return nodeclass.Failed("AMINotFound", "spec.amiSelectorTerms match no image; "+advice)
	}
	return nil
}

// find returns the images behind an alias, or else the best image of each architecture
// that any term selects. It also returns what to tell a user if there are none.
func (f Images) find(ctx context.Context, class *awsv1.EC2NodeClass) (found []awsv1.AMI, advice string, err error) {
	if family, release, aliased := nodeclass.Alias(class); aliased {
		info, err := f.Info(ctx)
		if err != nil {
			return nil, "", err
		}
		found, err = f.aliased(ctx, family, release, info.Version)
		return found, fmt.Sprintf("check that %s has the release %q for Kubernetes %s%s", family, release, info.Version, supportedVersions[family]), err
	}
	candidates, err := lo.FlatMapErr(class.Spec.AMISelectorTerms, func(term awsv1.AMISelectorTerm, _ int) ([]image, error) { return f.matching(ctx, term) })
	for _, best := range lo.UniqBy(sorted(candidates), func(i image) string { return i.architecture }) {
		found = append(found, best.AMI)
	}
	return found, "check their names, owners, tags, IDs and parameters", err
}

func (f Images) matching(ctx context.Context, term awsv1.AMISelectorTerm) ([]image, error) {
	id := term.ID
	if id == "" && term.SSMParameter != "" {
		var err error
		if id, err = f.parameter(ctx, term.SSMParameter); err != nil || id == "" {
			return nil, err
		}
	}
	filters := termFilters(term.Tags, tags.Filter("image-id", id), tags.Filter("name", term.Name))
	switch {
	case len(filters) == 0:
		return nil, nil
	case term.Owner == "" && term.Name != "": // Anyone can publish an image under any name.
		return f.describe(ctx, []string{"self", "amazon"}, filters...)
	default:
		return f.describe(ctx, lo.Ternary(term.Owner == "", nil, []string{term.Owner}), filters...)
	}
}

// parameter returns "" for a parameter that does not exist.
func (f Images) parameter(ctx context.Context, name string) (string, error) {
	out, err := f.SSM.GetParameter(ctx, &ssm.GetParameterInput{Name: &name})
	switch {
	case awsapi.Code(err) == "ParameterNotFound":
		return "", nil
	case err != nil:
		return "", fmt.Errorf("reading SSM parameter %s: %w", name, err)
	}
	return aws.ToString(lo.FromPtr(out.Parameter).Value), nil
}

func (f Images) describe(ctx context.Context, owners []string, filters ...types.Filter) ([]image, error) {
	pages := ec2.NewDescribeImagesPaginator(f.EC2, &ec2.DescribeImagesInput{
		Owners:            owners,
		Filters:           append(filters, tags.Filter("state", "available")),
		IncludeDeprecated: new(true),
		MaxResults:        new(int32(1000)),
	})
	images, err := awsapi.List(ctx, "images", pages, func(page *ec2.DescribeImagesOutput) []types.Image { return page.Images })
	return lo.FilterMap(images, func(i types.Image, _ int) (image, bool) {
		return f.convert(i), i.Architecture == ec2data.X86 || i.Architecture == ec2data.ARM
	}), err
}

func (f Images) convert(i types.Image) image {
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
		if a.Deprecated != b.Deprecated {
			return lo.Ternary(a.Deprecated, 1, -1)
		}
		return cmp.Or(b.created.Compare(a.created), cmp.Compare(a.ID, b.ID))
	})
	return images
}
