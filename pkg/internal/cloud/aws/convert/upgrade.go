package convert

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/manifests"
	"github.com/stowage-sh/stowage/pkg/internal/kube/strict"
)

var classType = metav1.TypeMeta{APIVersion: awsv1.GroupVersion.String(), Kind: awsv1.EC2NodeClassKind}

// Upgrade converts objects for planning. Unlike Files, it makes do with an empty class
// for one that is missing, and leaves a fault with the object that has it.
func Upgrade(objects []manifests.Object) []manifests.Upgraded {
	var c converter
	var docs []*document
	add := func(as manifests.Upgraded, root *yaml.Node) {
		// The item of a list may lack its type.
		mapping{root}.setText("apiVersion", as.APIVersion)
		mapping{root}.setText("kind", as.Kind)
		doc := &document{root: root, upgraded: as}
		docs = append(docs, doc)
		c.convertValue(root, doc)
	}
	for i, o := range objects {
		wanted := o.Kind == "NodePool" || o.Kind == classType.Kind || o.Kind == "NodeClaim" && strings.HasSuffix(o.APIVersion, "/v1beta1")
		// Decoding refuses what is too large for a tree.
		if wanted && len(o.Text) <= strict.MaxYAMLBytes {
			decoder := json.NewDecoder(bytes.NewReader(o.Text))
			decoder.UseNumber()
			add(manifests.Upgraded{Object: o, From: i}, treeOf(decoder))
		}
	}
	// Which pool keeps the class that it shares must not depend on the input's order.
	slices.SortStableFunc(c.pools, func(a, b object) int { return cmp.Compare(a.name(), b.name()) })
	present := lo.KeyBy(c.classes, object.name)
	for _, pool := range lo.UniqBy(c.pools, className) {
		if name := className(pool); name != "" && !lo.HasKey(present, name) {
			class := mapping{&yaml.Node{Kind: yaml.MappingNode}}
			class.ensure("metadata").setText("name", name)
			add(manifests.Upgraded{Object: manifests.Object{TypeMeta: classType}, From: pool.doc.upgraded.From, Added: true, Missing: name}, class.Node)
		}
	}
	c.moveKubelets()

	var all []manifests.Upgraded
	for _, doc := range lo.Filter(docs, func(doc *document, _ int) bool { return doc.changed }) {
		for i, root := range append([]*yaml.Node{doc.root}, doc.added...) {
			text, err := strict.TreeToJSON(root)
			next := doc.upgraded
			next.APIVersion, next.Text, next.Added, next.Fault = mapping{root}.text("apiVersion"), text, next.Added || i > 0, cmp.Or(next.Fault, err)
			all = append(all, next)
		}
	}
	return all
}

// treeOf reads the next value of valid JSON. The YAML parser refuses some of JSON's
// escapes, and a map would hide a repeated field.
func treeOf(decoder *json.Decoder) *yaml.Node {
	token, _ := decoder.Token()
	switch token := token.(type) {
	case json.Delim:
		node := &yaml.Node{Kind: lo.Ternary(token == '{', yaml.MappingNode, yaml.SequenceNode)}
		for decoder.More() {
			node.Content = append(node.Content, treeOf(decoder))
		}
		_, _ = decoder.Token() // This is the closing bracket.
		return node
	case string:
		return &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: token}
	case nil:
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}
	default:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: fmt.Sprint(token)}
	}
}
