package rebalance

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/descheduler"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/packing"
	"github.com/stowage-sh/stowage/pkg/internal/planner/placement"
	"github.com/stowage-sh/stowage/pkg/internal/planner/quality"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling/supply"
)

const (
	// MaxAvoided is the most nodes that are closed for one pod or move.
	MaxAvoided = 25
	// maxDestinations bounds the destinations that are judged in full for one pod.
	maxDestinations = 100
	// maxRivals bounds the nodes that a destination is compared with. A successor has
	// next to no chance of going to one that kube-scheduler ranks lower.
	maxRivals = 100
	// scoreSlack allows for rounding and for pods that bind meanwhile, and imageSlack
	// for ImageLocality, which favours the node that the pod has been running on.
	scoreSlack, imageSlack = 0.05, 1
	// repackEffort is ample for the pods of a few nodes.
	repackEffort packing.Effort = 0.3
)

var rebalancingTaint = corev1.Taint{Key: stowage.RebalancingTaintKey, Effect: corev1.TaintEffectNoSchedule}

// relocation is a wish to move one pod.
type relocation struct {
	rule *descheduler.Rule
	pod  *model.Pod
	rank quality.Rank
	why  string
	// gain is positive for a node that would help, and higher for one that helps more.
	// It is called while the pod has no node.
	gain      func(*model.Node) float64
	mayLaunch bool
}

// attempt stands for relocations that would fare alike.
type attempt struct {
	class      *model.PodClass
	from       *model.Node
	owner, why string
}

// search is the state of one relocation while its pod has no node.
type search struct {
	*planner
	relocation
	from         *model.Node
	before       *quality.Baseline
	destinations int
	avoid        []*model.Node
	// ranked holds the open nodes that accept the pod, once one of them would help.
	ranked []scheduling.Choice
	// judged holds, by rival, whether a move there would be harmless.
	judged map[*model.Node]bool
}

// relocate moves a pod if that is allowed and it has a better place.
func (p *planner) relocate(ctx context.Context, r relocation) bool {
	key := attempt{r.pod.Class, r.pod.Node, r.pod.Owner, r.why}
	if p.failed[key] || p.work >= maxWork || ctx.Err() != nil || !p.admitsMove(r.rule, r.pod, r.rank) {
		return false
	}
	p.work += relocationWork + len(p.Open)
	s := &search{planner: p, relocation: r, from: r.pod.Node, before: p.Judge.Of(r.pod), judged: map[*model.Node]bool{}}
	fork, launches := p.snap.Fork(), p.Launches
	p.snap.Unbind(r.pod)
	// A move that would spoil an earlier one waits for the next round.
	if !s.place() || !p.Holds(p.snap) {
		p.snap.Revert(fork)
		p.Launches, p.failed[key] = launches, true
		return false
	}
	p.work += weighWork * len(p.dependent)
	if slices.ContainsFunc(r.pod.Class.Rules, dependsOnOthers) {
		p.dependent = append(p.dependent, r.pod)
	}
	p.commit(&Move{Rule: r.rule, Pod: r.pod, From: s.from, Why: r.why, Avoid: s.avoid})
	return true
}

func (p *planner) commit(m *Move) {
	p.Ledger.SpendEviction(m.Pod)
	p.Moves, p.evicted[m.Pod.Name] = append(p.Moves, m), true
	// An evicted pod keeps its room while it shuts down, so no other may count on it.
	if m.Pod.Class != nil && m.Pod.Node != m.From {
		m.From.Free.Sub(m.Pod.Class.Requests)
	}
}

// place binds the pod where it gains most. At equal gain it prefers the nodes that
// are open, in kube-scheduler's order, then those that are closed for a moment or on
// their way, then a new one.
func (s *search) place() bool {
	if slices.ContainsFunc(s.Open, func(node *model.Node) bool {
		return !scheduling.Check(s.pod.Class, node).Rejected() && s.gainAt(node) > 0
	}) {
		s.ranked = s.ranking(s.Open)
	}
	closed, open := lo.FilterReject(lo.Map(s.ranked, func(choice scheduling.Choice, _ int) *model.Node { return choice.Node }),
		func(node *model.Node, _ int) bool { return kube.HasTaint(node.Object.Spec.Taints, rebalancingTaint) })
	nodesByGain := lo.GroupBy(slices.Concat(open, closed, s.Held, placement.Nodes(s.Launches)), s.gainAt)
	templatesByGain := map[float64][]*supply.Template{}
	if s.mayLaunch {
		templatesByGain = lo.GroupBy(s.Supply.Templates, func(template *supply.Template) float64 { return s.gainAt(template.Node) })
	}
	gains := slices.AppendSeq(slices.Collect(maps.Keys(nodesByGain)), maps.Keys(templatesByGain))
	slices.Sort(gains)
	for _, gain := range slices.Backward(slices.Compact(gains)) {
		if gain > 0 && (slices.ContainsFunc(nodesByGain[gain], s.settle) || s.launch(templatesByGain[gain])) {
			return true
		}
	}
	return false
}

func (s *search) ranking(nodes []*model.Node) []scheduling.Choice {
	choices := scheduling.Rank(s.pod.Class, s.Judge.Siblings(s.pod), nodes)
	s.work += len(nodes) + weighWork*len(choices)
	return choices
}

func (s *search) gainAt(node *model.Node) float64 {
	evictor := s.rule.Evictor
	if node == s.from || !s.pod.Class.Filter.Accepts(node) || evictor.NodeFit && !evictor.FitNodes.Matches(labels.Set(node.Labels)) {
		return 0
	}
	return s.gain(node)
}

