package lookup

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	"github.com/stowage-sh/stowage/pkg/ec2data"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/tags"
)

const latest = "latest"

// variant is the hardware that an image has drivers for.
type variant = []corev1.NodeSelectorRequirement

var (
	standard = variant{
		{Key: awsv1.InstanceAcceleratorCountLabelKey, Operator: corev1.NodeSelectorOpDoesNotExist},
		{Key: awsv1.InstanceGPUCountLabelKey, Operator: corev1.NodeSelectorOpDoesNotExist},
	}
	nvidia = variant{{Key: awsv1.InstanceGPUCountLabelKey, Operator: corev1.NodeSelectorOpExists}}
	neuron = variant{{Key: awsv1.InstanceAcceleratorCountLabelKey, Operator: corev1.NodeSelectorOpExists}}
)

// build is one of the images behind an alias.
type build struct {
	// path is that of its SSM parameter, between /aws/service/ and /image_id.
	path     string
	variants []variant
}

// aliased returns the EKS images of a family's release, such as "v20240807" or
// "latest", for a minor version of Kubernetes. A variant that the release lacks is
// left out.
func (f Images) aliased(ctx context.Context, family awsv1.AMIFamily, release, kubernetes string) ([]awsv1.AMI, error) {
	variants := map[string][]variant{}
	for _, build := range buildsOf(family, release, kubernetes) {
		id, err := f.parameter(ctx, "/aws/service/"+build.path+"/image_id")
		if err != nil {
			return nil, err
		}
		if id != "" {
			variants[id] = append(variants[id], build.variants...)
		}
	}
	if len(variants) == 0 {
		return nil, nil
	}
	described, err := f.describe(ctx, nil, tags.Filter("image-id", slices.Sorted(maps.Keys(variants))...))
	if err != nil {
		return nil, err
	}
	var found []awsv1.AMI
	for _, i := range sorted(described) {
		for _, hardware := range variants[i.ID] {
			ami := i.AMI
			ami.Requirements = slices.Concat(ami.Requirements, hardware)
			found = append(found, ami)
		}
	}
	return found, nil
}

func buildsOf(family awsv1.AMIFamily, release, kubernetes string) []build {
	switch family {
	case awsv1.AMIFamilyAL2023:
		of := func(architecture, name string, hardware variant) build {
			folder := fmt.Sprintf("amazon-linux-2023/%s/%s", architecture, name)
			return build{amazonLinuxPath(folder, fmt.Sprintf("amazon-eks-node-al2023-%s-%s", architecture, name), release, kubernetes), []variant{hardware}}
		}
		return []build{
			of(ec2data.X86, "standard", standard), of(ec2data.X86, "nvidia", nvidia), of(ec2data.X86, "neuron", neuron),
			of(ec2data.ARM, "standard", standard), of(ec2data.ARM, "nvidia", nvidia),
		}
	case awsv1.AMIFamilyAL2:
		of := func(suffix string, hardware ...variant) build {
			return build{amazonLinuxPath("amazon-linux-2"+suffix, "amazon-eks"+suffix+"-node", release, kubernetes), hardware}
		}
		return []build{of("", standard), of("-arm64", standard), of("-gpu", nvidia, neuron)}
	case awsv1.AMIFamilyBottlerocket:
		of := func(suffix, architecture string, hardware ...variant) build {
			return build{fmt.Sprintf("bottlerocket/aws-k8s-%s%s/%s/%s", kubernetes, suffix, architecture, strings.TrimPrefix(release, "v")), hardware}
		}
		return []build{
			of("", ec2data.X86, standard, neuron), of("", ec2data.ARM, standard), of("-nvidia", ec2data.X86, nvidia), of("-nvidia", ec2data.ARM, nvidia),
		}
	default:
		return windowsBuilds(family, release, kubernetes)
	}
}

func amazonLinuxPath(folder, stem, release, kubernetes string) string {
	leaf := "recommended"
	if release != latest {
		leaf = fmt.Sprintf("%s-%s-%s", stem, kubernetes, release)
	}
	return fmt.Sprintf("eks/optimized-ami/%s/%s/%s", kubernetes, folder, leaf)
}

// windowsBuilds has none for a pinned release, which SSM does not publish.
func windowsBuilds(family awsv1.AMIFamily, release, kubernetes string) []build {
	number := nodeclass.WindowsBuild(family)
	if number == "" || release != latest {
		return nil
	}
	system := variant{
		{Key: corev1.LabelOSStable, Operator: corev1.NodeSelectorOpIn, Values: []string{string(corev1.Windows)}},
		{Key: corev1.LabelWindowsBuild, Operator: corev1.NodeSelectorOpIn, Values: []string{number}},
	}
	year := strings.TrimPrefix(string(family), "Windows")
	path := fmt.Sprintf("ami-windows-latest/Windows_Server-%s-English-Core-EKS_Optimized-%s", year, kubernetes)
	return []build{{path, []variant{slices.Concat(standard, system)}}}
}
