package diagnose

import (
	"fmt"
	"slices"

	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/explain"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling/supply"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// gate is one rule that an offer has to pass.
type gate struct {
	rule   string
	passes func(*supply.Offer) bool
	// mend returns the ways to let a failing offer pass. It is nil, or returns none,
	// if no edit would do.
	mend func(*supply.Offer) []way
}

// examiner holds the offers of pools against one pod that has no node. Without a pod,
// it applies only the pools' own rules.
type examiner struct {
	stock  *supply.Supply
	snap   *model.Snapshot
	pod    *model.Pod
	demand *supply.Demand

	broken   func(*supply.Template) []*model.Rule
	nearKey  func(string) string
	narrowed func(*supply.NodePool) narrowing
}

type narrowing struct {
	all  supply.Count
	cuts []supply.Cut
}

func newExaminer(stock *supply.Supply, pod *model.Pod) *examiner {
	e := &examiner{stock: stock, snap: stock.Snapshot, pod: pod, demand: stock.DemandOf(nil)}
	if pod != nil {
		e.demand = stock.DemandOf([]*model.PodClass{pod.Class})
	}
	e.broken = memo(e.brokenOn)
	e.nearKey = memo(func(key string) string { return explain.NearKey(stock, key) })
	e.narrowed = memo(func(source *supply.NodePool) (n narrowing) {
		n.all, n.cuts = supply.Narrowing(source.Pool)
		return n
	})
	return e
}

func memo[K comparable, V any](compute func(K) V) func(K) V {
	known := map[K]V{}
	return func(key K) V {
		value, found := known[key]
		if !found {
			value = compute(key)
			known[key] = value
		}
		return value
	}
}

// brokenOn returns the required rules that keep the pod off a new node of template.
func (e *examiner) brokenOn(template *supply.Template) (broken []*model.Rule) {
	defer e.snap.Revert(e.snap.Fork())
	node := e.stock.Launch(template.Offers[0])
	for i := range e.pod.Class.Rules {
		if rule := &e.pod.Class.Rules[i]; !rule.Soft && !scheduling.Holds(rule, node) {
			broken = append(broken, rule)
		}
	}
	return broken
}

// funnel also returns the offers that pass every rule, cheapest first.
func (e *examiner) funnel(source *supply.NodePool) (f Funnel, left []*supply.Offer) {
	f = Funnel{NodePool: source.Name, Problem: explain.Idle(source), Steps: []Step{}}
	if source.Unusable != "" && source.Problem == source.Unusable {
		return f, nil
	}
	n := e.narrowed(source)
	last := n.all
	step := func(rule string, count supply.Count) {
		if len(f.Steps) == 0 || last.Types > 0 {
			f.Steps = append(f.Steps, Step{rule, last.Types - count.Types, count.Types, last.Offerings - count.Offerings, count.Offerings})
			last = count
		}
	}
	step(fmt.Sprintf("EC2NodeClass %q", source.Object.Spec.Template.Spec.NodeClassRef.Name), n.all)
	for _, cut := range n.cuts {
		step("requirement "+cutText(cut), cut.Left)
	}
	left = slices.Clone(source.Offers)
	// A pool with a problem has templates only if its DaemonSets are that problem.
	stocked := slices.ContainsFunc(e.stock.Templates, func(template *supply.Template) bool { return template.NodePool == source })
	step(lo.Ternary(stocked, "room for DaemonSets", "the pool's other settings"), countOf(left))
	for _, g := range e.gates(source) {
		left = slices.DeleteFunc(left, func(offer *supply.Offer) bool { return !g.passes(offer) })
		step(g.rule, countOf(left))
	}
	if len(left) > 0 {
		f.Cheapest = &plan.Offering{InstanceType: left[0].Type.Name, Zone: left[0].Zone, CapacityType: left[0].CapacityType, HourlyPrice: left[0].Price}
	}
	return f, left
}

func countOf(offers []*supply.Offer) supply.Count {
	var tally supply.Tally
	for _, offer := range offers {
		tally.Add(offer.Type.Name, offer.Offering)
	}
	return tally.Count()
}
