package rebalance

import (
	"strings"
	"time"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/stowage-sh/stowage/pkg/internal/model"
)

// rolloutPatience is a Deployment's default progress deadline. Two revisions that have
// had no new pod for this long are a canary or a stalled rollout, which may last.
const rolloutPatience = 10 * time.Minute

// workload is a Deployment or StatefulSet.
type workload struct{ namespace, name string }

// revisionOf returns the revision "" for a pod of any other kind of owner.
func revisionOf(pod *model.Pod) (_ workload, revision string) {
	if hash := pod.Object.Labels[appsv1.DefaultDeploymentUniqueLabelKey]; hash != "" {
		return workload{pod.Object.Namespace, strings.TrimSuffix(pod.Owner, hash)}, hash
	}
	return workload{pod.Object.Namespace, pod.Owner}, pod.Object.Labels[appsv1.StatefulSetRevisionLabel]
}

// rollouts returns the workloads that are replacing their pods.
func rollouts(pods []*model.Pod, now time.Time) map[workload]bool {
	pods = lo.Filter(pods, func(pod *model.Pod, _ int) bool { return !pod.Daemon && pod.Object.DeletionTimestamp == nil })
	recent, rolling := map[workload]string{}, map[workload]bool{}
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
