package placement

import (
	"fmt"
	"math"
	"slices"

	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/kube/bitset"
	"github.com/stowage-sh/stowage/pkg/internal/kube/resources"
	"github.com/stowage-sh/stowage/pkg/internal/model"
)

// pinner chooses domains one unit at a time, as kube-scheduler would if every
// node that could be launched existed.
type pinner struct {
	*round
	// added holds what pinned units add to each counter, and promised what units
	// that have only one choice are still to add.
	added, promised map[countKey]int32
	// contested holds the same for all waiting units, each shared among its choices.
	contested map[countKey]int32
	// counted holds the counters that a pinned unit adds to.
	counted map[*model.Counter]bool
	// domains holds the domains that each spread answers to.
	domains map[*model.Counter][]model.Domain
	// followers counts the units that need a counter and can reach a domain.
	followers map[countKey]int
	// load holds the CPU pinned to each zone, and room what its open nodes have free.
	load, room map[model.Domain]int64
}

// countKey names what a counter has in one domain.
type countKey struct {
	counter *model.Counter
	domain  model.Domain
}

// pinning is an item and its choices.
type pinning struct {
	*item
	sites []*site
	left  int
	// wide holds the item's rules on wide keys that other units can affect.
	wide []*model.Rule
	// counts holds the counters on wide keys that count a member.
	counts []*model.Counter
}

// site is the targets that agree on every key that matters to an item.
type site struct {
	reach bitset.Set
	// first stands for the targets' domains.
	first      *target
	weight     int32
	preference int64
	price      float64
	taken      int
}

// pin splits items by site. Units that no site will take are left out.
func (r *round) pin(items []*item, topologies []*topology) []*item {
	if len(items) == 0 {
		return nil
	}
	p := r.newPinner(topologies)
	all := lo.Map(items, func(it *item, _ int) *pinning { return p.newPinning(it) })
	// Those with least choice go first.
	slices.SortStableFunc(all, func(a, b *pinning) int { return len(a.sites) - len(b.sites) })

	// A patient unit waits for its best site instead of taking one that a unit
	// with no other choice is going to need.
	waiting := slices.Clone(all)
	for patient := true; len(waiting) > 0; {
		progress := false
		for _, unit := range waiting {
			progress = p.pinOne(unit, patient) || progress
		}
		waiting = slices.DeleteFunc(waiting, func(unit *pinning) bool { return unit.left == 0 })
		if !progress && !patient {
			break
		}
		patient = progress
	}

	var pinned []*item
	for _, unit := range all {
		for _, s := range unit.sites {
			if s.taken > 0 {
				part := *unit.item
				part.count, part.reach = s.taken, s.reach
				pinned = append(pinned, &part)
			}
		}
	}
	return pinned
}

func (r *round) newPinner(topologies []*topology) *pinner {
	p := &pinner{
		round: r, added: map[countKey]int32{}, promised: map[countKey]int32{}, contested: map[countKey]int32{}, counted: map[*model.Counter]bool{},
		domains: map[*model.Counter][]model.Domain{}, followers: map[countKey]int{},
		load: map[model.Domain]int64{}, room: map[model.Domain]int64{},
	}
	for _, t := range r.targets {
		if t.template == nil {
			p.room[t.node.Domains[model.ZoneKey]] += t.node.Free[resources.CPU]
		}
	}
	for _, t := range topologies {
		if t.counter.Scope == nil {
			continue
		}
		domains := t.counter.Domains()
		for _, owner := range t.owners {
			domains = append(domains, r.domainsOf(owner.reach, t.counter.Key)...)
		}
		p.domains[t.counter] = lo.Without(lo.Uniq(domains), model.NoDomain)
	}
	p.countFollowers(topologies)
	return p
}

// countFollowers also counts the followers of followers, so that the head of a
// chain goes where its tail can.
func (p *pinner) countFollowers(topologies []*topology) {
	const longestChain = 4
	for range longestChain {
		longer := map[countKey]int{}
		for _, t := range topologies {
			for _, owner := range t.owners {
				if !slices.ContainsFunc(owner.rules, func(rule *model.Rule) bool { return rule.Counter == t.counter && rule.Kind == model.Attract }) {
					continue
				}
				for _, domain := range p.domainsOf(owner.reach, t.counter.Key) {
					at := countKey{t.counter, domain}
					longer[at] += owner.count
					for _, led := range owner.counters() {
						if led != t.counter && led.Key == t.counter.Key {
							longer[at] += p.followers[countKey{led, domain}]
						}
					}
				}
			}
		}
		p.followers = longer
	}
}

