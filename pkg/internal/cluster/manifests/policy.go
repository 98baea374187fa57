package manifests

import (
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-sh/stowage/pkg/internal/descheduler"
)

// findPolicy finds a DeschedulerPolicy, bare or in a ConfigMap. It is parsed
// later, once the PriorityClasses are known.
func findPolicy(meta metav1.TypeMeta, text []byte) (entry, bool) {
	policy := metav1.TypeMeta{Kind: descheduler.Kind}
	switch meta.Kind {
	case descheduler.Kind:
		return entry{label: meta.Kind, given: Object{policy, text}}, true
	case "ConfigMap":
		var configMap struct {
			Data map[string]string `json:"data"`
		}
		_ = json.Unmarshal(text, &configMap) // Whatever could be read will do.
		// Other programs' ConfigMaps have a key of this name too.
		if held := []byte(configMap.Data[descheduler.ConfigMapKey]); descheduler.Declared(held) {
			return entry{label: labelFromText(meta.Kind, text) + ": " + descheduler.ConfigMapKey, given: Object{policy, held}}, true
		}
	}
	return entry{}, false
}

// parsePolicy returns the input's policy, or nil.
func (b *builder) parsePolicy() *descheduler.Policy {
	if len(b.policies) == 0 {
		return nil
	}
	first := b.policies[0]
	for _, other := range b.policies[1:] {
		b.fail(other.subject(), fmt.Errorf("there is already a DeschedulerPolicy at %s; keep one", first.origin))
	}
	parsed, warnings, err := descheduler.Parse(first.given.Text, func(name string) (int32, bool) {
		value, known := b.admission.priorities[name]
		return value, known
	})
	for _, text := range warnings {
		b.warn(first.subject(), text)
	}
	if err != nil {
		b.fail(first.subject(), err)
	}
	return parsed
}
