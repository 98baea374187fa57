package executor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/write"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/drain"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/budget"
	"github.com/stowage-sh/stowage/pkg/internal/planner/disrupt"
	"github.com/stowage-sh/stowage/pkg/internal/planner/reasons"
	"github.com/stowage-sh/stowage/pkg/plan"
)

const (
	// LaunchTimeout is how long a move waits for its replacements to initialise.
	LaunchTimeout = 10 * time.Minute
	// StallTimeout is how long a move may go without evicting a pod, or waiting for a successor.
	StallTimeout = 5 * time.Minute
	// graceStall replaces StallTimeout where terminationGracePeriod lets the move go on.
	graceStall = 20 * time.Second
	// recoveryTimeout bounds the wait for a PodDisruptionBudget whose pods keep coming and going.
	recoveryTimeout = 3 * time.Hour

	// recheckInterval paces the checks of a move that can evict nothing.
	recheckInterval = 5 * time.Second
	// checkAllowance bounds the time that one pass spends on checks after its first.
	checkAllowance = time.Second
	// strandedWait is how long a move waits for provisioning to place its successors.
	strandedWait = 10 * time.Second
)

// pass is one call of advance.
type pass struct {
	*mover
	cluster *model.Cluster
	// wave is started if any move has a pod to evict.
	wave *wave
	// pods holds the movable pods of the sources, by node.
	pods map[string][]*corev1.Pod
}

func (e *mover) advance(ctx context.Context, cluster *model.Cluster, paused disrupt.Kept) error {
	errs := []error{e.sweep(ctx, cluster)}
	activeMoves := e.activeMoves(cluster)
	if e.moving = len(activeMoves) > 0; !e.moving {
		return errs[0]
	}
	p := &pass{mover: e, cluster: cluster, wave: e.newWave(cluster), pods: map[string][]*corev1.Pod{}}
	for _, f := range activeMoves {
		for _, source := range f.sources {
			p.pods[source.Status.NodeName] = nil
			if hold := paused.Stops(source.Status.NodeName, f.Reason); hold != nil && f.failure == "" {
				f.failure = hold.String()
			}
		}
	}
	for _, pod := range cluster.Pods {
		if others, leaves := p.pods[pod.Spec.NodeName]; leaves && drain.Movable(pod) {
			p.pods[pod.Spec.NodeName] = append(others, pod)
		}
	}

	var next []*batch
	var spent time.Duration
	for _, f := range activeMoves {
		ready, err := p.prepare(ctx, f)
		// A wave onto a replacement goes alone, as that would draw other successors too.
		full := spent > checkAllowance || len(next) > 0 && next[0].onto != nil
		if ready && !full && p.due(f) {
			began := e.Clock.Now()
			var b *batch
			if b, err = p.check(ctx, f); b != nil && (b.onto == nil || len(next) == 0) {
				next = append(next, b)
			}
			if b == nil || slices.Contains(next, b) {
				f.checked = e.Clock.Now()
			}
			spent += e.Clock.Since(began)
		}
		if f.failure != "" {
			err = errors.Join(err, e.rollBack(ctx, f))
		}
		errs = append(errs, err)
	}
	return errors.Join(append(errs, p.startWave(ctx, next))...)
}

// prepare reports whether a move's sources are closed and its replacements ready.
func (p *pass) prepare(ctx context.Context, f *activeMove) (bool, error) {
	reason := reasons.Of(f.Reason)
	switch lost := lo.Without(f.Replacements, kube.Names(f.replacements)...); {
	case f.failure != "":
	case f.partial:
		f.failure = "it was cut short"
	case reason.Condition != "" && !slices.ContainsFunc(f.sources, func(claim *karpv1.NodeClaim) bool { return kube.Reached(claim, reason.Condition) }):
		f.failure = "it is no longer " + reason.Label()
	case len(lost) > 0:
		f.failure = fmt.Sprintf("its replacement %s failed to launch, or was deleted", lost[0])
	}
	if f.failure != "" {
		return false, nil
	}
	overdue := p.cluster.Now.Sub(f.Started) >= LaunchTimeout
	open := lo.Reject(f.sources, func(claim *karpv1.NodeClaim, _ int) bool {
		return tainted(p.NodeOf(claim)) && kube.Reached(claim, karpv1.ConditionDisruptionReason)
	})
	starting := lo.Reject(f.replacements, func(claim *karpv1.NodeClaim, _ int) bool { return p.ready(claim) })
	if len(open) > 0 && (!f.KeepOpen || len(starting) == 0) {
		if overdue {
			f.failure = fmt.Sprintf("node %s does not keep the taint %s", open[0].Status.NodeName, drain.Taint.Key)
			return false, nil
		}
		return false, write.Each(ctx, open, func(claim *karpv1.NodeClaim) error { return p.mark(ctx, claim, f.Reason) })
	}
	var errs []error
	for _, claim := range starting {
		f.advanced = p.cluster.Now
		p.Events.Normal(claim, "DisruptionWaitingReadiness", "Waiting for this node to be ready before evicting from "+f.nodeList())
		if overdue {
			f.failure = fmt.Sprintf("its replacement %s is not ready after %.0f minutes", claim.Name, LaunchTimeout.Minutes())
			_, err := p.RecordFailure(ctx, claim, fmt.Sprintf("was not ready after %.0f minutes", LaunchTimeout.Minutes()))
			errs = append(errs, err)
		}
	}
	return len(starting) == 0, errors.Join(errs...)
}

func (p *pass) remaining(f *activeMove) []*corev1.Pod {
	return lo.FlatMap(f.sources, func(claim *karpv1.NodeClaim, _ int) []*corev1.Pod { return p.pods[claim.Status.NodeName] })
}

