package nodeclass_test

import (
	"slices"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/yaml"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

func TestNodeClass(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "nodeclass")
}

type amounts = map[corev1.ResourceName]string

const storage = corev1.ResourceEphemeralStorage

// class takes the fields of a spec and of a status, as YAML.
func class(spec, status string) *awsv1.EC2NodeClass {
	GinkgoHelper()
	c := &awsv1.EC2NodeClass{}
	Expect(yaml.UnmarshalStrict([]byte("{metadata: {name: c}, spec: {"+spec+"}, status: {"+status+"}}"), c)).To(Succeed())
	return c
}

func region(names ...string) *nodeclass.Region {
	r := lo.Must(nodeclass.BuiltIn("us-west-2"))
	r.Machines = slices.DeleteFunc(r.Machines, func(m nodeclass.Machine) bool { return !slices.Contains(names, m.Name) })
	return r
}

func fromFacts(c *awsv1.EC2NodeClass, names ...string) []*catalog.InstanceType {
	GinkgoHelper()
	types, err := nodeclass.FromFacts(c, region(names...), nodeclass.DefaultOptions())
	Expect(err).NotTo(HaveOccurred())
	return types
}

func namesOf(types []*catalog.InstanceType) []string {
	return lo.Map(types, func(t *catalog.InstanceType, _ int) string { return t.Name })
}

func expectAmounts(list corev1.ResourceList, want amounts) {
	GinkgoHelper()
	for name, text := range want {
		have := list[name]
		Expect(have.Cmp(resource.MustParse(text))).To(BeZero(), "%s is %s, not %s", name, &have, text)
	}
}

