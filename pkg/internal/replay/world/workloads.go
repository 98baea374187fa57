package world

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/write"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/replay/memory"
)

// workload is an object that keeps pods. A pod of the timeline is a workload of its own.
type workload struct {
	kube.WorkloadRef
	object kube.Object
	// replicas is how many pods it wants.
	replicas int
	// revisions ends with the current one.
	revisions []*revision
	// pods holds those that exist, by name.
	pods map[string]*pod
	// pdbs names the PodDisruptionBudgets that select its pods.
	pdbs []string
	// created counts the pods that it has made, and succeeded those that have finished.
	created, succeeded int
	// givenBack counts the pods that it has too many of, because Stowage has returned one.
	givenBack int
}

// revision is one template of a workload. For a Deployment it is a ReplicaSet.
type revision struct {
	given *corev1.PodTemplateSpec
	// model is what its pods have in common.
	model              corev1.Pod
	readyTime, runTime time.Duration
	// replicas is the size of a ReplicaSet.
	replicas int
}

const (
	jobKind = "Job"
	podKind = "Pod"
)

func refOf(object kube.Object) kube.WorkloadRef {
	return kube.WorkloadRef{Kind: reflect.TypeOf(object).Elem().Name(), Namespace: object.GetNamespace(), Name: object.GetName()}
}

// templateOf returns nil for an object that is no workload.
func templateOf(object kube.Object) (_ *corev1.PodTemplateSpec, replicas *int32) {
	switch o := object.(type) {
	case *appsv1.Deployment:
		return &o.Spec.Template, o.Spec.Replicas
	case *appsv1.ReplicaSet:
		// A Deployment speaks for its ReplicaSets.
		return lo.Ternary(lo.FromPtr(metav1.GetControllerOf(o)).Kind == kube.DeploymentKind, nil, &o.Spec.Template), o.Spec.Replicas
	case *appsv1.StatefulSet:
		return &o.Spec.Template, o.Spec.Replicas
	case *appsv1.DaemonSet:
		return &o.Spec.Template, nil
	case *batchv1.Job:
		return &o.Spec.Template, nil
	case *corev1.Pod:
		return &corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: o.Labels, Annotations: o.Annotations}, Spec: o.Spec}, nil
	}
	return nil, nil
}

// applyWorkload reports whether the object is a workload.
func (w *World) applyWorkload(object kube.Object) bool {
	template, replicas := templateOf(object)
	if template == nil {
		return false
	}
	ref := refOf(object)
	set := w.workloads[ref]
	if set == nil {
		set = &workload{WorkloadRef: ref, pods: map[string]*pod{}}
		w.workloads[ref] = set
	}
	set.object, set.replicas = object, int(lo.FromPtrOr(replicas, 1))
	if ref.Kind != podKind {
		stored := write.Copy[client.Object](object)
		if own, _ := templateOf(stored); own != nil {
			own.Annotations = withoutTimes(own.Annotations)
		}
		w.replace(stored)
	}
	if len(set.revisions) == 0 || !equality.Semantic.DeepEqual(set.current().given, template) {
		set.revisions = append(set.revisions, w.newRevision(set, template))
		w.link(set)
	}
	w.resync(set)
	return true
}

// withoutTimes hides a pod's future from the controller.
func withoutTimes(annotations map[string]string) map[string]string {
	return lo.OmitByKeys(annotations, []string{stowage.RunsForAnnotation, stowage.ReadyAfterAnnotation})
}

func (w *World) newRevision(set *workload, template *corev1.PodTemplateSpec) *revision {
	r := &revision{given: template, readyTime: w.ReadyTime, runTime: -1}
	for key, length := range map[string]*time.Duration{stowage.ReadyAfterAnnotation: &r.readyTime, stowage.RunsForAnnotation: &r.runTime} {
		if given, err := time.ParseDuration(template.Annotations[key]); err == nil {
			*length = given
		}
	}
	name, kind, labels := set.Name, set.Kind, lo.Assign(template.Labels)
	switch hash := strconv.Itoa(len(set.revisions) + 1); set.Kind {
	case kube.DeploymentKind:
		name, kind, labels[appsv1.DefaultDeploymentUniqueLabelKey] = set.Name+"-"+hash, kube.ReplicaSetKind, hash
	case kube.StatefulSetKind:
		labels[appsv1.ControllerRevisionHashLabelKey] = hash
	case jobKind:
		labels[batchv1.JobNameLabel], labels["job-name"] = set.Name, set.Name
	}
	r.model = corev1.Pod{Spec: template.Spec, Status: corev1.PodStatus{Phase: corev1.PodPending}, ObjectMeta: metav1.ObjectMeta{
		Name: name, Namespace: set.Namespace, Labels: labels, Annotations: withoutTimes(template.Annotations), OwnerReferences: set.object.GetOwnerReferences(),
	}}
	if set.Kind != podKind {
		uid := types.UID(kind + " " + set.Namespace + "/" + name)
		if stored := memory.Current[client.Object](w.store, set.object); kind == set.Kind {
			uid = stored.GetUID()
		}
		r.model.OwnerReferences = []metav1.OwnerReference{{Kind: kind, Name: name, UID: uid, Controller: new(true)}}
	}
	// Only the timeline's own nodes have the names that it knows.
	if w.State.Nodes.Get(r.model.Spec.NodeName) == nil {
		r.model.Spec.NodeName = ""
	}
	return r
}

