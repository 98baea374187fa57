package descheduler

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/stowage-sh/stowage/pkg/internal/kube"
)

// selection picks the pods that a strategy restarts or cleans up.
type selection interface {
	selects(pod *corev1.Pod, now time.Time) (why string, ok bool)
}

type restartLimit struct {
	Threshold int32 `json:"podRestartThreshold"`
	WithInit  bool  `json:"includingInitContainers"`
}

type restartArgs struct {
	scoped       `json:",inline"`
	restartLimit `json:",inline"`

	States []string `json:"states"`
}

func (a *restartArgs) apply(r *reader, rule *Rule, path string) {
	a.scoped.apply(r, rule, path)
	r.Require(a.Threshold >= 1, "%s.podRestartThreshold is %d, but must be 1 or more", path, a.Threshold)
	allOf(r, path+".states", a.States, "Running", "CrashLoopBackOff")
	rule.selection = a
}

func (a *restartArgs) restarts(pod *corev1.Pod) int64 {
	return lo.SumBy(statuses(pod, a.WithInit, false), func(s corev1.ContainerStatus) int64 { return int64(s.RestartCount) })
}

func (a *restartArgs) selects(pod *corev1.Pod, _ time.Time) (string, bool) {
	restarts := a.restarts(pod)
	if restarts < int64(a.Threshold) || kube.Finished(pod) {
		return "", false
	}
	if _, ok := firstListed(a.States, append(reasons(pod, statuses(pod, a.WithInit, false)), string(pod.Status.Phase))); !ok {
		return "", false
	}
	return fmt.Sprintf("it has restarted %d %s", restarts, lo.Ternary(restarts == 1, "time", "times")), true
}

type failureFilter struct {
	MinSeconds        *int64   `json:"minPodLifetimeSeconds"`
	Reasons           []string `json:"reasons"`
	ExcludeOwnerKinds []string `json:"excludeOwnerKinds"`
	WithInit          bool     `json:"includingInitContainers"`
}

type failedArgs struct {
	scoped        `json:",inline"`
	failureFilter `json:",inline"`

	ExitCodes []int32 `json:"exitCodes"`
}

func (a *failedArgs) apply(r *reader, rule *Rule, path string) {
	a.scoped.apply(r, rule, path)
	count(r, path+".minPodLifetimeSeconds", a.MinSeconds)
	rule.scope.ownerKinds.Exclude, rule.selection = a.ExcludeOwnerKinds, a
}

func (a *failedArgs) selects(pod *corev1.Pod, now time.Time) (string, bool) {
	if pod.Status.Phase != corev1.PodFailed || age(pod.CreationTimestamp, now) < seconds(lo.FromPtrOr(a.MinSeconds, 3600)) {
		return "", false
	}
	containers := statuses(pod, a.WithInit, false)
	reason, hasReason := firstListed(a.Reasons, reasons(pod, containers))
	if _, hasCode := firstListed(a.ExitCodes, exitCodes(containers)); !hasReason || !hasCode {
		return "", false
	}
	if reason != "" {
		return "it has failed with " + reason, true
	}
	return "it has failed", true
}

var lifeTimeStates = []string{
	"Pending", "Running", "Succeeded", "Failed", "Unknown",
	"NodeAffinity", "NodeLost", "Shutdown", "UnexpectedAdmissionError", "PodInitializing", "ContainerCreating",
	"ImagePullBackOff", "CrashLoopBackOff", "CreateContainerConfigError", "ErrImagePull", "CreateContainerError", "InvalidImageName",
	"OOMKilled", "Error", "Completed", "DeadlineExceeded", "Evicted", "ContainerCannotRun", "StartError",
}

type lifeTimeArgs struct {
	scoped `json:",inline"`

	MaxSeconds    *int64            `json:"maxPodLifeTimeSeconds"`
	States        []string          `json:"states"`
	ExitCodes     []int32           `json:"exitCodes"`
	Conditions    []conditionFilter `json:"conditions"`
	OwnerKinds    nameFilter        `json:"ownerKinds"`
	WithInit      bool              `json:"includingInitContainers"`
	WithEphemeral bool              `json:"includingEphemeralContainers"`
}

type conditionFilter struct {
	Type       corev1.PodConditionType `json:"type"`
	Status     corev1.ConditionStatus  `json:"status"`
	Reason     string                  `json:"reason"`
	MinSeconds *int64                  `json:"minTimeSinceLastTransitionSeconds"`
}

