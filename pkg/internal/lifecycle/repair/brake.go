package repair

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
)

// Brake applies the limits of Plan to a sign of ill health that Nodes do not show.
type Brake struct {
	cluster tally
	pools   map[string]tally
}

// NewBrake counts the instances of a cluster, also those that have no Node yet.
func NewBrake(nodes []*corev1.Node, claims []*karpv1.NodeClaim, unhealthy func(providerID string) bool) Brake {
	b, claimed := Brake{pools: map[string]tally{}}, map[string]bool{}
	for _, claim := range claims {
		if id, pool := claim.Status.ProviderID, kube.PoolName(claim); id != "" {
			b.cluster, b.pools[pool], claimed[id] = b.cluster.with(unhealthy(id)), b.pools[pool].with(unhealthy(id)), true
		}
	}
	for _, node := range nodes {
		if !claimed[node.Spec.ProviderID] {
			b.cluster = b.cluster.with(unhealthy(node.Spec.ProviderID))
		}
	}
	return b
}

// Obstacle says why no node of a pool is to be replaced, or returns "". A claim
// without a pool has the pool "".
func (b Brake) Obstacle(pool string) string {
	switch {
	case pool != "" && b.pools[pool].brakes():
		return poolObstacle(pool)
	case b.cluster.brakes():
		return clusterObstacle()
	}
	return ""
}

func poolObstacle(pool string) string {
	return fmt.Sprintf("more than %d%% of the nodes of NodePool %q are unhealthy", brakePercent, pool)
}

func clusterObstacle() string {
	return fmt.Sprintf("more than %d%% of the cluster's nodes are unhealthy", brakePercent)
}
