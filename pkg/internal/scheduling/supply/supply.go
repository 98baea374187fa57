// Package supply lists the nodes that a snapshot's pools could launch.
package supply

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/kube/resources"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

// Supply is what can be launched. Its order does not depend on the catalog's.
type Supply struct {
	Snapshot  *model.Snapshot
	Templates []*Template
	// Offers holds the cheapest first, and includes those that are unavailable.
	Offers []*Offer
	// NodePools holds one entry for each of the snapshot's pools, in their order.
	NodePools []*NodePool

	bestEffortMinValues bool
}

// NodePool is a pool with what it can launch.
type NodePool struct {
	*model.Pool
	// Problem completes `NodePool "x" ...` with why it has no offers.
	Problem string
	// Fault is the code of Problem.
	Fault Fault
	// MinValues holds the requirements with minValues on instance types' labels.
	MinValues []karpv1.Requirement
	// Offers holds the cheapest first.
	Offers []*Offer
}

// Fault is why a pool has no offers.
type Fault int

const (
	// NoFault is that of a pool with offers.
	NoFault Fault = iota
	// Unusable means that the pool's Unusable says why.
	Unusable
	// Contradiction means that no value meets the requirements on a custom label.
	Contradiction
	// NoTypeLeft means that the class, or a requirement, leaves no instance type.
	NoTypeLeft
	// TooFewValues means that a minValues on zones or capacity types is not reached.
	TooFewValues
	// DaemonSetsDoNotFit means that no instance type has room for the DaemonSets.
	DaemonSetsDoNotFit
)

// Template stands for the offers of one pool, zone and capacity type that no
// pod's labels, taints or topology rules can tell apart.
type Template struct {
	ID       int
	NodePool *NodePool
	// Node has the labels that pods read, and the taints. It is not in the cluster.
	Node         *model.Node
	CapacityType string
	// Chosen holds the values picked for the pool's custom requirements and the type's
	// choices, and the labels of the reservation.
	Chosen map[string]string
	// Choice is equal for templates of one pool that have the same Chosen.
	Choice  int
	Daemons []*model.Pod
	// Offers holds the cheapest first.
	Offers []*Offer
	// DaemonProblem completes `NodePool "x" ...` with why the DaemonSets leave no offer. It
	// is meaningful only if there is none.
	DaemonProblem string
	// Reservation is nil unless the offers are limited in number.
	Reservation *model.CapacityReservation
	// Subnets is empty if the zone's free addresses are not known.
	Subnets model.Subnets

	// countedDaemons holds the Daemons that some rule can see.
	countedDaemons []*model.Pod
	// addressed counts the DaemonSets whose pods need an address.
	addressed int
	// unusual is set if the pool allows a more preferred value for a choice of the type.
	unusual  bool
	overhead resources.Vector
}

// Offer is one way to launch a node.
type Offer struct {
	*catalog.Offering
	Type     *catalog.InstanceType
	Template *Template
	// Room is what is left for pods beside the DaemonSets.
	Room resources.Vector
	// Specialized marks bare metal and accelerators, which nobody wants by accident.
	Specialized bool

	// hardware is set only if the template has subnets.
	hardware catalog.Interfaces
}

// Options change what a Supply accepts.
type Options struct {
	// BestEffortMinValues launches a node even if it cannot honour minValues.
	BestEffortMinValues bool
}

// New lists the offers of every usable pool. Where a pool leaves the value of a
// label open, it offers those that classes name.
func New(snap *model.Snapshot, classes []*model.PodClass, options Options) *Supply {
	s := &Supply{Snapshot: snap, bestEffortMinValues: options.BestEffortMinValues}
	for _, pool := range snap.Pools {
		s.NodePools = append(s.NodePools, &NodePool{Pool: pool, Problem: pool.Unusable, Fault: lo.Ternary(pool.Unusable == "", NoFault, Unusable)})
	}
	return s.fill(classes)
}

func (s *Supply) fill(classes []*model.PodClass) *Supply {
	filters := lo.UniqMap(classes, func(class *model.PodClass, _ int) *model.Filter { return class.Filter })
	for _, entry := range s.NodePools {
		if entry.Fault == NoFault {
			entry.Fault, entry.Problem = s.listOffers(entry, filters)
		}
		s.Offers = append(s.Offers, entry.Offers...)
	}
	if len(s.NodePools) > 1 {
		slices.SortStableFunc(s.Offers, func(a, b *Offer) int { return cmp.Compare(a.Price, b.Price) })
	}
	return s
}

