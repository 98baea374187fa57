package autoscaler

import (
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/executor"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// The least time between two rounds, by what has happened since the first.
const (
	rebalanceGap = 500 * time.Millisecond
	freedGap     = time.Second
	changedGap   = 5 * time.Second
	// idleGap covers what raises no event: prices, schedules and ages.
	idleGap, longestIdleGap = 30 * time.Second, 5 * time.Minute
)

const leastPatience = time.Minute

// pacer decides when to plan disruption.
type pacer struct {
	// pending holds the changes that have not been acted on.
	pending Change

	// ended and took are those of the last full round, and rebalanceAfter the time from
	// which one that only rebalances may follow.
	ended, rebalanceAfter time.Time
	took                  time.Duration
	// fruitless is set if the last round that ran to its end left nothing to do.
	fruitless bool
	// rest is the least gap after such a round, if it also left no node waiting to go.
	rest    time.Duration
	resting bool
}

// roundAt stretches the gaps where rounds are slow, to bound their share of a CPU.
func (p *pacer) roundAt() time.Time {
	gap, cost := p.idle(), p.took*lo.Ternary[time.Duration](p.fruitless, 5, 1)
	if p.pending.has(BudgetFreed) {
		gap = min(gap, max(freedGap, cost))
	}
	if p.pending.has(ClusterChanged) {
		gap = min(gap, max(changedGap, 4*cost))
	}
	if p.resting && !p.pending.has(PoolEdited) {
		gap = max(gap, p.rest)
	}
	return p.ended.Add(gap)
}

func (p *pacer) idle() time.Duration { return max(idleGap, 10*p.took, min(200*p.took, longestIdleGap)) }

// patience is how long rounds may go on giving way to pods before one runs to its end.
// Pods wait for that one, which is seldom worth it where the last found nothing.
func (p *pacer) patience() time.Duration {
	return max(leastPatience, lo.Ternary(p.fruitless, p.idle(), 0))
}

// judge notes the outcome of a round that has run to its end.
func (p *pacer) judge(decided *plan.Plan) {
	anyHeldBy := func(causes ...plan.Hold) bool {
		return slices.ContainsFunc(decided.Blocked, func(blocked plan.Blocked) bool { return slices.Contains(causes, blocked.Cause) })
	}
	p.fruitless = len(decided.Moves)+len(decided.Evict) == 0 && !anyHeldBy(executor.PassingHolds...)
	p.resting = len(decided.Moves)+len(decided.Evict)+len(decided.Starved) == 0 && !slices.ContainsFunc(decided.Blocked, func(blocked plan.Blocked) bool {
		return blocked.RemovalReason != plan.ReasonUnderutilized && (blocked.RemovalReason != plan.ReasonEmpty || blocked.Cause == plan.HoldBudget)
	})
	// Time alone ends these holds.
	if anyHeldBy(plan.HoldConsolidateAfter, plan.HoldSuccessor, holdBackOff) {
		p.pending |= ClusterChanged
	}
}

// begin notes that a round starts. What happens during it counts towards the next.
func (p *pacer) begin(full bool) {
	p.pending &^= Unbalanced | (BudgetFreed | ClusterChanged | PoolEdited).onlyIf(full)
}

func (p *pacer) end(full, finished bool, began, now time.Time) {
	took := now.Sub(began)
	if !full {
		p.rebalanceAfter = now.Add(max(rebalanceGap, 2*took))
		return
	}
	// A round that was cut short says nothing of what the next will cost.
	p.ended, p.took, p.rebalanceAfter = now, max(took, lo.Ternary(finished, 0, p.took)), now.Add(rebalanceGap)
}

// scaleDownPart is the part of its pods that a cluster must lose for a search to come early.
const scaleDownPart = 0.04

// searchPacer decides which rounds look for nodes to consolidate. Most of a round's time goes
// into that, and moves that are charged for their evictions ripen slowly.
type searchPacer struct {
	gap  time.Duration
	next time.Time
	// pods is the most that a round has seen since the last search.
	pods int
}

func (s *searchPacer) due(cluster *model.Cluster) bool {
	return !cluster.Now.Before(s.next) || float64(len(cluster.Pods)) < (1-scaleDownPart)*float64(s.pods)
}

// note is for a round that has run to its end. A search that only a budget has held up goes on in the next.
func (s *searchPacer) note(round *executor.Round) {
	if round.Searched {
		held := slices.ContainsFunc(round.Plan.Blocked, func(blocked plan.Blocked) bool {
			return blocked.Cause == plan.HoldBudget && blocked.RemovalReason == plan.ReasonUnderutilized
		})
		s.next, s.pods = round.Cluster.Now.Add(lo.Ternary(held, 0, s.gap)), 0
	}
	s.pods = max(s.pods, len(round.Cluster.Pods))
}
