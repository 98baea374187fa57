package aws_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/metrics"
	"github.com/stowage-sh/stowage/test/sandbox/fakeaws"
)

var _ = Describe("the SDK's middleware", func() {
	It("lets a read-only provider resolve a class, and send nothing that writes", func() {
		w := newColdWorld()
		class := w.resolved("")
		instance := w.launch(onDemand(class, "m5.large/"+zoneA))
		before := len(w.Calls())

		reader := w.newProvider(1, func(o *aws.Options) { o.ReadOnly, o.DisableDryRun = true, false })
		fresh := newClass("")
		Expect(reader.ResolveClass(ctx, fresh)).To(Succeed())
		Expect(fresh.Status.Conditions).To(HaveEach(HaveField("Status", metav1.ConditionTrue)))
		Expect(reader.Terminate(ctx, instance.ProviderID())).To(MatchError(ContainSubstring("TerminateInstances is not sent")))
		Expect(reader.Launch(ctx, onDemand(class, "m5.large/"+zoneB))).Error().To(HaveOccurred())
		Expect(w.Calls()[before:]).To(HaveEach(HaveField("Action", MatchRegexp("^(Describe|Get|List)"))))
		Expect(w.DryRuns()).To(BeEmpty())
	})

	It("counts calls, attempts, and launches and terminations that fail", func() {
		growth := func(counter prometheus.Counter) func() float64 {
			read := func() float64 {
				var metric dto.Metric
				Expect(counter.Write(&metric)).To(Succeed())
				return metric.GetCounter().GetValue()
			}
			start := read()
			return func() float64 { return read() - start }
		}
		w := newWorld()
		class := w.resolved("")
		instance := w.launch(onDemand(class, "m5.large/"+zoneA))

		calls := growth(metrics.AWSRequests.WithLabelValues("EC2", "DescribeInstances", "200"))
		failedAttempts := growth(metrics.AWSAttempts.WithLabelValues("EC2", "DescribeInstances", "500"))
		w.FailCalls("DescribeInstances", 1, broken)
		Expect(w.newProvider(2).Get(ctx, instance.ProviderID())).NotTo(BeNil())
		Expect([]float64{calls(), failedAttempts()}).To(HaveEach(1.0))

		refusals := growth(metrics.LaunchFailures.WithLabelValues(zoneA, instance.ZoneID, fakeaws.OnDemand, "InsufficientInstanceCapacity"))
		w.NoCapacity(fakeaws.Pool{})
		Expect(w.provider.Launch(ctx, onDemand(class, "c5.large/"+zoneA))).Error().To(HaveOccurred())
		Expect(refusals()).To(Equal(1.0))

		survivals := growth(metrics.TerminationFailures.WithLabelValues(zoneA, instance.ZoneID))
		w.Protect(instance.ID)
		Expect(w.provider.Terminate(ctx, instance.ProviderID())).NotTo(Succeed())
		Expect(survivals()).To(Equal(1.0))
	})
})
