package budget

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-sh/stowage/pkg/internal/annotations"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// batchWindow is how long further pods may join a workload's first eviction. After
// that, the next waits until all their successors are ready.
const batchWindow = time.Minute

// Step is what an eviction has to do for the sake of the pod's workload.
type Step int

const (
	// Evict leaves the pod to its PodDisruptionBudget, if it has one.
	Evict Step = iota
	// Surge starts the pod's successor first.
	Surge
	// Wait ends by itself, in Evict, Surge or Stay.
	Wait
	// Stay needs a successor to be repaired, or more time than a move should take.
	Stay
)

// Verdict is a Step, with the Hold of one that keeps the pod.
type Verdict struct {
	Step Step
	Hold *Hold
}

// Workloads is the one availability rule. Where no PodDisruptionBudget covers a workload,
// evictions leave at most a quarter of its replicas unready, and a Deployment never loses
// its last ready pod if it can run two. The functions take "namespace/name", and return
// nil for an object that is not known.
type Workloads struct {
	Now         time.Time
	PDBs        PDBs
	NoSurge     bool
	Pods        func(kube.WorkloadRef) []*corev1.Pod
	Deployment  func(string) *appsv1.Deployment
	StatefulSet func(string) *appsv1.StatefulSet
	PVC         func(string) *corev1.PersistentVolumeClaim
	// NodeGone, if it is set, reports whether a node has been removed. Its pods look ready until
	// they are collected, a minute or more later.
	NodeGone func(name string) bool
	// Awaited gains a baseline with each workload that Spend begins to evict.
	Awaited annotations.Awaited
	// Spent holds the pods that are on their way out, although they may not look it yet.
	Spent map[types.UID]bool

	counted map[kube.WorkloadRef]*replicas
}

func workloadsOf(cluster *model.Cluster, pdbs PDBs, noSurge bool) *Workloads {
	pods := sync.OnceValue(func() map[kube.WorkloadRef][]*corev1.Pod { return lo.GroupBy(cluster.Pods, kube.WorkloadOf) })
	return &Workloads{
		Now: cluster.Now, PDBs: pdbs, NoSurge: noSurge, Awaited: annotations.AwaitedOn(cluster.NodePools),
		Pods:       func(workload kube.WorkloadRef) []*corev1.Pod { return pods()[workload] },
		Deployment: byKey(cluster.Deployments), StatefulSet: byKey(cluster.StatefulSets), PVC: byKey(cluster.PVCs),
	}
}

func byKey[T kube.Object](objects []T) func(string) T {
	index := sync.OnceValue(func() map[string]T {
		return lo.KeyBy(objects, func(object T) string { return object.GetNamespace() + "/" + object.GetName() })
	})
	return func(key string) T { return index()[key] }
}

// Judge says how a pod may leave now.
func (w *Workloads) Judge(pod *corev1.Pod) Verdict { return w.judge(pod, w.PDBs.covering(pod)) }

func (w *Workloads) judge(pod *corev1.Pod, budgets cover) Verdict {
	if kube.Alive(pod) && (kube.Surging(pod) || w.Spent[pod.UID]) {
		return Verdict{Wait, Holdf(plan.HoldSuccessor, "Pod %s serves until its successor is ready", kube.PodKey(pod))}
	}
	r := w.replicasOf(pod)
	if r == nil {
		return Verdict{}
	}
	surges := (r.ready == 1 || budgets.allowsNoneEver()) && budgets.allowsSurge() && w.canSurge(pod, r)
	switch {
	case w.overstates(budgets, r):
		return Verdict{Wait, Holdf(plan.HoldSuccessor, "PodDisruptionBudget %s counts a pod of %s that is no longer ready", budgets[0].Name, r)}
	case len(budgets) > 0 && !surges:
		return Verdict{}
	case r.owed() > 0 && (r.ready == 1 || r.owed() >= max(1, r.wanted/4) || w.Now.Sub(r.baseline.At) >= batchWindow):
		return r.await(w.Now)
	case !surges:
		return Verdict{}
	}
	if failure := annotations.SurgeFailureOf(pod); w.Now.Sub(failure.At) < ReadyTimeout {
		return Verdict{Stay, Holdf(plan.HoldSuccessor, "Pod %s could not hand over to a successor: %s", kube.PodKey(pod), failure.Cause).
			Fixf("that is tried again after %.0f minutes", ReadyTimeout.Minutes())}
	}
	return Verdict{Step: Surge}
}

