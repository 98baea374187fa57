package wiring_test

import (
	"context"
	"errors"
	"path"
	"slices"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	corev1 "k8s.io/api/core/v1"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/cloud"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/controllers/ec2nodeclass"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/node/zonalshift"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/nodeclaim/interruption"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/metrics"
)

// warnings is nil in the specs that have no use for it.
var warnings *fakeSignals

type fakeSignals struct {
	notices chan cloud.Notice

	mu               sync.Mutex
	deleted          int
	troubles         []cloud.Trouble
	unread           error
	avoided, shifted []string
}

// signallingCloud also gives its zones IDs.
type signallingCloud struct {
	*fakeCloud
	signals *fakeSignals
}

type resolvingProvider interface {
	cloud.Provider
	ec2nodeclass.Resolver
}

func withSignals(provider *fakeCloud) resolvingProvider {
	if warnings == nil {
		return provider
	}
	return signallingCloud{provider, warnings}
}

func (c signallingCloud) Signals() cloud.Signals { return c.signals }

func (c signallingCloud) ResolveClass(ctx context.Context, class *awsv1.EC2NodeClass) error {
	class.Status.Subnets = []awsv1.Subnet{{ID: "subnet-a", Zone: "a", ZoneID: "az1"}, {ID: "subnet-b", Zone: "b", ZoneID: "az2"}}
	return c.fakeCloud.ResolveClass(ctx, class)
}

func (f *fakeSignals) with(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do()
}

func (f *fakeSignals) Queue(string) cloud.Queue { return f }

