package nomination

import (
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/kube/conditions"
)

const (
	// DaemonWait is how long an initialised node stays cordoned for DaemonSet pods.
	DaemonWait = 15 * time.Second
	// BindWait is how long planned pods get to bind, from the time at which the
	// last node that they wait for is initialised.
	BindWait = time.Minute
	// ReadyCap ends a reservation this long after its node became Ready.
	ReadyCap = 3 * time.Minute
	// RegisteredCap ends it this long after its node was created, Ready or not.
	RegisteredCap = 10 * time.Minute
)

// Outcome says why a reservation ended.
type Outcome string

// The outcomes are values of a metric's label.
const (
	Fulfilled Outcome = "fulfilled"
	TimedOut  Outcome = "timed_out"
	Abandoned Outcome = "abandoned"
)

// Node is a node with its claim, which is nil if it is gone, and its bound pods.
type Node struct {
	*corev1.Node
	Claim *karpv1.NodeClaim
	Pods  []*corev1.Pod
}

// Waiter is a pending pod with its place.
type Waiter struct {
	Pod   *corev1.Pod
	Class string
	Claim *karpv1.NodeClaim
}

// View is the part of a cluster that reservations depend on.
type View struct {
	Now        time.Time
	DaemonSets []*appsv1.DaemonSet
	// Reserved holds the nodes that are not Open.
	Reserved []Node
	// Waiters holds the pending pods of every plan.
	Waiters []Waiter
	// Unschedulable holds the pods that want a node, with or without a place.
	Unschedulable []*corev1.Pod
}

// Wanted reports whether a claim's node is to be reserved, as far as the claim
// can tell.
func Wanted(claim *karpv1.NodeClaim) bool {
	return claim != nil && claim.DeletionTimestamp == nil && !metav1.HasAnnotation(claim.ObjectMeta, stowage.UnreservedAnnotation)
}

// First returns the stage at which a node starts as it registers.
func First(node Node, daemonSets []*appsv1.DaemonSet) Stage {
	switch {
	case !Wanted(node.Claim) || !annotations.HasPods(node.Claim) && annotations.HeldFor(node.Claim) == "" || node.Spec.Unschedulable:
		return Open
	case awaitsDaemon(node, daemonSets):
		return Cordoned
	}
	return Tainted
}

// Step moves one node to another stage.
type Step struct {
	Node Node
	To   Stage
	// Outcome is set if To is Open.
	Outcome Outcome
}

// Steps returns the changes of stage that are due.
func Steps(view View) []Step {
	contenders := contendersOf(view.Waiters)
	var steps []Step
	for _, node := range view.Reserved {
		if stage, outcome := next(view, node, contenders); stage != StageOf(node.Node) {
			steps = append(steps, Step{Node: node, To: stage, Outcome: outcome})
		}
	}
	return steps
}

func next(view View, node Node, contenders []contender) (Stage, Outcome) {
	// Someone who sets a cordon, or lifts Stowage's, takes charge of the node.
	overruled := node.Spec.Unschedulable != (StageOf(node.Node) == Cordoned)
	if !Wanted(node.Claim) || node.DeletionTimestamp != nil || overruled {
		return Open, Abandoned
	}
	// A move opens its replacements itself, and has its own deadlines.
	if annotations.HeldFor(node.Claim) != "" {
		return closed(view, node), ""
	}
	// Contenders are sorted, so the first that can land here sets the deadline.
	i := slices.IndexFunc(contenders, func(c contender) bool { return admits(node, c.pod) })
	if i < 0 {
		return Open, Fulfilled
	}
	own := initialized(node.Claim)
	readySince, ready := kube.ReadySince(node.Node)
	if own.latest(contenders[i].node).passed(BindWait, view.Now) ||
		ready && view.Now.Sub(readySince) >= ReadyCap ||
		view.Now.Sub(node.CreationTimestamp.Time) >= RegisteredCap {
		return Open, TimedOut
	}
	return closed(view, node), ""
}

// closed returns the stage of a node that stays reserved. A tainted node goes back
// to the cordon if a label that it gained calls for another DaemonSet, without
// which it might never initialise.
func closed(view View, node Node) Stage {
	if !initialized(node.Claim).passed(DaemonWait, view.Now) && awaitsDaemon(node, view.DaemonSets) {
		return Cordoned
	}
	return Tainted
}

// moment is a time that may be yet to come.
type moment struct {
	at      time.Time
	reached bool
}

func initialized(claim *karpv1.NodeClaim) moment {
	at, reached := conditions.TrueSince(claim.Status.Conditions, karpv1.ConditionInitialized)
	return moment{at, reached}
}

func (m moment) compare(other moment) int {
	switch {
	case m.reached == other.reached:
		return m.at.Compare(other.at)
	case m.reached:
		return -1
	}
	return 1
}

func (m moment) latest(other moment) moment {
	if m.compare(other) < 0 {
		return other
	}
	return m
}

func (m moment) passed(wait time.Duration, now time.Time) bool {
	return m.reached && now.Sub(m.at) >= wait
}

// contender stands for the waiting pods of one class.
type contender struct {
	pod *corev1.Pod
	// node is when the last of the nodes that they wait for was initialised.
	node moment
}

// contendersOf returns one contender a class, those with the latest node first.
func contendersOf(waiters []Waiter) []contender {
	var contenders []contender
	index := map[string]int{}
	for _, waiter := range waiters {
		at := initialized(waiter.Claim)
		if i, seen := index[waiter.Class]; seen {
			contenders[i].node = contenders[i].node.latest(at)
			continue
		}
		index[waiter.Class] = len(contenders)
		contenders = append(contenders, contender{pod: waiter.Pod, node: at})
	}
	slices.SortFunc(contenders, func(a, b contender) int { return b.node.compare(a.node) })
	return contenders
}

// awaitsDaemon reports whether the taint would keep a DaemonSet off the node.
func awaitsDaemon(node Node, daemonSets []*appsv1.DaemonSet) bool {
	return slices.ContainsFunc(daemonSets, func(set *appsv1.DaemonSet) bool {
		spec := &set.Spec.Template.Spec
		return set.DeletionTimestamp == nil &&
			!kube.Tolerates(spec, Taint(node.Claim.Name)) &&
			!slices.ContainsFunc(node.Pods, func(pod *corev1.Pod) bool { return metav1.IsControlledBy(pod, set) }) &&
			admits(node, &corev1.Pod{Spec: *spec})
	})
}

// admits reports whether the node's labels and lasting taints allow the pod.
// Free room is left out: a full node that opens still changes what a spread with
// nodeTaintsPolicy Honor counts.
func admits(node Node, pod *corev1.Pod) bool {
	for _, taint := range node.Spec.Taints {
		passing := isReservedTaint(taint) || kube.BootTaint(node.Claim, taint) || strings.HasPrefix(taint.Key, "node.kubernetes.io/")
		if !passing && taint.Effect != corev1.TaintEffectPreferNoSchedule && !kube.Tolerates(&pod.Spec, taint) {
			return false
		}
	}
	// As in kube-scheduler, a term that cannot be parsed matches nothing.
	matches, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node.Node)
	return matches
}
