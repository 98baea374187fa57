package disruption

import (
	"context"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	dto "github.com/prometheus/client_model/go"
	"github.com/samber/lo"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/stowage-sh/stowage/pkg/internal/controllers"
	"github.com/stowage-sh/stowage/pkg/internal/descheduler"
	"github.com/stowage-sh/stowage/pkg/internal/executor"
	"github.com/stowage-sh/stowage/pkg/internal/planner/disrupt"
	"github.com/stowage-sh/stowage/pkg/internal/planner/plantest"
)

type fixedPolicy struct{ rules *descheduler.Policy }

func (f fixedPolicy) Current() (*descheduler.Policy, descheduler.Usage) {
	return f.rules, descheduler.Usage{}
}
func (fixedPolicy) Changed() <-chan struct{} { return nil }

// observations counts what a histogram has seen, by the values of its labels.
func observations(name string) map[string]uint64 {
	family, _ := lo.Find(lo.Must(ctrlmetrics.Registry.Gather()), func(f *dto.MetricFamily) bool { return f.GetName() == name })
	return lo.SliceToMap(family.GetMetric(), func(m *dto.Metric) (key string, count uint64) {
		for _, label := range m.GetLabel() {
			key += "/" + label.GetValue()
		}
		return key, m.GetHistogram().GetSampleCount()
	})
}

var _ = It("times each pass and each strategy that runs in it, under the descheduler's names", func(ctx context.Context) {
	rules, _, err := descheduler.Parse([]byte(`
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
profiles:
- name: timed
  pluginConfig: [{name: RemovePodsViolatingNodeTaints}, {name: RemoveFailedPods}]
  plugins: {deschedule: {enabled: [RemovePodsViolatingNodeTaints, RemoveFailedPods]}}`), nil)
	Expect(err).NotTo(HaveOccurred())
	r := &Rebalancing{Source: fixedPolicy{rules}, Interval: time.Minute, Warnings: controllers.NewWarnings(), Rebalancer: executor.Rebalancer{Executor: &executor.Executor{}}}
	cluster, before := plantest.Cluster(), observations("descheduler_loop_duration_seconds")[""]
	for range 3 {
		r.plan(ctx, cluster, disrupt.Options{}.Kept, false)
		cluster.Now = cluster.Now.Add(30 * time.Second)
	}
	Expect(observations("descheduler_loop_duration_seconds")[""]).To(Equal(before + 3))
	Expect(observations("descheduler_strategy_duration_seconds")).To(And(
		HaveKeyWithValue("/timed/RemovePodsViolatingNodeTaints", uint64(3)), HaveKeyWithValue("/timed/RemoveFailedPods", uint64(2))))
})
