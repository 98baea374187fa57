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

// merit ranks a site for one unit. Its fields are in order, and less is better.
type merit struct {
	// followers is minus the number of units that could join this one there.
	followers int
	// avoiders counts the pods, with no other choice, that this one would shut out.
	avoiders int32
	// lightness, dislike and the rest put pool weight first, then preferences.
	lightness int32
	dislike   int32
	distaste  int64
	crowding  int32
	// rivals weighs the other waiting units that would like the same domain alone.
	rivals int32
	waits  int
	// cost is the cheapest price, or 0 while open nodes in the zone have room.
	cost float64
	load int64
}

func (m merit) compare(o merit) int {
	return cmp.Or(m.followers-o.followers, cmp.Compare(m.avoiders, o.avoiders), cmp.Compare(m.lightness, o.lightness),
		cmp.Compare(m.dislike, o.dislike), cmp.Compare(m.distaste, o.distaste), cmp.Compare(m.crowding, o.crowding),
		cmp.Compare(m.rivals, o.rivals), m.waits-o.waits, cmp.Compare(m.cost, o.cost), cmp.Compare(m.load, o.load))
}

func (p *pinner) meritOf(unit *pinning, s *site, ready bool) merit {
	zone := s.first.node.Domains[model.ZoneKey]
	m := merit{lightness: -s.weight, distaste: -s.preference, cost: s.price, load: p.load[zone]}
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
		at := s.spot(counter)
		if p.countAt(at) == 0 {
			m.followers -= p.followers[at]
		}
		if counter.Scope != nil && counter.Sees(s.first.node) {
			m.crowding += p.countAt(at) + p.promised[at]
		}
	}
	for _, rule := range unit.wide {
		at := s.spot(rule.Counter)
		switch {
		case !rule.Soft && rule.Kind == model.Repel:
			m.avoiders, m.rivals = m.avoiders+p.promised[at], m.rivals+p.contested[at]
		case !rule.Soft:
		case at.domain == model.NoDomain && rule.Kind == model.Spread:
			m.dislike += int32(len(p.snap.Pods))
		case rule.Kind == model.Attract:
			m.dislike -= min(p.countAt(at)+p.promised[at], 1)
		default:
			m.dislike += p.countAt(at) + p.promised[at]
		}
	}
	return m
}
