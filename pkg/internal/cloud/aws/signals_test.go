package aws_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud"
	"github.com/stowage-sh/stowage/test/sandbox/fakeaws"
)

var _ = Describe("signals", func() {
	var w *world
	var signals cloud.Signals
	BeforeEach(func() {
		w = newWorld()
		signals = w.provider.Signals()
	})
	AfterEach(func() { Expect(w.Refusals()).To(BeEmpty()) })
	// onOffer returns the "zone/capacity type" in which m5.large can be launched.
	onOffer := func(class *awsv1.EC2NodeClass) (offered []string) {
		for _, t := range lo.Must(w.provider.InstanceTypes(ctx, class)) {
			for _, o := range t.Offerings {
				if t.Name == "m5.large" && o.Unavailable == "" {
					offered = append(offered, o.Zone+"/"+o.CapacityType)
				}
			}
		}
		return offered
	}

	It("deliver each event that the template's rules forward, until it is deleted", func() {
		for _, event := range []string{fakeaws.SpotWarning, fakeaws.ReservationWarning, fakeaws.RebalanceNotice, fakeaws.StateChange, fakeaws.HealthEvent} {
			Expect(w.Announce(event, "i-0a")).To(Succeed())
		}
		Expect(w.Announce("EBS Volume Notification", "i-0a")).NotTo(Succeed())
		queue := signals.Queue("demo")
		notices := lo.Must(queue.Receive(ctx))
		Expect(lo.Map(notices, func(n cloud.Notice, _ int) cloud.NoticeKind { return n.Kind })).To(HaveExactElements(
			cloud.SpotInterrupted, cloud.ReservationInterrupted, cloud.RebalanceRecommended, cloud.InstanceStopped, cloud.ScheduledChange))
		Expect(notices).To(HaveEach(And(HaveField("InstanceIDs", ConsistOf("i-0a")), HaveField("Sent", BeTemporally("==", w.clock.Now())))))

		for _, notice := range notices[1:] {
			Expect(queue.Delete(ctx, notice)).To(Succeed())
		}
		w.clock.Step(10 * time.Second)
		Expect(queue.Receive(ctx)).To(ConsistOf(HaveField("Kind", cloud.SpotInterrupted)))
		Expect(w.Calls("GetQueueUrl")).To(HaveLen(1))
	})

	It("name the setting when the queue does not exist", func() {
		w.Grant("sqs:GetQueueUrl")
		Expect(signals.Queue("other").Receive(ctx)).Error().To(MatchError(And(ContainSubstring(`"other"`), ContainSubstring("INTERRUPTION_QUEUE"))))
	})

	It("report failed checks and coming maintenance, but not volumes or past events", func() {
		ids := lo.Times(5, func(int) string { return lo.Must(w.AddInstance("m5.large", zoneA, time.Hour, nil)).ID })
		w.LimitPageSize(1)
		w.Impair(ids[0], fakeaws.InstanceCheck, time.Minute)
		w.Impair(ids[0], fakeaws.SystemCheck, time.Hour)
		w.Impair(ids[1], fakeaws.VolumeCheck, time.Hour)
		w.ScheduleEvent(ids[1], "system-reboot", "[Completed] Scheduled reboot")
		w.ScheduleEvent(ids[2], "instance-stop", "[Canceled] Degraded hardware")
		w.ScheduleEvent(ids[3], "instance-retirement", "Degraded hardware")
		Expect(signals.Troubles(ctx)).To(ConsistOf(
			cloud.Trouble{Kind: cloud.InstanceCheckFailed, InstanceID: ids[0], Since: w.clock.Now().Add(-time.Minute)},
			cloud.Trouble{Kind: cloud.SystemCheckFailed, InstanceID: ids[0], Since: w.clock.Now().Add(-time.Hour)},
			cloud.Trouble{Kind: cloud.MaintenanceScheduled, InstanceID: ids[3], Event: "instance-retirement", Due: w.clock.Now().Add(14 * 24 * time.Hour)},
		))
		w.Deny("ec2:DescribeInstanceStatus")
		_, err := signals.Troubles(ctx)
		Expect(err).To(MatchError(ContainSubstring("UnauthorizedOperation")))
	})

	It("keep launches from an avoided offering, and from a zone while it is shifted", func() {
		class := w.resolved("")
		signals.Avoid("m5.large", zoneB, fakeaws.Spot, "spot interruption")
		end := w.ShiftAway(fakeaws.ZonalShift{Zone: zoneA})
		w.ShiftAway(fakeaws.ZonalShift{Zone: zoneC, Overridden: true})
		Expect(signals.ShiftedZones(ctx)).To(ConsistOf("usw2-az1"))
		Expect(onOffer(class)).To(ConsistOf(zoneB+"/on-demand", zoneC+"/on-demand", zoneC+"/spot"))
		Expect(w.launch(onDemand(class, "m5.large/"+zoneA, "m5.large/"+zoneB)).Zone).To(Equal(zoneB))
		Expect(w.provider.Launch(ctx, onDemand(class, "m5.large/"+zoneA))).Error().To(WithTransform(failureOf, HaveField("Failure", cloud.NoCapacity)))

		end()
		Expect(signals.ShiftedZones(ctx)).To(BeEmpty())
		Expect(onOffer(class)).To(ContainElements(zoneA+"/on-demand", zoneA+"/spot"))
	})

	It("hold a shift until its expiry while AWS gives no answer", func() {
		w.ShiftAway(fakeaws.ZonalShift{Zone: zoneB, Expires: w.clock.Now().Add(time.Hour)})
		Expect(signals.ShiftedZones(ctx)).To(ConsistOf("usw2-az2"))
		w.FailCalls("GetManagedResource", fakeaws.Always, broken)
		for _, want := range [][]string{{"usw2-az2"}, nil} {
			w.clock.Step(40 * time.Minute)
			zones, err := signals.ShiftedZones(ctx)
			Expect(err).To(HaveOccurred())
			Expect(zones).To(ConsistOf(want))
		}
	})
})