func (p *pinner) newPinning(it *item) *pinning {
	unit := &pinning{item: it, left: it.count}
	unit.wide = lo.Filter(it.rules, func(rule *model.Rule, _ int) bool { return !rule.Key().PerNode && p.pending[rule.Counter] })
	unit.counts = slices.DeleteFunc(slices.Clone(it.counters()), func(c *model.Counter) bool { return c.Key.PerNode })

	byName := map[string]*site{}
	for t := range it.reach.All() {
		var name []byte
		for _, topology := range it.topologies {
			name = fmt.Append(name, p.targets[t].domain(topology.counter.Key), topology.counter.Sees(p.targets[t].node), " ")
		}
		s := byName[string(name)]
		if s == nil {
			s = &site{reach: bitset.New(len(p.targets)), first: &p.targets[t]}
			byName[string(name)], unit.sites = s, append(unit.sites, s)
		}
		s.reach.Add(t)
	}
	top := p.topWeight(it.reach)
	for _, s := range unit.sites {
		s.reach = p.preferred(it, s.reach)
		if s.weight = p.topWeight(s.reach); s.weight < 0 {
			s.weight = top
		}
		if !p.IgnorePreferences {
			s.preference = p.preferenceBar(it, s.reach)
		}
		s.price = math.Inf(1)
		for t := range s.reach.All() {
			if target := &p.targets[t]; target.template != nil {
				s.price = min(s.price, target.price)
			}
		}
	}
	p.expect(unit, int32(it.count))
	return unit
}

// expect notes that more units are waiting, or fewer if negative.
func (p *pinner) expect(unit *pinning, units int32) {
	// whole divides evenly among up to six sites.
	const whole = 60
	for _, s := range unit.sites {
		p.book(p.contested, unit, s, units*int32(whole/len(unit.sites)))
	}
	if len(unit.sites) == 1 {
		p.book(p.promised, unit, unit.sites[0], units)
	}
}

func (p *pinner) book(counts map[countKey]int32, unit *pinning, s *site, units int32) {
	for _, counter := range unit.counts {
		if counter.Sees(s.first.node) {
			counts[s.keyOf(counter)] += units * unit.adds(counter)
		}
	}
}

func (s *site) keyOf(counter *model.Counter) countKey {
	return countKey{counter, s.first.domain(counter.Key)}
}

func (p *pinner) countAt(at countKey) int32 { return at.counter.In(at.domain) + p.added[at] }

func (p *pinner) pinOne(unit *pinning, patient bool) bool {
	var best *site
	var bestScore score
	for _, s := range unit.sites {
		ready, possible := p.judge(unit, s)
		if !ready && (!possible || !patient) {
			continue
		}
		if m := p.scoreOf(unit, s, ready); best == nil || m.compare(bestScore) < 0 {
			best, bestScore = s, m
		}
	}
	if best == nil || bestScore.waits > 0 {
		return false
	}
	best.taken++
	unit.left--
	p.book(p.added, unit, best, 1)
	p.expect(unit, -1)
	for _, counter := range unit.counts {
		p.counted[counter] = p.counted[counter] || counter.Sees(best.first.node)
	}
	p.load[best.first.node.Domains[model.ZoneKey]] += unit.need[resources.CPU] + 1
	return true
}

// judge reports whether the unit's required rules hold at the site now, and
// whether they could once more units are pinned.
func (p *pinner) judge(unit *pinning, s *site) (ready, possible bool) {
	ready = true
	for _, rule := range unit.wide {
		at := s.keyOf(rule.Counter)
		if rule.Soft || at.domain == model.NoDomain {
			continue
		}
		switch count := p.countAt(at); rule.Kind {
		case model.Repel:
			if count > 0 {
				return false, false
			}
		case model.Attract:
			starts := rule.FirstOfGroup() && !slices.ContainsFunc(rule.Siblings, func(c *model.Counter) bool { return p.counted[c] })
			if s.first.count(rule.Counter)+p.added[at] == 0 && !starts && (rule.Self || unit.adds(rule.Counter) == 0) {
				return false, false
			}
		case model.Spread:
			ready = ready && count+unit.adds(rule.Counter)-p.least(rule) <= rule.MaxSkew
		}
	}
	return ready, true
}

func (p *pinner) least(rule *model.Rule) int32 {
	domains := p.domains[rule.Counter]
	if len(domains) < int(max(rule.MinDomains, 1)) {
		return 0
	}
	least := int32(math.MaxInt32)
	for _, domain := range domains {
		least = min(least, p.countAt(countKey{rule.Counter, domain}))
	}
	return least
}
