package descheduler

import (
	"maps"
	"slices"

	"github.com/stowage-sh/stowage/pkg/internal/kube/strict"
)

type v1alpha1 struct {
	common   `json:",inline"`
	switches `json:",inline"`

	Strategies map[Strategy]struct {
		Enabled bool   `json:"enabled"`
		Weight  int    `json:"weight"`
		Params  params `json:"params"`
	} `json:"strategies"`
}

// params holds the arguments of every strategy of v1alpha1.
type params struct {
	scopeArgs `json:",inline"`

	Priority          *int32 `json:"thresholdPriority"`
	PriorityClassName string `json:"thresholdPriorityClassName"`
	NodeFit           bool   `json:"nodeFit"`

	NodeAffinityType        []string `json:"nodeAffinityType"`
	IncludeSoftConstraints  bool     `json:"includeSoftConstraints"`
	IncludePreferNoSchedule bool     `json:"includePreferNoSchedule"`
	ExcludedTaints          []string `json:"excludedTaints"`
	IncludedTaints          []string `json:"includedTaints"`

	Utilization thresholdArgs `json:"nodeResourceUtilizationThresholds"`
	Restarts    restartLimit  `json:"podsHavingTooManyRestarts"`
	FailedPods  failureFilter `json:"failedPods"`
	PodLifeTime struct {
		MaxSeconds *int64   `json:"maxPodLifeTimeSeconds"`
		States     []string `json:"states"`
		Phases     []string `json:"podStatusPhases"`
	} `json:"podLifeTime"`
	Duplicates struct {
		ExcludeOwnerKinds []string `json:"excludeOwnerKinds"`
	} `json:"removeDuplicates"`
}

// v1alpha1 makes each enabled strategy a profile, in the order of their names.
func (r *reader) v1alpha1(text []byte) *Policy {
	var written v1alpha1
	r.decode(text, &written, "")
	p := r.common(written.common)
	for _, name := range slices.Sorted(maps.Keys(written.Strategies)) {
		if !written.Strategies[name].Enabled {
			continue
		}
		strict.OneOf(&r.Checker, "a key of strategies", name, slices.Concat(descheduling, balancing)...)
		path, params := "strategies."+string(name)+".params", written.Strategies[name].Params
		rule := &Rule{Profile: "strategy-" + string(name) + "-profile", Strategy: name}
		rule.Evictor = r.evictor(evictorArgs{switches: written.switches, NodeFit: params.NodeFit && name != PodLifeTime}, path)
		r.limitPriority(rule.Evictor, params.Priority, params.PriorityClassName, path+".thresholdPriority", path+".thresholdPriorityClassName")
		params.apply(r, rule, path)
		p.Rules = append(p.Rules, rule)
	}
	return p
}

// apply passes the parameters on as the arguments of v1alpha2. The scope goes
// separately where the others are nested, so that a fault names its own path.
func (p params) apply(r *reader, rule *Rule, path string) {
	ignored := func(set bool, field string) {
		if set {
			r.warn("%s.%s has no effect on this strategy in v1alpha1; remove it", path, field)
		}
	}
	scope := p.scopeArgs
	if rule.Strategy.balances() && rule.Strategy != TopologySpread {
		ignored(scope.LabelSelector != nil, "labelSelector")
		scope.LabelSelector = nil
	}
	ignored(len(p.IncludedTaints) > 0, "includedTaints")
	switch rule.Strategy {
	case NodeTaints:
		rule.taints = taintFilter{IncludePreferNoSchedule: p.IncludePreferNoSchedule, Excluded: p.ExcludedTaints}
	case NodeAffinity:
		(&affinityArgs{Types: p.NodeAffinityType}).apply(r, rule, path)
	case TopologySpread:
		rule.HardSpreads, rule.SoftSpreads = true, p.IncludeSoftConstraints
	case Duplicates:
		rule.scope.ownerKinds.Exclude = p.Duplicates.ExcludeOwnerKinds
	case LowUtilization, HighUtilization:
		r.excludeOnly(p.Namespaces, path+".namespaces")
		rule.Utilization = r.utilization(rule.Strategy, p.Utilization, path+".nodeResourceUtilizationThresholds")
		r.sourceResources(rule.Utilization, path+".nodeResourceUtilizationThresholds")
	case TooManyRestarts:
		(&restartArgs{restartLimit: p.Restarts}).apply(r, rule, path+".podsHavingTooManyRestarts")
	case FailedPods:
		(&failedArgs{failureFilter: p.FailedPods}).apply(r, rule, path+".failedPods")
	case PodLifeTime:
		life := p.PodLifeTime
		r.Require(life.MaxSeconds != nil, "%s.podLifeTime.maxPodLifeTimeSeconds is missing; set it to an age in seconds", path)
		allOf(r, path+".podLifeTime.podStatusPhases", life.Phases, lifeTimeStates...)
		(&lifeTimeArgs{MaxSeconds: life.MaxSeconds, States: slices.Concat(life.States, life.Phases)}).apply(r, rule, path+".podLifeTime")
	}
	scope.apply(r, rule, path)
}
