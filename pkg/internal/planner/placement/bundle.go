package placement

import (
	"slices"

	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/model"
)

// bundle joins pods to the waiting pods whose host they need, so that the packer
// sizes one node for them together.
func (r *round) bundle() {
	b := bundler{round: r}
	// A pod that others follow may itself follow one, so pass until nothing joins.
	for joined := true; joined; {
		joined = false
		for _, it := range r.items {
			if rule := r.hostAffinity(it); rule != nil && it.count > 0 {
				joined = b.follow(it, rule) || joined
			}
		}
	}
	r.items = append(r.items, b.units...)
}

// hostAffinity returns a rule by which the item needs the host of a waiting pod.
func (r *round) hostAffinity(it *item) *model.Rule {
	for _, rule := range it.rules {
		if rule.Kind != model.Attract || !rule.Key().PerNode || !r.pending[rule.Counter] {
			continue
		}
		daemonWillDo := slices.ContainsFunc(r.targets, func(t target) bool {
			return t.template != nil && t.template.DaemonsCounted(rule.Counter) > 0 && t.holds(it)
		})
		if !daemonWillDo {
			return rule
		}
	}
	return nil
}

type bundler struct {
	*round
	// units take their pods from the round's items, which hold one pod a unit.
	units []*item
}

// follow moves as many of the item's pods as it can into units that meet rule.
func (b *bundler) follow(it *item, rule *model.Rule) (joined bool) {
	class, before := it.members[0], it.count
	// Each follower gets a leader of its own while there are any, which keeps
	// followers that avoid each other apart.
	for _, leader := range b.items {
		if leader.count == 0 || leader == it || leader.adds(rule.Counter) == 0 || b.hostAffinity(leader) != nil {
			continue
		}
		pair := b.complete(&item{members: []*model.PodClass{leader.members[0], class}, count: 1})
		for ; leader.count > 0 && it.count > 0 && !pair.reach.Empty(); leader.count, it.count = leader.count-1, it.count-1 {
			unit := *pair
			b.units = append(b.units, &unit)
		}
	}

	hosts := lo.Filter(b.units, func(unit *item, _ int) bool { return unit.adds(rule.Counter) > 0 })
	mayStart := rule.Self && (rule.Soft || len(hosts) == 0)
	for it.count > 0 {
		if len(hosts) == 0 {
			unit := b.complete(&item{members: it.members, count: 1, startsGroup: true})
			if !mayStart || unit.reach.Empty() {
				break
			}
			b.units, hosts, mayStart = append(b.units, unit), append(hosts, unit), rule.Soft
			it.count--
			continue
		}
		host := hosts[0]
		hosts = hosts[1:]
		if larger := b.complete(&item{members: append(slices.Clip(host.members), class), count: 1, startsGroup: host.startsGroup}); !larger.reach.Empty() {
			*host, hosts = *larger, append(hosts, host)
			it.count--
		}
	}
	return it.count < before
}
