package aws_test

import (
	"context"
	"errors"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/fleet"
	"github.com/stowage-sh/stowage/test/sandbox/fakeaws"
)

// concurrently returns what do returned for each item.
func concurrently[T any](items []T, do func(T) error) []error {
	errs := make([]error, len(items))
	var running sync.WaitGroup
	for i, item := range items {
		running.Go(func() { errs[i] = do(item) })
	}
	running.Wait()
	return errs
}

// claimant keeps a claim's token as the lifecycle controller does.
type claimant struct {
	request    cloud.LaunchRequest
	providerID string
}

func (c *claimant) record(_ context.Context, token string) error {
	c.request.Token = token
	return nil
}

func launchAll(provider *aws.Provider, claimants []*claimant) []error {
	return concurrently(claimants, func(c *claimant) error {
		instance, err := provider.Launch(ctx, c.request)
		c.request.Replay, c.providerID = true, lo.FromPtr(instance).ProviderID
		return err
	})
}

var _ = Describe("identical launches", Ordered, ContinueOnFailure, func() {
	const size, lag = 6, time.Minute
	var (
		w         *world
		restarted *aws.Provider
		class     *awsv1.EC2NodeClass
		batch     []*claimant
		// fleets and instances are the counts before the spec.
		fleets, instances int
	)
	BeforeAll(func() {
		w = newWorld()
		restarted, class = w.newProvider(1), w.resolved("")
		w.launch(onDemand(class, "m5.large/"+zoneA))
		Expect(restarted.InstanceTypes(ctx, class)).NotTo(BeEmpty())
		w.DelayVisibility(lag)
	})
	claimants := func(count int, offerings ...string) []*claimant {
		return lo.Times(count, func(int) *claimant {
			c := &claimant{request: onDemand(class, offerings...)}
			c.request.Record = c.record
			return c
		})
	}
	BeforeEach(func() {
		w.clock.Step(fleet.SettleTime)
		batch, fleets, instances = claimants(size, "m5.large/"+zoneA, "m5.large/"+zoneB), len(w.Calls("CreateFleet")), len(w.Instances())
	})
	started := func() []string {
		return lo.Map(w.Instances()[instances:], func(i fakeaws.Instance, _ int) string { return i.ProviderID() })
	}
	held := func() []string {
		return lo.Compact(lo.Map(batch, func(c *claimant, _ int) string { return c.providerID }))
	}
	expectOneEach := func(errs []error) {
		GinkgoHelper()
		Expect(errs).To(HaveEach(Succeed()))
		Expect(started()).To(And(HaveLen(len(batch)), ConsistOf(held())))
	}
	loseAnswer := func() {
		GinkgoHelper()
		w.LoseResponses("CreateFleet", 1)
		Expect(launchAll(w.provider, batch)).To(HaveEach(beUnknown()))
		w.clock.Step(time.Second)
	}
	// limitRoom leaves room for that many instances.
	limitRoom := func(room int) {
		id := w.AddSubnet(fakeaws.Subnet{Zone: zoneA, Addresses: room})
		narrow := class.DeepCopy()
		narrow.Status.Subnets = []awsv1.Subnet{{ID: id, Zone: zoneA}}
		for _, c := range batch {
			c.request.Class = narrow
		}
	}

	It("share one request, and others get their own", func() {
		batch = append(batch, claimants(3, "m5.large/"+zoneC)...)
		alone := claimants(1, "c5.large/"+zoneC)[0]
		token := alone.request.Token
		batch = append(batch, alone)
		expectOneEach(launchAll(w.provider, batch))
		Expect(w.Calls("CreateFleet")).To(HaveLen(fleets + 3))
		Expect(w.instancesOf(alone.request)).To(ConsistOf(HaveField("ClientToken", token)))
		Expect(held()[size:]).To(HaveEach(ContainSubstring(zoneC)))

		w.clock.Step(lag)
		instance := lo.Must(w.provider.Get(ctx, batch[0].providerID))
		Expect(instance.SharedToken).NotTo(BeEmpty())
		Expect(batch[0].request.Token).To(HavePrefix(instance.SharedToken))
	})

	It("are repeated as one when the answer is lost", func() {
		loseAnswer()
		expectOneEach(launchAll(w.provider, batch))
		Expect(w.Calls("CreateFleet")).To(HaveLen(fleets + 2))
	})

	It("stay unknown when the repeat is refused", func() {
		loseAnswer()
		w.FailCalls("CreateFleet", 1, throttled)
		Expect(launchAll(w.provider, batch)).To(HaveEach(beUnknown()))
		w.clock.Step(lag)
		expectOneEach(launchAll(w.provider, batch))
	})

	It("are found by a new process, which gives each claim the instance that the old one did", func() {
		expectOneEach(launchAll(w.provider, batch))
		before := held()
		Expect(launchAll(restarted, batch)).To(HaveEach(beUnknown()))
		w.clock.Step(lag)
		w.LimitPageSize(2)
		DeferCleanup(w.LimitPageSize, 0)
		w.FailCalls("DescribeInstances", 1, broken)
		Expect(launchAll(restarted, batch)).To(HaveEach(beUnknown()))
		w.clock.Step(time.Second)
		expectOneEach(launchAll(restarted, batch))
		Expect(held()).To(Equal(before))
		Expect(w.Calls("CreateFleet")).To(HaveLen(fleets + 1))
	})

	It("fail only for the claims that EC2 had no room for", func() {
		limitRoom(4)
		Expect(lo.Compact(launchAll(w.provider, batch))).To(And(HaveLen(2), HaveEach(failWith(cloud.NoCapacity, "InsufficientFreeAddressesInSubnet"))))
		Expect(started()).To(And(HaveLen(4), ConsistOf(held())))
	})

	It("that fell short are shared out by a new process only once EC2 must have listed them all", func() {
		limitRoom(4)
		loseAnswer()
		w.clock.Step(lag)
		Expect(launchAll(restarted, batch)).To(HaveEach(beUnknown()))
		w.clock.Step(fleet.SettleTime)
		Expect(lo.Compact(launchAll(restarted, batch))).To(And(HaveLen(2), HaveEach(failWith(cloud.Transient, "NotLaunched"))))
		Expect(started()).To(And(HaveLen(4), ConsistOf(held())))
	})

	It("give no claim another's instance once EC2 has forgotten one of them", func() {
		expectOneEach(launchAll(w.provider, batch))
		w.Vanish(w.Instances()[instances].ID)
		w.clock.Step(time.Hour)
		Expect(launchAll(restarted, batch)).To(HaveEach(beUnknown()))
		w.clock.Step(fleet.SettleTime)
		Expect(launchAll(restarted, batch)).To(HaveEach(failWith(cloud.Transient, "NotLaunched")))
	})

	It("are never sent, by any process, unless every claim has recorded its part", func() {
		batch[2].request.Record = func(context.Context, string) error { return errors.New("the API server is away") }
		Expect(launchAll(w.provider, batch)).To(HaveEach(failWith(cloud.Transient, "LaunchNotRecorded")))
		Expect(launchAll(restarted, batch[:2])).To(HaveEach(beUnknown()))
		w.clock.Step(fleet.SettleTime)
		Expect(launchAll(restarted, batch[:2])).To(HaveEach(failWith(cloud.Transient, "NotLaunched")))
		Expect(w.Calls("CreateFleet")).To(HaveLen(fleets))
	})

	It("are not sent again once one claim has been told that they failed", func() {
		w.FailCalls("CreateFleet", 1, broken)
		Expect(launchAll(w.provider, batch)).To(HaveEach(beUnknown()))
		w.clock.Step(fleet.SettleTime)
		for _, some := range [][]*claimant{batch[:1], batch[1:]} {
			Expect(launchAll(w.provider, some)).To(HaveEach(failWith(cloud.Transient, "NotLaunched")))
			w.clock.Step(time.Second)
		}
		Expect(started()).To(BeEmpty())
	})
})

