package diagnose

import (
	"fmt"
	"slices"

	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/explain"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/provision"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling/supply"
)

// checker holds the offers of pools against one pod that has no node. Without a pod,
// it applies only the pools' own rules.
type checker struct {
	supply *supply.Supply
	snap   *model.Snapshot
	pod    *model.Pod
	demand *supply.Demand
	// required holds the pod's rules on other pods that are not preferences.
	required []*model.Rule

	broken   func(*supply.Template) []*model.Rule
	nearKey  func(string) string
	narrowed func(*supply.NodePool) narrowing
}

type narrowing struct {
	all  supply.Count
	cuts []supply.Cut
}

func newChecker(available *supply.Supply, pod *model.Pod) *checker {
	c := &checker{supply: available, snap: available.Snapshot, pod: pod, demand: available.DemandOf(nil)}
	if pod != nil {
		c.demand = available.DemandOf([]*model.PodClass{pod.Class})
		c.required = lo.Reject(lo.ToSlicePtr(pod.Class.Rules), func(rule *model.Rule, _ int) bool { return rule.Soft })
	}
	c.broken = memo(c.brokenOn)
	c.nearKey = memo(func(key string) string { return explain.NearKey(available, key) })
	c.narrowed = memo(func(pool *supply.NodePool) (n narrowing) {
		n.all, n.cuts = supply.Narrowing(pool.Pool)
		return n
	})
	return c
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
func (c *checker) brokenOn(template *supply.Template) []*model.Rule {
	defer c.snap.Revert(c.snap.Fork())
	node := c.supply.Launch(template.Offers[0])
	return lo.Reject(c.required, func(rule *model.Rule, _ int) bool { return scheduling.Holds(rule, node) })
}

// funnel also returns the offers that pass every rule, cheapest first.
func (c *checker) funnel(pool *supply.NodePool) (f Funnel, left []*supply.Offer) {
	f = Funnel{NodePool: pool.Name, Problem: explain.Idle(pool).String(), Steps: []Step{}}
	if pool.Fault == supply.Unusable {
		return f, nil
	}
	n := c.narrowed(pool)
	last := n.all
	step := func(rule string, count supply.Count) {
		if len(f.Steps) == 0 || last.Types > 0 {
			f.Steps = append(f.Steps, Step{rule, last.Types - count.Types, count.Types, last.Offerings - count.Offerings, count.Offerings})
			last = count
		}
	}
	step(fmt.Sprintf("%s %q", pool.Cloud.Class.Kind, pool.Object.Spec.Template.Spec.NodeClassRef.Name), n.all)
	for _, cut := range n.cuts {
		step("requirement "+cutText(cut), cut.Left)
	}
	left = slices.Clone(pool.Offers)
	step(lo.Ternary(pool.Fault == supply.NoFault || pool.Fault == supply.DaemonSetsDoNotFit, "room for DaemonSets", "the pool's other settings"), countOf(left))
	for _, test := range c.checks(pool) {
		left = slices.DeleteFunc(left, func(offer *supply.Offer) bool { return !test.passes(offer) })
		step(test.rule, countOf(left))
	}
	if len(left) > 0 {
		f.Cheapest = new(provision.Describe(left[0]))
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
