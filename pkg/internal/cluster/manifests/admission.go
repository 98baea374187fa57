package manifests

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// admission does to a pod what the API server does on creating it, as far as
// that bears on scheduling.
type admission struct {
	// priorities holds the default under the name "".
	priorities  map[string]int32
	runtimes    map[string]*nodev1.RuntimeClass
	limitRanges map[string][]*corev1.LimitRange
}

func (b *builder) newAdmission() *admission {
	const clusterCritical, nodeCritical = 2_000_000_000, 2_000_001_000
	a := &admission{
		priorities:  map[string]int32{"": 0, "system-cluster-critical": clusterCritical, "system-node-critical": nodeCritical},
		runtimes:    lo.KeyBy(ofType[*nodev1.RuntimeClass](b.others), (*nodev1.RuntimeClass).GetName),
		limitRanges: lo.GroupBy(sortedByName(ofType[*corev1.LimitRange](b.others)), (*corev1.LimitRange).GetNamespace),
	}
	var defaults []int32
	for _, class := range ofType[*schedulingv1.PriorityClass](b.others) {
		a.priorities[class.Name] = class.Value
		if class.GlobalDefault {
			defaults = append(defaults, class.Value)
		}
	}
	a.priorities[""] = lo.Min(defaults)
	return a
}

// admitPods completes the input's Pods and the templates of its DaemonSets.
func (b *builder) admitPods() {
	b.admission = b.newAdmission()
	for _, pod := range b.cluster.Pods {
		// A dumped pod has been admitted, perhaps under rules that have changed since.
		if pod.UID == "" {
			b.admit(pod, &pod.Spec)
			pod.UID = derivedUID("Pod", pod)
		} else {
			defaultPodSpec(&pod.Spec)
			b.setPriority(pod, &pod.Spec)
		}
		defaultPodStatus(pod)
	}
	for _, set := range b.cluster.DaemonSets {
		b.admit(set, &set.Spec.Template.Spec)
	}
}

// derivedUID stands in for the UID of an object that no API server has seen.
func derivedUID(kind string, object metav1.Object) types.UID {
	return types.UID(kind + "/" + object.GetNamespace() + "/" + object.GetName())
}

// admit completes the spec of a pod that owner is, or makes.
func (b *builder) admit(owner metav1.Object, spec *corev1.PodSpec) {
	defaultPodSpec(spec)
	for _, limitRange := range b.admission.limitRanges[owner.GetNamespace()] {
		applyLimitRange(spec, limitRange)
	}
	defaultPodLevelRequests(spec)
	b.setPriority(owner, spec)
	if name := lo.FromPtr(spec.RuntimeClassName); name != "" {
		if class := b.admission.runtimes[name]; class != nil {
			applyRuntimeClass(spec, class)
		} else {
			b.warn(b.about(owner), fmt.Sprintf("RuntimeClass %q is not in the input, so its overhead and node selector are not counted", name))
		}
	}
}

func (b *builder) setPriority(owner metav1.Object, spec *corev1.PodSpec) {
	if spec.Priority != nil {
		return
	}
	priority, known := b.admission.priorities[spec.PriorityClassName]
	if !known {
		b.warn(b.about(owner), fmt.Sprintf("PriorityClass %q is not in the input, so the priority is taken as 0", spec.PriorityClassName))
	}
	spec.Priority = &priority
}

// containers yields the init containers and the ordinary ones.
func containers(spec *corev1.PodSpec) iter.Seq[*corev1.Container] {
	return func(yield func(*corev1.Container) bool) {
		for _, list := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
			for i := range list {
				if !yield(&list[i]) {
					return
				}
			}
		}
	}
}

func defaultPodSpec(spec *corev1.PodSpec) {
	spec.SchedulerName = cmp.Or(spec.SchedulerName, corev1.DefaultSchedulerName)
	for container := range containers(spec) {
		fillMissing(&container.Resources.Requests, container.Resources.Limits)
		for i := range container.Ports {
			port := &container.Ports[i]
			port.Protocol = cmp.Or(port.Protocol, corev1.ProtocolTCP)
			if spec.HostNetwork {
				port.HostPort = cmp.Or(port.HostPort, port.ContainerPort)
			}
		}
	}
}

// defaultPodLevelRequests lets a pod-level limit stand for a missing request,
// unless the containers ask for that resource: then their sum does.
func defaultPodLevelRequests(spec *corev1.PodSpec) {
	if spec.Resources == nil {
		return
	}
	limits := maps.Clone(spec.Resources.Limits)
	for container := range containers(spec) {
		for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
			if _, asked := container.Resources.Requests[name]; asked {
				delete(limits, name)
			}
		}
	}
	fillMissing(&spec.Resources.Requests, limits)
}

func applyLimitRange(spec *corev1.PodSpec, limitRange *corev1.LimitRange) {
	for _, item := range limitRange.Spec.Limits {
		if item.Type != corev1.LimitTypeContainer {
			continue
		}
		for container := range containers(spec) {
			// The order is that in which the API server defaults the LimitRange itself.
			fillMissing(&container.Resources.Limits, item.Default, item.Max)
			fillMissing(&container.Resources.Requests, item.DefaultRequest, item.Default, item.Max, item.Min)
		}
	}
}

func applyRuntimeClass(spec *corev1.PodSpec, class *nodev1.RuntimeClass) {
	if class.Overhead != nil {
		fillMissing(&spec.Overhead, class.Overhead.PodFixed)
	}
	if class.Scheduling == nil {
		return
	}
	fillMissing(&spec.NodeSelector, class.Scheduling.NodeSelector)
	for _, toleration := range class.Scheduling.Tolerations {
		if !slices.Contains(spec.Tolerations, toleration) {
			spec.Tolerations = append(spec.Tolerations, toleration)
		}
	}
}

// defaultPodStatus takes a bound pod as running and ready unless it says otherwise.
func defaultPodStatus(pod *corev1.Pod) {
	if pod.Status.Phase == "" {
		pod.Status.Phase = lo.Ternary(pod.Spec.NodeName == "", corev1.PodPending, corev1.PodRunning)
	}
	if pod.Status.Phase == corev1.PodRunning && len(pod.Status.Conditions) == 0 {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	}
}

// fillMissing adds to a map the keys that it lacks, from the first source that has them.
func fillMissing[M ~map[K]V, K comparable, V any](target *M, sources ...M) {
	for _, source := range sources {
		for key, value := range source {
			if *target == nil {
				*target = M{}
			}
			if _, present := (*target)[key]; !present {
				(*target)[key] = value
			}
		}
	}
}

func sortedByName[T metav1.Object](objects []T) []T {
	return slices.SortedFunc(slices.Values(objects), func(a, b T) int { return cmp.Compare(a.GetName(), b.GetName()) })
}
