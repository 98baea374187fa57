package quality

import (
	"fmt"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/descheduler"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// Fault returns a phrase on why, under one rule of the policy, pod should not be on
// node, or "". The pod is bound there, or has no node.
func (j *Judge) Fault(rule *descheduler.Rule, pod *model.Pod, node *model.Node) (phrase string) {
	switch rule.Strategy {
	case descheduler.NodeTaints:
		phrase = j.taintFault(rule, pod.Object, node)
	case descheduler.NodeAffinity:
		if rule.RequiredAffinity && !pod.Class.Filter.Affinity.Accepts(node) && requiresAffinity(pod.Object) {
			phrase = "the node no longer matches its required node affinity"
		}
	case descheduler.PodAntiAffinity:
		phrase = j.antiAffinityFault(pod, node)
	default:
	}
	if phrase == "" || !rule.Covers(pod.Object) || !j.Selected(node) {
		return ""
	}
	return phrase
}

// Faulty reports whether any rule of the policy finds a fault.
func (j *Judge) Faulty(pod *model.Pod, node *model.Node) bool {
	return j.Policy != nil && slices.ContainsFunc(j.Policy.Rules, func(rule *descheduler.Rule) bool { return j.Fault(rule, pod, node) != "" })
}

func requiresAffinity(pod *corev1.Pod) bool {
	affinity := pod.Spec.Affinity
	return affinity != nil && affinity.NodeAffinity != nil && affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil
}

// Unhealthy reports whether a node has one of the Conditions.
func (j *Judge) Unhealthy(node *model.Node) bool {
	return node.Object != nil && slices.ContainsFunc(node.Object.Status.Conditions, func(c corev1.NodeCondition) bool {
		return slices.Contains(j.Conditions, Condition{c.Type, c.Status})
	})
}

func (j *Judge) taintFault(rule *descheduler.Rule, pod *corev1.Pod, node *model.Node) string {
	repels := func(taint corev1.Taint) bool { return rule.CountsTaint(taint) && !kube.Tolerates(&pod.Spec, taint) }
	for _, taint := range node.Taints {
		// A cordon asks only that no pod be added, and a node on its way out has its own drain.
		if taint.Key != corev1.TaintNodeUnschedulable && taint.Key != karpv1.DisruptedTaintKey && taint.Key != stowage.OutgoingTaintKey && repels(taint) {
			return "it does not tolerate the node's taint " + taint.ToString()
		}
	}
	if node.Object == nil {
		return ""
	}
	for _, condition := range node.Object.Status.Conditions {
		if slices.Contains(j.Conditions, Condition{condition.Type, condition.Status}) &&
			repels(corev1.Taint{Key: stowage.ConditionTaintKey, Value: string(condition.Type), Effect: corev1.TaintEffectNoSchedule}) {
			return fmt.Sprintf("the node has the condition %s=%s", condition.Type, condition.Status)
		}
	}
	return ""
}

// antiAffinityFault passes over terminating pods, whose leaving is repair enough.
func (j *Judge) antiAffinityFault(pod *model.Pod, node *model.Node) string {
	for i := range pod.Class.Rules {
		rule := &pod.Class.Rules[i]
		if rule.Cause != plan.CausePodAntiAffinity || rule.Soft || rule.Mirror || !rule.Counter.Sees(node) {
			continue
		}
		others := int(rule.Counter.At(node))
		if rule.Self && pod.Node != nil {
			others--
		}
		if others > 0 && others > lo.CountBy(j.terminating, func(other *model.Pod) bool {
			return other.Node != nil && other.Node.Domains[rule.Key().ID] == node.Domains[rule.Key().ID] && other.Class.CountedBy(rule.Counter)
		}) {
			return fmt.Sprintf("it shares its %s with a pod that it must avoid (%s)", rule.Key().Label, rule.Subject)
		}
	}
	return ""
}
