package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/log"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/write"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/drain"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/reasons"
	"github.com/stowage-sh/stowage/pkg/internal/telemetry/metrics"
	"github.com/stowage-sh/stowage/pkg/plan"
)

const (
	moveIDLength = 10
	// ownerTimeout bounds the question whether a round's instances are the cluster's.
	ownerTimeout = 3 * time.Second
)

// start is a move with all that it takes to begin it.
type start struct {
	activeMove
	forced bool
	// claims are the replacements to create.
	claims []*karpv1.NodeClaim
	// destinations holds the claim that each pod is meant for.
	destinations map[string]string
}

// dropForeign takes out of a plan the moves of nodes whose instance lacks the cluster's
// tags. It could never be terminated, so emptying it would gain nothing.
func (e *mover) dropForeign(ctx context.Context, decided *plan.Plan) {
	ctx, cancel := context.WithTimeout(ctx, ownerTimeout)
	defer cancel()
	foreign := func(name string) bool {
		if node := e.State.Nodes.Get(name); node == nil || !e.Foreign(ctx, node) {
			return false
		}
		e.backOff(name, "its instance lacks the cluster's tags")
		return true
	}
	decided.Moves = slices.DeleteFunc(decided.Moves, func(move plan.Move) bool { return !move.Forced && slices.ContainsFunc(move.Nodes, foreign) })
}

// beginAll starts the plan's moves. One move that cannot start stops no other.
func (e *mover) beginAll(ctx context.Context, cluster *model.Cluster, decided *plan.Plan) error {
	if len(decided.Moves) == 0 {
		return nil
	}
	e.moving = true
	pods, maker := plannedPods(cluster, decided), newClaimMaker(cluster)
	launches := lo.KeyBy(decided.Launch, func(launch plan.Launch) string { return launch.Name })
	byNode := lo.KeyBy(cluster.NodeClaims, func(claim *karpv1.NodeClaim) string { return claim.Status.NodeName })
	// A plan knows a claim that has no Node by its own name, and its status may lag behind a new Node.
	for _, claim := range cluster.NodeClaims {
		if claim.Status.NodeName == "" {
			byNode[cmp.Or(lo.FromPtr(e.NodeOf(claim)).Name, claim.Name)] = claim
		}
	}

	var starts []*start
	for _, move := range decided.Moves {
		s := &start{forced: move.Forced, destinations: destinationsOf(move.Place)}
		s.Move = annotations.Move{ID: rand.String(moveIDLength), Reason: move.Reason, Started: cluster.Now, HourlySaving: move.HourlySaving}
		s.sources = lo.Map(move.Nodes, func(node string, _ int) *karpv1.NodeClaim { return byNode[node] })
		// An open replacement may look free to go, but its own move still counts on it.
		if slices.ContainsFunc(s.sources, func(claim *karpv1.NodeClaim) bool { return claim == nil || annotations.HeldFor(claim) != "" }) {
			continue
		}
		s.Sources = kube.Names(s.sources)
		for _, name := range move.Launches {
			launch := launches[name]
			// Pods that are deleted along with their node get their places as in any drain.
			claim := maker.claim(launch, lo.Ternary(move.Forced, pods.get(launch.Pods), nil))
			if !move.Forced {
				annotations.SetHeldFor(claim, s.ID)
			}
			s.KeepOpen = s.KeepOpen || len(launch.Headroom) > 0
			s.claims, s.Replacements = append(s.claims, claim), append(s.Replacements, claim.Name)
			for _, pod := range launch.Pods {
				s.destinations[pod] = claim.Name
			}
		}
		s.progress = e.progressOf(s.ID)
		starts = append(starts, s)
	}
	return write.Each(ctx, starts, func(s *start) error {
		if s.forced {
			return e.force(ctx, s)
		}
		return e.begin(ctx, s)
	})
}

