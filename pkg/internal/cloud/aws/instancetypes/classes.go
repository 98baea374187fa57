package instancetypes

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"sync"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/classes"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/lookup"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/unavailable"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

// Classes remembers the instance types of each class. It is safe for concurrent use.
type Classes struct {
	Catalog      *Catalog
	Unavailable  *unavailable.Cache
	Reservations *lookup.Reservations
	Groups       *lookup.PlacementGroups
	Options      nodeclass.Options

	// entries holds an *entry for each class's name. mu guards their fields.
	entries sync.Map
	mu      sync.Mutex
}

// entry holds two results, each after the inputs that it was made from.
type entry struct {
	class  *awsv1.EC2NodeClass
	region *nodeclass.Region
	group  lookup.PlacementGroup
	types  []*catalog.InstanceType

	view         *unavailable.View
	reservations []lookup.Reservation
	marked       []*catalog.InstanceType
}

// InstanceTypes returns what a resolved class can launch, sorted by name. The result
// must not be changed. It is the same slice for as long as nothing in it changes.
func (c *Classes) InstanceTypes(ctx context.Context, nodeClass model.NodeClass) ([]*catalog.InstanceType, error) {
	class := classes.EC2(nodeClass)
	if len(class.Status.Subnets) == 0 || len(class.Status.AMIs) == 0 {
		return nil, fmt.Errorf("EC2NodeClass %q has no subnets or no images in its status; see its conditions", class.Name)
	}
	region, err := c.Catalog.Region(ctx)
	if err != nil {
		return nil, err
	}
	group, err := c.Groups.Of(ctx, class)
	if err != nil {
		return nil, fmt.Errorf("EC2NodeClass %q: %w", class.Name, err)
	}
	inputs, reservations := inputsOf(class), c.Reservations.Of(ctx, class)

	c.mu.Lock()
	defer c.mu.Unlock()
	known, _ := c.entries.Load(class.Name)
	e, _ := known.(*entry)
	if e == nil || e.region != region || e.group != group || !reflect.DeepEqual(e.class, inputs) {
		e = &entry{class: inputs.DeepCopy(), region: region, group: group}
		if e.types, err = nodeclass.FromFacts(e.class, region, c.Options); err != nil {
			return nil, err
		}
		addPlacement(e.types, group)
		c.entries.Store(class.Name, e)
	}
	if view := c.Unavailable.View(); view != e.view || !slices.Equal(reservations, e.reservations) {
		e.view, e.reservations, e.marked = view, reservations, mark(reserve(e.types, reservations), view, inputs, group)
	}
	return e.marked, nil
}

// Forget drops what is remembered of a class.
func (c *Classes) Forget(name string) { c.entries.Delete(name) }

// inputsOf returns the part of a class that decides its types. The order of its
// subnets, which follows their free addresses, is no part of that.
func inputsOf(class *awsv1.EC2NodeClass) *awsv1.EC2NodeClass {
	inputs := &awsv1.EC2NodeClass{Spec: class.Spec, Status: awsv1.EC2NodeClassStatus{
		AMIs:    class.Status.AMIs,
		Subnets: slices.SortedFunc(slices.Values(class.Status.Subnets), func(a, b awsv1.Subnet) int { return cmp.Compare(a.ID, b.ID) }),
	}}
	inputs.Name = class.Name
	return inputs
}
