package autoscaler

import (
	"context"
	"errors"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/classes"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/cache"
	"github.com/stowage-sh/stowage/pkg/internal/controllers/options"
	"github.com/stowage-sh/stowage/pkg/internal/descheduler"
	"github.com/stowage-sh/stowage/pkg/internal/executor"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/disrupt"
	"github.com/stowage-sh/stowage/pkg/internal/planner/plantest"
	"github.com/stowage-sh/stowage/pkg/internal/planner/rebalance"
	"github.com/stowage-sh/stowage/test/informers"
)

// call is one that the loop has made of its executor.
type call struct {
	*executor.Round
	at time.Duration
}

// harness is a loop's cluster and executor. Only a snapshot takes time.
type harness struct {
	*Loop
	objects *informers.Static
	timer   *clocktesting.FakeClock
	now     time.Time

	snapshotTakes time.Duration
	snapshotErr   error
	// duringSnapshot is called once.
	duringSnapshot func()
	policy         *descheduler.Policy
	status         executor.Status

	snapshots                          int
	provisions, rounds, passes, awaits []call
	intervals                          []time.Duration
}

func newHarness() *harness {
	h := &harness{objects: informers.New(), timer: clocktesting.NewFakeClock(time.Time{}), now: epoch}
	settings := &options.Options{}
	settings.Register(pflag.NewFlagSet("", pflag.PanicOnError))
	settings.EvictionCost = 0
	h.Loop = New(Env{
		State:    lo.Must(cache.New(context.Background(), h.objects, fake.NewFakeClient(), classes.Kind{}, h.timer, cache.Gates{})),
		Snapshot: h.snapshot, Executor: h, Clock: &Clock{Clock: h.timer},
		Policy:  func() (*descheduler.Policy, descheduler.Usage) { return h.policy, descheduler.Usage{} },
		Shifted: func(context.Context, string) bool { return false },
	}, settings)
	return h
}

func (h *harness) snapshot(context.Context) (*model.Cluster, error) {
	h.snapshots++
	cluster := plantest.Cluster(append(lo.ToAnySlice(h.State.Pods.List()), plantest.Pool("general"))...)
	h.timer.Step(h.snapshotTakes)
	if during := h.duringSnapshot; during != nil {
		h.duringSnapshot = nil
		during()
	}
	return cluster, h.snapshotErr
}

func (h *harness) call(round *executor.Round) call { return call{round, h.Clock.Since(epoch)} }

func (*harness) Queued(int)                      {}
func (*harness) Idle()                           {}
func (*harness) NodeBackoffs() map[string]string { return nil }
func (h *harness) Status() executor.Status       { return h.status }

func (h *harness) Provision(_ context.Context, round *executor.Round) (bool, error) {
	h.provisions = append(h.provisions, h.call(round))
	return false, nil
}

func (h *harness) Rebalancing(periodic bool) rebalance.Live {
	if periodic {
		h.intervals = append(h.intervals, h.Clock.Since(epoch))
	}
	return rebalance.Live{Periodic: periodic}
}

func (h *harness) Disrupt(_ context.Context, round *executor.Round) (executor.FollowUp, error) {
	h.rounds = append(h.rounds, h.call(round))
	return executor.FollowUp{}, nil
}

func (h *harness) Advance(context.Context, *model.Cluster, disrupt.Kept) error {
	h.passes = append(h.passes, h.call(nil))
	return nil
}

func (h *harness) Await(context.Context) (executor.FollowUp, error) {
	h.awaits = append(h.awaits, h.call(nil))
	if !h.Clock.Now().Before(h.status.EvictAt) {
		h.status.EvictAt = time.Time{}
	}
	return executor.FollowUp{}, nil
}

// runUntil jumps from one due time to the next, and returns the errors of the steps.
func (h *harness) runUntil(since time.Duration) (errs []error) {
	for end := epoch.Add(since); h.now.Before(end); {
		next, err := h.Step(context.Background(), h.now)
		errs = append(errs, err)
		h.now = lo.Latest(h.Clock.Now(), lo.Earliest(next, end))
	}
	return lo.Compact(errs)
}

func (h *harness) podWaits(name string) {
	pod := plantest.Pod(name)
	pod.UID = types.UID(name)
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable}}
	h.objects.Set(pod)
	h.Notify(PodWaits)
}

func times(calls []call) []time.Duration {
	return lo.Map(calls, func(c call, _ int) time.Duration { return c.at })
}

func launchedPods(c call) (pods []string) {
	for _, launch := range c.Plan.Launch {
		pods = append(pods, launch.Pods...)
	}
	return pods
}

