package diagnose

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/provision"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling/supply"
	"github.com/stowage-sh/stowage/pkg/plan"
)

const (
	// maxFailed is the most rules that one remedy gets an offer past.
	maxFailed = 4
	// maxTries bounds the remedies that are simulated for each number of rules.
	maxTries    = 12
	maxRemedies = 3
)

// How much an edit takes from what its object's author wanted. Only the order matters.
const (
	sizeTypo    = 0.1
	sizeGrant   = 0.3
	sizeWiden   = 0.4
	sizeRestate = 0.6
	sizeRelax   = 0.7
	sizeDrop    = 0.9
)

// edit is a change that can be simulated.
type edit struct {
	Change
	// field is equal for edits of one object that differ only in the value.
	field       string
	size        float64
	raisesLimit bool
	// apply gets a cluster whose slices and maps it may change, but not their objects.
	apply func(*model.Cluster)
}

// fix is a set of edits that are made together.
type fix []edit

func (f fix) size() float64 { return lo.SumBy(f, func(e edit) float64 { return e.size }) }

func (e edit) id() string { return e.Kind + " " + e.Name + " " + e.field }

func (f fix) id() string {
	return strings.Join(slices.Sorted(slices.Values(lo.Map(f, func(e edit, _ int) string { return e.id() }))), "\n")
}

// anyOf makes each edit a fix of its own.
func anyOf(edits ...edit) []fix { return lo.Map(edits, func(e edit, _ int) fix { return fix{e} }) }

// oneOfEach returns the combinations of one fix from each list.
func oneOfEach(lists [][]fix) []fix {
	// A pod can have any number of selectors, each with several fixes.
	const most = 32
	fixes := []fix{nil}
	for _, list := range lists {
		fixes = lo.Take(lo.CrossJoinBy2(fixes, list, func(a, b fix) fix { return lo.UniqBy(slices.Concat(a, b), edit.id) }), most)
	}
	return fixes
}

// nearMiss is an offer and the checks that it fails.
type nearMiss struct {
	offer  *supply.Offer
	failed []*check
	// drawbacks counts the reasons to take another offer first.
	drawbacks int
}

// remedies looks for the offers that fail fewest rules, among all that the pools'
// classes have. It words the edits that each would need, and keeps those with which
// a new plan does place the pod.
func (c *checker) remedies(ctx context.Context, s simulation) []Remedy {
	var misses []nearMiss
	for _, pool := range c.supply.NodePools {
		own, required := c.checks(pool), c.requirementChecks(pool)
		outside := slices.DeleteFunc(c.supply.Widened(pool.Pool, c.pod.Class), func(offer *supply.Offer) bool {
			return lo.EveryBy(required, func(test check) bool { return test.passes(offer) })
		})
		architectures := lo.UniqMap(pool.Offers, architecture)
		misses = append(misses, nearMisses(pool.Offers, own, architectures)...)
		misses = append(misses, nearMisses(outside, slices.Concat(required, own), architectures)...)
	}
	slices.SortStableFunc(misses, func(a, b nearMiss) int {
		return cmp.Or(len(a.failed)-len(b.failed), a.drawbacks-b.drawbacks, cmp.Compare(a.offer.Price, b.offer.Price))
	})

	remedies := []Remedy{}
	for _, level := range lo.PartitionBy(misses, func(miss nearMiss) int { return len(miss.failed) }) {
		for _, f := range lo.Take(c.smallestFixes(level), maxTries) {
			remedy, works := s.try(ctx, f)
			if works && !slices.ContainsFunc(remedies, func(known Remedy) bool { return lo.Every(remedy.Changes, known.Changes) }) {
				remedies = append(remedies, remedy)
			}
			if len(remedies) == maxRemedies || ctx.Err() != nil {
				return remedies
			}
		}
		if len(remedies) > 0 {
			break
		}
	}
	return remedies
}

func architecture(offer *supply.Offer, _ int) string {
	return offer.Type.Labels[corev1.LabelArchStable]
}

