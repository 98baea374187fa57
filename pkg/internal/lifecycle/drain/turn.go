package drain

import (
	"cmp"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/planner/budget"
)

const (
	// planWait lets provisioning find places for a deleted node's pods.
	planWait = 3 * time.Second
	// launchWait bounds the wait for the nodes that those places are on.
	launchWait = 10 * time.Minute
	// turnLength is how long a drain holds up others, as a protected pod can keep it going for ever.
	turnLength = 10 * time.Minute
)

// Queue is what decides when a deleted node's drain begins. A claim's condition Drained is
// false while it waits, and unknown from then until it has been drained.
type Queue struct {
	Now   time.Time
	Node  *corev1.Node
	Claim *karpv1.NodeClaim
	Pods  []*corev1.Pod
	// Pool holds the claims of the node's pool, and Destinations those that have a place for a pod.
	Pool         []*karpv1.NodeClaim
	Destinations func(pod string) []*karpv1.NodeClaim
}

// Hurried reports whether waiting would gain a node's pods nothing. claim may be nil.
func Hurried(node *corev1.Node, claim *karpv1.NodeClaim) bool {
	return claim == nil || annotations.DrainAtOnce(claim) || !kube.Ready(node)
}

func stageOf(claim *karpv1.NodeClaim) (metav1.ConditionStatus, time.Time) {
	drained := lo.FromPtr(meta.FindStatusCondition(claim.Status.Conditions, karpv1.ConditionDrained))
	return drained.Status, drained.LastTransitionTime.Time
}

// Waits returns a sentence on what the drain waits for, or "" if it may run. Replacements
// launch first, and a pool's nodes drain a few at a time, for as long as a deadline allows.
func (q Queue) Waits() string {
	if Hurried(q.Node, q.Claim) {
		return ""
	}
	pods, deleted := lo.Filter(q.Pods, func(pod *corev1.Pod, _ int) bool { return Movable(pod) }), q.deletionOf(q.Claim)
	// Half of the time until the deadline is left for evictions.
	halfway := Deadline(q.Claim)
	if !halfway.IsZero() {
		halfway = deleted.Add(halfway.Sub(deleted) / 2)
	}
	if status, _ := stageOf(q.Claim); len(pods) == 0 || status == metav1.ConditionUnknown || len(Next(pods, q.Now, halfway).Delete) > 0 {
		return ""
	}
	if q.Now.Sub(deleted) < planWait {
		return "Waiting for a plan for the node's pods"
	}
	for _, pod := range lo.Ternary(q.Now.Sub(deleted) < launchWait, pods, nil) {
		if at := slices.IndexFunc(q.Destinations(kube.PodKey(pod)), starting); at >= 0 {
			return "Waiting for the nodes that are to take its pods"
		}
	}
	size := lo.CountBy(q.Pool, func(claim *karpv1.NodeClaim) bool { return claim.CreationTimestamp.Time.Before(deleted) })
	if lo.CountBy(q.Pool, q.ahead) >= budget.Few(size) {
		return "Waiting for other nodes of its pool to be drained"
	}
	return ""
}

func starting(claim *karpv1.NodeClaim) bool {
	return claim.DeletionTimestamp == nil && !kube.Reached(claim, karpv1.ConditionInitialized)
}

func (q Queue) deletionOf(claim *karpv1.NodeClaim) time.Time {
	return cmp.Or(lo.FromPtr(claim.DeletionTimestamp).Time, q.Now)
}

// ahead reports whether another claim is being drained, or has waited longer.
func (q Queue) ahead(other *karpv1.NodeClaim) bool {
	if other.DeletionTimestamp == nil {
		return false
	}
	status, since := stageOf(other)
	return status == metav1.ConditionUnknown && q.Now.Sub(since) < turnLength ||
		status == metav1.ConditionFalse && cmp.Or(q.deletionOf(other).Compare(q.deletionOf(q.Claim)), cmp.Compare(other.Name, q.Claim.Name)) < 0
}
