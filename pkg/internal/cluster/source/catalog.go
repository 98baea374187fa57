package source

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/manifests"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

// Prices describes the built-in prices, which are for Linux and in US dollars.
type Prices struct {
	Region string `json:"region"`
	// Date is YYYY-MM-DD.
	Date string `json:"date"`
	// SpotEstimated is set when spot prices are not those of each zone.
	SpotEstimated bool `json:"spotEstimated"`
}

// catalogSource is the built-in catalog of a region, or a catalog file.
type catalogSource struct {
	instanceTypes func(*awsv1.EC2NodeClass) ([]*catalog.InstanceType, error)
	prices        *Prices
	warnings      []string
}

func openCatalog(options Options, input *manifests.Input) (*catalogSource, error) {
	source := &catalogSource{}
	if options.CatalogFile != "" {
		types, err := catalog.ReadFile(options.CatalogFile)
		source.instanceTypes = func(class *awsv1.EC2NodeClass) ([]*catalog.InstanceType, error) {
			return nodeclass.FromCatalog(class, types)
		}
		return source, err
	}
	named := regionsNamed(input)
	name := options.Region
	if name == "" && len(named) > 0 {
		name = named[0]
	}
	region, err := nodeclass.BuiltIn(cmp.Or(name, defaultRegion))
	if err != nil {
		return nil, err
	}
	if len(named) > 0 && !slices.Contains(named, region.Name) || len(named) > 1 && options.Region == "" {
		source.warnings = []string{fmt.Sprintf("the manifests name zones in %s, and this plan is for %s; set the region to plan for another",
			strings.Join(named, " and "), region.Name)}
	}
	source.prices = &Prices{Region: region.Name, Date: region.PricesDate, SpotEstimated: region.SpotEstimated}
	source.instanceTypes = func(class *awsv1.EC2NodeClass) ([]*catalog.InstanceType, error) {
		return nodeclass.FromFacts(class, region, nodeclass.DefaultOptions())
	}
	return source, nil
}

// resolve gives the cluster the instance types of each class.
func (s *catalogSource) resolve(cluster *model.Cluster, classes []*awsv1.EC2NodeClass) error {
	cluster.InstanceTypes = make(map[string][]*catalog.InstanceType, len(classes))
	for _, class := range classes {
		types, err := s.instanceTypes(class)
		if err != nil {
			return fmt.Errorf("EC2NodeClass %q: %w", class.Name, err)
		}
		cluster.InstanceTypes[class.Name] = types
	}
	return nil
}
