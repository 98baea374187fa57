// Package instancetypes keeps the region's instance types and offerings, and what
// each class makes of them.
package instancetypes

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/samber/lo"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/awsapi"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
)

// Catalog is what one region sells now. It is safe for concurrent use.
type Catalog struct {
	*awsapi.Account

	latest atomic.Pointer[listing]
	// refreshing is held during a refresh, and guards the fields below.
	refreshing sync.Mutex
	types      []nodeclass.Machine
	prices     prices
}

// listing is the result of a refresh. It never changes.
type listing struct {
	region   *nodeclass.Region
	unpriced map[offeringKey]bool
	complete bool
}

type offeringKey struct{ instanceType, zone, capacityType string }

// Region returns the catalog, and reads it first if that has never succeeded.
func (c *Catalog) Region(ctx context.Context) (*nodeclass.Region, error) {
	if latest := c.latest.Load(); latest != nil {
		return latest.region, nil
	}
	c.refreshing.Lock()
	defer c.refreshing.Unlock()
	if c.latest.Load() == nil {
		if err := c.refresh(ctx); c.latest.Load() == nil {
			return nil, err
		} else if err != nil {
			log.FromContext(ctx).Error(err, "Using built-in prices in place of those that could not be read")
		}
	}
	return c.latest.Load().region, nil
}

// Refresh reads the catalog again. What it cannot read in full stays as it was.
func (c *Catalog) Refresh(ctx context.Context) error {
	c.refreshing.Lock()
	defer c.refreshing.Unlock()
	return c.refresh(ctx)
}

// Complete reports whether the latest refresh read everything.
func (c *Catalog) Complete() bool { return lo.FromPtr(c.latest.Load()).complete }

// Unpriced reports whether Region leaves out an offering that is on sale, because
// its price is not known.
func (c *Catalog) Unpriced(instanceType, zone, capacityType string) bool {
	return lo.FromPtr(c.latest.Load()).unpriced[offeringKey{instanceType, zone, capacityType}]
}

func (c *Catalog) refresh(ctx context.Context) error {
	types, err := describe(ctx, c.EC2)
	if err == nil {
		c.types = types
	} else if c.types == nil {
		return err
	}
	if err = errors.Join(err, c.prices.refresh(ctx, c.Account)); ctx.Err() != nil {
		return ctx.Err()
	}
	c.latest.Store(c.build(err == nil))
	return err
}

// build leaves out offerings without a price, which no plan could weigh.
func (c *Catalog) build(complete bool) *listing {
	region := &nodeclass.Region{Name: c.Config.Region, PricesDate: c.prices.date(), SpotEstimated: c.prices.spotEstimated()}
	unpriced := map[offeringKey]bool{}
	for _, t := range c.types {
		machine := nodeclass.Machine{Type: t.Type}
		for _, offering := range t.Offerings {
			key := offeringKey{t.Name, offering.Zone, offering.CapacityType}
			if offering.Price = c.prices.of(key); offering.Price > 0 {
				machine.Offerings = append(machine.Offerings, offering)
			} else {
				unpriced[key] = true
			}
		}
		if len(machine.Offerings) > 0 {
			region.Machines = append(region.Machines, machine)
		}
	}
	return &listing{region, unpriced, complete}
}
