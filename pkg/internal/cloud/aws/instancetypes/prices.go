package instancetypes

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/pricing"
	pricingtypes "github.com/aws/aws-sdk-go-v2/service/pricing/types"
	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/ec2data"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/awsapi"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

// fallbackRegion stands in for a region that the built-in table lacks. Its prices
// are not that region's, but they rank types in much the same order.
const fallbackRegion = "us-east-1"

// priceTimeout keeps an unreachable Pricing API from holding up the first plan.
const priceTimeout = 30 * time.Second

// prices holds the hourly Linux prices of one region, and falls back on the built-in ones.
type prices struct {
	region string
	// onDemand, by type, and spot are nil until they have been read once.
	onDemand map[string]float64
	spot     map[offeringKey]float64
}

// of returns 0 for an offering that has no price.
func (p prices) of(o offeringKey) float64 {
	if o.capacityType == catalog.Spot && p.spot != nil {
		return p.spot[o]
	}
	if price, ok := p.onDemand[o.instanceType]; ok && o.capacityType == catalog.OnDemand {
		return price
	}
	region, ok := ec2data.LookupRegion(p.region)
	if !ok && p.onDemand == nil { // Beside live prices, another region's could be in another currency.
		region, ok = ec2data.LookupRegion(fallbackRegion)
	}
	if !ok {
		return 0
	}
	builtIn := region.Offers[o.instanceType]
	return lo.Ternary(o.capacityType == catalog.Spot, builtIn.Spot, builtIn.OnDemand)
}

// date returns the day of the on-demand prices, or "" if they are live.
func (p prices) date() string { return lo.Ternary(p.onDemand == nil, ec2data.PricesDate(), "") }

func (p prices) spotEstimated() bool { return p.spot == nil }

// pricingRegions serve the Pricing API, by the first part of a region's name.
var pricingRegions = map[string]string{"ap": "ap-south-1", "eu": "eu-central-1", "cn": "cn-northwest-1"}

// refresh leaves as it is what it cannot read in full.
func (p *prices) refresh(ctx context.Context, account *awsapi.Account) error {
	p.region = account.Config.Region
	return errors.Join(p.readOnDemand(ctx, account), p.readSpot(ctx, account))
}

func (p *prices) readOnDemand(ctx context.Context, account *awsapi.Account) error {
	if account.IsolatedVPC || strings.Contains(p.region, "-gov-") || strings.Contains(p.region, "-iso") {
		return nil // The Pricing API cannot be reached.
	}
	ctx, cancel := context.WithTimeout(ctx, priceTimeout)
	defer cancel()
	area, _, _ := strings.Cut(p.region, "-")
	client := pricing.NewFromConfig(account.Config, func(o *pricing.Options) { o.Region = cmp.Or(pricingRegions[area], "us-east-1") })
	read := map[string]float64{}
	for _, kind := range []struct{ tenancy, family string }{{"Shared", "Compute Instance"}, {"Dedicated", "Compute Instance (bare metal)"}} {
		input := &pricing.GetProductsInput{ServiceCode: new("AmazonEC2"), MaxResults: new(int32(100))}
		for _, term := range [][2]string{
			{"regionCode", p.region}, {"operatingSystem", "Linux"}, {"preInstalledSw", "NA"}, {"capacitystatus", "Used"},
			{"marketoption", "OnDemand"}, {"tenancy", kind.tenancy}, {"productFamily", kind.family},
		} {
			input.Filters = append(input.Filters, pricingtypes.Filter{Type: pricingtypes.FilterTypeTermMatch, Field: &term[0], Value: &term[1]})
		}
		products, err := awsapi.List(ctx, "on-demand prices", pricing.NewGetProductsPaginator(client, input), func(page *pricing.GetProductsOutput) []string { return page.PriceList })
		if err != nil {
			return err
		}
		for _, product := range products {
			if err := addProduct(read, product, lo.Ternary(area == "cn", "CNY", "USD")); err != nil {
				return fmt.Errorf("reading an on-demand price: %w", err)
			}
		}
	}
	if len(read) == 0 {
		return fmt.Errorf("the Pricing API has no prices for %s", p.region)
	}
	p.onDemand = read
	return nil
}

func addProduct(read map[string]float64, item, currency string) error {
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
			if price, err := strconv.ParseFloat(dimension.PricePerUnit[currency], 64); err == nil && price > read[name] {
				read[name] = price
			}
		}
	}
	return nil
}

func (p *prices) readSpot(ctx context.Context, account *awsapi.Account) error {
	ctx, cancel := context.WithTimeout(ctx, priceTimeout)
	defer cancel()
	pages := ec2.NewDescribeSpotPriceHistoryPaginator(account.EC2, &ec2.DescribeSpotPriceHistoryInput{
		ProductDescriptions: []string{"Linux/UNIX", "Linux/UNIX (Amazon VPC)"},
		StartTime:           new(account.Clock.Now()),
		MaxResults:          new(int32(1000)),
	})
	rows, err := awsapi.List(ctx, "spot prices", pages, func(page *ec2.DescribeSpotPriceHistoryOutput) []types.SpotPrice { return page.SpotPriceHistory })
	if err != nil {
		return err
	}
	read, since := map[offeringKey]float64{}, map[offeringKey]time.Time{}
	for _, row := range rows {
		key, at := offeringKey{string(row.InstanceType), aws.ToString(row.AvailabilityZone), catalog.Spot}, aws.ToTime(row.Timestamp)
		if price, err := strconv.ParseFloat(aws.ToString(row.SpotPrice), 64); err == nil && price > 0 && !at.Before(since[key]) {
			read[key], since[key] = price, at
		}
	}
	if len(read) == 0 {
		return fmt.Errorf("EC2 has no spot prices for %s", p.region)
	}
	p.spot = read
	return nil
}
