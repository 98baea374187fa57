package source

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"fmt"
	"strings"
	"sync"

	"github.com/samber/lo"
	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

//go:embed fields.yaml
var fieldsYAML []byte

// keptFields holds the rule for each kind. fields.yaml says how rules are written.
var keptFields = sync.OnceValue(func() map[string]any {
	var file struct{ Kinds map[string]any }
	lo.Must0(yaml.Unmarshal(fieldsYAML, &file))
	return file.Kinds
})

// ruleOf fails for a kind that has none, as nothing of it may be kept.
func ruleOf(kind string) (any, error) {
	rule, known := keptFields()[kind]
	return rule, lo.Validate(known, "no fields are listed for the kind %s", kind)
}

// reduce returns a JSON object with only the fields that are kept, and with its type.
func reduce(meta metav1.TypeMeta, text []byte) (json.RawMessage, error) {
	rule, err := ruleOf(meta.Kind)
	if err != nil {
		return nil, err
	}
	var object map[string]any
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&object); err != nil || object == nil {
		return nil, fmt.Errorf("a %s is not a JSON object", meta.Kind)
	}
	prune(object, rule)
	if object["kind"] = meta.Kind; meta.APIVersion != "" {
		object["apiVersion"] = meta.APIVersion
	}
	return json.Marshal(object)
}

// prune applies a rule, in place where the value is an object or a list.
func prune(value, rule any) any {
	fields, hasFields := rule.(map[string]any)
	if rule == nil {
		return value
	} else if !hasFields {
		return rule
	}
	switch value := value.(type) {
	case []any:
		for i := range value {
			value[i] = prune(value[i], rule)
		}
		return value
	case map[string]any:
		for name := range value {
			if rule, kept := ruleFor(fields, name); kept {
				value[name] = prune(value[name], rule)
			} else {
				delete(value, name)
			}
		}
		return value
	default:
		return nil
	}
}

func ruleFor(fields map[string]any, name string) (rule any, kept bool) {
	if rule, kept := fields[name]; kept {
		return rule, true
	}
	for pattern, rule := range fields {
		if prefix, open := strings.CutSuffix(pattern, "*"); open && strings.HasPrefix(name, prefix) {
			return rule, true
		}
	}
	return nil, false
}