func (e *mover) begin(ctx context.Context, s *start) error {
	for i, planned := range s.sources {
		recorded, err := e.updateClaim(ctx, write.Patch, planned, func(claim *karpv1.NodeClaim) {
			if e.stillFree(&s.activeMove, planned, claim) {
				annotations.SetMove(claim, e.recordFor(s.Move, claim, s.destinations))
			}
		})
		if move, _ := annotations.MoveOf(recorded); err != nil || move.ID != s.ID {
			log.FromContext(ctx).V(1).Info("dropped a move that could not be recorded", "NodeClaim", planned.Name)
			return errors.Join(err, write.Each(ctx, s.sources[:i], func(claim *karpv1.NodeClaim) error { return e.unmark(ctx, claim) }))
		}
		s.sources[i] = recorded
	}
	s.announce(ctx)
	err := write.Each(ctx, lo.Ternary(s.KeepOpen, nil, s.sources), func(claim *karpv1.NodeClaim) error { return e.mark(ctx, claim, s.Reason) })
	if err == nil {
		err = e.createReplacements(ctx, s)
	}
	if err != nil {
		s.failure = "it could not be started; the controller's log has the cause"
	}
	return err
}

// stillFree reports whether nothing has happened to a claim since the plan that
// would have kept it out of the move. Its pods are judged by the move's checks.
func (e *mover) stillFree(f *activeMove, planned, claim *karpv1.NodeClaim) bool {
	pool := e.State.Pools.Get(kube.PoolName(claim))
	if pool == nil || claim.UID != planned.UID || claim.DeletionTimestamp != nil || annotations.HasMove(claim) {
		return false
	}
	reason := reasons.Of(f.Reason)
	if reason.Consolidates {
		wait, _ := pool.Spec.Disruption.ConsolidateAfter.Finite()
		return wait == 0 || claim.Status.LastPodEventTime.Equal(&planned.Status.LastPodEventTime)
	}
	return reason.Condition == "" || kube.Reached(claim, reason.Condition)
}

// force deletes the sources whether or not their replacements can be created.
func (e *mover) force(ctx context.Context, s *start) error {
	s.announce(ctx)
	// Whoever scales a pool below what its pods need means them to stop.
	stranding := lo.Filter(s.sources, func(claim *karpv1.NodeClaim, _ int) bool {
		return !reasons.Of(s.Reason).Retires && slices.ContainsFunc(e.State.PodsOn(claim.Status.NodeName), func(pod *corev1.Pod) bool {
			return drain.Movable(pod) && !lo.HasKey(s.destinations, kube.PodKey(pod))
		})
	})
	if err := write.Each(ctx, stranding, func(claim *karpv1.NodeClaim) error {
		_, err := e.updateClaim(ctx, write.Patch, claim, annotations.SetDrainAtOnce)
		return err
	}); err != nil {
		return err
	}
	// A delete that keeps failing would otherwise launch replacements in every round.
	if err := e.terminate(ctx, &s.activeMove, outcomeForced); err != nil {
		return err
	}
	return e.createReplacements(ctx, s)
}

func (s *start) announce(ctx context.Context) {
	log.FromContext(ctx).Info("began a move", "move", s.ID, "reason", s.Reason, "sources", s.Sources,
		"replacements", s.Replacements, "pods", len(s.destinations), "hourlySaving", s.HourlySaving, "forced", s.forced)
	metrics.DisruptionDecisions.WithLabelValues(s.labels()...).Inc()
}

func (e *mover) createReplacements(ctx context.Context, s *start) error {
	return write.Each(ctx, s.claims, func(claim *karpv1.NodeClaim) error {
		return e.createReplacement(ctx, claim, reasons.Of(s.Reason).Label(), fmt.Sprintf("Launching to replace %s: %s", s.nodeList(), s.Reason))
	})
}

// recordFor returns the move's record for one source.
func (e *mover) recordFor(move annotations.Move, source *karpv1.NodeClaim, destinations map[string]string) annotations.Move {
	move.Place = map[string][]string{}
	for _, pod := range e.State.PodsOn(source.Status.NodeName) {
		key := kube.PodKey(pod)
		if to := destinations[key]; to != "" {
			move.Place[to] = append(move.Place[to], key)
		}
	}
	return move
}

// destinationsOf returns each pod's claim, which is "" on a node that has none.
func destinationsOf(placements []plan.Placement) map[string]string {
	destinations := map[string]string{}
	for _, placement := range placements {
		for _, pod := range placement.Pods {
			destinations[pod] = placement.NodeClaim
		}
	}
	return destinations
}
