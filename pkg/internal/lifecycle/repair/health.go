package repair

import (
	"fmt"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/planner/budget"
)

// Health counts the unhealthy nodes of a cluster and of its pools.
type Health struct {
	cluster tally
	pools   map[string]tally
}

type tally struct{ all, unhealthy int }

func (t tally) with(unhealthy bool) tally {
	return tally{all: t.all + 1, unhealthy: t.unhealthy + lo.Ternary(unhealthy, 1, 0)}
}

func (t tally) excessive() bool { return budget.TooUnhealthy(t.unhealthy, t.all) }

// count takes the pool "" for a node that has none.
func (h *Health) count(pool string, unhealthy bool) {
	h.cluster = h.cluster.with(unhealthy)
	if pool != "" {
		h.pools[pool] = h.pools[pool].with(unhealthy)
	}
}

// InstanceHealth counts by a sign of ill health that Nodes do not show, and so includes
// the instances that have no Node yet.
func InstanceHealth(nodes []*corev1.Node, claims []*karpv1.NodeClaim, unhealthy func(providerID string) bool) *Health {
	h, claimed := &Health{pools: map[string]tally{}}, map[string]bool{}
	for _, claim := range claims {
		if id := claim.Status.ProviderID; id != "" {
			h.count(kube.PoolName(claim), unhealthy(id))
			claimed[id] = true
		}
	}
	for _, node := range nodes {
		if !claimed[node.Spec.ProviderID] {
			h.count("", unhealthy(node.Spec.ProviderID))
		}
	}
	return h
}

// Obstacle says why no node of a pool is to be replaced. The cause is "" if one may be.
func (h *Health) Obstacle(pool string) (Cause, string) {
	switch {
	case h.pools[pool].excessive():
		return PoolUnhealthy, fmt.Sprintf("more than %d%% of the nodes of NodePool %q are unhealthy", budget.MaxUnhealthyPercent, pool)
	case h.cluster.excessive():
		return ClusterUnhealthy, fmt.Sprintf("more than %d%% of the cluster's nodes are unhealthy", budget.MaxUnhealthyPercent)
	}
	return "", ""
}
