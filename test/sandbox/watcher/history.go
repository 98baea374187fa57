package watcher

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Report is what a history shows.
type Report struct {
	// Faults are the promises that were broken.
	Faults []error
	// Outages are what workloads have noticed: a Service without a ready endpoint, too
	// many replicas unready through evictions, or a Job that lost its work. They are
	// not among the Faults, because some are due, such as that of a last pod whose
	// owner never runs two.
	Outages []error
	// Served counts the Deployments' Services that have a ready endpoint at the end,
	// and Orphans the pods that are then without the controller that they had.
	Served, Orphans int
	// Evictions counts the pods, other than a DaemonSet's, that were taken off a
	// node although their workload still wanted them, by whatever means.
	Evictions int
	// Launches counts the NodeClaims that got an instance, and RemovedAgain those
	// of them that were then deleted.
	Launches, RemovedAgain int
	// Disruptions counts the times that a node began to be disrupted, and
	// MostAtOnce is the most that one pool had in that state.
	Disruptions, MostAtOnce int
	// InFlight is how many nodes are being disrupted at the end.
	InFlight int
	// Forced counts the nodes that went after the cloud had doomed them. They are not
	// among the Disruptions.
	Forced int
	// Removals counts the deleted NodeClaims by their DisruptionReason, if they had one.
	Removals map[string]int
	// Leftovers say what keeps the last state from being one of rest. All but
	// orphans are looked for only once instances have been reported.
	Leftovers []error
}

// Err joins the faults.
func (r Report) Err() error { return errors.Join(r.Faults...) }

// History is a cluster's first state and its changes. The zero value is empty.
type History struct {
	changes []change
	// instances are keyed by provider ID.
	instances map[string]*instance
}

type change struct {
	object client.Object
	gone   bool
	seenAt time.Time
	// revision is zero for an object of the first state.
	revision uint64
}

// Given adds an object to the first state, which is not judged.
func (h *History) Given(object client.Object) {
	h.changes = append(h.changes, change{object: object})
}

// Record adds a version of an object, or its removal. Changes may come in any
// order: a resource version is a revision of the sandbox's one etcd, and so orders
// them across kinds.
func (h *History) Record(object client.Object, gone bool, seenAt time.Time) error {
	revision, err := strconv.ParseUint(object.GetResourceVersion(), 10, 64)
	if err != nil {
		return fmt.Errorf("reading the resource version of %s: %w", object.GetName(), err)
	}
	h.changes = append(h.changes, change{object, gone, seenAt, revision})
	return nil
}

// Judge replays the history.
func (h *History) Judge() Report {
	slices.SortStableFunc(h.changes, func(a, b change) int { return cmp.Compare(a.revision, b.revision) })
	r := &replay{
		pools: map[string]*unstructured.Unstructured{}, claims: map[types.UID]claimStage{}, nodes: map[string]*corev1.Node{},
		workloads: map[types.UID]workload{}, pdbs: map[types.UID]*policyv1.PodDisruptionBudget{}, pods: map[types.UID]*corev1.Pod{},
		lost: map[types.UID]bool{}, instances: h.instances, holders: map[string]*holder{}, present: map[types.UID]*unstructured.Unstructured{},
		forcedAt: map[string]time.Time{}, taintedAt: map[string]map[string]time.Time{}, terminating: map[types.UID]*corev1.Pod{},
		providerIDs: map[string]string{}, owners: map[types.UID]types.UID{}, startingSince: map[types.UID]uint64{}, awaited: map[types.UID][]uint64{},
		jobs: map[types.UID]*batchv1.Job{}, takenFrom: map[types.UID]int{}, deployments: map[types.UID]*appsv1.Deployment{},
		services: map[types.NamespacedName]*corev1.Service{}, slices: map[types.UID]*discoveryv1.EndpointSlice{},
	}
	for _, r.change = range h.changes {
		r.apply()
	}
	for _, node := range r.nodes {
		if isDisrupted(node) {
			r.InFlight++
		}
	}
	r.checkInstances()
	if h.instances != nil {
		r.findLeftovers()
	}
	r.findOrphans()
	r.countServed()
	slices.SortFunc(r.Leftovers, func(a, b error) int { return strings.Compare(a.Error(), b.Error()) })
	return r.Report
}

