package executor

import (
	"context"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/classes"
	"github.com/stowage-sh/stowage/pkg/internal/cluster"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/cache"
	"github.com/stowage-sh/stowage/pkg/internal/descheduler"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/disrupt"
	"github.com/stowage-sh/stowage/pkg/internal/planner/plantest"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/metrics"
	"github.com/stowage-sh/stowage/pkg/plan"
	"github.com/stowage-sh/stowage/test/informers"
)

func read(metric any) *dto.Metric {
	var value dto.Metric
	lo.Must0(metric.(prometheus.Metric).Write(&value))
	return &value
}

var _ = Describe("an executor without a server", func() {
	var (
		e       *Executor
		objects *informers.Static
		clk     *clocktesting.FakeClock
	)
	BeforeEach(func(ctx context.Context) {
		objects, clk = informers.New(), clocktesting.NewFakeClock(plantest.Now)
		e = New(Env{Access: cluster.Access{State: lo.Must(cache.New(ctx, objects, fake.NewFakeClient(), classes.Kind{}, clk, cache.Gates{})), Clock: clk}}, disrupt.Options{})
	})

	DescribeTable("counts a blocked node as eligible", func(ctx context.Context, reason string, cause plan.Hold, want map[string]float64) {
		objects.Set(plantest.Node("a", nil, "m5.large", plantest.A), plantest.Pod("web", plantest.On("a")))
		claim := &karpv1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: "a"}, Status: karpv1.NodeClaimStatus{NodeName: "a"}}
		e.blocked.report(ctx, &Round{
			Cluster: &model.Cluster{Now: clk.Now(), NodeClaims: []*karpv1.NodeClaim{claim}},
			Plan:    &plan.Plan{Blocked: []plan.Blocked{{Node: "a", Cause: cause, RemovalReason: reason}}},
		})
		for _, label := range []string{"empty", "underutilized", "drifted", "expired"} {
			Expect(read(metrics.EligibleNodes.WithLabelValues(label)).GetGauge().GetValue()).To(Equal(want[label]), label)
		}
	},
		Entry("for expiry, if it has expired", plan.ReasonExpired, plan.HoldBudget, map[string]float64{"expired": 1}),
		Entry("for consolidation, if it has not", plan.ReasonUnderutilized, plan.HoldNoSaving, map[string]float64{"underutilized": 1}),
		Entry("for nothing, if a PodDisruptionBudget keeps it", plan.ReasonExpired, plan.HoldPDB, nil),
	)

	It("reports the time of a pass and of each strategy under the descheduler's names", func(ctx context.Context) {
		before := read(metrics.RebalanceSeconds).GetHistogram().GetSampleSum()
		e.rebalancer.report(ctx, &Round{Timings: map[*descheduler.Rule]time.Duration{
			{Strategy: descheduler.NodeTaints, Profile: "timed"}: time.Second, {Strategy: descheduler.PodLifeTime, Profile: "timed"}: 2 * time.Second,
		}})
		Expect(read(metrics.RebalanceSeconds).GetHistogram().GetSampleSum()).To(Equal(before + 3))
		Expect(read(metrics.StrategySeconds.WithLabelValues("RemovePodsViolatingNodeTaints", "timed")).GetHistogram().GetSampleSum()).To(Equal(1.0))
	})

	It("leaves a node alone for twice as long after each failed move, up to an hour, and then forgets", func() {
		expectBackoff := func(length time.Duration) {
			GinkgoHelper()
			e.moves.backOff("a", "cause")
			clk.Step(length - time.Second)
			Expect(e.NodeBackoffs()).To(Equal(map[string]string{"a": "cause"}))
			clk.Step(time.Second)
			Expect(e.NodeBackoffs()).To(BeEmpty())
		}
		for _, seconds := range []time.Duration{30, 60, 120, 240, 480, 960, 1920, 3600, 3600} {
			expectBackoff(seconds * time.Second)
		}
		clk.Step(2 * time.Hour)
		expectBackoff(30 * time.Second)
	})
})