var _ = Describe("calls about many instances", func() {
	var w *world
	add := func(count int) []string {
		own := fakeaws.Tags{ownerTag: "owned", karpv1.NodePoolLabelKey: "pool", awsv1.NodeClassLabelKey: "class"}
		return lo.Times(count, func(int) string { return lo.Must(w.AddInstance("m5.large", zoneA, time.Hour, own)).ProviderID() })
	}
	terminate := func(id string) error { return w.provider.Terminate(ctx, id) }
	alive := func() []fakeaws.Instance {
		return lo.Filter(w.Instances(), func(i fakeaws.Instance, _ int) bool { return i.Alive() })
	}
	BeforeEach(func() { w = newWorld() })

	It("are joined, and each caller gets its own answer", func() {
		foreign := lo.Must(w.AddInstance("m5.large", zoneA, time.Hour, nil))
		errs := concurrently(append(add(300), foreign.ProviderID(), "aws:///us-west-2a/i-0"), terminate)
		Expect(errs[:300]).To(HaveEach(Succeed()))
		Expect(errs[300:]).To(HaveExactElements(MatchError(cloud.ErrNotOwned), MatchError(cloud.ErrNotFound)))
		Expect(alive()).To(ConsistOf(HaveField("ID", foreign.ID)))
		Expect(len(w.Calls("DescribeInstances", "TerminateInstances"))).To(BeNumerically("<", 30))
	})

	It("end the others when EC2 refuses to end one", func() {
		ids := add(8)
		protected := w.Instances()[3]
		w.Protect(protected.ID)
		Expect(lo.Compact(concurrently(ids, terminate))).To(ConsistOf(MatchError(ContainSubstring("terminating instance " + protected.ID))))
		Expect(alive()).To(ConsistOf(HaveField("ID", protected.ID)))
	})

	It("wait for the rate limit, and turn away tagging that would hold up too many callers", func() {
		ids := add(160)
		release := w.HoldResponses("CreateTags")
		DeferCleanup(release)
		busy := make(chan struct{}, len(ids))
		done := make(chan []error)
		tag := func(id string) error {
			err := w.provider.TagRegistered(ctx, id, "node", "claim")
			if errors.Is(err, cloud.ErrBusy) {
				busy <- struct{}{}
			}
			return err
		}
		go func() { done <- concurrently(ids[:80], tag) }()
		Eventually(busy).WithTimeout(time.Minute).Should(HaveLen(48))
		release()
		Expect(lo.Compact(<-done)).To(HaveLen(48))

		// The clock stands still, so the bucket of 80 is not refilled.
		for _, some := range lo.Chunk(ids[80:128], 24) {
			Expect(concurrently(some, tag)).To(HaveEach(Succeed()))
		}
		Expect(w.clock.Waiters()).To(BeZero())
		go func() { done <- concurrently(ids[128:136], tag) }()
		Eventually(w.clock.Waiters).WithTimeout(time.Minute).Should(Equal(8))
		w.clock.Step(time.Second - time.Millisecond)
		Expect(w.clock.Waiters()).To(Equal(1), "8 calls at 8 a second")
		w.clock.Step(time.Millisecond)
		Expect(<-done).To(HaveEach(Succeed()))
	})
})
