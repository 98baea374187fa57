package placement

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling/supply"
)

// bindAllDirectly covers the one case in which the packer is stricter than
// kube-scheduler: a spread over hosts that all have a pod already. The packer
// counts the emptiest host as 0, which is true only if a node is launched.
func (p *placer) bindAllDirectly() bool {
	raised := func(class *model.PodClass) bool {
		return slices.ContainsFunc(class.Rules, func(rule model.Rule) bool {
			return spreadsOverHosts(&rule) && rule.Counter.Least(rule.MinDomains) > 0
		})
	}
	if !slices.ContainsFunc(p.classes, raised) {
		return false
	}
	fork, waiting := p.snap.Fork(), maps.Clone(p.waiting)
	if p.bindDirectly(); !slices.ContainsFunc(p.classes, func(class *model.PodClass) bool { return len(p.waiting[class]) > 0 }) {
		return true
	}
	p.snap.Revert(fork)
	p.waiting, p.bound = waiting, nil
	return false
}

func spreadsOverHosts(rule *model.Rule) bool {
	return rule.Kind == model.Spread && rule.Key().PerNode && !rule.Soft
}

// bindDirectly binds waiting pods to open nodes for as long as any will go.
func (p *placer) bindDirectly() {
	slices.SortStableFunc(p.classes, func(a, b *model.PodClass) int { return cmp.Compare(b.Priority, a.Priority) })
	for before := -1; len(p.bound) > before; {
		before = len(p.bound)
		for _, class := range p.classes {
			for _, node := range p.open {
				if len(p.waiting[class]) == 0 {
					break
				}
				if p.accepts(class, node) {
					p.bind(class, node)
				}
			}
		}
	}
}

func (p *placer) accepts(class *model.PodClass, node *model.Node) bool {
	if !Fits(class, node) {
		return false
	}
	if at := slices.IndexFunc(p.Launches, func(launch *Launch) bool { return launch.Node == node }); at >= 0 {
		return p.Launches[at].Takes(p.supply, p.waiting[class][0])
	}
	return len(p.Launches) == 0 || !breaksHostSpread(class, node)
}

// breaksHostSpread reports whether a pod would break a spread over hosts if one were empty.
// Nodes boot one by one, and each is an empty host while it does.
func breaksHostSpread(class *model.PodClass, node *model.Node) bool {
	return slices.ContainsFunc(class.Rules, func(rule model.Rule) bool {
		return spreadsOverHosts(&rule) && rule.Self && rule.Counter.At(node) >= rule.MaxSkew
	})
}

// Takes reports whether a launch can take one more pod, which has no node and
// passes kube-scheduler's filters there.
func (l *Launch) Takes(supply *supply.Supply, pod *model.Pod) bool {
	if broken := breaksHostSpread(pod.Class, l.Node); broken || !supply.Strict() {
		return !broken
	}
	// More pods could leave it with too few offers that hold them.
	defer supply.Snapshot.Revert(supply.Snapshot.Fork())
	supply.Snapshot.Bind(pod, l.Node)
	return l.Demand(supply).Shortfall(l.Offer.Template) == nil
}

// placeRest tries the pods that the rounds left, one at a time and under the
// filters alone, so that a pod is refused only if it really has no place.
func (p *placer) placeRest(ctx context.Context) {
	for launched := true; launched && ctx.Err() == nil; {
		p.bindDirectly()
		launched = false
		for _, class := range p.classes {
			if len(p.waiting[class]) == 0 || p.NoLaunches {
				continue
			}
			if offer := p.cheapestLaunch(class); offer != nil {
				p.bind(class, p.launch(offer, false))
				launched = true
			}
		}
	}
}

func (p *placer) cheapestLaunch(class *model.PodClass) (best *supply.Offer) {
	price := func(offer *supply.Offer) float64 { return offer.Price * (1 + offer.Template.Surcharge()) }
	for _, template := range p.supply.Templates {
		trial := p.supply.Try(class, template)
		p.Limited = p.Limited || trial.Stage == supply.OverLimit || trial.Stage == supply.NoAddresses
		if trial.Stage != supply.Launchable {
			continue
		}
		if best == nil || cmp.Or(cmp.Compare(best.Template.NodePool.Weight, template.NodePool.Weight), cmp.Compare(price(trial.Offer), price(best))) < 0 {
			best = trial.Offer
		}
	}
	return best
}
