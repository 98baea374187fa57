package rebalance

import (
	"cmp"
	"time"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/model"
)

// rolloutPatience is a Deployment's default progress deadline. Two revisions that have
// had no new pod for this long are a canary or a stalled rollout, which may last.
const rolloutPatience = 10 * time.Minute

// revisionOf returns the revision "" for a pod of neither a Deployment nor a StatefulSet.
func revisionOf(pod *model.Pod) (_ kube.WorkloadRef, revision string) {
	return kube.WorkloadOf(pod.Object), cmp.Or(pod.Object.Labels[appsv1.DefaultDeploymentUniqueLabelKey], pod.Object.Labels[appsv1.StatefulSetRevisionLabel])
}

// rollouts returns the workloads that are replacing their pods.
func rollouts(pods []*model.Pod, now time.Time) map[kube.WorkloadRef]bool {
	pods = lo.Filter(pods, func(pod *model.Pod, _ int) bool { return !pod.Daemon && !kube.Outgoing(pod.Object) })
	recent, rolling := map[kube.WorkloadRef]string{}, map[kube.WorkloadRef]bool{}
	for _, pod := range pods {
		if created := pod.Object.CreationTimestamp; !created.IsZero() && now.Sub(created.Time) < rolloutPatience {
			of, revision := revisionOf(pod)
			recent[of] = revision
		}
	}
	for _, pod := range pods {
		if of, revision := revisionOf(pod); recent[of] != "" && recent[of] != revision {
			rolling[of] = true
		}
	}
	return rolling
}
