// Package instancetypes keeps the region's instance types and offerings, and what
// each class makes of them.
package instancetypes

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/prices"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

// Market is the live catalog of one region. It is safe for concurrent use.
type Market struct {
	client *ec2.Client
	source *prices.Source
	name   string

	region   atomic.Pointer[nodeclass.Region]
	unpriced atomic.Pointer[map[sale]bool]
	stale    atomic.Bool

	// refreshing is held during a refresh, and guards the fields below.
	refreshing sync.Mutex
	types      []described
	prices     prices.Table
}

// sale names an offering.
type sale struct{ instanceType, zone, capacityType string }

// NewMarket returns a Market that has read nothing yet.
func NewMarket(client *ec2.Client, source *prices.Source, region string) *Market {
	return &Market{client: client, source: source, name: region}
}

// Region returns the catalog, and reads it first if that has never succeeded.
func (m *Market) Region(ctx context.Context) (*nodeclass.Region, error) {
	if region := m.region.Load(); region != nil {
		return region, nil
	}
	m.refreshing.Lock()
	defer m.refreshing.Unlock()
	if region := m.region.Load(); region != nil {
		return region, nil
	}
	err := m.refresh(ctx)
	region := m.region.Load()
	if region == nil {
		return nil, err
	}
	if err != nil {
		log.FromContext(ctx).Error(err, "Using built-in prices in place of those that could not be read")
	}
	return region, nil
}

// Refresh reads the catalog again. What it cannot read in full stays as it was.
func (m *Market) Refresh(ctx context.Context) error {
	m.refreshing.Lock()
	defer m.refreshing.Unlock()
	return m.refresh(ctx)
}

// Complete reports whether the latest refresh read everything.
func (m *Market) Complete() bool { return m.region.Load() != nil && !m.stale.Load() }

// Unpriced reports whether Region leaves out an offering that is on sale, because
// its price is not known.
func (m *Market) Unpriced(instanceType, zone, capacityType string) bool {
	unpriced := m.unpriced.Load()
	return unpriced != nil && (*unpriced)[sale{instanceType, zone, capacityType}]
}

func (m *Market) refresh(ctx context.Context) error {
	types, typesErr := describe(ctx, m.client)
	if typesErr == nil {
		m.types = types
	} else if m.types == nil {
		return typesErr
	}
	var pricesErr error
	m.prices, pricesErr = m.source.Refresh(ctx, m.prices)
	if err := ctx.Err(); err != nil {
		return err
	}
	m.stale.Store(typesErr != nil || pricesErr != nil)
	region, unpriced := m.build()
	m.unpriced.Store(&unpriced)
	m.region.Store(region)
	return errors.Join(typesErr, pricesErr)
}

// build leaves out offerings without a price, which no plan could weigh.
func (m *Market) build() (region *nodeclass.Region, unpriced map[sale]bool) {
	unpriced = map[sale]bool{}
	region = &nodeclass.Region{Name: m.name, PricesDate: m.prices.Date(), SpotEstimated: m.prices.SpotEstimated()}
	for _, t := range m.types {
		machine := nodeclass.Machine{Type: t.facts}
		offer := func(zone, capacityType string, price float64) {
			if price > 0 {
				machine.Offerings = append(machine.Offerings, catalog.Offering{Zone: zone, CapacityType: capacityType, Price: price})
			} else {
				unpriced[sale{machine.Name, zone, capacityType}] = true
			}
		}
		for _, zone := range t.zones {
			if t.onDemand {
				offer(zone, catalog.OnDemand, m.prices.OnDemand(machine.Name))
			}
			if t.spot {
				offer(zone, catalog.Spot, m.prices.Spot(machine.Name, zone))
			}
		}
		if len(machine.Offerings) > 0 {
			region.Machines = append(region.Machines, machine)
		}
	}
	return region, unpriced
}
