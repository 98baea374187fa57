package catalog

import (
	"fmt"
	"regexp"

	"k8s.io/apimachinery/pkg/api/resource"
)

// plainQuantity bounds the digits and the exponent, because the time to parse a
// quantity grows with its exponent.
var plainQuantity = regexp.MustCompile(`^\+?[0-9.]{1,30}([eE][+-]?[0-9]{1,2}|[a-zA-Z]{0,2})$`)

// maxQuantity is 8Pi, whose thousandths still fit in an int64.
const maxQuantity = 8 << 50

// ParseQuantity parses an amount of a node's resource.
func ParseQuantity(text string) (resource.Quantity, error) {
	if plainQuantity.MatchString(text) {
		if quantity, err := resource.ParseQuantity(text); err == nil && quantity.AsApproximateFloat64() <= maxQuantity {
			return quantity, nil
		}
	}
	return resource.Quantity{}, fmt.Errorf(`%.40q is not a quantity from 0 to 8Pi; write one such as "2", "500m" or "8Gi"`, text)
}
