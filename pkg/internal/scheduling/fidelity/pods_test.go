package fidelity_test

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	. "github.com/stowage-sh/stowage/pkg/internal/planner/plantest"
)

const image = "example.com/app"

var apps = []string{"web", "db", "cache"}

func (g *generator) pod(name string) *corev1.Pod {
	pod := Pod(name, Namespace(one(g.dice, "default", "default", "default", "default", "blue", "green")), Labelled("app", one(g.dice, apps...)),
		Size(one(g.dice, "0", "100m", "250m", "500m"), one(g.dice, "0", "128Mi", "500M", "1Gi")))
	pod.Spec.Containers[0].Image = image
	if g.percent(85) {
		pod.Labels["version"] = one(g.dice, "1", "2")
	}
	if g.percent(40) {
		pod.Labels["tier"] = one(g.dice, "front", "back")
	}
	return pod
}

// sometimes applies each feature with its chance in percent.
func (g *generator) sometimes(pod *corev1.Pod, features ...feature) *corev1.Pod {
	for _, f := range features {
		if g.percent(f.chance) {
			f.apply(pod)
		}
	}
	return pod
}

type feature struct {
	chance int
	apply  PodOption
}

// tenant is a pod that has a node. It may break that node's rules, as a pod can after a change.
func (g *generator) tenant(name string) *corev1.Pod {
	pod := g.pod(name)
	pod.Spec.NodeName = one(g.dice, g.nodes...)
	return g.sometimes(pod, feature{8, g.large}, feature{8, g.initContainers}, feature{4, overhead}, feature{25, g.ports},
		feature{5, g.antiAffinity}, feature{5, g.affinity}, feature{5, g.spreads}, feature{35, g.tenantVolumes},
		feature{6, g.resizing}, feature{10, g.relabelled}, feature{30, g.ending})
}

// probe is a pending pod. Most have few rules, so that a single one decides.
func (g *generator) probe(name string) *corev1.Pod {
	return g.sometimes(g.pod(name), feature{10, g.large}, feature{10, g.initContainers}, feature{8, overhead}, feature{5, g.podLevel},
		feature{15, g.ports}, feature{45, g.tolerations}, feature{5, g.nodeSelector}, feature{12, g.nodeAffinity},
		feature{42, g.spreads}, feature{13, g.affinity}, feature{18, g.antiAffinity}, feature{32, g.probeVolumes},
		feature{8, g.preferences}, feature{3, g.relabelled})
}

func (g *generator) large(pod *corev1.Pod) {
	resources := &pod.Spec.Containers[0].Resources
	extra := one(g.dice, Resources("cpu", one(g.dice, "1500m", "2", "3")), Resources("memory", one(g.dice, "3Gi", "4Gi", "7G")),
		Resources(GPU, one(g.dice, "1", "2")), Resources("ephemeral-storage", one(g.dice, "12Gi", "20Gi", "21Gi")))
	// The API server copies a limit to a missing request.
	resources.Limits = extra
	maps.DeleteFunc(resources.Requests, func(name corev1.ResourceName, _ resource.Quantity) bool { return !extra.Name(name, "").IsZero() })
}

func (g *generator) initContainers(pod *corev1.Pod) {
	for i := range g.between(1, 3) {
		container := corev1.Container{Name: fmt.Sprint("init-", i), Image: image}
		container.Resources.Requests = Resources("cpu", one(g.dice, "500m", "1", "2"), "memory", one(g.dice, "64Mi", "2Gi"))
		if g.percent(50) {
			container.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		}
		if g.percent(40) {
			container.Ports = []corev1.ContainerPort{{ContainerPort: int32(80 + i), HostPort: int32(80 + i)}}
		}
		pod.Spec.InitContainers = append(pod.Spec.InitContainers, container)
	}
}

func overhead(pod *corev1.Pod) { pod.Spec.RuntimeClassName = new(runtimeClass) }

// podLevel asks for more than the containers do together, as the API server requires.
func (g *generator) podLevel(pod *corev1.Pod) {
	if len(pod.Spec.InitContainers) == 0 && pod.Spec.Containers[0].Resources.Limits == nil {
		pod.Spec.Resources = &corev1.ResourceRequirements{Requests: one(g.dice, Resources("cpu", "2"), Resources("memory", "5Gi"))}
	}
}

func (g *generator) ports(pod *corev1.Pod) {
	HostPort(one[int32](g.dice, 80, 80, 80, 81), one[corev1.Protocol](g.dice, "", "TCP", "TCP", "UDP"), one(g.dice, "", "", "0.0.0.0", "10.0.0.1", "10.0.0.2", "::"))(pod)
	if g.percent(15) {
		pod.Spec.HostNetwork, pod.Spec.Containers[0].Ports[0].HostPort = true, 0
	}
}

func (g *generator) tolerations(pod *corev1.Pod) {
	for range g.between(1, 3) {
		pod.Spec.Tolerations = append(pod.Spec.Tolerations, g.toleration())
	}
}

func (g *generator) nodeSelector(pod *corev1.Pod) {
	one(g.dice, Selecting("disk", "ssd"), Selecting(Zone, one(g.dice, zones...)), Selecting(rack, ""))(pod)
}

func (g *generator) nodeAffinity(pod *corev1.Pod) {
	one(g.dice, Requiring(g.nodeTerm()), Requiring(g.nodeTerm(), g.nodeTerm()))(pod)
}

