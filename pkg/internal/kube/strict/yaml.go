package strict

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"

	"go.yaml.in/yaml/v3"
)

// The limits on YAML. docs/commands.md states them.
const (
	// MaxYAMLBytes bounds what the parser gets at once, because its tree is many
	// times the size of the text.
	MaxYAMLBytes = 16 << 20
	maxDepth     = 100
	// maxAliasBytes bounds what aliases may add to the whole input.
	maxAliasBytes = 64 << 20
)

var (
	errTooDeep     = fmt.Errorf("values are nested more than %d deep, or an alias contains itself", maxDepth)
	errAliasBudget = fmt.Errorf("YAML aliases add more than %d MiB to the input; use fewer of them", maxAliasBytes>>20)

	slashComment = regexp.MustCompile(`(?m)^\s*//`)
	parserError  = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)
)

// yaml11Booleans are the plain words that kubectl, which reads YAML 1.1, takes
// as booleans.
var yaml11Booleans = map[string]bool{
	"y": true, "Y": true, "yes": true, "Yes": true, "YES": true, "on": true, "On": true, "ON": true,
	"n": false, "N": false, "no": false, "No": false, "NO": false, "off": false, "Off": false, "OFF": false,
}

// yamlConverter writes a YAML tree as JSON. It exists because the libraries that
// do so bound neither the bytes that aliases add nor the depth. A key that is
// repeated stays repeated, for the JSON decoder to report.
type yamlConverter struct {
	out []byte
	// aliasBytes is shared by all the documents of the input.
	aliasBytes *atomic.Int64
}

// YAMLToJSON converts one document, which starts at the given line of its file.
// aliasBytes counts what aliases have added to all the documents of an input.
func YAMLToJSON(text []byte, line int, aliasBytes *atomic.Int64) ([]byte, error) {
	if len(text) > MaxYAMLBytes {
		return nil, fmt.Errorf("one of its items is larger than %d MiB", MaxYAMLBytes>>20)
	}
	var root, extra yaml.Node
	parser := yaml.NewDecoder(bytes.NewReader(text))
	if err := parser.Decode(&root); errors.Is(err, io.EOF) {
		return []byte("null"), nil
	} else if err != nil {
		return nil, syntaxError(text, line, err)
	}
	if err := parser.Decode(&extra); !errors.Is(err, io.EOF) {
		return nil, errors.New(`text follows the end of the document; check its indentation, or put a line "---" between objects`)
	}
	c := yamlConverter{out: make([]byte, 0, len(text)), aliasBytes: aliasBytes}
	return c.convert(root.Content[0])
}

// TreeToJSON converts a value that has been parsed, within the same limits.
func TreeToJSON(value *yaml.Node) ([]byte, error) {
	return (&yamlConverter{aliasBytes: new(atomic.Int64)}).convert(value)
}

func (c *yamlConverter) convert(value *yaml.Node) ([]byte, error) {
	if err := c.write(value, 0, false); err != nil {
		return nil, err
	}
	return c.out, nil
}

// syntaxError rewrites the parser's error to count lines from the top of the file.
func syntaxError(text []byte, line int, err error) error {
	message := err.Error()
	if match := parserError.FindStringSubmatch(message); match != nil {
		message = message[len(match[0]):]
		if within, err := strconv.Atoi(match[1]); err == nil {
			line += within - 1
		}
	}
	switch {
	case strings.Contains(message, "character") && bytes.Contains(text, []byte("\n\t")):
		message += "; indent with spaces, not tabs"
	case bytes.Contains(text, []byte("\u00a0")):
		message += "; replace the no-break spaces with plain ones"
	case bytes.Contains(text, []byte("```")):
		message += "; remove the Markdown fence"
	case slashComment.Match(text):
		message += "; comments start with #, not //"
	case bytes.Contains(text, []byte("{{")):
		message += "; if this is a template, render it first"
	}
	return fmt.Errorf("invalid YAML or JSON near line %d: %s", line, message)
}