// OfStatic lists the offers of the static pools alone.
func (s *Supply) OfStatic() *Supply {
	static := &Supply{Snapshot: s.Snapshot, bestEffortMinValues: s.bestEffortMinValues}
	for _, pool := range s.Snapshot.Pools {
		if pool.Static {
			static.NodePools = append(static.NodePools, &NodePool{Pool: pool})
		}
	}
	return static.fill(nil)
}

// NodePool returns the entry of one of the snapshot's pools, or nil if it is not listed.
func (s *Supply) NodePool(pool *model.Pool) *NodePool {
	entry, _ := lo.Find(s.NodePools, func(entry *NodePool) bool { return entry.Pool == pool })
	return entry
}

// Available reports whether the offer can be launched now, within its pool's limits.
// It does not look at addresses.
func (o *Offer) Available() bool {
	return o.Shortage() == "" && o.Exceeded() == nil
}

// Bill returns what limits charge for a node of the offer.
func (o *Offer) Bill() model.Bill {
	return model.Bill{Capacity: o.Type.Capacity, Price: o.Price, InstanceType: o.Type.Name, Zone: o.Zone}
}

// Exceeded returns a limit that a node of the offer would pass, or nil.
func (o *Offer) Exceeded() *model.Limit { return o.Template.NodePool.Exceeded(o.Bill()) }

// Spot reports whether the template's nodes are spot instances.
func (t *Template) Spot() bool { return t.CapacityType == karpv1.CapacityTypeSpot }

// DaemonsCounted returns how many of the template's DaemonSet pods counter counts.
func (t *Template) DaemonsCounted(counter *model.Counter) (count int32) {
	for _, set := range t.Daemons {
		if set.Class.CountedBy(counter) && counter.Sees(t.Node) {
			count++
		}
	}
	return count
}

// Launch adds a node of the offer to the snapshot, with its DaemonSet pods, in the
// roomiest subnet of its zone.
func (s *Supply) Launch(offer *Offer) *model.Node {
	allocatable := slices.Clone(offer.Room)
	allocatable.Add(offer.Template.overhead)
	node := s.Snapshot.NewNodeLike(offer.Template.Node, offer.Type.Capacity, allocatable)
	node.Reservation, node.Bill = offer.Template.Reservation, offer.Bill()
	if subnet := offer.Template.Subnets.Roomiest(); subnet != nil {
		node.JoinSubnet(subnet, offer.hardware)
	}
	s.Snapshot.AddNode(node)
	for _, set := range offer.Template.Daemons {
		s.Snapshot.BindDaemon(set, node)
	}
	return node
}

// rankedType is an instance type with what breaks ties between equal prices.
type rankedType struct {
	catalog.Variant
	specialized, unusual bool
	generation           int
}

// rank orders types by preference at equal price: ordinary and newer first. The
// variants of a type are neighbours, and keep their order.
func rank(cloud *catalog.Cloud, types []catalog.Variant) []rankedType {
	ranked := make([]rankedType, len(types))
	for i, kind := range types {
		generation, _ := strconv.Atoi(kind.Labels[cloud.Labels.Generation])
		ranked[i] = rankedType{kind, isSpecialized(kind.InstanceType), i > 0 && types[i-1].Name == kind.Name, generation}
	}
	slices.SortStableFunc(ranked, func(a, b rankedType) int {
		if a.specialized != b.specialized {
			return lo.Ternary(a.specialized, 1, -1)
		}
		return cmp.Or(b.generation-a.generation, cmp.Compare(a.Name, b.Name))
	})
	return ranked
}

var accelerators = []corev1.ResourceName{"nvidia.com/gpu", "amd.com/gpu", "habana.ai/gaudi", "aws.amazon.com/neuron"}

func isSpecialized(kind *catalog.InstanceType) bool {
	return strings.Contains(kind.Name, ".metal") || slices.ContainsFunc(accelerators, func(name corev1.ResourceName) bool {
		amount := kind.Capacity[name]
		return !amount.IsZero()
	})
}