var _ = Describe("FromFacts", func() {
	It("gives m5.large its known capacity and labels", func() {
		t := fromFacts(nil, "m5.large")[0]
		expectAmounts(t.Capacity, amounts{"cpu": "2", "memory": "7577Mi", "pods": "29", storage: "20Gi", nodeclass.ResourcePodENI: "9"})
		expectAmounts(t.Allocatable, amounts{"cpu": "1930m", "memory": "6903Mi", "pods": "29", storage: "17Gi"})
		Expect(t.Labels).To(Equal(map[string]string{
			"kubernetes.io/arch": "amd64", "kubernetes.io/os": "linux", "node.kubernetes.io/instance-type": "m5.large",
			"topology.kubernetes.io/region": "us-west-2", awsv1.InstanceFamilyLabelKey: "m5", awsv1.InstanceSizeLabelKey: "large",
			awsv1.InstanceCategoryLabelKey: "m", awsv1.InstanceGenerationLabelKey: "5", awsv1.InstanceCPULabelKey: "2",
			awsv1.InstanceMemoryLabelKey: "8192", awsv1.InstanceCPUManufacturerLabelKey: "intel",
			awsv1.InstanceCPUSustainedClockSpeedMHzLabelKey: "3100", awsv1.InstanceHypervisorLabelKey: "nitro",
			awsv1.InstanceEncryptionInTransitSupportedLabelKey: "false", awsv1.InstanceCapabilityFlexLabelKey: "false",
			awsv1.InstanceEBSBandwidthLabelKey: "4750", awsv1.InstanceTenancyLabelKey: "default",
		}))
	})

	DescribeTable("labels",
		func(name, key, want string) { Expect(fromFacts(nil, name)[0].Labels).To(HaveKeyWithValue(key, want)) },
		Entry(nil, "inf2.xlarge", awsv1.InstanceCategoryLabelKey, "inf"),
		Entry(nil, "inf2.xlarge", awsv1.InstanceAcceleratorNameLabelKey, "inferentia2"),
		Entry(nil, "u-6tb1.56xlarge", awsv1.InstanceCategoryLabelKey, "u"),
		Entry(nil, "u-6tb1.56xlarge", awsv1.InstanceGenerationLabelKey, "1"),
		Entry(nil, "m7i-flex.large", awsv1.InstanceCapabilityFlexLabelKey, "true"),
		Entry(nil, "g4ad.xlarge", awsv1.InstanceGPUNameLabelKey, "radeon-pro-v520"),
		Entry(nil, "m5d.4xlarge", awsv1.InstanceLocalNVMeLabelKey, "600"),
		Entry(nil, "m5.metal", awsv1.InstanceHypervisorLabelKey, ""),
		Entry(nil, "m5.24xlarge", awsv1.InstanceNetworkBandwidthLabelKey, "25000"),
	)

	DescribeTable("allocatable",
		func(name, spec string, want amounts) {
			expectAmounts(fromFacts(class(spec, ""), name)[0].Allocatable, want)
		},
		Entry("arm64 loses 64 MiB", "m6g.large", "", amounts{"memory": "6844Mi"}),
		Entry("many cores and cards", "p5.48xlarge", "", amounts{"cpu": "191450m", "pods": "100", "nvidia.com/gpu": "8", nodeclass.ResourceEFA: "32"}),
		Entry("AMD", "g4ad.8xlarge", "", amounts{"amd.com/gpu": "2", "nvidia.com/gpu": "0"}),
		Entry("Gaudi", "dl1.24xlarge", "", amounts{"habana.ai/gaudi": "8"}),
		Entry("Neuron", "inf2.24xlarge", "", amounts{nodeclass.ResourceNeuron: "6", nodeclass.ResourceNeuronCore: "12"}),
		Entry("AL2023 reserves for its interfaces", "m5.large", "kubelet: {maxPods: 110}", amounts{"pods": "110", "memory": "6903Mi"}),
		Entry("Bottlerocket reserves for its limit", "m5.large", "amiFamily: Bottlerocket, kubelet: {maxPods: 110}", amounts{"memory": "6012Mi"}),
		Entry("podsPerCore", "m5.large", "kubelet: {podsPerCore: 4}", amounts{"pods": "8"}),
		Entry("podsPerCore on Bottlerocket", "m5.large", "amiFamily: Bottlerocket, kubelet: {podsPerCore: 4}", amounts{"pods": "29"}),
		Entry("reservations replace key by key", "m5.large", "kubelet: {kubeReserved: {cpu: 500m}, systemReserved: {memory: 1Gi}}",
			amounts{"cpu": "1500m", "memory": "5879Mi", storage: "17Gi"}),
		Entry("hard eviction", "m5.large", "kubelet: {evictionHard: {memory.available: 500Mi, nodefs.available: 25%}}",
			amounts{"memory": "6503Mi", storage: "14Gi"}),
		Entry("100% is no threshold", "m5.large", "kubelet: {evictionHard: {memory.available: 100%}}", amounts{"memory": "7003Mi"}),
		Entry("soft eviction is free", "m5.large", "kubelet: {evictionSoft: {memory.available: 1Gi}}", amounts{"memory": "6903Mi"}),
		Entry("never negative", "m5.large", "kubelet: {systemReserved: {memory: 1Ti}}", amounts{"memory": "0"}),
		Entry("the data device", "m5.large", "blockDeviceMappings: [{deviceName: /dev/xvda, ebs: {volumeSize: 100Gi}}]", amounts{storage: "89Gi"}),
		Entry("another device", "m5.large", "blockDeviceMappings: [{deviceName: /dev/xvdb, ebs: {volumeSize: 100Gi}}]", amounts{storage: "17Gi"}),
		Entry("Bottlerocket's data device", "m5.large",
			"amiSelectorTerms: [{alias: bottlerocket@latest}], blockDeviceMappings: [{deviceName: /dev/xvdb, ebs: {volumeSize: 100Gi}}]", amounts{storage: "89Gi"}),
		Entry("the root volume", "m5.large",
			"blockDeviceMappings: [{deviceName: /dev/xvdc, rootVolume: true, ebs: {volumeSize: 50Gi}}, {deviceName: /dev/xvda, ebs: {volumeSize: 100Gi}}]",
			amounts{storage: "44Gi"}),
		Entry("Custom's last device", "m5.large",
			"amiFamily: Custom, blockDeviceMappings: [{deviceName: a, ebs: {volumeSize: 50Gi}}, {deviceName: b, ebs: {volumeSize: 100Gi}}]", amounts{storage: "89Gi"}),
		Entry("RAID0", "m5d.4xlarge", "instanceStorePolicy: RAID0", amounts{storage: "538926258176"}),
		Entry("RAID0 without disks", "m5.large", "instanceStorePolicy: RAID0", amounts{storage: "17Gi"}),
		Entry("Windows", "m5.large", "amiSelectorTerms: [{alias: windows2022@latest}]",
			amounts{"pods": "110", "memory": "6012Mi", storage: "44Gi", nodeclass.ResourcePrivateIPv4: "9"}),
		Entry("an EFA on the first card", "c5n.9xlarge", "networkInterfaces: [{networkCardIndex: 0, deviceIndex: 1, interfaceType: efa-only}]",
			amounts{"pods": "205", nodeclass.ResourceEFA: "1"}),
	)

	It("takes the cluster's options", func() {
		types, err := nodeclass.FromFacts(nil, region("m5.large"), nodeclass.Options{ReservedENIs: 1})
		Expect(err).NotTo(HaveOccurred())
		expectAmounts(types[0].Allocatable, amounts{"pods": "20", "memory": "7518Mi"})
	})

	DescribeTable("leaves out what the class cannot run",
		func(spec, status string, want ...string) {
			Expect(namesOf(fromFacts(class(spec, status), "a1.large", "g5.xlarge", "m4.large", "m6g.large"))).To(Equal(want))
		},
		Entry("AL2023", "", "", "g5.xlarge", "m4.large", "m6g.large"),
		Entry("AL2", "amiFamily: AL2", "", "a1.large", "g5.xlarge", "m4.large", "m6g.large"),
		Entry("Windows", "amiSelectorTerms: [{alias: windows2019@latest}]", "", "m4.large"),
		Entry("connection tracking", "connectionTracking: {udpTimeout: 30}", "", "g5.xlarge", "m6g.large"),
		Entry("images", "", "amis: [{id: a, requirements: [{key: kubernetes.io/arch, operator: In, values: [arm64]}]}]", "m6g.large"),
		Entry("images by number", "", `amis: [{id: a, requirements: [{key: karpenter.k8s.aws/instance-cpu, operator: Gt, values: ["2"]}]}]`, "g5.xlarge"),
	)

	It("claims no zone IDs until subnets give them, then matches by ID", func() {
		Expect(fromFacts(nil, "m5.large")[0].Offerings).To(And(HaveLen(8), HaveEach(HaveField("ZoneID", ""))))
		c := class("amiFamily: AL2", "subnets: [{id: s, zone: us-west-2a, zoneID: usw2-az2}]")
		Expect(fromFacts(c, "a1.large")[0].Offerings).To(And(HaveLen(2), HaveEach(And(HaveField("Zone", "us-west-2a"), HaveField("ZoneID", "usw2-az2")))))
		c.Status.Subnets[0].ZoneID = "usw2-az1"
		Expect(fromFacts(c, "a1.large")).To(BeEmpty())
	})

	DescribeTable("names the class and the field that it cannot read",
		func(spec, field string) {
			Expect(nodeclass.FromFacts(class(spec, ""), region(), nodeclass.Options{})).Error().To(MatchError(HavePrefix(`EC2NodeClass "c": ` + field)))
		},
		Entry(nil, "kubelet: {kubeReserved: {memory: lots}}", "spec.kubelet.kubeReserved.memory"),
		Entry(nil, "kubelet: {evictionHard: {memory.available: 120%}}", "spec.kubelet.evictionHard[memory.available]"),
		Entry(nil, "kubelet: {maxPods: -1}", "spec.kubelet.maxPods"),
		Entry(nil, "amiSelectorTerms: [{alias: plan9@latest}]", "spec.amiSelectorTerms.alias"),
	)
})

