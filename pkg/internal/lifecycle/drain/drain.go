// Package drain decides which pods leave a terminating node next, and how. It
// reads no clock and calls no API.
package drain

import (
	"math"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/ephemeral"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/planner/budget"
)

// stuckAfter is how long past its deletion time a pod is waited for.
const stuckAfter = time.Minute

// Taint keeps new pods off a node that is being drained.
var Taint = corev1.Taint{Key: karpv1.DisruptedTaintKey, Effect: corev1.TaintEffectNoSchedule}

// AddTaint gives a node the Taint, with the time, unless it has it.
func AddTaint(node *corev1.Node, now time.Time) {
	taint := Taint
	taint.TimeAdded = new(metav1.NewTime(now))
	kube.SetTaint(node, taint, true)
}

// excludedValue tells Stowage's exclusion of a node from load balancers from a user's.
const excludedValue = "stowage"

// SetExcluded takes a node off load balancers, or undoes that. It leaves another's exclusion alone.
func SetExcluded(node *corev1.Node, excluded bool) {
	if value, found := node.Labels[corev1.LabelNodeExcludeBalancers]; excluded && !found {
		metav1.SetMetaDataLabel(&node.ObjectMeta, corev1.LabelNodeExcludeBalancers, excludedValue)
	} else if !excluded && value == excludedValue {
		delete(node.Labels, corev1.LabelNodeExcludeBalancers)
	}
}

// Stopping reports whether a workload's pod is terminating, and still within its time.
func Stopping(pod *corev1.Pod, now time.Time) bool {
	return pod.DeletionTimestamp != nil && !kube.OfNode(pod) && drains(pod, now)
}

// Movable reports whether a move evicts the pod before it deletes the node.
func Movable(pod *corev1.Pod) bool {
	return kube.Workload(pod) && !kube.Tolerates(&pod.Spec, Taint)
}

// SetDeadline records when a claim's drain must end.
func SetDeadline(claim *karpv1.NodeClaim, at time.Time) {
	metav1.SetMetaDataAnnotation(&claim.ObjectMeta, karpv1.TerminationTimestampAnnotationKey, at.UTC().Format(time.RFC3339))
}

// Deadline returns when a deleted claim's drain must end, or zero for never.
func Deadline(claim *karpv1.NodeClaim) time.Time {
	if claim == nil {
		return time.Time{}
	}
	if at, err := time.Parse(time.RFC3339, claim.Annotations[karpv1.TerminationTimestampAnnotationKey]); err == nil {
		return at
	}
	if period, finite := claim.Spec.TerminationGracePeriod.Finite(); finite && claim.DeletionTimestamp != nil {
		return claim.DeletionTimestamp.Add(period)
	}
	return time.Time{}
}

// Step is what a drain does next.
type Step struct {
	// Evict holds the pods of the current wave that may be asked to leave.
	Evict []*corev1.Pod
	// Protected holds those of the wave that do-not-disrupt keeps.
	Protected []*corev1.Pod
	// Delete holds the pods that must start to stop now to meet the deadline.
	Delete []Deletion
	// Remaining counts the pods that the drain waits for. It is over at 0.
	Remaining int
}

// Deletion removes a pod despite its PDB and do-not-disrupt.
type Deletion struct {
	Pod *corev1.Pod
	// GraceSeconds is at least 1: a forced deletion would let a StatefulSet start a
	// successor while the pod still runs.
	GraceSeconds int64
}

// Next returns the step for a node's pods. A zero deadline means none.
func Next(pods []*corev1.Pod, now, deadline time.Time) Step {
	var step Step
	var waves [4][]*corev1.Pod
	for _, pod := range pods {
		if !drains(pod, now) || pod.DeletionTimestamp != nil && Expired(deadline, now) {
			continue
		}
		step.Remaining++
		if grace, due := deletionDue(pod, now, deadline); due {
			step.Delete = append(step.Delete, Deletion{Pod: pod, GraceSeconds: grace})
		}
		waves[wave(pod)] = append(waves[wave(pod)], pod)
	}
	current, _ := lo.Find(waves[:], func(pods []*corev1.Pod) bool { return len(pods) > 0 })
	for _, pod := range current {
		switch _, deleted := deletionDue(pod, now, deadline); {
		case deleted || pod.DeletionTimestamp != nil:
		case budget.Protected(pod, now):
			step.Protected = append(step.Protected, pod)
		default:
			step.Evict = append(step.Evict, pod)
		}
	}
	return step
}

