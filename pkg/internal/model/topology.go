package model

import (
	"iter"
	"maps"
	"math"
	"slices"

	"github.com/stowage-sh/stowage/pkg/plan"
)

// Domain numbers a value of a topology key.
type Domain int32

// NoDomain is the domain of a node that lacks the key.
const NoDomain Domain = -1

// Key is a way to divide nodes into domains.
type Key struct {
	ID int
	// Label is empty for the two keys that no label stands for.
	Label string
	// PerNode is set if each new node is a domain of its own.
	PerNode bool

	domains map[string]Domain
	size    Domain
}

// The keys that every snapshot has, by ID.
const (
	// nodeKey tells every node from every other, whatever their labels.
	nodeKey = iota
	// clusterKey puts all nodes in one domain.
	clusterKey
	// ZoneKey is the ID of the zone label's key.
	ZoneKey
)

func (k *Key) domain(value string) Domain {
	domain, ok := k.domains[value]
	if !ok {
		domain = k.fresh()
		k.domains[value] = domain
	}
	return domain
}

func (k *Key) fresh() Domain {
	k.size++
	return k.size - 1
}

// Counter counts some set of pods in each domain of a key.
type Counter struct {
	ID  int
	Key *Key
	// Scope limits the nodes whose pods count. It is nil if all do.
	Scope *Scope
	// Total is the count over all domains.
	Total int32

	// counts holds no zeros.
	counts map[Domain]int32
	// terms must all match a pod for it to count. Without terms, classes are
	// added to the counter by name.
	terms []*term
	// mirrors are the rules that a counted pod must obey in turn.
	mirrors []Rule
}

// In returns the count in a domain.
func (c *Counter) In(domain Domain) int32 { return c.counts[domain] }

// At returns the count in the node's domain.
func (c *Counter) At(node *Node) int32 { return c.counts[node.Domains[c.Key.ID]] }

// Sees reports whether pods on node are counted.
func (c *Counter) Sees(node *Node) bool {
	return node.Domains[c.Key.ID] != NoDomain && (c.Scope == nil || c.Scope.Has(node))
}

// Domains returns, in order, the domains that the nodes in a spread's scope form.
func (c *Counter) Domains() []Domain {
	return slices.Sorted(maps.Keys(c.Scope.nodesIn(c.Key)))
}

// Least returns the lowest count among a spread's domains, or 0 if there are
// fewer than minDomains of them.
func (c *Counter) Least(minDomains int32) int32 {
	domains := len(c.Scope.nodesIn(c.Key))
	if domains < int(max(minDomains, 1)) || len(c.counts) < domains {
		return 0
	}
	least := int32(math.MaxInt32)
	for _, count := range c.counts {
		least = min(least, count)
	}
	return least
}

// Counts yields the counts that are not zero, in no order.
func (c *Counter) Counts() iter.Seq[int32] { return maps.Values(c.counts) }

// Most returns the highest count in any domain.
func (c *Counter) Most() (most int32) {
	for _, count := range c.counts {
		most = max(most, count)
	}
	return most
}

func addCount(counts map[Domain]int32, domain Domain, delta int32) {
	if count := counts[domain] + delta; count == 0 {
		delete(counts, domain)
	} else {
		counts[domain] = count
	}
}

// Scope is the set of nodes that a pod's spread constraint looks at.
type Scope struct {
	id int
	// keys must all be on a node, and predicates must all accept it.
	keys       []*Key
	predicates []*Predicate
	// nodes counts, for each of keys, the nodes in each domain.
	nodes []map[Domain]int32
}

// Has reports whether node is in the scope.
func (s *Scope) Has(node *Node) bool {
	for _, key := range s.keys {
		if node.Domains[key.ID] == NoDomain {
			return false
		}
	}
	for _, predicate := range s.predicates {
		if !predicate.Accepts(node) {
			return false
		}
	}
	return true
}

func (s *Scope) nodesIn(key *Key) map[Domain]int32 { return s.nodes[slices.Index(s.keys, key)] }

func (s *Scope) count(node *Node, delta int32) {
	if !s.Has(node) {
		return
	}
	for i, key := range s.keys {
		addCount(s.nodes[i], node.Domains[key.ID], delta)
	}
}

// RuleKind says what a Rule asks of its counter in a node's domain.
type RuleKind uint8

const (
	// Spread keeps the count within MaxSkew of the lowest.
	Spread RuleKind = iota
	// Attract needs a count above zero, unless the pod is the first of its kind.
	Attract
	// Repel needs a count of zero. Host ports and single-pod volumes are stated
	// this way too.
	Repel
)

// Rule ties a pod's place to the places of other pods.
type Rule struct {
	Kind    RuleKind
	Counter *Counter
	Cause   plan.Cause
	// Subject is the selector, port or claim that the rule is about, for people.
	Subject string
	// Soft marks a preference.
	Soft bool
	// Self is set if the pod is among those counted.
	Self bool
	// Mirror marks another pod's anti-affinity, as seen by a pod that it selects.
	Mirror bool
	// Disk marks a rule whose Subject is a disk that the pod names without a claim.
	Disk bool

	MaxSkew, MinDomains int32
	// Siblings are the counters of all the required affinity terms of the pod.
	Siblings []*Counter
}

// Key returns the key whose domains the rule is about.
func (r *Rule) Key() *Key { return r.Counter.Key }

// FirstOfGroup reports whether a pod may start its affinity group anywhere, because it
// selects itself and no pod that it selects has a place yet.
func (r *Rule) FirstOfGroup() bool {
	return r.Self && !slices.ContainsFunc(r.Siblings, func(c *Counter) bool { return c.Total > 0 })
}
