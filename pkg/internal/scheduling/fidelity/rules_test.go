package fidelity_test

import (
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/planner/plantest"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// rule is one thing that can keep a pod off a node.
type rule struct {
	name string
	// cause limits the rejections that count, unless it is empty.
	cause plan.Cause
	// lift takes the rule out of a cluster. It replaces objects, and changes none.
	lift func(*model.Cluster)
}

// rejections counts the nodes that kube-scheduler refused a pod, and that the simulator
// accepts once the rule alone is lifted. A rejection that has a second cause does not
// count, since it would hide a fault in this rule.
func (r rule) rejections(result comparison) (count int) {
	cluster := *result.cluster
	r.lift(&cluster)
	lifted := simulate(&cluster)
	for pod, answer := range result.real {
		count += lo.CountBy(lifted.accepted(pod), func(node string) bool {
			cause := result.simulated[pod][node]
			return !slices.Contains(answer.accepted, node) && cause != "" && (r.cause == "" || r.cause == cause)
		})
	}
	return count
}

func edited[T interface{ DeepCopy() T }](objects []T, edit func(T)) []T {
	return lo.Map(objects, func(object T, _ int) T {
		object = object.DeepCopy()
		edit(object)
		return object
	})
}

func onNodes(edit func(*corev1.Node)) func(*model.Cluster) {
	return func(c *model.Cluster) { c.Nodes = edited(c.Nodes, edit) }
}

func onPods(edit func(*corev1.Pod)) func(*model.Cluster) {
	return func(c *model.Cluster) { c.Pods = edited(c.Pods, edit) }
}

func onVolumes(edit func(*corev1.PersistentVolume)) func(*model.Cluster) {
	return func(c *model.Cluster) { c.PVs = edited(c.PVs, edit) }
}

func onClaims(edit func(*corev1.PersistentVolumeClaim)) func(*model.Cluster) {
	return func(c *model.Cluster) { c.PVCs = edited(c.PVCs, edit) }
}

func onSpreads(edit func(*corev1.TopologySpreadConstraint)) func(*model.Cluster) {
	return onPods(func(pod *corev1.Pod) {
		for i := range pod.Spec.TopologySpreadConstraints {
			edit(&pod.Spec.TopologySpreadConstraints[i])
		}
	})
}

func onAffinity(edit func(affinity *corev1.Affinity, pending bool)) func(*model.Cluster) {
	return onPods(func(pod *corev1.Pod) {
		if pod.Spec.Affinity != nil {
			edit(pod.Spec.Affinity, pod.Spec.NodeName == "")
		}
	})
}

// onTerms edits the required terms of pod affinity and anti-affinity.
func onTerms(edit func(*corev1.PodAffinityTerm)) func(*model.Cluster) {
	return onAffinity(func(a *corev1.Affinity, _ bool) {
		for _, terms := range [][]corev1.PodAffinityTerm{
			lo.FromPtr(a.PodAffinity).RequiredDuringSchedulingIgnoredDuringExecution, lo.FromPtr(a.PodAntiAffinity).RequiredDuringSchedulingIgnoredDuringExecution,
		} {
			for i := range terms {
				edit(&terms[i])
			}
		}
	})
}

func onInitContainers(sidecars bool, edit func(*corev1.Container)) func(*model.Cluster) {
	return onPods(func(pod *corev1.Pod) {
		for i := range pod.Spec.InitContainers {
			if container := &pod.Spec.InitContainers[i]; sidecars == (container.RestartPolicy != nil) {
				edit(container)
			}
		}
	})
}

func plenty(name string) func(*model.Cluster) {
	return onNodes(func(node *corev1.Node) {
		node.Status.Allocatable = lo.Assign(node.Status.Allocatable, plantest.Resources(name, "1T"))
	})
}

func untainted(effect corev1.TaintEffect) func(*model.Cluster) {
	return onNodes(func(node *corev1.Node) {
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Effect == effect })
	})
}

