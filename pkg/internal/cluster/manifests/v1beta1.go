package manifests

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
)

// betaNodeSpec is a v1beta1 claim's spec, and a pool's template for one.
type betaNodeSpec struct {
	NodeClassRef struct {
		APIVersion string `json:"apiVersion"`
		Kind       string `json:"kind"`
		Name       string `json:"name"`
	} `json:"nodeClassRef"`
	Requirements  []karpv1.Requirement        `json:"requirements"`
	Taints        []corev1.Taint              `json:"taints"`
	StartupTaints []corev1.Taint              `json:"startupTaints"`
	Resources     karpv1.ResourceRequirements `json:"resources"`
	Kubelet       *awsv1.KubeletConfiguration `json:"kubelet"`
}

func (s *betaNodeSpec) classRef() karpv1.NodeClassReference {
	group, _, _ := strings.Cut(s.NodeClassRef.APIVersion, "/")
	return karpv1.NodeClassReference{
		Group: cmp.Or(group, awsv1.Group), Kind: cmp.Or(s.NodeClassRef.Kind, awsv1.EC2NodeClassKind), Name: s.NodeClassRef.Name,
	}
}

type betaPool struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec struct {
		Template struct {
			Metadata karpv1.TemplateMetadata `json:"metadata"`
			Spec     betaNodeSpec            `json:"spec"`
		} `json:"template"`
		Disruption struct {
			karpv1.Disruption `json:",inline"`

			ExpireAfter karpv1.Duration `json:"expireAfter"`
		} `json:"disruption"`
		Limits corev1.ResourceList `json:"limits"`
		Weight *int32              `json:"weight"`
	} `json:"spec"`
	Status karpv1.NodePoolStatus `json:"status"`
}

// convert leaves out the kubelet settings, which in v1 belong to the class.
func (p *betaPool) convert() *karpv1.NodePool {
	node, disruption := &p.Spec.Template.Spec, p.Spec.Disruption.Disruption
	if disruption.ConsolidationPolicy == "WhenUnderutilized" {
		disruption.ConsolidationPolicy = karpv1.ConsolidationPolicyWhenEmptyOrUnderutilized
	}
	return &karpv1.NodePool{ObjectMeta: p.ObjectMeta, Status: p.Status, Spec: karpv1.NodePoolSpec{
		Template: karpv1.NodeClaimTemplate{TemplateMetadata: p.Spec.Template.Metadata, Spec: karpv1.NodeClaimTemplateSpec{
			NodeClassRef: node.classRef(), Requirements: node.Requirements, Taints: node.Taints, StartupTaints: node.StartupTaints,
			ExpireAfter: p.Spec.Disruption.ExpireAfter,
		}},
		Disruption: disruption, Limits: p.Spec.Limits, Weight: p.Spec.Weight,
	}}
}

type betaClaim struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec   betaNodeSpec           `json:"spec"`
	Status karpv1.NodeClaimStatus `json:"status"`
}

// convert gives a claim that never expires: in v1beta1 only its pool could say when.
func (c *betaClaim) convert() *karpv1.NodeClaim {
	return &karpv1.NodeClaim{ObjectMeta: c.ObjectMeta, Status: c.Status, Spec: karpv1.NodeClaimSpec{
		NodeClassRef: c.Spec.classRef(), Requirements: c.Spec.Requirements, Taints: c.Spec.Taints, StartupTaints: c.Spec.StartupTaints,
		Resources: c.Spec.Resources, ExpireAfter: karpv1.Never,
	}}
}

// betaClass has the fields of v1, with other defaults.
type betaClass struct {
	awsv1.EC2NodeClass `json:",inline"`
}

func (c *betaClass) convert() *awsv1.EC2NodeClass {
	class := c.DeepCopy()
	class.TypeMeta = metav1.TypeMeta{}
	spec := &class.Spec
	if spec.AMIFamily == "Ubuntu" {
		spec.AMIFamily = awsv1.AMIFamilyAL2
		if len(spec.BlockDeviceMappings) == 0 {
			spec.BlockDeviceMappings = []awsv1.BlockDeviceMapping{{DeviceName: "/dev/sda1", RootVolume: true, EBS: &awsv1.BlockDevice{
				VolumeSize: new(resource.MustParse("20Gi")), VolumeType: "gp3", Encrypted: new(true),
			}}}
		}
	}
	if len(spec.AMISelectorTerms) == 0 && spec.AMIFamily != "" && spec.AMIFamily != awsv1.AMIFamilyCustom {
		spec.AMISelectorTerms = []awsv1.AMISelectorTerm{{Alias: strings.ToLower(string(spec.AMIFamily)) + "@latest"}}
	}
	spec.MetadataOptions = cmp.Or(spec.MetadataOptions, &awsv1.MetadataOptions{})
	spec.MetadataOptions.HTTPPutResponseHopLimit = cmp.Or(spec.MetadataOptions.HTTPPutResponseHopLimit, new(int64(2)))
	return class
}
