package supply

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/kube/requirements"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

// newHost is the host name of a node that is yet to be launched. It is no valid
// label value, so no selector names it.
const newHost = "(new)"

// rules are a pool's requirements, by what decides their label.
type rules struct {
	ofType, ofOffering, custom []karpv1.Requirement
	// fixed holds the labels that every node of the pool gets.
	fixed map[string]string
}

func rulesOf(pool *model.Pool) rules {
	cloud, template := pool.Cloud, &pool.Object.Spec.Template
	r := rules{fixed: map[string]string{
		karpv1.NodePoolLabelKey: pool.Name, cloud.Labels.NodeClass: template.Spec.NodeClassRef.Name,
		karpv1.RegisteredLabelKey: "true", karpv1.InitializedLabelKey: "true", corev1.LabelHostname: newHost,
	}}
	isTypeKey := func(key string) bool {
		return cloud.Decides(key) || key == corev1.LabelTopologyRegion ||
			slices.ContainsFunc(pool.Types, func(kind *catalog.InstanceType) bool {
				_, has := kind.Labels[key]
				return has || kind.Choices[key] != nil
			})
	}

	all := slices.Clone(template.Spec.Requirements)
	for _, key := range slices.Sorted(maps.Keys(template.Labels)) {
		// A label that the provider decides can only be asked for, not set.
		if current := requirements.Normalize(key); cloud.IsOfferingKey(current) || isTypeKey(current) {
			all = append(all, karpv1.Requirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{template.Labels[key]}})
		} else {
			r.fixed[key] = template.Labels[key]
		}
	}
	for _, requirement := range all {
		requirement.Key = requirements.Normalize(requirement.Key)
		switch _, fixed := r.fixed[requirement.Key]; {
		case cloud.IsOfferingKey(requirement.Key):
			r.ofOffering = append(r.ofOffering, requirement)
		case !fixed && isTypeKey(requirement.Key):
			r.ofType = append(r.ofType, requirement)
		default:
			r.custom = append(r.custom, requirement)
		}
	}
	return r
}

// sale is an offering that meets a pool's requirements.
type sale struct {
	*catalog.Offering
	// kind is a position among the ranked types.
	kind int
}

// listing is what a pool's requirements leave of its class's types. It is never changed.
type listing struct {
	rules
	ranked []rankedType
	sales  []sale

	// The rest is what it was made from.
	template    *karpv1.NodeClaimTemplate
	types       []*catalog.InstanceType
	labelsInUse map[string]bool
}

// listingOf returns that of an earlier snapshot if nothing that it depends on has changed.
func (s *Supply) listingOf(pool *model.Pool) *listing {
	template, inUse := &pool.Object.Spec.Template, s.Snapshot.LabelsInUse
	stored, _ := s.Snapshot.Memo.Listings.Load(pool.Name)
	if l, found := stored.(*listing); found && slices.Equal(l.types, pool.Types) && maps.Equal(l.labelsInUse, inUse) && reflect.DeepEqual(l.template, template) {
		return l
	}
	l := &listing{rules: rulesOf(pool), template: template, types: pool.Types, labelsInUse: inUse}
	l.ranked = rank(pool.Cloud, slices.DeleteFunc(s.variantsOf(pool.Types, l.ofType), func(kind catalog.Variant) bool { return !requirements.Matches(l.ofType, kind.Labels) }))
	l.sales = salesOf(pool.Cloud, l.ranked, l.ofOffering)
	s.Snapshot.Memo.Listings.Store(pool.Name, l)
	return l
}

// listOffers gives pool its offers, or says why it has none.
func (s *Supply) listOffers(pool *NodePool, filters []*model.Filter) (_ Fault, problem string) {
	listed := s.listingOf(pool.Pool)
	r, types, sales := listed.rules, listed.ranked, listed.sales
	choices, contradiction := s.choices(r, filters)
	if contradiction != "" {
		return Contradiction, fmt.Sprintf("has requirements on %s that no value meets", contradiction)
	}
	if len(sales) == 0 {
		return NoTypeLeft, emptiedBy(pool.Pool)
	}
	if problem = s.checkOfferingValues(r.ofOffering, sales); problem != "" {
		return TooFewValues, problem
	}
	pool.MinValues = lo.Filter(r.ofType, func(r karpv1.Requirement, _ int) bool { return lo.FromPtr(r.MinValues) >= 2 })

	s.addOffers(pool, r.fixed, choices, types, sales)
	if len(pool.Offers) == 0 {
		return DaemonSetsDoNotFit, s.Templates[len(s.Templates)-1].DaemonProblem
	}
	return NoFault, ""
}