// visit checks the limits before a node is used. aliased says that an alias led to it.
func (c *yamlConverter) visit(node *yaml.Node, depth int, aliased bool) error {
	// Charging each node more than its text bounds the time as well as the size.
	const nodeCost = 16
	if depth > maxDepth {
		return errTooDeep
	}
	if aliased && c.aliasBytes.Add(int64(len(node.Value)+nodeCost)) > maxAliasBytes {
		return errAliasBudget
	}
	return nil
}

func (c *yamlConverter) write(node *yaml.Node, depth int, aliased bool) error {
	if err := c.visit(node, depth, aliased); err != nil {
		return err
	}
	switch node.Kind {
	case yaml.AliasNode:
		return c.write(node.Alias, depth, true)
	case yaml.MappingNode:
		c.out = append(c.out, '{')
		err := c.writePairs(node, map[string]bool{}, depth, aliased)
		c.end('}')
		return err
	case yaml.SequenceNode:
		c.out = append(c.out, '[')
		for _, item := range node.Content {
			if err := c.write(item, depth+1, aliased); err != nil {
				return err
			}
			c.out = append(c.out, ',')
		}
		c.end(']')
	default:
		c.writeScalar(node)
	}
	return nil
}

// end closes a mapping or sequence whose every element is followed by a comma.
func (c *yamlConverter) end(bracket byte) {
	c.out = append(bytes.TrimSuffix(c.out, []byte(",")), bracket)
}

// writePairs writes a mapping's own pairs and then those that it merges in with
// "<<", leaving out the keys that are already taken.
func (c *yamlConverter) writePairs(node *yaml.Node, taken map[string]bool, depth int, aliased bool) error {
	var own []string
	var merges []*yaml.Node
	for i := 0; i+1 < len(node.Content); i += 2 {
		key, value := node.Content[i], node.Content[i+1]
		keyAliased := aliased || key.Kind == yaml.AliasNode
		if key.Kind == yaml.AliasNode {
			key = key.Alias
		}
		if err := c.visit(key, depth, keyAliased); err != nil {
			return err
		}
		switch {
		case key.Kind != yaml.ScalarNode:
			return errors.New("a key is itself a mapping or list; if this is a template, render it first")
		case key.Tag == "!!merge":
			merges = append(merges, value)
		case !taken[key.Value]:
			own = append(own, key.Value)
			c.writeString(key.Value)
			c.out = append(c.out, ':')
			if err := c.write(value, depth+1, aliased); err != nil {
				return err
			}
			c.out = append(c.out, ',')
		}
	}
	for _, key := range own {
		taken[key] = true
	}
	return c.merge(merges, taken, depth+1, aliased)
}

func (c *yamlConverter) merge(sources []*yaml.Node, taken map[string]bool, depth int, aliased bool) error {
	for _, source := range sources {
		err := c.visit(source, depth, aliased)
		switch {
		case err != nil:
		case source.Kind == yaml.AliasNode:
			err = c.merge([]*yaml.Node{source.Alias}, taken, depth, true)
		case source.Kind == yaml.SequenceNode:
			err = c.merge(source.Content, taken, depth+1, aliased)
		case source.Kind == yaml.MappingNode:
			err = c.writePairs(source, taken, depth, aliased)
		default:
			err = errors.New(`the merge key "<<" needs a mapping, or a list of them`)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *yamlConverter) writeScalar(node *yaml.Node) {
	if truth, ok := yaml11Booleans[node.Value]; ok && node.Style == 0 {
		c.out = strconv.AppendBool(c.out, truth)
		return
	}
	switch node.ShortTag() {
	case "!!null", "!!bool", "!!int", "!!float":
		var value any
		if node.Decode(&value) == nil {
			// What JSON cannot hold, such as .inf, stays text.
			if text, err := json.Marshal(value); err == nil {
				c.out = append(c.out, text...)
				return
			}
		}
	}
	c.writeString(node.Value)
}

func (c *yamlConverter) writeString(text string) {
	if strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r == '"' || r == '\\' }) {
		quoted, _ := json.Marshal(text) // A string always encodes.
		c.out = append(c.out, quoted...)
		return
	}
	c.out = append(append(append(c.out, '"'), text...), '"')
}