// nearMisses leaves out the offers that fail too many checks, or one that no edit gets them past.
func nearMisses(offers []*supply.Offer, checks []check, architectures []string) (found []nearMiss) {
offers:
	for _, offer := range offers {
		// The pod's image may not run on an architecture that is new to the pool.
		miss := nearMiss{offer: offer, drawbacks: lo.Count([]bool{offer.Specialized, !slices.Contains(architectures, architecture(offer, 0))}, true)}
		for i := range checks {
			if test := &checks[i]; !test.passes(offer) {
				if miss.failed = append(miss.failed, test); test.fixes == nil || len(miss.failed) > maxFailed {
					continue offers
				}
			}
		}
		found = append(found, miss)
	}
	return found
}

// smallestFixes returns the smallest fix for each set of fields, the smallest of them first.
// Among equals, it takes that of the earlier offer.
func (c *checker) smallestFixes(level []nearMiss) []fix {
	var best []fix
	at := map[string]int{}
	for _, miss := range level {
		fixes := oneOfEach(lo.Map(miss.failed, func(test *check, _ int) []fix { return test.fixes(miss.offer) }))
		if len(miss.failed) == 0 {
			// The pod could have this node alone, but not beside the plan's other nodes.
			fixes = c.relaxSpreads()
		}
		for _, candidate := range fixes {
			id := candidate.id()
			if i, known := at[id]; !known {
				at[id], best = len(best), append(best, candidate)
			} else if candidate.size() < best[i].size() {
				best[i] = candidate
			}
		}
	}
	slices.SortStableFunc(best, func(a, b fix) int { return cmp.Or(len(a)-len(b), cmp.Compare(a.size(), b.size())) })
	return best
}

// simulation plans edited copies of a cluster.
type simulation struct {
	cluster *model.Cluster
	options provision.Options
	pod     string
	before  *plan.Plan
}

// try simulates a fix. Other waiting pods may take the room that it makes under a
// limit, so if it fails, it is tried again with limits that hold them too.
func (s simulation) try(ctx context.Context, f fix) (Remedy, bool) {
	remedy, works := s.judge(ctx, f)
	if works || !slices.ContainsFunc(s.cluster.NodePools, func(pool *karpv1.NodePool) bool { return len(pool.Spec.Limits) > 0 }) {
		return remedy, works
	}
	f = slices.DeleteFunc(slices.Clone(f), func(e edit) bool { return e.raisesLimit })
	unlimited := s.edited(f)
	for _, pool := range s.cluster.NodePools {
		editPool(unlimited, pool.Name, liftLimits)
	}
	outcome := provision.Run(ctx, unlimited, s.options, false)
	pod, _ := lo.Find(outcome.Supply.Snapshot.Pods, func(pod *model.Pod) bool { return pod.Name == s.pod })
	if pod.Node == nil || pod.Node.Pool == nil {
		return Remedy{}, false
	}
	pool, _ := lo.Find(s.cluster.NodePools, func(pool *karpv1.NodePool) bool { return pool.Name == pod.Node.Pool.Name })
	raised := limitsFor(pool, pod.Node.Pool)
	if len(raised) == 0 {
		return Remedy{}, false
	}
	return s.judge(ctx, append(f, raised...))
}

func (s simulation) judge(ctx context.Context, f fix) (Remedy, bool) {
	after := provision.Plan(ctx, s.edited(f), s.options)
	podOf := func(u plan.Unschedulable, _ int) string { return u.Pod }
	place := placeIn(after, s.pod)
	return Remedy{Changes: lo.Map(f, func(e edit, _ int) Change { return e.Change }), Result: place},
		place != "" && lo.Every(lo.Map(s.before.Unschedulable, podOf), lo.Map(after.Unschedulable, podOf))
}

func (s simulation) edited(f fix) *model.Cluster {
	cluster := *s.cluster
	cluster.Pods, cluster.NodePools, cluster.Subnets = slices.Clone(cluster.Pods), slices.Clone(cluster.NodePools), maps.Clone(cluster.Subnets)
	for _, e := range f {
		e.apply(&cluster)
	}
	return &cluster
}
