package manifests

import (
	"fmt"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-sh/stowage/pkg/internal/kube"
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
		limitRanges: lo.GroupBy(kube.SortedByName(ofType[*corev1.LimitRange](b.others)), (*corev1.LimitRange).GetNamespace),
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
			kube.DefaultPodSpec(&pod.Spec)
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
	kube.DefaultPodSpec(spec)
	for _, limitRange := range b.admission.limitRanges[owner.GetNamespace()] {
		applyLimitRange(spec, limitRange)
	}
	kube.DefaultPodLevelRequests(spec)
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

func applyLimitRange(spec *corev1.PodSpec, limitRange *corev1.LimitRange) {
	for _, item := range limitRange.Spec.Limits {
		if item.Type != corev1.LimitTypeContainer {
			continue
		}
		for container := range kube.Containers(spec) {
			// The order is that in which the API server defaults the LimitRange itself.
			kube.FillMissing(&container.Resources.Limits, item.Default, item.Max)
			kube.FillMissing(&container.Resources.Requests, item.DefaultRequest, item.Default, item.Max, item.Min)
		}
	}
}

func applyRuntimeClass(spec *corev1.PodSpec, class *nodev1.RuntimeClass) {
	if class.Overhead != nil {
		kube.FillMissing(&spec.Overhead, class.Overhead.PodFixed)
	}
	if class.Scheduling == nil {
		return
	}
	kube.FillMissing(&spec.NodeSelector, class.Scheduling.NodeSelector)
	spec.Tolerations = lo.Union(spec.Tolerations, class.Scheduling.Tolerations)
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
