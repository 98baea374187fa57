package manifests_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/samber/lo"
	"sigs.k8s.io/yaml"

	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/offline"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/manifests"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/kube/strict"
)

// FuzzRead checks that no input panics, and that what is accepted has no two
// pods of one name.
func FuzzRead(f *testing.F) {
	for _, seed := range []string{
		twoPods, kubectlList, jsonA + jsonB, mainClass, pool("a", "", classRef), oldPool("a", "", "kubelet: {maxPods: 8}"),
		app("StatefulSet", "a", "replicas: 2, volumeClaimTemplates: [{metadata: {name: a}}]", requesting("1")) + "\n---\n" + app("Job", "a", "", oneContainer),
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		input, err := manifests.Read(offline.Provider{}, []string{"-"}, bytes.NewReader(text))
		if err == nil && len(lo.UniqBy(input.Cluster.Pods, kube.PodKey)) != len(input.Cluster.Pods) {
			t.Errorf("pods share a name: %q", namesIn(input.Cluster.Pods))
		}
	})
}

// FuzzReadTimeline checks that no input panics, and that what is accepted is in order of time.
func FuzzReadTimeline(f *testing.F) {
	f.Add([]byte(`{"at": 0, "format": "stowage.sh/v1"}
{"at": 1, "apply": {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": {"containers": [{"name": "a"}]}}}
{"at": 2, "delete": {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "a"}}}
{"at": 3, "observed": {"evict": "default/a"}}
{"at": 4}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		timeline, err := manifests.ReadTimeline(offline.Provider{}, "-", bytes.NewReader(text))
		if err == nil && !lo.IsSortedBy(append(timeline.Changes, manifests.Change{At: timeline.Length}), func(c manifests.Change) time.Duration { return c.At }) {
			t.Errorf("the changes of %q are out of order", text)
		}
	})
}

// FuzzYAMLToJSON checks that whatever is converted is valid JSON.
func FuzzYAMLToJSON(f *testing.F) {
	for _, seed := range []string{blockA, "a: &a {b: [0x1f, .inf, ~, no, !!binary YQ==, \"\\0\"]}\nc: {<<: *a, 1: 2}"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		converted, err := strict.YAMLToJSON(text, 1, new(atomic.Int64))
		if err == nil && !json.Valid(converted) {
			t.Errorf("%q became %q", text, converted)
		}
	})
}

func BenchmarkRead(b *testing.B) {
	// deployments joins documents that are each converted from YAML by format.
	deployments := func(count, replicas int, separator string, format func([]byte) ([]byte, error)) string {
		documents := make([]string, count)
		for i := range documents {
			text, err := format([]byte(app("Deployment", fmt.Sprint("web", i), fmt.Sprint("replicas: ", replicas), requesting("250m"))))
			if err != nil {
				b.Fatal(err)
			}
			documents[i] = string(text)
		}
		return strings.Join(documents, separator)
	}
	for _, input := range []struct{ name, text string }{
		{"json-10000-documents", deployments(10_000, 1, "\n---\n", yaml.YAMLToJSON)},
		{"yaml-10000-documents", deployments(10_000, 1, "---\n", yaml.JSONToYAML)},
		{"150000-pods", deployments(1500, 100, "\n---\n", yaml.YAMLToJSON)},
	} {
		b.Run(input.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := tryRead(input.text); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
