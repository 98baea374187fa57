// Package prices reads the hourly Linux prices of instance types, and falls back
// on the built-in table.
package prices

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/pricing"
	"github.com/aws/aws-sdk-go-v2/service/pricing/types"
	"k8s.io/utils/clock"

	"github.com/stowage-sh/stowage/pkg/ec2data"
)

// fallbackRegion stands in for a region that the built-in table lacks. Its prices
// are not that region's, but they rank types in much the same order.
const fallbackRegion = "us-east-1"

// timeout keeps an unreachable Pricing API from holding up the first plan.
const timeout = 30 * time.Second

// Table holds the prices of one region. It is never changed once built.
type Table struct {
	region string
	// onDemand and spot are nil until they have been read once.
	onDemand map[string]float64
	spot     map[pool]float64
}

type pool struct{ instanceType, zone string }

// OnDemand returns a type's price, or 0 if it has none.
func (t Table) OnDemand(instanceType string) float64 {
	if price, ok := t.onDemand[instanceType]; ok {
		return price
	}
	return t.builtIn(instanceType).OnDemand
}

// Spot returns a type's price in a zone, or 0 if it is not sold there as spot.
func (t Table) Spot(instanceType, zone string) float64 {
	if t.spot != nil {
		return t.spot[pool{instanceType, zone}]
	}
	return t.builtIn(instanceType).Spot
}

// SpotEstimated reports whether spot prices are those of the built-in table.
func (t Table) SpotEstimated() bool { return t.spot == nil }

// Date returns the day of the on-demand prices, or "" if they are live.
func (t Table) Date() string {
	if t.onDemand != nil {
		return ""
	}
	return ec2data.PricesDate()
}

func (t Table) builtIn(instanceType string) ec2data.Offer {
	region, ok := ec2data.LookupRegion(t.region)
	if !ok && t.onDemand == nil { // Beside live prices, another region's could be in another currency.
		region, ok = ec2data.LookupRegion(fallbackRegion)
	}
	if !ok {
		return ec2data.Offer{}
	}
	return region.Offers[instanceType]
}

// Source reads live prices.
type Source struct {
	ec2 *ec2.Client
	// pricing is nil where the Pricing API cannot be reached.
	pricing *pricing.Client
	region  string
	clock   clock.PassiveClock
}

// NewSource returns the Source for the configuration's region.
func NewSource(config aws.Config, client *ec2.Client, clock clock.PassiveClock, isolatedVPC bool) *Source {
	s := &Source{ec2: client, region: config.Region, clock: clock}
	if !isolatedVPC && !strings.Contains(s.region, "-gov-") && !strings.Contains(s.region, "-iso") {
		s.pricing = pricing.NewFromConfig(config, func(o *pricing.Options) { o.Region = pricingRegion(s.region) })
	}
	return s
}

func pricingRegion(region string) string {
	switch area, _, _ := strings.Cut(region, "-"); area {
	case "ap":
		return "ap-south-1"
	case "eu":
		return "eu-central-1"
	case "cn":
		return "cn-northwest-1"
	default:
		return "us-east-1"
	}
}

// Refresh always returns a usable table: what it cannot read in full stays as it
// is in previous, which may be the zero Table.
func (s *Source) Refresh(ctx context.Context, previous Table) (Table, error) {
	table := previous
	table.region = s.region
	var onDemandErr error
	if s.pricing != nil {
		var onDemand map[string]float64
		if onDemand, onDemandErr = s.readOnDemand(ctx); onDemandErr == nil {
			table.onDemand = onDemand
		}
	}
	spot, spotErr := s.readSpot(ctx)
	if spotErr == nil {
		table.spot = spot
	}
	return table, errors.Join(onDemandErr, spotErr)
}

func (s *Source) readOnDemand(ctx context.Context) (map[string]float64, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	currency := "USD"
	if strings.HasPrefix(s.region, "cn-") {
		currency = "CNY"
	}
	prices := map[string]float64{}
	for _, kind := range []struct{ tenancy, family string }{{"Shared", "Compute Instance"}, {"Dedicated", "Compute Instance (bare metal)"}} {
		input := &pricing.GetProductsInput{ServiceCode: new("AmazonEC2"), MaxResults: new(int32(100))}
		for _, term := range [][2]string{
			{"regionCode", s.region}, {"operatingSystem", "Linux"}, {"preInstalledSw", "NA"}, {"capacitystatus", "Used"},
			{"marketoption", "OnDemand"}, {"tenancy", kind.tenancy}, {"productFamily", kind.family},
		} {
			input.Filters = append(input.Filters, types.Filter{Type: types.FilterTypeTermMatch, Field: &term[0], Value: &term[1]})
		}
		for pages := pricing.NewGetProductsPaginator(s.pricing, input); pages.HasMorePages(); {
			page, err := pages.NextPage(ctx)
			if err != nil {
				return nil, fmt.Errorf("listing on-demand prices: %w", err)
			}
			for _, item := range page.PriceList {
				if err := addProduct(prices, item, currency); err != nil {
					return nil, fmt.Errorf("reading an on-demand price: %w", err)
				}
			}
		}
	}
	if len(prices) == 0 {
		return nil, fmt.Errorf("the Pricing API has no prices for %s", s.region)
	}
	return prices, nil
}

func addProduct(prices map[string]float64, item, currency string) error {
	var entry struct {
		Product struct{ Attributes struct{ InstanceType string } }
		Terms   struct {
			OnDemand map[string]struct {
				PriceDimensions map[string]struct{ PricePerUnit map[string]string }
			}
		}
	}
	if err := json.Unmarshal([]byte(item), &entry); err != nil {
		return err
	}
	name := entry.Product.Attributes.InstanceType
	for _, term := range entry.Terms.OnDemand {
		for _, dimension := range term.PriceDimensions {
			if price, err := strconv.ParseFloat(dimension.PricePerUnit[currency], 64); err == nil && price > prices[name] {
				prices[name] = price
			}
		}
	}
	return nil
}

func (s *Source) readSpot(ctx context.Context) (map[pool]float64, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	pages := ec2.NewDescribeSpotPriceHistoryPaginator(s.ec2, &ec2.DescribeSpotPriceHistoryInput{
		ProductDescriptions: []string{"Linux/UNIX", "Linux/UNIX (Amazon VPC)"},
		StartTime:           new(s.clock.Now()),
		MaxResults:          new(int32(1000)),
	})
	prices, since := map[pool]float64{}, map[pool]time.Time{}
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, fmt.Errorf("listing spot prices: %w", err)
		}
		for _, row := range page.SpotPriceHistory {
			key, at := pool{string(row.InstanceType), aws.ToString(row.AvailabilityZone)}, aws.ToTime(row.Timestamp)
			if price, err := strconv.ParseFloat(aws.ToString(row.SpotPrice), 64); err == nil && price > 0 && !at.Before(since[key]) {
				prices[key], since[key] = price, at
			}
		}
	}
	if len(prices) == 0 {
		return nil, fmt.Errorf("EC2 has no spot prices for %s", s.region)
	}
	return prices, nil
}
