// Package manifests reads Kubernetes manifests into the objects that planning
// needs, and does to them what the API server and the workload controllers
// would have done.
package manifests

import (
	"errors"
	"io"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	autoscalingv1beta1 "github.com/stowage-sh/stowage/apis/autoscaling/v1beta1"
	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	karpv1alpha1 "github.com/stowage-sh/stowage/apis/karpenter/v1alpha1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
	"github.com/stowage-sh/stowage/pkg/internal/descheduler"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/model"
)

// The limits on input. docs/commands.md states them.
const (
	maxInputBytes      = 512 << 20
	maxExpandedPods    = 500_000
	maxExpandedVolumes = 1_000_000
)

// Input is what a set of manifests describes.
type Input struct {
	// Cluster lacks only the time and the instance types. The pods of one workload
	// share their maps and slices.
	Cluster *model.Cluster
	// Classes are those that a usable pool refers to, sorted by name.
	Classes []*awsv1.EC2NodeClass
	// Policy is nil if the input has no DeschedulerPolicy.
	Policy *descheduler.Policy
	// Warnings are one sentence each.
	Warnings []string
	// Snapshot is nil unless the input holds one.
	Snapshot *SnapshotHeader
	// Objects are those of the kinds that are read, before any default or expansion.
	Objects []Object
}

// Read reads files, directories and, for the path "-", stdin. Its error has a
// line for each fault that it found.
func Read(paths []string, stdin io.Reader) (*Input, error) {
	files, err := readFiles(paths, stdin, maxInputBytes)
	if err != nil {
		return nil, err
	}
	var documents []document
	for _, file := range files {
		documents = append(documents, splitDocuments(file)...)
	}
	return build(new(decoder).decodeAll(documents))
}

func build(entries []entry) (*Input, error) {
	if len(entries) == 0 {
		return nil, errors.New("the input is empty; give it NodePools and workloads as YAML or JSON")
	}

	b := newBuilder()
	b.collect(entries)
	if err := b.err(); err != nil {
		return nil, err
	}
	b.admitPods()
	b.resolveBuffers()
	b.expandWorkloads()
	rules := b.parsePolicy()
	if err := b.err(); err != nil {
		return nil, err
	}
	b.completeStorage()
	b.completeNamespaces()
	b.completeNodes()
	b.completeBudgets()
	classes := b.completePools()
	b.cluster.Finished, b.cluster.Pods = lo.FilterReject(b.cluster.Pods, func(pod *corev1.Pod, _ int) bool { return kube.Finished(pod) && pod.Spec.NodeName != "" })
	objects := lo.FilterMap(entries, func(e entry, _ int) (Object, bool) { return e.given, e.given.Text != nil })
	return &Input{Cluster: b.cluster, Classes: classes, Policy: rules, Warnings: b.sentences(), Snapshot: b.snapshot, Objects: objects}, nil
}

// builder turns decoded objects into a cluster.
type builder struct {
	report

	cluster *model.Cluster
	// subjects says where each object of the input came from.
	subjects map[metav1.Object]*entry

	admission *admission
	snapshot  *SnapshotHeader
	// snapshotFile names the file that holds the snapshot.
	snapshotFile string

	policies        []*entry
	workloads       []*workload
	classes         []*awsv1.EC2NodeClass
	priorityClasses []*schedulingv1.PriorityClass
	runtimeClasses  []*nodev1.RuntimeClass
	limitRanges     []*corev1.LimitRange
	podTemplates    []*corev1.PodTemplate
	buffers         []*autoscalingv1beta1.CapacityBuffer
	// budgetsWithoutStatus are also in the cluster.
	budgetsWithoutStatus []*policyv1.PodDisruptionBudget
	// poolKubelets holds the kubelet settings that v1beta1 kept in a pool.
	poolKubelets map[*karpv1.NodePool]*awsv1.KubeletConfiguration
}

func newBuilder() *builder {
	return &builder{
		cluster:      &model.Cluster{Cloud: nodeclass.Cloud, UnusablePools: map[string]string{}},
		poolKubelets: map[*karpv1.NodePool]*awsv1.KubeletConfiguration{},
	}
}

// add files an object under its kind.
func (b *builder) add(object metav1.Object) {
	c := b.cluster
	switch o := object.(type) {
	case *corev1.Pod:
		c.Pods = append(c.Pods, o)
	case *corev1.Node:
		c.Nodes = append(c.Nodes, o)
	case *corev1.Namespace:
		c.Namespaces = append(c.Namespaces, o)
	case *corev1.PersistentVolumeClaim:
		c.PVCs = append(c.PVCs, o)
	case *corev1.PersistentVolume:
		c.PVs = append(c.PVs, o)
	case *corev1.LimitRange:
		b.limitRanges = append(b.limitRanges, o)
	case *corev1.PodTemplate:
		b.podTemplates = append(b.podTemplates, o)
	case *autoscalingv1beta1.CapacityBuffer:
		b.buffers = append(b.buffers, o)
	case *karpv1alpha1.NodeOverlay:
		c.Overlays = append(c.Overlays, o)
	case *appsv1.DaemonSet:
		c.DaemonSets = append(c.DaemonSets, o)
	case *appsv1.Deployment, *appsv1.ReplicaSet, *appsv1.StatefulSet, *batchv1.Job:
		b.workloads = append(b.workloads, asWorkload(o))
	case *budget:
		b.addBudget(o)
	case *storagev1.StorageClass:
		c.StorageClasses = append(c.StorageClasses, o)
	case *storagev1.CSINode:
		c.CSINodes = append(c.CSINodes, o)
	case *storagev1.CSIDriver:
		c.CSIDrivers = append(c.CSIDrivers, o)
	case *storagev1.CSIStorageCapacity:
		c.StorageCapacities = append(c.StorageCapacities, o)
	case *storagev1.VolumeAttachment:
		c.VolumeAttachments = append(c.VolumeAttachments, o)
	case *schedulingv1.PriorityClass:
		b.priorityClasses = append(b.priorityClasses, o)
	case *nodev1.RuntimeClass:
		b.runtimeClasses = append(b.runtimeClasses, o)
	case *karpv1.NodePool:
		b.addPool(o, nil)
	case *betaPool:
		pool := o.convert()
		b.subjects[pool] = b.subjects[o]
		b.addPool(pool, o.Spec.Template.Spec.Kubelet)
	case *karpv1.NodeClaim:
		c.NodeClaims = append(c.NodeClaims, o)
	case *betaClaim:
		c.NodeClaims = append(c.NodeClaims, o.convert())
	case *awsv1.EC2NodeClass:
		b.classes = append(b.classes, o)
	case *betaClass:
		class := o.convert()
		b.subjects[class] = b.subjects[o]
		b.classes = append(b.classes, class)
	}
}
