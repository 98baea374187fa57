package convert

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/samber/lo"
	"go.yaml.in/yaml/v3"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
)

// KubeletConversionAnnotation is where Karpenter 1.0 kept the kubelet settings
// of a pool that it converted from v1beta1.
const KubeletConversionAnnotation = "compatibility.karpenter.sh/v1beta1-kubelet-conversion"

// poolKubelet is a pool and the kubelet settings that its nodes had.
type poolKubelet struct {
	pool    object
	kubelet field
	// settings is the same for equal kubelets.
	settings string
}

// moveKubelets puts the pools' kubelet settings into their class, or into copies of
// it if the pools differ.
func (c *converter) moveKubelets() {
	// The input may repeat a class, and its repeats must stay equal.
	classes := lo.GroupBy(c.classes, object.name)
	for _, pools := range lo.PartitionBy(c.pools, className) {
		name := className(pools[0])
		class, present := lo.Last(classes[name])
		own := c.asJSON(class, class.at("spec").get("kubelet"))
		wanted := lo.Map(pools, func(pool object, _ int) poolKubelet {
			d := poolKubelet{pool, c.takeKubelet(pool), own}
			if d.kubelet != nil {
				d.settings = c.asJSON(pool, d.kubelet[1])
			}
			return d
		})
		suited := slices.ContainsFunc(wanted, func(d poolKubelet) bool { return d.settings == own })
		for i, alike := range lo.PartitionBy(wanted, func(d poolKubelet) string { return d.settings }) {
			switch first := alike[0]; {
			case first.settings == own:
			case !present:
				c.fail(first.pool, "its kubelet settings belong in EC2NodeClass %q, which is not in the input; give that too", name)
			case i == 0 && !suited:
				for _, repeat := range classes[name] {
					repeat.ensure("spec").put(first.kubelet)
					repeat.doc.changed = true
				}
			default:
				c.split(class, alike, classes)
			}
		}
	}
}

// split gives pools that are alike a copy of their class.
func (c *converter) split(class object, alike []poolKubelet, taken map[string][]object) {
	base := class.name() + "-" + alike[0].pool.name()
	name := base
	for n := 2; lo.HasKey(taken, name); n++ {
		name = fmt.Sprintf("%s-%d", base, n)
	}
	taken[name] = nil

	copied := mapping{expanded(class.Node)}
	copied.at("metadata").setText("name", name)
	copied.ensure("spec").put(alike[0].kubelet)
	class.doc.added, class.doc.changed = append(class.doc.added, copied.Node), true
	for _, d := range alike {
		classRef(d.pool).setText("name", name)
		c.warn(d.pool, "now refers to %q, a copy of EC2NodeClass %q with its own kubelet settings; its nodes will drift", name, class.name())
	}
}

func classRef(pool object) mapping { return pool.at("spec", "template", "spec", "nodeClassRef") }

func className(pool object) string { return classRef(pool).text("name") }

// takeKubelet removes a pool's kubelet settings, also from the annotation in which
// Karpenter 1.0 kept them.
func (c *converter) takeKubelet(pool object) field {
	node := pool.at("spec", "template", "spec")
	// A cluster ignores the field in a v1 pool, and so must a plan.
	if pool.doc.upgraded.APIVersion == karpv1.GroupVersion.String() {
		node = mapping{}
	}
	given := !node.empty("kubelet")
	kubelet, parked := node.take("kubelet"), pool.at("metadata", "annotations").take(KubeletConversionAnnotation)
	pool.doc.changed = pool.doc.changed || kubelet != nil || parked != nil
	if given {
		return kubelet
	}
	if parked == nil || parked[1].Value == "" {
		return nil
	}
	var root yaml.Node
	if text := []byte(parked[1].Value); !json.Valid(text) || yaml.Unmarshal(text, &root) != nil {
		c.fail(pool, "the annotation %s must hold kubelet settings as JSON", KubeletConversionAnnotation)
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
