package plantest

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/kube/requirements"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// orders is the number of binding orders that Check tries before it gives up.
const orders = 400

// Check returns what is wrong with a plan for a cluster of ready nodes and
// ordinary pools: a pod that is unaccounted for, an offering or fallback that its
// pool does not allow, a limit, subnet or reservation overdrawn, a minValues missed, places that no order
// of binding reaches, or a pod refused that has a place.
func Check(cluster *model.Cluster, result *plan.Plan) error {
	c := checker{Cluster: cluster, result: result, pending: map[string]*corev1.Pod{}, hosts: map[string]*host{}}
	for _, node := range cluster.Nodes {
		if !slices.ContainsFunc(result.Remove, func(removal plan.Removal) bool { return removal.Node == node.Name }) {
			c.add(&host{Node: node})
		}
	}
	for _, pod := range cluster.Pods {
		if h := c.hosts[pod.Spec.NodeName]; h != nil {
			h.pods = append(h.pods, pod)
		} else if !isDaemon(pod) && pod.DeletionTimestamp == nil {
			c.pending[pod.Namespace+"/"+pod.Name] = pod
		}
	}
	for _, step := range []func() error{c.launch, c.limits, c.account, c.bind, c.reservations, c.addresses, c.refusals} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func isDaemon(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Kind == "DaemonSet" })
}

type checker struct {
	*model.Cluster
	result   *plan.Plan
	pending  map[string]*corev1.Pod
	hosts    map[string]*host
	world    world
	bindings []binding
}

type binding struct {
	pod  *corev1.Pod
	host *host
}

func (c *checker) add(h *host) { c.hosts[h.Name], c.world = h, append(c.world, h) }

func (c *checker) pool(name string) *karpv1.NodePool {
	return lo.Must(lo.Find(c.NodePools, func(pool *karpv1.NodePool) bool { return pool.Name == name }))
}

// newHost returns the node that an offering becomes, or nil if the pool cannot launch it.
func (c *checker) newHost(name string, pool *karpv1.NodePool, kind *catalog.InstanceType, offering catalog.Offering, chosen map[string]string) *host {
	labels := lo.Assign(kind.Labels, pool.Spec.Template.Labels, chosen, map[string]string{
		Host: name, Zone: offering.Zone, karpv1.CapacityTypeLabelKey: offering.CapacityType, karpv1.NodePoolLabelKey: pool.Name,
	})
	if offering.Reservation.ID != "" {
		labels[ReservationID] = offering.Reservation.ID
	}
	if offering.Unavailable != "" || !requirements.Matches(pool.Spec.Template.Spec.Requirements, labels) {
		return nil
	}
	h := &host{Node: &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels},
		Spec:       corev1.NodeSpec{Taints: pool.Spec.Template.Spec.Taints},
		Status:     corev1.NodeStatus{Capacity: kind.Capacity, Allocatable: kind.Allocatable},
	}}
	for _, set := range c.DaemonSets {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: set.Namespace, Labels: set.Spec.Template.Labels}, Spec: set.Spec.Template.Spec}
		if tolerates(pod, h.Node) && wants(pod, h.Node) {
			h.pods = append(h.pods, pod)
		}
	}
	return h
}

func (c *checker) hostOf(launch plan.Launch, chosen plan.Offering) *host {
	for _, kind := range c.InstanceTypes[Class] {
		if kind.Name != chosen.InstanceType {
			continue
		}
		for _, offering := range kind.Offerings {
			if offering.Zone == chosen.Zone && offering.CapacityType == chosen.CapacityType && offering.Price == chosen.HourlyPrice &&
				offering.Reservation.ID == launch.Labels[ReservationID] {
				return c.newHost(launch.Name, c.pool(launch.NodePool), kind, offering, launch.Labels)
			}
		}
	}
	return nil
}

func (c *checker) launch() error {
	cost := 0.0
	for _, launch := range c.result.Launch {
		cost += launch.HourlyPrice
		if c.hosts[launch.Name] != nil || len(launch.Pods) == 0 {
			return fmt.Errorf("%s has no pods, or a name that is taken", launch.Name)
		}
		var options []*host
		for _, offering := range append([]plan.Offering{launch.Offering}, launch.Fallbacks...) {
			h := c.hostOf(launch, offering)
			if h == nil {
				return fmt.Errorf("%s cannot launch %v", launch.Name, offering)
			}
			for _, name := range launch.Pods {
				pod := c.pending[name]
				if pod == nil || !tolerates(pod, h.Node) || !wants(pod, h.Node) || !h.hasRoom(pod) {
					return fmt.Errorf("%v of %s does not hold %s", offering, launch.Name, name)
				}
				h.pods = append(h.pods, pod)
			}
			options = append(options, h)
		}
		for _, r := range c.pool(launch.NodePool).Spec.Template.Spec.Requirements {
			if values := lo.UniqBy(options, func(h *host) string { return h.Labels[r.Key] }); r.MinValues != nil && len(values) < *r.MinValues && launch.Labels[ReservationID] == "" {
				return fmt.Errorf("%s spans %d values of %s", launch.Name, len(values), r.Key)
			}
		}
		c.add(c.hostOf(launch, launch.Offering))
	}
	if math.Abs(cost-c.result.HourlyCost) > 1e-5 || c.result.LowerBound > cost+1e-5 {
		return fmt.Errorf("the launches cost %v, but hourlyCost is %v and lowerBound %v", cost, c.result.HourlyCost, c.result.LowerBound)
	}
	return nil
}

