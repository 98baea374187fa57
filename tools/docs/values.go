package main

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"
)

// wholeMark in a mapping's comment says that its keys are Kubernetes' or the
// user's, and not the chart's.
const wholeMark = "passed on whole"

var oneOf = regexp.MustCompile(`One of: ([^.]+)\.`)

// unread holds, by the path of their group, the keys that the schema admits although no
// template reads them. Helm and parent charts set the first two. The others are those of
// Karpenter's older and newer charts, and the chart's notes name them.
var unread = map[string][]string{
	"": {"global", "enabled", "logConfig", "logEncoding", "postInstallHook", "webhook"},
	"settings": {
		"assumeRoleARN", "assumeRoleDuration", "awsSDKDebugLog", "enableDRA", "legacyNodeRepair", "securityGroupRefreshInterval",
	},
	"settings.featureGates": {"drift", "podDeletionCostManagement", "terminateFirstDrift", "terminateFirstRepair"},
}

// value is a key of values.yaml.
type value struct {
	key, path, comment string
	// A group has children. Any other value has a default, here as JSON and as a YAML tag.
	children   []*value
	preset     string
	presetType string
	// flag is the setting that the value gives, if any.
	flag *pflag.Flag
}

func readValues(path string) (*value, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var document yaml.Node
	if err := yaml.Unmarshal(text, &document); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if len(document.Content) == 0 {
		return nil, fmt.Errorf("%s is empty", path)
	}
	root := &value{}
	return root, root.read(document.Content[0])
}

func (v *value) read(node *yaml.Node) error {
	if node.Kind != yaml.MappingNode || len(node.Content) == 0 || strings.Contains(v.comment, wholeMark) {
		var preset any
		if err := node.Decode(&preset); err != nil {
			return fmt.Errorf("the value %s: %w", v.path, err)
		}
		text, err := json.Marshal(preset)
		v.preset, v.presetType = string(text), node.ShortTag()
		return err
	}
	for i := 0; i < len(node.Content); i += 2 {
		key := node.Content[i]
		child := &value{
			key: key.Value, path: strings.TrimPrefix(v.path+"."+key.Value, "."),
			comment: strings.TrimSpace(strings.ReplaceAll("\n"+key.HeadComment, "\n#", "")),
		}
		v.children = append(v.children, child)
		if err := child.read(node.Content[i+1]); err != nil {
			return err
		}
	}
	return nil
}

// all returns the values beneath v, in the file's order.
func (v *value) all() (values []*value) {
	for _, child := range v.children {
		values = append(append(values, child), child.all()...)
	}
	return values
}

// known returns the tree of keys, against which the chart's notes find those without effect.
func (v *value) known() map[string]any {
	keys := map[string]any{}
	for _, child := range v.children {
		keys[child.key] = child.known()
	}
	return keys
}

// schema refuses unknown keys, as a misspelt one would silently leave its default in force.
// It allows numbers as strings and nulls, as values written for Karpenter's chart, which
// has no schema, may hold both.
func (v *value) schema() map[string]any {
	schema := map[string]any{}
	if v.path == "" {
		schema["$schema"] = "http://json-schema.org/draft-07/schema#"
	}
	if description := v.description(); description != "" {
		schema["description"] = description
	}
	if v.children != nil {
		properties := map[string]any{}
		for _, key := range unread[v.path] {
			properties[key] = map[string]any{"description": "No effect."}
		}
		for _, child := range v.children {
			properties[child.key] = child.schema()
		}
		schema["type"], schema["properties"], schema["additionalProperties"] = "object", properties, false
		return schema
	}
	if match := oneOf.FindStringSubmatch(v.comment); match != nil {
		allowed := []any{"", nil}
		for choice := range strings.SplitSeq(match[1], ", ") {
			allowed = append(allowed, choice)
		}
		schema["enum"] = allowed
		return schema
	}
	form := v.form()
	schema["type"] = append(form.types, "null")
	if form.pattern != "" {
		schema["pattern"] = "^(" + form.pattern + ")?$"
	}
	return schema
}

// form is the JSON types that a value may have, and what a string must match.
type form struct {
	types   []string
	pattern string
}

func (v *value) form() form {
	kind := v.presetType
	if v.flag != nil && kind != "!!seq" && kind != "!!map" {
		kind = v.flag.Value.Type()
	}
	switch {
	case kind == "!!seq":
		return form{types: []string{"array"}}
	case kind == "!!map":
		return form{types: []string{"object"}}
	case kind == "bool" || kind == "!!bool" && strings.HasPrefix(v.path, "settings."):
		return form{[]string{"boolean", "string"}, "true|false"}
	case kind == "!!bool":
		return form{types: []string{"boolean"}}
	case strings.Contains(v.comment, "percentage"):
		return form{[]string{"integer", "string"}, "[0-9]+%?"}
	case kind == "int" || kind == "int64":
		return form{[]string{"integer", "string"}, "-?[0-9]+"}
	// Outside settings, only numbers are left unset: a string's default is "".
	case kind == "!!int" || kind == "!!null":
		return form{[]string{"integer", "string"}, "[0-9]+"}
	case kind == "float64":
		return form{[]string{"number", "string"}, `[0-9]*\.?[0-9]+`}
	case kind == "duration":
		return form{[]string{"string"}, `0|([0-9]*\.?[0-9]+(ns|us|ms|s|m|h))+`}
	case v.presetType == "!!null":
		// A setting whose text is JSON may be written as YAML.
		return form{types: []string{"string", "object"}}
	default:
		return form{types: []string{"string"}}
	}
}

func (v *value) description() string {
	if v.flag == nil {
		return v.comment
	}
	return sentences(capitalized(v.flag.Usage), v.comment)
}

func valuesPage(root *value) string {
	p := newPage("Chart values", chartDir+"/values.yaml",
		"The values of `"+chartDir+"`. Those that give the controller's settings are in [Settings](settings.md). A value of the wrong type\n"+
			"is refused, and so is an unknown key. Values that only Karpenter's chart reads are accepted, and named in the notes that Helm prints.")
	p.table("Value", "Default", "Meaning")
	for _, v := range root.all() {
		if v.children != nil || v.flag != nil && v.presetType != "!!map" {
			continue
		}
		preset := code(v.preset)
		if len(v.preset) > 60 {
			preset = "see [values.yaml](../../" + chartDir + "/values.yaml)"
		}
		p.row(code(v.path), preset, plain(v.comment))
	}
	return p.String()
}
