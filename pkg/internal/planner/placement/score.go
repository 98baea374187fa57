package placement

import (
	"cmp"
	"math"

	"github.com/stowage-sh/stowage/pkg/internal/kube/resources"
	"github.com/stowage-sh/stowage/pkg/internal/model"
)

// smallMilliCPU is about what the smallest nodes hold. A group that asks for less
// would rather share a site that is in use than add a node elsewhere.
const smallMilliCPU = 2000

// score ranks a site for one unit. Its fields are in order, and less is better.
type score struct {
	// followers is minus the number of units that could join this one there.
	followers int
	// shutOut counts the pods, with no other choice, that this one would shut out.
	shutOut int32
	// weight is minus the pool's weight, which comes before any preference.
	weight int32
	// softRules counts against preferred spreads, pod affinity and anti-affinity.
	softRules int32
	// nodeAffinity is minus the pod's preference for the site's nodes.
	nodeAffinity int64
	// spreadCount is what the spreads that count the unit have there.
	spreadCount int32
	// contention weighs the other waiting units that would like the same domain alone.
	contention int32
	waits      int
	// cost is the cheapest price, or 0 while open nodes in the zone have room.
	cost float64
	load int64
}

func (m score) compare(o score) int {
	return cmp.Or(m.followers-o.followers, cmp.Compare(m.shutOut, o.shutOut), cmp.Compare(m.weight, o.weight),
		cmp.Compare(m.softRules, o.softRules), cmp.Compare(m.nodeAffinity, o.nodeAffinity), cmp.Compare(m.spreadCount, o.spreadCount),
		cmp.Compare(m.contention, o.contention), m.waits-o.waits, cmp.Compare(m.cost, o.cost), cmp.Compare(m.load, o.load))
}

func (p *pinner) scoreOf(unit *pinning, s *site, ready bool) score {
	zone := s.first.node.Domains[model.ZoneKey]
	m := score{weight: -s.weight, nodeAffinity: -s.preference, cost: s.price, load: p.load[zone]}
	if !ready {
		m.waits = 1
	}
	if p.room[zone]-p.load[zone] >= unit.need[resources.CPU] {
		m.cost = 0
	}
	if int64(unit.count)*unit.need[resources.CPU] <= smallMilliCPU && m.load == 0 {
		m.load = math.MaxInt64
	}
	for _, counter := range unit.counts {
		at := s.keyOf(counter)
		if p.countAt(at) == 0 {
			m.followers -= p.followers[at]
		}
		if counter.Scope != nil && counter.Sees(s.first.node) {
			m.spreadCount += p.countAt(at) + p.promised[at]
		}
	}
	for _, rule := range unit.wide {
		at := s.keyOf(rule.Counter)
		switch {
		case !rule.Soft && rule.Kind == model.Repel:
			m.shutOut, m.contention = m.shutOut+p.promised[at], m.contention+p.contested[at]
		case !rule.Soft:
		case at.domain == model.NoDomain && rule.Kind == model.Spread:
			m.softRules += int32(len(p.snap.Pods))
		case rule.Kind == model.Attract:
			m.softRules -= min(p.countAt(at)+p.promised[at], 1)
		default:
			m.softRules += p.countAt(at) + p.promised[at]
		}
	}
	return m
}
