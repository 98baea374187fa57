// Package world is all of a cluster and its cloud but Stowage: the workload controllers,
// kube-scheduler, the kubelets and the instances. designs/replay.md says what it models.
package world

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/cache"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/source"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/write"
	"github.com/stowage-sh/stowage/pkg/internal/controllers"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/replay/memory"
	"github.com/stowage-sh/stowage/pkg/plan"
)

// Options say how the world behaves.
type Options struct {
	Seed uint64
	// BootTime is from a launch to a Ready node, and ShutdownTime from a termination to the end of the bill.
	BootTime, ShutdownTime time.Duration
	// ReadyTime is from a pod's binding to its readiness, unless its annotation says, and
	// StopTime from its deletion to its end.
	ReadyTime, StopTime time.Duration
	// InterruptionRate is how often a spot instance is reclaimed in a day, on average.
	InterruptionRate float64
}

// Usual holds the default options.
var Usual = Options{Seed: 1, BootTime: time.Minute, ShutdownTime: 30 * time.Second, ReadyTime: 20 * time.Second, StopTime: 10 * time.Second, InterruptionRate: 0.005}

// Event is something that has happened to an instance, or to a pod other than a DaemonSet's.
// It has one of Create, Launch, Bind, End and Terminate.
type Event struct {
	// At is in seconds from the start.
	At     float64 `json:"at"`
	Create string  `json:"create,omitempty"`
	Launch string  `json:"launch,omitempty"`
	Bind   string  `json:"bind,omitempty"`
	End    string  `json:"end,omitempty"`
	// Terminate is the end of an instance's bill.
	Terminate string `json:"terminate,omitempty"`

	// Owner names the timeline's workload.
	Owner string `json:"owner,omitempty"`
	*plan.Offering
	Node  string `json:"node,omitempty"`
	Cause Cause  `json:"cause,omitempty"`
	// Reason is what an evicted pod was moved for.
	Reason string `json:"reason,omitempty"`
}

// Cause is why a pod has ended.
type Cause string

// The causes. Evicted stands for any means by which Stowage ends a pod or has it replaced.
const (
	Evicted     Cause = "evicted"
	ScaledDown  Cause = "scaledDown"
	RolledOut   Cause = "rolledOut"
	Finished    Cause = "finished"
	Interrupted Cause = "interrupted"
)

// World changes a store as time passes, and in answer to the controller's writes.
type World struct {
	Options
	*Cloud
	// State is a view of the store, which the controller may share.
	State *cache.State

	store  *memory.Store
	timers *memory.Timers
	random *rand.Rand
	emit   func(Event)

	workloads map[kube.WorkloadRef]*workload
	// pods holds the pods that exist, by "namespace/name".
	pods map[string]*pod
	// covered holds the workloads under each PodDisruptionBudget, by "namespace/name".
	covered map[string][]*workload
	// queued holds the pods that have no node, and memo serves kube-scheduler's snapshots.
	queued map[string]*pod
	memo   model.Memo
}

// New returns a world without objects. emit is told of each Event, without its time.
func New(ctx context.Context, timeline *source.Timeline, store *memory.Store, timers *memory.Timers, state *cache.State, options Options, emit func(Event)) (*World, error) {
	w := &World{
		Options: options, State: state, store: store, timers: timers, emit: emit,
		random:    rand.New(rand.NewPCG(options.Seed, 0)), //nolint:gosec // Equal seeds must give equal runs.
		workloads: map[kube.WorkloadRef]*workload{}, pods: map[string]*pod{}, covered: map[string][]*workload{}, queued: map[string]*pod{},
	}
	w.Cloud = newCloud(w, timeline)
	return w, errors.Join(controllers.Watch(ctx, store, &corev1.Pod{}, w.podChanged), controllers.Watch(ctx, store, &corev1.Node{}, w.nodeChanged))
}

// Apply creates or replaces an object, which it leaves unchanged.
func (w *World) Apply(object kube.Object) error {
	if w.applyWorkload(object) {
		return nil
	}
	object = write.Copy[client.Object](object)
	switch applied := object.(type) {
	case *karpv1.NodeClaim:
		// Stowage launches its own.
		return nil
	case *corev1.Node:
		if kube.PoolName(applied) != "" {
			return nil
		} else if len(applied.Status.Conditions) == 0 {
			w.setReady(applied, corev1.ConditionTrue)
		}
	case *karpv1.NodePool:
		if err := w.assumeClass(applied.Spec.Template.Spec.NodeClassRef.Name); err != nil {
			return err
		}
		old := lo.FromPtr(memory.Current(w.store, applied))
		applied.Status, applied.Annotations = old.Status, lo.Assign(old.Annotations, applied.Annotations)
	case model.NodeClass:
		return w.applyClass(applied)
	case *policyv1.PodDisruptionBudget:
		defer w.linkPDBs()
	case *corev1.PersistentVolumeClaim:
		// It keeps a volume that it has been given here, where its pod runs.
		if old := memory.Current(w.store, applied); old != nil && old.Spec.VolumeName != "" {
			return nil
		}
	}
	w.replace(object)
	w.reschedule()
	return nil
}

// replace stores an object of the timeline as the next generation of the one before.
func (w *World) replace(object client.Object) {
	object.SetDeletionTimestamp(nil)
	object.SetFinalizers(nil)
	if old := memory.Current(w.store, object); old != nil {
		object.SetUID(old.GetUID())
		object.SetCreationTimestamp(old.GetCreationTimestamp())
		object.SetGeneration(old.GetGeneration() + 1)
	}
	w.store.Put(object)
}

// Delete removes an object, and what the garbage collector would with it.
func (w *World) Delete(object kube.Object) {
	if set := w.workloads[refOf(object)]; set != nil {
		w.deleteWorkload(set)
	}
	stored := memory.Current[client.Object](w.store, object)
	switch stored.(type) {
	case nil, *corev1.Pod, *karpv1.NodeClaim:
		return
	case *karpv1.NodePool:
		for _, claim := range w.State.ClaimsOfPool(object.GetName()) {
			w.store.Delete(claim, nil)
		}
	case *policyv1.PodDisruptionBudget:
		defer w.linkPDBs()
	}
	w.store.Remove(stored)
}

// Wanted returns a cluster without nodes, in which each pod that is wanted now waits for one.
// It leaves out the pods that run on nodes of no pool.
func (w *World) Wanted(ctx context.Context) (*model.Cluster, error) {
	now, err := w.State.Snapshot(ctx, w.Cloud)
	if err != nil {
		return nil, err
	}
	fresh := *now
	fresh.Nodes, fresh.NodeClaims, fresh.Pods, fresh.Assignments, fresh.Leaving, fresh.Memo = nil, nil, nil, nil, nil, nil
	for _, set := range w.workloads {
		for _, p := range lo.Slice(set.sorted(func(p *pod) bool { return kube.Workload(p.Pod) }), 0, set.replicas) {
			if node := w.State.Nodes.Get(p.Spec.NodeName); node == nil || kube.PoolName(node) != "" {
				waiting := *p.Pod
				waiting.Spec.NodeName, waiting.Status = "", corev1.PodStatus{}
				fresh.Pods = append(fresh.Pods, &waiting)
			}
		}
	}
	return &fresh, nil
}