var everyKey = onNodes(func(node *corev1.Node) {
	node.Labels = lo.Assign(map[string]string{plantest.Zone: plantest.A, plantest.Host: node.Name, rack: "1"}, node.Labels)
})

// forgetKeys undoes what the API server made of matchLabelKeys or mismatchLabelKeys.
func forgetKeys(selector *metav1.LabelSelector, keys *[]string) {
	if selector != nil {
		selector.MatchExpressions = slices.DeleteFunc(selector.MatchExpressions, func(e metav1.LabelSelectorRequirement) bool { return slices.Contains(*keys, e.Key) })
	}
	*keys = nil
}

func opposite(policy *corev1.NodeInclusionPolicy, usual corev1.NodeInclusionPolicy) *corev1.NodeInclusionPolicy {
	honors := lo.FromPtrOr(policy, usual) == corev1.NodeInclusionPolicyHonor
	return new(lo.Ternary(honors, corev1.NodeInclusionPolicyIgnore, corev1.NodeInclusionPolicyHonor))
}

func withoutTerminating(c *model.Cluster) {
	c.Pods = lo.Filter(c.Pods, func(pod *corev1.Pod, _ int) bool { return pod.DeletionTimestamp == nil })
}

func noRequests(container *corev1.Container) { container.Resources.Requests = nil }