var _ = Describe("FromCatalog", func() {
	// The file's allocatable memory is not what the formula would give.
	file := func() []*catalog.InstanceType {
		types := fromFacts(nil, "m5d.large", "m6g.large")
		types[0].Allocatable["memory"] = resource.MustParse("7000Mi")
		delete(types[0].Labels, awsv1.InstanceLocalNVMeLabelKey)
		return types
	}
	apply := func(c *awsv1.EC2NodeClass) []*catalog.InstanceType {
		GinkgoHelper()
		input := file()
		types, err := nodeclass.FromCatalog(c, input)
		Expect(err).NotTo(HaveOccurred())
		Expect(input).To(Equal(file()), "the input has changed")
		return types
	}

	DescribeTable("returns its input when the class changes nothing",
		func(spec, status string) {
			input := file()
			types, err := nodeclass.FromCatalog(class(spec, status), input)
			Expect(err).NotTo(HaveOccurred())
			Expect(&types[0]).To(BeIdenticalTo(&input[0]))
		},
		Entry(nil, "amiFamily: Bottlerocket", ""),
		Entry(nil, "kubelet: {clusterDNS: [10.0.0.10]}", ""),
		Entry(nil, "", "subnets: [{id: a, zone: us-west-2a}, {id: b, zone: us-west-2b}, {id: c, zone: us-west-2c}, {id: d, zone: us-west-2d}]"),
	)

	DescribeTable("recomputes only what the class sets",
		func(spec string, want amounts) { expectAmounts(apply(class(spec, ""))[0].Allocatable, want) },
		Entry(nil, "kubelet: {maxPods: 10}", amounts{"pods": "10", "memory": "7000Mi"}),
		Entry(nil, "amiFamily: Bottlerocket, kubelet: {maxPods: 10}", amounts{"memory": "7112Mi"}),
		Entry(nil, "kubelet: {systemReserved: {memory: 1Gi}}", amounts{"memory": "5879Mi", "cpu": "1930m"}),
		Entry(nil, "blockDeviceMappings: [{deviceName: /dev/xvda, ebs: {volumeSize: 100Gi}}]", amounts{storage: "89Gi", "memory": "7000Mi"}),
		Entry(nil, "instanceStorePolicy: RAID0", amounts{storage: "66426258176"}),
	)

	It("makes Windows nodes of amd64 types", func() {
		types := apply(class("amiFamily: Windows2022", ""))
		Expect(namesOf(types)).To(ConsistOf("m5d.large"))
		Expect(types[0].Labels).To(And(HaveKeyWithValue(corev1.LabelOSStable, "windows"), HaveKeyWithValue(corev1.LabelWindowsBuild, "10.0.20348")))
	})

	It("keeps the zones that have a subnet", func() {
		types := apply(class("", "subnets: [{id: s, zone: us-west-2b, zoneID: usw2-az1}]"))
		Expect(types[0].Offerings).To(And(HaveLen(2), HaveEach(And(HaveField("Zone", "us-west-2b"), HaveField("ZoneID", "usw2-az1")))))
	})
})

func BenchmarkFromFacts(b *testing.B) {
	all := lo.Must(nodeclass.BuiltIn("us-west-2"))
	for b.Loop() {
		lo.Must(nodeclass.FromFacts(nil, all, nodeclass.DefaultOptions()))
	}
}