func (w world) withinLimits(pool *karpv1.NodePool) bool {
	for name, left := range pool.Spec.Limits.DeepCopy() {
		for _, h := range w {
			if h.Labels[karpv1.NodePoolLabelKey] == pool.Name {
				left.Sub(lo.Assign(h.Status.Capacity, Resources(karpv1.ResourceNodes, "1"))[name])
			}
		}
		if left.Sign() < 0 {
			return false
		}
	}
	return true
}

func (c *checker) limits() error {
	for _, launch := range c.result.Launch {
		if !c.world.withinLimits(c.pool(launch.NodePool)) {
			return fmt.Errorf("pool %s is over its limits", launch.NodePool)
		}
	}
	return nil
}

func (c *checker) account() error {
	places := slices.Clone(c.result.Place)
	for _, launch := range c.result.Launch {
		places = append(places, plan.Placement{Node: launch.Name, Pods: launch.Pods})
	}
	listed := lo.Map(c.result.Unschedulable, func(entry plan.Unschedulable, _ int) string { return entry.Pod })
	for _, place := range places {
		for _, name := range place.Pods {
			listed, c.bindings = append(listed, name), append(c.bindings, binding{c.pending[name], c.hosts[place.Node]})
		}
	}
	if !lo.ElementsMatch(listed, lo.Keys(c.pending)) {
		return fmt.Errorf("the plan lists %v, but %v are pending", listed, lo.Keys(c.pending))
	}
	return nil
}

// bind looks for an order in which every pod passes the filters on its node.
func (c *checker) bind() error {
	random := rand.New(rand.NewPCG(1, 1))
	before := lo.Map(c.world, func(h *host, _ int) int { return len(h.pods) })
	var stuck []binding
	for attempt := range orders {
		for i, h := range c.world {
			h.pods = h.pods[:before[i]]
		}
		stuck = slices.Clone(c.bindings)
		random.Shuffle(len(stuck), func(i, j int) { stuck[i], stuck[j] = stuck[j], stuck[i] })
		if attempt%2 == 0 {
			slices.SortStableFunc(stuck, func(a, b binding) int { return len(hardSpreads(b.pod)) - len(hardSpreads(a.pod)) })
		}
		for {
			next := slices.IndexFunc(stuck, func(b binding) bool { return c.world.accepts(b.pod, b.host, false) })
			if next < 0 {
				break
			}
			stuck[next].host.pods = append(stuck[next].host.pods, stuck[next].pod)
			stuck = slices.Delete(stuck, next, next+1)
		}
		if len(stuck) == 0 {
			return nil
		}
	}
	return fmt.Errorf("no order binds %s to %s", stuck[0].pod.Name, stuck[0].host.Name)
}

// refusals looks for a place for each unschedulable pod, beside all the others. It
// leaves out pools with minValues.
func (c *checker) refusals() error {
	narrow := func(pool *karpv1.NodePool) bool {
		return slices.ContainsFunc(pool.Spec.Template.Spec.Requirements, func(r karpv1.Requirement) bool { return r.MinValues != nil })
	}
	var faults []error
	for _, entry := range lo.UniqBy(c.result.Unschedulable, func(entry plan.Unschedulable) string { return c.pending[entry.Pod].Labels["app"] }) {
		pod := c.pending[entry.Pod]
		if entry.Reason == "" || len(entry.Reason) > 256 {
			faults = append(faults, fmt.Errorf("%s has the reason %q", entry.Pod, entry.Reason))
		}
		for _, h := range c.world {
			if pool := h.Labels[karpv1.NodePoolLabelKey]; (pool == "" || !narrow(c.pool(pool))) && c.world.accepts(pod, h, true) && c.hasAddresses(h, pod) {
				return fmt.Errorf("%s is refused (%s) but fits %s", entry.Pod, entry.Reason, h.Name)
			}
		}
		for _, pool := range lo.Reject(c.NodePools, func(pool *karpv1.NodePool, _ int) bool { return narrow(pool) }) {
			for _, kind := range c.InstanceTypes[Class] {
				for _, offering := range kind.Offerings {
					h := c.newHost("new", pool, kind, offering, nil)
					if larger := append(slices.Clip(c.world), h); h != nil && larger.withinLimits(pool) && larger.accepts(pod, h, true) && !c.upsets(h) &&
						c.placesLeft(offering) > 0 && c.hasAddresses(h, pod) {
						return fmt.Errorf("%s is refused (%s) but fits a new %s in %s", entry.Pod, entry.Reason, kind.Name, offering.Zone)
					}
				}
			}
		}
	}
	return errors.Join(faults...)
}

// upsets reports whether a further node would be a new domain for a planned pod's spread.
func (c *checker) upsets(h *host) bool {
	return slices.ContainsFunc(c.bindings, func(b binding) bool {
		return slices.ContainsFunc(hardSpreads(b.pod), func(constraint corev1.TopologySpreadConstraint) bool {
			return constraint.TopologyKey != Host && !slices.ContainsFunc(c.bindings, func(peer binding) bool {
				return selects(b.pod, constraint.LabelSelector, peer.pod) && sameDomain(h, peer.host, constraint.TopologyKey)
			})
		})
	})
}
