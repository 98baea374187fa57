package sandbox

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Load reads the objects in a file, or in the YAML and JSON files under a directory.
func Load(path string) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	// The separator makes WalkDir follow a link to a directory.
	root := path
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		root += string(filepath.Separator)
	}
	err := filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || (name != root && !slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(name))) {
			return err
		}
		content, err := os.ReadFile(name)
		if err != nil {
			return err
		}
		decoded, err := Decode(bytes.NewReader(content))
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		objects = append(objects, decoded...)
		return nil
	})
	if err == nil && len(objects) == 0 {
		err = fmt.Errorf("%s holds no Kubernetes object", path)
	}
	return objects, err
}

// Decode reads YAML or JSON documents in UTF-8, and unpacks lists.
func Decode(r io.Reader) ([]*unstructured.Unstructured, error) {
	const byteOrderMark = "\uFEFF"
	text := bufio.NewReader(r)
	if start, _ := text.Peek(len(byteOrderMark)); string(start) == byteOrderMark {
		_, _ = text.Discard(len(byteOrderMark)) // Peek has buffered that much.
	}
	var objects []*unstructured.Unstructured
	decoder := yaml.NewYAMLOrJSONDecoder(text, 4096)
	for number := 1; ; number++ {
		var raw runtime.RawExtension
		if err := decoder.Decode(&raw); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, fmt.Errorf("document %d: %w", number, err)
		}
		if len(raw.Raw) == 0 {
			continue
		}
		decoded, err := runtime.Decode(unstructured.UnstructuredJSONScheme, raw.Raw)
		if err != nil {
			return nil, fmt.Errorf("document %d: %w", number, err)
		}
		switch decoded := decoded.(type) {
		case *unstructured.Unstructured:
			objects = append(objects, decoded)
		case *unstructured.UnstructuredList:
			for i := range decoded.Items {
				objects = append(objects, &decoded.Items[i])
			}
		}
	}
}

// Apply creates or updates objects by server-side apply. Those that others may
// need come first, and one without a namespace goes to "default". Once it has
// returned, Observe knows of the workloads among them.
func (s *Sandbox) Apply(ctx context.Context, objects ...*unstructured.Unstructured) error {
	rank := func(object *unstructured.Unstructured) int {
		return slices.Index([]string{"DaemonSet", "NodePool", "EC2NodeClass", "RuntimeClass", "PriorityClass", "Namespace"}, object.GetKind())
	}
	ordered := slices.SortedStableFunc(slices.Values(objects), func(a, b *unstructured.Unstructured) int { return rank(b) - rank(a) })
	for i, object := range ordered {
		ordered[i] = object.DeepCopy()
		if err := s.apply(ctx, ordered[i]); err != nil {
			return fmt.Errorf("applying %s %q: %w", object.GetKind(), object.GetName(), err)
		}
	}
	for _, object := range ordered {
		if err := s.awaitObserved(ctx, object); err != nil {
			return fmt.Errorf("waiting to observe %s %q: %w", object.GetKind(), object.GetName(), err)
		}
	}
	return nil
}

func (s *Sandbox) apply(ctx context.Context, object *unstructured.Unstructured) error {
	namespaced, err := s.Client.IsObjectNamespaced(object)
	if err != nil {
		return err
	}
	if namespaced && object.GetNamespace() == "" {
		object.SetNamespace(metav1.NamespaceDefault)
	}
	// An object that was dumped from another cluster has these.
	object.SetUID("")
	object.SetResourceVersion("")
	object.SetManagedFields(nil)
	return s.Client.Apply(ctx, client.ApplyConfigurationFromUnstructured(object), client.FieldOwner("sandbox"), client.ForceOwnership)
}