// launch tries a new node of each template: the heaviest pool first, then the cheapest.
func (s *search) launch(templates []*supply.Template) bool {
	var offers []*supply.Offer
	for _, template := range templates {
		if trial := s.Supply.Try(s.pod.Class, template); trial.Stage == supply.Launchable {
			offers = append(offers, trial.Offer)
		}
	}
	slices.SortStableFunc(offers, func(a, b *supply.Offer) int {
		return cmp.Or(cmp.Compare(b.Template.NodePool.Weight, a.Template.NodePool.Weight), cmp.Compare(a.Price, b.Price))
	})
	for _, offer := range offers {
		fork := s.snap.Fork()
		// A new node can change what a move to another would harm.
		clear(s.judged)
		if node := s.Supply.Launch(offer); s.settle(node) {
			s.Launches = append(s.Launches, &placement.Launch{Node: node, Offer: offer})
			return true
		}
		s.snap.Revert(fork)
		clear(s.judged)
	}
	return false
}

// settle binds the pod to node if that does no harm, and the successor can be sent there.
func (s *search) settle(node *model.Node) bool {
	if s.destinations >= maxDestinations || !placement.Fits(s.pod.Class, node) || s.stillRepels(node) {
		return false
	}
	if s.destinations++; !s.harmless(node) || !s.steer(node) {
		return false
	}
	s.snap.Bind(s.pod, node)
	return true
}

// stillRepels reports whether a pod that this round has moved would keep the successor
// off node. Its ports and anti-affinity count where it was until it has shut down.
func (s *search) stillRepels(node *model.Node) bool {
	return slices.ContainsFunc(s.pod.Class.Rules, func(rule model.Rule) bool {
		key := rule.Key().ID
		return rule.Kind == model.Repel && !rule.Soft && node.Domains[key] != model.NoDomain && slices.ContainsFunc(s.Moves, func(m *Move) bool {
			return m.From.Domains[key] == node.Domains[key] && m.Pod.Class != nil && m.Pod.Class.CountedBy(rule.Counter)
		})
	})
}

func (s *search) harmless(node *model.Node) bool {
	if launch, isNew := lo.Find(s.Launches, func(launch *placement.Launch) bool { return launch.Node == node }); isNew && !launch.Takes(s.Supply, s.pod) {
		return false
	}
	defer s.snap.Revert(s.snap.Fork())
	s.snap.Bind(s.pod, node)
	return s.before.Harm(s.rank) == nil
}

// steer finds the nodes that kube-scheduler might prefer to target and that would
// do less good. It reports whether they can be closed to the successor.
func (s *search) steer(target *model.Node) bool {
	isTarget := func(choice scheduling.Choice) bool { return choice.Node == target }
	ranking := s.ranked
	if !slices.ContainsFunc(ranking, isTarget) {
		ranking = s.ranking(append(slices.Clip(s.Open), target))
	}
	own, _ := lo.Find(ranking, isTarget)
	rivals := lo.Filter(ranking, func(choice scheduling.Choice, at int) bool {
		return choice.Node != target && (at < maxRivals || choice.Node == s.from)
	})
	most := MaxAvoided
	if kube.Tolerates(&s.pod.Object.Spec, rebalancingTaint) {
		most = 0
	}
	gain := s.gainAt(target)
	// If doubtful rivals are too many, closing the certain ones has to do.
	for _, doubt := range []float64{1, 0} {
		s.avoid = nil
		for _, rival := range rivals {
			near := rival.Score+doubt*lo.Ternary[float64](rival.Node == s.from, imageSlack, scoreSlack) >= own.Score
			if near && len(s.avoid) <= most && (s.gainAt(rival.Node) < gain || !s.harmlessRival(rival.Node)) {
				s.avoid = append(s.avoid, rival.Node)
			}
		}
		if len(s.avoid) <= most {
			return true
		}
	}
	return false
}

func (s *search) harmlessRival(node *model.Node) bool {
	if !lo.HasKey(s.judged, node) {
		s.work += weighWork
		s.judged[node] = s.harmless(node)
	}
	return s.judged[node]
}

// repack replaces the launches from first on, each of which was chosen for one pod,
// with the cheapest nodes that hold all their pods as well.
func (p *planner) repack(ctx context.Context, first int) {
	single := p.Launches[first:]
	if len(single) < 2 {
		return
	}
	pods := lo.FlatMap(single, func(launch *placement.Launch, _ int) []*model.Pod { return launch.Pods() })
	fork, before := p.snap.Fork(), p.Judge.Of(pods...)
	for _, launch := range single {
		p.snap.RemoveNode(launch.Node)
	}
	packed := p.launchFor(ctx, pods)
	// The same price for fewer nodes is a gain too, whatever rounding makes of it.
	if len(placement.Unbound(pods)) > 0 || placement.Price(packed) > placement.Price(single)+1e-9 || before.Harm(quality.Preferences) != nil || !p.Holds(p.snap) {
		p.snap.Revert(fork)
		return
	}
	p.Launches = append(p.Launches[:first], packed...)
}

// launchFor puts pods on the cheapest new nodes.
func (p *planner) launchFor(ctx context.Context, pods []*model.Pod) []*placement.Launch {
	model.SortByName(pods)
	return placement.Pods(ctx, p.Supply, placement.Request{Pods: pods}, placement.Options{IgnorePreferences: p.Judge.IgnorePreferences, Effort: repackEffort}).Launches
}
