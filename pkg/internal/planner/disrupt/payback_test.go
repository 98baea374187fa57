package disrupt_test

import (
	"context"
	"fmt"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/planner/disrupt"
	. "github.com/stowage-sh/stowage/pkg/internal/planner/plantest"
	"github.com/stowage-sh/stowage/pkg/plan"
)

var _ = Describe("with an eviction cost", func() {
	charged := func(objects ...any) *plan.Plan {
		options := usual
		options.EvictionCost = disrupt.DefaultEvictionCost
		return disrupt.Plan(context.Background(), Cluster(objects...), options)
	}
	// nodes gives each of a zone's nodes that many of the seven pods that it can hold.
	nodes := func(pool *karpv1.NodePool, zone string, quiet time.Duration, pods ...int) (objects []any) {
		for i, count := range pods {
			name := fmt.Sprint(zone, "-", i)
			objects = append(objects, Node(name, pool, "m5.xlarge", zone, aged(quiet)))
			for j := range count {
				objects = append(objects, running(fmt.Sprint("app", j), name, Size("500m", "1Gi")))
			}
		}
		return objects
	}
	pool := Pool("general", OfTypes("m5.xlarge"))
	with := func(pool *karpv1.NodePool, objects ...[]any) []any {
		return append([]any{pool}, slices.Concat(objects...)...)
	}

	DescribeTable("a move waits until the pods have been unchanged for long enough", func(quiet time.Duration, want OmegaMatcher) {
		objects := with(pool, nodes(pool, A, quiet, 5, 6, 6, 6, 6, 6, 7, 7, 7, 7))
		Expect(round(objects...).Remove).To(HaveLen(1), "without the cost")
		Expect(charged(objects...)).To(want)
	},
		Entry(nil, time.Minute, keeps(A+"-0", plan.HoldTooSoon, "lower EVICTION_COST")),
		Entry(nil, 3*time.Hour, HaveField("Remove", ConsistOf(HaveField("Node", A+"-0")))),
	)

	It("a cluster that has shrunk by half does not wait", func() {
		Expect(charged(with(pool, nodes(pool, A, time.Minute, 3, 3, 3, 3))...).Remove).NotTo(BeEmpty())
	})

	It("an empty node goes at once", func() {
		Expect(removals(charged(with(pool, nodes(pool, A, time.Second, 0, 7))...))).To(ConsistOf(A + "-0 Empty"))
	})

	Describe("the nodes that are left to empty", func() {
		policy := func(edit func(*karpv1.Disruption)) *karpv1.NodePool {
			return Pool("general", OfTypes("m5.xlarge"), disruption(func(d *karpv1.Disruption) {
				d.ConsolidationPolicy = karpv1.ConsolidationPolicyWhenEmpty
				edit(d)
			}))
		}
		lazy := policy(func(*karpv1.Disruption) {})

		It("are the most wasteful, and at most half of each zone's", func() {
			Expect(charged(with(lazy, nodes(lazy, A, time.Minute, 2, 1, 3, 7), nodes(lazy, B, time.Minute, 1))...).Emptying).To(Equal([]string{A + "-0", A + "-1"}))
		})

		It("are none that pods are about to fill", func() {
			Expect(charged(with(lazy, nodes(lazy, A, time.Minute, 1, 7), []any{Pod("waiting", Size("2", "1Gi"))})...).Emptying).NotTo(ContainElement(A + "-0"))
		})

		It("are none with a lasting pod that may not be disrupted", func() {
			pinned := running("pinned", A+"-0", annotated(karpv1.DoNotDisruptAnnotationKey, "true"))
			Expect(charged(with(lazy, nodes(lazy, A, time.Minute, 1, 7), []any{pinned})...).Emptying).NotTo(ContainElement(A + "-0"))
		})

		It("are none without the cost", func() {
			Expect(round(with(lazy, nodes(lazy, A, time.Minute, 1, 7))...).Emptying).To(BeEmpty())
		})

		DescribeTable("are none that could not go when empty", func(pool *karpv1.NodePool, edit func(*corev1.Node)) {
			objects := nodes(pool, A, time.Minute, 1, 7)
			edit(objects[0].(*corev1.Node))
			Expect(charged(with(pool, objects)...).Emptying).NotTo(ContainElement(A + "-0"))
		},
			Entry("under consolidateAfter: Never", policy(func(d *karpv1.Disruption) { d.ConsolidateAfter = karpv1.Never }), func(*corev1.Node) {}),
			Entry("under a budget of none", policy(func(d *karpv1.Disruption) { d.Budgets = []karpv1.Budget{{Nodes: "0"}} }), func(*corev1.Node) {}),
			Entry("with do-not-disrupt", lazy, func(node *corev1.Node) {
				node.Annotations = map[string]string{karpv1.DoNotDisruptAnnotationKey: "true"}
			}),
		)
	})
})
