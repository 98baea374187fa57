package source

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/manifests"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
)

// workloadKinds make their own pods in a replay.
var workloadKinds = []string{kube.DeploymentKind, kube.ReplicaSetKind, kube.StatefulSetKind, kube.DaemonSetKind, "Job"}

// recorder turns the changes of objects into a timeline's lines. It is safe for concurrent use.
type recorder struct {
	Recording
	// stop is called when a write has failed.
	stop func()

	mu sync.Mutex
	// began is zero while the objects that exist are being listed.
	began  time.Time
	closed bool
	err    error
	// written holds a digest of each object's last line, by kind, namespace and name.
	written map[string][sha256.Size]byte
	// observed holds the claims that have been seen to launch, and the pods to be evicted.
	observed map[types.UID]bool
	// revisions holds the last template of each workload.
	revisions map[types.UID]revision
	warned    map[string]bool
}

type revision struct {
	digest [sha256.Size]byte
	number int
}

func newRecorder(recording Recording, stop func()) *recorder {
	r := &recorder{
		Recording: recording, stop: stop,
		written: map[string][sha256.Size]byte{}, observed: map[types.UID]bool{}, revisions: map[types.UID]revision{}, warned: map[string]bool{},
	}
	r.write(manifests.Line{Format: manifests.TimelineFormat, StartedAt: time.Now().UTC().Truncate(time.Second)})
	return r
}

// locked runs work on the recorder's fields.
func (r *recorder) locked(work func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	work()
}

func (r *recorder) start() { r.locked(func() { r.began = time.Now() }) }

func (r *recorder) write(line manifests.Line) { r.locked(func() { r.emit(line) }) }

// beat shows that the recording goes on.
func (r *recorder) beat() { r.write(manifests.Line{Observed: &manifests.Observation{}}) }

func (r *recorder) close() (err error) {
	r.locked(func() {
		r.emit(manifests.Line{})
		r.closed, err = true, r.err
	})
	return err
}

func (r *recorder) warn(warning string) {
	r.locked(func() {
		if !r.closed && !r.warned[warning] {
			r.warned[warning] = true
			r.Warn(warning)
		}
	})
}

func (r *recorder) emit(line manifests.Line) {
	if r.closed || r.err != nil {
		return
	}
	line.At = new(lo.Ternary(r.began.IsZero(), 0, time.Since(r.began).Round(time.Millisecond).Seconds()))
	if err := json.NewEncoder(r.To).Encode(line); err != nil {
		r.err = fmt.Errorf("writing the timeline: %w", err)
		r.stop()
	}
}

// reduce is a cache transform that keeps a snapshot's fields. Most rollouts change none of those, so
// it numbers a workload's templates. A digest in their place would let secrets be guessed.
func (r *recorder) reduce(item any) (any, error) {
	object, ok := item.(*unstructured.Unstructured)
	if !ok {
		return item, nil
	}
	kind, version := object.GetKind(), object.GetAPIVersion()
	template, _, _ := unstructured.NestedMap(object.Object, "spec", "template")
	rule, err := ruleOf(kind)
	if err != nil {
		return nil, err
	}
	prune(object.Object, rule)
	object.SetKind(kind)
	object.SetAPIVersion(version)
	number := []string{"metadata", "annotations", stowage.RevisionAnnotation}
	if _, again, _ := unstructured.NestedString(template, number...); again || !slices.Contains(workloadKinds, kind) {
		return object, nil
	}
	var last revision
	r.locked(func() {
		if digest := sha256.Sum256(lo.Must(json.Marshal(template))); digest != r.revisions[object.GetUID()].digest {
			r.revisions[object.GetUID()] = revision{digest, r.revisions[object.GetUID()].number + 1}
		}
		last = r.revisions[object.GetUID()]
	})
	return object, unstructured.SetNestedField(object.Object, strconv.Itoa(last.number), append([]string{"spec", "template"}, number...)...)
}