// replay is the cluster as of one change.
type replay struct {
	Report
	change

	pools     map[string]*unstructured.Unstructured
	claims    map[types.UID]claimStage
	nodes     map[string]*corev1.Node
	workloads map[types.UID]workload
	pdbs      map[types.UID]*policyv1.PodDisruptionBudget
	// pods are those that have neither finished nor begun to terminate.
	pods map[types.UID]*corev1.Pod
	// lost are the pods that have outlived their node.
	lost        map[types.UID]bool
	terminating map[types.UID]*corev1.Pod
	// present are the NodeClaims that exist.
	present map[types.UID]*unstructured.Unstructured
	// instances and holders are keyed by provider ID.
	instances map[string]*instance
	holders   map[string]*holder
	// forcedAt holds when each doomed node began to be disrupted.
	forcedAt map[string]time.Time
	// taintedAt holds since when each node has had each of its passing taints.
	taintedAt map[string]map[string]time.Time
	// providerIDs are those of all nodes so far, by name.
	providerIDs map[string]string

	// owners holds the last controller of each pod that has had one.
	owners map[types.UID]types.UID
	// startingSince holds the revision that created each pod that has never been ready.
	startingSince map[types.UID]uint64
	// awaited holds, by workload and in order, the revisions of the evictions that
	// no ready successor has made good.
	awaited map[types.UID][]uint64
	jobs    map[types.UID]*batchv1.Job
	// takenFrom counts each Job's failures that have been judged.
	takenFrom   map[types.UID]int
	deployments map[types.UID]*appsv1.Deployment
	services    map[types.NamespacedName]*corev1.Service
	slices      map[types.UID]*discoveryv1.EndpointSlice
}

func (r *replay) apply() {
	switch object := r.object.(type) {
	case *corev1.Node:
		r.applyNode(object)
	case *corev1.Pod:
		r.applyPod(object)
	case *policyv1.PodDisruptionBudget:
		store(r.pdbs, object.UID, object, r.gone)
	case *corev1.Service:
		store(r.services, client.ObjectKeyFromObject(object), object, r.leaving())
	case *discoveryv1.EndpointSlice:
		r.applySlice(object)
	case *batchv1.Job:
		r.applyJob(object)
	case *appsv1.Deployment:
		store(r.deployments, object.UID, object, r.gone)
		r.applyWorkload(object.Spec.Replicas)
	case *appsv1.ReplicaSet:
		r.applyWorkload(object.Spec.Replicas)
	case *appsv1.StatefulSet:
		r.applyWorkload(object.Spec.Replicas)
	case *unstructured.Unstructured:
		if object.GetKind() == "NodePool" {
			store(r.pools, object.GetName(), object, r.gone)
		} else {
			r.applyClaim(object)
			r.trackHolder(object)
		}
	}
}

func (r *replay) leaving() bool { return r.gone || r.object.GetDeletionTimestamp() != nil }

func (r *replay) fault(format string, args ...any) {
	r.Faults = append(r.Faults, r.timed(format, args...))
}

func (r *replay) outage(format string, args ...any) {
	r.Outages = append(r.Outages, r.timed(format, args...))
}

func (r *replay) timed(format string, args ...any) error {
	return fmt.Errorf("at %s, %w", r.seenAt.UTC().Format("15:04:05.000"), fmt.Errorf(format, args...))
}

func store[K comparable, V any](objects map[K]V, key K, object V, gone bool) {
	if gone {
		delete(objects, key)
	} else {
		objects[key] = object
	}
}
