package aws_test

import (
	"net/http/httptest"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
	"github.com/stowage-sh/stowage/test/sandbox/fakeaws"
)

func alias(name string) string { return "amiSelectorTerms: [{alias: " + name + "}]" }

var _ = Describe("image families and hardware", Ordered, ContinueOnFailure, func() {
	var w *world
	BeforeAll(func() {
		w = newWorld()
		w.PublishAL2("v20250101")
		w.PublishAL2("v20250202")
		w.PublishBottlerocket("1.49.0")
		w.PublishBottlerocket("1.50.0")
		w.PublishWindows("2019")
		w.PublishWindows("2022")
		w.AllowNestedVirtualization("m7i.large")
	})
	BeforeEach(func() { w.clock.Step(time.Minute) }) // This refills the rate limits.
	typesOf := func(spec string) map[string]*catalog.InstanceType {
		return lo.KeyBy(lo.Must(w.provider.InstanceTypes(ctx, w.resolved(spec))), func(t *catalog.InstanceType) string { return t.Name })
	}

	DescribeTable("an alias boots the image that suits the type", func(name, instanceType, want string) {
		Expect(w.launch(onDemand(w.resolved(alias(name)), instanceType+"/"+zoneA)).Image.Name).To(Equal(want))
	},
		Entry(nil, "al2@latest", "m5.large", "amazon-eks-node-1.34-v20250202"),
		Entry(nil, "al2@v20250101", "m5.large", "amazon-eks-node-1.34-v20250101"),
		Entry(nil, "al2@v20250101", "m6g.large", "amazon-eks-arm64-node-1.34-v20250101"),
		Entry(nil, "al2@v20250101", "g5.xlarge", "amazon-eks-gpu-node-1.34-v20250101"),
		Entry(nil, "al2@latest", "inf2.xlarge", "amazon-eks-gpu-node-1.34-v20250202"),
		Entry(nil, "bottlerocket@latest", "m5.large", "bottlerocket-aws-k8s-1.34-x86_64-v1.50.0"),
		Entry(nil, "bottlerocket@v1.49.0", "m6g.large", "bottlerocket-aws-k8s-1.34-arm64-v1.49.0"),
		Entry(nil, "bottlerocket@latest", "g5.xlarge", "bottlerocket-aws-k8s-1.34-nvidia-x86_64-v1.50.0"),
		Entry(nil, "bottlerocket@latest", "g5g.xlarge", "bottlerocket-aws-k8s-1.34-nvidia-arm64-v1.50.0"),
		Entry(nil, "bottlerocket@latest", "inf2.xlarge", "bottlerocket-aws-k8s-1.34-x86_64-v1.50.0"),
		Entry(nil, "windows2019@latest", "m5.large", "Windows_Server-2019-English-Core-EKS_Optimized-1.34"),
		Entry(nil, "windows2022@latest", "m5.large", "Windows_Server-2022-English-Core-EKS_Optimized-1.34"),
	)

	DescribeTable("a family has its own disks and user data", func(name string, disks map[string]int, userData string) {
		Expect(w.launch(onDemand(w.resolved(alias(name)), "m5.large/"+zoneA)).Template).To(And(
			HaveField("VolumesGiB", disks), HaveField("UserData", ContainSubstring(userData))))
	},
		Entry(nil, "al2@latest", map[string]int{"/dev/xvda": 20}, "--max-pods=29"),
		Entry(nil, "bottlerocket@latest", map[string]int{"/dev/xvda": 4, "/dev/xvdb": 20}, "max-pods = 29"),
		Entry(nil, "windows2022@latest", map[string]int{"/dev/sda1": 50}, "--max-pods=110'\n</powershell>"),
	)

	DescribeTable("a partial kubeReserved or evictionHard keeps the defaults that were planned", func(name, instanceType string, want ...string) {
		class := w.resolved(alias(name) + ", kubelet: {maxPods: 20, kubeReserved: {ephemeral-storage: 3Gi}, evictionHard: {nodefs.available: 20%}}")
		userData := w.launch(onDemand(class, instanceType+"/"+zoneA, "m5.24xlarge/"+zoneA)).Template.UserData
		for _, text := range want {
			Expect(userData).To(ContainSubstring(text))
		}
	},
		Entry(nil, "al2@latest", "m5.large", "--kube-reserved=cpu=70m,ephemeral-storage=3Gi,memory=574Mi ",
			"--eviction-hard=memory.available<100Mi,nodefs.available<20%,nodefs.inodesFree<5% "),
		Entry(nil, "al2@latest", "m5.2xlarge", "--kube-reserved=cpu=90m,ephemeral-storage=3Gi,memory=893Mi "),
		Entry(nil, "windows2022@latest", "m5.large", "--kube-reserved=cpu=70m,ephemeral-storage=3Gi,memory=475Mi ",
			"--eviction-hard=memory.available<100Mi,nodefs.available<20% "),
		Entry(nil, "bottlerocket@latest", "m5.large", "'memory.available' = '100Mi'", "'nodefs.available' = '20%'"),
	)

	DescribeTable("a class has only the types that can run it", func(spec, has string, lacks ...string) {
		types := typesOf(spec)
		Expect(lo.Keys(types)).To(And(ContainElement(has), Not(ContainElement(BeElementOf(lacks)))))
	},
		Entry(nil, alias("al2@latest"), "m6g.large", "g5g.xlarge"),
		Entry(nil, alias("windows2022@latest"), "m5.large", "m6g.large", "g5.xlarge", "inf2.xlarge"),
		Entry(nil, "cpuOptions: {nestedVirtualization: enabled}", "m7i.large", "m5.large"),
		Entry(nil, interfaces, versatileType, "m5.large", "c5n.9xlarge"),
		Entry(nil, "networkInterfaces: [{networkCardIndex: 0, deviceIndex: 0, interfaceType: interface}, {networkCardIndex: 0, deviceIndex: 3, interfaceType: interface}]",
			"m5.xlarge", "m5.large"),
	)

	It("plans a Custom class with a Windows alias as Windows", func() {
		t := typesOf("amiFamily: Custom, " + alias("windows2022@latest"))["m5.large"]
		Expect(t.Labels).To(And(HaveKeyWithValue(corev1.LabelOSStable, "windows"), HaveKeyWithValue(corev1.LabelWindowsBuild, "10.0.20348")))
		Expect(t.Capacity.Name(nodeclass.ResourcePrivateIPv4, "").Value()).To(BeEquivalentTo(9))
	})

	It("gives addresses and time-outs to no EFA-only interface", func() {
		data := w.launch(onDemand(w.resolved(interfaces+", ipPrefixCount: 1, connectionTracking: {udpTimeout: 45}"), versatileType+"/"+zoneA)).Template.Data
		Expect(data).To(And(HaveKey("NetworkInterface.1.Ipv4PrefixCount"), HaveKey(HavePrefix("NetworkInterface.1.ConnectionTracking")),
			HaveKey("NetworkInterface.2.SecurityGroupId.1"), Not(HaveKey(MatchRegexp(`^NetworkInterface\.2\.(Ipv|Connection)`)))))
	})

	DescribeTable("a condition says what is wrong", func(spec, conditionType, want string) {
		Expect(conditionOf(w.resolved(spec), conditionType)).To(And(HavePrefix("False"), ContainSubstring(want)))
	},
		Entry(nil, alias("windows2025@latest"), awsv1.ConditionAMIsReady, "starts at Kubernetes 1.35"),
		Entry(nil, alias("windows2022@v1"), awsv1.ConditionAMIsReady, `the release "v1"`),
		Entry(nil, alias("bottlerocket@latest")+", userData: echo hello", awsv1.ConditionValidationSucceeded, "must be TOML"),
		Entry(nil, "networkInterfaces: [{networkCardIndex: 0, deviceIndex: 1, interfaceType: interface}]", awsv1.ConditionValidationSucceeded, "lacks the primary interface"),
		Entry(nil, "associatePublicIPAddress: true, networkInterfaces: [{deviceIndex: 0, interfaceType: interface}, {deviceIndex: 1, interfaceType: interface}]",
			awsv1.ConditionValidationSucceeded, "no public address"),
		Entry(nil, alias("bottlerocket@latest")+", kubelet: {podsPerCore: 2}", stowage.ConditionFullyHonored, "spec.kubelet.podsPerCore"),
	)

	It("launches Windows without RAID0, plans it so, and says so until the setting is gone", func() {
		class := w.resolved(alias("windows2022@latest") + ", instanceStorePolicy: RAID0")
		Expect(conditionOf(class, stowage.ConditionFullyHonored)).To(And(HavePrefix("False"), ContainSubstring("spec.instanceStorePolicy")))
		Expect(lo.Must(w.provider.Launch(ctx, onDemand(class, "m5d.large/"+zoneA))).Capacity.StorageEphemeral().String()).To(Equal("50Gi"))

		class.Spec.InstanceStorePolicy = ""
		Expect(w.provider.ResolveClass(ctx, class)).To(Succeed())
		Expect(class.Status.Conditions).NotTo(ContainElement(HaveField("Type", stowage.ConditionFullyHonored)))
	})
})

var _ = It("gives a node of an IPv6 cluster an IPv6 address and IPv6 prefixes", func() {
	w := newWorld()
	w.Cloud = lo.Must(fakeaws.New(fakeaws.Options{ClusterName: "demo", Clock: w.clock, ServiceCIDR: "fd00:1::/108"}))
	server := httptest.NewServer(w.Cloud)
	DeferCleanup(server.Close)
	w.url = server.URL
	w.provider = w.newProvider(1)

	template := w.launch(onDemand(w.resolved("ipPrefixCount: 1"), "m5.large/"+zoneA)).Template
	Expect(template.UserData).To(ContainSubstring("cidr: fd00:1::/108"))
	Expect(template.Data).To(And(
		HaveKeyWithValue("NetworkInterface.1.PrimaryIpv6", []string{"true"}), HaveKeyWithValue("NetworkInterface.1.Ipv6AddressCount", []string{"1"}),
		HaveKeyWithValue("NetworkInterface.1.Ipv6PrefixCount", []string{"1"}), Not(HaveKey("NetworkInterface.1.Ipv4PrefixCount"))))
})
