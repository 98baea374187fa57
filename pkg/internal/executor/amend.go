package executor

import (
	"slices"

	"github.com/samber/lo"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/nomination"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// amendment is a new list of planned pods for a claim that exists.
type amendment struct {
	claim *karpv1.NodeClaim
	pods  []string
}

// amendments returns the records that a plan outdates: those that gain a pod, and
// those that name a pod that the plan puts elsewhere. A pod that has bound is no
// cause for a write, so a plan that changes nothing writes nothing.
func amendments(cluster *model.Cluster, decided *plan.Plan) []amendment {
	placed := map[string][]string{}
	destination := map[string]string{}
	moving := movingPods(cluster)
	for _, placement := range decided.Place {
		placed[placement.NodeClaim] = append(placed[placement.NodeClaim], lo.Reject(placement.Pods, func(pod string, _ int) bool { return moving[pod] })...)
		for _, pod := range placement.Pods {
			destination[pod] = placement.NodeClaim
		}
	}
	for _, launch := range decided.Launch {
		for _, pod := range launch.Pods {
			destination[pod] = ""
		}
	}
	for _, failure := range decided.Unschedulable {
		destination[failure.Pod] = ""
	}
	reserved := map[string]bool{}
	for _, node := range cluster.Nodes {
		if nomination.StageOf(node) != nomination.Open {
			reserved[node.Spec.ProviderID] = true
		}
	}

	var due []amendment
	for _, claim := range cluster.NodeClaims {
		// kube-scheduler needs no help with a node that is ready and open.
		settled := kube.Reached(claim, karpv1.ConditionInitialized) && !reserved[claim.Status.ProviderID] && !annotations.HasPods(claim)
		if settled || claim.DeletionTimestamp != nil {
			continue
		}
		recorded := lo.Map(annotations.Places(claim), func(place annotations.Place, _ int) string { return place.Pod })
		moved := slices.ContainsFunc(recorded, func(pod string) bool {
			to, mentioned := destination[pod]
			return mentioned && to != claim.Name
		})
		if moved || len(lo.Without(placed[claim.Name], recorded...)) > 0 {
			due = append(due, amendment{claim: claim, pods: placed[claim.Name]})
		}
	}
	return due
}

// movingPods returns the pods on the sources of moves, whose records hold their room.
func movingPods(cluster *model.Cluster) map[string]bool {
	sources, moving := map[string]bool{}, map[string]bool{}
	for _, claim := range cluster.NodeClaims {
		if cluster.Leaving[claim.Name] && claim.Status.NodeName != "" {
			sources[claim.Status.NodeName] = true
		}
	}
	if len(sources) == 0 {
		return nil
	}
	for _, pod := range cluster.Pods {
		if sources[pod.Spec.NodeName] {
			moving[kube.PodKey(pod)] = true
		}
	}
	return moving
}
