package placement

import (
	"math"
	"slices"

	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/kube/bitset"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling/supply"
)

// reachOf returns the targets where one unit of the item meets its required
// rules, as far as that does not depend on the other waiting pods.
func (r *round) reachOf(it *item) bitset.Set {
	reach := setOf(r.targets, func(t *target) bool {
		return t.holds(it) && !slices.ContainsFunc(it.rules, func(rule *model.Rule) bool { return !rule.Soft && !r.allows(it, rule, t) })
	})
	if r.supply.Strict() {
		r.dropNarrowPools(it, reach)
	}
	return reach
}

// setOf returns the positions of the elements that keep accepts.
func setOf[T any](elements []T, keep func(*T) bool) bitset.Set {
	set := bitset.New(len(elements))
	for i := range elements {
		if keep(&elements[i]) {
			set.Add(i)
		}
	}
	return set
}

// holds reports whether the target's labels, taints and size suit the item.
func (t *target) holds(it *item) bool {
	return lo.EveryBy(it.members, func(class *model.PodClass) bool { return class.Filter.Accepts(t.node) }) && slices.ContainsFunc(t.rooms, it.need.Fits)
}

// count returns what counter has in the target's domain before any item is placed.
func (t *target) count(counter *model.Counter) int32 {
	if t.template == nil {
		return counter.At(t.node)
	}
	return counter.At(t.node) + t.template.DaemonsCounted(counter)
}

func (t *target) domain(key *model.Key) model.Domain { return t.node.Domains[key.ID] }

// allows reports whether a rule lets the item on the target, or may come to once
// other waiting pods have their place.
func (r *round) allows(it *item, rule *model.Rule, t *target) bool {
	key := rule.Key()
	if t.domain(key) == model.NoDomain {
		return rule.Kind == model.Repel
	}
	undecided := r.pending[rule.Counter] && !key.PerNode
	if undecided && rule.Kind != model.Repel {
		return true
	}
	// The pods of the unit itself, but for the one that has the rule.
	mates := it.adds(rule.Counter)
	if rule.Self {
		mates--
	}
	switch rule.Kind {
	case model.Repel:
		return t.count(rule.Counter)+mates == 0
	case model.Attract:
		if rule.Self {
			// Only a unit that holds its whole group may choose the group's host.
			return t.count(rule.Counter) > 0 || it.mayStart(rule) || mates > 0 && slices.ContainsFunc(it.members, lacks(rule))
		}
		return t.count(rule.Counter)+mates > 0
	default:
		if key.PerNode {
			// The emptiest host counts as 0, since any new node makes it so.
			return t.count(rule.Counter)+it.adds(rule.Counter) <= rule.MaxSkew
		}
		return scheduling.Holds(rule, t.node)
	}
}

// lacks matches the classes that a rule counts but that do not have it themselves.
func lacks(rule *model.Rule) func(*model.PodClass) bool {
	return func(class *model.PodClass) bool {
		return class.CountedBy(rule.Counter) && !slices.ContainsFunc(class.Rules, func(own model.Rule) bool {
			return own.Kind == rule.Kind && own.Counter == rule.Counter
		})
	}
}

// dropNarrowPools removes the templates of pools whose minValues the item cannot meet.
func (r *round) dropNarrowPools(it *item, reach bitset.Set) {
	for _, pool := range r.supply.NodePools {
		if len(pool.MinValues) == 0 {
			continue
		}
		breadths := map[string]*supply.Breadth{}
		for _, offer := range slices.Backward(pool.Offers) {
			t := r.targetOf[offer.Template.ID]
			if t < 0 || !reach.Has(t) || offer.Unavailable != "" || offer.Template.Reservation != nil || !it.need.Fits(offer.Room) {
				continue
			}
			if breadths[offer.CapacityType] == nil {
				breadths[offer.CapacityType] = pool.NewBreadth(0)
			}
			breadths[offer.CapacityType].Add(offer)
		}
		for t := range reach.All() {
			if template := r.targets[t].template; template != nil && template.NodePool == pool && template.HasMinValues() {
				if breadth := breadths[template.CapacityType]; breadth == nil || !breadth.Enough() {
					reach.Remove(t)
				}
			}
		}
	}
}

// heaviest returns the targets without the templates of lighter pools. Weight
// decides where to launch, so it says nothing against a node that exists.
func (r *round) heaviest(targets bitset.Set) bitset.Set {
	top := r.topWeight(targets)
	return r.filter(targets, func(t *target) bool { return t.template == nil || t.template.NodePool.Weight == top })
}

// topWeight returns the highest weight among the templates, or -1.
func (r *round) topWeight(targets bitset.Set) int32 {
	top := int32(-1)
	for t := range targets.All() {
		if template := r.targets[t].template; template != nil {
			top = max(top, template.NodePool.Weight)
		}
	}
	return top
}

// preferred returns the targets that the item should use, out of those that it
// may: pool weight first, then each preference that can be met.
func (r *round) preferred(it *item, targets bitset.Set) bitset.Set {
	targets = r.heaviest(targets)
	if r.IgnorePreferences {
		return targets
	}
	for _, rule := range it.rules {
		if rule.Soft {
			if met := r.filter(targets, func(t *target) bool { return r.allows(it, rule, t) }); !met.Empty() {
				targets = met
			}
		}
	}
	bar := r.preferenceBar(it, targets)
	return r.filter(targets, func(t *target) bool { return it.preference(t) >= bar })
}

// preferenceBar is the best preference that a new node can meet, or failing that
// an open one.
func (r *round) preferenceBar(it *item, targets bitset.Set) int64 {
	ofNew, ofOpen := int64(math.MinInt64), int64(math.MinInt64)
	for t := range targets.All() {
		if target := &r.targets[t]; target.template != nil {
			ofNew = max(ofNew, it.preference(target))
		} else {
			ofOpen = max(ofOpen, it.preference(target))
		}
	}
	return lo.Ternary(ofNew == math.MinInt64, ofOpen, ofNew)
}

func (it *item) preference(t *target) int64 {
	return lo.SumBy(it.members, func(class *model.PodClass) int64 { return class.Filter.Preference(t.node) })
}

// filter returns the targets that keep accepts. The result may be targets itself.
func (r *round) filter(targets bitset.Set, keep func(*target) bool) bitset.Set {
	kept, copied := targets, false
	for t := range targets.All() {
		if !keep(&r.targets[t]) {
			if !copied {
				kept, copied = slices.Clone(targets), true
			}
			kept.Remove(t)
		}
	}
	return kept
}