func (p *pass) evictable(pod *corev1.Pod) bool {
	return !budget.Protected(pod, p.cluster.Now) && p.wave.Allows(pod)
}

// due reports whether a check could lead anywhere.
func (p *pass) due(f *activeMove) bool {
	waiting := p.Clock.Since(f.strandedAt) < strandedWait &&
		slices.ContainsFunc(f.stranded, func(key string) bool { return kube.Pending(p.State.Pods.Get(key)) })
	if waiting || p.Clock.Now().Before(f.notBefore) {
		return false
	}
	pods := p.remaining(f)
	if len(pods) == 0 {
		// A successor may come only once its predecessor has stopped, and needs its room kept until then.
		return !slices.ContainsFunc(f.sources, func(claim *karpv1.NodeClaim) bool {
			return slices.ContainsFunc(p.State.PodsOn(claim.Status.NodeName), func(pod *corev1.Pod) bool { return drain.Stopping(pod, p.cluster.Now) })
		})
	}
	return slices.ContainsFunc(pods, p.evictable) || p.Clock.Since(f.checked) >= recheckInterval
}

// awaitsSuccessor reports whether one of a move's pods waits for another pod to stop or
// start, and if so tells its node. That wait has time limits of its own.
func (p *pass) awaitsSuccessor(f *activeMove, pods []*corev1.Pod) bool {
	for _, pod := range pods {
		verdict, pdbs := p.wave.Workloads.Judge(pod), p.wave.Workloads.PDBs
		if verdict.Step == budget.Evict && !pdbs.Allows(pod) && p.wave.Workloads.Recovering(pod) && p.cluster.Now.Sub(f.evicted) < recoveryTimeout {
			verdict = budget.Verdict{Step: budget.Wait, Hold: budget.Holdf(plan.HoldPDB, "PodDisruptionBudget %s waits for a pod to get ready", pdbs.Name(pod))}
		}
		if verdict.Step == budget.Wait {
			source, _ := lo.Find(f.sources, func(claim *karpv1.NodeClaim) bool { return claim.Status.NodeName == pod.Spec.NodeName })
			p.Tell(p.Events.Normal, source, "DisruptionWaitingSuccessor", verdict.Hold.String())
			return true
		}
	}
	return false
}

// check judges a move on the pass's snapshot. It ends the move, or marks it as
// failed, or returns the pods to evict next, if there are any.
func (p *pass) check(ctx context.Context, f *activeMove) (*batch, error) {
	verdict := disrupt.Check(ctx, p.cluster, p.planner, disrupt.ActiveMove{Reason: f.Reason, Sources: kube.Names(f.sources), Replacements: f.Replacements})
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if verdict.Obstacle != "" {
		f.failure = verdict.Obstacle
		return nil, nil
	}
	pods := p.remaining(f)
	if len(pods) == 0 {
		return nil, p.finish(ctx, f)
	}
	if err := p.hold(ctx, f, destinationsOf(verdict.Place)); err != nil {
		return nil, err
	}
	b := p.nextBatch(f, verdict)
	switch stalled := p.cluster.Now.Sub(f.advanced); {
	case b != nil && f.refusal == "":
	case b == nil && p.awaitsSuccessor(f, pods):
		f.advanced = p.cluster.Now
	case p.mayOverride(f) && (stalled >= graceStall || lo.EveryBy(pods, func(pod *corev1.Pod) bool { return budget.Protected(pod, p.cluster.Now) })):
		return nil, p.terminate(ctx, f, outcomeForced)
	case stalled >= StallTimeout:
		f.failure = fmt.Sprintf("no pod could be evicted for %.0f minutes: %s", StallTimeout.Minutes(), p.stallCause(f, pods[0]))
		return nil, nil
	}
	return b, nil
}

func (p *pass) stallCause(f *activeMove, pod *corev1.Pod) string {
	if pdb := p.wave.Workloads.PDBs.Name(pod); f.refusal == "" && pdb != "" {
		return fmt.Sprintf("PodDisruptionBudget %s keeps pod %s", pdb, kube.PodKey(pod))
	}
	return lo.CoalesceOrEmpty(f.refusal, "pod "+kube.PodKey(pod)+" stays")
}

// mayOverride reports whether each source that still has pods must go, and has a
// deadline for its drain.
func (p *pass) mayOverride(f *activeMove) bool {
	return reasons.Of(f.Reason).Retires && lo.EveryBy(f.sources, func(claim *karpv1.NodeClaim) bool {
		_, finite := claim.Spec.TerminationGracePeriod.Finite()
		return finite || len(p.pods[claim.Status.NodeName]) == 0
	})
}

// hold rewrites the record of each source with a pod that has a new destination.
func (p *pass) hold(ctx context.Context, f *activeMove, destinations map[string]string) error {
	return write.Each(ctx, f.sources, func(claim *karpv1.NodeClaim) error {
		held := annotations.Holds([]*karpv1.NodeClaim{claim}, p.State.Pods.Get)
		if lo.EveryBy(p.pods[claim.Status.NodeName], func(pod *corev1.Pod) bool { return held[kube.PodKey(pod)] == destinations[kube.PodKey(pod)] }) {
			return nil
		}
		_, err := p.updateClaim(ctx, write.Patch, claim, func(claim *karpv1.NodeClaim) {
			annotations.SetMove(claim, p.recordFor(f.Move, claim, lo.Assign(held, destinations)))
		})
		return err
	})
}

// finish deletes the sources, once the API server confirms that they are empty.
func (p *pass) finish(ctx context.Context, f *activeMove) error {
	for _, claim := range f.sources {
		pods, err := p.LivePods(ctx, claim.Status.NodeName)
		if err != nil || slices.ContainsFunc(pods, drain.Movable) {
			return err
		}
	}
	return p.terminate(ctx, f, outcomeCompleted)
}
