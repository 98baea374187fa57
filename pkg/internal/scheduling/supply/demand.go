package supply

import (
	"slices"

	"github.com/stowage-sh/stowage/pkg/internal/kube/resources"
	"github.com/stowage-sh/stowage/pkg/internal/model"
)

// Demand is what a set of pods asks of the node that they share.
type Demand struct {
	Need resources.Vector
	// Addressed counts the pods that need an address.
	Addressed int
	filters   []*model.Filter
	// bound holds the keys on which the node's domain matters to some rule.
	bound []*model.Key
	// hostRules is set if it matters which DaemonSet pods share the node.
	hostRules bool
}

// DemandOf sums up pods, one for each entry of classes.
func (s *Supply) DemandOf(classes []*model.PodClass) *Demand {
	c := &Demand{Need: make(resources.Vector, len(s.Snapshot.Schema))}
	var shared []model.SharedVolume
	bind := func(key *model.Key) {
		if !key.PerNode && !slices.Contains(c.bound, key) {
			c.bound = append(c.bound, key)
		}
	}
	var last *model.PodClass
	for _, class := range classes {
		c.Addressed += class.Addresses()
		if c.Need.Add(class.Requests); class == last {
			continue
		}
		last = class
		if !slices.Contains(c.filters, class.Filter) {
			c.filters = append(c.filters, class.Filter)
		}
		c.hostRules = c.hostRules || len(class.Rules) > 0
		for _, rule := range class.Rules {
			bind(rule.Key())
		}
		for _, counter := range class.Counters {
			bind(counter.Key)
		}
		for _, volume := range class.SharedVolumes {
			if !slices.Contains(shared, volume) {
				shared = append(shared, volume)
				c.Need[volume.Resource]++
			}
		}
	}
	return c
}

// KeepZone makes the node's zone matter, whatever its pods ask for.
func (c *Demand) KeepZone(snap *model.Snapshot) {
	c.bound = append(c.bound, snap.Keys[model.ZoneKey])
}

// Substitutes reports whether the demand's rules hold on other as they do on planned.
func (c *Demand) Substitutes(planned, other *Template) bool {
	if planned == other {
		return true
	}
	return c.Alike(planned, other) && !slices.ContainsFunc(c.filters, func(filter *model.Filter) bool { return !filter.Accepts(other.Node) })
}

// KeepsPreferences reports whether every pod likes other at least as much as planned.
func (c *Demand) KeepsPreferences(planned, other *Template) bool {
	return !slices.ContainsFunc(c.filters, func(filter *model.Filter) bool {
		return filter.Preference(other.Node) < filter.Preference(planned.Node)
	})
}

// Alike reports whether one launch could name offers of both templates, and the
// demand's rules on other pods would not notice which it got.
func (c *Demand) Alike(a, b *Template) bool {
	if a.NodePool != b.NodePool || a.CapacityType != b.CapacityType || a.Choice != b.Choice {
		return false
	}
	if slices.ContainsFunc(c.bound, func(key *model.Key) bool { return a.Node.Domains[key.ID] != b.Node.Domains[key.ID] }) {
		return false
	}
	return !c.hostRules || slices.Equal(countedDaemons(a), countedDaemons(b))
}

// countedDaemons returns the template's DaemonSets that some rule can see.
func countedDaemons(t *Template) []*model.Pod {
	var counted []*model.Pod
	for _, set := range t.Daemons {
		if len(set.Class.Counters) > 0 {
			counted = append(counted, set)
		}
	}
	return counted
}

// Alternatives yields, cheapest first, the offers that could take the demand in place
// of one of planned. It does not look at limits, counts or addresses.
func (c *Demand) Alternatives(planned *Template) func(yield func(*Offer) bool) {
	return func(yield func(*Offer) bool) {
		verdicts := map[*Template]bool{}
		for _, offer := range planned.NodePool.Offers {
			if !c.Need.Fits(offer.Room) || offer.Unavailable != "" {
				continue
			}
			substitutes, known := verdicts[offer.Template]
			if !known {
				substitutes = c.Substitutes(planned, offer.Template)
				verdicts[offer.Template] = substitutes
			}
			if substitutes && !yield(offer) {
				return
			}
		}
	}
}

// Shortfall returns a minValues that the demand's holders do not reach, or nil.
func (c *Demand) Shortfall(planned *Template) *Shortfall {
	if !planned.HasMinValues() {
		return nil
	}
	breadth := planned.NodePool.NewBreadth(0)
	for offer := range c.Alternatives(planned) {
		if breadth.Add(offer); breadth.Enough() {
			break
		}
	}
	return breadth.Shortfall()
}
