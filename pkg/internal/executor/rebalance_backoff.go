package executor

import (
	"maps"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/flowcontrol"

	"github.com/stowage-sh/stowage/pkg/internal/descheduler"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/metrics"
)

// rebalanceBackoff keeps rebalancing from repeating what did not work.
type rebalanceBackoff struct {
	// waits holds the pods whose eviction was refused, and the goals whose relocation failed.
	waits *flowcontrol.Backoff
	// streaks holds the pods that succeeded an evicted one.
	streaks map[types.UID]streak
}

// goal is what one strategy wants for one owner's pods.
type goal struct {
	owner    types.UID
	strategy descheduler.Strategy
}

func (g goal) key() string { return string(g.owner) + "/" + string(g.strategy) }

// streak counts the evictions in a row that led to a pod. It stops a loop whatever
// drives it, such as a fault that every new node develops.
type streak struct {
	evictions int
	since     time.Time
}

// until returns the end of the pod's back-off. A second move needs none: a node may
// fail just after a pod has arrived.
func (s streak) until() time.Time {
	const longestDoubling = 10
	if s.evictions < 2 {
		return s.since
	}
	return s.since.Add(min(firstBackoff<<min(s.evictions-2, longestDoubling), longestBackoff))
}

func (b rebalanceBackoff) refused(pod *corev1.Pod, now time.Time) { b.waits.Next(string(pod.UID), now) }

func (b rebalanceBackoff) failed(g goal, now time.Time) {
	b.waits.Next(g.key(), now)
	metrics.RebalanceBackOffs.WithLabelValues(string(g.strategy)).Inc()
}

func (b rebalanceBackoff) moved(evicted, successors []*corev1.Pod, now time.Time) {
	maps.DeleteFunc(b.streaks, func(_ types.UID, s streak) bool { return now.Sub(s.until()) > longestBackoff })
	longest := lo.Max(lo.Map(evicted, func(pod *corev1.Pod, _ int) int { return b.streaks[pod.UID].evictions }))
	for _, pod := range successors {
		b.streaks[pod.UID] = streak{longest + 1, now}
	}
}

func (b rebalanceBackoff) holds(pod *corev1.Pod, strategy descheduler.Strategy, now time.Time) bool {
	if b.waits.IsInBackOffSinceUpdate(string(pod.UID), now) {
		return true
	}
	return !strategy.CleansUp() && (now.Before(b.streaks[pod.UID].until()) || b.waits.IsInBackOffSinceUpdate(goal{kube.Owner(pod), strategy}.key(), now))
}
