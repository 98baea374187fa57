package diagnose

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-sh/stowage/pkg/internal/explain"
	"github.com/stowage-sh/stowage/pkg/internal/kube/resources"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling/supply"
)

// foreignKey matches the labels that Kubernetes, EKS or the autoscaler give a meaning.
var foreignKey = regexp.MustCompile(`(^|\.)(kubernetes\.io|k8s\.io|karpenter\.sh|k8s\.aws|amazonaws\.com|aws\.com)/`)

// replicas reports whether two pods are one, or come from one template.
func replicas(a, b *corev1.Pod) bool {
	owner := model.OwnerOf(a)
	return a.Namespace == b.Namespace && (a.Name == b.Name || owner != "" && owner == model.OwnerOf(b))
}

// podEdit changes a pod and its replicas, as an edit of their template comes to do.
func podEdit(pod *model.Pod, field string, size float64, action string, change func(*corev1.PodSpec)) edit {
	return edit{Change: Change{"Pod", pod.Name, action}, field: field, size: size, apply: func(cluster *model.Cluster) {
		for i, other := range cluster.Pods {
			if replicas(pod.Object, other) {
				cluster.Pods[i] = other.DeepCopy()
				change(&cluster.Pods[i].Spec)
			}
		}
	}}
}

func tolerate(pod *model.Pod, taint corev1.Taint) edit {
	return podEdit(pod, "toleration "+taint.ToString(), sizeGrant, "tolerate the taint "+taint.ToString(), func(spec *corev1.PodSpec) {
		spec.Tolerations = append(spec.Tolerations, corev1.Toleration{Key: taint.Key, Value: taint.Value, Effect: taint.Effect})
	})
}

// selectorFixes returns the alternatives that make one selector accept a node of the offer.
func (c *checker) selectorFixes(old corev1.NodeSelectorRequirement, offer *supply.Offer) []fix {
	text, labels := explain.Selector(old), offer.Template.Node.Labels
	key := cmp.Or(c.nearKey(old.Key), old.Key)
	restate := func(values []string, size float64) edit {
		with := corev1.NodeSelectorRequirement{Key: key, Operator: old.Operator, Values: values}
		return podEdit(c.pod, text, size, fmt.Sprintf("change the selector %s to %s", text, explain.Selector(with)),
			func(spec *corev1.PodSpec) { replaceSelector(spec, old, with) })
	}
	edits := []edit{podEdit(c.pod, text, sizeDrop, "remove the selector "+text, func(spec *corev1.PodSpec) { replaceSelector(spec, old) })}

	value, has := labels[key]
	if !has {
		value, has = offer.Label(key)
	}
	listed := old.Operator == corev1.NodeSelectorOpIn && len(old.Values) > 0
	switch {
	case !has || key == corev1.LabelHostname:
	case explain.AllowsAny(old, value):
		edits = append(edits, restate(old.Values, sizeTypo))
	case listed:
		edits = append(edits, restate([]string{value}, lo.Ternary(explain.Misspelt(old, value), sizeTypo, sizeRelax)))
	}
	if listed && !lo.HasKey(labels, old.Key) && !foreignKey.MatchString(old.Key) {
		edits = append(edits, addLabel(offer.Template.NodePool.Name, old.Key, old.Values[0]))
	}
	return anyOf(edits...)
}

// replaceSelector puts at most one selector in the place of another.
func replaceSelector(spec *corev1.PodSpec, old corev1.NodeSelectorRequirement, with ...corev1.NodeSelectorRequirement) {
	if value, has := spec.NodeSelector[old.Key]; has && old.Operator == corev1.NodeSelectorOpIn && slices.Equal(old.Values, []string{value}) {
		delete(spec.NodeSelector, old.Key)
		for _, r := range with {
			spec.NodeSelector[r.Key] = r.Values[0]
		}
	}
	affinity := lo.FromPtr(spec.Affinity).NodeAffinity
	terms := lo.FromPtr(lo.FromPtr(affinity).RequiredDuringSchedulingIgnoredDuringExecution).NodeSelectorTerms
	for i := range terms {
		term := &terms[i]
		if !slices.ContainsFunc(slices.Concat(term.MatchFields, term.MatchExpressions), sameAs(old)) {
			continue
		}
		term.MatchFields = slices.DeleteFunc(term.MatchFields, sameAs(old))
		term.MatchExpressions = append(slices.DeleteFunc(term.MatchExpressions, sameAs(old)), with...)
		// An empty term would match no node, where it is meant to match all.
		if len(term.MatchFields)+len(term.MatchExpressions) == 0 {
			affinity.RequiredDuringSchedulingIgnoredDuringExecution = nil
		}
	}
}

func dropNodeAffinity(pod *model.Pod) edit {
	return podEdit(pod, "nodeAffinity", sizeDrop, "remove the required node affinity", func(spec *corev1.PodSpec) {
		if affinity := lo.FromPtr(spec.Affinity).NodeAffinity; affinity != nil {
			affinity.RequiredDuringSchedulingIgnoredDuringExecution = nil
		}
	})
}

// lowerRequest cuts what the pod asks for in all to a round figure within room.
func lowerRequest(pod *model.Pod, name corev1.ResourceName, need, room int64) []fix {
	essential := name == corev1.ResourceCPU || name == corev1.ResourceMemory
	if explain.InBytes(name) {
		room -= room % (1 << 20)
	}
	if essential && room <= 0 {
		return nil
	}
	action := fmt.Sprintf("lower the request for %s from %s to %s", name, explain.Amount(name, need), explain.Amount(name, room))
	if room == 0 {
		action = fmt.Sprintf("remove the request for %s", name)
	}
	size := sizeWiden + 1 - float64(room)/float64(need)
	return anyOf(podEdit(pod, "request "+string(name), size, action, func(spec *corev1.PodSpec) {
		// take cuts a request to what is left, and returns the rest.
		take := func(requests corev1.ResourceList, left int64) int64 {
			own, has := requests[name]
			kept := min(resources.Amount(name, own), left)
			if has {
				requests[name] = resources.Quantity(name, kept)
			}
			return left - kept
		}
		left := max(0, room-resources.Amount(name, spec.Overhead[name]))
		take(lo.FromPtr(spec.Resources).Requests, left)
		for _, container := range spec.InitContainers {
			if rest := take(container.Resources.Requests, left); container.RestartPolicy != nil {
				left = rest
			}
		}
		for _, container := range spec.Containers {
			left = take(container.Resources.Requests, left)
		}
	}))
}
