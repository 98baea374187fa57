package supply

import (
	"maps"
	"slices"

	"github.com/samber/lo"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/kube/requirements"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

// Count is the size of a set of offerings. An offering counts once for its type,
// zone and capacity type, however many ways there are to label its node.
type Count struct{ Types, Offerings int }

// Tally counts offerings. The zero value is empty.
type Tally struct {
	types     map[string]bool
	offerings map[*catalog.Offering]bool
}

// Add counts an offering of the named type.
func (t *Tally) Add(name string, offering *catalog.Offering) {
	if t.types == nil {
		t.types, t.offerings = map[string]bool{}, map[*catalog.Offering]bool{}
	}
	t.types[name], t.offerings[offering] = true, true
}

// Count returns what has been added.
func (t *Tally) Count() Count { return Count{len(t.types), len(t.offerings)} }

// Cut is what one requirement of a pool leaves of what those before it left.
type Cut struct {
	// OfOffering is set if the label is one of an offering, such as its zone.
	OfOffering  bool
	Requirement karpv1.Requirement
	Left        Count
	// Known holds, sorted, the values of the key among all that the class offers.
	Known []string
}

// Narrowing returns what a pool's class offers, and the cut of each requirement on
// a label that the provider decides. The last cut leaves what the pool could launch if there
// were no DaemonSets.
func Narrowing(pool *model.Pool) (all Count, cuts []Cut) {
	r := rulesOf(pool)
	// Each value of a choice is listed, as if a pod cared, so that each is known.
	required := lo.KeyBy(r.ofType, func(own karpv1.Requirement) string { return own.Key })
	variants := lo.FlatMap(pool.Types, func(kind *catalog.InstanceType, _ int) []catalog.Variant {
		return kind.Variants(func(key string) bool { return lo.HasKey(required, key) })
	})
	types := rank(pool.Cloud, variants)
	every := salesOf(pool.Cloud, types, nil)
	count := func(sales []sale) Count {
		var tally Tally
		for _, sale := range sales {
			tally.Add(types[sale.kind].Name, sale.Offering)
		}
		return tally.Count()
	}

	left := slices.Clone(every)
	for _, requirement := range slices.Concat(r.ofType, r.ofOffering) {
		known := map[string]bool{}
		for _, sale := range every {
			if value, has := label(pool.Cloud, types[sale.kind].InstanceType, sale.Offering, requirement.Key); has {
				known[value] = true
			}
		}
		left = slices.DeleteFunc(left, func(sale sale) bool {
			value, has := label(pool.Cloud, types[sale.kind].InstanceType, sale.Offering, requirement.Key)
			return !requirements.Allows(requirement, value, has)
		})
		cuts = append(cuts, Cut{Requirement: requirement, OfOffering: pool.Cloud.IsOfferingKey(requirement.Key), Left: count(left), Known: slices.Sorted(maps.Keys(known))})
	}
	return count(every), cuts
}

// Label returns the value that the provider gives a node of the offer for a current key.
func (o *Offer) Label(key string) (value string, has bool) {
	return label(o.Template.NodePool.Cloud, o.Type, o.Offering, key)
}

func label(cloud *catalog.Cloud, kind *catalog.InstanceType, offering *catalog.Offering, key string) (value string, has bool) {
	if cloud.IsOfferingKey(key) {
		value, has = offering.Labels(cloud)[key]
	} else {
		value, has = kind.Labels[key]
	}
	return value, has
}

// Widened returns what pool would offer a pod of class without its requirements on
// labels that the provider decides. The offers are not part of s.
func (s *Supply) Widened(pool *model.Pool, class *model.PodClass) []*Offer {
	wide, entry, r := &Supply{Snapshot: s.Snapshot}, &NodePool{Pool: pool}, rulesOf(pool)
	choices, contradiction := wide.choices(r, []*model.Filter{class.Filter})
	if contradiction != "" || pool.Unusable != "" {
		return nil
	}
	types := rank(pool.Cloud, wide.variantsOf(pool.Types, r.ofType))
	wide.addOffers(entry, r.fixed, choices, types, salesOf(pool.Cloud, types, nil))
	return entry.Offers
}
