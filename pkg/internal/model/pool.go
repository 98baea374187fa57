package model

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/kube/message"
	"github.com/stowage-sh/stowage/pkg/internal/kube/resources"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
	"github.com/stowage-sh/stowage/pkg/internal/model/overlay"
)

// Pool is a NodePool and what it has used of its limits.
type Pool struct {
	Cloud  *catalog.Cloud
	Name   string
	Object *karpv1.NodePool
	Weight int32
	// Types are those of the pool's class as overlaid, before the pool's requirements.
	Types []*catalog.InstanceType
	// Unusable completes `NodePool "x" ...` with why the pool launches nothing for
	// pods. It is empty if the pool may.
	Unusable string
	// Static is set if the pool is Unusable only because it has replicas.
	Static bool
	Limits []*Limit
	// Subnets holds, by zone, those of the pool's class whose free addresses are known.
	Subnets map[string]Subnets

	typeNamed map[string]*catalog.InstanceType
}

// Type returns one of Types, or nil.
func (p *Pool) Type(name string) *catalog.InstanceType {
	if p.typeNamed == nil {
		p.typeNamed = lo.KeyBy(p.Types, func(kind *catalog.InstanceType) string { return kind.Name })
	}
	return p.typeNamed[name]
}

// Limit is one entry of a pool's spec.limits, in the units of resources.Amount. It may
// also be a pool's back-off, or a cap that all pools share. Those have no Resource.
type Limit struct {
	Resource  corev1.ResourceName
	Max, Used int64
	// Why tells a pod that a back-off or a cap keeps it waiting. It is nil for a limit of the pool.
	Why *message.Message

	charge func(Bill) int64
}

// Bill is what limits charge a node for.
type Bill struct {
	Capacity corev1.ResourceList
	Price    float64
	// InstanceType and Zone are set only for a node that a plan launches.
	InstanceType, Zone string
}

func (n *Node) bill() Bill {
	bill := n.Bill
	bill.Capacity = n.Capacity
	return bill
}

// Charge returns what a node counts against the limit.
func (l *Limit) Charge(bill Bill) int64 {
	switch {
	case l.charge != nil:
		return l.charge(bill)
	case l.Resource == karpv1.ResourceNodes:
		return 1
	}
	return resources.Amount(l.Resource, bill.Capacity[l.Resource])
}

// Left returns what the pool may still add.
func (l *Limit) Left() int64 { return max(0, l.Max-l.Used) }

// Exceeded returns a limit that one more such node would pass, or nil.
func (p *Pool) Exceeded(bill Bill) *Limit {
	for _, limit := range p.Limits {
		if limit.Charge(bill) > limit.Left() {
			return limit
		}
	}
	return nil
}

func (p *Pool) charge(bill Bill, nodes int64) {
	for _, limit := range p.Limits {
		limit.Used += nodes * limit.Charge(bill)
	}
}

func (b *nodeBuilder) addPools() {
	overlays := overlay.Resolve(b.Cloud, b.cluster.Overlays, b.cluster.NodePools, b.cluster.InstanceTypes)
	overlaid := overlays.ForPools(b.cluster.NodePools, b.cluster.InstanceTypes)
	b.OverlayFaults = overlays.Faults
	for _, object := range b.cluster.NodePools {
		class := object.Spec.Template.Spec.NodeClassRef.Name
		types, known := b.cluster.InstanceTypes[class]
		pool := &Pool{
			Cloud: b.Cloud,
			Name:  object.Name, Object: object, Weight: ptr.Deref(object.Spec.Weight, 0),
			Types: lo.ValueOr(overlaid, object.Name, types), Unusable: b.cluster.UnusablePools[object.Name], Subnets: b.subnetsOf[class],
		}
		switch {
		case pool.Unusable != "":
		case object.DeletionTimestamp != nil:
			pool.Unusable = "is being deleted"
		case !known:
			pool.Unusable = fmt.Sprintf("refers to %s %q, which is not ready", b.Cloud.Class.Kind, class)
		case object.Spec.Replicas != nil:
			pool.Unusable, pool.Static = "is static, so it launches no node for a pod", true
		}
		for _, name := range slices.Sorted(maps.Keys(object.Spec.Limits)) {
			pool.Limits = append(pool.Limits, &Limit{Resource: name, Max: resources.Amount(name, object.Spec.Limits[name])})
		}
		b.Pools = append(b.Pools, pool)
	}
	b.pools = lo.KeyBy(b.Pools, func(pool *Pool) string { return pool.Name })
	// Among equals the later name goes first, as Karpenter's users expect.
	slices.SortFunc(b.Pools, func(x, y *Pool) int {
		return cmp.Or(cmp.Compare(y.Weight, x.Weight), cmp.Compare(y.Name, x.Name))
	})
}
