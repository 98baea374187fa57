package placement

import (
	"slices"

	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/kube/bitset"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/packing"
)

// topology is the items whose places depend on each other through one counter on a
// key wider than a host.
type topology struct {
	counter *model.Counter
	// owners have a rule on the counter, and counted add to it.
	owners, counted []*item
	rules           []*model.Rule
}

// assignDomains settles the rules on zones and other wide keys, and narrows each
// item's reach to the targets that it prefers. A plain group, whose pods share one rule and
// one choice of domains, becomes a quota and leaves the packer free to choose
// which pod goes where. All other pods are pinned to a domain beforehand.
func (r *round) assignDomains() {
	topologies := r.findTopologies()
	for _, it := range r.items {
		if !slices.ContainsFunc(it.topologies, it.requires) {
			it.reach = r.heaviest(it.reach)
		}
	}

	withoutQuota := lo.Keyify(lo.Reject(topologies, func(t *topology, _ int) bool { return r.addQuota(t) }))
	toPin, free := lo.FilterReject(r.items, func(it *item, _ int) bool {
		return slices.ContainsFunc(it.topologies, func(t *topology) bool { return lo.HasKey(withoutQuota, t) })
	})
	for _, it := range free {
		it.reach = r.preferred(it, it.reach)
	}
	r.items = slices.Concat(free, r.pin(toPin, topologies))
}

// requires reports whether the item has a required rule in the topology.
func (it *item) requires(t *topology) bool {
	return slices.ContainsFunc(it.rules, func(rule *model.Rule) bool { return rule.Counter == t.counter && !rule.Soft })
}

// findTopologies leaves out mirrored anti-affinity, which its owner's rule already covers.
func (r *round) findTopologies() (topologies []*topology) {
	byCounter := map[*model.Counter]*topology{}
	for _, it := range r.items {
		for _, rule := range it.rules {
			if rule.Mirror || rule.Key().PerNode || !r.pending[rule.Counter] {
				continue
			}
			t := byCounter[rule.Counter]
			if t == nil {
				t = &topology{counter: rule.Counter}
				byCounter[rule.Counter], topologies = t, append(topologies, t)
			}
			t.rules = append(t.rules, rule)
			if !slices.Contains(it.topologies, t) {
				t.owners, it.topologies = append(t.owners, it), append(it.topologies, t)
			}
		}
	}
	for _, it := range r.items {
		for _, counter := range it.counters() {
			if t := byCounter[counter]; t != nil {
				t.counted = append(t.counted, it)
				if !slices.Contains(it.topologies, t) {
					it.topologies = append(it.topologies, t)
				}
			}
		}
	}
	return topologies
}

// addQuota gives the topology's items a quota if the topology is plain.
func (r *round) addQuota(t *topology) bool {
	rule, key := t.rules[0], t.counter.Key
	alike := func(other *model.Rule) bool {
		return other.Kind == rule.Kind && other.Soft == rule.Soft && other.MaxSkew == rule.MaxSkew && other.MinDomains == rule.MinDomains
	}
	if rule.Kind == model.Attract || !slices.Equal(t.owners, t.counted) || !lo.EveryBy(t.rules, alike) {
		return false
	}
	domains, units := r.domainsOf(t.owners[0].reach, key), 0
	for _, it := range t.owners {
		if len(it.topologies) > 1 || it.adds(t.counter) != 1 || !slices.Equal(r.domainsOf(it.reach, key), domains) ||
			!slices.Equal(r.domainsOf(r.preferred(it, it.reach), key), domains) {
			return false
		}
		units += it.count
	}
	if rule.Soft && (domains[0] == model.NoDomain || rule.Kind == model.Repel && units > len(domains)) {
		return false
	}

	quota := packing.Quota{Key: slices.Index(r.quotaKeys, key), MaxSkew: 1}
	if quota.Key < 0 {
		quota.Key, r.quotaKeys = len(r.quotaKeys), append(r.quotaKeys, key)
	}
	for _, domain := range domains {
		if domain != model.NoDomain {
			quota.Domains, quota.Counts = append(quota.Domains, int32(domain)), append(quota.Counts, t.counter.In(domain))
		}
	}
	switch {
	case rule.Kind == model.Spread:
		quota.MaxSkew, quota.Ceiling = rule.MaxSkew, ceiling(rule, domains)
	case rule.Soft:
		quota.Ceiling = packing.NoMax
	}
	for _, it := range t.owners {
		it.quota = len(r.problem.Quotas)
	}
	r.problem.Quotas = append(r.problem.Quotas, quota)
	return true
}

// ceiling is the most that a spread's lowest count can become, if pods are added
// only to the reachable domains. A preference ignores the others.
func ceiling(rule *model.Rule, reachable []model.Domain) int32 {
	most, domains := int32(packing.NoMax), len(reachable)
	if rule.Soft {
		return most
	}
	for _, domain := range rule.Counter.Domains() {
		if !slices.Contains(reachable, domain) {
			most, domains = min(most, rule.Counter.In(domain)), domains+1
		}
	}
	if domains < int(rule.MinDomains) {
		return 0
	}
	return most
}

// domainsOf returns the targets' domains in order.
func (r *round) domainsOf(targets bitset.Set, key *model.Key) []model.Domain {
	var domains []model.Domain
	for t := range targets.All() {
		domain := r.targets[t].domain(key)
		if at, found := slices.BinarySearch(domains, domain); !found {
			domains = slices.Insert(domains, at, domain)
		}
	}
	return domains
}
