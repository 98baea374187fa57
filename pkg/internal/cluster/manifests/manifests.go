// Package manifests reads Kubernetes manifests into the objects that planning
// needs, and does to them what the API server and the workload controllers
// would have done.
package manifests

import (
	"errors"
	"io"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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
	Classes []model.NodeClass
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
func Read(provider Provider, paths []string, stdin io.Reader) (*Input, error) {
	files, err := readFiles(paths, stdin, maxInputBytes)
	if err != nil {
		return nil, err
	}
	d, documents := newDecoder(provider), lo.FlatMap(files, func(f file, _ int) []document { return splitDocuments(f) })
	return d.build(gather(len(documents), func(i int) []entry { return d.decodeDocument(documents[i]) }))
}

func (d *decoder) build(entries []entry) (*Input, error) {
	if len(entries) == 0 {
		return nil, errors.New("the input is empty; give it NodePools and workloads as YAML or JSON")
	}

	b := &builder{provider: d.provider, cluster: &model.Cluster{Cloud: d.provider.Cloud(), UnusablePools: map[string]string{}}}
	b.collect(d.decodeObjects(entries))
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

	provider Provider
	cluster  *model.Cluster
	// others holds the objects whose kind has no field in the cluster.
	others    []metav1.Object
	workloads []*workload
	policies  []*entry
	// named holds the objects of the input, and the pods, claims and namespaces made for it.
	named map[objectKey]*entry
	// subjects says where each object of the input came from.
	subjects map[metav1.Object]*entry

	admission *admission
	// snapshot is nil unless the input holds one, and snapshotFile names its file.
	snapshot     *SnapshotHeader
	snapshotFile string
}

// ofType returns the objects that are a T.
func ofType[T any](objects []metav1.Object) []T {
	return lo.FilterMap(objects, func(object metav1.Object, _ int) (T, bool) {
		typed, ok := object.(T)
		return typed, ok
	})
}
