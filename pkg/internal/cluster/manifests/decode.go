package manifests

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"
	kjson "sigs.k8s.io/json"

	"github.com/stowage-sh/stowage/pkg/internal/cluster/kinds"
	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/kube/strict"
)

// entry is one object of the input, or a fault in place of one. One that is skipped
// has neither.
type entry struct {
	origin

	// given is the text of an object or of a DeschedulerPolicy.
	given    Object
	upgraded Upgraded
	// kind and object are nil for a policy.
	kind   *kinds.Kind
	object kube.Object
	// snapshot is set for the header of one, which follows its items.
	snapshot *SnapshotHeader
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
	provider   Provider
	kinds      map[metav1.TypeMeta]*kinds.Kind
	aliasBytes atomic.Int64
}

func newDecoder(provider Provider) *decoder {
	d := &decoder{provider: provider, kinds: map[metav1.TypeMeta]*kinds.Kind{}}
	for _, kind := range provider.Kinds() {
		for _, version := range kind.Versions {
			d.kinds[kind.TypeMeta(version)] = &kind
		}
	}
	return d
}

// inParallel calls f(0) to f(n-1), on every core.
func inParallel(n int, f func(int)) {
	workqueue.ParallelizeUntil(context.Background(), runtime.GOMAXPROCS(0), n, f)
}

// gather joins f(0) to f(n-1), computed on every core.
func gather(n int, f func(int) []entry) []entry {
	parts := make([][]entry, n)
	inParallel(n, func(i int) { parts[i] = f(i) })
	return slices.Concat(parts...)
}

// decodeDocument leaves the YAML parser, which is slow, for last.
func (d *decoder) decodeDocument(doc document) []entry {
	decode := d.decodeYAMLList
	if text := bytes.TrimSpace(doc.text); bytes.HasPrefix(text, []byte("{")) || bytes.HasPrefix(text, []byte("[")) {
		decode = d.decodeJSON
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
	return d.decodeValue(doc.origin, text, metav1.TypeMeta{}, 0)
}

// decodeJSON decodes one JSON value, or several in a row as jq prints them.
func (d *decoder) decodeJSON(doc document) ([]entry, error) {
	if json.Valid(doc.text) {
		return d.decodeValue(doc.origin, bytes.TrimSpace(doc.text), metav1.TypeMeta{}, 0), nil
	}
	var values []json.RawMessage
	for stream := json.NewDecoder(bytes.NewReader(doc.text)); ; {
		var value json.RawMessage
		if err := stream.Decode(&value); errors.Is(err, io.EOF) {
			return d.decodeItems(doc.origin, values, metav1.TypeMeta{}, 0), nil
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
	if len(items) == 0 || err != nil || kjson.UnmarshalCaseSensitivePreserveInts(text, &list) != nil || !d.isList(list.TypeMeta) {
		return nil, errNoList
	}
	values, errs := make([]json.RawMessage, len(items)), make([]error, len(items))
	inParallel(len(items), func(i int) {
		sequence, err := strict.YAMLToJSON(items[i].text, items[i].line, &d.aliasBytes)
		values[i], errs[i] = bytes.TrimSuffix(bytes.TrimPrefix(sequence, []byte("[")), []byte("]")), err
	})
	if err := cmp.Or(errs...); err != nil {
		return nil, err
	}
	return d.decodeItems(doc.origin, values, itemType(list.TypeMeta), 0), nil
}

// isList is false for a kind such as AllowList, whose items need not be objects.
func (d *decoder) isList(meta metav1.TypeMeta) bool {
	item, ok := strings.CutSuffix(meta.Kind, "List")
	return ok && (item == "" || lo.SomeBy(lo.Keys(d.kinds), func(known metav1.TypeMeta) bool { return known.Kind == item }))
}

// itemType is the type of a list's items, which the API server leaves out of them.
func itemType(list metav1.TypeMeta) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: list.APIVersion, Kind: strings.TrimSuffix(list.Kind, "List")}
}

func (d *decoder) decodeItems(at origin, items []json.RawMessage, implied metav1.TypeMeta, depth int) []entry {
	// Each level scans all that is below it, so few are allowed.
	const maxListDepth = 4
	if depth >= maxListDepth {
		return []entry{{origin: at, err: fmt.Errorf("lists of objects are nested more than %d deep", maxListDepth)}}
	}
	if len(items) == 0 {
		return []entry{{origin: at}}
	}
	return gather(len(items), func(i int) []entry {
		item := at
		item.item = i + 1
		return d.decodeValue(item, items[i], implied, depth+1)
	})
}

// decodeValue decodes valid JSON: an object, or a list of them.
func (d *decoder) decodeValue(at origin, text []byte, implied metav1.TypeMeta, depth int) []entry {
	var head header
	switch text[0] {
	case 'n':
		return nil
	case '[':
		if err := json.Unmarshal(text, &head.Items); err != nil {
			return []entry{{origin: at, err: err}}
		}
		return d.decodeItems(at, head.Items, implied, depth)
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
		return d.decodeSnapshot(at, head.TypeMeta, text, depth)
	}
	if d.isList(head.TypeMeta) {
		if err != nil {
			return []entry{{origin: at, label: head.Kind, err: errors.New("items must be a list of objects")}}
		}
		return d.decodeItems(at, head.Items, itemType(head.TypeMeta), depth)
	}
	if head.Kind == "" && implied.Kind != "" {
		head.TypeMeta = implied
	}
	e := d.identify(head.TypeMeta, text)
	e.origin = at
	return []entry{e}
}