func (a *lifeTimeArgs) apply(r *reader, rule *Rule, path string) {
	a.scoped.apply(r, rule, path)
	r.Require(a.MaxSeconds != nil || len(a.States)+len(a.ExitCodes)+len(a.Conditions) > 0,
		"%s would select every pod; set maxPodLifeTimeSeconds, states, exitCodes or conditions", path)
	count(r, path+".maxPodLifeTimeSeconds", a.MaxSeconds)
	allOf(r, path+".states", a.States, lifeTimeStates...)
	for i, filter := range a.Conditions {
		at := fmt.Sprintf("%s.conditions[%d]", path, i)
		r.Require(filter != conditionFilter{}, "%s is empty; set type, status, reason or minTimeSinceLastTransitionSeconds", at)
		count(r, at+".minTimeSinceLastTransitionSeconds", filter.MinSeconds)
	}
	rule.scope.ownerKinds, rule.selection = r.nameFilter(a.OwnerKinds, path+".ownerKinds"), a
}

func (a *lifeTimeArgs) selects(pod *corev1.Pod, now time.Time) (string, bool) {
	lived := age(pod.CreationTimestamp, now)
	if a.MaxSeconds != nil && lived <= seconds(*a.MaxSeconds) {
		return "", false
	}
	containers := statuses(pod, a.WithInit, a.WithEphemeral)
	state, inState := firstListed(a.States, append(reasons(pod, containers), string(pod.Status.Phase)))
	code, hasCode := firstListed(a.ExitCodes, exitCodes(containers))
	condition, hasCondition := lo.Find(kube.PodConditions(pod), func(c corev1.PodCondition) bool {
		return slices.ContainsFunc(a.Conditions, func(filter conditionFilter) bool { return filter.matches(c, now) })
	})
	switch {
	case !inState || !hasCode || len(a.Conditions) > 0 && !hasCondition:
		return "", false
	case a.MaxSeconds != nil:
		return "it is " + duration.HumanDuration(lived) + " old", true
	case state != "":
		return "it is in the state " + state, true
	case hasCondition:
		return fmt.Sprintf("its condition %s is %s", condition.Type, condition.Status), true
	default:
		return fmt.Sprintf("a container exited with code %d", code), true
	}
}

func (f conditionFilter) matches(c corev1.PodCondition, now time.Time) bool {
	return (f.Type == "" || f.Type == c.Type) && (f.Status == "" || f.Status == c.Status) && (f.Reason == "" || f.Reason == c.Reason) &&
		age(c.LastTransitionTime, now) >= seconds(lo.FromPtr(f.MinSeconds))
}

// age is 0 for a time that is missing, which so never justifies an eviction.
func age(since metav1.Time, now time.Time) time.Duration {
	if since.IsZero() {
		return 0
	}
	return max(0, now.Sub(since.Time))
}

// seconds saturates, as an overflow would make every pod too old.
func seconds(n int64) time.Duration {
	return time.Duration(min(n, math.MaxInt64/int64(time.Second))) * time.Second
}

// firstListed returns the first value that is listed. An empty list asks for nothing.
func firstListed[T comparable](listed, values []T) (T, bool) {
	value, found := lo.Find(values, func(value T) bool { return slices.Contains(listed, value) })
	return value, found || len(listed) == 0
}

func statuses(pod *corev1.Pod, withInit, withEphemeral bool) []corev1.ContainerStatus {
	all := slices.Clip(pod.Status.ContainerStatuses)
	if withInit {
		all = append(all, pod.Status.InitContainerStatuses...)
	}
	if withEphemeral {
		all = append(all, pod.Status.EphemeralContainerStatuses...)
	}
	return all
}

// reasons returns the pod's own, and those for which its containers wait or ended.
func reasons(pod *corev1.Pod, containers []corev1.ContainerStatus) []string {
	all := []string{pod.Status.Reason}
	for i := range containers {
		all = append(all, lo.FromPtr(containers[i].State.Waiting).Reason, lo.FromPtr(containers[i].State.Terminated).Reason)
	}
	return lo.Compact(all)
}

func exitCodes(containers []corev1.ContainerStatus) []int32 {
	return lo.FilterMap(containers, func(s corev1.ContainerStatus, _ int) (int32, bool) {
		return lo.FromPtr(s.State.Terminated).ExitCode, s.State.Terminated != nil
	})
}
