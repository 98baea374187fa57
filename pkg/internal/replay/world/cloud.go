package world

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/source"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/kube/conditions"
	"github.com/stowage-sh/stowage/pkg/internal/kube/requirements"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/registration"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
	"github.com/stowage-sh/stowage/pkg/plan"
)

const (
	// warningTime is from a spot warning to the instance's end.
	warningTime = 2 * time.Minute
	// avoidTime is how long an offering that has been reclaimed is not launched again.
	avoidTime = 3 * time.Minute
)

// Cloud implements cloud.Provider. It has capacity for every launch.
type Cloud struct {
	source.Provider
	// Warn is told of each spot warning.
	Warn func(cloud.Notice)

	world   *World
	catalog source.Catalog
	// types holds what each class can launch, and instances those that run, by provider ID.
	types     map[string][]*catalog.InstanceType
	instances map[string]*instance
	launched  int
}

type instance struct {
	cloud.Instance
	name      string
	reclaimed bool
}

func newCloud(w *World, timeline *source.Timeline) *Cloud {
	return &Cloud{
		Provider: timeline.Provider, world: w, catalog: timeline.Catalog,
		types: map[string][]*catalog.InstanceType{}, instances: map[string]*instance{},
	}
}

// assumeClass stands in a class without settings for one that the timeline has yet to apply.
func (c *Cloud) assumeClass(name string) error {
	if c.world.State.Classes.Get(name) != nil {
		return nil
	}
	class := c.NewClass()
	class.SetName(name)
	return cmp.Or(c.AdmitClass(class), c.applyClass(class))
}

// applyClass resolves a class at once.
func (c *Cloud) applyClass(class model.NodeClass) (err error) {
	if c.types[class.GetName()], err = c.catalog(class); err != nil {
		return err
	}
	class.SetGeneration(1)
	if old := c.world.State.Classes.Get(class.GetName()); old != nil {
		class.SetGeneration(old.GetGeneration() + 1)
	}
	c.Stamp(class).Apply(class)
	conditions.Edit(class, c.Conditions(class), c.world.timers.Now()).True(karpv1.ConditionReady)
	c.world.replace(class)
	return nil
}

// Preview implements cloud.Provider.
func (*Cloud) Preview(_ context.Context, class model.NodeClass) (model.NodeClass, error) {
	return class, nil
}

// Subnets implements cloud.Provider.
func (*Cloud) Subnets(model.NodeClass) []catalog.Subnet { return nil }

// InstanceTypes implements cloud.Provider.
func (c *Cloud) InstanceTypes(_ context.Context, class model.NodeClass) ([]*catalog.InstanceType, error) {
	return c.types[class.GetName()], nil
}

// changeOfferings replaces the types that have an offering that change alters.
func (c *Cloud) changeOfferings(change func(kind string, o *catalog.Offering)) {
	for class, types := range c.types {
		c.types[class] = lo.Map(types, func(kind *catalog.InstanceType, _ int) *catalog.InstanceType {
			changed := *kind
			changed.Offerings = slices.Clone(kind.Offerings)
			for i := range changed.Offerings {
				change(kind.Name, &changed.Offerings[i])
			}
			return lo.Ternary(slices.Equal(changed.Offerings, kind.Offerings), kind, &changed)
		})
	}
}

func (c *Cloud) changeReservation(id string, by int) {
	if id != "" {
		c.changeOfferings(func(_ string, o *catalog.Offering) {
			o.Reservation.Available += lo.Ternary(o.Reservation.ID == id, by, 0)
		})
	}
}

// Avoid is that of cloud.Signals.
func (c *Cloud) Avoid(instanceType, zone, capacityType, reason string) {
	mark := func(reason string) {
		c.changeOfferings(func(kind string, o *catalog.Offering) {
			if kind == instanceType && o.Zone == zone && o.CapacityType == capacityType {
				o.Unavailable = reason
			}
		})
	}
	mark(reason)
	c.world.timers.In(avoidTime, "cloud avoid "+instanceType+" "+zone, func() { mark("") })
}

// Launch implements cloud.Provider. It takes the first offering that is on sale.
func (c *Cloud) Launch(_ context.Context, request cloud.LaunchRequest) (*cloud.Instance, error) {
	reservation := request.Claim.Labels[c.Cloud().Labels.ReservationID]
	for _, wanted := range request.Offerings {
		kind, _ := lo.Find(c.types[request.Class.GetName()], func(kind *catalog.InstanceType) bool { return kind.Name == wanted.InstanceType })
		for _, o := range lo.FromPtr(kind).Offerings {
			if o.Zone == wanted.Zone && o.CapacityType == wanted.CapacityType && o.Unavailable == "" && o.Reservation.ID == reservation && (reservation == "" || o.Reservation.Available > 0) {
				return c.start(request.Claim, kind, o), nil
			}
		}
	}
	return nil, &cloud.LaunchError{Failure: cloud.NoCapacity, Code: "InsufficientCapacity", Message: "None of the offerings is on sale"}
}