// note writes the lines, if any, for an object that has come, changed or gone.
func (r *recorder) note(object *unstructured.Unstructured, gone bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	replayed := true
	switch object.GetKind() {
	case "NodeClaim":
		r.noteClaim(object, gone)
		replayed = false
	case "Node":
		var node corev1.Node
		replayed = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &node) == nil && kube.PoolName(&node) == "" &&
			!slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == karpv1.UnregisteredTaintKey })
	case kube.ReplicaSetKind:
		replayed = lo.FromPtr(metav1.GetControllerOf(object)).Kind != kube.DeploymentKind
	case "Pod":
		var pod corev1.Pod
		replayed = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &pod) == nil && !slices.Contains(workloadKinds, kube.WorkloadOf(&pod).Kind)
		r.noteEviction(&pod)
	}
	if gone {
		delete(r.observed, object.GetUID())
		delete(r.revisions, object.GetUID())
	}
	key := path.Join(object.GetKind(), object.GetNamespace(), object.GetName())
	if replayed && !gone {
		text := lo.Must(json.Marshal(intent(object)))
		if digest := sha256.Sum256(text); digest != r.written[key] {
			r.written[key] = digest
			r.emit(manifests.Line{Apply: text})
		}
	} else if lo.HasKey(r.written, key) {
		delete(r.written, key)
		r.emit(manifests.Line{Delete: lo.Must(json.Marshal(metav1.PartialObjectMetadata{
			TypeMeta:   metav1.TypeMeta{APIVersion: object.GetAPIVersion(), Kind: object.GetKind()},
			ObjectMeta: metav1.ObjectMeta{Namespace: object.GetNamespace(), Name: object.GetName()},
		}))})
	}
}

func (r *recorder) noteClaim(claim *unstructured.Unstructured, gone bool) {
	labels := claim.GetLabels()
	instance, _, _ := unstructured.NestedString(claim.Object, "status", "providerID")
	if !r.observed[claim.GetUID()] && instance != "" && labels[corev1.LabelInstanceTypeStable] != "" {
		r.observed[claim.GetUID()] = true
		r.emit(manifests.Line{Observed: &manifests.Observation{
			Launch: claim.GetName(), Inherited: r.began.IsZero(),
			InstanceType: labels[corev1.LabelInstanceTypeStable], Zone: labels[corev1.LabelTopologyZone], CapacityType: labels[karpv1.CapacityTypeLabelKey],
		}})
	}
	if gone && r.observed[claim.GetUID()] {
		r.emit(manifests.Line{Observed: &manifests.Observation{Terminate: claim.GetName()}})
	}
}

func (r *recorder) noteEviction(pod *corev1.Pod) {
	evicted := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue && c.Reason == "EvictionByEvictionAPI"
	})
	if evicted && !kube.Daemon(pod) && !r.observed[pod.UID] {
		if r.observed[pod.UID] = true; !r.began.IsZero() {
			r.emit(manifests.Line{Observed: &manifests.Observation{Evict: kube.PodKey(pod)}})
		}
	}
}

// intent returns an object without what the recorded cluster's controllers make of it, as a replay has its own.
func intent(object *unstructured.Unstructured) *unstructured.Unstructured {
	object = object.DeepCopy()
	for _, field := range []string{"resourceVersion", "generation", "finalizers", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds"} {
		unstructured.RemoveNestedField(object.Object, "metadata", field)
	}
	switch kind := object.GetKind(); {
	case kind == "Pod":
		phase, _, _ := unstructured.NestedString(object.Object, "status", "phase")
		object.Object["status"] = map[string]any{"phase": phase}
		return object
	case kind == "NodePool" || kind == "PodDisruptionBudget" || kind != "Job" && slices.Contains(workloadKinds, kind):
		delete(object.Object, "status")
	}
	object.SetAnnotations(lo.OmitBy(object.GetAnnotations(), func(key, _ string) bool { return annotations.Own(key) || strings.Contains(key, "-hash") }))
	return object
}