func (s *workload) current() *revision { return s.revisions[len(s.revisions)-1] }

// sorted returns, by name, those of the workload's pods that keep selects.
func (s *workload) sorted(keep func(*pod) bool) []*pod {
	pods := lo.FilterValues(s.pods, func(_ string, p *pod) bool { return keep(p) })
	slices.SortFunc(pods, func(a, b *pod) int { return cmp.Compare(a.Name, b.Name) })
	return pods
}

func (w *World) deleteWorkload(set *workload) {
	delete(w.workloads, set.WorkloadRef)
	for _, p := range set.sorted(func(*pod) bool { return true }) {
		w.end(p, lo.Ternary(kube.RunsToCompletion(p.Pod), Finished, ScaledDown))
	}
	set.replicas = 0
	w.link(set)
}

// resync has a workload's controller look at it.
func (w *World) resync(set *workload) {
	w.timers.In(0, "cluster controller "+set.String(), func() {
		if w.workloads[set.WorkloadRef] == set {
			switch object := set.object.(type) {
			case *appsv1.Deployment:
				w.syncDeployment(set, object.Spec.Strategy)
			case *appsv1.ReplicaSet:
				w.scale(set, nil, set.replicas)
			case *appsv1.StatefulSet:
				w.syncStatefulSet(set, object)
			case *appsv1.DaemonSet:
				w.syncDaemonSet(set)
			case *batchv1.Job:
				w.syncJob(set, object)
			case *corev1.Pod:
				w.syncPod(set, object)
			}
		}
		for _, key := range set.pdbs {
			w.updatePDB(key)
		}
	})
}

// syncPod takes a pod's owner, if it has one, to replace it until it has finished.
func (w *World) syncPod(set *workload, given *corev1.Pod) {
	if p := set.pods[set.Name]; p != nil && kube.Finished(given) {
		w.end(p, Finished)
	} else if p == nil && !kube.Finished(given) && set.succeeded == 0 && (set.created == 0 || len(given.OwnerReferences) > 0) {
		w.create(set, set.current(), set.Name, func(*corev1.Pod) {})
	}
}

// syncJob also finishes the pods that the timeline says have succeeded.
func (w *World) syncJob(set *workload, given *batchv1.Job) {
	active := set.sorted(func(p *pod) bool { return kube.Alive(p.Pod) })
	for ; len(active) > 0 && set.succeeded < int(given.Status.Succeeded); active = active[1:] {
		set.succeeded++
		w.end(active[0], Finished)
	}
	job := *given
	job.Status.Succeeded = max(job.Status.Succeeded, int32(set.succeeded))
	set.replicas = int(kube.ActivePods(&job))
	// Without completions, the others run on after the first pod has succeeded.
	if job.Spec.Completions == nil && kube.ActivePods(given) > 0 {
		set.replicas = max(set.replicas, min(len(active), int(kube.ActivePods(given))))
	}
	w.scale(set, nil, set.replicas)
}

// syncStatefulSet creates, removes and replaces pods in the order of their ordinals.
func (w *World) syncStatefulSet(set *workload, given *appsv1.StatefulSet) {
	inOrder, ready := given.Spec.PodManagementPolicy != appsv1.ParallelPodManagement, true
	names := lo.Times(set.replicas, func(i int) string { return fmt.Sprint(set.Name, "-", int(lo.FromPtr(given.Spec.Ordinals).Start)+i) })
	for _, name := range names {
		p := set.pods[name]
		if p == nil && (ready || !inOrder) {
			w.create(set, set.current(), name, func(pod *corev1.Pod) { w.addStatefulVolumes(pod, given.Spec.VolumeClaimTemplates) })
		}
		ready = ready && p != nil && p.serves()
	}
	wanted := lo.Keyify(names)
	for _, p := range set.sorted(func(p *pod) bool { return !lo.HasKey(wanted, p.Name) }) {
		w.end(p, ScaledDown)
	}
	if !ready || given.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType {
		return
	}
	if name, _, found := lo.FindLastIndexOf(names, func(name string) bool { return set.pods[name].revision != set.current() }); found {
		w.end(set.pods[name], RolledOut)
	}
}

// syncDaemonSet gives each node its pod, and replaces one outdated pod at a time.
func (w *World) syncDaemonSet(set *workload) {
	template := set.current().model
	template.Spec.Tolerations = slices.Concat(template.Spec.Tolerations, model.DaemonTolerations)
	affinity := nodeaffinity.GetRequiredNodeAffinity(&template)
	for _, node := range memory.List(w.store, &corev1.Node{}) {
		name := set.Name + "-" + node.Name
		if set.pods[name] != nil || !kube.Ready(node) || !tolerates(&template, node.Spec.Taints) {
			continue
		}
		if matches, _ := affinity.Match(node); matches {
			w.create(set, set.current(), name, func(pod *corev1.Pod) {
				pod.Spec.Tolerations = template.Spec.Tolerations
				pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
					NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{
						{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{node.Name}},
					}}},
				}}}
			})
		}
	}
	outdated := set.sorted(func(p *pod) bool { return p.revision != set.current() })
	if len(outdated) > 0 && !lo.SomeBy(lo.Values(set.pods), func(p *pod) bool { return !p.serves() && (p.revision == set.current() || !kube.Alive(p.Pod)) }) {
		w.end(outdated[0], RolledOut)
	}
}
