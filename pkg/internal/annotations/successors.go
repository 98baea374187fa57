package annotations

import (
	"cmp"
	"encoding/json"
	"strings"
	"time"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
)

// Baseline is how many ready pods a workload had when Stowage began to evict some.
type Baseline struct {
	Ready int       `json:"ready"`
	At    time.Time `json:"at"`
	// Evicted counts the pods that have been evicted since. Their successors are among the
	// pods that were created after Newest, which is by the API server's clock.
	Evicted int       `json:"evicted"`
	Newest  time.Time `json:"newest"`
}

// Compare orders baselines by when they were written.
func (b Baseline) Compare(other Baseline) int {
	return cmp.Or(b.At.Compare(other.At), b.Evicted-other.Evicted)
}

// Awaited holds the baselines that workloads have yet to get back to, by kube.WorkloadRef's text.
type Awaited map[string]Baseline

// Merge adds the baselines of other that are newer.
func (a Awaited) Merge(other Awaited) {
	for workload, baseline := range other {
		if baseline.Compare(a[workload]) > 0 {
			a[workload] = baseline
		}
	}
}

// SetAwaited records baselines on a pool. They need not concern its own nodes.
func SetAwaited(pool *karpv1.NodePool, awaited Awaited) {
	set(&pool.ObjectMeta, stowage.AwaitedAnnotation, lo.Ternary(len(awaited) == 0, "", string(lo.Must(json.Marshal(awaited)))))
}

// AwaitedOn returns what SetAwaited recorded on any of the pools. A damaged record holds nothing.
func AwaitedOn(pools []*karpv1.NodePool) Awaited {
	all := Awaited{}
	for _, pool := range pools {
		var own Awaited
		if json.Unmarshal([]byte(pool.Annotations[stowage.AwaitedAnnotation]), &own) == nil {
			all.Merge(own)
		}
	}
	return all
}

// Surge is what a pod stores while its successor starts.
type Surge struct {
	Baseline
	// Hash is the value of the label that was taken off.
	Hash string `json:"hash"`
}

// BeginSurge takes a Deployment's pod out of its ReplicaSet, which then makes another.
// The ReplicaSet stays an owner, so that deleting the Deployment still deletes the pod.
func BeginSurge(pod *corev1.Pod, baseline Baseline) {
	set(&pod.ObjectMeta, stowage.SurgeAnnotation, string(lo.Must(json.Marshal(Surge{baseline, pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]}))))
	delete(pod.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
	kube.ReplicaSetRef(pod).Controller = new(false)
}

// SurgeOf returns what BeginSurge recorded, which is zero if the record is damaged.
func SurgeOf(pod *corev1.Pod) (surge Surge) {
	if json.Unmarshal([]byte(pod.Annotations[stowage.SurgeAnnotation]), &surge) != nil {
		return Surge{}
	}
	return surge
}

// UndoSurge gives a pod back to its ReplicaSet, which then deletes one that is not ready.
func UndoSurge(pod *corev1.Pod) {
	hash := SurgeOf(pod).Hash
	if owner := kube.ReplicaSetRef(pod); owner != nil {
		owner.Controller, hash = new(true), owner.Name[strings.LastIndexByte(owner.Name, '-')+1:]
	}
	metav1.SetMetaDataLabel(&pod.ObjectMeta, appsv1.DefaultDeploymentUniqueLabelKey, hash)
	delete(pod.Annotations, stowage.SurgeAnnotation)
}

// SurgeFailure is when and why a pod's last surge was undone.
type SurgeFailure struct {
	At    time.Time `json:"at"`
	Cause string    `json:"cause"`
}

// SetSurgeFailure records that a pod's surge was undone.
func SetSurgeFailure(pod *corev1.Pod, failure SurgeFailure) {
	set(&pod.ObjectMeta, stowage.SurgeFailedAnnotation, string(lo.Must(json.Marshal(failure))))
}

// SurgeFailureOf returns what SetSurgeFailure recorded, or zero.
func SurgeFailureOf(pod *corev1.Pod) (failure SurgeFailure) {
	if json.Unmarshal([]byte(pod.Annotations[stowage.SurgeFailedAnnotation]), &failure) != nil {
		return SurgeFailure{}
	}
	return failure
}

// SetDrainAtOnce records that a claim's drain is to wait for nothing but its pods.
func SetDrainAtOnce(claim *karpv1.NodeClaim) {
	set(&claim.ObjectMeta, stowage.DrainAtOnceAnnotation, "true")
}

// DrainAtOnce returns what SetDrainAtOnce recorded.
func DrainAtOnce(claim *karpv1.NodeClaim) bool {
	return claim.Annotations[stowage.DrainAtOnceAnnotation] == "true"
}
