// Package offline is AWS for the commands, which plan without an account.
package offline

import (
	"cmp"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/classes"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/convert"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/kinds"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/manifests"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/source"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

const defaultRegion = "us-east-1"

// regionPrefix matches the region in the name of a region or of any kind of zone.
var regionPrefix = regexp.MustCompile(`^[a-z]{2}(-[a-z]+)+-[0-9]+`)

// locationKeys are the labels that hold a zone or a region.
var locationKeys = []string{
	corev1.LabelTopologyZone, corev1.LabelTopologyRegion,
	corev1.LabelFailureDomainBetaZone, corev1.LabelFailureDomainBetaRegion, "topology.ebs.csi.aws.com/zone",
}

// Provider implements source.Provider.
type Provider struct{ classes.Kind }

// Kinds puts the classes after the pools, which refer to them.
func (Provider) Kinds() []kinds.Kind {
	return slices.Insert(slices.Clone(kinds.All), 1, kinds.Of[awsv1.EC2NodeClass](awsv1.GroupVersion, "ec2nodeclasses", kinds.Custom, "v1beta1"))
}

// Upgrade implements manifests.Provider.
func (Provider) Upgrade(objects []manifests.Object) []manifests.Upgraded {
	return convert.Upgrade(objects)
}

// AdmitClass implements manifests.Provider.
func (Provider) AdmitClass(class model.NodeClass) error {
	own := classes.EC2(class)
	own.Spec.MetadataOptions = nodeclass.MetadataOptions(own)
	return nodeclass.Validate(own)
}

// DescribeEmptyClass implements manifests.Provider.
func (Provider) DescribeEmptyClass() string { return "AL2023 with default settings" }

// RegionOf implements source.Provider.
func (Provider) RegionOf(key, value string) string {
	if !slices.Contains(locationKeys, key) {
		return ""
	}
	return regionPrefix.FindString(value)
}

// BuiltIn implements source.Provider.
func (Provider) BuiltIn(name string) (source.Catalog, *source.Prices, error) {
	region, err := nodeclass.BuiltIn(cmp.Or(name, defaultRegion))
	if err != nil {
		return nil, nil, err
	}
	return func(class model.NodeClass) ([]*catalog.InstanceType, error) {
		return nodeclass.FromFacts(classes.EC2(class), region, nodeclass.DefaultOptions())
	}, &source.Prices{Region: region.Name, Date: region.PricesDate, SpotEstimated: region.SpotEstimated}, nil
}

// FromFile implements source.Provider.
func (Provider) FromFile(types []*catalog.InstanceType) source.Catalog {
	return func(class model.NodeClass) ([]*catalog.InstanceType, error) {
		return nodeclass.FromCatalog(classes.EC2(class), types)
	}
}
