package model

import (
	"cmp"
	"maps"
	"math"
	"net/netip"
	"slices"
	"sort"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

// Subnet is a subnet whose free addresses are known.
type Subnet struct {
	catalog.Subnet
	rule catalog.AddressRule
	// due is what the snapshot's nodes take on top of what had been taken when the
	// subnet was counted.
	due int
}

// Left returns the addresses that no node has or is about to take.
func (s *Subnet) Left() int { return max(0, s.Free-s.due) }

// AddressesFor returns what a node in the subnet takes for a number of pods that need an address.
func (s *Subnet) AddressesFor(hardware catalog.Interfaces, pods int) int {
	return s.rule(&s.Subnet, hardware, pods)
}

// MaxPods returns how many pods, up to most, a node can run on a number of addresses.
// It is -1 if not even an empty node can.
func (s *Subnet) MaxPods(hardware catalog.Interfaces, addresses, most int) int {
	if s.AddressesFor(hardware, most) <= addresses {
		return most
	}
	return sort.Search(most, func(pods int) bool { return s.AddressesFor(hardware, pods) > addresses }) - 1
}

// Subnets are those of one class in one zone, by ID.
type Subnets []*Subnet

// Roomiest returns the subnet with the most addresses left, or nil if there is none.
func (s Subnets) Roomiest() *Subnet {
	return lo.MaxBy(s, func(a, b *Subnet) bool { return a.Left() > b.Left() })
}

// lease is a node's use of its subnet. Addresses are never given back within a
// plan, since a node that replaces another runs beside it at first.
type lease struct {
	subnet   *Subnet
	hardware catalog.Interfaces
	// pods counts those that need an address, and expected those that are about to.
	pods, expected int
	// counted is what the node held when the subnet was counted, and due the rest.
	counted, due int
	// countedPods is how many of the node's pods had an address by then.
	countedPods int
}

func (l *lease) setDue(due int) {
	l.subnet.due += due - l.due
	l.due = due
}

func (l *lease) update() {
	l.setDue(max(0, l.subnet.AddressesFor(l.hardware, max(l.pods, l.expected))-l.counted))
}

// JoinSubnet puts a node that is not yet part of the cluster in a subnet.
func (n *Node) JoinSubnet(subnet *Subnet, hardware catalog.Interfaces) {
	n.lease = &lease{subnet: subnet, hardware: hardware}
}

// Subnet returns the node's subnet and what it is yet to take from it. The subnet
// is nil if it, or its count, is not known.
func (n *Node) Subnet() (subnet *Subnet, due int) {
	if n.lease == nil {
		return nil, 0
	}
	return n.lease.subnet, n.lease.due
}

// ExpectPods holds addresses for pods that are about to be bound to a node of the
// cluster. It is not journalled: end it with ExpectPods(0).
func (n *Node) ExpectPods(pods int) {
	if l := n.lease; l != nil {
		l.expected = 0
		if pods > 0 {
			l.expected = l.pods + pods
		}
		l.update()
	}
}

// SpareAddresses returns for how many more pods, up to most, the node can get an address.
func (n *Node) SpareAddresses(most int) int {
	l := n.lease
	if l == nil {
		return most
	}
	return max(0, l.subnet.MaxPods(l.hardware, l.counted+l.due+l.subnet.Left(), l.pods+most)-l.pods)
}

// HasAddressFor reports whether one more pod of class could start on the node.
// kube-scheduler does not ask that.
func (n *Node) HasAddressFor(class *PodClass) bool {
	return n.lease == nil || class.HostNetwork || n.SpareAddresses(1) > 0
}

func (b *nodeBuilder) addSubnets() {
	rule := b.Cloud.Addresses(b.cluster.DaemonSets)
	byID := map[string]*Subnet{}
	b.subnetsOf = map[string]map[string]Subnets{}
	for _, class := range slices.Sorted(maps.Keys(b.cluster.Subnets)) {
		byZone := map[string]Subnets{}
		for _, counted := range slices.SortedFunc(slices.Values(b.cluster.Subnets[class]), func(x, y catalog.Subnet) int { return cmp.Compare(x.ID, y.ID) }) {
			subnet := byID[counted.ID]
			if subnet == nil {
				subnet = &Subnet{Subnet: counted, rule: rule}
				byID[counted.ID], b.subnets = subnet, append(b.subnets, subnet)
			}
			byZone[counted.Zone] = append(byZone[counted.Zone], subnet)
		}
		b.subnetsOf[class] = byZone
	}
}

// joinSubnet finds a node's subnet by its address, or else by its claim's plan. A claim
// that names none is taken to get the roomiest of its zone.
func (b *nodeBuilder) joinSubnet(node *Node) {
	if len(b.subnets) == 0 {
		return
	}
	var subnet *Subnet
	if node.Claim != nil {
		own := b.subnetsOf[node.Claim.Spec.NodeClassRef.Name][node.Zone()]
		planned := annotations.Subnets(node.Claim)
		subnet = lo.FindOrElse(own, own.Roomiest(), func(s *Subnet) bool { return slices.Contains(planned, s.ID) })
	}
	if address, known := addressOf(node.Object); known {
		subnet, _ = lo.Find(b.subnets, func(s *Subnet) bool { return s.CIDR.Contains(address) })
	}
	if subnet != nil {
		node.JoinSubnet(subnet, b.Cloud.Interfaces(node.Labels[corev1.LabelInstanceTypeStable]))
	}
}

func addressOf(node *corev1.Node) (netip.Addr, bool) {
	if node == nil {
		return netip.Addr{}, false
	}
	for _, entry := range node.Status.Addresses {
		if address, err := netip.ParseAddr(entry.Address); err == nil && entry.Type == corev1.NodeInternalIP && address.Is4() {
			return address, true
		}
	}
	return netip.Addr{}, false
}

// noteCountedAddresses notes what a node already held when its subnet was counted. A node that
// was not ready by then is charged in full, although the count may include a part.
func noteCountedAddresses(node *Node) {
	l := node.lease
	if l == nil || node.Object == nil || !wasUp(node, l.subnet.CountedAt) {
		return
	}
	l.counted = l.subnet.AddressesFor(l.hardware, l.countedPods)
	l.update()
}

// noteAddress is told of each pod that the node has at first.
func (n *Node) noteAddress(d *digest) {
	if l := n.lease; l != nil && time.Unix(0, d.addressed).Before(l.subnet.CountedAt) {
		l.countedPods++
	}
}

// addressedAt returns when a pod got an address, in Unix nanoseconds, or else the end of time.
func addressedAt(pod *corev1.Pod) int64 {
	status := &pod.Status
	if pod.Spec.HostNetwork || status.StartTime == nil || status.PodIP == "" && status.Phase != corev1.PodRunning {
		return math.MaxInt64
	}
	return status.StartTime.UnixNano()
}

// wasUp reports whether a node's network plugin had started by a time. A node that
// has been initialised and is not ready now has been up before.
func wasUp(node *Node, by time.Time) bool {
	if since, ready := kube.ReadySince(node.Object); ready {
		return since.Before(by)
	}
	return !node.Booting
}
