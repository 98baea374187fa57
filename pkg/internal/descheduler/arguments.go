package descheduler

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The strategies of each extension point.
var (
	descheduling = []Strategy{NodeTaints, NodeAffinity, PodAntiAffinity, TooManyRestarts, FailedPods, PodLifeTime}
	balancing    = []Strategy{Duplicates, TopologySpread, LowUtilization, HighUtilization}
)

func (s Strategy) balances() bool { return slices.Contains(balancing, s) }

// arguments are a plugin's, as they are written.
type arguments interface {
	// apply checks them, and sets the rule's fields.
	apply(r *reader, rule *Rule, path string)
}

// newArguments returns nil for an unknown strategy.
func newArguments(strategy Strategy) arguments {
	return map[Strategy]arguments{
		NodeTaints: &taintArgs{}, NodeAffinity: &affinityArgs{}, PodAntiAffinity: &scoped{},
		TooManyRestarts: &restartArgs{}, FailedPods: &failedArgs{}, PodLifeTime: &lifeTimeArgs{},
		Duplicates: &duplicateArgs{}, TopologySpread: &spreadArgs{}, LowUtilization: &lowArgs{}, HighUtilization: &highArgs{},
	}[strategy]
}

type scopeArgs struct {
	Namespaces    nameFilter            `json:"namespaces"`
	LabelSelector *metav1.LabelSelector `json:"labelSelector"`
}

func (a scopeArgs) apply(r *reader, rule *Rule, path string) {
	rule.scope.namespaces = r.nameFilter(a.Namespaces, path+".namespaces")
	rule.scope.pods = r.labelSelector(a.LabelSelector, path+".labelSelector")
}

func (r *reader) nameFilter(f nameFilter, path string) nameFilter {
	r.Require(len(f.Include) == 0 || len(f.Exclude) == 0, "%s has both include and exclude; keep one", path)
	return f
}

// scoped is what most plugins' arguments start with.
type scoped struct {
	metav1.TypeMeta `json:",inline"`
	scopeArgs       `json:",inline"`
}

type taintArgs struct {
	scoped      `json:",inline"`
	taintFilter `json:",inline"`
}

func (a *taintArgs) apply(r *reader, rule *Rule, path string) {
	a.scoped.apply(r, rule, path)
	r.Require(len(a.Included) == 0 || len(a.Excluded) == 0, "%s has both includedTaints and excludedTaints; keep one", path)
	rule.taints = a.taintFilter
}

type affinityArgs struct {
	scoped `json:",inline"`

	Types []string `json:"nodeAffinityType"`
}

func (a *affinityArgs) apply(r *reader, rule *Rule, path string) {
	const required, preferred = "requiredDuringSchedulingIgnoredDuringExecution", "preferredDuringSchedulingIgnoredDuringExecution"
	a.scoped.apply(r, rule, path)
	r.Require(len(a.Types) > 0, "%s.nodeAffinityType is missing; list %s, %s or both", path, required, preferred)
	allOf(r, path+".nodeAffinityType", a.Types, required, preferred)
	rule.RequiredAffinity, rule.PreferredAffinity = slices.Contains(a.Types, required), slices.Contains(a.Types, preferred)
}

type spreadArgs struct {
	scoped `json:",inline"`

	Constraints []corev1.UnsatisfiableConstraintAction `json:"constraints"`
	// NodeFit changes nothing: a pod only ever moves to a place where it fits.
	NodeFit bool `json:"topologyBalanceNodeFit"`
}

func (a *spreadArgs) apply(r *reader, rule *Rule, path string) {
	a.scoped.apply(r, rule, path)
	allOf(r, path+".constraints", a.Constraints, corev1.DoNotSchedule, corev1.ScheduleAnyway)
	rule.HardSpreads = len(a.Constraints) == 0 || slices.Contains(a.Constraints, corev1.DoNotSchedule)
	rule.SoftSpreads = slices.Contains(a.Constraints, corev1.ScheduleAnyway)
}

type duplicateArgs struct {
	metav1.TypeMeta `json:",inline"`

	Namespaces        nameFilter `json:"namespaces"`
	ExcludeOwnerKinds []string   `json:"excludeOwnerKinds"`
}

func (a *duplicateArgs) apply(r *reader, rule *Rule, path string) {
	rule.scope.namespaces = r.nameFilter(a.Namespaces, path+".namespaces")
	rule.scope.ownerKinds.Exclude = a.ExcludeOwnerKinds
}
