package explain

import (
	"fmt"
	"slices"

	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/scheduling/supply"
)

// NoStaticNode says why a static pool can launch no further node.
func NoStaticNode(source *supply.NodePool) string {
	if source.Problem != "" {
		return Idle(source)
	}
	onSale := lo.Filter(source.Offers, func(offer *supply.Offer, _ int) bool { return offer.Shortage() == "" })
	allowed := lo.Filter(onSale, func(offer *supply.Offer, _ int) bool { return offer.Exceeded() == nil })
	var why string
	switch {
	case len(onSale) == 0:
		why = fmt.Sprintf("nothing that it allows is on sale (%s); allow more instance types or zones", source.Offers[0].Shortage())
	case len(allowed) == 0 && onSale[0].Exceeded().Sentence != "":
		return Shorten(onSale[0].Exceeded().Sentence)
	case len(allowed) == 0:
		why = fmt.Sprintf("it is at its limit of %d %s; raise spec.limits or lower spec.replicas", onSale[0].Exceeded().Max, onSale[0].Exceeded().Resource)
	case !slices.ContainsFunc(allowed, func(offer *supply.Offer) bool { return offer.HasAddresses(0) }):
		why = "its subnets have too few free addresses; add a subnet to its EC2NodeClass"
	default:
		why = "no zone has enough instance types for its minValues; allow more types or lower minValues"
	}
	return Shorten(fmt.Sprintf("NodePool %q can launch no further node, as %s", source.Name, why))
}
