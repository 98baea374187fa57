package kubelet

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// startRetry is how often a pod that cannot start is tried again.
const startRetry = 250 * time.Millisecond

// The reasons for which containers wait.
const (
	creating   = "ContainerCreating"
	pullFailed = "ImagePullBackOff"
)

// startFailure names pods that cannot start.
type startFailure struct {
	namespace string
	selector  labels.Selector
}

// FailStarts keeps the pods of a namespace that have these labels from starting, as an
// image that cannot be pulled would, until release is called. Running pods go on.
func (f *Fleet) FailStarts(namespace string, podLabels map[string]string) (release func()) {
	failure := &startFailure{namespace, labels.SelectorFromSet(podLabels)}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.startFailures = append(f.startFailures, failure)
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.startFailures = slices.DeleteFunc(f.startFailures, func(other *startFailure) bool { return other == failure })
	}
}

func (f *Fleet) failsToStart(pod *corev1.Pod) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.ContainsFunc(f.startFailures, func(failure *startFailure) bool {
		return failure.namespace == pod.Namespace && failure.selector.Matches(labels.Set(pod.Labels))
	})
}

func (f *Fleet) syncPod(ctx context.Context, key string) error {
	pod := cached[corev1.Pod](f.pods, key)
	if pod == nil {
		return nil
	}
	m := f.machine(pod.Spec.NodeName)
	if m == nil || !m.runsPods() {
		return nil
	}
	if isFinished(pod) {
		f.options.Cloud.ReleaseAddress(m.instance, string(pod.UID))
		return f.removeIfDeleted(ctx, pod)
	}

	life, now := f.lifetimeOf(pod), time.Now()
	var waitsFor string
	switch {
	case pod.DeletionTimestamp != nil:
		if life.deletedAt.IsZero() {
			life.deletedAt = now
		}
	case !life.startedAt.IsZero():
	case !f.volumesAreReady(pod):
		waitsFor = creating
	case f.failsToStart(pod):
		waitsFor = pullFailed
	case pod.Spec.HostNetwork:
		life.startedAt, life.address = now, m.instance.PrivateIP
	case !f.options.Cloud.AssignAddress(m.instance, string(pod.UID)):
		return errors.New("the subnet has no address for the pod")
	default:
		life.startedAt, life.address = now, f.nextAddress()
	}

	stage, lasts := life.stageAt(pod, now)
	if stage == waiting {
		lasts = startRetry
	}
	if lasts > 0 {
		f.podQueue.AddAfter(key, lasts)
	}
	if pod.Status.Phase == stage.phase(pod) && IsPodReady(pod) == (stage == ready) && waitingReason(pod) == waitsFor {
		return nil
	}
	// The UID makes the patch fail on another pod that has taken the name.
	patch, err := json.Marshal(object{"metadata": object{"uid": pod.UID}, "status": life.status(pod, stage, waitsFor, now)})
	if err != nil {
		return err
	}
	_, err = f.client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
	return client.IgnoreNotFound(err)
}

// lifetimeOf returns a record that belongs to the one worker which has the pod.
func (f *Fleet) lifetimeOf(pod *corev1.Pod) *lifetime {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.lifetimes[pod.UID] == nil {
		life, err := newLifetime(pod, f.options.PodTimes)
		if f.lifetimes[pod.UID] = life; err != nil {
			f.errs = append(f.errs, err)
		}
	}
	return f.lifetimes[pod.UID]
}

func (f *Fleet) nextAddress() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lastAddress = f.lastAddress.Next()
	return f.lastAddress.String()
}

func (f *Fleet) removeIfDeleted(ctx context.Context, pod *corev1.Pod) error {
	if pod.DeletionTimestamp == nil {
		return nil
	}
	err := f.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{
		GracePeriodSeconds: new(int64(0)),
		Preconditions:      &metav1.Preconditions{UID: &pod.UID},
	})
	if apierrors.IsConflict(err) {
		return nil // Another pod has taken the name.
	}
	return client.IgnoreNotFound(err)
}

// status holds what a kubelet reports of a pod that has just reached a stage.
func (l *lifetime) status(pod *corev1.Pod, s stage, waitsFor string, at time.Time) corev1.PodStatus {
	now, started := metav1.NewTime(at), metav1.NewTime(l.startedAt)
	status := corev1.PodStatus{Phase: s.phase(pod), StartTime: &now}
	if pod.Status.StartTime != nil {
		status.StartTime = pod.Status.StartTime
	}
	if l.address != "" {
		status.PodIP, status.PodIPs = l.address, []corev1.PodIP{{IP: l.address}}
	}
	readiness := corev1.ConditionFalse
	if s == ready {
		readiness = corev1.ConditionTrue
	}
	status.Conditions = []corev1.PodCondition{
		{Type: corev1.PodInitialized, Status: corev1.ConditionTrue, LastTransitionTime: *status.StartTime},
		{Type: corev1.ContainersReady, Status: readiness, LastTransitionTime: now},
		{Type: corev1.PodReady, Status: readiness, LastTransitionTime: now},
	}

	var state corev1.ContainerState
	switch status.Phase {
	case corev1.PodPending:
		state.Waiting = &corev1.ContainerStateWaiting{Reason: waitsFor}
	case corev1.PodRunning:
		state.Running = &corev1.ContainerStateRunning{StartedAt: started}
	case corev1.PodSucceeded:
		state.Terminated = &corev1.ContainerStateTerminated{Reason: "Completed", StartedAt: started, FinishedAt: now}
	default:
		state.Terminated = &corev1.ContainerStateTerminated{Reason: "Error", ExitCode: 143, StartedAt: started, FinishedAt: now}
	}
	for _, container := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{
			Name: container.Name, Image: container.Image, Ready: s == ready, Started: new(state.Running != nil), State: state,
		})
	}
	return status
}

// waitingReason is empty unless the pod's containers are reported to wait.
func waitingReason(pod *corev1.Pod) string {
	if statuses := pod.Status.ContainerStatuses; len(statuses) > 0 && statuses[0].State.Waiting != nil {
		return statuses[0].State.Waiting.Reason
	}
	return ""
}

func (f *Fleet) podsOn(nodeName string) []*corev1.Pod {
	objects, _ := f.pods.GetIndexer().ByIndex(podsByNode, nodeName) // Fails only for an unknown index.
	pods := make([]*corev1.Pod, len(objects))
	for i, pod := range objects {
		pods[i] = pod.(*corev1.Pod)
	}
	return pods
}

func isFinished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// IsDaemonSetPod reports whether a DaemonSet controls the pod.
func IsDaemonSetPod(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && owner.Kind == "DaemonSet"
}

// IsPodReady reports whether the pod's Ready condition is true.
func IsPodReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
