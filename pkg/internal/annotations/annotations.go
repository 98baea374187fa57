// Package annotations reads and writes the annotations in which Stowage keeps its work
// in flight, so that a new leader can carry on. No other package knows their formats.
// A format never changes: a new one gets a new key.
package annotations

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-sh/stowage/apis/stowage"
)

// Own reports whether the key of an annotation or taint is Stowage's.
func Own(key string) bool { return strings.HasPrefix(key, stowage.Domain+"/") }

// Clear removes Stowage's annotations and returns their keys, sorted. It leaves the mark
// of adoption, which still protects a node if Stowage starts again before Karpenter has.
func Clear(object *metav1.ObjectMeta) (removed []string) {
	for _, key := range slices.Sorted(maps.Keys(object.Annotations)) {
		if Own(key) && key != stowage.AdoptedAnnotation {
			delete(object.Annotations, key)
			removed = append(removed, key)
		}
	}
	return removed
}

// set removes the annotation if value is empty.
func set(object *metav1.ObjectMeta, key, value string) {
	if value == "" {
		delete(object.Annotations, key)
	} else {
		metav1.SetMetaDataAnnotation(object, key, value)
	}
}

// list reads a comma-separated annotation.
func list(object *metav1.ObjectMeta, key string) []string {
	if object.Annotations[key] == "" {
		return nil
	}
	return strings.Split(object.Annotations[key], ",")
}
