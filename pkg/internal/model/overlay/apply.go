package overlay

import (
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/kube/resources"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

// ForPools returns, by pool name, the types of each pool's class as overlaid. It leaves
// out the pools for which no overlay can hold, and shares what it does not change.
func (s Set) ForPools(pools []*karpv1.NodePool, types map[string][]*catalog.InstanceType) map[string][]*catalog.InstanceType {
	if len(s.rules) == 0 {
		return nil
	}
	byPool, byID := map[string][]*catalog.InstanceType{}, map[string][]*catalog.InstanceType{}
	for _, pool := range pools {
		m := poolMatcher(s.cloud, pool, s.rules)
		if len(m.rules) == 0 {
			continue
		}
		if _, known := byID[m.id]; !known {
			byID[m.id] = m.apply(types[m.class])
		}
		byPool[pool.Name] = byID[m.id]
	}
	return byPool
}

// ForClaim returns types as overlaid for a claim that has these labels.
func (s Set) ForClaim(claim *karpv1.NodeClaim, labels map[string]string, types []*catalog.InstanceType) []*catalog.InstanceType {
	if len(s.rules) == 0 {
		return types
	}
	return newMatcher(s.cloud, claim.Spec.NodeClassRef.Name, labels, claim.Spec.Requirements, s.rules).apply(types)
}

func (m *matcher) apply(types []*catalog.InstanceType) []*catalog.InstanceType {
	types = slices.Clone(types)
	for k, kind := range types {
		var changes []catalog.Overlaid
		// A type's offerings mostly get the same resources, and then share them.
		var giving []*rule
		var given catalog.Overlaid
		for i, selecting := range m.offerings(kind) {
			if changes == nil {
				changes, types[k] = make([]catalog.Overlaid, len(kind.Offerings)), new(*kind)
				types[k].Offerings = slices.Clone(kind.Offerings)
			}
			if !slices.Equal(giving, selecting) {
				giving, given = append(giving[:0], selecting...), extend(selecting, kind.Capacity, kind.Allocatable)
			}
			offering, change := &types[k].Offerings[i], &changes[i]
			*change = given
			reprice(offering, change, selecting)
			if change.PriceBy != "" || len(change.CapacityBy) > 0 {
				offering.Overlaid = change
			}
		}
	}
	return types
}

// reprice applies the first rule that has a price. A reservation keeps its own, as it
// has been paid for whether or not it is used.
func reprice(offering *catalog.Offering, change *catalog.Overlaid, rules []*rule) {
	r, found := lo.Find(rules, func(r *rule) bool { return r.price != nil })
	if !found || offering.CapacityType == catalog.Reserved {
		return
	}
	if price, known := r.price.of(offering.Price); known {
		change.PriceBy, offering.Price = r.name, price
	}
}

// extend takes each resource from the first rule that has it. It returns the zero value
// if none has any.
func extend(rules []*rule, capacity, allocatable corev1.ResourceList) (given catalog.Overlaid) {
	var added corev1.ResourceList
	for _, r := range rules {
		if len(r.capacity) == 0 {
			continue
		}
		if merged := lo.Assign(r.capacity, added); len(merged) > len(added) {
			added, given.CapacityBy = merged, append(given.CapacityBy, r.name)
		}
	}
	if len(added) == 0 {
		return given
	}
	given.Capacity, given.Allocatable = lo.Assign(capacity, added), lo.Assign(allocatable, added)
	// The kubelet takes huge pages out of allocatable memory.
	if taken := hugePages(given.Capacity) - hugePages(capacity); taken != 0 {
		given.Allocatable[corev1.ResourceMemory] = *resource.NewQuantity(max(0, allocatable.Memory().Value()-taken), resource.BinarySI)
	}
	return given
}

// hugePages returns the bytes that a node's huge pages of all sizes take.
func hugePages(capacity corev1.ResourceList) (bytes int64) {
	for name, amount := range capacity {
		if strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix) {
			bytes = min(bytes+resources.Amount(name, amount), resources.Unlimited)
		}
	}
	return bytes
}
