package model

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// ruleBuilder turns what pods ask of other pods into a Snapshot's keys, counters and rules.
type ruleBuilder struct {
	snap      *Snapshot
	keys      map[string]*Key
	selectors map[string]*selector
	scopes    map[string]*Scope
	counters  map[string]*Counter
	// selecting holds the counters that choose their pods by terms.
	selecting []*Counter

	namespaceLabels map[string]labels.Set
	// selectedLabels holds the pod labels that some selector reads. No other
	// label tells one pod class from another.
	selectedLabels map[string]bool
}

func newRuleBuilder(snap *Snapshot, namespaces []*corev1.Namespace) *ruleBuilder {
	b := &ruleBuilder{
		snap: snap, keys: map[string]*Key{}, selectors: map[string]*selector{}, scopes: map[string]*Scope{}, counters: map[string]*Counter{},
		namespaceLabels: map[string]labels.Set{}, selectedLabels: map[string]bool{},
	}
	snap.Keys = []*Key{{ID: nodeKey, PerNode: true}, {ID: clusterKey}}
	b.key(corev1.LabelTopologyZone)
	for _, namespace := range namespaces {
		b.namespaceLabels[namespace.Name] = labels.Merge(namespace.Labels, labels.Set{corev1.LabelMetadataName: namespace.Name})
	}
	return b
}

func (b *ruleBuilder) key(label string) *Key {
	if b.keys[label] == nil {
		b.keys[label] = &Key{ID: len(b.snap.Keys), Label: label, PerNode: label == corev1.LabelHostname, domains: map[string]Domain{}}
		b.snap.Keys, b.snap.LabelsInUse[label] = append(b.snap.Keys, b.keys[label]), true
	}
	return b.keys[label]
}

// addRules turns what a new class asks of other pods into rules and counters.
func (b *ruleBuilder) addRules(class *PodClass) {
	b.addPortRules(class)
	b.addClaimRules(class)
	b.addDiskRules(class)
	b.addSpreadRules(class, corev1.DoNotSchedule)
	b.addSpreadRules(class, corev1.ScheduleAnyway)

	var required []kube.AffinityTerm
	for _, source := range kube.AffinityTerms(class.example.Spec.Affinity) {
		switch {
		case source.Anti:
			b.addAntiAffinity(class, source)
		case source.Soft:
			b.addAffinity(class, source)
		default:
			required = append(required, source)
		}
	}
	b.addAffinity(class, required...)
}

// counter returns the one counter with these properties. Name tells apart
// counters that have no terms.
func (b *ruleBuilder) counter(name string, key *Key, scope *Scope, terms ...*term) *Counter {
	id := identity{}.text(name).number(int64(key.ID)).flag(scope != nil)
	if scope != nil {
		id = id.number(int64(scope.id))
	}
	for _, t := range terms {
		id = id.term(t)
	}
	return intern(b.counters, id, func(serial int) *Counter {
		counter := &Counter{ID: serial, Key: key, Scope: scope, terms: terms, counts: map[Domain]int32{}}
		if len(terms) > 0 {
			b.selecting = append(b.selecting, counter)
		}
		return counter
	})
}

// join has a counter without terms count the class.
func (c *PodClass) join(counter *Counter) {
	if !c.CountedBy(counter) {
		c.Counters = append(c.Counters, counter)
	}
}

// addPortRules keeps pods with clashing host ports apart. A port on every
// address clashes with that port on any address.
func (b *ruleBuilder) addPortRules(class *PodClass) {
	const everyAddress = "0.0.0.0"
	for _, port := range hostPortsOf(&class.example.Spec) {
		name := fmt.Sprintf("%d/%s", port.HostPort, cmp.Or(port.Protocol, corev1.ProtocolTCP))
		on := func(address string) *Counter { return b.counter("port "+name+" "+address, b.snap.Keys[nodeKey], nil) }
		address := cmp.Or(port.HostIP, everyAddress)
		class.join(on("any"))
		class.join(on(address))
		clashes := []*Counter{on(address), on(everyAddress)}
		if address == everyAddress {
			clashes = []*Counter{on("any")}
		}
		for _, counter := range clashes {
			class.Rules = append(class.Rules, Rule{Kind: Repel, Counter: counter, Cause: plan.CauseHostPort, Subject: name})
		}
	}
}

// hostPortsOf returns the ports of its node that a pod holds for as long as it runs.
func hostPortsOf(spec *corev1.PodSpec) (ports []corev1.ContainerPort) {
	sidecars := lo.Filter(spec.InitContainers, func(container corev1.Container, _ int) bool { return isSidecar(&container) })
	for _, container := range slices.Concat(sidecars, spec.Containers) {
		for _, port := range container.Ports {
			if port.HostPort > 0 {
				ports = append(ports, port)
			}
		}
	}
	return ports
}