var rules = []rule{
	{"CPU", "", plenty("cpu")},
	{"memory", "", plenty("memory")},
	{"ephemeral storage", "", plenty("ephemeral-storage")},
	{"an extended resource", "", plenty(plantest.GPU)},
	{"pod slots", "", plenty("pods")},
	{"init containers", "", onInitContainers(false, noRequests)},
	{"sidecars", "", onInitContainers(true, noRequests)},
	{"overhead", "", onPods(func(pod *corev1.Pod) { pod.Spec.Overhead = nil })},
	{"pod-level requests", "", onPods(func(pod *corev1.Pod) { pod.Spec.Resources = nil })},
	{"a resize in progress", "", onPods(func(pod *corev1.Pod) { pod.Status = corev1.PodStatus{Phase: pod.Status.Phase} })},
	{"a terminating pod's room", plan.CauseResources, withoutTerminating},

	{"NoSchedule taints", plan.CauseTaint, untainted(corev1.TaintEffectNoSchedule)},
	{"NoExecute taints", plan.CauseTaint, untainted(corev1.TaintEffectNoExecute)},
	{"cordons", plan.CauseTaint, onNodes(func(node *corev1.Node) { node.Spec.Unschedulable = false })},
	{"nodeSelector", plan.CauseNodeAffinity, onPods(func(pod *corev1.Pod) { pod.Spec.NodeSelector = nil })},
	{"node affinity", plan.CauseNodeAffinity, onAffinity(func(a *corev1.Affinity, _ bool) { a.NodeAffinity = nil })},
	{"host ports", "", onPods(func(pod *corev1.Pod) { pod.Spec.Containers[0].Ports = nil })},
	{"a sidecar's host ports", "", onInitContainers(true, func(c *corev1.Container) { c.Ports = nil })},

	{"spread: maxSkew", "", onSpreads(func(c *corev1.TopologySpreadConstraint) { c.MaxSkew = 1000 })},
	{"spread: minDomains", "", onSpreads(func(c *corev1.TopologySpreadConstraint) { c.MinDomains = nil })},
	{"spread: matchLabelKeys", "", onSpreads(func(c *corev1.TopologySpreadConstraint) { forgetKeys(c.LabelSelector, &c.MatchLabelKeys) })},
	{"spread: nodeAffinityPolicy", "", onSpreads(func(c *corev1.TopologySpreadConstraint) {
		c.NodeAffinityPolicy = opposite(c.NodeAffinityPolicy, corev1.NodeInclusionPolicyHonor)
	})},
	{"spread: nodeTaintsPolicy", "", onSpreads(func(c *corev1.TopologySpreadConstraint) {
		c.NodeTaintsPolicy = opposite(c.NodeTaintsPolicy, corev1.NodeInclusionPolicyIgnore)
	})},
	{"spread: a key that nodes lack", plan.CauseTopologySpread, everyKey},
	{"spread: a terminating pod not counting", "", onPods(func(pod *corev1.Pod) { pod.DeletionTimestamp = nil })},

	{"pod affinity", "", onAffinity(func(a *corev1.Affinity, _ bool) { a.PodAffinity = nil })},
	{"pod affinity: a key that nodes lack", plan.CausePodAffinity, everyKey},
	{"the pod's own anti-affinity", "", onAffinity(func(a *corev1.Affinity, pending bool) {
		a.PodAntiAffinity = lo.Ternary(pending, nil, a.PodAntiAffinity)
	})},
	{"a running pod's anti-affinity", "", onAffinity(func(a *corev1.Affinity, pending bool) {
		a.PodAntiAffinity = lo.Ternary(pending, a.PodAntiAffinity, nil)
	})},
	{"anti-affinity with a terminating pod", plan.CausePodAntiAffinity, withoutTerminating},
	{"terms: namespaces", "", onTerms(func(t *corev1.PodAffinityTerm) { t.Namespaces = nil })},
	{"terms: namespaceSelector", "", onTerms(func(t *corev1.PodAffinityTerm) { t.NamespaceSelector = nil })},
	{"terms: matchLabelKeys", "", onTerms(func(t *corev1.PodAffinityTerm) { forgetKeys(t.LabelSelector, &t.MatchLabelKeys) })},
	{"terms: mismatchLabelKeys", "", onTerms(func(t *corev1.PodAffinityTerm) { forgetKeys(t.LabelSelector, &t.MismatchLabelKeys) })},

	{"a bound volume's node affinity", "", onVolumes(func(v *corev1.PersistentVolume) {
		v.Spec.NodeAffinity = lo.Ternary(v.Status.Phase == corev1.VolumeBound, nil, v.Spec.NodeAffinity)
	})},
	{"a bound volume's zone label", "", onVolumes(func(v *corev1.PersistentVolume) { v.Labels = nil })},
	{"a free volume's node affinity", "", onVolumes(func(v *corev1.PersistentVolume) {
		v.Spec.NodeAffinity = lo.Ternary(v.Status.Phase == corev1.VolumeBound, v.Spec.NodeAffinity, nil)
	})},
	{"allowedTopologies", "", func(c *model.Cluster) {
		c.StorageClasses = edited(c.StorageClasses, func(class *storagev1.StorageClass) { class.AllowedTopologies = nil })
	}},
	{"published storage capacity", "", func(c *model.Cluster) { c.CSIDrivers = nil }},
	{"a claim's selected node", "", onClaims(func(c *corev1.PersistentVolumeClaim) {
		c.Annotations = lo.Ternary(c.Spec.VolumeName == "", nil, c.Annotations)
	})},
	{"an unbound claim that does not wait", "", func(c *model.Cluster) {
		c.StorageClasses = edited(c.StorageClasses, func(class *storagev1.StorageClass) {
			class.VolumeBindingMode = new(storagev1.VolumeBindingWaitForFirstConsumer)
		})
	}},
	{"attach limits", plan.CauseResources, func(c *model.Cluster) { c.CSINodes = nil }},
	{"a disk that another pod names", plan.CauseVolume, onPods(func(pod *corev1.Pod) {
		pod.Spec.Volumes = slices.DeleteFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim == nil })
	})},
	{"leftover attachments", "", func(c *model.Cluster) { c.VolumeAttachments = nil }},
	{"ReadWriteOncePod", "", onClaims(func(c *corev1.PersistentVolumeClaim) {
		c.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	})},
}
