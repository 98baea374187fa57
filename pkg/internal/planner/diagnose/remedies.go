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
	// maxGates is the most rules that one remedy gets an offer past.
	maxGates = 4
	// maxTries bounds the remedies that are simulated for each number of rules.
	maxTries    = 12
	maxRemedies = 3
)

// How much an edit takes from what its object's author wanted. Only the order matters.
const (
	sizeSlip    = 0.1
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
	field string
	size  float64
	// apply gets a cluster whose slices and maps it may change, but not their objects.
	apply func(*model.Cluster)
}

// way is a set of edits that are made together.
type way []edit

func (w way) size() float64 { return lo.SumBy(w, func(e edit) float64 { return e.size }) }

func (e edit) id() string { return e.Kind + " " + e.Name + " " + e.field }

func (w way) id() string {
	return strings.Join(slices.Sorted(slices.Values(lo.Map(w, func(e edit, _ int) string { return e.id() }))), "\n")
}

func either(edits ...edit) []way { return lo.Map(edits, func(e edit, _ int) way { return way{e} }) }

// combine returns the ways to take one way from each list.
func combine(lists [][]way) []way {
	// A pod can have any number of selectors, each with several ways.
	const most = 32
	ways := []way{nil}
	for _, list := range lists {
		ways = lo.CrossJoinBy2(ways, list, func(a, b way) way { return lo.UniqBy(slices.Concat(a, b), edit.id) })
		ways = ways[:min(len(ways), most)]
	}
	return ways
}

// witness is an offer and the gates that it fails.
type witness struct {
	offer  *supply.Offer
	failed []*gate
	// oddness counts the reasons to take another offer first.
	oddness int
}

// remedies looks for the offers that fail fewest rules, among all that the pools'
// classes have. It words the edits that each would need, and keeps those with which
// a new plan does place the pod.
func (e *examiner) remedies(ctx context.Context, s simulation) []Remedy {
	var byFailures [maxGates + 1][]witness
	for _, source := range e.stock.NodePools {
		own := e.gates(source)
		for _, w := range witnesses(source.Offers, own) {
			byFailures[len(w.failed)] = append(byFailures[len(w.failed)], w)
		}
		required := e.requirementGates(source)
		outside := slices.DeleteFunc(e.stock.Widened(source.Pool, e.pod.Class), func(offer *supply.Offer) bool {
			return lo.EveryBy(required, func(g gate) bool { return g.passes(offer) })
		})
		architectures := lo.UniqMap(source.Offers, architecture)
		for _, w := range witnesses(outside, slices.Concat(required, own)) {
			// The pod's image may not run on an architecture that is new to the pool.
			if !slices.Contains(architectures, architecture(w.offer, 0)) {
				w.oddness++
			}
			byFailures[len(w.failed)] = append(byFailures[len(w.failed)], w)
		}
	}

	remedies := []Remedy{}
	for _, level := range byFailures {
		ways := e.waysFor(level)
		for _, w := range ways[:min(len(ways), maxTries)] {
			remedy, works := s.try(ctx, w)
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

// witnesses leaves out the offers that fail too many gates, or one that no edit opens.
func witnesses(offers []*supply.Offer, gates []gate) (found []witness) {
offers:
	for _, offer := range offers {
		w := witness{offer: offer, oddness: lo.Ternary(offer.Specialized, 1, 0)}
		for i := range gates {
			if g := &gates[i]; !g.passes(offer) {
				if w.failed = append(w.failed, g); g.mend == nil || len(w.failed) > maxGates {
					continue offers
				}
			}
		}
		found = append(found, w)
	}
	return found
}

// waysFor returns the smallest way for each set of fields, the smallest of them first.
// Among equals, the offer is ordinary and cheap.
func (e *examiner) waysFor(level []witness) []way {
	slices.SortStableFunc(level, func(a, b witness) int {
		return cmp.Or(a.oddness-b.oddness, cmp.Compare(a.offer.Price, b.offer.Price))
	})
	var best []way
	at := map[string]int{}
	for _, w := range level {
		ways := combine(lo.Map(w.failed, func(g *gate, _ int) []way { return g.mend(w.offer) }))
		if len(w.failed) == 0 {
			// The pod could have this node alone, but not beside the plan's other nodes.
			ways = e.relaxSpreads()
		}
		for _, candidate := range ways {
			id := candidate.id()
			if i, known := at[id]; !known {
				at[id], best = len(best), append(best, candidate)
			} else if candidate.size() < best[i].size() {
				best[i] = candidate
			}
		}
	}
	slices.SortStableFunc(best, func(a, b way) int { return cmp.Or(len(a)-len(b), cmp.Compare(a.size(), b.size())) })
	return best
}

// simulation plans edited copies of a cluster.
type simulation struct {
	cluster *model.Cluster
	options provision.Options
	pod     string
	before  *plan.Plan
}

// try simulates a way. Other waiting pods may take the room that it makes under a
// limit, so if it fails, it is tried again with limits that hold them too.
func (s simulation) try(ctx context.Context, w way) (Remedy, bool) {
	remedy, works := s.judge(ctx, w)
	if works || !slices.ContainsFunc(s.cluster.NodePools, func(pool *karpv1.NodePool) bool { return len(pool.Spec.Limits) > 0 }) {
		return remedy, works
	}
	w = slices.DeleteFunc(slices.Clone(w), func(e edit) bool { return strings.HasPrefix(e.field, limitField) })
	unlimited := s.edited(w)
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
	return s.judge(ctx, append(w, raised...))
}

func (s simulation) judge(ctx context.Context, w way) (Remedy, bool) {
	after := provision.Plan(ctx, s.edited(w), s.options)
	stranded := func(result *plan.Plan) []string {
		return lo.Map(result.Unschedulable, func(u plan.Unschedulable, _ int) string { return u.Pod })
	}
	place := placeIn(after, s.pod)
	return Remedy{Changes: lo.Map(w, func(e edit, _ int) Change { return e.Change }), Result: place},
		place != "" && lo.Every(stranded(s.before), stranded(after))
}

func (s simulation) edited(w way) *model.Cluster {
	cluster := *s.cluster
	cluster.Pods, cluster.NodePools, cluster.Subnets = slices.Clone(cluster.Pods), slices.Clone(cluster.NodePools), maps.Clone(cluster.Subnets)
	for _, e := range w {
		e.apply(&cluster)
	}
	return &cluster
}
