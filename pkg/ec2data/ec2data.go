// Package ec2data holds a snapshot of EC2's instance types, zones and prices.
//
// tools/catalog generates it, chiefly from github.com/cristim/ec2-instances-info;
// NOTICE beside this file has the credits. Each part is decoded on first use.
// Results are shared between callers and must not be changed.
package ec2data

import (
	"maps"
	"slices"
	"strings"
)

// Architectures, as EC2 names them.
const (
	X86 = "x86_64"
	ARM = "arm64"
)

// Type is what EC2 says about an instance type, in EC2's own spelling. A zero
// value means that the type lacks the feature or that the figure is not known.
type Type struct {
	Name string
	// Architecture is X86 or ARM.
	Architecture string
	VCPUs        int
	MemoryMiB    int
	// CPUManufacturer is "Intel", "AMD" or "AWS".
	CPUManufacturer string
	ClockMHz        int
	// Hypervisor is "nitro" or "xen", and empty on bare metal.
	Hypervisor string
	// NetworkMbps is the baseline bandwidth. The snapshot lacks it for types that
	// can burst above their baseline.
	NetworkMbps int
	// EBSMbps is the maximum bandwidth of a type that is EBS-optimized by default.
	EBSMbps             int
	EncryptionInTransit bool
	// ENIs is the limit of the default network card alone.
	ENIs       int
	IPv4PerENI int
	EFAs       int
	// NetworkCards is 0 in the snapshot. Cards stands in for it.
	NetworkCards int
	// NestedVirtualization is set if an instance can run virtual machines. The
	// snapshot is older than every such type.
	NestedVirtualization bool
	// InstanceStoreGB is the total of the local disks, in decimal GB.
	InstanceStoreGB int
	// NVMe is set if the local disks are NVMe devices.
	NVMe bool
	// GPUs has one entry for each model.
	GPUs []Device
	// Neuron describes the Inferentia or Trainium devices.
	Neuron Device
}

// Device is a number of equal GPUs or Neuron devices.
type Device struct {
	// Manufacturer is such as "NVIDIA", and Name such as "A10G".
	Manufacturer, Name string
	Count              int
	// MemoryMiB and Cores are per device. Only Neuron devices report cores.
	MemoryMiB, Cores int
}

// BareMetal reports whether the type runs without a hypervisor.
func (t *Type) BareMetal() bool { return strings.Contains(t.Name, ".metal") }

// Cards returns the number of network cards. A card holds at most one EFA, which
// gives a lower bound where the number is not known.
func (t *Type) Cards() int { return max(1, t.NetworkCards, t.EFAs) }

// Region is what one region sells.
type Region struct {
	Name string
	// Zones are sorted by name.
	Zones []Zone
	// Offers are keyed by instance type.
	Offers map[string]Offer
}

// Zone is an availability zone. Each account pairs names with IDs in its own way,
// so the pair is only an example.
type Zone struct {
	Name string
	// ID is empty in a region whose zones the snapshot lacks. Three zones that
	// offer every type stand for them.
	ID string
}

// Offer is what a type costs with Linux in a region, in US dollars an hour.
type Offer struct {
	OnDemand float64
	// Spot is an estimate: the mean over the region's zones on PricesDate or, in a
	// region without such data, the type's usual share of the on-demand price. It
	// is 0 for a type that is not sold as spot.
	Spot float64
	// Zones offer the type. There are none for a type that has a price but is
	// not open to every account.
	Zones []Zone
}

// PricesDate returns the day of the snapshot, as YYYY-MM-DD.
func PricesDate() string { return strings.TrimSpace(sections()["date"]) }

// Types returns every instance type, sorted by name.
func Types() []*Type { return types() }

// LookupType returns the type with the given name.
func LookupType(name string) (*Type, bool) {
	all := types()
	at, found := slices.BinarySearchFunc(all, name, func(t *Type, name string) int { return strings.Compare(t.Name, name) })
	if !found {
		return nil, false
	}
	return all[at], true
}

// BranchInterfaces returns how many pods with security groups of their own a
// type can hold, which the EC2 API does not report. It is 0 for unknown types.
func BranchInterfaces(instanceType string) int { return branchInterfaces()[instanceType] }

// Regions returns the names of the regions, sorted.
func Regions() []string { return slices.Sorted(maps.Keys(regions())) }

// LookupRegion returns the region with the given name.
func LookupRegion(name string) (*Region, bool) {
	decode, ok := regions()[name]
	if !ok {
		return nil, false
	}
	return decode(), true
}
