package main

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/plan"
	"github.com/stowage-sh/stowage/test/sandbox"
	"github.com/stowage-sh/stowage/test/sandbox/fakeaws"
	"github.com/stowage-sh/stowage/test/sandbox/watcher"
)

var _ = Describe("A scale-down with 30 s to settle and 60 s of quiet", func() {
	costing := func(cost float64) *sandbox.Outcome {
		node := &corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}}}
		node.Labels = map[string]string{karpv1.InitializedLabelKey: "true"}
		return &sandbox.Outcome{Machines: []sandbox.Machine{{Node: node, Instance: fakeaws.Instance{HourlyPrice: cost}}}}
	}
	// follow plays a cluster second by second, against a plan of $1, until the verdict.
	follow := func(cost float64, seenAt func(second int) watcher.Report) (int, error) {
		state := &settlement{result: result{plan: &plan.Plan{HourlyCost: 1}}}
		for second := 1; ; second++ {
			state.update(costing(cost), seenAt(second), time.Duration(second)*time.Second)
			if done, err := (scaleDown{maxRatio: 1.1, within: 30 * time.Second, quiet: time.Minute}).verdict(state); done {
				return second, err
			}
		}
	}
	evictingUntil20 := func(second int) watcher.Report { return watcher.Report{Evictions: min(second, 20)} }

	It("passes once the quiet period after the last eviction is over", func() {
		Expect(follow(1.09, evictingUntil20)).To(Equal(80))
	})

	It("fails at the deadline if it rests at too high a cost", func() {
		second, err := follow(1.11, evictingUntil20)
		Expect(second).To(Equal(31))
		Expect(err).To(MatchError(ContainSubstring("1.1100 times")))
	})

	It("fails on an eviction in the quiet period", func() {
		second, err := follow(1, func(second int) watcher.Report { return watcher.Report{Evictions: second / 55} })
		Expect(second).To(Equal(55))
		Expect(err).To(MatchError(ContainSubstring("a pod was evicted")))
	})

	DescribeTable("that must save, with 10 s of quiet", func(savesAt, want int, verdict OmegaMatcher) {
		s := scaleDown{mustSave: true, within: 30 * time.Second, quiet: 10 * time.Second}
		state := &settlement{result: result{plan: &plan.Plan{HourlyCost: 1}}, before: costing(2)}
		for second := 1; ; second++ {
			moves := lo.Ternary(second < savesAt, 0, 1)
			state.update(costing(float64(2-moves)), watcher.Report{Disruptions: moves}, time.Duration(second)*time.Second)
			if done, err := s.verdict(state); done {
				Expect(second).To(Equal(want))
				Expect(err).To(verdict)
				return
			}
		}
	},
		Entry("waits for a move that comes after a longer quiet", 25, 35, Succeed()),
		Entry("fails at the deadline without one", 40, 31, MatchError(ContainSubstring("no move that saved money"))),
	)

	It("fails on a move that never ends", func() {
		_, err := follow(1, func(int) watcher.Report { return watcher.Report{InFlight: 1} })
		Expect(err).To(MatchError(ContainSubstring("a node was being disrupted")))
	})
})
