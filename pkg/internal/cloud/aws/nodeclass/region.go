package nodeclass

import "github.com/stowage-sh/stowage/pkg/internal/model/catalog"

// Machine is an instance type as EC2 sells it.
type Machine = catalog.Machine

// Region is what one region sells.
type Region = catalog.Region

// BuiltIn returns the catalog that is compiled in.
func BuiltIn(region string) (*Region, error) { return catalog.BuiltIn(region) }
