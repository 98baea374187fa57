// Package repair decides which nodes have been unhealthy for long enough to be
// replaced, and when so many are that replacing them would not help.
package repair

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/drain"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

// maxSilence is three of the heartbeats of Node Problem Detector.
const maxSilence = 15 * time.Minute

// Cause says why a node that is due is not repaired.
type Cause string

// The causes, which are values of a metric's label.
const (
	PoolUnhealthy    Cause = "pool_unhealthy"
	ClusterUnhealthy Cause = "cluster_unhealthy"
	ZoneShifted      Cause = "zone_shifted"
	StaleCondition   Cause = "stale_condition"
)

// Verdict is about a node whose condition has lasted long enough.
type Verdict struct {
	Node  *corev1.Node
	Claim *karpv1.NodeClaim
	// Symptom is a phrase such as "Ready has been False for 30m0s or more".
	Symptom string
	// Cause is empty if the node is to be replaced now. Obstacle words it.
	Cause    Cause
	Obstacle string
}

// Plan judges every node of a cluster, and returns verdicts in the order of their
// names. A node counts towards the limits from the moment that it is unhealthy.
func Plan(cloud *catalog.Cloud, now time.Time, own Triggers, nodes []*corev1.Node, claims []*karpv1.NodeClaim, shifted func(zone string) bool) []Verdict {
	// The user's triggers come first, where find looks first.
	triggers := slices.Concat(own, defaults)
	claimOf := map[string]*karpv1.NodeClaim{}
	for _, claim := range claims {
		if claim.Status.ProviderID != "" && cloud.Manages(claim.Spec.NodeClassRef) {
			claimOf[claim.Status.ProviderID] = claim
		}
	}
	nodesOf := lo.CountValuesBy(nodes, func(node *corev1.Node) string { return node.Spec.ProviderID })

	var verdicts []Verdict
	health := &Health{pools: map[string]tally{}}
	for _, node := range nodes {
		verdict, unhealthy := examine(now, triggers, node)
		claim := claimOf[node.Spec.ProviderID]
		if claim == nil {
			health.count("", unhealthy)
			continue
		}
		health.count(kube.PoolName(claim), unhealthy)
		underWay := claim.DeletionTimestamp != nil && drain.Expired(drain.Deadline(claim), now)
		// Of two Nodes with one instance, the unhealthy one may be a leftover.
		if verdict.Symptom != "" && !underWay && nodesOf[node.Spec.ProviderID] == 1 {
			verdict.Node, verdict.Claim = node, claim
			verdicts = append(verdicts, verdict)
		}
	}
	for i := range verdicts {
		switch v := &verdicts[i]; {
		case v.Cause != "":
		case shifted(v.Claim.Labels[corev1.LabelTopologyZone]):
			v.Cause, v.Obstacle = ZoneShifted, "the cluster is shifted away from its zone"
		default:
			v.Cause, v.Obstacle = health.Obstacle(kube.PoolName(v.Claim))
		}
	}
	slices.SortFunc(verdicts, func(a, b Verdict) int { return cmp.Compare(a.Node.Name, b.Node.Name) })
	return verdicts
}

// examine gives the verdict a symptom if a condition has lasted long enough.
func examine(now time.Time, triggers Triggers, node *corev1.Node) (verdict Verdict, unhealthy bool) {
	for _, c := range node.Status.Conditions {
		trigger, listed := triggers.find(c.Type, c.Status)
		unhealthy = unhealthy || listed
		if !listed || c.LastTransitionTime.IsZero() || now.Sub(c.LastTransitionTime.Time) < trigger.After {
			continue
		}
		verdict = Verdict{Symptom: fmt.Sprintf("%s has been %s for %s or more", c.Type, c.Status, trigger.After)}
		// Ready cannot go stale, as the control plane makes it Unknown. Any other
		// condition stays as it is when its agent stops.
		if c.Type == corev1.NodeReady || c.LastHeartbeatTime.IsZero() || now.Sub(c.LastHeartbeatTime.Time) <= maxSilence {
			return verdict, true
		}
		verdict.Cause, verdict.Obstacle = StaleCondition, fmt.Sprintf("its lastHeartbeatTime is over %s old; check the agent that reports it", maxSilence)
	}
	return verdict, unhealthy
}
