package main

import (
	"path"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
)

func TestSoak(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Soak")
}

var _ = Describe("a schedule", func() {
	kinds := func(appointments []appointment) map[string]int {
		return lo.CountValuesBy(appointments, func(a appointment) string { return a.name })
	}

	It("depends on its seed alone", func() {
		Expect(schedule(1, time.Hour, time.Hour)).To(And(Equal(schedule(1, time.Hour, time.Hour)), Not(Equal(schedule(2, time.Hour, time.Hour)))))
	})

	It("has every kind, 200 faults and 20 kills in half an hour", func() {
		for seed := range uint64(50) {
			appointments := schedule(seed, 30*time.Minute, 20*time.Minute)
			Expect(len(appointments)).To(BeNumerically(">=", 200))
			Expect(kinds(appointments)).To(And(HaveLen(len(faults)), HaveKeyWithValue("leader killed", BeNumerically(">=", 20))))
		}
	})

	It("leaves out a fault that could not be over in time", func() {
		Expect(kinds(schedule(1, 10*time.Minute, time.Minute))).To(And(HaveLen(len(faults)-1), Not(HaveKey("node never joins"))))
	})
})

var _ = It("finds each guard that it is to remove", func() {
	for name, g := range guards {
		Expect(g.removedFrom("../..")).To(ContainSubstring(g.without), name)
	}
})

var _ = It("can compile each guard's package without it", Label("server"), func(ctx SpecContext) {
	for name, g := range guards {
		Expect(g.build(ctx, "../..", "./"+path.Dir(g.file), GinkgoT().TempDir())).Error().NotTo(HaveOccurred(), name)
	}
})
