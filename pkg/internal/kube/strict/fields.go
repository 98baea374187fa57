// Package strict decodes the YAML and JSON that users write, within limits, and
// names the field that is at fault.
package strict

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	kjson "sigs.k8s.io/json"
)

var quantityType = reflect.TypeFor[resource.Quantity]()

// MaxObjectBytes is the API server's own limit on a request.
const MaxObjectBytes = 3 << 20

// Stray is a field that is unknown or repeated.
type Stray struct {
	Path string
	// Advice says what to do about an unknown field, and is empty for a repeated one.
	Advice string
}

// String words the field as a warning.
func (s Stray) String() string {
	if s.Advice == "" {
		return fmt.Sprintf("the field %q appears twice; keep one", s.Path)
	}
	return fmt.Sprintf("the unknown field %q is ignored; %s", s.Path, s.Advice)
}

// Decode decodes JSON as the API server does. Paths in its results start with
// root, which is empty for a whole object.
func Decode(text []byte, object any, root string) ([]Stray, error) {
	if len(text) > MaxObjectBytes {
		var compact bytes.Buffer
		if err := json.Compact(&compact, text); err != nil || compact.Len() > MaxObjectBytes {
			return nil, fmt.Errorf("the object is larger than %d MiB, which no API server accepts", MaxObjectBytes>>20)
		}
	}
	objectType := reflect.TypeOf(object)
	if hasHugeExponent(text) {
		if err := findFault(text, objectType, root); err != nil {
			return nil, err
		}
	}
	faults, err := kjson.UnmarshalStrict(text, object)
	if err != nil {
		return nil, cmp.Or(findFault(text, objectType, root), err)
	}
	var strays []Stray
	for _, fault := range faults {
		var field kjson.FieldError
		if !errors.As(fault, &field) {
			continue
		}
		stray := Stray{Path: strings.TrimPrefix(root+"."+field.FieldPath(), ".")}
		if !strings.HasPrefix(fault.Error(), "duplicate") {
			stray.Advice = suggestField(objectType, field.FieldPath())
		}
		// A cluster of another version has other status fields, and nobody types them.
		if !strings.HasPrefix(stray.Path, "status.") {
			strays = append(strays, stray)
		}
	}
	return strays, nil
}

// hasHugeExponent finds text such as 1e999999999, on which arithmetic with
// quantities would run for hours. It also finds some hashes, so a match only
// calls for a closer look.
func hasHugeExponent(text []byte) bool {
	const digits = "0123456789"
	for i := 1; i < len(text); i++ {
		if text[i]|0x20 != 'e' || strings.IndexByte(digits+`."+- `, text[i-1]) < 0 {
			continue
		}
		exponent := bytes.TrimLeft(text[i+1:], "+-")
		rest := bytes.TrimLeft(exponent, digits)
		if len(exponent)-len(rest) > 2 && (len(rest) == 0 || rest[0] != '-' && (rest[0] < 'a' || rest[0] > 'f')) {
			return true
		}
	}
	return false
}

// findFault names the first value that does not suit its field. The JSON decoder
// gives no path for a bad quantity or time, and no index for any fault.
func findFault(text json.RawMessage, t reflect.Type, path string) error {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	var members map[string]json.RawMessage
	var items []json.RawMessage
	switch custom := reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()); {
	case !custom && (t.Kind() == reflect.Struct || t.Kind() == reflect.Map) && json.Unmarshal(text, &members) == nil:
		for _, name := range slices.Sorted(maps.Keys(members)) {
			if member := memberType(t, name); member != nil {
				if err := findFault(members[name], member, strings.TrimPrefix(path+"."+name, ".")); err != nil {
					return err
				}
			}
		}
	case !custom && t.Kind() == reflect.Slice && json.Unmarshal(text, &items) == nil:
		for i, item := range items {
			if err := findFault(item, t.Elem(), fmt.Sprintf("%s[%d]", path, i)); err != nil {
				return err
			}
		}
	case t == quantityType && hasHugeExponent(text), json.Unmarshal(text, reflect.New(t).Interface()) != nil:
		return fmt.Errorf("%s is %s, but must be %s", path, Excerpt(text), describe(t))
	}
	return nil
}

// memberType is the type of a struct's field or a map's values, or nil.
func memberType(t reflect.Type, name string) reflect.Type {
	if t.Kind() == reflect.Map {
		return t.Elem()
	}
	return jsonFields(t)[name]
}

// jsonFields returns the fields of a struct by their JSON names.
func jsonFields(t reflect.Type) map[string]reflect.Type {
	if t.Kind() != reflect.Struct {
		return nil
	}
	fields := map[string]reflect.Type{}
	for field := range t.Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			fields[name] = field.Type
		} else if field.Anonymous {
			fields = lo.Assign(jsonFields(field.Type), fields)
		}
	}
	return fields
}

func describe(t reflect.Type) string {
	switch t {
	case quantityType:
		return "a quantity such as 500m, 2 or 4Gi"
	case reflect.TypeFor[metav1.Time]():
		return "a time such as 2026-01-15T12:00:00Z"
	case reflect.TypeFor[metav1.Duration]():
		return "a duration such as 1m30s"
	case reflect.TypeFor[intstr.IntOrString]():
		return "a whole number or text"
	}
	switch t.Kind() {
	case reflect.String:
		return "text; put it in quotes"
	case reflect.Bool:
		return "true or false, without quotes"
	case reflect.Float64:
		return "a number, without quotes or a unit"
	case reflect.Slice:
		return "a list"
	case reflect.Struct, reflect.Map:
		return "a mapping"
	default:
		return fmt.Sprintf("a whole number of at most %d bits, without quotes", t.Bits())
	}
}

// Excerpt shortens a JSON value to a part of one line.
func Excerpt(text []byte) string {
	const longest = 40
	short := strings.Join(strings.Fields(strings.ToValidUTF8(string(text[:min(len(text), longest)]), "")), " ")
	if len(text) > longest {
		short += "..."
	}
	return short
}

// suggestField says what to do about the unknown field at the end of path.
func suggestField(t reflect.Type, path string) string {
	steps := strings.Split(path, ".")
	for _, step := range steps[:len(steps)-1] {
		name, _, _ := strings.Cut(step, "[")
		if t = memberType(elementType(t), name); t == nil {
			return "check its spelling and indentation"
		}
	}
	unknown := strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(steps[len(steps)-1]))
	advice, least := "check its spelling and indentation", 3
	for _, name := range slices.Sorted(maps.Keys(jsonFields(elementType(t)))) {
		if distance := EditDistance(strings.ToLower(name), unknown); distance < least {
			advice, least = fmt.Sprintf("did you mean %q?", name), distance
		}
	}
	return advice
}

func elementType(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	return t
}

// EditDistance is the Levenshtein distance between the bytes of a and b.
func EditDistance(a, b string) int {
	row := make([]int, len(a)+1)
	for i := range row {
		row[i] = i
	}
	for j := range len(b) {
		diagonal := row[0]
		row[0]++
		for i := range len(a) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[i+1] = row[i+1], min(diagonal, row[i]+1, row[i+1]+1)
		}
	}
	return row[len(a)]
}
