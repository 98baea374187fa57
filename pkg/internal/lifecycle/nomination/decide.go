package nomination

import (
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/kube/conditions"
)

const (
	// DaemonWait is how long an initialised node waits for DaemonSet pods.
	DaemonWait = 15 * time.Second
	// BindWait is how long planned pods get to bind, from the time at which the
	// last node that they wait for is initialised.
	BindWait = time.Minute
	// ReadyCap ends a nomination this long after its node became Ready.
	ReadyCap = 3 * time.Minute
	// RegisteredCap ends it this long after its node was created, Ready or not.
	RegisteredCap = 10 * time.Minute
)

// Outcome says why a nomination ended.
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

// PlannedPod is a pending pod with its place.
type PlannedPod struct {
	Pod   *corev1.Pod
	Class string
	Claim *karpv1.NodeClaim
}

// View is the part of a cluster that nominations depend on.
type View struct {
	Now        time.Time
	DaemonSets []*appsv1.DaemonSet
	// Nominated holds the nodes that are not Open.
	Nominated []Node
	// Planned holds the pending pods of every plan.
	Planned []PlannedPod
	// Unschedulable holds the pods that want a node, with or without a place.
	Unschedulable []*corev1.Pod
}

// Wanted reports whether a claim's node is to be nominated, as far as the claim
// can tell.
func Wanted(claim *karpv1.NodeClaim) bool {
	return claim != nil && claim.DeletionTimestamp == nil && !annotations.TolerationRefused(claim)
}

// First returns the stage at which a node starts as it registers.
func First(node Node, daemonSets []*appsv1.DaemonSet) Stage {
	if !Wanted(node.Claim) || !annotations.HasPods(node.Claim) && annotations.HeldFor(node.Claim) == "" || node.Spec.Unschedulable {
		return Open
	}
	return stageForDaemons(node, daemonSets)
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
	classes := pendingClasses(view.Planned)
	var steps []Step
	for _, node := range view.Nominated {
		if stage, outcome := next(view, node, classes); stage != StageOf(node.Node) {
			steps = append(steps, Step{Node: node, To: stage, Outcome: outcome})
		}
	}
	return steps
}

func next(view View, node Node, classes []pendingClass) (Stage, Outcome) {
	// Someone who sets a cordon, or lifts Stowage's, takes charge of the node.
	overruled := node.Spec.Unschedulable != (StageOf(node.Node) == Cordoned)
	if !Wanted(node.Claim) || node.DeletionTimestamp != nil || overruled {
		return Open, Abandoned
	}
	// A move opens its replacements itself, and has its own deadlines.
	if annotations.HeldFor(node.Claim) != "" {
		return closed(view, node), ""
	}
	// Classes are sorted, so the first that can land here sets the deadline.
	i := slices.IndexFunc(classes, func(c pendingClass) bool { return admits(node, c.pod) })
	if i < 0 {
		return Open, Fulfilled
	}
	readySince, ready := kube.ReadySince(node.Node)
	if view.Now.Sub(lo.Latest(initialized(node.Claim), classes[i].node)) >= BindWait ||
		ready && view.Now.Sub(readySince) >= ReadyCap ||
		view.Now.Sub(node.CreationTimestamp.Time) >= RegisteredCap {
		return Open, TimedOut
	}
	return closed(view, node), ""
}

// closed returns the stage of a node that stays nominated. A tainted node goes back
// to the cordon if a label that it gained calls for another DaemonSet, without
// which it might never initialise.
func closed(view View, node Node) Stage {
	if view.Now.Sub(initialized(node.Claim)) < DaemonWait {
		return stageForDaemons(node, view.DaemonSets)
	}
	return Tainted
}

// never stands for a time that is yet to come.
var never = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)

// initialized returns when a claim was initialised, or never.
func initialized(claim *karpv1.NodeClaim) time.Time {
	at, reached := conditions.TrueSince(claim.Status.Conditions, karpv1.ConditionInitialized)
	return lo.Ternary(reached, at, never)
}

// pendingClass stands for the waiting pods of one class.
type pendingClass struct {
	pod *corev1.Pod
	// node is when the last of the nodes that they wait for was initialised.
	node time.Time
}

// pendingClasses returns the classes of pending pods, those with the latest node first.
func pendingClasses(pending []PlannedPod) []pendingClass {
	var classes []pendingClass
	index := map[string]int{}
	for _, planned := range pending {
		at := initialized(planned.Claim)
		if i, seen := index[planned.Class]; seen {
			classes[i].node = lo.Latest(classes[i].node, at)
			continue
		}
		index[planned.Class] = len(classes)
		classes = append(classes, pendingClass{pod: planned.Pod, node: at})
	}
	slices.SortFunc(classes, func(a, b pendingClass) int { return b.node.Compare(a.node) })
	return classes
}

// stageForDaemons returns Tainted unless the taint would keep a DaemonSet off the node. It
// cordons the node only once the pod of such a DaemonSet can bind.
func stageForDaemons(node Node, daemonSets []*appsv1.DaemonSet) Stage {
	stage := Tainted
	for _, set := range daemonSets {
		spec := &set.Spec.Template.Spec
		switch {
		case set.DeletionTimestamp != nil, kube.Tolerates(spec, Taint(node.Claim.Name)),
			slices.ContainsFunc(node.Pods, func(pod *corev1.Pod) bool { return metav1.IsControlledBy(pod, set) }),
			!admits(node, &corev1.Pod{Spec: *spec}):
		case bootKeepsOff(node, spec):
			stage = Closed
		default:
			return Cordoned
		}
	}
	return stage
}

// bootKeepsOff reports whether a taint that is yet to go keeps a DaemonSet's pod off the node.
func bootKeepsOff(node Node, spec *corev1.PodSpec) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
		// The DaemonSet controller gives each pod tolerations of these two.
		added := taint.Effect == corev1.TaintEffectNoExecute && (taint.Key == corev1.TaintNodeNotReady || taint.Key == corev1.TaintNodeUnreachable)
		return kube.BootTaint(node.Claim, taint) && taint.Effect != corev1.TaintEffectPreferNoSchedule && !added && !kube.Tolerates(spec, taint)
	})
}

// admits reports whether the node's labels and lasting taints allow the pod.
// Free room is left out: a full node that opens still changes what a spread with
// nodeTaintsPolicy Honor counts.
func admits(node Node, pod *corev1.Pod) bool {
	for _, taint := range node.Spec.Taints {
		passing := isNominationTaint(taint) || kube.BootTaint(node.Claim, taint) || strings.HasPrefix(taint.Key, "node.kubernetes.io/")
		if !passing && taint.Effect != corev1.TaintEffectPreferNoSchedule && !kube.Tolerates(&pod.Spec, taint) {
			return false
		}
	}
	// As in kube-scheduler, a term that cannot be parsed matches nothing.
	matches, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node.Node)
	return matches
}
