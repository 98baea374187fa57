package userdata

import (
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
)

// kubeletConfig relies on a class's kubelet fields having the names that they
// have in the kubelet's own file.
type kubeletConfig struct {
	awsv1.KubeletConfiguration
	MaxPods            int64          `json:"maxPods"`
	RegisterWithTaints []corev1.Taint `json:"registerWithTaints,omitempty"`
}

// renderAL2023 puts the generated NodeConfig after the user's parts, because
// nodeadm lets later values win.
func renderAL2023(b bootstrap) (string, error) {
	parts, err := splitParts(b.class.Spec.UserData, nodeConfigType)
	if err != nil {
		return "", err
	}
	spec := object{
		"cluster": object{
			"name": b.cluster.Name, "apiServerEndpoint": b.cluster.Endpoint, "certificateAuthority": b.cluster.CABundle, "cidr": b.cluster.ServiceCIDR,
		},
		"kubelet": object{
			"config": kubeletConfig{KubeletConfiguration: b.kubelet, MaxPods: b.node.MaxPods, RegisterWithTaints: b.node.Taints},
			"flags":  []string{"--node-labels=" + pairs(b.node.Labels, "=")},
		},
	}
	if b.raid0() {
		spec["instance"] = object{"localStorage": object{"strategy": "RAID0"}}
	}
	config, err := yaml.Marshal(object{"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", "spec": spec})
	return joinParts(append(parts, newPart(nodeConfigType, string(config)))), err
}
