package options

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/cluster/cache"
)

// FeatureGates is a flag in Karpenter's form, "Name=true,Other=false". Unknown
// names are ignored, so that a value written for Karpenter needs no edit.
type FeatureGates struct {
	NodeRepair, ReservedCapacity, SpotToSpotConsolidation bool
	cache.Gates

	// unknown names the other gates that are on.
	unknown []string
}

func (g *FeatureGates) byName() map[string]*bool {
	return map[string]*bool{
		"NodeRepair": &g.NodeRepair, "ReservedCapacity": &g.ReservedCapacity, "SpotToSpotConsolidation": &g.SpotToSpotConsolidation,
		"NodeOverlay": &g.NodeOverlay, "StaticCapacity": &g.StaticCapacity, "CapacityBuffer": &g.CapacityBuffer,
	}
}

// Set applies the gates that text names. After an error, none has changed.
func (g *FeatureGates) Set(text string) error {
	gates := *g
	for entry := range strings.SplitSeq(text, ",") {
		if entry = strings.TrimSpace(entry); entry == "" {
			continue
		}
		name, value, _ := strings.Cut(entry, "=")
		on, err := strconv.ParseBool(strings.TrimSpace(value))
		if err != nil {
			return fmt.Errorf("%q must be Name=true or Name=false", entry)
		}
		name = strings.TrimSpace(name)
		if gate := gates.byName()[name]; gate != nil {
			*gate = on
		} else if gates.unknown = lo.Without(gates.unknown, name); on {
			gates.unknown = append(gates.unknown, name)
		}
	}
	*g = gates
	return nil
}

func (g *FeatureGates) String() string {
	var entries []string
	for name, on := range g.byName() {
		entries = append(entries, name+"="+strconv.FormatBool(*on))
	}
	slices.Sort(entries)
	return strings.Join(entries, ",")
}

// Type names the flag's value in the help.
func (*FeatureGates) Type() string { return "gates" }
