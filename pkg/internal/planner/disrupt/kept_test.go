package disrupt_test

import (
	"context"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/descheduler"
	"github.com/stowage-sh/stowage/pkg/internal/planner/budget"
	"github.com/stowage-sh/stowage/pkg/internal/planner/disrupt"
	. "github.com/stowage-sh/stowage/pkg/internal/planner/plantest"
	"github.com/stowage-sh/stowage/pkg/internal/planner/rebalance"
	"github.com/stowage-sh/stowage/pkg/plan"
)

var _ = Describe("a kept node", func() {
	const lifetime = 168 * time.Hour
	pool := Pool("general", Allowing(Zone, A), func(pool *karpv1.NodePool) { pool.Spec.Template.Spec.ExpireAfter = "168h" })
	keeping := func(excepts ...disrupt.Acts) disrupt.Options {
		options := usual
		options.Kept = disrupt.Kept{}
		for _, except := range excepts {
			options.Kept.Add("node", disrupt.Keep{Hold: *budget.Holdf("Test", "kept"), Except: except})
		}
		return options
	}
	planOf := func(options disrupt.Options, objects ...any) *plan.Plan {
		return disrupt.Plan(context.Background(), Cluster(append(objects, pool)...), options)
	}
	all := disrupt.Expire | disrupt.ForceExpiry | disrupt.MovePods

	DescribeTable("stays, although it would otherwise go as",
		func(reason string, objects ...any) {
			Expect(removals(planOf(usual, objects...))).To(ConsistOf("node " + reason))
			Expect(planOf(keeping(all), objects...)).To(keeps("node", "Test", "kept"))
		},
		Entry(nil, plan.ReasonEmpty, Node("node", pool, "m5.large", A, aged(time.Hour))),
		Entry(nil, plan.ReasonUnderutilized, Node("node", pool, "m5.2xlarge", A, aged(time.Hour)), running("web", "node")),
		Entry(nil, plan.ReasonDrifted, Node("node", pool, "m5.large", C, aged(time.Hour)), running("web", "node")),
	)

	DescribeTable("expires only as far as every cause allows",
		func(late time.Duration, outcome OmegaMatcher, excepts ...disrupt.Acts) {
			Expect(planOf(keeping(excepts...), Node("node", pool, "m5.large", A, aged(lifetime+late)), running("web", "node"))).To(outcome)
		},
		Entry("in the ordinary way", time.Hour, HaveField("Moves", ConsistOf(And(HaveField("Reason", "Expired"), HaveField("Forced", false)))), all),
		Entry("not before its grace is over", time.Hour, keeps("node", "Test", "kept"), all, disrupt.ForceExpiry),
		Entry("by force", lifetime, HaveField("Moves", ConsistOf(HaveField("Forced", true))), disrupt.ForceExpiry),
		Entry("never", lifetime, keeps("node", "Test", "kept"), disrupt.Acts(0), all),
	)

	DescribeTable("loses pods to rebalancing only if that is excepted",
		func(except disrupt.Acts, evictions int) {
			rules, _, err := descheduler.Parse([]byte(`{apiVersion: descheduler/v1alpha2, kind: DeschedulerPolicy,
  profiles: [{name: main, pluginConfig: [{name: RemovePodsViolatingNodeTaints}], plugins: {deschedule: {enabled: [RemovePodsViolatingNodeTaints]}}}]}`), nil)
			Expect(err).NotTo(HaveOccurred())
			options := keeping(except)
			options.Rebalancing = rebalance.Options{Policy: rules, Live: &rebalance.Live{
				BackingOff: func(*corev1.Pod, descheduler.Strategy) bool { return false }, Begin: func(*descheduler.Rule) func() { return func() {} },
			}}
			repelling := Node("node", pool, "m5.large", A, func(node *corev1.Node) {
				node.Spec.Taints = []corev1.Taint{{Key: "maintenance", Effect: corev1.TaintEffectNoSchedule}}
			})
			Expect(planOf(options, repelling, Node("other", nil, "m5.large", A), running("web", "node")).Evict).To(HaveLen(evictions))
		},
		Entry(nil, disrupt.MovePods, 1),
		Entry(nil, disrupt.Expire|disrupt.ForceExpiry, 0),
	)
})
