package model

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	karpv1alpha1 "github.com/stowage-sh/stowage/apis/karpenter/v1alpha1"
	"github.com/stowage-sh/stowage/pkg/internal/model/buffer"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

// Cluster is everything that planning reads, as the API server would store it:
// defaults applied, namespaces set, and limits copied to missing requests in
// Pods (not in templates). Planning never changes these objects, so they may
// come straight from a cache, and their order does not matter.
type Cluster struct {
	Now   time.Time
	Cloud *catalog.Cloud

	// Pods with a node name run there. Any other unfinished, ungated pod is
	// planned for, so leave out those that kube-scheduler has yet to try. One of a
	// DaemonSet is only held against its node.
	Pods       []*corev1.Pod
	DaemonSets []*appsv1.DaemonSet
	Namespaces []*corev1.Namespace
	// Of Deployments and StatefulSets, only the replicas and the strategy are read.
	Deployments  []*appsv1.Deployment
	StatefulSets []*appsv1.StatefulSet
	PDBs         []*policyv1.PodDisruptionBudget
	// Finished holds the pods that have a node and have failed or succeeded. They
	// take no room, and a Snapshot leaves them out.
	Finished []*corev1.Pod

	// Nodes are joined to NodeClaims by provider ID. A claim without a Node is a
	// node on its way, with the claim's labels and status.allocatable. Until it
	// has launched, PlannedOfferings says what it is expected to become.
	Nodes      []*corev1.Node
	NodeClaims []*karpv1.NodeClaim
	NodePools  []*karpv1.NodePool
	Overlays   []*karpv1alpha1.NodeOverlay
	Buffers    []buffer.Buffer

	PVCs              []*corev1.PersistentVolumeClaim
	PVs               []*corev1.PersistentVolume
	StorageClasses    []*storagev1.StorageClass
	CSINodes          []*storagev1.CSINode
	CSIDrivers        []*storagev1.CSIDriver
	StorageCapacities []*storagev1.CSIStorageCapacity
	VolumeAttachments []*storagev1.VolumeAttachment

	// InstanceTypes holds, by NodeClass name, what each usable class can launch, before overlays.
	InstanceTypes map[string][]*catalog.InstanceType
	// Subnets holds, by NodeClass name, the subnets whose free addresses are known.
	// Launches are not limited in a zone that has no entry.
	Subnets map[string][]catalog.Subnet
	// UnusablePools holds, by name, the pools that may launch nothing at present,
	// each with a phrase that completes `NodePool "x" ...`, such as
	// `refers to EC2NodeClass "a", which does not exist`.
	UnusablePools map[string]string

	// PlannedOfferings holds the first choice of each NodeClaim, by name.
	PlannedOfferings map[string]PlannedOffering
	// Assignments holds the NodeClaim that an earlier plan chose for a pod, by
	// "namespace/name". The pod may be pending, or on a node that is being
	// deleted. It keeps that place as long as the claim is not being deleted and
	// the pod still fits there, and the plan lists it under Place.
	Assignments map[string]string
	// Leaving holds the names of the NodeClaims that a move in flight is emptying.
	// They count against budgets and take no pod. Their pods hold room where they
	// have an assignment, but provisioning launches nothing for them.
	Leaving map[string]bool

	// Memo, if set, is shared with the clusters before and after this one.
	Memo *Memo
}

// PlannedOffering is what a plan chose for a NodeClaim.
type PlannedOffering struct {
	InstanceType, Zone, CapacityType string
}
