package fakeaws

import (
	"slices"

	"github.com/stowage-sh/stowage/pkg/ec2data"
)

// CNI holds the settings of the VPC CNI's address daemon. WarmIPs and MinimumIPs,
// if either is set, replace the other targets.
type CNI struct {
	WarmENIs, WarmIPs, MinimumIPs int
	// WarmPrefixes above zero turns prefix delegation on.
	WarmPrefixes int
}

// podNetwork is the state of one instance's address daemon.
type podNetwork struct {
	pods map[string]bool
	// interfaces holds the number of pod addresses on each, the primary first.
	interfaces []int
}

func (n *podNetwork) addresses() (total int) {
	for _, addresses := range n.interfaces {
		total += addresses
	}
	return total
}

// RunCNI makes the pods of instances in a subnet take their addresses from it.
func (c *Cloud) RunCNI(subnetID string, settings CNI) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range c.subnets {
		if s.ID == subnetID {
			s.cni, s.networks = &settings, map[string]*podNetwork{}
		}
	}
}

// AssignAddress gives a pod on an instance an address, and reports whether one was
// to be had. It may be repeated. Without RunCNI, there always is one.
func (c *Cloud) AssignAddress(on Instance, pod string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	at := slices.IndexFunc(c.subnets, func(s *subnet) bool { return s.ID == on.SubnetID && s.cni != nil })
	facts, known := ec2data.LookupType(on.InstanceType)
	if at < 0 || !known {
		return true
	}
	s := c.subnets[at]
	if s.networks[on.ID] == nil {
		s.networks[on.ID] = &podNetwork{pods: map[string]bool{}, interfaces: []int{0}}
	}
	n := s.networks[on.ID]
	n.pods[pod] = true
	for s.cni.wantsMore(n, facts) && s.cni.grow(n, facts, c.freeAddresses(s)) {
	}
	if len(n.pods) > n.addresses() {
		delete(n.pods, pod)
	}
	return n.pods[pod]
}

// ReleaseAddress returns a pod's address to its instance, which keeps it.
func (c *Cloud) ReleaseAddress(on Instance, pod string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range c.subnets {
		if n := s.networks[on.ID]; n != nil {
			delete(n.pods, pod)
		}
	}
}

func (cni *CNI) slotSize(facts *ec2data.Type) int {
	if cni.WarmPrefixes > 0 && facts.Hypervisor != "xen" {
		return 16
	}
	return 1
}

func (cni *CNI) wantsMore(n *podNetwork, facts *ec2data.Type) bool {
	switch idle := n.addresses() - len(n.pods); {
	case cni.WarmIPs > 0 || cni.MinimumIPs > 0:
		return idle < cni.WarmIPs || n.addresses() < cni.MinimumIPs
	case cni.slotSize(facts) > 1:
		return idle < cni.WarmPrefixes*cni.slotSize(facts)
	default:
		// An interface is filled as soon as it is attached.
		return idle < cni.WarmENIs*(facts.IPv4PerENI-1) || n.addresses()%(facts.IPv4PerENI-1) != 0
	}
}

// grow fills one more slot, on a new interface if need be, and reports whether it could.
func (cni *CNI) grow(n *podNetwork, facts *ec2data.Type, free int) bool {
	size, last := cni.slotSize(facts), len(n.interfaces)-1
	switch {
	case n.interfaces[last] < size*(facts.IPv4PerENI-1) && free >= size:
		n.interfaces[last] += size
	case len(n.interfaces) < facts.ENIs && free > size:
		n.interfaces = append(n.interfaces, size)
	default:
		return false
	}
	return true
}
