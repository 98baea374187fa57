package source

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/cluster/manifests"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

// Provider is what the commands need of a cloud. It uses no network.
type Provider interface {
	manifests.Provider

	// RegionOf returns the region that a label places a node in, or "".
	RegionOf(key, value string) string
	// BuiltIn returns the compiled-in catalog of a region, or for "" of a default one.
	BuiltIn(region string) (Catalog, *Prices, error)
	// FromFile returns the catalog that a file's instance types make.
	FromFile([]*catalog.InstanceType) Catalog
}

// Catalog returns what a class can launch. Its error names the class.
type Catalog func(model.NodeClass) ([]*catalog.InstanceType, error)

// Prices describes the built-in prices, which are for Linux and in US dollars.
type Prices struct {
	Region string `json:"region"`
	// Date is YYYY-MM-DD.
	Date string `json:"date"`
	// SpotEstimated is set when spot prices are not those of each zone.
	SpotEstimated bool `json:"spotEstimated"`
}

// openCatalog also notes the prices, and warns of a region that the input contradicts.
func (in *Input) openCatalog(options Options) (Catalog, error) {
	if options.CatalogFile != "" && options.Region != "" {
		return nil, errors.New("a catalog file has its own zones and prices; give either the file or a region")
	}
	if options.CatalogFile != "" {
		types, err := catalog.ReadFile(options.CatalogFile)
		return in.provider.FromFile(types), err
	}
	named := in.regionsNamed()
	typesOf, prices, err := in.provider.BuiltIn(cmp.Or(options.Region, lo.FirstOrEmpty(named)))
	if err != nil {
		return nil, err
	}
	if len(named) > 0 && !slices.Contains(named, prices.Region) || len(named) > 1 && options.Region == "" {
		in.Warnings = append(in.Warnings, fmt.Sprintf("the manifests name zones in %s, and this plan is for %s; set the region to plan for another",
			strings.Join(named, " and "), prices.Region))
	}
	in.Prices = prices
	return typesOf, nil
}
