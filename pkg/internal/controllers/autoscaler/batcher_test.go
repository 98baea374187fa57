package autoscaler

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

const pause = 700 * time.Millisecond

// arrivals holds changes by the time since epoch.
type arrivals map[time.Duration]Change

func (a arrivals) repeat(change Change, from time.Duration, count int) arrivals {
	for i := range count {
		a[from+time.Duration(i)*pause] |= change
	}
	return a
}

func newBatcher() *batcher {
	return &batcher{idle: time.Second, longest: 10 * time.Second, retryAt: epoch.Add(retryInterval)}
}

// closing returns how long after from the next batch closes.
func closing(b *batcher, from time.Time, changes arrivals) time.Duration {
	for since := time.Duration(0); ; since += 100 * time.Millisecond {
		now := from.Add(since)
		if b.note(changes[since], now); b.open() && !now.Before(b.closes()) {
			b.close(now)
			return since
		}
	}
}

var _ = DescribeTable("a batch closes",
	func(changes arrivals, want time.Duration) {
		Expect(closing(newBatcher(), epoch, changes)).To(Equal(want))
	},
	Entry("when pods pause", arrivals{}.repeat(PodWaits, 0, 3), 2*pause+time.Second),
	Entry("at its limit if they never do", arrivals{}.repeat(PodWaits, 0, 30), 10*time.Second),
	Entry("on time however often other things change", arrivals{}.repeat(RoomChanged, 0, 30), time.Second),
	Entry("at once when a launch finds no capacity", arrivals{0: LaunchFailed}, time.Duration(0)),
	Entry("early for the same reason", arrivals{0: PodWaits, pause: LaunchFailed}, pause),
	Entry("soon after a node's deletion, however many pods follow", arrivals{0: NodeDeleted}.repeat(PodWaits, pause, 30), time.Second),
	Entry("soon after one that comes amid pods", arrivals{3 * pause: NodeDeleted}.repeat(PodWaits, 0, 30), 3*pause+time.Second),
	Entry("now and then without any change", arrivals{}, retryInterval+time.Second),
)

var _ = DescribeTable("plans after failed launches back off, and the next one",
	func(quiet time.Duration, then arrivals, want time.Duration) {
		b, now := newBatcher(), epoch
		for _, seconds := range []time.Duration{0, 1, 2, 4, 8, 15} {
			// The failed claim goes, which is a change too.
			Expect(closing(b, now, arrivals{0: LaunchFailed | RoomChanged})).To(Equal(seconds * time.Second))
			now = now.Add(seconds * time.Second)
		}
		then[0] |= LaunchFailed
		Expect(closing(b, now.Add(quiet), then)).To(Equal(want))
	},
	Entry("waits no longer than the last", time.Second, arrivals{}, retryInterval),
	Entry("is at once after a launch that worked", time.Second, arrivals{0: Launched}, time.Duration(0)),
	Entry("is at once after a quiet time", failureMemory, arrivals{}, time.Duration(0)),
	Entry("keeps no new pod waiting", time.Second, arrivals{pause: PodWaits}, pause+time.Second),
)
