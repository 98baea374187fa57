package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/budget"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/metrics"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// The values of a metric's label.
const (
	outcomeCompleted  = "completed"
	outcomeForced     = "forced"
	outcomeRolledBack = "rolled_back"
)

// flight is a move that has begun, as a snapshot shows it.
type flight struct {
	annotations.Move
	*progress
	// sources and replacements leave out the claims that are being deleted, or gone.
	sources, replacements []*karpv1.NodeClaim
	// partial means that a source lacks the record: a start or roll-back was cut short.
	partial bool
}

// progress paces a move. A new leader does without it, and starts the waits afresh.
type progress struct {
	// failure says why the move is to be rolled back.
	failure string
	// advanced is when the move was last seen waiting for its replacements, or evicted a pod.
	advanced time.Time
	// owners are the controllers of the pods that it has evicted.
	owners map[types.UID]bool
	// refusal is the API server's last answer to an eviction that it refused.
	refusal string
	// stranded names successors for which kube-scheduler found no node.
	stranded []string
	// These are on the wall clock.
	checked, notBefore, strandedAt time.Time
}

func (e *Executor) progressOf(id string) *progress {
	if e.progress == nil {
		e.progress = map[string]*progress{}
	}
	if e.progress[id] == nil {
		e.progress[id] = &progress{advanced: e.Clock.Now(), owners: map[types.UID]bool{}}
	}
	return e.progress[id]
}

// flights returns the moves that still have a source to remove, oldest check first.
func (e *Executor) flights(cluster *model.Cluster) []*flight {
	staying, byID := map[string]*karpv1.NodeClaim{}, map[string]*flight{}
	for _, claim := range cluster.NodeClaims {
		if claim.DeletionTimestamp != nil {
			continue
		}
		staying[claim.Name] = claim
		if move, found := annotations.MoveOf(claim); found {
			if byID[move.ID] == nil {
				byID[move.ID] = &flight{Move: move, progress: e.progressOf(move.ID)}
			}
			byID[move.ID].sources = append(byID[move.ID].sources, claim)
		}
	}
	maps.DeleteFunc(e.progress, func(id string, _ *progress) bool { return byID[id] == nil })
	existing := func(name string, _ int) (*karpv1.NodeClaim, bool) { return staying[name], staying[name] != nil }
	for _, f := range byID {
		slices.SortFunc(f.sources, func(a, b *karpv1.NodeClaim) int { return strings.Compare(a.Name, b.Name) })
		f.replacements = lo.FilterMap(f.Replacements, existing)
		f.partial = len(lo.FilterMap(f.Sources, existing)) != len(f.sources)
	}
	return slices.SortedFunc(maps.Values(byID), func(a, b *flight) int { return a.checked.Compare(b.checked) })
}

// labels returns the decision, reason and consolidation type, as Karpenter has them.
func (f *flight) labels() []string {
	kind := ""
	switch f.Reason {
	case plan.ReasonEmpty:
		kind = "empty"
	case plan.ReasonUnderutilized:
		kind = lo.Ternary(len(f.Sources) > 1, "multi", "single")
	}
	return []string{lo.Ternary(len(f.Replacements) > 0, "replace", "delete"), strings.ToLower(f.Reason), kind}
}

func (f *flight) nodeList() string {
	first := "node " + cmp.Or(f.sources[0].Status.NodeName, f.sources[0].Name)
	if len(f.sources) == 1 {
		return first
	}
	return fmt.Sprintf("%s and %d more", first, len(f.sources)-1)
}

func (f *flight) summary() string {
	effect := fmt.Sprintf("saves $%.4f an hour", f.HourlySaving)
	if f.HourlySaving < 0 {
		effect = fmt.Sprintf("costs $%.4f an hour more", -f.HourlySaving)
	}
	return fmt.Sprintf("%s; removing %d node(s) and launching %d %s", f.Reason, len(f.Sources), len(f.Replacements), effect)
}

// tell raises an event on a claim and its node.
func (e *Executor) tell(raise func(object client.Object, reason, message string), claim *karpv1.NodeClaim, reason, message string) {
	raise(claim, reason, message)
	if node := e.nodeOf(claim); node != nil {
		raise(node, reason, message)
	}
}

