package executor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	resourcehelper "k8s.io/component-helpers/resource"
	"sigs.k8s.io/controller-runtime/pkg/log"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/kube/resources"
	"github.com/stowage-sh/stowage/pkg/plan"
)

const (
	// waveQuiet ends a wave in which nothing happens, and waveCap any wave.
	waveQuiet = 2 * time.Second
	waveCap   = 15 * time.Second
	// evictionTimeout bounds the requests of one wave.
	evictionTimeout = 5 * time.Second
	// openDelay lets kube-scheduler see a node open before the first successor comes.
	openDelay = 100 * time.Millisecond
	// refusalDelay and faultDelay are the waits after a PDB's refusal, and after any other.
	refusalDelay = time.Second
	faultDelay   = 10 * time.Second
)

// batch is what one move evicts in a wave.
type batch struct {
	*flight
	pods []*corev1.Pod
	// onto is the replacement that the pods are meant for, or nil for older nodes.
	onto *karpv1.NodeClaim
	// meant counts all the pods that are meant for onto.
	meant int
}

// nextBatch returns the pods for older nodes if any can be evicted, and otherwise
// those for one replacement, or nil.
func (p *pass) nextBatch(f *flight, placements []plan.Placement) *batch {
	pods := podIndex(lo.KeyBy(p.remaining(f), kube.PodKey))
	older := &batch{flight: f}
	batches := []*batch{older}
	for _, placement := range placements {
		meant := pods.get(placement.Pods)
		free := lo.Filter(meant, func(pod *corev1.Pod, _ int) bool { return p.evictable(pod) })
		if i := slices.Index(kube.Names(f.replacements), placement.NodeClaim); i >= 0 {
			batches = append(batches, &batch{flight: f, pods: free, onto: f.replacements[i], meant: len(meant)})
		} else {
			older.pods = append(older.pods, free...)
		}
	}
	b, _ := lo.Find(batches, func(b *batch) bool { return len(b.pods) > 0 })
	return b
}

// wave is a set of evictions whose successors are awaited.
type wave struct {
	batches []*batch
	evicted []*corev1.Pod
	// earlier holds the pods that the evicted pods' controllers had before.
	earlier map[types.UID]bool
	// steps counts the successors that have appeared, plus those that have been tried.
	steps          int
	began, stepped time.Time
}

type eviction struct {
	pod  *corev1.Pod
	from *batch
	size int64
}

func sizeOf(pod *corev1.Pod) int64 {
	return resources.NewSchema(nil).Vector(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})).Size()
}

// queues returns the evictions that PDBs allow, largest first. Those under one
// PDB share a queue, as the API server would make them wait for each other.
func (p *pass) queues(batches []*batch) [][]eviction {
	var all []eviction
	for _, b := range batches {
		for _, pod := range b.pods {
			all = append(all, eviction{pod: pod, from: b, size: sizeOf(pod)})
		}
	}
	slices.SortStableFunc(all, func(a, b eviction) int { return cmp.Compare(b.size, a.size) })
	var allowed []eviction
	for _, next := range all {
		// Small pods wait for the next wave, or they could take the gaps that large ones need.
		if next.from.onto == nil && len(allowed) > 0 && next.size*4 < allowed[0].size {
			break
		}
		if p.allowance.Allows(next.pod) {
			p.allowance.Spend(next.pod)
			allowed = append(allowed, next)
		}
	}
	return lo.PartitionBy(allowed, func(e eviction) string { return cmp.Or(p.allowance.PDB(e.pod), string(e.pod.UID)) })
}

func (p *pass) startWave(ctx context.Context, batches []*batch) error {
	if len(batches) == 0 {
		return nil
	}
	if onto := batches[0].onto; onto != nil {
		if err := p.setOpen(ctx, onto, true); err != nil {
			batches[0].refuse(err)
			return err
		}
		time.Sleep(openDelay)
	}
	queues := p.queues(batches)
	w := p.newWave(lo.Map(lo.Flatten(queues), func(e eviction, _ int) *corev1.Pod { return e.pod }))
	w.batches = batches

	evictAll(ctx, queues, func(ctx context.Context, e eviction) error { return Evict(ctx, p.Core, e.pod) }, func(e eviction, err error) { p.note(w, e, err) })
	log.FromContext(ctx).V(1).Info("evicted a wave", "moves", len(batches), "pods", len(w.evicted), "ontoReplacement", batches[0].onto != nil)
	p.start(w)
	return nil
}

