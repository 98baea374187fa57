package convert

import (
	"regexp"
	"slices"

	"github.com/samber/lo"
	"go.yaml.in/yaml/v3"
)

// mapping reads and edits a YAML mapping. Any other node, or nil, reads as empty.
type mapping struct{ *yaml.Node }

func (m mapping) index(key string) int {
	if m.Node == nil || m.Kind != yaml.MappingNode {
		return -1
	}
	for i := 0; i < len(m.Content); i += 2 {
		if m.Content[i].Value == key {
			return i
		}
	}
	return -1
}

// get returns nil for a field that is missing or null.
func (m mapping) get(key string) *yaml.Node {
	if i := m.index(key); i >= 0 && m.Content[i+1].ShortTag() != "!!null" {
		return m.Content[i+1]
	}
	return nil
}

func (m mapping) text(key string) string { return lo.FromPtr(m.get(key)).Value }

// empty reports whether a field is missing or holds nothing.
func (m mapping) empty(key string) bool {
	value := m.get(key)
	return value == nil || value.Value == "" && len(value.Content) == 0
}

func (m mapping) at(path ...string) mapping {
	for _, key := range path {
		m = mapping{m.get(key)}
	}
	return m
}

// ensure is at, but makes the mappings that are missing.
func (m mapping) ensure(path ...string) mapping {
	for _, key := range path {
		if m.get(key) == nil {
			m.set(key, &yaml.Node{Kind: yaml.MappingNode})
		}
		m = m.at(key)
	}
	return m
}

// field is a key and its value, with their comments. It is nil for no field.
type field []*yaml.Node

// take removes a field.
func (m mapping) take(key string) field {
	i := m.index(key)
	if i < 0 {
		return nil
	}
	taken := slices.Clone(m.Content[i : i+2])
	m.Content = slices.Delete(m.Content, i, i+2)
	return taken
}

// put adds a field, or replaces the value of one.
func (m mapping) put(f field) {
	if f == nil || m.Node == nil || m.Kind != yaml.MappingNode {
		return
	}
	if i := m.index(f[0].Value); i >= 0 {
		m.Content[i+1] = f[1]
	} else {
		m.Content = append(m.Content, f...)
	}
}

func (m mapping) set(key string, value *yaml.Node) { m.put(field{scalar(key), value}) }

// setText keeps the comments on an earlier value.
func (m mapping) setText(key, text string) {
	if value := m.get(key); value != nil && value.Kind == yaml.ScalarNode {
		value.Tag, value.Value = "!!str", text
	} else {
		m.set(key, scalar(text))
	}
}

// rename keeps a field's place. A field that already has the new name wins.
func (m mapping) rename(from, to string) {
	if m.index(to) >= 0 {
		m.take(from)
	} else if i := m.index(from); i >= 0 {
		m.Content[i].Value = to
	}
}

func scalar(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
}

// expanded returns a deep copy without aliases and merges, in which an edit changes
// one place only.
func expanded(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return expanded(node.Alias)
	}
	copied := *node
	copied.Anchor, copied.Content = "", make([]*yaml.Node, len(node.Content))
	for i, child := range node.Content {
		copied.Content[i] = expanded(child)
	}
	m := mapping{&copied}
	if i := m.index("<<"); i < 0 || copied.Content[i].ShortTag() != "!!merge" {
		return &copied
	}
	sources := m.take("<<")[1:]
	if sources[0].Kind == yaml.SequenceNode {
		sources = sources[0].Content
	}
	for _, source := range sources {
		for f := range slices.Chunk(source.Content, 2) {
			if m.index(f[0].Value) < 0 {
				m.put(f)
			}
		}
	}
	return &copied
}

// plainKey matches keys that no version of YAML takes for anything but text.
var plainKey = regexp.MustCompile(`^(key|[A-Za-z][\w./-]{3,})$`)

func toBlockStyle(node *yaml.Node) {
	node.Style &^= yaml.FlowStyle
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 0 && plainKey.MatchString(child.Value) {
			child.Style = 0
		}
		toBlockStyle(child)
	}
}

// parsed returns the tree of a text that is known to be valid.
func parsed(text string) *yaml.Node {
	var root yaml.Node
	lo.Must0(yaml.Unmarshal([]byte(text), &root))
	return root.Content[0]
}
