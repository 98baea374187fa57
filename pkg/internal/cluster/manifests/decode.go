package manifests

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "sigs.k8s.io/json"

	"github.com/stowage-sh/stowage/pkg/internal/descheduler"
	"github.com/stowage-sh/stowage/pkg/internal/kube/strict"
)

// entry is the outcome of decoding one object. One that is skipped has neither
// an object nor an error.
type entry struct {
	origin
	kind   string
	object metav1.Object
	// policy is the text of a DeschedulerPolicy, which is not an object.
	policy []byte
	// snapshot is set for the header of one, which follows its items.
	snapshot *SnapshotHeader
	given    Object
	// label names the object in messages, as far as it could be read.
	label    string
	warnings []string
	err      error
}

// header is as much of an object as says how to decode it.
type header struct {
	metav1.TypeMeta `json:",inline"`

	Items []json.RawMessage `json:"items"`
}

// decoder decodes the documents of one input.
type decoder struct {
	aliasBytes atomic.Int64
}

func (d *decoder) decodeAll(documents []document) []entry {
	return slices.Concat(inParallel(len(documents), func(i int) []entry { return d.decodeDocument(documents[i]) })...)
}

// inParallel returns f(0) to f(n-1), computed on every core.
func inParallel[T any](n int, f func(int) T) []T {
	results := make([]T, n)
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(n, runtime.GOMAXPROCS(0)) {
		workers.Go(func() {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				results[i] = f(i)
			}
		})
	}
	workers.Wait()
	return results
}

// decodeDocument leaves the YAML parser, which is slow, for last.
func (d *decoder) decodeDocument(doc document) []entry {
	decode := d.decodeYAMLList
	if text := bytes.TrimSpace(doc.text); bytes.HasPrefix(text, []byte("{")) || bytes.HasPrefix(text, []byte("[")) {
		decode = decodeJSON
	}
	entries, fastErr := decode(doc)
	if fastErr == nil {
		return entries
	}
	if len(doc.text) > strict.MaxYAMLBytes {
		return []entry{{origin: doc.origin, err: fmt.Errorf(
			"a document larger than %d MiB must be JSON, or a List as kubectl prints it: %w", strict.MaxYAMLBytes>>20, fastErr)}}
	}
	text, err := strict.YAMLToJSON(doc.text, doc.line, &d.aliasBytes)
	if err != nil {
		return []entry{{origin: doc.origin, err: err}}
	}
	return decodeValue(doc.origin, text, metav1.TypeMeta{}, 0)
}

// decodeJSON decodes one JSON value, or several in a row as jq prints them.
func decodeJSON(doc document) ([]entry, error) {
	if json.Valid(doc.text) {
		return decodeValue(doc.origin, bytes.TrimSpace(doc.text), metav1.TypeMeta{}, 0), nil
	}
	var values []json.RawMessage
	for stream := json.NewDecoder(bytes.NewReader(doc.text)); ; {
		var value json.RawMessage
		if err := stream.Decode(&value); errors.Is(err, io.EOF) {
			return decodeItems(doc.origin, values, metav1.TypeMeta{}, 0), nil
		} else if err != nil {
			return nil, fmt.Errorf("invalid JSON: %w", err)
		}
		values = append(values, value)
	}
}

var errNoList = errors.New("split it into several")

// decodeYAMLList parses a cluster dump item by item, which uses every core and
// little memory. It fails unless each part parses alone; one does not if it has
// an alias to another.
func (d *decoder) decodeYAMLList(doc document) ([]entry, error) {
	if !bytes.HasPrefix(doc.text, []byte("items:\n")) && !bytes.Contains(doc.text, []byte("\nitems:\n")) {
		return nil, errNoList
	}
	rest, items := splitYAMLList(doc)
	var list header
	text, err := strict.YAMLToJSON(rest, doc.line, &d.aliasBytes)
	if len(items) == 0 || err != nil || kjson.UnmarshalCaseSensitivePreserveInts(text, &list) != nil || !isList(list.TypeMeta) {
		return nil, errNoList
	}
	errs := make([]error, len(items))
	values := inParallel(len(items), func(i int) json.RawMessage {
		var sequence []byte
		sequence, errs[i] = strict.YAMLToJSON(items[i].text, items[i].line, &d.aliasBytes)
		return bytes.TrimSuffix(bytes.TrimPrefix(sequence, []byte("[")), []byte("]"))
	})
	if err := cmp.Or(errs...); err != nil {
		return nil, err
	}
	return decodeItems(doc.origin, values, itemType(list.TypeMeta), 0), nil
}