// evictAll works through the queues side by side, and calls note, never twice at once, with
// each outcome. What the time does not suffice for is left to the next wave.
func evictAll[T any](ctx context.Context, queues [][]T, evict func(context.Context, T) error, note func(T, error)) {
	var mu sync.Mutex
	ctx, cancel := context.WithTimeout(ctx, evictionTimeout)
	defer cancel()
	workqueue.ParallelizeUntil(ctx, parallelWrites, len(queues), func(i int) {
		for _, next := range queues[i] {
			if ctx.Err() != nil {
				return
			}
			err := evict(ctx, next)
			mu.Lock()
			note(next, err)
			mu.Unlock()
		}
	})
}

// newWave returns the wave in which pods are about to be evicted.
func (e *Executor) newWave(pods []*corev1.Pod) *wave {
	w := &wave{earlier: map[types.UID]bool{}}
	for _, owner := range lo.UniqMap(pods, func(pod *corev1.Pod, _ int) types.UID { return kube.Owner(pod) }) {
		for _, pod := range e.State.PodsOf(owner) {
			w.earlier[pod.UID] = true
		}
	}
	return w
}

func (e *Executor) start(w *wave) {
	w.began, w.stepped = time.Now(), time.Now()
	e.wave = w
}

func (p *pass) note(w *wave, e eviction, err error) {
	switch f := e.from; {
	case err == nil:
		w.evicted = append(w.evicted, e.pod)
		f.advanced, f.refusal = p.cluster.Now, ""
		if owner := kube.Owner(e.pod); owner != "" {
			f.owners[owner] = true
		}
		p.Events.Normal(e.pod, "Evicted", fmt.Sprintf("Evicted, as node %s is being removed: %s", e.pod.Spec.NodeName, f.Reason))
	case !Gone(err):
		f.refuse(fmt.Errorf("pod %s: %w", kube.PodKey(e.pod), err))
	}
}

func (p *progress) refuse(err error) {
	p.refusal = Refusal(err)
	p.notBefore = time.Now().Add(lo.Ternary(refused(err), refusalDelay, faultDelay))
}

// Landing reports whether the successors of the last wave are still awaited. Until
// they have bound, a snapshot shows room that is about to be taken.
func (e *Executor) Landing(ctx context.Context) (bool, error) {
	w := e.wave
	if w == nil {
		return false, nil
	}
	landed := !slices.ContainsFunc(w.evicted, func(pod *corev1.Pod) bool {
		cached := e.State.Pods.Get(kube.PodKey(pod))
		return kube.Alive(cached) && cached.UID == pod.UID
	})
	var stranded []*corev1.Pod
	steps, queued := 0, false
	for owner, count := range lo.CountValuesBy(w.evicted, kube.Owner) {
		successors := lo.Filter(e.State.PodsOf(owner), func(pod *corev1.Pod, _ int) bool { return !w.earlier[pod.UID] && kube.Alive(pod) })
		rejected := lo.Filter(successors, func(pod *corev1.Pod, _ int) bool { return kube.WantsNode(pod) })
		tried := len(rejected) + len(successors) - lo.CountBy(successors, kube.Pending)
		stranded, steps, queued = append(stranded, rejected...), steps+len(successors)+tried, queued || tried < len(successors)
		landed = landed && (owner == "" || tried >= count)
	}
	if steps > w.steps {
		w.steps, w.stepped = steps, time.Now()
	}
	if !landed && time.Since(w.began) < waveCap && (queued || time.Since(w.stepped) < waveQuiet) {
		return true, nil
	}

	e.wave = nil
	for _, b := range w.batches {
		b.strandedAt = time.Now()
		b.stranded = lo.FilterMap(stranded, func(pod *corev1.Pod, _ int) (string, bool) { return kube.PodKey(pod), b.owners[kube.Owner(pod)] })
	}
	// The room that is left on a replacement is kept for the pods that PDBs held back.
	if b, found := lo.First(w.batches); found && b.onto != nil && len(w.evicted) < b.meant && b.failure == "" {
		return false, e.setOpen(ctx, b.onto, false)
	}
	return false, nil
}

// InWave reports whether a wave has started that Landing has yet to end.
func (e *Executor) InWave() bool { return e.wave != nil }
