// Package overlay applies NodeOverlays to instance types.
package overlay

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	karpv1alpha1 "github.com/stowage-sh/stowage/apis/karpenter/v1alpha1"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/kube/requirements"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
	"github.com/stowage-sh/stowage/pkg/internal/model/validation"
)

// Set is the overlays of a cluster, judged together. The zero Set changes nothing.
type Set struct {
	// Faults holds, by name, the overlays that are not applied.
	Faults map[string]Fault
	// rules holds the others, in order of precedence.
	rules []*rule
	cloud *catalog.Cloud
}

// Fault is why an overlay is not applied, in the terms of a condition.
type Fault struct{ Reason, Message string }

// rule is a valid overlay.
type rule struct {
	name   string
	weight int32
	// ofOffering holds the requirements on an offering's labels, and ofType the rest.
	ofType, ofOffering []karpv1.Requirement
	// price is nil if the overlay has none.
	price    *repricing
	capacity corev1.ResourceList
}

// Resolve judges overlays against the pools and, by class name, their instance types.
// The result does not depend on the order of overlays or pools.
func Resolve(cloud *catalog.Cloud, overlays []*karpv1alpha1.NodeOverlay, pools []*karpv1.NodePool, types map[string][]*catalog.InstanceType) Set {
	if len(overlays) == 0 {
		return Set{}
	}
	s := Set{cloud: cloud, Faults: map[string]Fault{}}
	var valid []*rule
	for _, overlay := range overlays {
		if r, err := newRule(cloud, overlay); err != nil {
			s.Faults[overlay.Name] = Fault{karpv1alpha1.ReasonRuntimeValidation, err.Error()}
		} else {
			valid = append(valid, r)
		}
	}
	// Among equals the later name goes first, as it does in Karpenter.
	slices.SortFunc(valid, func(a, b *rule) int { return cmp.Or(cmp.Compare(b.weight, a.weight), cmp.Compare(b.name, a.name)) })

	shared := overlaps(cloud, valid, pools, types)
	for _, r := range valid {
		winner, loses := lo.Find(s.rules, func(earlier *rule) bool { return shared[pair{earlier, r}] != "" })
		if !loses {
			s.rules = append(s.rules, r)
			continue
		}
		s.Faults[r.name] = Fault{karpv1alpha1.ReasonConflict, fmt.Sprintf(
			"NodeOverlay %q has the same weight and also sets the %s of %s; change spec.weight or spec.requirements of either",
			winner.name, winner.contests(r), shared[pair{winner, r}])}
	}
	return s
}

func newRule(cloud *catalog.Cloud, overlay *karpv1alpha1.NodeOverlay) (*rule, error) {
	price, err := parseRepricing(&overlay.Spec)
	if err := cmp.Or(validation.NodeOverlay(cloud, overlay), err); err != nil {
		return nil, err
	}
	r := &rule{name: overlay.Name, weight: lo.FromPtr(overlay.Spec.Weight), price: price, capacity: overlay.Spec.Capacity}
	for _, given := range overlay.Spec.Requirements {
		requirement := karpv1.Requirement{Key: requirements.Normalize(given.Key), Operator: given.Operator, Values: given.Values}
		if cloud.IsOfferingKey(requirement.Key) {
			r.ofOffering = append(r.ofOffering, requirement)
		} else {
			r.ofType = append(r.ofType, requirement)
		}
	}
	return r, nil
}

// contests names something that two rules of one weight both set, or returns "".
func (r *rule) contests(other *rule) string {
	if r == other || r.weight != other.weight {
		return ""
	}
	if r.price != nil && other.price != nil {
		return "price"
	}
	for _, name := range slices.Sorted(maps.Keys(r.capacity)) {
		if _, both := other.capacity[name]; both {
			return string(name)
		}
	}
	return ""
}

// pair is two rules in order of precedence.
type pair [2]*rule

// overlaps describes, for each pair of contesting rules, a node that both select.
func overlaps(cloud *catalog.Cloud, rules []*rule, pools []*karpv1.NodePool, types map[string][]*catalog.InstanceType) map[pair]string {
	open := map[pair]bool{}
	contesting := map[*rule]bool{}
	for i, r := range rules {
		for _, later := range rules[i+1:] {
			if r.contests(later) != "" {
				open[pair{r, later}], contesting[r], contesting[later] = true, true, true
			}
		}
	}
	if len(open) == 0 {
		return nil
	}
	rules = lo.Filter(rules, func(r *rule, _ int) bool { return contesting[r] })
	found, seen := map[pair]string{}, map[string]bool{}
	for _, pool := range kube.SortedByName(pools) {
		m := poolMatcher(cloud, pool, rules)
		if seen[m.id] {
			continue
		}
		seen[m.id] = true
		for _, kind := range types[m.class] {
			for _, selecting := range m.offerings(kind) {
				for i, r := range selecting {
					for _, later := range selecting[i+1:] {
						if p := (pair{r, later}); open[p] {
							open[p], found[p] = false, fmt.Sprintf("%s in NodePool %q", kind.Name, pool.Name)
						}
					}
				}
			}
		}
	}
	return found
}
