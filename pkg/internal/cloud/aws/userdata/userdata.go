// Package userdata writes the user data that joins an instance to the cluster.
package userdata

import (
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
)

// MaxBytes is EC2's limit on user data, before base64.
const MaxBytes = 16 << 10

// Cluster is what a node needs to know in order to join.
type Cluster struct {
	Name     string
	Endpoint string
	// CABundle is PEM in base64.
	CABundle string
	// Version is a minor version, such as "1.34".
	Version     string
	ServiceCIDR string
	// DNS is the address of the cluster's DNS service, or empty to leave the node
	// to derive it from ServiceCIDR.
	DNS string
}

// IPv6 reports whether the cluster's pods and services use IPv6.
func (c Cluster) IPv6() bool { return strings.Contains(c.ServiceCIDR, ":") }

// Node is what a kubelet is told about its node.
type Node struct {
	Labels  map[string]string
	Taints  []corev1.Taint
	MaxPods int64
	// Reserved completes the class's kubeReserved.
	Reserved nodeclass.Reserved
}

// NodeOf returns the labels and taints that a claim's node registers with. They
// are the same for all claims of a pool that chose the same custom labels, so that
// those share launch templates. Registration adds the labels that are left out.
func NodeOf(claim *karpv1.NodeClaim, capacityType string) Node {
	node := Node{Labels: lo.PickBy(claim.Labels, func(key, _ string) bool { return setByKubelet(key) })}
	node.Labels[karpv1.CapacityTypeLabelKey] = capacityType
	node.Labels[karpv1.DoNotSyncTaintsLabelKey] = "true"

	unregistered := corev1.Taint{Key: karpv1.UnregisteredTaintKey, Effect: corev1.TaintEffectNoExecute}
	for _, taint := range slices.Concat(claim.Spec.Taints, claim.Spec.StartupTaints, []corev1.Taint{unregistered}) {
		// The API server refuses a Node that repeats a taint's key and effect.
		repeated := slices.ContainsFunc(node.Taints, func(other corev1.Taint) bool { return other.MatchTaint(&taint) })
		if !repeated && taint.Key != stowage.ReservedTaintKey {
			node.Taints = append(node.Taints, corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: taint.Effect})
		}
	}
	return node
}

// setByKubelet is false for the labels that a kubelet may not set, and for those
// that depend on what EC2 launches.
func setByKubelet(key string) bool {
	domain, _, prefixed := strings.Cut(key, "/")
	if !prefixed || key == awsv1.NodeClassLabelKey {
		return true
	}
	for _, excluded := range []string{"kubernetes.io", "k8s.io", awsv1.Group, stowage.Domain} {
		if domain == excluded || strings.HasSuffix(domain, "."+excluded) {
			return false
		}
	}
	return key != awsv1.ZoneIDLabelKey && key != "topology.ebs.csi.aws.com/zone"
}

var renderers = map[awsv1.AMIFamily]func(bootstrap) (string, error){
	awsv1.AMIFamilyAL2023:       renderAL2023,
	awsv1.AMIFamilyAL2:          renderAL2,
	awsv1.AMIFamilyBottlerocket: renderBottlerocket,
	awsv1.AMIFamilyWindows2019:  renderWindows,
	awsv1.AMIFamilyWindows2022:  renderWindows,
	awsv1.AMIFamilyWindows2025:  renderWindows,
}

// Render returns the user data of a node of the class. Equal inputs give equal bytes.
func Render(class *awsv1.EC2NodeClass, info Cluster, node Node) (string, error) {
	data := class.Spec.UserData
	if family := nodeclass.Family(class); family != awsv1.AMIFamilyCustom && len(data) <= MaxBytes {
		render, known := renderers[family]
		if !known {
			return "", fmt.Errorf("the AMI family %q is unknown; correct spec.amiFamily", family)
		}
		b := bootstrap{class: class, cluster: info, node: node, kubelet: lo.FromPtr(class.Spec.Kubelet)}
		if len(b.kubelet.ClusterDNS) == 0 && info.DNS != "" {
			b.kubelet.ClusterDNS = []string{info.DNS}
		}
		b.kubelet.KubeReserved = lo.Assign(lo.OmitByValues(map[string]string{
			"cpu": node.Reserved.CPU, "memory": node.Reserved.Memory, "ephemeral-storage": node.Reserved.Storage,
		}, []string{""}), b.kubelet.KubeReserved)
		err := b.check()
		if err == nil {
			data, err = render(b)
		}
		if err != nil {
			return "", err
		}
	}
	if len(data) > MaxBytes {
		return "", fmt.Errorf("the user data comes to at least %d bytes and EC2 allows %d; shorten spec.userData, for example by downloading long scripts", len(data), MaxBytes)
	}
	return data, nil
}

// bootstrap is what goes into one node's user data.
type bootstrap struct {
	class   *awsv1.EC2NodeClass
	cluster Cluster
	node    Node
	// kubelet is the class's, with the cluster's DNS server if the class names none.
	kubelet awsv1.KubeletConfiguration
}

// object is a map in YAML or a table in TOML.
type object = map[string]any

func (b bootstrap) raid0() bool {
	return b.class.Spec.InstanceStorePolicy == awsv1.InstanceStorePolicyRAID0
}

// The hard eviction thresholds that a family has by default. Those for available memory
// and disk are the ones that plans count on.
var (
	windowsThresholds      = map[string]string{"memory.available": "100Mi", "nodefs.available": "10%"}
	al2Thresholds          = lo.Assign(windowsThresholds, map[string]string{"nodefs.inodesFree": "5%"})
	bottlerocketThresholds = lo.Assign(al2Thresholds, map[string]string{"imagefs.available": "15%"})
)

// withDefaultThresholds adds default thresholds to the class's, since a kubelet that is given any
// drops all the others.
func (b bootstrap) withDefaultThresholds(defaults map[string]string) bootstrap {
	if len(b.kubelet.EvictionHard) > 0 {
		b.kubelet.EvictionHard = lo.Assign(defaults, b.kubelet.EvictionHard)
	}
	return b
}

// kubeletTable is a kubelet setting that holds a map.
type kubeletTable struct {
	// field is its name in a class, and name that of its flag and its Bottlerocket setting.
	field, name string
	// separator stands between a key and its value in the flag.
	separator string
	values    map[string]string
}

func (b bootstrap) tables() []kubeletTable {
	k := b.kubelet
	gracePeriods := lo.MapValues(k.EvictionSoftGracePeriod, func(d metav1.Duration, _ string) string {
		return strings.Replace(d.Duration.String(), "µ", "u", 1)
	})
	return []kubeletTable{
		{"kubeReserved", "kube-reserved", "=", k.KubeReserved},
		{"systemReserved", "system-reserved", "=", k.SystemReserved},
		{"evictionHard", "eviction-hard", "<", k.EvictionHard},
		{"evictionSoft", "eviction-soft", "<", k.EvictionSoft},
		{"evictionSoftGracePeriod", "eviction-soft-grace-period", "=", gracePeriods},
	}
}
