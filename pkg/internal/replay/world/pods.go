package world

import (
	"cmp"
	"maps"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
)

// pod is a pod's stored version, and what only the world knows of it.
type pod struct {
	*corev1.Pod
	workload *workload
	revision *revision
	readyAt  time.Time
	// cause and reason are set once the pod has begun to end.
	cause  Cause
	reason string
}

func (p *pod) serves() bool { return kube.Alive(p.Pod) && kube.PodReady(p.Pod) }

// create makes a pod, which adjust may give other values but must not change in place.
func (w *World) create(set *workload, r *revision, name string, adjust func(*corev1.Pod)) {
	made := r.model
	made.Name = name
	// Workloads of two kinds can want the same name.
	for w.pods[kube.PodKey(&made)] != nil {
		made.Name += "-x"
	}
	adjust(&made)
	p := &pod{Pod: &made, workload: set, revision: r}
	w.pods[kube.PodKey(&made)], set.pods[name] = p, p
	set.created++
	w.tell(p, Event{Create: kube.PodKey(&made), Owner: set.Name})
	w.store.Put(&made)
	w.addEphemeralVolumes(&made)
}

func (w *World) tell(p *pod, event Event) {
	if !kube.Daemon(p.Pod) {
		w.emit(event)
	}
}

// update stores a changed copy of a pod, which shares all that change leaves.
func (w *World) update(p *pod, change func(*corev1.Pod)) {
	changed := *p.Pod
	change(&changed)
	w.store.Put(&changed)
}

// end deletes a pod, unless that has begun. One that has finished is gone at once.
func (w *World) end(p *pod, cause Cause) {
	if p.cause = cmp.Or(p.cause, cause); p.cause == Finished {
		w.store.Remove(p.Pod)
	} else {
		w.store.Delete(p.Pod, nil)
	}
}

// podChanged is where kubelets, kube-scheduler and the workload controllers learn of a write.
func (w *World) podChanged(old, current *corev1.Pod) {
	key := kube.PodKey(cmp.Or(current, old))
	p := w.pods[key]
	if !kube.Alive(current) && p.cause == "" {
		p.cause, p.reason = w.causeOfEviction(p)
	}
	if delete(w.queued, key); current == nil {
		delete(w.pods, key)
		maps.DeleteFunc(p.workload.pods, func(_ string, other *pod) bool { return other == p })
		w.tell(p, Event{End: key, Owner: p.workload.Name, Cause: p.cause, Reason: p.reason})
		w.removeEphemeralVolumes(old)
		w.resync(p.workload)
		w.reschedule()
		return
	}
	p.Pod = current
	switch before := lo.FromPtr(old); {
	case current.Spec.NodeName == "":
		if w.queued[key] = p; old == nil || len(before.Spec.Tolerations) != len(current.Spec.Tolerations) {
			w.reschedule()
		}
	case before.Spec.NodeName == "":
		w.start(p)
	case before.DeletionTimestamp == nil && current.DeletionTimestamp != nil:
		w.later(p, min(w.StopTime, time.Duration(lo.FromPtr(current.DeletionGracePeriodSeconds))*time.Second), "stop", func() { w.store.Remove(p.Pod) })
		w.resync(p.workload)
		w.reschedule()
	case kube.Surging(old) != kube.Surging(current):
		if kube.Surging(old) && kube.Alive(current) && len(p.workload.sorted(func(p *pod) bool { return kube.Alive(p.Pod) })) > p.workload.replicas {
			p.workload.givenBack++
		}
		w.resync(p.workload)
	}
}

// later runs a kubelet's step, unless the pod is gone by then.
func (w *World) later(p *pod, wait time.Duration, step string, run func()) {
	w.timers.In(wait, "cluster kubelet "+step+" "+string(p.UID), func() {
		if w.pods[kube.PodKey(p.Pod)] == p {
			run()
		}
	})
}

func (w *World) start(p *pod) {
	w.tell(p, Event{Bind: kube.PodKey(p.Pod), Node: p.Spec.NodeName})
	w.later(p, p.revision.readyTime, "ready", func() {
		p.readyAt = w.timers.Now()
		w.update(p, func(pod *corev1.Pod) {
			pod.Status.Phase, pod.Status.Conditions = corev1.PodRunning, w.readiness(corev1.ConditionTrue)
		})
		w.resync(p.workload)
	})
	if p.revision.runTime >= 0 {
		w.later(p, p.revision.runTime, "finish", func() {
			if kube.Alive(p.Pod) {
				p.workload.succeeded++
				w.end(p, Finished)
			}
		})
	}
}

func (w *World) readiness(status corev1.ConditionStatus) []corev1.PodCondition {
	return []corev1.PodCondition{{Type: corev1.PodReady, Status: status, LastTransitionTime: metav1.NewTime(w.timers.Now())}}
}

// The reasons for an eviction that is part of no move.
const (
	reasonDrain       = "Drain"
	reasonRebalancing = "Rebalancing"
)

// causeOfEviction says why the controller has deleted a pod.
func (w *World) causeOfEviction(p *pod) (_ Cause, reason string) {
	claim := w.State.ClaimOf(cmp.Or(w.State.Nodes.Get(p.Spec.NodeName), &corev1.Node{}))
	if claim == nil {
		return Evicted, reasonRebalancing
	}
	if instance := w.instances[claim.Status.ProviderID]; instance != nil && instance.reclaimed {
		return Interrupted, ""
	}
	move, _ := annotations.MoveOf(claim)
	return Evicted, cmp.Or(move.Reason, lo.Ternary(claim.DeletionTimestamp == nil, reasonRebalancing, reasonDrain))
}
