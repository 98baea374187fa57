// Package plantest builds clusters for the planners' tests and benchmarks, and
// checks plans with code that shares nothing with the planners.
package plantest

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// Short names for what most tests use.
const (
	Zone = corev1.LabelTopologyZone
	Host = corev1.LabelHostname
	GPU  = "nvidia.com/gpu"
	A    = "us-west-2a"
	B    = "us-west-2b"
	C    = "us-west-2c"
)

// PodOption changes a pod.
type PodOption func(*corev1.Pod)

// Pod returns a pending pod of 100m and 128Mi, with the label app=name.
func Pod(name string, options ...PodOption) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, Labels: map[string]string{"app": name}},
		Spec: corev1.PodSpec{Containers: []corev1.Container{
			{Name: "main", Resources: corev1.ResourceRequirements{Requests: Resources("cpu", "100m", "memory", "128Mi")}},
		}},
	}
	return With(pod, options...)
}

// With applies options to pod and returns it.
func With(pod *corev1.Pod, options ...PodOption) *corev1.Pod {
	for _, option := range options {
		option(pod)
	}
	return pod
}

// Replicas returns the pods name-0, name-1, ... of one ReplicaSet.
func Replicas(name string, count int, options ...PodOption) []*corev1.Pod {
	template := With(Pod(name, OwnedBy("ReplicaSet", name)), options...)
	pods := make([]*corev1.Pod, count)
	for i := range pods {
		pod := *template
		pod.Name = fmt.Sprintf("%s-%d", name, i)
		pods[i] = &pod
	}
	return pods
}

// DaemonSet returns a DaemonSet whose template is Pod(name, options...).
func DaemonSet(name string, options ...PodOption) *appsv1.DaemonSet {
	pod := Pod(name, options...)
	return &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: name},
		Spec:       appsv1.DaemonSetSpec{Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: pod.Spec}},
	}
}

// Resources makes a list from names and quantities in turn.
func Resources(pairs ...string) corev1.ResourceList {
	list := corev1.ResourceList{}
	for i := 0; i < len(pairs); i += 2 {
		list[corev1.ResourceName(pairs[i])] = resource.MustParse(pairs[i+1])
	}
	return list
}

// Size sets the requests for CPU and memory, and for more as in Resources.
func Size(cpu, memory string, more ...string) PodOption {
	return func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Resources.Requests = Resources(append([]string{"cpu", cpu, "memory", memory}, more...)...)
	}
}

// Labelled sets a label.
func Labelled(key, value string) PodOption { return func(pod *corev1.Pod) { pod.Labels[key] = value } }

// Namespace moves the pod.
func Namespace(name string) PodOption { return func(pod *corev1.Pod) { pod.Namespace = name } }

// Priority sets the pod's priority.
func Priority(value int32) PodOption { return func(pod *corev1.Pod) { pod.Spec.Priority = &value } }

// OwnedBy gives the pod a controller.
func OwnedBy(kind, name string) PodOption {
	return func(pod *corev1.Pod) {
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: kind, Name: name, Controller: ptr.To(true)}}
	}
}

// Deployment returns one with the default strategy, and no template.
func Deployment(name string, replicas int) *appsv1.Deployment {
	return &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}, Spec: appsv1.DeploymentSpec{Replicas: new(int32(replicas))}}
}

// OfDeployment gives the pod the owner and labels that a Deployment would.
func OfDeployment(name string) PodOption {
	return func(pod *corev1.Pod) {
		With(pod, OwnedBy("ReplicaSet", name+"-7d4b9"), Labelled("app", name), Labelled(appsv1.DefaultDeploymentUniqueLabelKey, "7d4b9"))
	}
}

// On has the pod run on a node.
func On(node string) PodOption {
	return func(pod *corev1.Pod) { pod.Spec.NodeName, pod.Status.Phase = node, corev1.PodRunning }
}

// Terminating marks the pod as being deleted.
func Terminating(pod *corev1.Pod) { pod.DeletionTimestamp = &metav1.Time{Time: Now} }

// Selecting adds to the node selector.
func Selecting(key, value string) PodOption {
	return func(pod *corev1.Pod) {
		if pod.Spec.NodeSelector == nil {
			pod.Spec.NodeSelector = map[string]string{}
		}
		pod.Spec.NodeSelector[key] = value
	}
}

// Tolerating tolerates every taint with the key, or every taint if it is empty.
func Tolerating(key string) PodOption {
	return func(pod *corev1.Pod) {
		pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists})
	}
}

// HostPort opens a port. Protocol and address may be empty.
func HostPort(port int32, protocol corev1.Protocol, address string) PodOption {
	return func(pod *corev1.Pod) {
		main := &pod.Spec.Containers[0]
		main.Ports = append(main.Ports, corev1.ContainerPort{ContainerPort: port, HostPort: port, Protocol: protocol, HostIP: address})
	}
}