// variantsOf makes the types' choices that a pod or the pool cares about. Where only
// the pool does, one value that it allows stands for all, and the launch chooses.
func (s *Supply) variantsOf(types []*catalog.InstanceType, required []karpv1.Requirement) []catalog.Variant {
	matters := func(key string) bool {
		return s.Snapshot.LabelsInUse[key] || slices.ContainsFunc(required, func(r karpv1.Requirement) bool { return r.Key == key })
	}
	variants := make([]catalog.Variant, 0, len(types))
	for _, kind := range types {
		if len(kind.Choices) == 0 {
			variants = append(variants, catalog.Variant{InstanceType: kind})
			continue
		}
		own := kind.Variants(matters)
		if !lo.SomeBy(lo.Keys(kind.Choices), func(key string) bool { return s.Snapshot.LabelsInUse[key] }) {
			first := max(0, slices.IndexFunc(own, func(v catalog.Variant) bool { return requirements.Matches(required, v.Labels) }))
			own = own[first:min(first+1, len(own))]
		}
		for _, variant := range own {
			variant.Chosen = lo.PickBy(variant.Chosen, func(key, _ string) bool { return s.Snapshot.LabelsInUse[key] })
			variants = append(variants, variant)
		}
	}
	return variants
}

// salesOf returns the offerings that meet the requirements, cheapest first.
func salesOf(cloud *catalog.Cloud, types []rankedType, required []karpv1.Requirement) []sale {
	allowed := map[catalog.OfferingKey]bool{}
	var sales []sale
	for k, kind := range types {
		for i := range kind.Offerings {
			offering := &kind.Offerings[i]
			at := offering.Key()
			ok, known := allowed[at]
			if !known {
				ok = requirements.Matches(required, offering.Labels(cloud))
				allowed[at] = ok
			}
			// An offering without a price cannot be weighed against the others.
			if ok && offering.Price > 0 && kind.Supports(cloud, offering) {
				sales = append(sales, sale{offering, k})
			}
		}
	}
	slices.SortFunc(sales, func(a, b sale) int {
		if a.Price != b.Price {
			return cmp.Compare(a.Price, b.Price)
		}
		// "on-demand" sorts before "spot", which is no bargain at the same price.
		return cmp.Or(cmp.Compare(a.CapacityType, b.CapacityType), a.kind-b.kind, cmp.Compare(a.Zone, b.Zone), cmp.Compare(a.Reservation.ID, b.Reservation.ID))
	})
	return sales
}

// emptiedBy names the first requirement after which nothing is left to launch.
func emptiedBy(pool *model.Pool) string {
	all, cuts := Narrowing(pool)
	cut, found := lo.Find(cuts, func(cut Cut) bool { return cut.Left.Types == 0 })
	if !found || all.Types == 0 {
		return "has a NodeClass that offers no instance type"
	}
	return "has no instance type left after its requirement " + requirements.Describe(cut.Requirement.Key, cut.Requirement.Operator, cut.Requirement.Values)
}

// checkOfferingValues judges minValues on zones and capacity types. They bind the
// pool as a whole, since a pod's own rules may well tie its node to one zone.
func (s *Supply) checkOfferingValues(required []karpv1.Requirement, sales []sale) (problem string) {
	for _, requirement := range required {
		if requirement.MinValues == nil || s.bestEffortMinValues {
			continue
		}
		values := lo.CountValuesBy(sales, func(sale sale) string { return sale.Labels(s.Snapshot.Cloud)[requirement.Key] })
		if len(values) < *requirement.MinValues {
			return fmt.Sprintf("offers %d of the %d values of %s that its minValues asks for", len(values), *requirement.MinValues, requirement.Key)
		}
	}
	return ""
}
