package disruption

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	ctrlcache "sigs.k8s.io/controller-runtime/pkg/cache"

	autoscalingv1beta1 "github.com/stowage-sh/stowage/apis/autoscaling/v1beta1"
	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	karpv1alpha1 "github.com/stowage-sh/stowage/apis/karpenter/v1alpha1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/cache"
	"github.com/stowage-sh/stowage/pkg/internal/controllers"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/nomination"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// The least time between two rounds, by what has happened since the first.
const (
	urgentGap  = 500 * time.Millisecond
	freedGap   = time.Second
	changedGap = 5 * time.Second
	// idleGap covers what raises no event: prices, schedules and ages.
	idleGap, longestIdleGap = 30 * time.Second, 5 * time.Minute
)

const leastPatience = time.Minute

// pacer decides when to plan. Its flags may be set from any goroutine.
type pacer struct {
	// freed means that budget or a node may have become free, and changed that
	// anything else has happened that can alter a plan.
	freed, changed atomic.Bool
	// stirred means that a move in flight may be able to go on.
	stirred atomic.Bool

	// urgent means that rebalancing may have something to do.
	urgent atomic.Bool
	yield  yielder

	// ended and took are those of the last full round, and hurryAfter the time from
	// which one that only rebalances may follow.
	ended, hurryAfter time.Time
	took              time.Duration
	// fruitless is set if the last round that ran to its end left nothing to do.
	fruitless bool
}

func (p *pacer) hurries(now time.Time) bool { return p.urgent.Load() && now.After(p.hurryAfter) }

// due stretches the gaps where rounds are slow, to bound their share of a CPU.
func (p *pacer) due(now time.Time) bool {
	since, cost := now.Sub(p.ended), p.took*lo.Ternary[time.Duration](p.fruitless, 5, 1)
	return p.freed.Load() && since >= max(freedGap, cost) ||
		p.changed.Load() && since >= max(changedGap, 4*cost) ||
		since >= p.idle()
}

func (p *pacer) idle() time.Duration { return max(idleGap, 10*p.took, min(200*p.took, longestIdleGap)) }

// patience is how long rounds may go on giving way to pods before one runs to its end.
// Pods wait for that one, which is seldom worth it where the last found nothing.
func (p *pacer) patience() time.Duration {
	return max(leastPatience, lo.Ternary(p.fruitless, p.idle(), 0))
}

// judge notes the outcome of a round that has run to its end.
func (p *pacer) judge(decided *plan.Plan) {
	p.fruitless = len(decided.Moves)+len(decided.Evict) == 0 &&
		!slices.ContainsFunc(decided.Blocked, func(blocked plan.Blocked) bool { return slices.Contains(passingHolds, blocked.Cause) })
}

// begin notes that a round starts. What happens during it counts towards the next.
func (p *pacer) begin(now time.Time, full bool) (end func(yielded bool)) {
	p.urgent.Store(false)
	if !full {
		return func(bool) { p.hurryAfter = time.Now().Add(max(urgentGap, 2*time.Since(now))) }
	}
	p.freed.Store(false)
	p.changed.Store(false)
	return func(yielded bool) {
		// A round that was cut short says nothing of what the next will cost.
		p.ended, p.took, p.hurryAfter = time.Now(), max(time.Since(now), lo.Ternary(yielded, p.took, 0)), time.Now().Add(urgentGap)
	}
}

// mayRepel reports whether a node has changed in a way that can make it unfit for
// its pods, or fit for others.
func mayRepel(old, node *corev1.Node) bool {
	foreign := func(taint corev1.Taint, _ int) bool {
		return !strings.HasPrefix(taint.Key, stowage.Domain+"/") && taint.Key != karpv1.DisruptedTaintKey
	}
	return !maps.Equal(old.Labels, node.Labels) ||
		!equality.Semantic.DeepEqual(lo.Filter(old.Spec.Taints, foreign), lo.Filter(node.Spec.Taints, foreign)) ||
		!slices.EqualFunc(old.Status.Conditions, node.Status.Conditions, func(a, b corev1.NodeCondition) bool { return a.Type == b.Type && a.Status == b.Status })
}

func watch(ctx context.Context, informers ctrlcache.Informers, cluster *cache.State, p *pacer) error {
	var gated []error
	if cluster.Overlays.Watched() {
		gated = append(gated, on(ctx, informers, controllers.Respecified[*karpv1alpha1.NodeOverlay], &p.changed))
	}
	if cluster.Buffers.Watched() {
		gated = append(gated, on(ctx, informers, controllers.Respecified[*autoscalingv1beta1.CapacityBuffer], &p.changed))
	}
	return errors.Join(
		errors.Join(gated...),
		controllers.Watch(ctx, informers, func(old, pod *corev1.Pod) {
			if kube.WantsNode(pod) && !kube.WantsNode(old) {
				p.yield.podWaits()
			}
		}),
		on(ctx, informers, func(old, pod *corev1.Pod) bool {
			return old.Spec.NodeName != pod.Spec.NodeName || kube.Alive(old) != kube.Alive(pod) || old.Generation != pod.Generation ||
				kube.Rejection(old) == nil && kube.Rejection(pod) != nil ||
				old.Annotations[karpv1.DoNotDisruptAnnotationKey] != pod.Annotations[karpv1.DoNotDisruptAnnotationKey]
		}, &p.changed),
		on(ctx, informers, func(old, pdb *policyv1.PodDisruptionBudget) bool {
			return old.Generation != pdb.Generation || (old.Status.DisruptionsAllowed > 0) != (pdb.Status.DisruptionsAllowed > 0)
		}, &p.changed, &p.stirred),
		on(ctx, informers, func(old, node *corev1.Node) bool {
			return !equality.Semantic.DeepEqual(old.Spec, node.Spec) || !maps.Equal(old.Labels, node.Labels) ||
				old.Annotations[karpv1.DoNotDisruptAnnotationKey] != node.Annotations[karpv1.DoNotDisruptAnnotationKey]
		}, &p.changed, &p.stirred),
		on(ctx, informers, func(old, node *corev1.Node) bool {
			return kube.Ready(old) != kube.Ready(node) || nomination.StageOf(old) != nomination.StageOf(node) && nomination.StageOf(node) == nomination.Open
		}, &p.freed),
		on(ctx, informers, mayRepel, &p.urgent),
		on(ctx, informers, func(old, claim *karpv1.NodeClaim) bool {
			turned := func(condition string) bool {
				return kube.Reached(old, condition) != kube.Reached(claim, condition)
			}
			return turned(karpv1.ConditionInitialized) || turned(karpv1.ConditionDrifted) || turned(karpv1.ConditionInstanceTerminating) ||
				annotations.HasMove(old) && !annotations.HasMove(claim) || annotations.HasPods(old) && !annotations.HasPods(claim)
		}, &p.freed, &p.stirred),
		on(ctx, informers, controllers.Respecified[*karpv1.NodePool], &p.freed),
		on(ctx, informers, func(old, class *awsv1.EC2NodeClass) bool {
			return !equality.Semantic.DeepEqual(old.Status, class.Status)
		}, &p.changed),
	)
}

// on sets flags when an object comes, goes, or changes as told.
func on[T any, P controllers.Object[T]](ctx context.Context, informers ctrlcache.Informers, matters func(old, current P) bool, flags ...*atomic.Bool) error {
	return controllers.Watch(ctx, informers, func(old, current P) {
		if old == nil || current == nil || matters(old, current) {
			for _, flag := range flags {
				flag.Store(true)
			}
		}
	})
}
