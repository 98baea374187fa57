// Package cni estimates the subnet addresses that a node takes under the Amazon VPC CNI.
package cni

import (
	"strconv"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-sh/stowage/pkg/ec2data"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

const (
	pluginName = "aws-node"
	// prefixSize is the number of addresses in a /28.
	prefixSize = 16
)

// Settings are the plugin's. The zero value stands for pods that take no address
// from their node's subnet.
type Settings struct {
	// SharesSubnet is false with IPv6, with custom networking and under another plugin.
	SharesSubnet bool
	// Discovers lets the plugin put pods in other subnets that are tagged for it.
	Discovers bool
	Prefixes  bool
	// WarmIPs and MinimumIPs, if either is set, replace the other two targets.
	WarmIPs, MinimumIPs    int
	WarmENIs, WarmPrefixes int
	// MaxENIs is 0 if only the instance type limits the interfaces.
	MaxENIs int
}

// IsPlugin reports whether set runs the VPC CNI.
func IsPlugin(set *appsv1.DaemonSet) bool {
	return set.Namespace == metav1.NamespaceSystem && set.Name == pluginName
}

// Read finds the plugin among sets. A variable that is malformed, or comes from
// another object, counts as unset.
func Read(sets []*appsv1.DaemonSet) Settings {
	plugin, found := lo.Find(sets, IsPlugin)
	if !found {
		return Settings{}
	}
	container, _ := lo.Find(plugin.Spec.Template.Spec.Containers, func(c corev1.Container) bool { return c.Name == pluginName })
	env := lo.SliceToMap(container.Env, func(v corev1.EnvVar) (string, string) { return v.Name, v.Value })
	number := func(name string, usual int) int {
		if n, err := strconv.ParseInt(env[name], 10, 32); err == nil && n >= 0 {
			return int(n)
		}
		return usual
	}
	flag := func(name string, usual bool) bool {
		if on, err := strconv.ParseBool(env[name]); err == nil {
			return on
		}
		return usual
	}
	return Settings{
		SharesSubnet: !flag("ENABLE_IPv6", false) && !flag("AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG", false),
		Discovers:    flag("ENABLE_SUBNET_DISCOVERY", true),
		Prefixes:     flag("ENABLE_PREFIX_DELEGATION", false),
		WarmIPs:      number("WARM_IP_TARGET", 0),
		MinimumIPs:   number("MINIMUM_IP_TARGET", 0),
		WarmENIs:     number("WARM_ENI_TARGET", 1),
		WarmPrefixes: number("WARM_PREFIX_TARGET", 1),
		MaxENIs:      number("MAX_ENI", 0),
	}
}

// Draw returns the addresses that a node holds, its own included, while it runs a
// number of pods that are not on the host's network. It never falls as pods rise.
func (s Settings) Draw(hardware catalog.Interfaces, pods int) int {
	if !s.SharesSubnet {
		return 1
	}
	// The first address of each interface is its own. A slot holds an address or a prefix.
	slotsPerENI, enis := hardware.Addresses-1, hardware.Count
	if slotsPerENI < 1 || enis < 1 {
		return 1 + max(pods+s.WarmIPs, s.MinimumIPs)
	}
	if s.MaxENIs > 0 {
		enis = min(enis, s.MaxENIs)
	}
	slotSize := 1
	if s.Prefixes && hardware.Prefixes {
		slotSize = prefixSize
	}

	var slots int
	switch {
	case s.WarmIPs > 0 || s.MinimumIPs > 0:
		slots = divideUp(max(pods+s.WarmIPs, s.MinimumIPs), slotSize)
	case slotSize > 1:
		slots = max(1, divideUp(pods, slotSize)+s.WarmPrefixes)
	default:
		slots = max(1, divideUp(pods, slotsPerENI)+s.WarmENIs) * slotsPerENI
	}
	slots = min(slots, enis*slotsPerENI)
	return slots*slotSize + max(1, divideUp(slots, slotsPerENI))
}

func divideUp(n, by int) int { return (n + by - 1) / by }

// InterfacesOf returns the zero value for a type that is newer than the built-in facts.
func InterfacesOf(instanceType string) catalog.Interfaces {
	facts, ok := ec2data.LookupType(instanceType)
	if !ok {
		return catalog.Interfaces{}
	}
	return catalog.Interfaces{Count: facts.ENIs, Addresses: facts.IPv4PerENI, Prefixes: facts.Hypervisor != "xen"}
}

// Rule returns the addresses that nodes take under the plugin among sets.
func Rule(sets []*appsv1.DaemonSet) catalog.AddressRule {
	settings := Read(sets)
	return func(subnet *catalog.Subnet, hardware catalog.Interfaces, pods int) int {
		if settings.Discovers && subnet.Overflows {
			return 1
		}
		return settings.Draw(hardware, pods)
	}
}
