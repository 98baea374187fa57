package watcher

import (
	"fmt"
	"maps"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const (
	ownDomain     = "stowage.sh/"
	outgoingTaint = ownDomain + "outgoing"
)

// passingTaints are those that must go again, each with the longest that the manual
// lets it stay on a node that is not being deleted, plus 3 minutes for outages.
var passingTaints = map[string]time.Duration{
	disruptedTaint:              18 * time.Minute,
	"karpenter.sh/unregistered": 18 * time.Minute,
	ownDomain + "reserved":      18 * time.Minute,
	ownDomain + "rebalancing":   5 * time.Minute,
}

// checkTaints judges a taint's stay when it ends. One that never does is a leftover.
func (r *replay) checkTaints(node *corev1.Node) {
	before, now := r.taintedAt[node.Name], map[string]time.Time{}
	for _, taint := range node.Spec.Taints {
		if passingTaints[taint.Key] > 0 && !r.leaving() {
			if now[taint.Key] = before[taint.Key]; now[taint.Key].IsZero() {
				now[taint.Key] = r.seenAt
			}
		}
	}
	for key, since := range before {
		if _, stays := now[key]; !stays && !since.IsZero() && r.seenAt.Sub(since) > passingTaints[key] {
			r.fault("the node %s had kept the taint %s for over %s", node.Name, key, passingTaints[key])
		}
	}
	r.taintedAt[node.Name] = now
}

func (r *replay) leftover(format string, args ...any) {
	r.Leftovers = append(r.Leftovers, fmt.Errorf(format, args...))
}

func (r *replay) findLeftovers() {
	claims := map[string]*unstructured.Unstructured{}
	for _, claim := range r.present {
		claims[providerIDOf(claim)] = claim
		r.findOnClaim(claim)
	}
	joined := map[string]bool{}
	for _, node := range r.nodes {
		joined[node.Spec.ProviderID] = true
		r.findOnNode(node, claims[node.Spec.ProviderID])
	}
	for id, i := range r.instances {
		if i.Alive && (claims[id] == nil || !joined[id]) {
			r.leftover("the instance %s runs without a NodeClaim or a Node", id)
		}
	}
	for _, pod := range r.pods {
		if pod.Spec.NodeName == "" {
			r.leftover("the pod %s/%s is not bound", pod.Namespace, pod.Name)
		} else if !isReady(pod) {
			r.leftover("the pod %s/%s is not ready", pod.Namespace, pod.Name)
		}
	}
	for _, pod := range r.terminating {
		r.leftover("the pod %s/%s has yet to go", pod.Namespace, pod.Name)
	}
}

func (r *replay) findOnClaim(claim *unstructured.Unstructured) {
	if claim.GetDeletionTimestamp() != nil {
		r.leftover("the deleted NodeClaim %s keeps the finalizers %v", claim.GetName(), claim.GetFinalizers())
		return
	}
	if _, initialized := trueCondition(claim, "Initialized"); !initialized {
		r.leftover("the NodeClaim %s is not initialized", claim.GetName())
		return
	}
	if i := r.instances[providerIDOf(claim)]; i == nil || !i.Alive {
		r.leftover("the NodeClaim %s has no running instance", claim.GetName())
	}
	if _, marked := trueCondition(claim, "DisruptionReason"); marked {
		r.leftover("the NodeClaim %s keeps the condition DisruptionReason", claim.GetName())
	}
	for key := range maps.Keys(claim.GetAnnotations()) {
		if strings.HasPrefix(key, ownDomain) {
			r.leftover("the NodeClaim %s keeps the annotation %s", claim.GetName(), key)
		}
	}
}

func (r *replay) findOnNode(node *corev1.Node, claim *unstructured.Unstructured) {
	switch {
	case node.DeletionTimestamp != nil:
		r.leftover("the deleted node %s keeps the finalizers %v", node.Name, node.Finalizers)
		return
	case claim == nil:
		r.leftover("the node %s has no NodeClaim", node.Name)
		return
	case node.Spec.Unschedulable:
		r.leftover("the node %s is cordoned", node.Name)
	}
	// A drifted node that a pod keeps is rightly marked for as long as it stays.
	_, drifted := trueCondition(claim, "Drifted")
	for _, taint := range node.Spec.Taints {
		if passingTaints[taint.Key] > 0 || taint.Key == outgoingTaint && taint.Effect == corev1.TaintEffectNoSchedule && !drifted {
			r.leftover("the node %s keeps the taint %s", node.Name, taint.Key)
		}
	}
}

func trueCondition(object *unstructured.Unstructured, kind string) (reason string, found bool) {
	field, _, _ := unstructured.NestedFieldNoCopy(object.Object, "status", "conditions")
	conditions, _ := field.([]any)
	for _, item := range conditions {
		if condition, _ := item.(map[string]any); condition["type"] == kind && condition["status"] == "True" {
			reason, _ = condition["reason"].(string)
			return reason, true
		}
	}
	return "", false
}
