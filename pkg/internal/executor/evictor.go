package executor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/samber/lo"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/cluster"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/write"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/planner/budget"
)

const (
	// cacheLag is how long an evicted pod counts as gone while the cache still shows it.
	cacheLag = 5 * time.Minute
	// doubtLag is the same for a request whose outcome is unknown.
	doubtLag = 30 * time.Second
	// recordTimeout bounds the writes during which no other eviction can begin.
	recordTimeout = 5 * time.Second
	// mostAwaited keeps the record within the size of an annotation.
	mostAwaited = 1000
)

// Evictor holds all evictions of a process to one availability rule. It is safe for concurrent use.
type Evictor struct {
	cluster.Access
	noSurge bool

	mu sync.Mutex
	// awaited is what was last recorded, which the cache may not show, and which a cluster
	// without pools cannot store.
	awaited annotations.Awaited
	// spent holds the pods that were just evicted or surged.
	spent map[types.UID]spentPod
}

type spentPod struct {
	key    string
	until  time.Time
	surged bool
}

// NewEvictor returns an evictor that has evicted nothing. noSurge keeps it from starting successors first.
func NewEvictor(access cluster.Access, noSurge bool) *Evictor {
	return &Evictor{Access: access, noSurge: noSurge, spent: map[types.UID]spentPod{}}
}

// Begin returns an empty set of evictions, which are judged as of now.
func (e *Evictor) Begin(now time.Time, pdbs []*policyv1.PodDisruptionBudget) *Evictions {
	judge := budget.NewPDBs(pdbs)
	e.mu.Lock()
	defer e.mu.Unlock()
	return &Evictions{
		Workloads: e.workloads(now, e.State.Pools.List(), judge), evictor: e, handsOver: map[string]bool{},
		surged: lo.MapValues(e.spent, func(spent spentPod, _ types.UID) bool { return spent.surged }),
	}
}

// workloads needs the lock to be held.
func (e *Evictor) workloads(now time.Time, pools []*karpv1.NodePool, pdbs budget.PDBs) *budget.Workloads {
	maps.DeleteFunc(e.spent, func(uid types.UID, spent spentPod) bool {
		pod := e.State.Pods.Get(spent.key)
		return pod == nil || pod.UID != uid || kube.Outgoing(pod) || now.After(spent.until)
	})
	awaited := annotations.AwaitedOn(pools)
	awaited.Merge(e.awaited)
	return &budget.Workloads{
		Now: now, PDBs: pdbs, NoSurge: e.noSurge, Awaited: awaited,
		Pods: e.State.PodsOfWorkload, Deployment: e.State.Deployments.Get, StatefulSet: e.State.StatefulSets.Get, PVC: e.State.PVCs.Get,
		NodeGone: func(name string) bool { return e.State.Nodes.Get(name) == nil },
		Spent:    lo.MapValues(e.spent, func(spentPod, types.UID) bool { return true }),
	}
}

// admit judges evictions again, beside all others, and returns those that may go ahead.
// What they will take from their workloads is on record before any is sent.
func (e *Evictor) admit(ctx context.Context, evictions *Evictions) (admitted []eviction, err error) {
	now := evictions.Workloads.Now
	e.mu.Lock()
	defer e.mu.Unlock()
	spend := func(pools []*karpv1.NodePool) *budget.Workloads {
		workloads := e.workloads(now, pools, evictions.Workloads.PDBs)
		admitted = lo.FilterMap(evictions.queued, func(next eviction, _ int) (eviction, bool) {
			if next.step = evictions.stepIn(workloads, next.pod); next.step > budget.Surge || !evictions.Immediate && len(workloads.Awaited) >= mostAwaited {
				return next, false
			}
			next.baseline = workloads.Spend(next.pod, next.step)
			return next, true
		})
		return workloads
	}
	// Most evictions under a PodDisruptionBudget, and most repeats, have nothing to record.
	cached := e.State.Pools.List()
	if before := e.workloads(now, cached, nil).Awaited; !sameBaselines(before, spend(cached).Awaited) && !evictions.Immediate {
		if err := e.record(ctx, spend); err != nil {
			return nil, err
		}
	}
	for _, next := range admitted {
		e.spent[next.pod.UID] = spentPod{kube.PodKey(next.pod), now.Add(cacheLag), next.step == budget.Surge}
	}
	return admitted, nil
}

// failed takes back what admit has spent for an eviction, at once if it surely did not happen.
func (e *Evictor) failed(next eviction, surely bool, now time.Time) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.spent[next.pod.UID] = (spentPod{kube.PodKey(next.pod), now.Add(doubtLag), next.step == budget.Surge}); surely {
		delete(e.spent, next.pod.UID)
	}
}

// Forget drops the baselines that have been reached, so that a later fault of a workload's
// own is not taken for Stowage's doing.
func (e *Evictor) Forget(ctx context.Context) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	judge := func(pools []*karpv1.NodePool) *budget.Workloads { return e.workloads(e.Clock.Now(), pools, nil) }
	if cached := judge(e.State.Pools.List()); len(cached.Open()) == len(cached.Awaited) {
		return nil
	}
	return e.record(ctx, judge)
}

// record stores the baselines that judge leaves open, on the first pool by name. judge is
// given the API server's pools, which hold all that an earlier leader has recorded.
func (e *Evictor) record(ctx context.Context, judge func([]*karpv1.NodePool) *budget.Workloads) error {
	ctx, cancel := context.WithTimeout(ctx, recordTimeout)
	defer cancel()
	var list karpv1.NodePoolList
	if err := e.Live.List(ctx, &list); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("listing NodePools: %w", err)
	}
	pools := slices.SortedFunc(slices.Values(lo.ToSlicePtr(list.Items)), func(a, b *karpv1.NodePool) int { return strings.Compare(a.Name, b.Name) })
	open := judge(pools).Open()
	for i, pool := range pools {
		own := lo.Ternary(i == 0, open, nil)
		if sameBaselines(own, annotations.AwaitedOn(pools[i:i+1])) {
			continue
		}
		if _, err := write.PatchAnyVersion(ctx, e.Client, pool, func(pool *karpv1.NodePool) { annotations.SetAwaited(pool, own) }); err != nil {
			return fmt.Errorf("recording the pods that are awaited: %w", err)
		}
	}
	e.awaited = open
	return nil
}

func sameBaselines(a, b annotations.Awaited) bool {
	return maps.EqualFunc(a, b, func(a, b annotations.Baseline) bool { return a.Compare(b) == 0 })
}
