package supply

import (
	"slices"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
)

// SpotBreadth is the number of offerings that a spot node should be able to use.
// The cloud picks among them by spare capacity, so more of them mean fewer interruptions.
const SpotBreadth = 15

// Breadth tracks whether a growing set of offers is varied enough for one launch.
type Breadth struct {
	required []karpv1.Requirement
	// values holds the distinct values seen for each requirement.
	values [][]string
	// wanted is the number of offers still missing.
	wanted int
}

// NewBreadth asks for the pool's minValues, and for a number of offers.
func (s *NodePool) NewBreadth(offers int) *Breadth {
	return &Breadth{required: s.MinValues, values: make([][]string, len(s.MinValues)), wanted: offers}
}

// Add counts an offer, and reports whether it brought the set closer to enough.
func (b *Breadth) Add(offer *Offer) (helped bool) {
	helped = b.wanted > 0
	b.wanted--
	for i, requirement := range b.required {
		value, has := offer.Type.Labels[requirement.Key]
		if has && len(b.values[i]) < *requirement.MinValues && !slices.Contains(b.values[i], value) {
			b.values[i], helped = append(b.values[i], value), true
		}
	}
	return helped
}

// Shortfall is a minValues that a set of offers does not reach.
type Shortfall struct {
	Key        string
	Have, Want int
}

// Shortfall returns the first minValues that is not reached, or nil.
func (b *Breadth) Shortfall() *Shortfall {
	for i, requirement := range b.required {
		if have := len(b.values[i]); have < *requirement.MinValues {
			return &Shortfall{requirement.Key, have, *requirement.MinValues}
		}
	}
	return nil
}

// Enough reports whether the set has both the number and the values.
func (b *Breadth) Enough() bool { return b.wanted <= 0 && b.Shortfall() == nil }

// HasMinValues reports whether a launch must name offers of several kinds. One into
// a reservation need not: its capacity is certain.
func (t *Template) HasMinValues() bool { return len(t.NodePool.MinValues) > 0 && t.Reservation == nil }

// Strict reports whether a node that cannot honour minValues is refused.
func (s *Supply) Strict() bool { return !s.bestEffortMinValues }