// terminate ends a move by deleting its sources. Their drain does the rest.
func (e *Executor) terminate(ctx context.Context, f *flight, outcome string) error {
	// A replacement that is still marked when its sources are gone would be taken for a stray.
	if err := each(ctx, f.replacements, func(claim *karpv1.NodeClaim) error { return e.release(ctx, claim) }); err != nil {
		return err
	}
	err := each(ctx, f.sources, func(claim *karpv1.NodeClaim) error {
		if err := e.deleteClaim(ctx, claim); err != nil {
			return err
		}
		e.tell(e.Events.Normal, claim, "DisruptionTerminating", "Disrupting: "+f.summary())
		metrics.ClaimsDisrupted.WithLabelValues(strings.ToLower(f.Reason), kube.PoolName(claim), claim.Labels[karpv1.CapacityTypeLabelKey]).Inc()
		return nil
	})
	if err == nil {
		log.FromContext(ctx).Info("ended a move", "move", f.ID, "outcome", outcome, "took", e.Clock.Since(f.Started).Round(time.Millisecond).String())
		metrics.Moves.WithLabelValues(strings.ToLower(f.Reason), outcome).Inc()
	}
	return err
}

// rollBack returns the sources to service, for the reason in f.failure. What it
// leaves undone is tried again, or found by sweep.
func (e *Executor) rollBack(ctx context.Context, f *flight) error {
	if err := each(ctx, f.sources, func(claim *karpv1.NodeClaim) error { return e.unmark(ctx, claim) }); err != nil {
		return err
	}
	log.FromContext(ctx).Info("ended a move", "move", f.ID, "outcome", outcomeRolledBack, "cause", f.failure)
	metrics.Moves.WithLabelValues(strings.ToLower(f.Reason), outcomeRolledBack).Inc()
	metrics.DisruptionFailures.WithLabelValues(f.labels()...).Inc()
	for _, claim := range f.sources {
		e.tell(e.Events.Warning, claim, "DisruptionRolledBack", fmt.Sprintf("The node stays, and its move (%s) is undone: %s", f.Reason, f.failure))
		e.Rests.Add(claim.Status.NodeName, f.failure, e.Clock.Now())
	}
	return each(ctx, f.replacements, func(claim *karpv1.NodeClaim) error {
		if annotations.HeldFor(claim) != f.ID || claim.UID == "" {
			return nil
		}
		return e.discard(ctx, claim)
	})
}

// sweep removes the marks and replacements that belong to no move in flight,
// such as those that Karpenter or a leader that died has left.
func (e *Executor) sweep(ctx context.Context, cluster *model.Cluster) error {
	inFlight, ending := map[string]bool{}, map[string]bool{}
	var others []*karpv1.NodeClaim
	for _, claim := range cluster.NodeClaims {
		switch move, found := annotations.MoveOf(claim); {
		case found && claim.DeletionTimestamp != nil:
			ending[move.ID] = true
		case found:
			inFlight[move.ID] = true
		case claim.DeletionTimestamp == nil && claim.UID != "" && (e.marked(claim) || annotations.HeldFor(claim) != ""):
			others = append(others, claim)
		}
	}
	return each(ctx, others, func(claim *karpv1.NodeClaim) error {
		switch id := annotations.HeldFor(claim); {
		case id == "":
			return e.unmark(ctx, claim)
		case inFlight[id] || id == annotations.Rebalancing:
			return nil
		case ending[id]:
			// Someone deleted the sources, whose pods still need the room.
			return e.release(ctx, claim)
		}
		return e.discard(ctx, claim)
	})
}

// Reclaim rolls back each consolidation that has evicted a pod whose successor
// the plan would launch a node for: the source is there to take it back. If it
// returns true, the plan is out of date.
func (e *Executor) Reclaim(ctx context.Context, cluster *model.Cluster, decided *plan.Plan) (bool, error) {
	if len(decided.Launch) == 0 || len(cluster.Leaving) == 0 {
		return false, nil
	}
	pods := plannedPods(cluster, decided)
	homeless := pods.get(lo.FlatMap(decided.Launch, func(launch plan.Launch, _ int) []string { return launch.Pods }))
	reclaimed := false
	var errs []error
	for _, f := range e.flights(cluster) {
		pod, found := lo.Find(homeless, func(pod *corev1.Pod) bool { return kube.Pending(pod) && f.owners[kube.Owner(pod)] })
		if found && budget.Consolidates(f.Reason) && f.failure == "" {
			reclaimed, f.failure = true, fmt.Sprintf("pod %s would need a new node", kube.PodKey(pod))
			errs = append(errs, e.rollBack(ctx, f))
		}
	}
	return reclaimed, errors.Join(errs...)
}
