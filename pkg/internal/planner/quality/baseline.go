package quality

import (
	"slices"

	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/budget"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// Baseline is how well the rules that moving some pods can affect are met before the move.
type Baseline struct {
	judge *Judge
	pods  []podBaseline
	// met holds the rules of affinity and anti-affinity that are met.
	met      []podRule
	spreads  []spreadBaseline
	replicas []replicaBaseline
}

type podBaseline struct {
	*model.Pod
	preference int64
	faulty     bool
}

type podRule struct {
	pod  *model.Pod
	rule *model.Rule
}

type spreadBaseline struct {
	*Spread
	excess func() int64
	before int64
}

type replicaBaseline struct {
	*Replicas
	before int64
}

// isMet judges a rule of affinity or anti-affinity for a pod that is bound.
func (r podRule) isMet() bool {
	others := r.rule.Counter.At(r.pod.Node)
	if r.rule.Self && r.rule.Counter.Sees(r.pod.Node) {
		others--
	}
	return lo.Ternary(r.rule.Kind == model.Repel, others == 0, others > 0)
}

// Of looks at pods that are bound, and at the pods that follow them.
func (j *Judge) Of(pods ...*model.Pod) *Baseline {
	b := &Baseline{judge: j}
	seen := map[any]bool{}
	note := func(r podRule) {
		if r.pod.Node != nil && r.isMet() {
			b.met = append(b.met, r)
		}
	}
	for _, pod := range pods {
		b.pods = append(b.pods, podBaseline{pod, pod.Class.Filter.Preference(pod.Node), j.Faulty(pod, pod.Node)})
		for i := range pod.Class.Rules {
			if rule := &pod.Class.Rules[i]; rule.Kind != model.Spread && rule.Soft && !j.IgnorePreferences {
				note(podRule{pod, rule})
			}
		}
		if group := j.ReplicasOf(pod); group != nil && !seen[group] {
			seen[group], b.replicas = true, append(b.replicas, replicaBaseline{group, group.excess()})
		}
		for _, counter := range pod.Class.Counters {
			if seen[counter] {
				continue
			}
			seen[counter] = true
			if spread := j.spreadOf[counter]; spread != nil {
				excess := spread.measure()
				b.spreads = append(b.spreads, spreadBaseline{spread, excess, excess()})
			}
			for _, follower := range j.followers[counter] {
				at := slices.IndexFunc(follower.Class.Rules, func(rule model.Rule) bool { return rule.Kind == model.Attract && rule.Counter == counter })
				note(podRule{follower, &follower.Class.Rules[at]})
			}
		}
	}
	return b
}

// Harm returns a hold if, now that the pods have moved, a measure of the given rank
// or above is worse. kube-scheduler would allow all of these, so only this check
// prevents them.
func (b *Baseline) Harm(rank Rank) *budget.Hold {
	for _, pod := range b.pods {
		if !pod.faulty && b.judge.Faulty(pod.Pod, pod.Node) {
			return budget.Holdf(plan.HoldPreference, "Pod %s would move to a node that the descheduler policy drains", pod.Name)
		}
		if rank >= Preferences && !b.judge.IgnorePreferences && pod.Class.Filter.Preference(pod.Node) < pod.preference {
			return budget.Holdf(plan.HoldPreference, "Pod %s would move to a node that it prefers less", pod.Name)
		}
	}
	for _, r := range b.met {
		if rank >= lo.Ternary(r.rule.Soft, Preferences, Requirements) && !r.isMet() {
			return budget.Holdf(plan.HoldPreference, "Pod %s would no longer meet a rule of %s on %s", r.pod.Name, r.rule.Cause, r.rule.Key().Label)
		}
	}
	for _, spread := range b.spreads {
		if rank >= spread.Rank() && spread.excess() > spread.before {
			return budget.Holdf(plan.HoldPreference, "The spread of pod %s over %s would get worse", spread.Owners[0].Name, spread.Key.Label)
		}
	}
	for _, group := range b.replicas {
		if rank >= Duplicates && group.excess() > group.before {
			return budget.Holdf(plan.HoldPreference, "Replicas of pod %s would share a node, which the descheduler policy's RemoveDuplicates would undo", group.Pods[0].Name)
		}
	}
	return nil
}
