package placement

import (
	"cmp"
	"slices"

	"github.com/stowage-sh/stowage/pkg/internal/kube/requirements"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling/supply"
)

// typeDomains is the number of instance types, families or sizes that a spread
// over them is given, unless minDomains asks for more.
const typeDomains = 3

// narrowTypeSpreads keeps spreads and preferences on a label of instance types to
// the cheapest few values, and to those that have a node. kube-scheduler counts no
// others, and opening every one would buy the dearest machines in the catalog.
func (r *round) narrowTypeSpreads() {
	chosen := map[*model.Counter][]model.Domain{}
	for _, it := range r.items {
		for _, rule := range it.rules {
			levels := rule.Kind == model.Spread || rule.Kind == model.Repel && rule.Soft && !rule.Mirror
			if !levels || !rule.Self || !r.isTypeKey(rule.Key()) {
				continue
			}
			within := func(t *target) bool {
				return t.template == nil || slices.Contains(chosen[rule.Counter], t.domain(rule.Key()))
			}
			if chosen[rule.Counter] == nil || r.topWeight(r.filter(it.reach, within)) < 0 {
				chosen[rule.Counter] = append(chosen[rule.Counter], r.cheapestDomains(it, rule)...)
			}
			it.reach = r.filter(it.reach, within)
		}
	}
}

func (r *round) isTypeKey(key *model.Key) bool {
	if key.PerNode || key.ID <= model.ZoneKey {
		return false
	}
	label := requirements.Normalize(key.Label)
	return slices.ContainsFunc(r.offers, func(offer *supply.Offer) bool {
		// The values of a choice, such as a partition, all cost the same.
		_, has := offer.Type.Labels[label]
		return has && offer.Type.Choices[label] == nil
	})
}

func (r *round) cheapestDomains(it *item, rule *model.Rule) []model.Domain {
	var cheapest []model.Domain
	var first *supply.Offer
	for _, offer := range r.offers {
		t := r.targetOf[offer.Template.ID]
		if !it.reach.Has(t) || !it.need.Fits(offer.Room) || slices.Contains(cheapest, r.targets[t].domain(rule.Key())) {
			continue
		}
		first = cmp.Or(first, offer)
		needed := len(cheapest) < int(rule.MinDomains)
		if needed || len(cheapest) < typeDomains && (first.Specialized || !offer.Specialized) {
			cheapest = append(cheapest, r.targets[t].domain(rule.Key()))
		}
	}
	if rule.Kind == model.Spread && !rule.Soft {
		return append(rule.Counter.Domains(), cheapest...)
	}
	return cheapest
}
