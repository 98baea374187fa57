package manifests

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/ephemeral"

	"github.com/stowage-sh/stowage/pkg/internal/kube"
)

// expandWorkloads adds the pods and claims that controllers would create.
func (b *builder) expandWorkloads() {
	workloads := b.workloadsWithoutPods()
	if !b.withinExpansionLimits(workloads) {
		return
	}
	for _, w := range workloads {
		model := b.modelPod(w)
		pods := make([]corev1.Pod, w.replicas)
		for i := range pods {
			pod := &pods[i]
			*pod = model
			ordinal := "-" + strconv.Itoa(w.firstOrdinal+i)
			pod.Name = b.freePodName(w, ordinal)
			pod.UID = derivedUID("Pod", pod)
			b.addStatefulClaims(pod, w, ordinal)
			b.cluster.Pods = append(b.cluster.Pods, pod)
		}
	}
	for _, pod := range b.cluster.Pods {
		b.addEphemeralClaims(pod)
	}
}

func (b *builder) withinExpansionLimits(workloads []*workload) bool {
	// Only pods with claims of their own need memory for their volumes.
	volumesOf := func(w *workload) int {
		volumes := w.template.Spec.Volumes
		if len(w.claimTemplates) > 0 {
			return w.replicas * (len(w.claimTemplates) + len(volumes))
		}
		return w.replicas * lo.CountBy(volumes, func(v corev1.Volume) bool { return v.Ephemeral != nil })
	}
	within := func(what string, limit int, count func(*workload) int) bool {
		total := lo.SumBy(workloads, count)
		if total > limit {
			largest := slices.MaxFunc(workloads, func(a, b *workload) int { return cmp.Compare(count(a), count(b)) })
			b.fail(b.about(largest.Object), fmt.Errorf("the workloads expand to %d %s, and the limit is %d; lower %s", total, what, limit, largest.replicasField))
		}
		return total <= limit
	}
	return within("pods", maxExpandedPods, func(w *workload) int { return w.replicas }) && within("volumes", maxExpandedVolumes, volumesOf)
}

// modelPod returns what all the pods of a workload have in common.
func (b *builder) modelPod(w *workload) corev1.Pod {
	pod := corev1.Pod{Spec: w.template.Spec}
	pod.Namespace, pod.Labels, pod.Annotations = w.GetNamespace(), w.template.Labels, w.template.Annotations
	pod.OwnerReferences = []metav1.OwnerReference{{
		APIVersion: w.apiVersion, Kind: w.kind, Name: w.GetName(), UID: cmp.Or(w.GetUID(), derivedUID(w.kind, w)), Controller: new(true),
	}}
	// A claim template replaces the volume of the same name.
	replaced := lo.KeyBy(w.claimTemplates, func(claim corev1.PersistentVolumeClaim) string { return claim.Name })
	pod.Spec.Volumes = slices.DeleteFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return lo.HasKey(replaced, v.Name) })
	if w.kind == "Job" {
		kube.FillMissing(&pod.Labels, map[string]string{batchv1.JobNameLabel: w.GetName(), "job-name": w.GetName()})
	}
	// A revision label is set only where a rule reads it, because it makes the pods
	// of otherwise equal workloads differ.
	for _, selector := range kube.PodSelectors(&pod) {
		for _, key := range lo.Intersect(w.revisionLabels, selector.OwnKeys) {
			hash := fnv.New64a()
			_, _ = hash.Write([]byte(derivedUID(w.kind, w))) // A hash never fails to write.
			kube.FillMissing(&pod.Labels, map[string]string{key: strconv.FormatUint(hash.Sum64(), 36)})
		}
	}
	b.admit(w.Object, &pod.Spec)
	defaultPodStatus(&pod)
	return pod
}

// freePodName puts the workload's kind into a name that another pod has taken, as
// when a Deployment and a Job share their name.
func (b *builder) freePodName(w *workload, ordinal string) string {
	prefix := w.GetName()
	for !b.take("Pod", w.GetNamespace(), prefix+ordinal) {
		prefix += "-" + strings.ToLower(w.kind)
	}
	return prefix + ordinal
}

// addStatefulClaims gives a pod its volumes from the volumeClaimTemplates. A claim
// that is in the input is reused, with its volume and so its zone.
func (b *builder) addStatefulClaims(pod *corev1.Pod, w *workload, ordinal string) {
	if len(w.claimTemplates) == 0 {
		return
	}
	volumes := make([]corev1.Volume, 0, len(w.claimTemplates))
	for i := range w.claimTemplates {
		template := &w.claimTemplates[i]
		name := template.Name + "-" + w.GetName() + ordinal
		volumes = append(volumes, corev1.Volume{Name: template.Name, VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name},
		}})
		b.addClaim(pod.Namespace, name, &template.ObjectMeta, template.Spec)
	}
	pod.Spec.Volumes = slices.Concat(volumes, pod.Spec.Volumes)
}

// addEphemeralClaims adds the missing claims of a pod's generic ephemeral volumes.
func (b *builder) addEphemeralClaims(pod *corev1.Pod) {
	for i := range pod.Spec.Volumes {
		volume := &pod.Spec.Volumes[i]
		if volume.Ephemeral == nil || volume.Ephemeral.VolumeClaimTemplate == nil || kube.Finished(pod) {
			continue
		}
		template := volume.Ephemeral.VolumeClaimTemplate
		b.addClaim(pod.Namespace, ephemeral.VolumeClaimName(pod, volume), &template.ObjectMeta, template.Spec,
			metav1.OwnerReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID, Controller: new(true)})
	}
}

// addClaim makes a claim from a template, unless there is one of that name.
func (b *builder) addClaim(namespace, name string, template *metav1.ObjectMeta, spec corev1.PersistentVolumeClaimSpec, owners ...metav1.OwnerReference) {
	if b.take("PersistentVolumeClaim", namespace, name) {
		b.cluster.PVCs = append(b.cluster.PVCs, &corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: template.Labels, Annotations: template.Annotations, OwnerReferences: owners},
			Spec:       spec,
		})
	}
}