// addClaimRules lets only one pod use a ReadWriteOncePod claim, and keeps the
// pods that share a zonal volume, which is yet to be made, in one zone.
func (b *ruleBuilder) addClaimRules(class *PodClass) {
	for _, claim := range class.volumes.exclusiveClaims {
		counter := b.counter("claim "+claim, b.snap.Keys[clusterKey], nil)
		class.join(counter)
		class.Rules = append(class.Rules, Rule{Kind: Repel, Counter: counter, Cause: plan.CauseVolume, Subject: claim})
	}
	for _, claim := range class.volumes.zonalClaims {
		counter := b.counter("claim "+claim, b.snap.Keys[ZoneKey], nil)
		class.join(counter)
		class.Rules = append(class.Rules, Rule{Kind: Attract, Counter: counter, Siblings: []*Counter{counter}, Cause: plan.CauseVolume, Subject: claim})
	}
}

func (b *ruleBuilder) addSpreadRules(class *PodClass, action corev1.UnsatisfiableConstraintAction) {
	pod := class.example
	var constraints []*corev1.TopologySpreadConstraint
	var keys []*Key
	for i := range pod.Spec.TopologySpreadConstraints {
		if constraint := &pod.Spec.TopologySpreadConstraints[i]; constraint.WhenUnsatisfiable == action {
			constraints = append(constraints, constraint)
			keys = append(keys, b.key(constraint.TopologyKey))
		}
	}
	for i, constraint := range constraints {
		var predicates []*Predicate
		if ptr.Deref(constraint.NodeAffinityPolicy, corev1.NodeInclusionPolicyHonor) == corev1.NodeInclusionPolicyHonor {
			predicates = append(predicates, class.Filter.Affinity)
		}
		if ptr.Deref(constraint.NodeTaintsPolicy, corev1.NodeInclusionPolicyIgnore) == corev1.NodeInclusionPolicyHonor {
			predicates = append(predicates, class.Filter.Tolerations)
		}
		pods := b.selector(withOwnLabels(constraint.LabelSelector, pod.Labels, constraint.MatchLabelKeys, metav1.LabelSelectorOpIn))
		if pods.Empty() {
			// Unlike in affinity, an empty selector counts no pods.
			pods = b.selector(nil)
		}
		peers := &term{pods: pods, namespaces: []string{pod.Namespace}, moreNamespaces: b.selector(nil)}
		class.Rules = append(class.Rules, Rule{
			Kind: Spread, Counter: b.counter("", keys[i], b.scope(keys, predicates), peers),
			Cause: plan.CauseTopologySpread, Subject: pods.text, Soft: action == corev1.ScheduleAnyway,
			MaxSkew: max(constraint.MaxSkew, 1), MinDomains: ptr.Deref(constraint.MinDomains, 1),
		})
	}
}

func (b *ruleBuilder) scope(keys []*Key, predicates []*Predicate) *Scope {
	keys = slices.Compact(slices.SortedFunc(slices.Values(keys), func(x, y *Key) int { return x.ID - y.ID }))
	id := identity{}.number(int64(len(keys)))
	for _, key := range keys {
		id = id.number(int64(key.ID))
	}
	for _, predicate := range predicates {
		id = id.number(int64(predicate.id))
	}
	return intern(b.scopes, id, func(serial int) *Scope {
		scope := &Scope{id: serial, keys: keys, predicates: predicates}
		for range keys {
			scope.nodes = append(scope.nodes, map[Domain]int32{})
		}
		b.snap.scopes = append(b.snap.scopes, scope)
		return scope
	})
}

// addAffinity adds terms that are judged together: a pod counts for each of
// them only if it matches them all.
func (b *ruleBuilder) addAffinity(class *PodClass, sources ...kube.AffinityTerm) {
	terms := make([]*term, len(sources))
	for i, source := range sources {
		terms[i] = b.affinityTerm(class.example, source.PodAffinityTerm)
	}
	counters := make([]*Counter, len(sources))
	for i, source := range sources {
		counters[i] = b.counter("", b.key(source.TopologyKey), nil, terms...)
		class.Rules = append(class.Rules, Rule{
			Kind: Attract, Counter: counters[i], Siblings: counters,
			Cause: plan.CausePodAffinity, Subject: terms[i].pods.text, Soft: source.Soft,
		})
	}
}

// addAntiAffinity adds the term, and has the pods that it selects avoid its owners.
func (b *ruleBuilder) addAntiAffinity(class *PodClass, source kube.AffinityTerm) {
	selected := b.affinityTerm(class.example, source.PodAffinityTerm)
	key := b.key(source.TopologyKey)
	rule := Rule{
		Kind: Repel, Counter: b.counter("", key, nil, selected),
		Cause: plan.CausePodAntiAffinity, Subject: selected.pods.text, Soft: source.Soft,
	}
	class.Rules = append(class.Rules, rule)

	mirror := rule
	mirror.Mirror = true
	mirror.Counter = b.counter(fmt.Sprint("owners ", rule.Counter.ID, source.Soft), key, nil)
	class.join(mirror.Counter)
	if !slices.ContainsFunc(rule.Counter.mirrors, func(known Rule) bool { return known.Counter == mirror.Counter }) {
		rule.Counter.mirrors = append(rule.Counter.mirrors, mirror)
	}
}
