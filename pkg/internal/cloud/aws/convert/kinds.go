package convert

import (
	"cmp"
	"strings"

	"go.yaml.in/yaml/v3"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
)

// ubuntuRoot is the disk that the family Ubuntu implied.
const ubuntuRoot = `- {deviceName: /dev/sda1, rootVolume: true, ebs: {volumeSize: 20Gi, volumeType: gp3, encrypted: true}}`

// convertPool leaves the kubelet settings for moveKubelets.
func (c *converter) convertPool(pool object) {
	node, disruption := pool.ensure("spec", "template", "spec"), pool.at("spec", "disruption")
	node.put(disruption.take("expireAfter"))
	if disruption.text("consolidationPolicy") == "WhenUnderutilized" {
		disruption.setText("consolidationPolicy", string(karpv1.ConsolidationPolicyWhenEmptyOrUnderutilized))
	}
	if disruption.empty("consolidateAfter") {
		disruption.setText("consolidateAfter", "0s")
	}
	// A pool could only ever have this field empty.
	if node.at("resources").empty("requests") {
		node.take("resources")
	}
	renameAnnotations(pool.at("spec", "template", "metadata", "annotations"))
	c.convertClassRef(pool, node)
}

func (c *converter) convertClaim(claim object) {
	spec := claim.ensure("spec")
	c.convertClassRef(claim, spec)
	renameAnnotations(claim.at("metadata", "annotations"))
	spec.setText("expireAfter", string(karpv1.Never))
	c.warn(claim, "never expires, because in v1beta1 only its pool said when; set spec.expireAfter if it should")
	if !spec.empty("kubelet") {
		claim.ensure("metadata", "annotations").setText(KubeletConversionAnnotation, c.asJSON(claim, spec.get("kubelet")))
	}
	spec.take("kubelet")
}

func (c *converter) convertClassRef(o object, spec mapping) {
	ref := spec.at("nodeClassRef")
	if ref.empty("name") {
		c.fail(o, "nodeClassRef.name is missing; name an EC2NodeClass")
		return
	}
	group, _, _ := strings.Cut(ref.text("apiVersion"), "/")
	ref.rename("apiVersion", "group")
	ref.setText("group", cmp.Or(group, ref.text("group"), awsv1.Group))
	ref.setText("kind", cmp.Or(ref.text("kind"), awsv1.EC2NodeClassKind))
}

func renameAnnotations(annotations mapping) {
	for _, name := range []string{"/do-not-evict", "/do-not-consolidate"} {
		if annotations.text(karpv1.Group+name) == "true" {
			annotations.rename(karpv1.Group+name, karpv1.DoNotDisruptAnnotationKey)
			annotations.setText(karpv1.DoNotDisruptAnnotationKey, "true")
		}
	}
}

func (c *converter) convertClass(class object) {
	spec := class.ensure("spec")
	family := spec.text("amiFamily")
	switch unselected := spec.empty("amiSelectorTerms"); {
	case unselected && (family == "" || family == "Ubuntu" || family == string(awsv1.AMIFamilyCustom)):
		c.fail(class, "v1 has no image of its own for the amiFamily %q; add spec.amiSelectorTerms that select yours", family)
	case unselected:
		term := mapping{&yaml.Node{Kind: yaml.MappingNode}}
		term.setText("alias", strings.ToLower(family)+"@latest")
		spec.set("amiSelectorTerms", &yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{term.Node}})
	case family == "Ubuntu":
		spec.setText("amiFamily", string(awsv1.AMIFamilyAL2))
		if spec.empty("blockDeviceMappings") {
			spec.set("blockDeviceMappings", parsed(ubuntuRoot))
		}
	}
	// The default fell to 1, which would cut pods off from the metadata service.
	if options := spec.ensure("metadataOptions"); options.empty("httpPutResponseHopLimit") {
		options.set("httpPutResponseHopLimit", parsed("2"))
	}
}
