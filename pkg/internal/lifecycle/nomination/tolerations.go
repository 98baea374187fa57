package nomination

import (
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	resourcehelper "k8s.io/component-helpers/resource"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
)

const (
	// StallWait is how long a spread may hold up a pod whose group's nodes are all
	// initialised, before the pod is let onto all of them.
	StallWait = 5 * time.Second
	// maxPriorityTolerations bounds what one pod's priority adds to its spec.
	maxPriorityTolerations = 10
)

// ExtraToleration is a pod that is to tolerate nominated nodes on which it has no place.
type ExtraToleration struct {
	Pod    *corev1.Pod
	Claims []string
}

// ExtraTolerations returns the pods that nominations would otherwise harm, with the claims
// whose taints they do not tolerate yet. planWait is how long the planner may
// take to find a place for an unschedulable pod.
func ExtraTolerations(view View, planWait time.Duration) []ExtraToleration {
	nodes := lo.Filter(view.Nominated, func(node Node, _ int) bool { return Wanted(node.Claim) })
	if len(nodes) == 0 {
		return nil
	}
	slices.SortFunc(nodes, func(a, b Node) int { return strings.Compare(a.Claim.Name, b.Claim.Name) })
	places := lo.KeyBy(view.Planned, func(w PlannedPod) string { return kube.PodKey(w.Pod) })
	lowest := lowestPriorities(nodes, view.Planned)
	groups := map[string]group{}

	var extras []ExtraToleration
	for _, pod := range view.Unschedulable {
		place, planned := places[kube.PodKey(pod)]
		hosts := outranked(view.Now, pod, place, nodes, lowest, planWait)
		if planned && view.Now.Sub(initialized(place.Claim)) >= StallWait && heldBySpread(pod) {
			if _, known := groups[place.Class]; !known {
				groups[place.Class] = groupOf(pod, nodes, view.Planned)
			}
			// A node of the group that never comes must not hold up the others for long.
			if g := groups[place.Class]; view.Now.Sub(g.ready) >= StallWait || view.Now.Sub(initialized(place.Claim)) >= BindWait {
				hosts = append(hosts, g.claims...)
			}
		}
		hosts = lo.Reject(lo.Uniq(hosts), func(claim string, _ int) bool { return kube.Tolerates(&pod.Spec, Taint(claim)) })
		if len(hosts) > 0 {
			extras = append(extras, ExtraToleration{Pod: pod, Claims: hosts})
		}
	}
	return extras
}

// lowestPriorities returns, by claim, the lowest priority that has a place there.
func lowestPriorities(nodes []Node, pending []PlannedPod) map[string]int32 {
	lowest := map[string]int32{}
	note := func(claim string, pod *corev1.Pod) {
		if known, found := lowest[claim]; !found || schedulinghelpers.PodPriority(pod) < known {
			lowest[claim] = schedulinghelpers.PodPriority(pod)
		}
	}
	for _, planned := range pending {
		note(planned.Claim.Name, planned.Pod)
	}
	for _, node := range nodes {
		for _, pod := range node.Pods {
			if kube.Workload(pod) {
				note(node.Claim.Name, pod)
			}
		}
	}
	return lowest
}

// outranked returns the claims on which the pod may take the place of one of
// lower priority: any if the planner has found it none, and otherwise those of
// earlier plans that are ready before its own. Within a plan every pod has a
// place, so none takes another's.
func outranked(now time.Time, pod *corev1.Pod, place PlannedPod, nodes []Node, lowest map[string]int32, planWait time.Duration) []string {
	rejection := kube.Rejection(pod)
	if rejection == nil || place.Claim != nil && kube.Reached(place.Claim, karpv1.ConditionInitialized) {
		return nil
	}
	if place.Claim == nil && now.Sub(rejection.LastTransitionTime.Time) < planWait {
		return nil
	}
	room := maxPriorityTolerations - lo.CountBy(pod.Spec.Tolerations, func(t corev1.Toleration) bool { return t.Key == stowage.ReservedTaintKey })
	var claims []string
	for _, node := range nodes {
		priority, occupied := lowest[node.Claim.Name]
		if len(claims) >= room || !occupied || schedulinghelpers.PodPriority(pod) <= priority || kube.Tolerates(&pod.Spec, Taint(node.Claim.Name)) {
			continue
		}
		earlier := kube.Reached(node.Claim, karpv1.ConditionInitialized) && node.Claim.CreationTimestamp.Before(&pod.CreationTimestamp)
		if (place.Claim == nil || earlier) && admits(node, pod) && largeEnough(node, pod) {
			claims = append(claims, node.Claim.Name)
		}
	}
	return claims
}

func largeEnough(node Node, pod *corev1.Pod) bool {
	for name, request := range resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}) {
		if request.Cmp(node.Claim.Status.Allocatable[name]) > 0 && request.Cmp(node.Status.Allocatable[name]) > 0 {
			return false
		}
	}
	return true
}

// heldBySpread reports whether a spread that honours taints may be what keeps the
// pod pending. The scheduler's message tells such a pod from one that is merely
// far back in its queue, and that would stray from its place if let.
func heldBySpread(pod *corev1.Pod) bool {
	rejection := kube.Rejection(pod)
	return rejection != nil && strings.Contains(rejection.Message, "topology spread") &&
		slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, honorsTaints)
}

func honorsTaints(c corev1.TopologySpreadConstraint) bool {
	return c.WhenUnsatisfiable == corev1.DoNotSchedule && lo.FromPtr(c.NodeTaintsPolicy) == corev1.NodeInclusionPolicyHonor
}

// group is where the pods that a spread counts run, or are to run.
type group struct {
	claims []string
	ready  time.Time
}

func groupOf(pod *corev1.Pod, nodes []Node, pending []PlannedPod) group {
	var selectors []labels.Selector
	for _, constraint := range pod.Spec.TopologySpreadConstraints {
		if selector, err := metav1.LabelSelectorAsSelector(constraint.LabelSelector); err == nil && honorsTaints(constraint) {
			selectors = append(selectors, selector)
		}
	}
	isPeer := func(other *corev1.Pod) bool {
		return other.Namespace == pod.Namespace &&
			slices.ContainsFunc(selectors, func(s labels.Selector) bool { return s.Matches(labels.Set(other.Labels)) })
	}
	var found group
	awaited := map[string]bool{}
	for _, planned := range pending {
		if isPeer(planned.Pod) {
			awaited[planned.Claim.Name] = true
			found.ready = lo.Latest(found.ready, initialized(planned.Claim))
		}
	}
	for _, node := range nodes {
		if awaited[node.Claim.Name] || slices.ContainsFunc(node.Pods, isPeer) {
			found.claims = append(found.claims, node.Claim.Name)
		}
	}
	return found
}
