package plantest

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	"github.com/stowage-sh/stowage/pkg/ec2data"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// ReservationID is the label that names a node's capacity reservation.
const ReservationID = awsv1.CapacityReservationIDLabelKey

// Reserve gives the cluster's class a reservation with a number of free places.
func Reserve(cluster *model.Cluster, id, instanceType, zone string, available int) {
	types := slices.Clone(cluster.InstanceTypes[Class])
	at := slices.IndexFunc(types, func(kind *catalog.InstanceType) bool { return kind.Name == instanceType })
	types[at] = new(*types[at])
	types[at].Offerings = append(slices.Clip(types[at].Offerings), catalog.Offering{
		Zone: zone, CapacityType: catalog.Reserved, Price: types[at].Offerings[0].Price / 1e7,
		Reservation: catalog.Reservation{ID: id, Type: "default", Available: available},
	})
	cluster.InstanceTypes[Class] = types
}

// AddSubnet gives the cluster's class a subnet that was counted a moment ago.
func AddSubnet(cluster *model.Cluster, id, zone string, free int) catalog.Subnet {
	own := cluster.Subnets[Class]
	cidr := netip.PrefixFrom(netip.AddrFrom4([4]byte{10, byte(len(own)), 0, 0}), 16)
	subnet := catalog.Subnet{ID: id, Zone: zone, CIDR: cidr, Free: free, CountedAt: Now.Add(-time.Second)}
	cluster.Subnets = map[string][]catalog.Subnet{Class: append(own, subnet)}
	return subnet
}

// In gives a node an address in subnet.
func In(subnet catalog.Subnet) func(*corev1.Node) {
	return func(node *corev1.Node) {
		node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: subnet.CIDR.Addr().Next().String()}}
	}
}

// HostNetwork puts a pod on its node's network.
func HostNetwork(pod *corev1.Pod) { pod.Spec.HostNetwork = true }

// VPCCNI returns the plugin's DaemonSet with pairs of variables and values. It selects
// no node, so that it takes no room. Check knows only its default settings.
func VPCCNI(pairs ...string) *appsv1.DaemonSet {
	set := DaemonSet("aws-node", HostNetwork, Selecting("absent", "label"))
	set.Namespace = "kube-system"
	container := &set.Spec.Template.Spec.Containers[0]
	container.Name = "aws-node"
	for pair := range slices.Chunk(pairs, 2) {
		container.Env = append(container.Env, corev1.EnvVar{Name: pair[0], Value: pair[1]})
	}
	return set
}

// addressesOf attaches interfaces to a host until a whole one is idle.
func addressesOf(h *host, pods []*corev1.Pod) int {
	facts, _ := ec2data.LookupType(h.Labels[corev1.LabelInstanceTypeStable])
	need := lo.CountBy(pods, func(pod *corev1.Pod) bool { return !pod.Spec.HostNetwork })
	attached := 1
	for attached < facts.ENIs && (attached-1)*(facts.IPv4PerENI-1) < need {
		attached++
	}
	return attached * facts.IPv4PerENI
}

// subnetOf returns the ID of a host's subnet, or "".
func (c *checker) subnetOf(h *host) string {
	launch, _ := lo.Find(c.result.Launch, func(launch plan.Launch) bool { return launch.Name == h.Name })
	subnet, _ := lo.Find(c.Subnets[Class], func(s catalog.Subnet) bool {
		return s.Zone == launch.Zone && slices.Contains(launch.Subnets, s.ID) ||
			len(h.Status.Addresses) > 0 && s.CIDR.Contains(netip.MustParseAddr(h.Status.Addresses[0].Address))
	})
	return subnet.ID
}

// taken returns what the hosts, with the pods that pass keep, draw from a subnet on
// top of its count. That is taken to include each existing node, but none of its pods.
func (c *checker) taken(subnet catalog.Subnet, hosts world, keep func(*corev1.Pod, int) bool) (addresses int) {
	for _, h := range hosts {
		if c.subnetOf(h) != subnet.ID {
			continue
		}
		if addresses += addressesOf(h, lo.Filter(h.pods, keep)); slices.Contains(c.Nodes, h.Node) {
			addresses -= addressesOf(h, nil)
		}
	}
	return addresses
}

func (c *checker) addressesLeft(subnet catalog.Subnet) int {
	return subnet.Free - c.taken(subnet, c.world, func(*corev1.Pod, int) bool { return true })
}

// hasAddresses reports whether a host, which may be a further one, could start pod.
func (c *checker) hasAddresses(h *host, pod *corev1.Pod) bool {
	need, own := addressesOf(h, append(slices.Clip(h.pods), pod)), c.subnetOf(h)
	subnets := lo.Filter(c.Subnets[Class], func(s catalog.Subnet, _ int) bool { return s.Zone == h.Labels[Zone] })
	if slices.Contains(c.world, h) {
		need -= addressesOf(h, h.pods)
		subnets = lo.Filter(subnets, func(s catalog.Subnet, _ int) bool { return s.ID == own })
	}
	return len(subnets) == 0 || slices.ContainsFunc(subnets, func(s catalog.Subnet) bool { return need <= max(0, c.addressesLeft(s)) })
}

func (c *checker) addresses() error {
	existing := lo.Filter(c.world, func(h *host, _ int) bool { return slices.Contains(c.Nodes, h.Node) })
	for _, subnet := range c.Subnets[Class] {
		before := c.taken(subnet, existing, func(pod *corev1.Pod, _ int) bool { return c.pending[pod.Namespace+"/"+pod.Name] == nil })
		if left := c.addressesLeft(subnet); left < min(0, subnet.Free-before) {
			return fmt.Errorf("%s is overdrawn by %d addresses", subnet.ID, -left)
		}
	}
	for _, launch := range c.result.Launch {
		for _, offering := range append([]plan.Offering{launch.Offering}, launch.Fallbacks...) {
			there := lo.Filter(c.Subnets[Class], func(s catalog.Subnet, _ int) bool { return s.Zone == offering.Zone })
			if named := lo.CountBy(there, func(s catalog.Subnet) bool { return slices.Contains(launch.Subnets, s.ID) }); named != min(1, len(there)) {
				return fmt.Errorf("%s names %d subnets in %s", launch.Name, named, offering.Zone)
			}
		}
	}
	return nil
}

// placesLeft returns what the plan leaves of an offering's reservation, or 1 if it has none.
func (c *checker) placesLeft(offering catalog.Offering) int {
	if offering.Reservation.ID == "" {
		return 1
	}
	return offering.Reservation.Available - lo.CountBy(c.result.Launch, func(launch plan.Launch) bool {
		return launch.Labels[ReservationID] == offering.Reservation.ID
	})
}

func (c *checker) reservations() error {
	for _, kind := range c.InstanceTypes[Class] {
		for _, offering := range kind.Offerings {
			if left := c.placesLeft(offering); left < 0 {
				return fmt.Errorf("reservation %s is overbooked by %d", offering.Reservation.ID, -left)
			}
		}
	}
	for _, launch := range c.result.Launch {
		if launch.Labels[ReservationID] != "" && len(launch.Fallbacks) > 0 {
			return fmt.Errorf("%s has reserved fallbacks, which nothing counts", launch.Name)
		}
	}
	return nil
}
