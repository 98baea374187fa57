package cli

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/stowage-sh/stowage/pkg/plan"
	"github.com/stowage-sh/stowage/pkg/simulator"
)

var _ = Describe("the table of a round of disruption", func() {
	table := func(round plan.Plan) string {
		var out strings.Builder
		Expect(writePage(&out, func(p *page) { p.plan(&simulator.Result{Plan: round}, true) })).To(Succeed())
		return out.String()
	}

	It("keeps moves apart from pending pods, and folds the nodes that stay", func() {
		Expect(table(plan.Plan{
			Launch: []plan.Launch{{Name: "general-1", Pods: []string{"a/1", "a/2"},
				Offering: plan.Offering{InstanceType: "m5.large", Zone: "us-west-2a", CapacityType: "spot", HourlyPrice: 0.04}}},
			Place:  []plan.Placement{{Node: "n4", Pods: []string{"a/3", "b/pending"}}},
			Remove: []plan.Removal{{Node: "n1"}, {Node: "n2"}, {Node: "n3"}},
			Moves: []plan.Move{
				{Reason: "Underutilized", Nodes: []string{"n1", "n2"}, Launches: []string{"general-1"},
					Place: []plan.Placement{{Node: "n4", Pods: []string{"a/3"}}}, HourlySaving: 0.16},
				{Reason: "Expired", Nodes: []string{"n3"}, Forced: true, HourlySaving: 0.1},
			},
			Blocked: []plan.Blocked{
				{Node: "n4", Cause: plan.HoldBudget, Reason: "The budget is spent"},
				{Node: "n5", Cause: plan.HoldPDB, Reason: "PDB a allows none"},
				{Node: "n6", Cause: plan.HoldPDB, Reason: "PDB b allows none"},
			},
			HourlyCost: 0.04, LowerBound: 0.03,
		})).To(Equal(`Place 1 pod on 1 existing node:
  NODE  PODS
  n4    b/pending

Remove 3 nodes in 2 moves:
  REASON            PODS  SAVES $/HOUR  NODES  REPLACEMENTS
  Underutilized     3     0.1600        n1     m5.large us-west-2a spot
                                        n2
  Expired (forced)  0     0.1000        n3     -

Keep 3 nodes:
  PodDisruptionBudget: n5, n6
    For example, n5: PDB a allows none
  Budget: n4
    The budget is spent

New nodes cost $0.0400 an hour, or $29.20 a month.
The moves save $0.2600 an hour, or $189.80 a month.
`))
	})

	DescribeTable("sums up",
		func(moves []plan.Move, want string) {
			Expect(table(plan.Plan{Moves: moves})).To(ContainSubstring(want))
		},
		Entry(nil, nil, "No node is to be removed."),
		Entry(nil, []plan.Move{{HourlySaving: 1}, {HourlySaving: -1}}, "The moves leave the cost as it is."),
		Entry(nil, []plan.Move{{HourlySaving: -0.1}}, "The moves add $0.1000 an hour, or $73.00 a month."),
	)
})
