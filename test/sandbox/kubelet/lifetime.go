package kubelet

import (
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// These annotations tell the sandbox how a pod behaves. Each holds a duration such as "90s".
const (
	// ReadyAfterAnnotation is the time from a pod's start to its being ready.
	ReadyAfterAnnotation = "stowage.sh/ready-after"
	// RunsForAnnotation is the time from a pod's start to its success.
	RunsForAnnotation = "stowage.sh/runs-for"
	// StopsAfterAnnotation is the time from a pod's deletion to its end, if its grace period lasts.
	StopsAfterAnnotation = "stowage.sh/stops-after"
)

// PodTimes are the times of a pod that has no annotation for them.
type PodTimes struct{ ReadyAfter, StopsAfter time.Duration }

// lifetime is what a kubelet remembers of a pod. The API's times have whole seconds only.
type lifetime struct {
	PodTimes
	// runsFor is nil for a pod that runs for ever.
	runsFor *time.Duration
	// startedAt is zero until the containers run, and deletedAt until the pod is deleted.
	startedAt, deletedAt time.Time
	address              string
}

// stage is how far a pod has come.
type stage int

const (
	waiting stage = iota
	unready
	ready
	succeeded
	// stopped is a deleted pod whose containers have ended.
	stopped
)

// newLifetime keeps the default for each annotation that it reports as wrong.
func newLifetime(pod *corev1.Pod, defaults PodTimes) (*lifetime, error) {
	l := &lifetime{PodTimes: defaults}
	read := func(key string, set func(time.Duration)) error {
		value, found := pod.Annotations[key]
		if !found {
			return nil
		}
		length, err := time.ParseDuration(value)
		if err != nil || length < 0 {
			return fmt.Errorf("the pod %s/%s has %s: %q; write a duration such as 90s", pod.Namespace, pod.Name, key, value)
		}
		set(length)
		return nil
	}
	return l, errors.Join(
		read(ReadyAfterAnnotation, func(d time.Duration) { l.ReadyAfter = d }),
		read(StopsAfterAnnotation, func(d time.Duration) { l.StopsAfter = d }),
		read(RunsForAnnotation, func(d time.Duration) { l.runsFor = &d }),
	)
}

// stageAt returns the pod's stage, and how long that lasts. Zero is until something else happens.
func (l *lifetime) stageAt(pod *corev1.Pod, now time.Time) (stage, time.Duration) {
	if grace := pod.DeletionGracePeriodSeconds; grace != nil {
		left := min(l.StopsAfter, time.Duration(*grace)*time.Second) - now.Sub(l.deletedAt)
		if l.startedAt.IsZero() || left <= 0 {
			return stopped, 0
		}
		return unready, left
	}
	if l.startedAt.IsZero() {
		return waiting, 0
	}
	age, untilDone := now.Sub(l.startedAt), time.Duration(0)
	if l.runsFor != nil {
		if untilDone = *l.runsFor - age; untilDone <= 0 {
			return succeeded, 0
		}
	}
	switch untilReady := l.ReadyAfter - age; {
	case untilReady <= 0:
		return ready, untilDone
	case untilDone > 0:
		return unready, min(untilReady, untilDone)
	default:
		return unready, untilReady
	}
}

// phase is that of a pod at this stage. A server exits with 0 when it is told to stop,
// and work that is cut short fails.
func (s stage) phase(pod *corev1.Pod) corev1.PodPhase {
	switch {
	case s == waiting:
		return corev1.PodPending
	case s == unready || s == ready:
		return corev1.PodRunning
	case s == stopped && pod.Spec.RestartPolicy != corev1.RestartPolicyAlways:
		return corev1.PodFailed
	default:
		return corev1.PodSucceeded
	}
}
