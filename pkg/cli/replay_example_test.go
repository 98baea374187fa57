//go:build !race

// A replay does one thing at a time, and the race detector would make this one take minutes.

package cli

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/stowage-sh/stowage/pkg/internal/replay/world"
)

var _ = It("replays the example with no more cost or churn than it has had", Label("replay"), func(ctx SpecContext) {
	result, events := replayOf(ctx, "-f ../../examples/timeline.jsonl", "")
	Expect(result.Warnings).To(BeEmpty())
	Expect(result.CostOverFresh()).To(BeNumerically("<=", 1.24))
	Expect(result.Evictions).To(And(BeNumerically("<=", 30), Equal(endsOf(events)[world.Evicted])))
	Expect(result.Launches).To(BeNumerically("<=", 42))
	Expect(endsOf(events)).To(HaveKeyWithValue(world.Finished, 7))
	Expect(result.EvictionsByWorkload).NotTo(HaveKey(ContainSubstring("report")))
})
