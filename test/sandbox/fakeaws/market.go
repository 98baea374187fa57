package fakeaws

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"github.com/stowage-sh/stowage/pkg/ec2data"
)

// market is what the region sells, from the same data as the built-in catalog.
// It never changes.
type market struct {
	types         []*ec2data.Type
	offers        map[string]ec2data.Offer
	prices        map[Pool]float64
	architectures map[string]string
}

func loadMarket() (*market, error) {
	region, known := ec2data.LookupRegion(Region)
	if !known {
		return nil, fmt.Errorf("the EC2 data lacks the region %s", Region)
	}
	m := &market{offers: region.Offers, prices: map[Pool]float64{}, architectures: map[string]string{}}
	for _, t := range ec2data.Types() {
		offer := region.Offers[t.Name]
		if len(offer.Zones) == 0 {
			continue
		}
		m.types = append(m.types, t)
		m.architectures[t.Name] = t.Architecture
		for _, zone := range offer.Zones {
			m.prices[Pool{t.Name, zone.Name, OnDemand}] = offer.OnDemand
			if offer.Spot > 0 {
				m.prices[Pool{t.Name, zone.Name, Spot}] = offer.Spot
			}
		}
	}
	return m, nil
}

// zoneID is empty for a zone that the region does not have.
func zoneID(name string) string {
	if region, known := ec2data.LookupRegion(Region); known {
		for _, zone := range region.Zones {
			if zone.Name == name {
				return zone.ID
			}
		}
	}
	return ""
}

func (m *market) pools(capacityType string) []Pool {
	var pools []Pool
	for pool := range m.prices {
		if pool.CapacityType == capacityType {
			pools = append(pools, pool)
		}
	}
	return pools
}

func poolKey(p Pool) string { return p.InstanceType + "/" + p.Zone }

func (c *Cloud) describeInstanceTypeOfferings(req request) (any, error) {
	locationType := req.query.get("LocationType")
	location := func(p Pool) string { return p.Zone }
	switch locationType {
	case "availability-zone":
	case "availability-zone-id":
		location = func(p Pool) string { return zoneID(p.Zone) }
	default:
		return nil, errorf("InvalidParameterValue", "Only the location types availability-zone and availability-zone-id are simulated.")
	}
	filters := filterSet[Pool]{fields: map[string]func(Pool) []string{
		"instance-type": func(p Pool) []string { return one(p.InstanceType) },
		"location":      func(p Pool) []string { return one(location(p)) },
	}}
	type item struct {
		InstanceType string `xml:"instanceType"`
		Location     string `xml:"location"`
		LocationType string `xml:"locationType"`
	}
	pools, next, err := describe(c, req.query, c.market.pools(OnDemand), filters, poolKey, pageSizes{5, 1000})
	result := struct {
		Items []item `xml:"instanceTypeOfferingSet>item"`
		Next  string `xml:"nextToken,omitempty"`
	}{Next: next}
	for _, pool := range pools {
		result.Items = append(result.Items, item{pool.InstanceType, location(pool), locationType})
	}
	return result, err
}

const spotProduct = "Linux/UNIX"

var spotFilters = filterSet[Pool]{fields: map[string]func(Pool) []string{
	"instance-type":       func(p Pool) []string { return one(p.InstanceType) },
	"availability-zone":   func(p Pool) []string { return one(p.Zone) },
	"product-description": func(Pool) []string { return one(spotProduct) },
}}

// describeSpotPriceHistory gives one row a pool, as prices here never move.
func (c *Cloud) describeSpotPriceHistory(req request) (any, error) {
	types, products := req.query.list("InstanceType"), req.query.list("ProductDescription")
	pools := slices.DeleteFunc(c.market.pools(Spot), func(p Pool) bool {
		return !matches(req.query.get("AvailabilityZone"), p.Zone) ||
			(len(types) > 0 && !slices.Contains(types, p.InstanceType)) ||
			(len(products) > 0 && !slices.Contains(products, spotProduct) && !slices.Contains(products, spotProduct+" (Amazon VPC)"))
	})
	type item struct {
		InstanceType string `xml:"instanceType"`
		Zone         string `xml:"availabilityZone"`
		ZoneID       string `xml:"availabilityZoneId"`
		Product      string `xml:"productDescription"`
		Price        string `xml:"spotPrice"`
		Time         string `xml:"timestamp"`
	}
	pools, next, err := describe(c, req.query, pools, spotFilters, poolKey, pageSizes{1, 10000})
	result := struct {
		Items []item `xml:"spotPriceHistorySet>item"`
		Next  string `xml:"nextToken,omitempty"`
	}{Next: next}
	for _, p := range pools {
		result.Items = append(result.Items, item{
			p.InstanceType, p.Zone, zoneID(p.Zone), spotProduct, dollars(c.market.prices[p]), ec2data.PricesDate() + "T00:00:00.000Z",
		})
	}
	return result, err
}

func dollars(price float64) string { return strconv.FormatFloat(price, 'f', 10, 64) }

// productAttributes are those of a type's one product in the price list.
func productAttributes(t *ec2data.Type) map[string]string {
	tenancy, family := "Shared", "Compute Instance"
	if t.BareMetal() {
		tenancy, family = "Dedicated", "Compute Instance (bare metal)"
	}
	return map[string]string{
		"instanceType": t.Name, "regionCode": Region, "servicecode": "AmazonEC2", "productFamily": family, "tenancy": tenancy,
		"operatingSystem": "Linux", "preInstalledSw": "NA", "capacitystatus": "Used", "marketoption": "OnDemand",
	}
}

func (c *Cloud) getProducts(req request) (any, error) {
	type filter struct{ Type, Field, Value string }
	var input struct {
		ServiceCode string
		Filters     []filter
		MaxResults  json.Number
		NextToken   string
	}
	if err := json.Unmarshal(req.body, &input); err != nil {
		return nil, errorf("SerializationException", "%v", err)
	}
	if input.ServiceCode != "AmazonEC2" || slices.ContainsFunc(input.Filters, func(f filter) bool { return f.Type != "TERM_MATCH" }) {
		return nil, errorf("InvalidParameterException", "Only the service AmazonEC2 and TERM_MATCH filters are simulated.")
	}
	types := slices.DeleteFunc(slices.Clone(c.market.types), func(t *ec2data.Type) bool {
		attributes := productAttributes(t)
		return slices.ContainsFunc(input.Filters, func(f filter) bool { return attributes[f.Field] != f.Value })
	})
	types, next, err := paginate(c, types, typeName, input.MaxResults.String(), input.NextToken, pageSizes{1, 100})
	if err != nil {
		return nil, errorf("InvalidParameterException", "MaxResults or NextToken is not valid.")
	}

	result := struct {
		FormatVersion string
		PriceList     []string
		NextToken     string `json:",omitempty"`
	}{FormatVersion: "aws_v1", PriceList: []string{}, NextToken: next}
	for _, t := range types {
		type object = map[string]any
		attributes := productAttributes(t)
		dimension := object{"unit": "Hrs", "pricePerUnit": object{"USD": dollars(c.market.offers[t.Name].OnDemand)}}
		product, err := json.Marshal(object{
			"serviceCode": input.ServiceCode,
			"product":     object{"sku": t.Name, "productFamily": attributes["productFamily"], "attributes": attributes},
			"terms":       object{"OnDemand": object{t.Name + ".TERM": object{"priceDimensions": object{t.Name + ".TERM.RATE": dimension}}}},
		})
		if err != nil {
			return nil, err
		}
		result.PriceList = append(result.PriceList, string(product))
	}
	return result, nil
}
