package manifests

import (
	"errors"
	"fmt"
	"strconv"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/samber/lo"

	"github.com/stowage-sh/stowage/pkg/internal/descheduler"
)

type objectKey struct{ kind, namespace, name string }

// collect adds each object once, and reports what decoding found.
func (b *builder) collect(entries []entry) {
	b.subjects = make(map[metav1.Object]*entry, len(entries))
	b.named = make(map[objectKey]*entry, len(entries))
	var unnamed, saved []*entry
	snapshot, _ := lo.Find(entries, func(e entry) bool { return e.snapshot != nil })
	for i := range entries {
		e := &entries[i]
		for _, text := range e.warnings {
			b.warn(e.subject(), text)
		}
		switch {
		case e.err != nil:
			b.fail(e.subject(), e.err)
			// A misspelt field is often the cause, and no plan will show the warning.
			for _, text := range e.warnings {
				b.fail(e.subject(), errors.New(text))
			}
		case e.snapshot != nil:
			b.addSnapshot(e)
		case e.given.Kind == descheduler.Kind:
			b.policies = append(b.policies, e)
		case e.object == nil:
		case e.object.GetName() == "":
			unnamed = append(unnamed, e)
		case lo.FromPtr(snapshot.snapshot).Live && e.file == snapshot.file && asWorkload(e.object) != nil:
			saved = append(saved, e)
		default:
			b.addOnce(e)
		}
	}
	// A manifest takes the place of the cluster's workload of the same name.
	for _, e := range saved {
		if b.named[e.key()] == nil {
			b.addOnce(e)
		}
	}
	next := map[objectKey]int{}
	for _, e := range unnamed {
		prefix := objectKey{e.kind.Kind, e.object.GetNamespace(), e.object.GetGenerateName()}
		for e.object.GetName() == "" || b.named[e.key()] != nil {
			e.object.SetName(prefix.name + strconv.Itoa(next[prefix]))
			next[prefix]++
		}
		b.addOnce(e)
	}
}

func (b *builder) addOnce(e *entry) {
	switch first := b.named[e.key()]; {
	case first == nil:
		b.named[e.key()] = e
		b.subjects[e.object] = e
		if e.kind.Add != nil {
			e.kind.Add(b.cluster, e.object)
		}
		if w := asWorkload(e.object); w != nil {
			b.workloads = append(b.workloads, w)
		} else if e.kind.Add == nil {
			b.others = append(b.others, e.object)
		}
	case equality.Semantic.DeepEqual(first.object, e.object):
		b.warn(e.subject(), "repeats an earlier object exactly, and counts once")
	default:
		b.fail(e.subject(), fmt.Errorf("differs from the object of the same name at %s; remove or rename one of them", first.origin))
	}
}

// take reports whether a name was free, for an object that is to be made. Such an object has no entry.
func (b *builder) take(kind, namespace, name string) bool {
	key := objectKey{kind, namespace, name}
	_, taken := b.named[key]
	if !taken {
		b.named[key] = nil
	}
	return !taken
}

func (e *entry) key() objectKey {
	return objectKey{e.kind.Kind, e.object.GetNamespace(), e.object.GetName()}
}

// subject starts a message about the entry.
func (e *entry) subject() string {
	if e.label == "" {
		return e.String()
	}
	return e.String() + ": " + e.label
}

// about starts a message about an object that came from the input.
func (b *builder) about(object metav1.Object) string { return b.subjects[object].subject() }
