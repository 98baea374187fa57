package fakeaws

import (
	"slices"
	"strconv"

	"github.com/stowage-sh/stowage/pkg/ec2data"
)

// AllowNestedVirtualization gives the feature to instance types. None has it
// otherwise, since the built-in data is older than those that do.
func (c *Cloud) AllowNestedVirtualization(instanceTypes ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, t := range c.market.types {
		if slices.Contains(instanceTypes, t.Name) {
			c.market.types[i] = new(*t)
			c.market.types[i].NestedVirtualization = true
		}
	}
}

// checkHardware refuses a template that asks for what an instance type lacks.
func (c *Cloud) checkHardware(template *LaunchTemplate, instanceType string) *Error {
	at := slices.IndexFunc(c.market.types, func(t *ec2data.Type) bool { return t.Name == instanceType })
	if at < 0 {
		return errorf("InvalidParameterValue", "There is no instance type %s.", instanceType)
	}
	hardware, data := c.market.types[at], newQuery(template.Data)
	if data.get("CpuOptions.NestedVirtualization") == "enabled" && !hardware.NestedVirtualization {
		return errorf("InvalidParameterCombination", "The instance type %s does not support nested virtualization.", instanceType)
	}
	efas := 0
	for _, nic := range data.children("NetworkInterface") {
		kind := nic.get("InterfaceType")
		if kind == "efa" || kind == "efa-only" {
			efas++
		}
		card, _ := strconv.Atoi(nic.get("NetworkCardIndex")) // The default is 0.
		switch {
		case card >= hardware.Cards() || efas > hardware.EFAs:
			return errorf("InvalidParameterValue", "The instance type %s has too few network cards or EFAs.", instanceType)
		case kind == "efa-only" && slices.ContainsFunc([]string{"Ipv4PrefixCount", "Ipv6PrefixCount", "Ipv6AddressCount"}, nic.has):
			return errorf("InvalidParameterCombination", "An EFA-only interface cannot have IP addresses.")
		case nic.has("ConnectionTrackingSpecification") && hardware.Hypervisor == "xen":
			return errorf("InvalidParameterCombination", "Connection tracking can be configured only on Nitro instances.")
		}
	}
	return nil
}
