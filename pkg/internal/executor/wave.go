package executor

import (
	"context"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/model"
)

const (
	// waveQuiet ends a wave in which nothing happens, and waveCap any wave.
	waveQuiet = 2 * time.Second
	waveCap   = 15 * time.Second
	// evictionTimeout bounds the requests of one wave. The rest is left to the next.
	evictionTimeout = 5 * time.Second
	// taintDelay lets kube-scheduler see a node open or close before the first successor comes.
	taintDelay = 100 * time.Millisecond
)

// waves holds the one wave that there may be at a time.
type waves struct {
	*Env
	current *wave
	// closed holds the nodes that may have the rebalancing taint.
	closed map[string]bool
}

// wave is a set of evictions, whose successors are awaited once they have been sent.
type wave struct {
	*Evictions
	// evictAt is zero once the evictions have been sent.
	evictAt time.Time
	// avoid holds the nodes that stay closed until it ends.
	avoid []string
	// sent, if it is set, is called after that. ended, likewise, is told of the
	// successors for which kube-scheduler found no node.
	sent  func()
	ended func(ctx context.Context, stranded []*corev1.Pod) error

	evicted []*corev1.Pod
	// earlier holds the pods that the evicted pods' controllers had before.
	earlier map[types.UID]bool
	// steps counts the successors that have appeared, plus those that have been tried.
	steps          int
	began, stepped time.Time
}

func (e *waves) newWave(cluster *model.Cluster) *wave {
	return &wave{Evictions: e.Evictor.Begin(e.Clock.Now(), cluster.PDBs), earlier: map[types.UID]bool{}}
}

// start has await send a wave. retainted says that nodes were opened or closed for it.
func (e *waves) start(w *wave, retainted bool) {
	e.current, w.evictAt = w, e.Clock.Now().Add(lo.Ternary(retainted, taintDelay, 0))
}

func (e *waves) send(ctx context.Context, w *wave) {
	for _, owner := range lo.UniqMap(w.queued, func(next eviction, _ int) types.UID { return kube.Owner(next.pod) }) {
		for _, pod := range e.State.PodsOf(owner) {
			w.earlier[pod.UID] = true
		}
	}
	ctx, cancel := context.WithTimeout(ctx, evictionTimeout)
	defer cancel()
	w.evicted = slices.DeleteFunc(w.Send(ctx), kube.Finished)
	w.evictAt, w.began, w.stepped = time.Time{}, e.Clock.Now(), e.Clock.Now()
	log.FromContext(ctx).V(1).Info("evicted a wave", "pods", len(w.evicted))
	if w.sent != nil {
		w.sent()
	}
}

// successors returns the live pods of an owner that are not among earlier.
func (e *Env) successors(owner types.UID, earlier map[types.UID]bool) []*corev1.Pod {
	return slices.DeleteFunc(e.State.PodsOf(owner), func(pod *corev1.Pod) bool { return earlier[pod.UID] || !kube.Alive(pod) })
}

// await sends the current wave when that is due, and ends it once kube-scheduler has
// tried every successor, or they are overdue.
func (e *waves) await(ctx context.Context) error {
	w, now := e.current, e.Clock.Now()
	if w == nil || now.Before(w.evictAt) {
		return nil
	}
	if !w.evictAt.IsZero() {
		e.send(ctx, w)
		return nil
	}
	complete := !slices.ContainsFunc(w.evicted, func(pod *corev1.Pod) bool {
		cached := e.State.Pods.Get(kube.PodKey(pod))
		return kube.Alive(cached) && !kube.Surging(cached) && cached.UID == pod.UID
	})
	var stranded []*corev1.Pod
	steps, queued := 0, false
	for owner, count := range lo.CountValuesBy(w.evicted, kube.Owner) {
		successors := e.successors(owner, w.earlier)
		rejected := lo.Filter(successors, func(pod *corev1.Pod, _ int) bool { return kube.WantsNode(pod) })
		tried := len(rejected) + len(successors) - lo.CountBy(successors, kube.Pending)
		stranded, steps, queued = append(stranded, rejected...), steps+len(successors)+tried, queued || tried < len(successors)
		complete = complete && (owner == "" || tried >= count)
	}
	if steps > w.steps {
		w.steps, w.stepped = steps, now
	}
	if !complete && now.Sub(w.began) < waveCap && (queued || now.Sub(w.stepped) < waveQuiet) {
		return nil
	}
	if e.current = nil; w.ended == nil {
		return nil
	}
	return w.ended(ctx, stranded)
}
