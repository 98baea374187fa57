package convert

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/samber/lo"
	"go.yaml.in/yaml/v3"

	"github.com/stowage-sh/stowage/pkg/internal/cluster/manifests"
)

// demand is a pool and the kubelet settings that its nodes had.
type demand struct {
	pool    object
	kubelet field
	// settings is the same for equal kubelets.
	settings string
}

// moveKubelets puts the pools' kubelet settings into their class, or into copies of
// it if the pools differ.
func (c *converter) moveKubelets() {
	names := lo.Keyify(lo.Map(c.classes, func(class object, _ int) string { return class.name() }))
	classes := lo.KeyBy(c.classes, object.name)
	for _, pools := range lo.PartitionBy(c.pools, func(pool object) string { return classRef(pool).text("name") }) {
		name := classRef(pools[0]).text("name")
		class, present := classes[name]
		own := c.asJSON(class, class.at("spec").get("kubelet"))
		demands := lo.Map(pools, func(pool object, _ int) demand {
			d := demand{pool, c.takeKubelet(pool), own}
			if d.kubelet != nil {
				d.settings = c.asJSON(pool, d.kubelet[1])
			}
			return d
		})
		suited := slices.ContainsFunc(demands, func(d demand) bool { return d.settings == own })
		for i, alike := range lo.PartitionBy(demands, func(d demand) string { return d.settings }) {
			switch first := alike[0]; {
			case first.settings == own:
			case !present:
				c.fail(first.pool, "its kubelet settings belong in EC2NodeClass %q, which is not in the input; give that too", name)
			case i == 0 && !suited:
				class.ensure("spec").put(first.kubelet)
				class.doc.changed = true
			default:
				c.split(class, alike, names)
			}
		}
	}
}

// split gives pools that are alike a copy of their class.
func (c *converter) split(class object, alike []demand, taken map[string]struct{}) {
	base := class.name() + "-" + alike[0].pool.name()
	name := base
	for n := 2; lo.HasKey(taken, name); n++ {
		name = fmt.Sprintf("%s-%d", base, n)
	}
	taken[name] = struct{}{}

	copied := mapping{expanded(class.Node)}
	copied.take("status")
	for _, key := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"} {
		copied.at("metadata").take(key)
	}
	copied.at("metadata").setText("name", name)
	copied.ensure("spec").put(alike[0].kubelet)
	class.doc.added, class.doc.changed = append(class.doc.added, copied.Node), true
	for _, d := range alike {
		classRef(d.pool).setText("name", name)
		c.warn(d.pool, "now refers to %q, a copy of EC2NodeClass %q with its own kubelet settings; its nodes will drift", name, class.name())
	}
}

func classRef(pool object) mapping { return pool.at("spec", "template", "spec", "nodeClassRef") }

// takeKubelet removes a pool's kubelet settings, also from the annotation in which
// Karpenter 1.0 kept them.
func (c *converter) takeKubelet(pool object) field {
	node := pool.at("spec", "template", "spec")
	given := !node.empty("kubelet")
	kubelet, parked := node.take("kubelet"), pool.at("metadata", "annotations").take(manifests.KubeletConversionAnnotation)
	pool.doc.changed = pool.doc.changed || kubelet != nil || parked != nil
	if given {
		return kubelet
	}
	if parked == nil || parked[1].Value == "" {
		return nil
	}
	var root yaml.Node
	if text := []byte(parked[1].Value); !json.Valid(text) || yaml.Unmarshal(text, &root) != nil {
		c.fail(pool, "the annotation %s must hold kubelet settings as JSON", manifests.KubeletConversionAnnotation)
		return nil
	}
	toBlockStyle(&root)
	return field{scalar("kubelet"), root.Content[0]}
}

// asJSON sorts keys. It returns "" for nil.
func (c *converter) asJSON(o object, kubelet *yaml.Node) string {
	if kubelet == nil {
		return ""
	}
	var settings map[string]any
	err := kubelet.Decode(&settings)
	text, encodeErr := json.Marshal(settings)
	if err != nil || encodeErr != nil {
		c.fail(o, "kubelet must be a mapping of settings, each given once")
	}
	return string(text)
}