// Mounting mounts claims.
func Mounting(claims ...string) PodOption {
	return func(pod *corev1.Pod) {
		for _, claim := range claims {
			source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}
			pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: claim, VolumeSource: source})
		}
	}
}

// Term returns a node selector term of one requirement.
func Term(key string, operator corev1.NodeSelectorOperator, values ...string) corev1.NodeSelectorTerm {
	return corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: operator, Values: values}}}
}

func affinityOf(pod *corev1.Pod) *corev1.Affinity {
	if pod.Spec.Affinity == nil {
		pod.Spec.Affinity = &corev1.Affinity{
			NodeAffinity: &corev1.NodeAffinity{}, PodAffinity: &corev1.PodAffinity{}, PodAntiAffinity: &corev1.PodAntiAffinity{},
		}
	}
	return pod.Spec.Affinity
}

// Requiring sets the required node affinity.
func Requiring(terms ...corev1.NodeSelectorTerm) PodOption {
	return func(pod *corev1.Pod) {
		affinityOf(pod).NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution = &corev1.NodeSelector{NodeSelectorTerms: terms}
	}
}

// Preferring adds preferred node affinity.
func Preferring(weight int32, term corev1.NodeSelectorTerm) PodOption {
	return func(pod *corev1.Pod) {
		terms := &affinityOf(pod).NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution
		*terms = append(*terms, corev1.PreferredSchedulingTerm{Weight: weight, Preference: term})
	}
}

// App selects the pods with the label app=name.
func App(name string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}}
}

// Spread adds a required spread of the pod's own app with maxSkew 1, as edits change it.
func Spread(key string, edits ...func(*corev1.TopologySpreadConstraint)) PodOption {
	return func(pod *corev1.Pod) {
		constraint := corev1.TopologySpreadConstraint{
			TopologyKey: key, MaxSkew: 1, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: App(pod.Labels["app"]),
		}
		for _, edit := range edits {
			edit(&constraint)
		}
		pod.Spec.TopologySpreadConstraints = append(pod.Spec.TopologySpreadConstraints, constraint)
	}
}

// Soft makes a spread a preference.
func Soft(constraint *corev1.TopologySpreadConstraint) {
	constraint.WhenUnsatisfiable = corev1.ScheduleAnyway
}

// HonorTaints has a spread ignore the nodes that the pod does not tolerate.
func HonorTaints(constraint *corev1.TopologySpreadConstraint) {
	constraint.NodeTaintsPolicy = ptr.To(corev1.NodeInclusionPolicyHonor)
}

// MaxSkew sets a spread's skew.
func MaxSkew(skew int32) func(*corev1.TopologySpreadConstraint) {
	return func(constraint *corev1.TopologySpreadConstraint) { constraint.MaxSkew = skew }
}

// MinDomains sets a spread's least number of domains.
func MinDomains(count int32) func(*corev1.TopologySpreadConstraint) {
	return func(constraint *corev1.TopologySpreadConstraint) { constraint.MinDomains = &count }
}

func podTerm(app, key string, edits []func(*corev1.PodAffinityTerm)) corev1.PodAffinityTerm {
	term := corev1.PodAffinityTerm{LabelSelector: App(app), TopologyKey: key}
	for _, edit := range edits {
		edit(&term)
	}
	return term
}

// Near adds required pod affinity.
func Near(app, key string, edits ...func(*corev1.PodAffinityTerm)) PodOption {
	return func(pod *corev1.Pod) {
		terms := &affinityOf(pod).PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
		*terms = append(*terms, podTerm(app, key, edits))
	}
}

// Avoiding adds required pod anti-affinity.
func Avoiding(app, key string, edits ...func(*corev1.PodAffinityTerm)) PodOption {
	return func(pod *corev1.Pod) {
		terms := &affinityOf(pod).PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
		*terms = append(*terms, podTerm(app, key, edits))
	}
}

// RatherNear adds preferred pod affinity.
func RatherNear(app, key string) PodOption {
	return func(pod *corev1.Pod) {
		terms := &affinityOf(pod).PodAffinity.PreferredDuringSchedulingIgnoredDuringExecution
		*terms = append(*terms, corev1.WeightedPodAffinityTerm{Weight: 50, PodAffinityTerm: podTerm(app, key, nil)})
	}
}

// RatherAvoiding adds preferred pod anti-affinity.
func RatherAvoiding(app, key string) PodOption {
	return func(pod *corev1.Pod) {
		terms := &affinityOf(pod).PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution
		*terms = append(*terms, corev1.WeightedPodAffinityTerm{Weight: 50, PodAffinityTerm: podTerm(app, key, nil)})
	}
}
