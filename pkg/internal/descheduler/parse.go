package descheduler

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sync/atomic"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/stowage-sh/stowage/pkg/internal/kube/strict"
)

const (
	// Kind is the kind of a policy.
	Kind = "DeschedulerPolicy"
	// ConfigMapKey is where the descheduler's chart keeps the policy.
	ConfigMapKey = "policy.yaml"

	// maxBytes is the most that a ConfigMap holds.
	maxBytes = 1 << 20
)

var kindField = regexp.MustCompile(`(?m)^[^#\n]*\bkind["']?\s*:\s*["']?` + Kind + `\b`)

// Declared reports whether a text calls itself a policy, even if it does not parse.
func Declared(text []byte) bool { return kindField.Match(text) }

// Parse reads a policy in YAML or JSON. priority gives the value of a
// PriorityClass. The error names the first field at fault.
func Parse(data []byte, priority func(className string) (int32, bool)) (p *Policy, warnings []string, err error) {
	if len(data) > maxBytes {
		return nil, nil, fmt.Errorf("the policy is larger than %d MiB, which no ConfigMap holds", maxBytes>>20)
	}
	text := bytes.TrimSpace(data)
	if !json.Valid(text) {
		if text, err = strict.YAMLToJSON(data, 1, new(atomic.Int64)); err != nil {
			return nil, nil, err
		}
	}
	if text[0] != '{' {
		return nil, nil, errors.New("the policy must be a mapping with apiVersion: descheduler/v1alpha2 and kind: " + Kind)
	}
	if priority == nil {
		priority = func(string) (int32, bool) { return 0, false }
	}
	r := &reader{priority: priority}
	var meta metav1.TypeMeta
	_, r.Err = strict.Decode(text, &meta, "")
	strict.OneOf(&r.Checker, "kind", meta.Kind, Kind)
	strict.OneOf(&r.Checker, "apiVersion", meta.APIVersion, "descheduler/v1alpha2", "descheduler/v1alpha1")
	if r.Err != nil {
		return nil, nil, r.Err
	}
	if meta.APIVersion == "descheduler/v1alpha1" {
		p = r.v1alpha1(text)
	} else {
		p = r.v1alpha2(text)
	}
	if r.Err != nil {
		return nil, r.warnings, r.Err
	}
	slices.SortStableFunc(p.Rules, func(a, b *Rule) int { return compareBools(a.Strategy.balances(), b.Strategy.balances()) })
	return p, r.warnings, nil
}

// reader gathers a policy's warnings and keeps its first fault.
type reader struct {
	strict.Checker
	priority func(className string) (int32, bool)
	// providers are the sources of utilisation that the policy declares.
	providers []Source
	warnings  []string
}

func (r *reader) warn(format string, args ...any) {
	r.warnings = append(r.warnings, fmt.Sprintf(format, args...))
}

// decode makes an unknown field a warning at the top level, where path is empty. In a
// plugin's arguments it is a fault: a misspelt filter would widen the evictions.
func (r *reader) decode(text []byte, into any, path string) {
	if len(text) == 0 {
		return
	}
	strays, err := strict.Decode(text, into, path)
	r.Err = cmp.Or(r.Err, err)
	for _, stray := range strays {
		if path == "" || stray.Advice == "" {
			r.warn("%s", stray)
		} else {
			r.Require(false, "%s is not an argument of this plugin; %s", stray.Path, stray.Advice)
		}
	}
}

func allOf[T ~string](r *reader, path string, values []T, allowed ...T) {
	for i, value := range values {
		strict.OneOf(&r.Checker, fmt.Sprintf("%s[%d]", path, i), value, allowed...)
	}
}

// count checks a number that may be unset, but not negative.
func count[T int | int32 | int64](r *reader, path string, value *T) *T {
	r.Require(lo.FromPtr(value) >= 0, "%s is %d, but must be 0 or more", path, lo.FromPtr(value))
	return value
}

func (r *reader) nodeSelector(text, path string) labels.Selector {
	selector, err := labels.Parse(text)
	r.Require(err == nil, "%s must be a label selector such as \"team=web,tier!=db\": %w", path, err)
	return selector
}

// labelSelector returns nil for a selector that is unset.
func (r *reader) labelSelector(written *metav1.LabelSelector, path string) labels.Selector {
	if written == nil {
		return nil
	}
	selector, err := metav1.LabelSelectorAsSelector(written)
	r.Require(err == nil, "%s is not a valid label selector: %w", path, err)
	return selector
}

// common is the part of the top level that both versions have.
type common struct {
	metav1.TypeMeta `json:",inline"`

	// Metadata is there for tools, such as Kustomize, that insist on a name.
	Metadata        json.RawMessage `json:"metadata"`
	NodeSelector    string          `json:"nodeSelector"`
	MaxPerNode      *int            `json:"maxNoOfPodsToEvictPerNode"`
	MaxPerNamespace *int            `json:"maxNoOfPodsToEvictPerNamespace"`
}

func (r *reader) common(c common) *Policy {
	return &Policy{
		Nodes:           r.nodeSelector(c.NodeSelector, "nodeSelector"),
		MaxPerNode:      count(r, "maxNoOfPodsToEvictPerNode", c.MaxPerNode),
		MaxPerNamespace: count(r, "maxNoOfPodsToEvictPerNamespace", c.MaxPerNamespace),
	}
}
