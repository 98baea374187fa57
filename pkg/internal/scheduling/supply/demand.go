package supply

import (
	"iter"
	"slices"

	"github.com/samber/lo"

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
	d := &Demand{Need: make(resources.Vector, len(s.Snapshot.Schema))}
	var shared []model.SharedVolume
	bind := func(key *model.Key) {
		if !key.PerNode && !slices.Contains(d.bound, key) {
			d.bound = append(d.bound, key)
		}
	}
	var last *model.PodClass
	for _, class := range classes {
		d.Addressed += class.Addresses()
		if d.Need.Add(class.Requests); class == last {
			continue
		}
		last = class
		if !slices.Contains(d.filters, class.Filter) {
			d.filters = append(d.filters, class.Filter)
		}
		d.hostRules = d.hostRules || len(class.Rules) > 0
		for _, rule := range class.Rules {
			bind(rule.Key())
		}
		for _, counter := range class.Counters {
			bind(counter.Key)
		}
		for _, volume := range class.SharedVolumes {
			if !slices.Contains(shared, volume) {
				shared = append(shared, volume)
				d.Need[volume.Resource]++
			}
		}
	}
	return d
}

// KeepZone makes the node's zone matter, whatever its pods ask for.
func (d *Demand) KeepZone(snap *model.Snapshot) {
	d.bound = append(d.bound, snap.Keys[model.ZoneKey])
}

// substitutes reports whether the demand's rules hold on other as they do on planned.
func (d *Demand) substitutes(planned, other *Template) bool {
	return planned == other || d.Alike(planned, other) && lo.EveryBy(d.filters, func(filter *model.Filter) bool { return filter.Accepts(other.Node) })
}

// KeepsPreferences reports whether every pod likes other at least as much as planned.
func (d *Demand) KeepsPreferences(planned, other *Template) bool {
	return !slices.ContainsFunc(d.filters, func(filter *model.Filter) bool {
		return filter.Preference(other.Node) < filter.Preference(planned.Node)
	})
}

// Alike reports whether one launch could name offers of both templates, and the
// demand's rules on other pods would not notice which it got.
func (d *Demand) Alike(a, b *Template) bool {
	if a.NodePool != b.NodePool || a.CapacityType != b.CapacityType || a.Choice != b.Choice {
		return false
	}
	if slices.ContainsFunc(d.bound, func(key *model.Key) bool { return a.Node.Domains[key.ID] != b.Node.Domains[key.ID] }) {
		return false
	}
	return !d.hostRules || slices.Equal(a.countedDaemons, b.countedDaemons)
}

// Alternatives yields, cheapest first, the offers that could take the demand in place
// of one of planned. It does not look at limits, counts or addresses.
func (d *Demand) Alternatives(planned *Template) iter.Seq[*Offer] {
	return func(yield func(*Offer) bool) {
		verdicts := map[*Template]bool{}
		for _, offer := range planned.NodePool.Offers {
			if !d.Need.Fits(offer.Room) || offer.Unavailable != "" {
				continue
			}
			substitutes, known := verdicts[offer.Template]
			if !known {
				substitutes = d.substitutes(planned, offer.Template)
				verdicts[offer.Template] = substitutes
			}
			if substitutes && !yield(offer) {
				return
			}
		}
	}
}

// Shortfall returns a minValues that the demand's holders do not reach, or nil.
func (d *Demand) Shortfall(planned *Template) *Shortfall {
	if !planned.HasMinValues() {
		return nil
	}
	breadth := planned.NodePool.NewBreadth(0)
	for offer := range d.Alternatives(planned) {
		if breadth.Add(offer); breadth.Enough() {
			break
		}
	}
	return breadth.Shortfall()
}
