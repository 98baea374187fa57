package executor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/flowcontrol"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/disrupt"
	"github.com/stowage-sh/stowage/pkg/internal/planner/reasons"
)

// mover sees moves through, from their record to the deletion of their sources.
type mover struct {
	*waves
	planner disrupt.Options
	// moving is unset once a pass has found no active move.
	moving   bool
	progress map[string]*progress
	// backoff and failures hold the nodes whose last move failed, and why.
	backoff  *flowcontrol.Backoff
	failures map[string]string
}

func newMover(waves *waves, planner disrupt.Options) *mover {
	// An earlier leader may have left moves.
	return &mover{waves: waves, planner: planner, moving: true, progress: map[string]*progress{}, backoff: newBackoff(waves.Clock), failures: map[string]string{}}
}

func (e *mover) backOff(node, cause string) {
	e.backoff.Next(node, e.Clock.Now())
	e.failures[node] = cause
}

func (e *mover) nodeBackoffs() map[string]string {
	e.backoff.GC()
	e.failures = lo.PickBy(e.failures, func(node, _ string) bool { return e.backoff.IsInBackOffSinceUpdate(node, e.Clock.Now()) })
	return e.failures
}

// activeMove is a move that has begun, as a snapshot shows it.
type activeMove struct {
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
	// evicted is when it last evicted a pod, or was first seen.
	evicted time.Time
	// owners are the controllers of the pods that it has evicted.
	owners map[types.UID]bool
	// refusal is the API server's last answer to an eviction that it refused.
	refusal string
	// stranded names successors for which kube-scheduler found no node.
	stranded []string
	// checked is when the move was last checked, and notBefore ends its wait after a refusal.
	checked, notBefore, strandedAt time.Time
}

func (e *mover) progressOf(id string) *progress {
	if e.progress[id] == nil {
		e.progress[id] = &progress{advanced: e.Clock.Now(), evicted: e.Clock.Now(), owners: map[types.UID]bool{}}
	}
	return e.progress[id]
}

// activeMoves returns the moves that still have a source to remove, oldest check first.
func (e *mover) activeMoves(cluster *model.Cluster) []*activeMove {
	staying, byID := map[string]*karpv1.NodeClaim{}, map[string]*activeMove{}
	for _, claim := range cluster.NodeClaims {
		if claim.DeletionTimestamp != nil {
			continue
		}
		staying[claim.Name] = claim
		if move, found := annotations.MoveOf(claim); found {
			if byID[move.ID] == nil {
				byID[move.ID] = &activeMove{Move: move, progress: e.progressOf(move.ID)}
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
	return slices.SortedFunc(maps.Values(byID), func(a, b *activeMove) int { return cmp.Or(a.checked.Compare(b.checked), strings.Compare(a.ID, b.ID)) })
}

// labels returns the decision, reason and consolidation type, as Karpenter has them.
func (f *activeMove) labels() []string {
	reason := reasons.Of(f.Reason)
	return []string{lo.Ternary(len(f.Replacements) > 0, "replace", "delete"), reason.Label(), reason.ConsolidationType(len(f.Sources))}
}

func (f *activeMove) nodeList() string {
	first := "node " + cmp.Or(f.sources[0].Status.NodeName, f.sources[0].Name)
	if len(f.sources) == 1 {
		return first
	}
	return fmt.Sprintf("%s and %d more", first, len(f.sources)-1)
}

func (f *activeMove) summary() string {
	effect := fmt.Sprintf("saves $%.4f an hour", f.HourlySaving)
	if f.HourlySaving < 0 {
		effect = fmt.Sprintf("costs $%.4f an hour more", -f.HourlySaving)
	}
	return fmt.Sprintf("%s; removing %d node(s) and launching %d %s", f.Reason, len(f.Sources), len(f.Replacements), effect)
}
