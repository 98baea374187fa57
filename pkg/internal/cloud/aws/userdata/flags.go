package userdata

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
)

// kubeletFlags returns the settings of a node as a command line. The images split
// that at spaces and honour no quotes, so it holds only what check has passed.
func (b bootstrap) kubeletFlags() string {
	var flags []string
	add := func(name, value string) {
		if value != "" {
			flags = append(flags, "--"+name+"="+value)
		}
	}
	k := b.kubelet
	add("node-labels", pairs(b.node.Labels, "="))
	add("register-with-taints", strings.Join(lo.Map(b.node.Taints, func(t corev1.Taint, _ int) string {
		return fmt.Sprintf("%s=%s:%s", t.Key, t.Value, t.Effect)
	}), ","))
	if len(k.ClusterDNS) > 1 { // The bootstrap scripts take a single server.
		add("cluster-dns", strings.Join(k.ClusterDNS, ","))
	}
	for _, table := range b.tables() {
		add(table.name, pairs(table.values, table.separator))
	}
	add("eviction-max-pod-grace-period", textOf(k.EvictionMaxPodGracePeriod))
	add("image-gc-high-threshold", textOf(k.ImageGCHighThresholdPercent))
	add("image-gc-low-threshold", textOf(k.ImageGCLowThresholdPercent))
	add("cpu-cfs-quota", textOf(k.CPUCFSQuota))
	add("pods-per-core", textOf(k.PodsPerCore))
	add("max-pods", textOf(&b.node.MaxPods))
	return strings.Join(flags, " ")
}

// dnsServer is always named to a bootstrap script, whose own guess is wrong in a
// cluster with a service range of its own. EKS puts DNS at the range's tenth address.
func (b bootstrap) dnsServer() (string, error) {
	if len(b.kubelet.ClusterDNS) > 0 {
		return b.kubelet.ClusterDNS[0], nil
	}
	services, err := netip.ParsePrefix(b.cluster.ServiceCIDR)
	if err != nil {
		return "", fmt.Errorf("the cluster's service range cannot be read (%w); set spec.kubelet.clusterDNS", err)
	}
	address := services.Masked().Addr()
	for range 10 {
		address = address.Next()
	}
	return address.String(), nil
}

func pairs(values map[string]string, separator string) string {
	var list []string
	for _, key := range slices.Sorted(maps.Keys(values)) {
		list = append(list, key+separator+values[key])
	}
	return strings.Join(list, ",")
}

// textOf returns "" for a setting that is not given.
func textOf[T int32 | int64 | bool](value *T) string {
	if value == nil {
		return ""
	}
	return fmt.Sprint(*value)
}
