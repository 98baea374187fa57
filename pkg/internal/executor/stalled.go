package executor

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/kube/message"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/registration"
)

// stallAge is the age from which a claim that has not initialised needs a user.
const stallAge = 15 * time.Minute

// stallMessage tells the pods of a claim that is overdue why they wait. It returns
// "" for any other claim. node is nil if the claim has none.
func stallMessage(claim *karpv1.NodeClaim, node *corev1.Node, now time.Time) string {
	if kube.Reached(claim, karpv1.ConditionInitialized) || now.Sub(claim.CreationTimestamp.Time) < stallAge {
		return ""
	}
	cause := message.Newf("it has not joined the cluster").Fixf("see the conditions of its NodeClaim")
	if node != nil && kube.Reached(claim, karpv1.ConditionRegistered) {
		var reason string
		if reason, cause = registration.Obstacle(claim, node); reason == "" {
			return ""
		}
	}
	return cause.Prefixf("Waiting for node %s, not initialized after %.0f minutes: ", cmp.Or(claim.Status.NodeName, claim.Name), stallAge.Minutes()).String()
}
