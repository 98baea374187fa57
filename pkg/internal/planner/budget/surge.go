package budget

import (
	"slices"
	"time"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/plan"
)

const (
	// creationTimeout is how long a ReplicaSet may take to create a successor.
	creationTimeout = time.Minute
	// endpointDelay lets proxies and load balancers learn of a successor before its predecessor goes.
	endpointDelay = 3 * time.Second
)

// canSurge reports whether the owner's own rollouts run two copies of a pod.
func (w *Workloads) canSurge(pod *corev1.Pod, r *replicas) bool {
	if w.NoSurge || r.Kind != kube.DeploymentKind || kube.ReplicaSetRef(pod) == nil {
		return false
	}
	deployment := w.Deployment(r.Key())
	if deployment == nil || deployment.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType {
		return false
	}
	if limit := lo.FromPtr(deployment.Spec.Strategy.RollingUpdate).MaxSurge; limit != nil {
		if extra, _ := intstr.GetScaledValueFromIntOrPercent(limit, r.wanted, true); extra <= 0 {
			return false
		}
	}
	return !slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool {
		if volume.PersistentVolumeClaim == nil {
			return volume.AWSElasticBlockStore != nil || volume.ISCSI != nil || volume.RBD != nil
		}
		modes := lo.FromPtr(w.PVC(pod.Namespace + "/" + volume.PersistentVolumeClaim.ClaimName)).Spec.AccessModes
		return !slices.Contains(modes, corev1.ReadWriteMany) && !slices.Contains(modes, corev1.ReadOnlyMany)
	})
}

// JudgeSurge says what becomes of a Surging pod: Evict, Wait, or Stay if it is to go back
// to its ReplicaSet. With Evict, it returns how long that has been due.
func (w *Workloads) JudgeSurge(pod *corev1.Pod) (_ Verdict, overdue time.Duration) {
	r, surge := w.count(kube.WorkloadOf(pod)), annotations.SurgeOf(pod)
	undo := func(cause string) Verdict { return Verdict{Stay, Holdf(plan.HoldSuccessor, "%s", cause)} }
	created := lo.CountBy(r.pods, func(pod *corev1.Pod) bool { return !kube.Outgoing(pod) })
	switch {
	case surge.Ready == 0 || r.Kind != kube.DeploymentKind || r.wanted == 0 || kube.Finished(pod):
		return undo("its Deployment needs none"), 0
	case Protected(pod, w.Now):
		return undo("the pod has been given do-not-disrupt"), 0
	case created < min(surge.Ready, r.wanted) && w.Now.Sub(surge.At) >= creationTimeout+batchWindow:
		return undo("none was created; see the ReplicaSet's events, and the namespace's quota"), 0
	case r.owed() > 0 || r.ready == 0:
		if verdict := r.await(w.Now); verdict.Step == Stay {
			return undo("the new pod did not get ready"), 0
		}
		return Verdict{Step: Wait}, 0
	}
	readyFor := ReadyTimeout
	for _, other := range r.pods {
		if ready, found := lo.Find(other.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady }); found && w.serves(other) {
			readyFor = min(readyFor, w.Now.Sub(ready.LastTransitionTime.Time))
		}
	}
	least := max(endpointDelay, time.Duration(lo.FromPtr(w.Deployment(r.Key())).Spec.MinReadySeconds)*time.Second)
	return Verdict{Step: lo.Ternary(readyFor < min(least, ReadyTimeout), Wait, Evict)}, readyFor - least
}
