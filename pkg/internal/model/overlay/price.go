package overlay

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	karpv1alpha1 "github.com/stowage-sh/stowage/apis/karpenter/v1alpha1"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

const (
	// leastPart of its list price is what a free offering costs. To the planners a price
	// of 0 is an unknown one, and among free nodes the smallest should still win. It is
	// more than a reservation's part, so those are still used first.
	leastPart = 1e-6
	// precision hides the noise of floating-point arithmetic.
	precision = 1e12
)

var (
	priceSyntax      = regexp.MustCompile(`^[0-9]+([.][0-9]+)?$`)
	adjustmentSyntax = regexp.MustCompile(`^[+-][0-9]*[.]?[0-9]+%?$`)
)

// repricing turns a list price p into factor*p + amount.
type repricing struct{ factor, amount float64 }

// parseRepricing returns nil for a spec that leaves prices alone.
func parseRepricing(spec *karpv1alpha1.NodeOverlaySpec) (*repricing, error) {
	switch {
	case spec.Price != nil && spec.PriceAdjustment != nil:
		return nil, errors.New("spec.price: it excludes spec.priceAdjustment; remove one of them")
	case spec.Price != nil:
		price, ok := number(*spec.Price)
		if !ok || !priceSyntax.MatchString(*spec.Price) {
			return nil, fmt.Errorf(`spec.price: %.40q is not a price; write one from 0 to %.0f, such as "0.25"`, *spec.Price, catalog.MaxPrice)
		}
		return &repricing{amount: price}, nil
	case spec.PriceAdjustment != nil:
		return parseAdjustment(*spec.PriceAdjustment)
	}
	return nil, nil
}

func parseAdjustment(text string) (*repricing, error) {
	digits, relative := strings.CutSuffix(text, "%")
	change, ok := number(digits)
	switch {
	case !ok || !adjustmentSyntax.MatchString(text) || relative && change < -100:
		return nil, fmt.Errorf(`spec.priceAdjustment: %.40q is not an adjustment; write a signed amount such as "+0.05", `+
			`or a signed percentage from "-100%%" up, and no number above %.0f`, text, catalog.MaxPrice)
	case relative:
		return &repricing{factor: 1 + change/100}, nil
	}
	return &repricing{factor: 1, amount: change}, nil
}

func number(text string) (float64, bool) {
	value, err := strconv.ParseFloat(text, 64)
	return value, err == nil && math.Abs(value) <= catalog.MaxPrice
}

// of returns a price above 0, or false for a change to a list price that is not known.
func (r *repricing) of(list float64) (float64, bool) {
	if list == 0 && (r.factor != 0 || r.amount == 0) {
		return 0, false
	}
	price := math.Round((r.factor*list+r.amount)*precision) / precision
	return min(max(price, leastPart*cmp.Or(list, 1)), catalog.MaxPrice), true
}