// overstates reports whether a budget of one workload would allow an eviction only because its
// status is behind the pods. The Eviction API goes by that status alone.
func (w *Workloads) overstates(budgets cover, r *replicas) bool {
	if len(budgets) != 1 || budgets[0].allowed <= 0 {
		return false
	}
	status := budgets[0].Status
	return int(status.ExpectedPods) == r.wanted && r.ready <= int(status.DesiredHealthy) && lo.CountBy(r.pods, w.healthy) < min(int(status.CurrentHealthy), r.wanted)
}

// Spend counts a pod as gone, and returns the baseline that its workload is to get back to.
// That of a Surge is for the pod to store, and that of a PodDisruptionBudget's pod is not needed.
func (w *Workloads) Spend(pod *corev1.Pod, step Step) (baseline annotations.Baseline) {
	if r := w.replicasOf(pod); r != nil {
		if r.owed() == 0 {
			newest := lo.Latest(lo.Map(r.pods, func(pod *corev1.Pod, _ int) time.Time { return pod.CreationTimestamp.Time })...)
			r.baseline, r.starting, r.changed, r.waiting = annotations.Baseline{Ready: r.ready, At: w.Now, Newest: newest}, 0, nil, nil
		}
		r.baseline.Evicted++
		r.starting++
		if r.ready--; step == Evict && len(w.PDBs.covering(pod)) == 0 {
			w.Awaited[r.String()] = r.baseline
		}
		baseline = r.baseline
	}
	w.Spent[pod.UID] = true
	return baseline
}

// Open returns the baselines that have yet to be reached.
func (w *Workloads) Open() annotations.Awaited {
	return lo.PickBy(w.Awaited, func(workload string, _ annotations.Baseline) bool {
		kind, key, _ := strings.Cut(workload, " ")
		namespace, name, _ := strings.Cut(key, "/")
		return w.count(kube.WorkloadRef{Kind: kind, Namespace: namespace, Name: name}).owed() > 0
	})
}

// Recovering reports whether a pod's workload has a pod that is stopping or starting, and
// still within its time. A PodDisruptionBudget that allows nothing may then do so soon.
func (w *Workloads) Recovering(pod *corev1.Pod) bool {
	r := w.replicasOf(pod)
	return r != nil && w.Now.Sub(r.progress(w.Now)) < ReadyTimeout
}

// lastPod returns a hold if a pod is all that serves of its workload, and nothing says
// that a moment without it is acceptable.
func (w *Workloads) lastPod(pod *corev1.Pod, budgets cover) *Hold {
	r := w.replicasOf(pod)
	if r == nil || r.ready+r.owed() > 1 || len(budgets) > 0 || pod.Annotations[kube.SafeToEvictAnnotation] == "true" || w.canSurge(pod, r) || bare(pod, r) {
		return nil
	}
	return Holdf(plan.HoldLastPod, "Pod %s is the last ready pod of its %s, and its successor cannot start first", kube.PodKey(pod), r.Kind).
		Fixf("add a replica, a PodDisruptionBudget or %s=true", kube.SafeToEvictAnnotation)
}

// bare reports whether a pod's ReplicaSet is under nothing that rolls out. Such a set
// makes no promise to stay available.
func bare(pod *corev1.Pod, r *replicas) bool {
	return r.Kind == kube.ReplicaSetKind && !slices.ContainsFunc(lo.Keys(pod.Labels), func(key string) bool { return strings.HasSuffix(key, "template-hash") })
}
