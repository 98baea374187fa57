package executor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/kube/resources"
	"github.com/stowage-sh/stowage/pkg/internal/planner/disrupt"
)

// The waits after an eviction that the API server refused, and after any other failure.
const refusalDelay, faultDelay = time.Second, 10 * time.Second

// batch is what one move evicts in a wave.
type batch struct {
	*activeMove
	pods []*corev1.Pod
	// onto is the replacement that the pods are meant for, or nil for older nodes.
	onto *karpv1.NodeClaim
	// meant counts all the pods that are meant for onto.
	meant int
	// avoid holds the nodes that are closed to the successors.
	avoid []string
}

// nextBatch returns the pods for older nodes if any can be evicted, and otherwise
// those for one replacement, or nil.
func (p *pass) nextBatch(f *activeMove, verdict disrupt.Verdict) *batch {
	pods := podIndex(lo.KeyBy(p.remaining(f), kube.PodKey))
	older := &batch{activeMove: f, avoid: verdict.Avoid}
	batches := []*batch{older}
	for _, placement := range verdict.Place {
		meant := pods.get(placement.Pods)
		free := lo.Filter(meant, func(pod *corev1.Pod, _ int) bool { return p.evictable(pod) })
		if i := slices.Index(kube.Names(f.replacements), placement.NodeClaim); i >= 0 {
			batches = append(batches, &batch{activeMove: f, pods: free, onto: f.replacements[i], meant: len(meant), avoid: verdict.Avoid})
		} else {
			older.pods = append(older.pods, free...)
		}
	}
	b, _ := lo.Find(batches, func(b *batch) bool { return len(b.pods) > 0 })
	return b
}

func sizeOf(pod *corev1.Pod) int64 {
	return resources.NewSchema(nil).Vector(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})).Size()
}

// startWave queues the pods of batches, largest first. They are all for older nodes,
// or there is one batch, whose replacement it opens.
func (p *pass) startWave(ctx context.Context, batches []*batch) error {
	if len(batches) == 0 {
		return nil
	}
	first, w := batches[0], p.wave
	if first.onto != nil {
		if err := p.setOpen(ctx, first.onto, true); err != nil {
			first.refuse(err, p.Clock.Now())
			return err
		}
	}
	type candidate struct {
		pod  *corev1.Pod
		move *activeMove
		size int64
	}
	var candidates []candidate
	for _, b := range batches {
		for _, pod := range b.pods {
			candidates = append(candidates, candidate{pod, b.activeMove, sizeOf(pod)})
		}
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int { return cmp.Compare(b.size, a.size) })
	for _, next := range candidates {
		// Small pods wait for the next wave, or they could take the gaps that large ones need.
		if first.onto != nil || next.size*4 >= candidates[0].size {
			w.Add(next.pod, func(surged bool, err error) { p.noteEviction(next.move, next.pod, surged, err) })
		}
	}
	w.ended = func(ctx context.Context, stranded []*corev1.Pod) error {
		for _, b := range batches {
			b.strandedAt = p.Clock.Now()
			b.stranded = lo.FilterMap(stranded, func(pod *corev1.Pod, _ int) (string, bool) { return kube.PodKey(pod), b.owners[kube.Owner(pod)] })
		}
		// The room that is left on a replacement is kept for the pods that were held back.
		if first.onto != nil && len(w.evicted) < first.meant && first.failure == "" {
			return p.setOpen(ctx, first.onto, false)
		}
		return nil
	}
	// A node that stays open costs a pod a second move at worst, so that stops no wave.
	w.avoid = lo.Uniq(lo.FlatMap(batches, func(b *batch, _ int) []string { return b.avoid }))
	_, err := p.setClosed(ctx, w.avoid, true)
	p.start(w, first.onto != nil || len(w.avoid) > 0)
	return err
}

func (e *mover) noteEviction(f *activeMove, pod *corev1.Pod, surged bool, err error) {
	if err != nil {
		f.refuse(fmt.Errorf("pod %s: %w", kube.PodKey(pod), err), e.Clock.Now())
		return
	}
	f.advanced, f.evicted, f.refusal = e.Clock.Now(), e.Clock.Now(), ""
	if owner := kube.Owner(pod); owner != "" {
		f.owners[owner] = true
	}
	if !surged {
		e.Events.Normal(pod, "Evicted", fmt.Sprintf("Evicted, as node %s is being removed: %s", pod.Spec.NodeName, f.Reason))
	}
}

func (p *progress) refuse(err error, now time.Time) {
	p.refusal, p.notBefore = Refusal(err), now.Add(lo.Ternary(refused(err), refusalDelay, faultDelay))
}
