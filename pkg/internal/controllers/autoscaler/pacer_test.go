package autoscaler

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-sh/stowage/pkg/internal/executor"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/plan"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

var _ = DescribeTable("the gap between rounds",
	func(freed, changed bool, took, want time.Duration) {
		p := &pacer{ended: epoch, took: took, pending: BudgetFreed.onlyIf(freed) | ClusterChanged.onlyIf(changed)}
		Expect(p.roundAt()).To(Equal(epoch.Add(want)))
	},
	Entry("when budget is freed", true, true, time.Millisecond, time.Second),
	Entry("after another change", false, true, time.Millisecond, 5*time.Second),
	Entry("when idle", false, false, time.Millisecond, 30*time.Second),
	Entry("when idle and planning is slow", false, false, time.Second, 200*time.Second),
	Entry("when idle and planning is very slow", false, false, 4*time.Second, 5*time.Minute),
)

var _ = DescribeTable("the gap after a change, and how long rounds give way to pods",
	func(decided plan.Plan, took, gap, patience time.Duration) {
		p := &pacer{ended: epoch, took: took}
		p.judge(&decided)
		p.pending = ClusterChanged
		Expect(p.roundAt()).To(Equal(epoch.Add(gap)))
		Expect(p.patience()).To(Equal(patience))
	},
	Entry("after a quick round that found nothing", plan.Plan{}, time.Millisecond, 5*time.Second, time.Minute),
	Entry("after a slow one", plan.Plan{Blocked: []plan.Blocked{{Cause: plan.HoldNoSaving}}}, 2*time.Second, 40*time.Second, 5*time.Minute),
	Entry("after a slow one with a move", plan.Plan{Moves: []plan.Move{{}}}, 2*time.Second, 8*time.Second, time.Minute),
	Entry("after a slow one with an eviction", plan.Plan{Evict: []plan.Eviction{{}}}, 2*time.Second, 8*time.Second, time.Minute),
	Entry("after a slow one in which a node waited for budget", plan.Plan{Blocked: []plan.Blocked{{Cause: plan.HoldBudget}}}, 2*time.Second, 8*time.Second, time.Minute),
)

var _ = It("gives way to waiting pods, but lets a round finish after a minute of that", func(ctx SpecContext) {
	var y yielder
	interrupted := func(after time.Duration) bool {
		planning, end := y.begin(ctx, epoch.Add(after), time.Minute)
		defer end()
		y.podWaits()
		return planning.Err() != nil
	}
	Expect([]bool{interrupted(0), interrupted(59 * time.Second), interrupted(time.Minute), interrupted(61 * time.Second)}).To(Equal([]bool{true, true, false, true}))
})

var _ = DescribeTable("the rest between rounds",
	func(blocked plan.Blocked, pending Change, want time.Duration) {
		p := &pacer{ended: epoch, rest: time.Minute}
		p.judge(&plan.Plan{Blocked: []plan.Blocked{blocked}})
		p.pending = pending
		Expect(p.roundAt()).To(Equal(epoch.Add(want)))
	},
	Entry("holds while no node waits to go", plan.Blocked{Cause: plan.HoldTooSoon, RemovalReason: plan.ReasonUnderutilized}, BudgetFreed, time.Minute),
	Entry("ends with an edit of a pool", plan.Blocked{Cause: plan.HoldTooSoon, RemovalReason: plan.ReasonUnderutilized}, BudgetFreed|PoolEdited, time.Second),
	Entry("does not slow drift", plan.Blocked{Cause: plan.HoldBudget, RemovalReason: plan.ReasonDrifted}, BudgetFreed, time.Second),
	Entry("or the removal of many empty nodes", plan.Blocked{Cause: plan.HoldBudget, RemovalReason: plan.ReasonEmpty}, BudgetFreed, time.Second),
)

var _ = DescribeTable("a search follows the last", func(cause plan.Hold, after time.Duration, pods int, want bool) {
	s := &searchPacer{gap: time.Minute}
	s.note(&executor.Round{
		Searched: true, Cluster: &model.Cluster{Now: epoch, Pods: make([]*corev1.Pod, 100)},
		Plan: &plan.Plan{Blocked: []plan.Blocked{{Cause: cause, RemovalReason: plan.ReasonUnderutilized}}},
	})
	Expect(s.due(&model.Cluster{Now: epoch.Add(after), Pods: make([]*corev1.Pod, pods)})).To(Equal(want))
},
	Entry("not at once", plan.HoldTooSoon, time.Second, 99, false),
	Entry("after its gap", plan.HoldTooSoon, time.Minute, 100, true),
	Entry("after a scale-down", plan.HoldTooSoon, time.Second, 90, true),
	Entry("while a budget holds it up", plan.HoldBudget, time.Second, 100, true),
)