// preferences must keep the pod off no node.
func (g *generator) preferences(pod *corev1.Pod) {
	app, key := one(g.dice, apps...), g.key()
	one(g.dice, RatherNear(app, key), RatherAvoiding(app, key), Preferring(10, Term("disk", "In", "ssd")))(pod)
}

func (d dice) key() string { return one(d, Zone, Zone, Host, rack) }

func (d dice) selector(pod *corev1.Pod) *metav1.LabelSelector {
	matching := func(key string, operator metav1.LabelSelectorOperator, values ...string) *metav1.LabelSelector {
		return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: key, Operator: operator, Values: values}}}
	}
	if d.percent(50) {
		return App(one(d, pod.Labels["app"], one(d, apps...)))
	}
	return one(d, nil, &metav1.LabelSelector{}, matching("app", "In", "web", "db"), matching("app", "In", apps...), matching("app", "NotIn", "web"),
		matching("tier", "Exists"), matching("tier", "DoesNotExist"), &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web", "tier": "front"}})
}

func (g *generator) spreads(pod *corev1.Pod) {
	policy := func() *corev1.NodeInclusionPolicy {
		return one(g.dice, nil, new(corev1.NodeInclusionPolicyHonor), new(corev1.NodeInclusionPolicyIgnore))
	}
	for _, key := range slices.Compact([]string{g.key(), g.key()}[:one(g.dice, 1, 1, 1, 2)]) {
		Spread(key, func(c *corev1.TopologySpreadConstraint) {
			c.LabelSelector, c.MaxSkew = g.selector(pod), one[int32](g.dice, 1, 1, 1, 2)
			// Most fields matter only when every domain has pods to count.
			if g.percent(45) {
				c.LabelSelector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "app", Operator: "Exists"}}}
			}
			c.NodeAffinityPolicy, c.NodeTaintsPolicy = policy(), policy()
			if c.LabelSelector != nil && g.percent(55) {
				c.MatchLabelKeys = []string{"version"}
			}
			if g.percent(8) {
				Soft(c)
			} else if g.percent(35) {
				c.MinDomains = new(int32(g.between(2, 6)))
			}
		})(pod)
	}
	// The affinity policy matters only to a pod that leaves some nodes out.
	if pod.Spec.Affinity == nil && g.percent(45) {
		Requiring(one(g.dice, Term("disk", "NotIn", "hdd"), Term(Zone, "NotIn", one(g.dice, zones...))))(pod)
	}
}

func (g *generator) podTerm(pod *corev1.Pod) func(*corev1.PodAffinityTerm) {
	return func(term *corev1.PodAffinityTerm) {
		term.LabelSelector = g.selector(pod)
		if g.percent(30) {
			term.Namespaces = one(g.dice, []string{"blue"}, []string{"default"}, []string{"default", "green"})
		}
		if g.percent(30) {
			term.NamespaceSelector = one(g.dice, &metav1.LabelSelector{}, &metav1.LabelSelector{MatchLabels: map[string]string{"team": "blue"}},
				&metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: "default"}})
		}
		if term.LabelSelector != nil && g.percent(35) {
			*one(g.dice, &term.MatchLabelKeys, &term.MismatchLabelKeys) = []string{"version"}
		}
	}
}

func (g *generator) affinity(pod *corev1.Pod) {
	for range one(g.dice, 1, 1, 1, 2) {
		Near("", g.key(), g.podTerm(pod))(pod)
	}
}

func (g *generator) antiAffinity(pod *corev1.Pod) {
	for range one(g.dice, 1, 1, 1, 2) {
		Avoiding("", one(g.dice, Host, g.key()), g.podTerm(pod))(pod)
	}
}

// resizing gives the pod the status of one whose containers are changing size.
func (g *generator) resizing(pod *corev1.Pod) {
	status := func(container corev1.Container) corev1.ContainerStatus {
		amounts := func() corev1.ResourceList {
			return Resources("cpu", one(g.dice, "50m", "1", "2"), "memory", one(g.dice, "64Mi", "3Gi"))
		}
		return corev1.ContainerStatus{Name: container.Name, AllocatedResources: amounts(), Resources: &corev1.ResourceRequirements{Requests: amounts()}}
	}
	pod.Status.Phase, pod.Status.ContainerStatuses = corev1.PodRunning, []corev1.ContainerStatus{status(pod.Spec.Containers[0])}
	for _, container := range pod.Spec.InitContainers {
		pod.Status.InitContainerStatuses = append(pod.Status.InitContainerStatuses, status(container))
	}
	if g.percent(40) {
		pod.Status.Conditions = []corev1.PodCondition{
			{Type: corev1.PodResizePending, Status: corev1.ConditionTrue, Reason: one(g.dice, corev1.PodReasonInfeasible, corev1.PodReasonDeferred)},
		}
	}
}

// relabelled changes a label after the API server has read it for matchLabelKeys.
func (g *generator) relabelled(pod *corev1.Pod) {
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, laterLabel, one(g.dice, "1", "2"))
}

func (g *generator) ending(pod *corev1.Pod) {
	if g.percent(80) {
		Terminating(pod)
	} else {
		pod.Status.Phase = one(g.dice, corev1.PodSucceeded, corev1.PodFailed)
	}
}
