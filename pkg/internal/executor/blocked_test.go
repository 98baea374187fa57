package executor

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/stowage-sh/stowage/pkg/internal/planner/plantest"
	"github.com/stowage-sh/stowage/pkg/plan"
)

var _ = DescribeTable("the minutes at which a node gets an event, with one round a minute",
	func(holds []plan.Hold, rounds int, want []int) {
		var s holdHistory
		var told []int
		for minute := range rounds {
			var tell bool
			if s, tell = s.next(holds[minute%len(holds)], plantest.Now.Add(time.Duration(minute)*time.Minute)); tell {
				told = append(told, minute)
			}
		}
		Expect(told).To(Equal(want))
	},
	Entry("a lasting hold", []plan.Hold{plan.HoldPDB}, 40, []int{0, 30}),
	Entry("passing holds that alternate", []plan.Hold{plan.HoldBusy, plan.HoldBudget}, 40, nil),
	Entry("a passing hold between rounds with a lasting one", []plan.Hold{plan.HoldNoSaving, plan.HoldBudget}, 20, []int{0}),
	Entry("a node that is not worth moving", []plan.Hold{plan.HoldNoSaving}, 70, []int{0}),
	Entry("a node that is never tried", []plan.Hold{plan.HoldBusy}, 70, nil),
	Entry("a budget that stays closed", []plan.Hold{plan.HoldBudget}, 20, []int{2}),
)
