package manifests

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "sigs.k8s.io/json"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/kinds"
	"github.com/stowage-sh/stowage/pkg/internal/kube/strict"
)

// identify returns the entry of one object, which decodeObjects completes.
func (d *decoder) identify(meta metav1.TypeMeta, text []byte) entry {
	if kind := d.kinds[meta]; kind != nil {
		return entry{kind: kind, given: Object{meta, text}}
	}
	if e, ok := findPolicy(meta, text); ok {
		return e
	}
	return d.skip(meta, text)
}

// skip passes over an object of a kind that is not read. It warns where the user
// is likely to expect that the object counts.
func (d *decoder) skip(meta metav1.TypeMeta, text []byte) entry {
	if meta.Kind == "" {
		return entry{warnings: []string{"skipped, because it has no kind"}}
	}
	var near []string
	for known := range d.kinds {
		if strings.EqualFold(known.Kind, meta.Kind) || known.APIVersion == meta.APIVersion && strict.EditDistance(known.Kind, meta.Kind) <= 2 {
			near = append(near, fmt.Sprintf("apiVersion %q with kind %q", known.APIVersion, known.Kind))
		}
	}
	warning := fmt.Sprintf("skipped, because this kind of %q is not supported", meta.APIVersion)
	if group := meta.GroupVersionKind().Group; len(near) > 0 {
		warning = fmt.Sprintf("skipped, because apiVersion %q with this kind is unknown; did you mean %s?", meta.APIVersion, slices.Min(near))
	} else if group != karpv1.Group && group != d.provider.Cloud().Class.Group {
		return entry{}
	}
	return entry{label: labelFromText(meta.Kind, text), warnings: []string{warning}}
}

// decodeObjects upgrades the objects of older API versions, and then decodes them all.
func (d *decoder) decodeObjects(entries []entry) []entry {
	for _, upgraded := range d.provider.Upgrade(lo.Map(entries, func(e entry, _ int) Object { return e.given })) {
		if upgraded.Added {
			entries = append(entries, entry{origin: entries[upgraded.From].origin, kind: d.kinds[upgraded.TypeMeta], upgraded: upgraded})
		} else {
			entries[upgraded.From].upgraded = upgraded
		}
	}
	inParallel(len(entries), func(i int) {
		if e := &entries[i]; e.kind != nil {
			e.decode(lo.CoalesceSliceOrEmpty(e.upgraded.Text, e.given.Text))
		}
	})
	return entries
}

func (e *entry) decode(text []byte) {
	object := e.kind.New()
	strays, err := strict.Decode(text, object, "")
	if err != nil {
		if plain, ok := withPlainNumbers(text); ok {
			object = e.kind.New()
			strays, err = strict.Decode(plain, object, "")
		}
	}
	if err != nil {
		e.label, e.err = labelFromText(e.kind.Kind, text), err
		return
	}
	object.SetNamespace(lo.Ternary(e.kind.Is(kinds.Namespaced), cmp.Or(object.GetNamespace(), metav1.NamespaceDefault), ""))
	e.warnings = lo.Map(strays, func(stray strict.Stray, _ int) string { return stray.String() })
	e.object, e.label, e.err = object, label(e.kind.Kind, object), validate(object)
}

// withPlainNumbers rewrites 4.0 as 4, as kubectl does, so that it suits an integer
// field. It declines where rewriting would hide a repeated field.
func withPlainNumbers(text []byte) ([]byte, bool) {
	if len(text) > strict.MaxObjectBytes {
		return nil, false
	}
	var generic any
	if repeated, err := kjson.UnmarshalStrict(text, &generic); err != nil || len(repeated) > 0 {
		return nil, false
	}
	plain, err := json.Marshal(generic)
	return plain, err == nil
}

// label names an object in a message.
func label(kind string, object metav1.Object) string {
	name := cmp.Or(object.GetName(), object.GetGenerateName())
	if name == "" {
		return kind
	}
	if namespace := object.GetNamespace(); namespace != "" {
		name = namespace + "/" + name
	}
	return fmt.Sprintf("%s %q", kind, name)
}

// labelFromText names an object that was not decoded.
func labelFromText(kind string, text []byte) string {
	var object struct {
		Metadata struct{ Name, Namespace string }
	}
	_ = json.Unmarshal(text, &object) // Whatever could be read will do.
	return label(kind, &metav1.ObjectMeta{Name: object.Metadata.Name, Namespace: object.Metadata.Namespace})
}
