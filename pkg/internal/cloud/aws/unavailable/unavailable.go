// Package unavailable remembers what EC2 has lately refused to launch.
package unavailable

import (
	"cmp"
	"maps"
	"sync"
	"time"

	"github.com/samber/lo"
	"k8s.io/utils/clock"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
)

// Duration is how long a refusal is remembered.
const Duration = 3 * time.Minute

// Key names what is unavailable: an offering, a whole capacity type, a zone by its name
// or its ID, a subnet without free addresses, or what Quota returns.
type Key struct {
	InstanceType, Zone, CapacityType, Subnet string
	// Class narrows the key of an offering or a zone to the launches of one class.
	Class string

	quota quota
	vcpus int64
}

// Cache holds the current refusals. It is safe for concurrent use.
type Cache struct {
	clock clock.PassiveClock

	mu      sync.Mutex
	entries map[Key]entry
	// view is nil when entries have changed.
	view *View
}

type entry struct {
	reason  string
	expires time.Time
}

// NewCache returns an empty Cache.
func NewCache(clock clock.PassiveClock) *Cache {
	return &Cache{clock: clock, entries: map[Key]entry{}}
}

// Mark records a refusal, with a short phrase such as "no capacity".
func (c *Cache) Mark(key Key, reason string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries[key].reason != reason {
		c.view = nil
	}
	c.entries[key] = entry{reason, c.clock.Now().Add(Duration)}
}

// Clear ends a refusal before its time.
func (c *Cache) Clear(key Key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, marked := c.entries[key]; marked {
		delete(c.entries, key)
		c.view = nil
	}
}

// View returns the refusals in force. It returns the same pointer for as long as
// they stay the same.
func (c *Cache) View() *View {
	c.mu.Lock()
	defer c.mu.Unlock()
	now, before := c.clock.Now(), len(c.entries)
	maps.DeleteFunc(c.entries, func(_ Key, e entry) bool { return !now.Before(e.expires) })
	if c.view == nil || len(c.entries) != before {
		c.view = &View{entries: maps.Clone(c.entries), smallest: map[quota]Key{}}
		for key := range c.entries {
			if least, seen := c.view.smallest[key.quota]; key.quota != (quota{}) && (!seen || key.vcpus < least.vcpus) {
				c.view.smallest[key.quota] = key
			}
		}
	}
	return c.view
}

// View is the refusals of one moment.
type View struct {
	entries map[Key]entry
	// smallest holds the smallest size that each quota has refused.
	smallest map[quota]Key
}

// Empty reports whether nothing is unavailable.
func (v *View) Empty() bool { return len(v.entries) == 0 }

// ZoneReason says why no class may launch in a zone, or returns "". The subnets
// give the zone's ID.
func (v *View) ZoneReason(zone string, subnets []awsv1.Subnet) string {
	return cmp.Or(v.entries[Key{Zone: nodeclass.ZoneID(subnets, zone)}].reason, v.entries[Key{Zone: zone}].reason)
}

// Reason says why a class cannot launch an offering into any of the subnets, or
// returns "" if it can.
func (v *View) Reason(class, instanceType string, vcpus int64, zone, capacityType string, subnets []awsv1.Subnet) string {
	if reason := v.ZoneReason(zone, subnets); reason != "" {
		return reason
	}
	for _, key := range []Key{
		{InstanceType: instanceType, Zone: zone, CapacityType: capacityType},
		{InstanceType: instanceType, Zone: zone, CapacityType: capacityType, Class: class},
		{Zone: zone, Class: class},
		{CapacityType: capacityType},
	} {
		if e, ok := v.entries[key]; ok {
			return e.reason
		}
	}
	if least, refused := v.smallest[quota{quotaClass(instanceType), capacityType}]; refused && vcpus >= least.vcpus {
		return v.entries[least].reason
	}
	return v.entries[Key{Subnet: v.SubnetIn(zone, subnets)}].reason
}

// SubnetFull reports whether EC2 has found a subnet without free addresses.
func (v *View) SubnetFull(id string) bool { return lo.HasKey(v.entries, Key{Subnet: id}) }

// SubnetIn returns the zone's first subnet that is not full, else its first
// subnet, else "".
func (v *View) SubnetIn(zone string, subnets []awsv1.Subnet) string {
	first, _ := lo.Find(subnets, func(s awsv1.Subnet) bool { return s.Zone == zone })
	return lo.FindOrElse(subnets, first, func(s awsv1.Subnet) bool { return s.Zone == zone && !v.SubnetFull(s.ID) }).ID
}