var _ = Describe("Step", func() {
	const ms = time.Millisecond
	var h *harness
	BeforeEach(func() { h = newHarness() })

	It("plans an idle cluster every 30 s, and reads nothing in between", func() {
		Expect(h.runUntil(61 * time.Second)).To(BeEmpty())
		Expect(times(h.rounds)).To(Equal([]time.Duration{0, 30 * time.Second, time.Minute}))
		Expect(h.provisions).To(BeEmpty())
		Expect(h.snapshots).To(Equal(len(h.rounds) + len(h.passes)))
	})

	It("goes by the time that it is given, and not by the inner clock's", func() {
		h.timer.Step(1000 * time.Hour)
		h.runUntil(time.Second)
		Expect(h.rounds).To(ConsistOf(HaveField("Cluster.Now", epoch)))
	})

	It("puts off disruption until the waiting pods have been through a plan", func() {
		h.podWaits("a")
		h.runUntil(2 * time.Second)
		Expect(times(h.provisions)).To(Equal([]time.Duration{time.Second}))
		Expect(times(h.rounds)).To(Equal([]time.Duration{time.Second}))
	})

	It("lets no endless stream of pods put off disruption for more than five minutes", func() {
		var arrive func()
		arrive = func() {
			h.podWaits(h.Clock.Now().String())
			h.duringSnapshot = arrive
		}
		arrive()
		h.runUntil(maxDeferral)
		Expect(h.rounds).To(BeEmpty())
		h.duringSnapshot = nil
		h.podWaits("last")
		h.runUntil(maxDeferral + 100*ms)
		Expect(h.rounds).To(HaveLen(1))
	})

	It("drops a round of disruption during which a pod comes to need a node", func() {
		h.duringSnapshot = func() { h.podWaits("a") }
		h.runUntil(10 * time.Second)
		Expect(h.provisions).To(HaveLen(1))
		Expect(h.rounds).To(HaveLen(1))
		Expect(h.rounds[0].at).To(BeNumerically(">", h.provisions[0].at))
	})

	DescribeTable("where a plan takes 300 ms, begins it ahead of its batch's close, and carries it out",
		func(second time.Duration, want time.Duration, pods ...string) {
			h.runUntil(2 * time.Second)
			h.snapshotTakes, h.provisioning.took = 300*ms, 300*ms
			h.podWaits("a")
			if second > 0 {
				h.runUntil(2*time.Second + second)
				h.podWaits("b")
			}
			h.runUntil(10 * time.Second)
			Expect(times(h.provisions)).To(Equal([]time.Duration{2*time.Second + want}))
			Expect(launchedPods(h.provisions[0])).To(ConsistOf(pods))
		},
		Entry("at the close", time.Duration(0), time.Second, "default/a"),
		Entry("anew if a pod comes during the plan", 500*ms, 2*time.Second, "default/a", "default/b"),
		Entry("anew if a pod comes after it", 900*ms, 2200*ms, "default/a", "default/b"),
	)

	It("plans nothing while a wave's evictions are due, and no disruption until its successors have bound", func() {
		h.status = executor.Status{InWave: true, Moving: true, EvictAt: epoch.Add(3 * time.Second)}
		h.podWaits("a")
		h.runUntil(time.Minute)
		Expect(h.awaits[0].at).To(Equal(3 * time.Second))
		Expect(h.provisions[0].at).To(BeNumerically(">=", 3*time.Second))
		Expect(append(h.rounds, h.passes...)).To(BeEmpty())

		h.status.InWave = false
		h.runUntil(time.Minute + 2500*ms)
		Expect(h.rounds).To(HaveLen(1))
		Expect(times(h.passes)).To(HaveExactElements(time.Minute, time.Minute+time.Second, time.Minute+2*time.Second))
	})

	It("hands nothing to the executor while the cluster cannot be read, and tries again without spinning", func() {
		h.snapshotErr, h.status.Moving = errors.New("the server is down"), true
		h.podWaits("a")
		Expect(h.runUntil(time.Minute)).To(And(Not(BeEmpty()), HaveEach(MatchError(h.snapshotErr))))
		Expect(h.snapshots).To(BeNumerically("<", 100))
		Expect(append(append(h.provisions, h.rounds...), h.passes...)).To(BeEmpty())

		h.snapshotErr = nil
		Expect(h.runUntil(2 * time.Minute)).To(BeEmpty())
		Expect(h.provisions).NotTo(BeEmpty())
		Expect(h.rounds).NotTo(BeEmpty())
	})

	It("runs a policy's periodic strategies once in each interval, and times each strategy that runs", func() {
		h.policy, _ = lo.Must2(descheduler.Parse([]byte(`
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
profiles:
- name: timed
  pluginConfig: [{name: RemovePodsViolatingNodeTaints}, {name: RemoveFailedPods}]
  plugins: {deschedule: {enabled: [RemovePodsViolatingNodeTaints, RemoveFailedPods]}}`), nil))
		h.settings.DeschedulingInterval = time.Minute
		h.runUntil(61 * time.Second)
		Expect(h.intervals).To(Equal([]time.Duration{0, time.Minute}))
		Expect(h.rounds).To(HaveExactElements(HaveField("Timings", HaveLen(2)), HaveField("Timings", HaveLen(1)), HaveField("Timings", HaveLen(2))))
	})
})