// Last returns the step for the pods that tolerate the Taint, which stop once the node's volumes
// have detached, as they may serve that. They are deleted and not evicted: a PodDisruptionBudget
// could not tell them from successors that come straight back. Pods that were created after
// began are such successors, and are left to end with the node.
func Last(pods []*corev1.Pod, began, now, deadline time.Time) (step Step) {
	pods = lo.Filter(pods, func(pod *corev1.Pod, _ int) bool {
		return running(pod, now) && kube.Tolerates(&pod.Spec, Taint) && pod.CreationTimestamp.Time.Before(began) && !Expired(deadline, now)
	})
	first := lo.Min(lo.Map(pods, func(pod *corev1.Pod, _ int) int { return wave(pod) }))
	for _, pod := range pods {
		grace, due := deletionDue(pod, now, deadline)
		if pod.DeletionTimestamp == nil && (due || wave(pod) == first) {
			step.Delete = append(step.Delete, Deletion{Pod: pod, GraceSeconds: lo.Ternary(due, grace, max(1, graceOf(pod)))})
		}
	}
	step.Remaining = len(pods)
	return step
}

// Expired reports whether there is a deadline and it has come.
func Expired(deadline, now time.Time) bool { return !deadline.IsZero() && !now.Before(deadline) }

// drains reports whether a drain removes the pod and waits for it. One that
// tolerates the taint would only come back.
func drains(pod *corev1.Pod, now time.Time) bool {
	return running(pod, now) && !kube.Tolerates(&pod.Spec, Taint)
}

// running reports whether a pod that can be stopped through the API has yet to stop.
func running(pod *corev1.Pod, now time.Time) bool {
	stuck := pod.DeletionTimestamp != nil && now.Sub(pod.DeletionTimestamp.Time) > stuckAfter
	return !stuck && !kube.Finished(pod) && !kube.Static(pod)
}

// wave orders pods so that those that others depend on go last.
func wave(pod *corev1.Pod) int {
	critical := pod.Spec.PriorityClassName == "system-cluster-critical" || pod.Spec.PriorityClassName == "system-node-critical"
	return lo.Ternary(critical, 2, 0) + lo.Ternary(kube.Daemon(pod), 1, 0)
}

func deletionDue(pod *corev1.Pod, now, deadline time.Time) (graceSeconds int64, due bool) {
	if deadline.IsZero() || pod.DeletionTimestamp != nil {
		return 0, false
	}
	left := int64(math.Ceil(deadline.Sub(now).Seconds()))
	return max(1, left), left <= graceOf(pod)
}

func graceOf(pod *corev1.Pod) int64 {
	return lo.FromPtrOr(pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
}

// Attached returns the names of the volumes that must detach before a drained
// node's instance ends. Those of pods that stay to the end never will. volumeOf
// returns the volume that is bound to the PVC "namespace/name".
func Attached(attachments []*storagev1.VolumeAttachment, pods []*corev1.Pod, now time.Time, volumeOf func(pvc string) string) []string {
	staying := map[string]bool{}
	for _, pod := range pods {
		if drains(pod, now) || kube.Finished(pod) {
			continue
		}
		for i := range pod.Spec.Volumes {
			switch volume := &pod.Spec.Volumes[i]; {
			case volume.PersistentVolumeClaim != nil:
				staying[volumeOf(pod.Namespace+"/"+volume.PersistentVolumeClaim.ClaimName)] = true
			case volume.Ephemeral != nil:
				staying[volumeOf(pod.Namespace+"/"+ephemeral.VolumeClaimName(pod, volume))] = true
			}
		}
	}
	return lo.FilterMap(attachments, func(attachment *storagev1.VolumeAttachment, _ int) (string, bool) {
		volume := lo.FromPtr(attachment.Spec.Source.PersistentVolumeName)
		return volume, volume != "" && !staying[volume]
	})
}