func (c *Cloud) start(claim *karpv1.NodeClaim, kind *catalog.InstanceType, o catalog.Offering) *cloud.Instance {
	w := c.world
	c.launched++
	made := &instance{name: fmt.Sprint("node-", c.launched)}
	made.Instance = cloud.Instance{
		ProviderID: "replay:///" + o.Zone + "/" + made.name, LaunchedAt: w.timers.Now(), ClaimName: claim.Name, ReservationID: o.Reservation.ID,
		Labels: lo.Assign(kind.Labels, o.Labels(c.Cloud())), Capacity: kind.Capacity, Allocatable: kind.Allocatable,
	}
	c.instances[made.ProviderID] = made
	c.changeReservation(made.ReservationID, -1)
	w.emit(Event{Launch: made.name, Offering: &plan.Offering{InstanceType: kind.Name, Zone: o.Zone, CapacityType: o.CapacityType, HourlyPrice: o.Price}})
	c.later(made, w.BootTime, "boot", func() {
		node := &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: made.name, Labels: lo.Assign(made.Labels, map[string]string{corev1.LabelHostname: made.name})},
			Spec:       corev1.NodeSpec{ProviderID: made.ProviderID, Taints: []corev1.Taint{registration.Taint}},
			// Device plugins and the like give a node what its claim asks for beyond its type.
			Status: corev1.NodeStatus{Capacity: lo.Assign(claim.Spec.Resources.Requests, kind.Capacity), Allocatable: lo.Assign(claim.Spec.Resources.Requests, kind.Allocatable)},
		}
		requirements.AddAliases(node.Labels)
		w.setReady(node, corev1.ConditionTrue)
		w.store.Put(node)
		c.later(made, w.ReadyTime, "agents", func() { c.liftTaints(made.name, claim.Spec.StartupTaints) })
	})
	if days := w.random.ExpFloat64() / w.InterruptionRate; o.CapacityType == catalog.Spot && days < 365 {
		c.later(made, time.Duration(days*float64(24*time.Hour)), "warn", func() {
			made.reclaimed = true
			c.Warn(cloud.Notice{Kind: cloud.SpotInterrupted, InstanceIDs: []string{made.name}})
			c.later(made, warningTime, "reclaim", func() { c.stop(made, 0) })
		})
	}
	return new(made.Instance)
}

func (c *Cloud) liftTaints(name string, taints []corev1.Taint) {
	if node := c.world.State.Nodes.Get(name); node != nil && len(taints) > 0 {
		node = node.DeepCopy()
		node.Spec.Taints = lo.Reject(node.Spec.Taints, func(taint corev1.Taint, _ int) bool { return kube.HasTaint(taints, taint) })
		c.world.store.Put(node)
	}
}

func (w *World) setReady(node *corev1.Node, status corev1.ConditionStatus) {
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: status, LastTransitionTime: metav1.NewTime(w.timers.Now())}}
}

// later runs a step of an instance's life, unless it is shutting down by then.
func (c *Cloud) later(i *instance, wait time.Duration, step string, run func()) {
	c.world.timers.In(wait, "cloud "+step+" "+i.name, func() {
		if !i.Terminating {
			run()
		}
	})
}

// stop ends an instance's pods at once, and its bill after a wait.
func (c *Cloud) stop(i *instance, wait time.Duration) {
	w := c.world
	i.Terminating = true
	w.timers.In(0, "cloud stop "+i.name, func() {
		if node := w.State.Nodes.Get(i.name).DeepCopy(); node != nil {
			w.setReady(node, corev1.ConditionUnknown)
			w.store.Put(node)
		}
		w.clear(i.name)
	})
	w.timers.In(wait, "cloud terminate "+i.name, func() {
		delete(c.instances, i.ProviderID)
		c.changeReservation(i.ReservationID, 1)
		w.emit(Event{Terminate: i.name})
	})
}

// Get implements cloud.Provider.
func (c *Cloud) Get(_ context.Context, providerID string) (*cloud.Instance, error) {
	if i := c.instances[providerID]; i != nil {
		return new(i.Instance), nil
	}
	return nil, cloud.ErrNotFound
}

// List implements cloud.Provider.
func (c *Cloud) List(context.Context) ([]*cloud.Instance, error) {
	return lo.MapToSlice(c.instances, func(_ string, i *instance) *cloud.Instance { return new(i.Instance) }), nil
}

// Terminate implements cloud.Provider.
func (c *Cloud) Terminate(ctx context.Context, providerID string) error {
	if i := c.instances[providerID]; i != nil && !i.Terminating {
		c.stop(i, c.world.ShutdownTime)
	}
	_, err := c.Get(ctx, providerID)
	return err
}

// TagRegistered implements cloud.Provider.
func (c *Cloud) TagRegistered(ctx context.Context, providerID, _, _ string) error {
	_, err := c.Get(ctx, providerID)
	return err
}

// Price returns what an offering costs an hour, or 0 if no class has it.
func (c *Cloud) Price(instanceType, zone, capacityType string) float64 {
	for _, class := range slices.Sorted(maps.Keys(c.types)) {
		kind, _ := lo.Find(c.types[class], func(kind *catalog.InstanceType) bool { return kind.Name == instanceType })
		if o, found := lo.Find(lo.FromPtr(kind).Offerings, func(o catalog.Offering) bool { return o.Zone == zone && o.CapacityType == capacityType }); found {
			return o.Price
		}
	}
	return 0
}