// isList is false for a kind such as AllowList, whose items need not be objects.
func isList(meta metav1.TypeMeta) bool {
	item, ok := strings.CutSuffix(meta.Kind, "List")
	return ok && (item == "" || lo.SomeBy(lo.Keys(kinds), func(known metav1.TypeMeta) bool { return known.Kind == item }))
}

// itemType is the type of a list's items, which the API server leaves out of them.
func itemType(list metav1.TypeMeta) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: list.APIVersion, Kind: strings.TrimSuffix(list.Kind, "List")}
}

func decodeItems(at origin, items []json.RawMessage, implied metav1.TypeMeta, depth int) []entry {
	// Each level scans all that is below it, so few are allowed.
	const maxListDepth = 4
	if depth >= maxListDepth {
		return []entry{{origin: at, err: fmt.Errorf("lists of objects are nested more than %d deep", maxListDepth)}}
	}
	if len(items) == 0 {
		return []entry{{origin: at}}
	}
	return slices.Concat(inParallel(len(items), func(i int) []entry {
		item := at
		item.item = i + 1
		return decodeValue(item, items[i], implied, depth+1)
	})...)
}

// decodeValue decodes valid JSON: an object, or a list of them.
func decodeValue(at origin, text []byte, implied metav1.TypeMeta, depth int) []entry {
	var head header
	switch text[0] {
	case 'n':
		return nil
	case '[':
		if err := json.Unmarshal(text, &head.Items); err != nil {
			return []entry{{origin: at, err: err}}
		}
		return decodeItems(at, head.Items, implied, depth)
	case '{':
	default:
		return []entry{{origin: at, err: fmt.Errorf("%s is not a Kubernetes object; an object has an apiVersion, a kind and metadata", strict.Excerpt(text))}}
	}
	// Objects of other kinds may have fields of these names with any type, and
	// the decoder carries on past those.
	repeated, err := kjson.UnmarshalStrict(text, &head, kjson.DisallowDuplicateFields)
	if len(repeated) > 0 {
		return []entry{{origin: at, err: fmt.Errorf(`%w; put a line "---" between objects`, repeated[0])}}
	}
	if isSnapshot(head.TypeMeta) {
		return decodeSnapshot(at, head.TypeMeta, text, depth)
	}
	if isList(head.TypeMeta) {
		if err != nil {
			return []entry{{origin: at, label: head.Kind, err: errors.New("items must be a list of objects")}}
		}
		return decodeItems(at, head.Items, itemType(head.TypeMeta), depth)
	}
	if head.Kind == "" && implied.Kind != "" {
		head.TypeMeta = implied
	}
	e := decodeObject(head.TypeMeta, text)
	e.origin = at
	return []entry{e}
}

func decodeObject(meta metav1.TypeMeta, text []byte) entry {
	if e, ok := decodePolicy(meta, text); ok {
		e.given = Object{metav1.TypeMeta{Kind: descheduler.Kind}, e.policy}
		return e
	}
	kind, ok := kinds[meta]
	if !ok {
		return skip(meta, text)
	}
	e := entry{kind: meta.Kind, given: Object{meta, text}}
	object := kind.new()
	if e.warnings, e.err = decodeFields(text, object); e.err != nil {
		if plain, ok := withPlainNumbers(text); ok {
			object = kind.new()
			e.warnings, e.err = decodeFields(plain, object)
		}
	}
	if e.err != nil {
		e.label = labelFromText(meta.Kind, text)
		return e
	}
	switch {
	case !kind.namespaced:
		object.SetNamespace("")
	case object.GetNamespace() == "":
		object.SetNamespace(metav1.NamespaceDefault)
	}
	e.object, e.label, e.err = object, label(meta.Kind, object), validate(object)
	return e
}

// decodeFields returns a warning for each field that is unknown or repeated.
func decodeFields(text []byte, object any) ([]string, error) {
	strays, err := strict.Decode(text, object, "")
	return lo.Map(strays, func(stray strict.Stray, _ int) string { return stray.String() }), err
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
