// Package buffer works out what pod a CapacityBuffer keeps room for, and how many.
package buffer

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	resourcehelper "k8s.io/component-helpers/resource"

	autoscalingv1beta1 "github.com/stowage-sh/stowage/apis/autoscaling/v1beta1"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/kube/resources"
)

// MaxReplicas bounds one buffer, whose pods are all simulated in every plan.
const MaxReplicas = 10_000

// PodTemplateKind is the kind that spec.podTemplateRef names.
const PodTemplateKind = "PodTemplate"

// Buffer is a CapacityBuffer as planning needs it.
type Buffer struct {
	Object *autoscalingv1beta1.CapacityBuffer
	// Pod stands for each of the buffer's pods. It is nil if there is a Problem.
	Pod      *corev1.Pod
	Replicas int
	// Generation is that of the object that Pod comes from.
	Generation int64
	// Problem names the field at fault, and the fix.
	Problem string
	// Unknown is set if the Problem is a failure to read, so that the buffer may want any room.
	Unknown bool
}

// Name returns "namespace/name".
func (b *Buffer) Name() string { return b.Object.Namespace + "/" + b.Object.Name }

// Ref names the object, in its buffer's namespace, that the buffer's pod comes from.
type Ref struct{ Kind, Name string }

// RefOf fails for a buffer that cannot be followed, whatever else exists.
func RefOf(buffer *autoscalingv1beta1.CapacityBuffer) (Ref, error) {
	spec := &buffer.Spec
	var ref Ref
	switch scalable := spec.ScalableRef; {
	case lo.FromPtrOr(spec.ProvisioningStrategy, autoscalingv1beta1.ActiveCapacity) != autoscalingv1beta1.ActiveCapacity:
		return ref, fmt.Errorf("spec.provisioningStrategy: %.60q is not supported; use %s", *spec.ProvisioningStrategy, autoscalingv1beta1.ActiveCapacity)
	case (spec.PodTemplateRef == nil) == (scalable == nil):
		return ref, errors.New("spec: give either podTemplateRef or scalableRef")
	case lo.FromPtr(spec.Replicas) < 0 || lo.FromPtr(spec.Percentage) < 0:
		return ref, errors.New("spec: replicas and percentage cannot be negative; give 0 or more")
	case scalable == nil:
		ref = Ref{PodTemplateKind, spec.PodTemplateRef.Name}
	case cmp.Or(scalable.APIGroup, appsv1.GroupName) != appsv1.GroupName || !slices.Contains([]string{"Deployment", "StatefulSet", "ReplicaSet"}, scalable.Kind):
		return ref, fmt.Errorf("spec.scalableRef: %.40q of %.40q is not supported; name a Deployment, StatefulSet or ReplicaSet of apps", scalable.Kind, scalable.APIGroup)
	default:
		ref = Ref{scalable.Kind, scalable.Name}
	}
	if len(validation.IsDNS1123Subdomain(ref.Name)) > 0 {
		return Ref{}, fmt.Errorf("%s: %.60q is not the name of a %s; correct it", ref.field(), ref.Name, ref.Kind)
	}
	return ref, nil
}

func (r Ref) field() string {
	return lo.Ternary(r.Kind == PodTemplateKind, "spec.podTemplateRef", "spec.scalableRef")
}

// Resolve reads a buffer together with the object that it refers to. find returns nil
// for one that does not exist.
func Resolve(object *autoscalingv1beta1.CapacityBuffer, find func(Ref) (metav1.Object, error)) Buffer {
	ref, err := RefOf(object)
	if err != nil {
		return Buffer{Object: object, Problem: err.Error()}
	}
	source, err := find(ref)
	if err != nil {
		return Buffer{Object: object, Problem: fmt.Sprintf("%s: %s %q cannot be read: %v", ref.field(), ref.Kind, ref.Name, err), Unknown: true}
	}
	template, running := partsOf(source)
	if template == nil {
		return Buffer{Object: object, Problem: fmt.Sprintf("%s: there is no %s %q in the buffer's namespace; create it or correct the name", ref.field(), ref.Kind, ref.Name)}
	}
	pod := podOf(object, template)
	replicas, err := size(&object.Spec, pod, running)
	if err != nil {
		return Buffer{Object: object, Problem: err.Error()}
	}
	return Buffer{Object: object, Pod: pod, Replicas: replicas, Generation: source.GetGeneration()}
}

func partsOf(source metav1.Object) (template *corev1.PodTemplateSpec, replicas int32) {
	switch o := source.(type) {
	case *corev1.PodTemplate:
		return &o.Template, 0
	case *appsv1.Deployment:
		return &o.Spec.Template, lo.FromPtrOr(o.Spec.Replicas, 1)
	case *appsv1.StatefulSet:
		return &o.Spec.Template, lo.FromPtrOr(o.Spec.Replicas, 1)
	case *appsv1.ReplicaSet:
		return &o.Spec.Template, lo.FromPtrOr(o.Spec.Replicas, 1)
	}
	return nil, 0
}

// podOf leaves out volumes, since those of a pod that does not exist may not either.
func podOf(buffer *autoscalingv1beta1.CapacityBuffer, template *corev1.PodTemplateSpec) *corev1.Pod {
	pod := kube.PodFrom(template, buffer.Namespace, buffer.Name)
	pod.Spec.NodeName, pod.Spec.SchedulingGates, pod.Spec.Volumes = "", nil, nil
	return pod
}

// size is the larger of replicas and the percentage of running, as far as limits allow.
func size(spec *autoscalingv1beta1.CapacityBufferSpec, pod *corev1.Pod, running int32) (int, error) {
	const unbounded = math.MaxInt64
	wanted := int64(unbounded)
	if spec.Replicas != nil || spec.Percentage != nil && spec.ScalableRef != nil {
		wanted = max(int64(lo.FromPtr(spec.Replicas)), (int64(lo.FromPtr(spec.Percentage))*int64(running)+99)/100)
	}
	requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	for name, limit := range spec.Limits {
		if each := resources.Amount(name, requests[name]); each > 0 {
			wanted = min(wanted, resources.Amount(name, limit)/each)
		}
	}
	switch {
	case wanted == unbounded:
		return 0, errors.New("spec: nothing gives the buffer a size; set replicas, a percentage of a workload, or limits on a resource that the pod requests")
	case wanted > MaxReplicas:
		return 0, fmt.Errorf("spec: the buffer comes to %d pods, and the most is %d; lower it, or use fewer and larger pods", wanted, MaxReplicas)
	}
	return int(wanted), nil
}
