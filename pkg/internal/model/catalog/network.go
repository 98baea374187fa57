package catalog

import (
	"net/netip"
	"time"
)

// Subnet is a subnet and its free IPv4 addresses.
type Subnet struct {
	ID, Zone string
	CIDR     netip.Prefix
	// Free is what the cloud reported at CountedAt.
	Free      int
	CountedAt time.Time
	// Overflows is set if the zone has another subnet that is tagged for pods.
	Overflows bool
}

// Interfaces is what an instance type's network interfaces can hold.
type Interfaces struct {
	// Count is the most interfaces, and Addresses the most IPv4 addresses on each.
	Count, Addresses int
	// Prefixes is set if a prefix can take the place of an address.
	Prefixes bool
}

// AddressRule returns the addresses that a node holds in a subnet, its own included, while
// it runs a number of pods that are not on the host's network. It never falls as pods rise.
type AddressRule func(subnet *Subnet, hardware Interfaces, pods int) int
