package userdata

import (
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

var (
	// plainWord covers resource names, signals, quantities and percentages.
	plainWord = regexp.MustCompile(`^[A-Za-z0-9.+-]+%?$`)
	effects   = []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute}
)

// check refuses text that a kubelet would not start with. In a flag, which has no
// quoting, such text could also pass for other values or flags.
func (b bootstrap) check() error {
	for _, key := range slices.Sorted(maps.Keys(b.node.Labels)) {
		if fault := pairFault(key, b.node.Labels[key]); fault != "" {
			return fmt.Errorf("the label %q=%q is not valid: %s", key, b.node.Labels[key], fault)
		}
	}
	for _, taint := range b.node.Taints {
		if fault := pairFault(taint.Key, taint.Value); fault != "" {
			return fmt.Errorf("the taint %q=%q is not valid: %s", taint.Key, taint.Value, fault)
		}
		if !slices.Contains(effects, taint.Effect) {
			return fmt.Errorf("the taint %q has the effect %q; use one of %v", taint.Key, taint.Effect, effects)
		}
	}
	for _, server := range b.kubelet.ClusterDNS {
		if address, err := netip.ParseAddr(server); err != nil || address.Zone() != "" {
			return fmt.Errorf("spec.kubelet.clusterDNS holds %q; give an IP address", server)
		}
	}
	for _, table := range b.tables() {
		for _, key := range slices.Sorted(maps.Keys(table.values)) {
			if value := table.values[key]; !plainWord.MatchString(key) || !plainWord.MatchString(value) {
				return fmt.Errorf("spec.kubelet.%s holds %q: %q; write a name and an amount, without spaces or quotes", table.field, key, value)
			}
		}
	}
	return nil
}

func pairFault(key, value string) string {
	return lo.FirstOrEmpty(slices.Concat(validation.IsQualifiedName(key), validation.IsValidLabelValue(value)))
}
