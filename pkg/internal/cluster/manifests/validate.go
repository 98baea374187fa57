package manifests

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/kube/strict"
)

// checker keeps the first fault of an object. It checks only what bears on
// scheduling and what every API server refuses, so a dump always passes.
type checker struct{ strict.Checker }

func validate(object metav1.Object) error {
	if object.GetName() == "" && object.GetGenerateName() == "" {
		return errors.New("metadata.name is missing")
	}
	var c checker
	c.name(object.GetNamespace(), "metadata.namespace")
	c.name(cmp.Or(object.GetName(), object.GetGenerateName()), "metadata.name")
	switch o := object.(type) {
	case *corev1.Pod:
		c.podSpec(&o.Spec, "spec")
	case *appsv1.DaemonSet:
		c.podSpec(&o.Spec.Template.Spec, "spec.template.spec")
	case *corev1.PodTemplate:
		c.podSpec(&o.Template.Spec, "template.spec")
	case *policyv1.PodDisruptionBudget:
		c.selector(o.Spec.Selector, "spec.selector")
		_, err := kube.DesiredHealthy(&o.Spec, 0)
		c.Require(err == nil, "spec.minAvailable and spec.maxUnavailable must be a whole number or a percentage such as 25%%")
	default:
		if w := asWorkload(object); w != nil {
			c.Require(w.replicas >= 0, "%s is negative", w.replicasField)
			c.selector(w.selector, "spec.selector")
			c.podSpec(&w.template.Spec, "spec.template.spec")
			for i := range w.claimTemplates {
				c.name(w.claimTemplates[i].Name, fmt.Sprintf("spec.volumeClaimTemplates[%d].metadata.name", i))
			}
		}
	}
	return c.Err
}

// name bounds a name, which expansion copies once for every replica.
func (c *checker) name(name, path string) {
	const longest = 253
	c.Require(len(name) <= longest, "%s is longer than %d characters", path, longest)
}

func (c *checker) podSpec(spec *corev1.PodSpec, path string) {
	c.Require(len(spec.Containers) > 0, "%s.containers is missing; a pod needs at least one", path)
	for i := range spec.Containers {
		c.resources(&spec.Containers[i].Resources, fmt.Sprintf("%s.containers[%d].resources", path, i))
	}
	for i := range spec.InitContainers {
		c.resources(&spec.InitContainers[i].Resources, fmt.Sprintf("%s.initContainers[%d].resources", path, i))
	}
	for i := range spec.Volumes {
		c.name(spec.Volumes[i].Name, fmt.Sprintf("%s.volumes[%d].name", path, i))
	}
	if spec.Resources != nil {
		c.resources(spec.Resources, path+".resources")
	}
	c.amounts(spec.Overhead, path+".overhead")
	for i, toleration := range spec.Tolerations {
		at := fmt.Sprintf("%s.tolerations[%d]", path, i)
		strict.OneOf(&c.Checker, at+".operator", toleration.Operator, "", "Equal", "Exists", "Gt", "Lt")
		strict.OneOf(&c.Checker, at+".effect", toleration.Effect, "", "NoSchedule", "PreferNoSchedule", "NoExecute")
	}
	for i, spread := range spec.TopologySpreadConstraints {
		at := fmt.Sprintf("%s.topologySpreadConstraints[%d]", path, i)
		c.Require(spread.MaxSkew > 0, "%s.maxSkew must be 1 or more", at)
		c.Require(spread.TopologyKey != "", "%s.topologyKey is missing", at)
		strict.OneOf(&c.Checker, at+".whenUnsatisfiable", spread.WhenUnsatisfiable, "DoNotSchedule", "ScheduleAnyway")
		strict.OneOf(&c.Checker, at+".nodeAffinityPolicy", lo.FromPtr(spread.NodeAffinityPolicy), "", "Honor", "Ignore")
		strict.OneOf(&c.Checker, at+".nodeTaintsPolicy", lo.FromPtr(spread.NodeTaintsPolicy), "", "Honor", "Ignore")
		c.selector(spread.LabelSelector, at+".labelSelector")
	}
	if spec.Affinity != nil {
		c.affinity(spec.Affinity, path+".affinity")
	}
}

func (c *checker) resources(resources *corev1.ResourceRequirements, path string) {
	c.amounts(resources.Requests, path+".requests")
	c.amounts(resources.Limits, path+".limits")
}

func (c *checker) amounts(list corev1.ResourceList, path string) {
	for _, name := range slices.Sorted(maps.Keys(list)) {
		amount := list[name]
		c.Require(amount.Sign() >= 0, "%s.%s is negative", path, name)
	}
}

const (
	requiredTerms  = ".requiredDuringSchedulingIgnoredDuringExecution"
	preferredTerms = ".preferredDuringSchedulingIgnoredDuringExecution"
)

func (c *checker) affinity(affinity *corev1.Affinity, path string) {
	if node := affinity.NodeAffinity; node != nil {
		for i, term := range lo.FromPtr(node.RequiredDuringSchedulingIgnoredDuringExecution).NodeSelectorTerms {
			c.nodeTerm(term, fmt.Sprintf("%s.nodeAffinity%s.nodeSelectorTerms[%d]", path, requiredTerms, i))
		}
		for i, term := range node.PreferredDuringSchedulingIgnoredDuringExecution {
			c.nodeTerm(term.Preference, fmt.Sprintf("%s.nodeAffinity%s[%d].preference", path, preferredTerms, i))
		}
	}
	c.podTerms(lo.FromPtr(affinity.PodAffinity), path+".podAffinity")
	c.podTerms(corev1.PodAffinity(lo.FromPtr(affinity.PodAntiAffinity)), path+".podAntiAffinity")
}

func (c *checker) nodeTerm(term corev1.NodeSelectorTerm, path string) {
	for i, expression := range term.MatchExpressions {
		strict.OneOf(&c.Checker, fmt.Sprintf("%s.matchExpressions[%d].operator", path, i), expression.Operator, "In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt")
	}
}

func (c *checker) podTerms(terms corev1.PodAffinity, path string) {
	check := func(term corev1.PodAffinityTerm, at string) {
		c.Require(term.TopologyKey != "", "%s.topologyKey is missing", at)
		c.selector(term.LabelSelector, at+".labelSelector")
		c.selector(term.NamespaceSelector, at+".namespaceSelector")
	}
	for i, term := range terms.RequiredDuringSchedulingIgnoredDuringExecution {
		check(term, fmt.Sprintf("%s%s[%d]", path, requiredTerms, i))
	}
	for i, term := range terms.PreferredDuringSchedulingIgnoredDuringExecution {
		check(term.PodAffinityTerm, fmt.Sprintf("%s%s[%d].podAffinityTerm", path, preferredTerms, i))
	}
}

func (c *checker) selector(selector *metav1.LabelSelector, path string) {
	for i, expression := range lo.FromPtr(selector).MatchExpressions {
		strict.OneOf(&c.Checker, fmt.Sprintf("%s.matchExpressions[%d].operator", path, i), expression.Operator, "In", "NotIn", "Exists", "DoesNotExist")
	}
}