func (f *fakeSignals) Receive(ctx context.Context) ([]cloud.Notice, error) {
	select {
	case notice := <-f.notices:
		return []cloud.Notice{notice}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (f *fakeSignals) Delete(context.Context, cloud.Notice) error {
	f.with(func() { f.deleted++ })
	return nil
}

func (f *fakeSignals) Troubles(context.Context) (troubles []cloud.Trouble, err error) {
	f.with(func() { troubles, err = f.troubles, f.unread })
	return troubles, err
}

func (f *fakeSignals) Avoid(instanceType, zone, capacityType, _ string) {
	f.with(func() { f.avoided = append(f.avoided, path.Join(instanceType, zone, capacityType)) })
}

func (f *fakeSignals) ShiftedZones(context.Context) (zones []string, _ error) {
	f.with(func() { zones = f.shifted })
	return zones, nil
}

// deliver returns once every notice has been deleted from the queue.
func (f *fakeSignals) deliver(notices ...cloud.Notice) {
	GinkgoHelper()
	f.with(func() { f.deleted = 0 })
	for _, notice := range notices {
		f.notices <- notice
	}
	Eventually(func() (deleted int) {
		f.with(func() { deleted = f.deleted })
		return deleted
	}).Should(Equal(len(notices)))
}

// growthOf returns a function that says how much a counter has grown since.
func growthOf(counter prometheus.Counter) func() float64 {
	read := func() float64 {
		var metric dto.Metric
		Expect(counter.Write(&metric)).To(Succeed())
		return metric.GetCounter().GetValue()
	}
	before := read()
	return func() float64 { return read() - before }
}

var _ = Describe("the cloud's warnings", func() {
	var (
		pool  *karpv1.NodePool
		claim *karpv1.NodeClaim
		node  *corev1.Node
		pod   *corev1.Pod
		id    string
	)
	BeforeEach(func() {
		warnings = &fakeSignals{notices: make(chan cloud.Notice, 100)}
		DeferCleanup(func() { warnings = nil })
		settings.InterruptionQueue, settings.EnableZonalShift = "queue", true
		createClass()
		pool = createPool()
		start()
		var pods []*corev1.Pod
		claim, node, pods = poolNode("app")
		pod, id = pods[0], path.Base(node.Spec.ProviderID)
		guard(0)
	})
	notice := func(kind cloud.NoticeKind, ids ...string) cloud.Notice {
		return cloud.Notice{Kind: kind, InstanceIDs: ids}
	}
	report := func(troubles ...cloud.Trouble) {
		warnings.with(func() { warnings.troubles = troubles })
		runPeriodic(interruption.StatusInterval)
	}
	shift := func(event string, zones ...string) {
		GinkgoHelper()
		warnings.with(func() { warnings.shifted = zones })
		runPeriodic(zonalshift.Interval)
		Eventually(messages(pool, event)).Should(ConsistOf(ContainSubstring("away from a")))
	}

	DescribeTable("replace a node once, however often they come, while its PDB holds the drain",
		func(kind cloud.NoticeKind, event string, avoids bool) {
			disrupted := growthOf(metrics.ClaimsDisrupted.WithLabelValues(string(kind), "default", "on-demand"))
			received, deleted := growthOf(metrics.MessagesReceived.WithLabelValues(string(kind))), growthOf(metrics.MessagesDeleted)
			warnings.deliver(slices.Repeat([]cloud.Notice{notice(kind, id)}, 8)...)
			Expect(get(claim)).To(beTerminating())
			awaitClaims(2)
			for _, reason := range []string{event, "TerminatingOnInterruption"} {
				Eventually(messages(node, reason)).Should(HaveLen(1))
				Eventually(messages(claim, reason)).Should(HaveLen(1))
			}
			Expect(get(pod)).To(beIntact())
			Expect([]float64{disrupted(), received(), deleted()}).To(Equal([]float64{1, 8, 8}))
			warnings.with(func() { Expect(slices.Contains(warnings.avoided, "m5.xlarge/a/on-demand")).To(Equal(avoids)) })
		},
		Entry(nil, cloud.SpotInterrupted, "SpotInterrupted", true),
		Entry(nil, cloud.ReservationInterrupted, "CapacityReservationInstanceInterrupted", true),
		Entry(nil, cloud.ScheduledChange, "InstanceUnhealthy", false),
		Entry(nil, cloud.InstanceStopped, "InstanceStopping", false),
		Entry(nil, cloud.InstanceTerminated, "InstanceTerminating", false),
	)

	It("keep a node on a rebalance notice, and on foreign and malformed ones", func() {
		warnings.deliver(notice(cloud.RebalanceRecommended, id), notice(cloud.SpotInterrupted, id+"0", "", "."), notice(cloud.Malformed), notice(cloud.Irrelevant))
		Eventually(messages(node, "SpotRebalanceRecommendation")).Should(HaveLen(1))
		Expect(claims()).To(ConsistOf(beIntact()))
		warnings.with(func() { Expect(warnings.avoided).To(BeEmpty()) })
	})

	It("override a PDB only once a check has failed for two minutes", func() {
		unhealthy := growthOf(metrics.InstancesUnhealthy.WithLabelValues("SystemStatus"))
		report(cloud.Trouble{Kind: cloud.SystemCheckFailed, InstanceID: id, Since: clk.Now()}, cloud.Trouble{Kind: cloud.InstanceCheckFailed, InstanceID: id})
		Expect(get(claim)).To(beIntact())
		runPeriodic(interruption.StatusInterval)
		Eventually(messages(pod, "Disrupted")).Should(HaveLen(1))
		Eventually(ec2.running).ShouldNot(ContainElement(node.Spec.ProviderID))
		Expect(unhealthy()).To(BeEquivalentTo(1))
	})

	It("hold back failed checks while too many nodes fail them, or might", func() {
		_, other, _ := poolNode("other")
		failed := cloud.Trouble{Kind: cloud.SystemCheckFailed, InstanceID: id, Since: clk.Now().Add(-time.Hour)}
		report(failed, cloud.Trouble{Kind: cloud.InstanceCheckFailed, InstanceID: path.Base(other.Spec.ProviderID)})
		Eventually(messages(node, "NodeRepairBlocked")).Should(ConsistOf(ContainSubstring("more than 20% of the nodes of NodePool")))

		warnings.with(func() { warnings.unread = errors.New("throttled") })
		report(failed)
		Expect(get(claim)).To(beIntact())
		Expect(get(claim).Annotations).NotTo(HaveKey(karpv1.TerminationTimestampAnnotationKey))

		warnings.with(func() { warnings.unread = nil })
		report(failed)
		Eventually(messages(pod, "Disrupted")).Should(HaveLen(1))
	})

	It("drain within the PDB for scheduled maintenance", func() {
		report(cloud.Trouble{Kind: cloud.MaintenanceScheduled, InstanceID: id, Event: "instance-retirement"})
		Eventually(messages(node, "FailedDraining")).ShouldNot(BeEmpty())
		Eventually(messages(node, "InstanceUnhealthy")).Should(ConsistOf(ContainSubstring("instance-retirement")))
		Expect(get(pod)).To(beIntact())
	})

	It("hurry that drain only once the maintenance is near", func() {
		due := clk.Now().Add(time.Hour)
		report(cloud.Trouble{Kind: cloud.MaintenanceScheduled, InstanceID: id, Event: "instance-stop", Due: due})
		Eventually(current(claim)).Should(beTerminating())
		Expect(annotations.DrainAtOnce(get(claim))).To(BeFalse())
		clk.SetTime(due.Add(-29 * time.Minute))
		Eventually(ticking(claim)).Should(WithTransform(annotations.DrainAtOnce, BeTrue()))
		Expect(get(pod)).To(beIntact())
	})

	It("hold back the consolidation of a shifted zone's node until the shift is over", func() {
		shift("ZonalShiftActive", "az1")
		forceDelete(pod)
		edit(pool, func() { pool.Spec.Disruption.ConsolidateAfter = "0s" })
		Eventually(messages(node, "DisruptionBlocked")).Should(ContainElement(ContainSubstring("zonal shift away from a")))
		Expect(get(claim)).To(beUnmarked())
		shift("ZonalShiftCleared")
		// The end of a shift raises no event, and waits for a round that comes by itself.
		stepFor(time.Minute)
		Eventually(messages(node, "DisruptionTerminating")).ShouldNot(BeEmpty())
	})

	It("end no instance in a shifted zone until the shift is over", func() {
		shift("ZonalShiftActive", "az1")
		report(cloud.Trouble{Kind: cloud.SystemCheckFailed, InstanceID: id, Since: clk.Now().Add(-time.Hour)})
		Expect(get(claim)).To(beIntact())

		report()
		forceDelete(pod)
		Expect(api.Delete(ctx, claim)).To(Succeed())
		Eventually(ticking(claim)).Should(haveCondition(karpv1.ConditionVolumesDetached, "True"))
		reconcileNow(claim, node)
		Expect(ec2.running()).To(ContainElement(node.Spec.ProviderID))
		shift("ZonalShiftCleared")
		Eventually(ec2.running).ShouldNot(ContainElement(node.Spec.ProviderID))
	})
})
