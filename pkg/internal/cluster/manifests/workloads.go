package manifests

import (
	"cmp"
	"slices"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-sh/stowage/pkg/internal/kube"
)

// workload is what the kinds that make pods have in common.
type workload struct {
	metav1.Object

	apiVersion, kind string
	selector         *metav1.LabelSelector
	template         *corev1.PodTemplateSpec
	// replicas is how many pods it wants now, and replicasField where it says so.
	replicas      int
	replicasField string
	// firstOrdinal numbers the first pod.
	firstOrdinal   int
	claimTemplates []corev1.PersistentVolumeClaim
	// revisionLabels are those by which its controller tells one revision of the
	// pods from another.
	revisionLabels []string
}

// asWorkload returns nil for an object of any other kind.
func asWorkload(object metav1.Object) *workload {
	w := &workload{Object: object, apiVersion: "apps/v1", replicasField: "spec.replicas"}
	var replicas *int32
	switch o := object.(type) {
	case *appsv1.Deployment:
		w.kind, w.selector, w.template, replicas = "Deployment", o.Spec.Selector, &o.Spec.Template, o.Spec.Replicas
		w.revisionLabels = []string{appsv1.DefaultDeploymentUniqueLabelKey}
	case *appsv1.ReplicaSet:
		w.kind, w.selector, w.template, replicas = "ReplicaSet", o.Spec.Selector, &o.Spec.Template, o.Spec.Replicas
	case *appsv1.StatefulSet:
		w.kind, w.selector, w.template, replicas = "StatefulSet", o.Spec.Selector, &o.Spec.Template, o.Spec.Replicas
		w.firstOrdinal, w.claimTemplates = int(lo.FromPtr(o.Spec.Ordinals).Start), o.Spec.VolumeClaimTemplates
		w.revisionLabels = []string{appsv1.ControllerRevisionHashLabelKey}
	case *batchv1.Job:
		w.kind, w.selector, w.template, replicas = "Job", o.Spec.Selector, &o.Spec.Template, new(kube.ActivePods(o))
		w.apiVersion, w.replicasField = "batch/v1", "spec.parallelism"
		w.revisionLabels = []string{batchv1.ControllerUidLabel, "controller-uid"}
	default:
		return nil
	}
	w.replicas = int(lo.FromPtrOr(replicas, 1))
	return w
}

func (w *workload) key() objectKey { return objectKey{w.kind, w.GetNamespace(), w.GetName()} }

// controllerKey names an object's controller, and has no kind if it has none.
func controllerKey(object metav1.Object) objectKey {
	owner := lo.FromPtr(metav1.GetControllerOfNoCopy(object))
	return objectKey{owner.Kind, object.GetNamespace(), owner.Name}
}

// workloadsWithoutPods returns the workloads that are to be expanded, in an order
// that does not depend on the input's.
func (b *builder) workloadsWithoutPods() []*workload {
	pods := newPodIndex(b.cluster.Pods)
	hasPods := map[objectKey]bool{}
	for _, pod := range b.cluster.Pods {
		if !kube.Finished(pod) {
			hasPods[controllerKey(pod)] = true
		}
	}
	wanted := lo.Filter(b.workloads, func(w *workload, _ int) bool {
		if w.replicas == 0 || w.GetDeletionTimestamp() != nil || hasPods[w.key()] {
			return false
		}
		// A cluster's own workloads have made what pods they can.
		if lo.FromPtr(b.snapshot).Live && w.GetUID() != "" && b.subjects[w.Object].file == b.snapshotFile {
			return false
		}
		// A Deployment speaks for its ReplicaSets.
		if owner := controllerKey(w); w.kind == "ReplicaSet" && owner.kind == "Deployment" && b.named[owner] != nil {
			return false
		}
		for range pods.selected(w.GetNamespace(), w.selector) {
			return false
		}
		return true
	})
	// StatefulSets go first and so keep their pods' names, which their claims share.
	slices.SortFunc(wanted, func(a, b *workload) int {
		return cmp.Or(cmp.Compare(b.kind, a.kind), cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
	return wanted
}
