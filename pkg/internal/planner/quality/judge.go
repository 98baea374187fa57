// Package quality measures how well running pods' rules are met. Consolidation and
// rebalancing are judged by the same ranked measures, so neither undoes the other.
package quality

import (
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-sh/stowage/pkg/internal/descheduler"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling/supply"
)

// Rank orders the measures, the most important first. A move that is made for one
// measure may worsen only those after it.
type Rank int

// The ranks.
const (
	// Faults are the taints, node affinity and anti-affinity that the policy repairs.
	Faults Rank = iota
	// Requirements are hard spreads and required pod affinity.
	Requirements
	// Preferences are soft spreads and all preferred affinity.
	Preferences
	Duplicates
	// Economy is utilisation and cost.
	Economy
)

// Options say which measures count.
type Options struct {
	IgnorePreferences bool
	// Policy is nil if nothing is rebalanced.
	Policy *descheduler.Policy
	// Conditions are those that the taint strategy treats as taints.
	Conditions []Condition
}

// Condition is a state of a node.
type Condition struct {
	Type   corev1.NodeConditionType
	Status corev1.ConditionStatus
}

// Judge holds the indexes for one snapshot.
type Judge struct {
	Options
	supply *supply.Supply
	// Rules holds the policy's rules by strategy.
	Rules map[descheduler.Strategy][]*descheduler.Rule
	// Spreads holds one entry for each counter that a spread reads, by first pod.
	Spreads  []*Spread
	spreadOf map[*model.Counter]*Spread
	siblings map[owner][]*model.Pod
	// followers holds the pods whose affinity reads each counter.
	followers   map[*model.Counter][]*model.Pod
	terminating []*model.Pod
	replicas    map[*model.Pod]*Replicas
}

type owner struct{ namespace, name string }

// New indexes the supply's snapshot.
func New(from *supply.Supply, options Options) *Judge {
	j := &Judge{
		Options: options, supply: from, spreadOf: map[*model.Counter]*Spread{}, siblings: map[owner][]*model.Pod{},
		followers: map[*model.Counter][]*model.Pod{}, replicas: map[*model.Pod]*Replicas{},
		Rules: lo.GroupBy(lo.FromPtr(options.Policy).Rules, func(rule *descheduler.Rule) descheduler.Strategy { return rule.Strategy }),
	}
	for _, pod := range from.Snapshot.Pods {
		if pod.Object.DeletionTimestamp != nil {
			j.terminating = append(j.terminating, pod)
		}
		if pod.Daemon {
			continue
		}
		if key := (owner{pod.Class.Namespace, pod.Owner}); key.name != "" {
			j.siblings[key] = append(j.siblings[key], pod)
		}
		for i := range pod.Class.Rules {
			switch rule := &pod.Class.Rules[i]; {
			case rule.Soft && options.IgnorePreferences:
			case rule.Kind == model.Attract:
				j.followers[rule.Counter] = append(j.followers[rule.Counter], pod)
			case rule.Kind == model.Spread:
				j.addSpread(pod, rule)
			}
		}
	}
	return j
}

// Siblings returns the pods of a pod's controller, itself included.
func (j *Judge) Siblings(pod *model.Pod) []*model.Pod {
	return j.siblings[owner{pod.Object.Namespace, pod.Owner}]
}
