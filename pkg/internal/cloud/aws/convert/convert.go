// Package convert rewrites Karpenter's v1beta1 manifests as v1. It edits the YAML
// tree, so comments, the order of fields and fields that it does not know all stay.
package convert

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync/atomic"

	"go.yaml.in/yaml/v3"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/manifests"
	"github.com/stowage-sh/stowage/pkg/internal/kube/strict"
)

var (
	ownAPIVersion = regexp.MustCompile(`karpenter\.(sh|k8s\.aws)\\?/v1`)
	retiredKey    = regexp.MustCompile(`karpenter\.sh/(do-not-evict|do-not-consolidate|disruption)\b`)
)

// document is passed through as it was written, unless it is changed.
type document struct {
	manifests.Text
	root    *yaml.Node
	changed bool
	// added holds the objects that are to follow it.
	added []*yaml.Node
	// upgraded is what Upgrade reports of it.
	upgraded manifests.Upgraded
}

// object is a pool, a claim or a class.
type object struct {
	mapping
	doc *document
}

func (o object) name() string { return o.at("metadata").text("name") }

type converter struct {
	pools, classes []object
	aliasBytes     atomic.Int64
	warnings       []string
	errs           []error
}

// Files returns all the documents of files, directories and, for the path "-", stdin
// as one YAML stream. Its error has a line for each fault.
func Files(paths []string, stdin io.Reader) (text []byte, warnings []string, err error) {
	files, err := manifests.ReadTexts(paths, stdin)
	if err != nil {
		return nil, nil, err
	}
	var c converter
	documents := make([][]*document, len(files))
	for i, texts := range files {
		for _, text := range texts {
			documents[i] = append(documents[i], c.convertDocument(text))
		}
	}
	c.moveKubelets()
	if len(c.errs) > 0 {
		return nil, nil, errors.Join(c.errs...)
	}
	var out bytes.Buffer
	changed := false
	for i, file := range documents {
		if i > 0 {
			out.WriteString("---\n")
		}
		for _, doc := range file {
			if err := doc.write(&out); err != nil {
				return nil, nil, fmt.Errorf("%s: %w", doc.Place, err)
			}
			changed = changed || doc.changed
		}
	}
	if !changed {
		c.warnings = append(c.warnings, "the input has no v1beta1 NodePool, NodeClaim or EC2NodeClass, so nothing was changed")
	}
	return out.Bytes(), c.warnings, nil
}

func (c *converter) convertDocument(text manifests.Text) *document {
	doc := &document{Text: text}
	if !ownAPIVersion.Match(text.Content) {
		c.warnOfRetiredKey(doc)
		return doc
	}
	// This holds the document to the limits on size, depth and aliases.
	_, err := strict.YAMLToJSON(text.Content, text.Line, &c.aliasBytes)
	doc.root = &yaml.Node{}
	if err == nil {
		err = yaml.Unmarshal(text.Content, doc.root)
	}
	if err != nil {
		c.errs = append(c.errs, fmt.Errorf("%s: %w", text.Place, err))
		return doc
	}
	doc.root = expanded(doc.root)
	c.convertValue(doc.root.Content[0], doc)
	if !doc.changed {
		c.warnOfRetiredKey(doc)
	}
	return doc
}

func (c *converter) warnOfRetiredKey(doc *document) {
	if key := retiredKey.Find(doc.Content); key != nil {
		successor := karpv1.DoNotDisruptAnnotationKey
		if bytes.HasSuffix(key, []byte("/disruption")) {
			successor = karpv1.DisruptedTaintKey
		}
		c.warnings = append(c.warnings, fmt.Sprintf("%s: is passed through, but names %s, which v1 does not use; change it to %s", doc.Place, key, successor))
	}
}

// convertValue converts an object or a list of them.
func (c *converter) convertValue(node *yaml.Node, doc *document) {
	if node.Kind == yaml.SequenceNode {
		for _, item := range node.Content {
			c.convertValue(item, doc)
		}
		return
	}
	o := object{mapping{node}, doc}
	if item, isList := strings.CutSuffix(o.text("kind"), "List"); isList && o.get("items") != nil {
		// The API server leaves the type out of the items of a list such as NodePoolList.
		for _, child := range o.get("items").Content {
			if child := (mapping{child}); item != "" && child.Kind == yaml.MappingNode && child.get("kind") == nil {
				child.setText("apiVersion", o.text("apiVersion"))
				child.setText("kind", item)
			}
		}
		c.convertValue(o.get("items"), doc)
	}
	group, version, _ := strings.Cut(o.text("apiVersion"), "/")
	if group != karpv1.Group && group != awsv1.Group {
		return
	}
	var toV1 func(object)
	switch kind := o.text("kind"); {
	case version != "v1" && version != "v1beta1":
		c.warn(o, "is passed through, because only v1beta1 can be converted")
	case kind == "NodePool":
		c.pools, toV1 = append(c.pools, o), c.convertPool
	case kind == awsv1.EC2NodeClassKind:
		c.classes, toV1 = append(c.classes, o), c.convertClass
	case kind == "NodeClaim":
		toV1 = c.convertClaim
	case strings.HasSuffix(kind, "List"):
		toV1 = func(object) {}
	}
	if toV1 != nil && version == "v1beta1" {
		o.setText("apiVersion", group+"/v1")
		toV1(o)
		doc.changed = true
	}
}

func (o object) subject() string {
	return fmt.Sprintf("%s: %s %q", o.doc.Place, o.text("kind"), o.name())
}

func (c *converter) warn(o object, format string, args ...any) {
	c.warnings = append(c.warnings, o.subject()+": "+fmt.Sprintf(format, args...))
}

func (c *converter) fail(o object, format string, args ...any) {
	err := fmt.Errorf(format, args...)
	o.doc.upgraded.Fault = cmp.Or(o.doc.upgraded.Fault, err)
	c.errs = append(c.errs, fmt.Errorf("%s: %w", o.subject(), err))
}

func (d *document) write(out *bytes.Buffer) error {
	out.Write(d.Lead)
	if !d.changed {
		out.Write(d.Content)
		return nil
	}
	// Content may have begun on the line of its marker.
	if len(d.Lead) > 0 && !bytes.HasSuffix(d.Lead, []byte("\n")) {
		out.WriteByte('\n')
	}
	// A copy is a new object to the API server.
	for _, copied := range d.added {
		mapping{copied}.take("status")
		for _, key := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"} {
			mapping{copied}.at("metadata").take(key)
		}
	}
	encoder := yaml.NewEncoder(out)
	encoder.SetIndent(2)
	// Flow style would put a whole JSON file on one line.
	flow := d.root.Content[0].Style == yaml.FlowStyle
	for _, node := range append([]*yaml.Node{d.root}, d.added...) {
		if flow {
			toBlockStyle(node)
		}
		if err := encoder.Encode(node); err != nil {
			return err
		}
	}
	return encoder.Close()
}
