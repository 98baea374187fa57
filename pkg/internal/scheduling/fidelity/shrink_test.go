package fidelity_test

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/planner/plantest"
)

// faults holds a sentence for each pod that went wrong.
type faults map[string]string

// failures gathers the faults of a run, and keeps the first for shrinking.
type failures struct {
	lines []string
	scene scene
	seed  int
	pod   string
}

func (f *failures) add(seed int, objects scene, found faults) {
	for _, pod := range slices.Sorted(maps.Keys(found)) {
		if f.scene == nil {
			f.scene, f.seed, f.pod = objects, seed, pod
		}
		f.lines = append(f.lines, fmt.Sprintf("seed %d, pod %s: %s", seed, pod, found[pod]))
		GinkgoWriter.Println(f.lines[len(f.lines)-1])
	}
	GinkgoWriter.Printf("seed %d is done\n", seed)
}

// expectNone fails with the smallest scene that it can find in which try shows the
// first pod's fault.
func (f *failures) expectNone(ctx context.Context, try func(context.Context, scene) (faults, error)) {
	GinkgoHelper()
	if f.scene == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, *shrinkTime)
	defer cancel()
	fault := f.lines[0]
	isCulprit := func(object client.Object) bool { return client.ObjectKeyFromObject(object).String() == f.pod }
	small := shrink(f.scene, func(candidate scene) bool {
		if ctx.Err() != nil || !slices.ContainsFunc(candidate, isCulprit) {
			return false
		}
		// A candidate that the API server refuses is no smaller case.
		found, err := try(ctx, candidate)
		if err == nil && found[f.pod] != "" {
			fault = f.pod + ": " + found[f.pod]
			return true
		}
		return false
	}, func(object client.Object) bool {
		pod, ok := object.(*corev1.Pod)
		return ok && kube.Pending(pod) && !isCulprit(pod)
	})
	Fail(fmt.Sprintf("%d pods went wrong. The first, shrunk from %d objects to %d:\n%s\n%s", len(f.lines), len(f.scene), len(small), fault, small))
}

func isNode(object client.Object) bool {
	_, ok := object.(*corev1.Node)
	return ok
}

func (s scene) String() string {
	var text strings.Builder
	for _, object := range s {
		fmt.Fprintf(&text, "--- # %T\n%s", object, lo.Must(yaml.Marshal(object)))
	}
	return text.String()
}

// shrink drops objects, and then their fields, for as long as the scene still fails.
// It first tries dropping all bystanders at once.
func shrink(objects scene, fails func(scene) bool, bystander func(client.Object) bool) scene {
	if fewer := slices.DeleteFunc(slices.Clone(objects), bystander); fails(fewer) {
		objects = fewer
	}
	for size := (len(objects) + 1) / 2; size > 0; size /= 2 {
		for start := 0; start < len(objects); {
			if fewer := slices.Delete(slices.Clone(objects), start, min(start+size, len(objects))); fails(fewer) {
				objects = fewer
			} else {
				start += size
			}
		}
	}
	objects = slices.Clone(objects)
	for i, object := range objects {
		fields := lo.Must(runtime.DefaultUnstructuredConverter.ToUnstructured(object))
		prune(fields, func() bool {
			candidate := slices.Clone(objects)
			candidate[i] = reflect.New(reflect.TypeOf(object).Elem()).Interface().(client.Object)
			lo.Must0(runtime.DefaultUnstructuredConverter.FromUnstructured(fields, candidate[i]))
			if reflect.DeepEqual(candidate[i], objects[i]) || fails(candidate) {
				objects = candidate
				return true
			}
			return false
		})
	}
	return objects
}

// prune removes, from the outside in, each field and item whose removal is kept.
func prune(fields map[string]any, kept func() bool) {
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		value := fields[key]
		if delete(fields, key); kept() {
			continue
		}
		fields[key] = value
		switch inner := value.(type) {
		case map[string]any:
			prune(inner, kept)
		case []any:
			for i := len(inner) - 1; i >= 0; i-- {
				fewer := slices.Delete(slices.Clone(inner), i, i+1)
				if fields[key] = fewer; len(fewer) > 0 && kept() {
					inner = fewer
					continue
				}
				fields[key] = inner
				if item, ok := inner[i].(map[string]any); ok {
					prune(item, kept)
				}
			}
		}
	}
}

var _ = It("shrinks a scene to the objects and fields that a fault needs", func() {
	culprit := plantest.Pod("culprit", plantest.Tolerating("a"), plantest.Tolerating("b"), plantest.Tolerating("c"))
	objects := slices.Insert(probedScene(seeded(1)), 40, client.Object(culprit))
	small := shrink(objects, func(candidate scene) bool {
		return slices.ContainsFunc(candidate, isNode) && slices.ContainsFunc(candidate, func(object client.Object) bool {
			pod, ok := object.(*corev1.Pod)
			return ok && slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool { return t.Key == "b" })
		})
	}, isNode)
	Expect(small).To(ConsistOf(&corev1.Node{}, &corev1.Pod{Spec: corev1.PodSpec{Tolerations: []corev1.Toleration{{Key: "b"}}}}))
})
