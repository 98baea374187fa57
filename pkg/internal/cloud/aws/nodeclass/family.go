package nodeclass

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/kube/requirements"
)

// family holds what differs between kinds of image.
type family struct {
	name awsv1.AMIFamily
	// disks are the default volumes. The last holds the kubelet's directory.
	disks        []disk
	windowsBuild string
	// reservesForPodLimit is set if kube-reserved memory follows the node's pod
	// limit, instead of the number of pods that its interfaces could address.
	reservesForPodLimit bool
	ignoresPodsPerCore  bool
	// takesFlags is set if settings reach the kubelet as flags, each of which replaces
	// a whole table of the image's defaults.
	takesFlags bool
}

type disk struct {
	device string
	gib    int64
}

var (
	linuxDisks   = []disk{{"/dev/xvda", 20}}
	windowsDisks = []disk{{"/dev/sda1", 50}}

	families = []family{
		{name: awsv1.AMIFamilyAL2023, disks: linuxDisks},
		{name: awsv1.AMIFamilyAL2, disks: linuxDisks, takesFlags: true},
		{name: awsv1.AMIFamilyBottlerocket, disks: []disk{{"/dev/xvda", 4}, {"/dev/xvdb", 20}}, reservesForPodLimit: true, ignoresPodsPerCore: true},
		{name: awsv1.AMIFamilyWindows2019, disks: windowsDisks, reservesForPodLimit: true, takesFlags: true, windowsBuild: "10.0.17763"},
		{name: awsv1.AMIFamilyWindows2022, disks: windowsDisks, reservesForPodLimit: true, takesFlags: true, windowsBuild: "10.0.20348"},
		{name: awsv1.AMIFamilyWindows2025, disks: windowsDisks, reservesForPodLimit: true, takesFlags: true, windowsBuild: "10.0.26100"},
		{name: awsv1.AMIFamilyCustom},
	}
)

func (f family) windows() bool { return f.windowsBuild != "" }

func (f family) setOSLabels(labels map[string]string) {
	labels[corev1.LabelOSStable] = string(corev1.Linux)
	if f.windows() {
		labels[corev1.LabelOSStable] = string(corev1.Windows)
		labels[corev1.LabelWindowsBuild] = f.windowsBuild
	}
}

func lookupFamily(name string) (family, bool) {
	f, known := lo.Find(families, func(f family) bool { return strings.EqualFold(string(f.name), name) })
	f.name = cmp.Or(f.name, awsv1.AMIFamily(name))
	return f, known
}

func familyOf(class *awsv1.EC2NodeClass) (family, error) {
	aliased, _, hasAlias := Alias(class)
	name, field := cmp.Or(class.Spec.AMIFamily, awsv1.AMIFamilyAL2023), "spec.amiFamily"
	if class.Spec.AMIFamily == "" && hasAlias {
		name, field = aliased, "spec.amiSelectorTerms.alias"
	}
	f, ok := lookupFamily(string(name))
	if !ok {
		return f, fmt.Errorf("%s names the unknown family %q; use AL2023, AL2, Bottlerocket, Windows2019, Windows2022, Windows2025 or Custom", field, name)
	}
	// A Custom class brings its own user data, but an alias still decides the system.
	if f.name == awsv1.AMIFamilyCustom {
		f.windowsBuild = WindowsBuild(aliased)
	}
	return f, nil
}

// Family returns the family that decides the class's user data and default disks.
// An unknown one, which Validate reports, is returned as it was written.
func Family(class *awsv1.EC2NodeClass) awsv1.AMIFamily {
	f, _ := familyOf(class)
	return f.name
}

// WindowsBuild returns the build number of a Windows family, and "" for any other.
func WindowsBuild(name awsv1.AMIFamily) string {
	f, _ := lookupFamily(string(name))
	return f.windowsBuild
}

// Ignored describes the settings of a class that its family has no means to apply.
// Nodes launch, and are planned, as if those were not given.
func Ignored(class *awsv1.EC2NodeClass) []string {
	var faults []string
	f, _ := familyOf(class)
	if k := class.Spec.Kubelet; f.ignoresPodsPerCore && k != nil && k.PodsPerCore != nil && *k.PodsPerCore > 0 {
		faults = append(faults, fmt.Sprintf("spec.kubelet.podsPerCore has no effect on %s; use spec.kubelet.maxPods", f.name))
	}
	if f.windows() && class.Spec.InstanceStorePolicy != "" {
		faults = append(faults, "spec.instanceStorePolicy has no effect on Windows; size the disk with spec.blockDeviceMappings")
	}
	return faults
}

// Alias returns the family and version that the class's alias names, if it has one.
func Alias(class *awsv1.EC2NodeClass) (name awsv1.AMIFamily, version string, ok bool) {
	for _, term := range class.Spec.AMISelectorTerms {
		if term.Alias != "" {
			written, version, _ := strings.Cut(term.Alias, "@")
			f, _ := lookupFamily(written)
			return f.name, version, true
		}
	}
	return "", "", false
}

// Disks returns the class's volumes, or else the default ones of its family.
func Disks(class *awsv1.EC2NodeClass) []awsv1.BlockDeviceMapping {
	if len(class.Spec.BlockDeviceMappings) > 0 {
		return class.Spec.BlockDeviceMappings
	}
	f, _ := familyOf(class)
	var mappings []awsv1.BlockDeviceMapping
	for _, d := range f.disks {
		mappings = append(mappings, awsv1.BlockDeviceMapping{DeviceName: d.device, EBS: &awsv1.BlockDevice{
			VolumeSize: resource.NewQuantity(d.gib*gibi, resource.BinarySI), VolumeType: "gp3", Encrypted: new(true),
		}})
	}
	return mappings
}

// Image returns the first image in the class's status that a type with these
// labels can boot.
func Image(class *awsv1.EC2NodeClass, labels map[string]string) (awsv1.AMI, bool) {
	return lo.Find(class.Status.AMIs, func(image awsv1.AMI) bool {
		return lo.EveryBy(image.Requirements, func(r corev1.NodeSelectorRequirement) bool {
			value, present := labels[r.Key]
			return requirements.Allows(karpv1.Requirement{Key: r.Key, Operator: r.Operator, Values: r.Values}, value, present)
		})
	})
}
