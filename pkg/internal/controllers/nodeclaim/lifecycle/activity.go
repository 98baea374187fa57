package lifecycle

import (
	"context"
	"sync"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/write"
	"github.com/stowage-sh/stowage/pkg/internal/controllers"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/kube/conditions"
)

// podEventInterval is the least time between two writes of a claim's lastPodEventTime.
const podEventInterval = 10 * time.Second

// Activity keeps a claim's status.lastPodEventTime and its Consolidatable condition.
type Activity struct {
	controllers.Env

	mu   sync.Mutex
	logs map[string]podLog
}

// podLog is what this leader knows of the pods of one claim.
type podLog struct {
	event, written time.Time
	// missed is set for a node that was there before this leader. A pod that left
	// it meanwhile has left no trace, so the takeover counts as an event.
	missed bool
}

// Register adds the controller to its runtime.
func (a *Activity) Register() error {
	a.logs = map[string]podLog{}
	return a.Controller(20).
		For(&karpv1.NodeClaim{}, predicate.Funcs{CreateFunc: a.noteInherited}).
		Watches(&corev1.Pod{}, handler.Funcs{
			CreateFunc: func(_ context.Context, e event.CreateEvent, q controllers.Queue) {
				if !e.IsInInitialList {
					a.notePod(nil, e.Object, q)
				}
			},
			UpdateFunc: func(_ context.Context, e event.UpdateEvent, q controllers.Queue) {
				a.notePod(e.ObjectOld, e.ObjectNew, q)
			},
			DeleteFunc: func(_ context.Context, e event.DeleteEvent, q controllers.Queue) { a.notePod(e.Object, nil, q) },
		}).
		Watches(&karpv1.NodePool{}, controllers.Enqueue(0, func(pool *karpv1.NodePool) []string {
			return kube.Names(a.State.ClaimsOfPool(pool.Name))
		}), predicate.GenerationChangedPredicate{}).
		Complete(a.Reconcile)
}

func (a *Activity) noteInherited(e event.CreateEvent) bool {
	claim, ok := e.Object.(*karpv1.NodeClaim)
	if !ok || !e.IsInInitialList || !kube.Reached(claim, karpv1.ConditionRegistered) {
		return true
	}
	// A pool that does not wait has no use for the event, which would cost a write for each node.
	if pool := a.State.Pools.Get(kube.PoolName(claim)); pool != nil {
		if wait, finite := pool.Spec.Disruption.ConsolidateAfter.Finite(); finite && wait == 0 {
			return true
		}
	}
	a.update(claim.Name, func(log *podLog) { log.missed = true })
	return true
}

// presence is the part of a pod whose change is an event on its node.
type presence struct {
	uid, node             string
	finished, terminating bool
}

func presenceOf(object client.Object) presence {
	pod, ok := object.(*corev1.Pod)
	if !ok || pod.Spec.NodeName == "" || kube.Daemon(pod) {
		return presence{}
	}
	return presence{string(pod.UID), pod.Spec.NodeName, kube.Finished(pod), pod.DeletionTimestamp != nil}
}

// notePod takes a pod before and after a change. Either may be nil, and after a
// gap in the watch they may be two pods of one name.
func (a *Activity) notePod(old, current client.Object, q controllers.Queue) {
	before, after := presenceOf(old), presenceOf(current)
	if before == after {
		return
	}
	for _, name := range []string{before.node, after.node} {
		node := a.State.Nodes.Get(name)
		if node == nil {
			continue
		}
		if claim := a.State.ClaimOf(node); claim != nil {
			a.update(claim.Name, func(log *podLog) { log.event = a.Clock.Now() })
			q.Add(reconcile.Request{NamespacedName: client.ObjectKeyFromObject(claim)})
		}
	}
}

func (a *Activity) update(claim string, change func(*podLog)) podLog {
	a.mu.Lock()
	defer a.mu.Unlock()
	log := a.logs[claim]
	change(&log)
	a.logs[claim] = log
	return log
}

// Reconcile writes a claim's latest pod event, and whether it has been quiet since.
func (a *Activity) Reconcile(ctx context.Context, name string) (time.Duration, error) {
	claim := a.State.ManagedClaim(name)
	if claim == nil || claim.DeletionTimestamp != nil {
		a.mu.Lock()
		defer a.mu.Unlock()
		delete(a.logs, name)
		return 0, nil
	}
	now := a.Clock.Now()
	log := a.update(claim.Name, func(log *podLog) {
		if log.missed {
			log.event, log.missed = a.Clock.Now(), false
		}
	})
	// The API keeps whole seconds.
	latest := log.event.Truncate(time.Second)
	unwritten := latest.After(claim.Status.LastPodEventTime.Time)
	if left := podEventInterval - now.Sub(log.written); unwritten && left > 0 {
		return left, nil
	}
	var wait time.Duration
	_, err := write.PatchStatus(ctx, a.Client, claim, func(claim *karpv1.NodeClaim) {
		if unwritten {
			claim.Status.LastPodEventTime = metav1.NewTime(latest)
		}
		from, ever := consolidatableFrom(claim, a.State.Pools.Get(kube.PoolName(claim)))
		if ever && !now.Before(from) {
			conditions.Edit(claim, &claim.Status.Conditions, now).True(karpv1.ConditionConsolidatable)
			return
		}
		meta.RemoveStatusCondition(&claim.Status.Conditions, karpv1.ConditionConsolidatable)
		if ever {
			wait = from.Sub(now)
		}
	})
	if err == nil && unwritten {
		a.update(claim.Name, func(log *podLog) { log.written = now })
	}
	return wait, err
}

// consolidatableFrom returns when a claim will have been quiet for its pool's
// consolidateAfter, and whether that time can come. pool may be nil.
func consolidatableFrom(claim *karpv1.NodeClaim, pool *karpv1.NodePool) (time.Time, bool) {
	initialized, ok := conditions.TrueSince(claim.Status.Conditions, karpv1.ConditionInitialized)
	if !ok || pool == nil || pool.Spec.Replicas != nil {
		return time.Time{}, false
	}
	after, finite := pool.Spec.Disruption.ConsolidateAfter.Finite()
	return lo.Latest(initialized, claim.Status.LastPodEventTime.Time).Add(after), finite
}
