package userdata_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/pelletier/go-toml/v2"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/userdata"
)

const (
	// awkward would run, expand or end a string in a shell, in TOML or in PowerShell.
	awkward = "a'b\"c $(echo d) `echo e` $HOME \\ ; # '''\n[f]"

	everyFlag = "--node-labels=a.b/c-d=e_f.g,empty= --register-with-taints=x.y/z=1:NoSchedule,x.y/z=:NoExecute " +
		"--cluster-dns=10.0.0.2,10.0.0.3 --kube-reserved=cpu=100m,memory=1Gi --system-reserved=pid=100 " +
		"--eviction-hard=memory.available<5%,nodefs.available<9% --eviction-soft=nodefs.available<15% --eviction-soft-grace-period=nodefs.available=1m30s " +
		"--eviction-max-pod-grace-period=0 --image-gc-high-threshold=80 --image-gc-low-threshold=0 --cpu-cfs-quota=false --pods-per-core=4 --max-pods=8"
)

var dottedNode = userdata.Node{
	Labels:  map[string]string{"a.b/c-d": "e_f.g", "empty": ""},
	Taints:  []corev1.Taint{{Key: "x.y/z", Value: "1", Effect: "NoSchedule"}, {Key: "x.y/z", Effect: "NoExecute"}},
	MaxPods: 8,
}

func classOf(family awsv1.AMIFamily, own string) *awsv1.EC2NodeClass {
	return &awsv1.EC2NodeClass{Spec: awsv1.EC2NodeClassSpec{AMIFamily: family, UserData: own}}
}

func withEverySetting(class *awsv1.EC2NodeClass) *awsv1.EC2NodeClass {
	class.Spec.InstanceStorePolicy = awsv1.InstanceStorePolicyRAID0
	class.Spec.Kubelet = &awsv1.KubeletConfiguration{
		ClusterDNS: []string{"10.0.0.2", "10.0.0.3"}, PodsPerCore: new(int32(4)), CPUCFSQuota: new(false),
		KubeReserved: map[string]string{"cpu": "100m", "memory": "1Gi"}, SystemReserved: map[string]string{"pid": "100"},
		EvictionHard: map[string]string{"memory.available": "5%", "nodefs.available": "9%"}, EvictionSoft: map[string]string{"nodefs.available": "15%"},
		EvictionSoftGracePeriod:   map[string]metav1.Duration{"nodefs.available": {Duration: 90 * time.Second}},
		EvictionMaxPodGracePeriod: new(int32(0)), ImageGCHighThresholdPercent: new(int32(80)), ImageGCLowThresholdPercent: new(int32(0)),
	}
	return class
}

func named(name string) userdata.Cluster {
	renamed := info
	renamed.Name = name
	return renamed
}

var _ = Describe("AL2", func() {
	// arguments runs the generated script in bash, with a bootstrap script that prints what it is given.
	arguments := func(class *awsv1.EC2NodeClass, info userdata.Cluster) []string {
		GinkgoHelper()
		parts := partsOf(Default, lo.Must(userdata.Render(class, info, dottedNode)))
		dir := GinkgoT().TempDir()
		Expect(os.WriteFile(filepath.Join(dir, "print.sh"), []byte(`printf '%s\0' "$@"`), 0o600)).To(Succeed())
		bash := exec.CommandContext(GinkgoT().Context(), "bash")
		bash.Dir, bash.Stdin = dir, strings.NewReader(strings.Replace(parts[len(parts)-1].Body, "/etc/eks/bootstrap.sh", "bash print.sh", 1))
		output, err := bash.CombinedOutput()
		Expect(err).NotTo(HaveOccurred(), string(output))
		return strings.Split(strings.TrimSuffix(string(output), "\x00"), "\x00")
	}

	It("hands the bootstrap script every setting, and awkward text unchanged", Label("server"), func() {
		Expect(arguments(withEverySetting(classOf("AL2", "")), named(awkward))).To(Equal([]string{
			awkward, "--apiserver-endpoint", "https://api.example", "--b64-cluster-ca", "Q0E=", "--dns-cluster-ip", "10.0.0.2",
			"--local-disks", "raid0", "--use-max-pods", "false", "--kubelet-extra-args", strings.Replace(everyFlag, "<9%", "<9%,nodefs.inodesFree<5%", 1),
		}))
	})

	DescribeTable("derives the DNS server from the service range", Label("server"), func(services, want string) {
		Expect(strings.Join(arguments(classOf("AL2", ""), userdata.Cluster{Name: "demo", ServiceCIDR: services}), " ")).To(ContainSubstring(want))
	},
		Entry(nil, "192.168.4.0/22", "--dns-cluster-ip 192.168.4.10 --use-max-pods"),
		Entry(nil, "fd00:1::/108", "--dns-cluster-ip fd00:1::a --ip-family ipv6 --service-ipv6-cidr fd00:1::/108 "),
	)

	It("runs the user's parts first, and takes none of them for a NodeConfig", func() {
		Expect(partsOf(Default, lo.Must(userdata.Render(classOf("AL2", "echo a: b\n"), info, dottedNode)))).To(HaveExactElements(
			part{"text/x-shellscript", "echo a: b\n"}, HaveField("Body", HavePrefix("#!/bin/bash\n/etc/eks/bootstrap.sh "))))
	})
})

func tomlOf(g Gomega, text string) map[string]any {
	var document map[string]any
	g.Expect(toml.Unmarshal([]byte(text), &document)).To(Succeed())
	return document
}

func settingsOf(g Gomega, text, table string) map[string]any {
	return tomlOf(g, text)["settings"].(map[string]any)[table].(map[string]any)
}

const ownTOML = `
[settings.kubernetes]
cluster-name = "other"
max-pods = 500
kube-api-qps = 30
node-labels = { mine = "1", empty = "not" }
node-taints = { mine = ["1:NoSchedule"] }
kube-reserved = { cpu = "1", ephemeral-storage = "2Gi" }
eviction-hard = { "imagefs.available" = "7%" }
[settings.host-containers.admin]
enabled = true
[settings.bootstrap-commands.mine]
mode = "once"
`

var _ = Describe("Bottlerocket", func() {
	It("lays every setting over the user's own", func() {
		Expect(tomlOf(Default, lo.Must(userdata.Render(withEverySetting(classOf("Bottlerocket", ownTOML)), info, dottedNode)))).To(Equal(tomlOf(Default, `
[settings.kubernetes]
cluster-name = "demo"
api-server = "https://api.example"
cluster-certificate = "Q0E="
cluster-dns-ip = ["10.0.0.2", "10.0.0.3"]
max-pods = 8
kube-api-qps = 30
node-labels = { mine = "1", empty = "", "a.b/c-d" = "e_f.g" }
node-taints = { "x.y/z" = ["1:NoSchedule", ":NoExecute"] }
kube-reserved = { cpu = "100m", memory = "1Gi", ephemeral-storage = "2Gi" }
system-reserved = { pid = "100" }
eviction-hard = { "memory.available" = "5%", "nodefs.available" = "9%", "nodefs.inodesFree" = "5%", "imagefs.available" = "7%" }
eviction-soft = { "nodefs.available" = "15%" }
eviction-soft-grace-period = { "nodefs.available" = "1m30s" }
eviction-max-pod-grace-period = 0
image-gc-high-threshold-percent = "80"
image-gc-low-threshold-percent = "0"
cpu-cfs-quota-enforced = false
[settings.host-containers.admin]
enabled = true
[settings.bootstrap-commands.mine]
mode = "once"
[settings.bootstrap-commands.000-mount-instance-storage]
mode = "always"
essential = true
commands = [["apiclient", "ephemeral-storage", "init"],
  ["apiclient", "ephemeral-storage", "bind", "--dirs", "/var/lib/containerd", "/var/lib/kubelet", "/var/log/pods"]]
`)))
	})

	It("keeps awkward text unchanged", func() {
		Expect(settingsOf(Default, lo.Must(userdata.Render(classOf("Bottlerocket", ""), named(awkward), dottedNode)), "kubernetes")).To(
			And(HaveKeyWithValue("cluster-name", awkward), HaveKeyWithValue("cluster-dns-ip", "10.100.0.10")))
	})

	DescribeTable("names the directories for local disks before 1.46", func(release string, want bool) {
		class := withEverySetting(classOf("", ""))
		class.Spec.AMISelectorTerms = []awsv1.AMISelectorTerm{{Alias: "bottlerocket@" + release}}
		Expect(strings.Contains(lo.Must(userdata.Render(class, info, dottedNode)), "--dirs")).To(Equal(want))
	}, Entry(nil, "v1.45.9", true), Entry(nil, "v1.46.0", false), Entry(nil, "v1.100.0", false), Entry(nil, "latest", false))

	DescribeTable("refuses", func(own, want string) {
		Expect(userdata.Render(classOf("Bottlerocket", own), info, dottedNode)).Error().To(MatchError(ContainSubstring(want)))
	},
		Entry("a script", "#!/bin/sh\necho hello\n", "spec.userData must be TOML for Bottlerocket: line 2"),
		Entry("deep tables", strings.Repeat("a.", 8000)+"a = 1", "nests more than 16"),
		Entry("deep lists", "a = "+strings.Repeat("[", 8000)+strings.Repeat("]", 8000), "nests more than 16"),
		Entry("a list in place of a table", "settings.kubernetes.node-labels = []", "settings.kubernetes.node-labels a single value or a list"),
	)
})

var _ = Describe("Windows", func() {
	const call = `& "$env:ProgramFiles\Amazon\EKS\Start-EKSBootstrap.ps1" -EKSClusterName `

	DescribeTable("runs the user's text and then the bootstrap script, in one block", func(own string) {
		Expect(userdata.Render(withEverySetting(classOf("Windows2022", own)), info, dottedNode)).To(Equal("<powershell>\nWrite-Host $1\n\n" + call +
			"'demo' -APIServerEndpoint 'https://api.example' -Base64ClusterCA 'Q0E=' -ServiceCIDR '10.100.0.0/16' -DNSClusterIP '10.0.0.2' " +
			"-KubeletExtraArgs '" + everyFlag + "'\n</powershell>\n"))
	}, Entry("plain", "Write-Host $1"), Entry("in a block of its own", "<PowerShell>\r\nWrite-Host $1\r\n</PowerShell>\r\n"))

	It("doubles every kind of single quote, and nothing else", func() {
		Expect(userdata.Render(classOf("Windows2019", ""), named("a'b\u2019c\u201b $d `e\""), dottedNode)).To(
			ContainSubstring(call + "'a''b\u2019\u2019c\u201b\u201b $d `e\"' -API"))
	})

	It("refuses what would end the block, and an IPv6 cluster", func() {
		Expect(userdata.Render(classOf("Windows2025", "a</powershell>b"), info, dottedNode)).Error().To(MatchError(ContainSubstring("plain PowerShell")))
		Expect(userdata.Render(classOf("Windows2025", ""), userdata.Cluster{ServiceCIDR: "fd00::/108"}, dottedNode)).Error().To(MatchError(ContainSubstring("IPv6")))
	})
})

var _ = DescribeTable("every family refuses text that would become a flag or a second value",
	func(node userdata.Node, kubelet awsv1.KubeletConfiguration, want string) {
		for _, family := range []awsv1.AMIFamily{"AL2023", "AL2", "Bottlerocket", "Windows2022"} {
			class := classOf(family, "")
			class.Spec.Kubelet = &kubelet
			Expect(userdata.Render(class, info, node)).Error().To(MatchError(ContainSubstring(want)), string(family))
		}
	},
	Entry(nil, userdata.Node{Labels: map[string]string{"a": "b,c=d"}}, awsv1.KubeletConfiguration{}, `the label "a"`),
	Entry(nil, userdata.Node{Labels: map[string]string{awkward: "b"}}, awsv1.KubeletConfiguration{}, "the label"),
	Entry(nil, userdata.Node{Taints: []corev1.Taint{{Key: "a", Value: awkward, Effect: "NoSchedule"}}}, awsv1.KubeletConfiguration{}, `the taint "a"`),
	Entry(nil, userdata.Node{Taints: []corev1.Taint{{Key: "a", Effect: "NoSchedule --v=9"}}}, awsv1.KubeletConfiguration{}, "has the effect"),
	Entry(nil, userdata.Node{}, awsv1.KubeletConfiguration{ClusterDNS: []string{"fe80::1%a --v=9"}}, "spec.kubelet.clusterDNS"),
	Entry(nil, userdata.Node{}, awsv1.KubeletConfiguration{EvictionSoft: map[string]string{"pid.available": "1' --v=9"}}, "spec.kubelet.evictionSoft"),
)

// FuzzBottlerocket checks that no user data can change the generated settings.
func FuzzBottlerocket(f *testing.F) {
	for _, seed := range []string{ownTOML, "settings = 1", "[[settings.kubernetes]]", "a = 1979-05-27T07:32:00Z\nb = [{c = inf}, 1]"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, own string) {
		document, err := userdata.Render(classOf("Bottlerocket", own), info, dottedNode)
		if err != nil {
			return
		}
		g := NewWithT(t)
		g.Expect(settingsOf(g, document, "kubernetes")).To(And(
			HaveKeyWithValue("cluster-name", "demo"), HaveKeyWithValue("max-pods", int64(8)),
			HaveKeyWithValue("node-labels", HaveKeyWithValue("a.b/c-d", "e_f.g")),
			HaveKeyWithValue("node-taints", map[string]any{"x.y/z": []any{"1:NoSchedule", ":NoExecute"}})))
	})
}

// FuzzWindows checks that the bootstrap call stays the end of the only block.
func FuzzWindows(f *testing.F) {
	for _, seed := range []string{"<powershell>a</powershell>", "<powershell>a</powershell><powershell>b</powershell>", "a `"} {
		f.Add(seed)
	}
	plain := strings.TrimPrefix(lo.Must(userdata.Render(classOf("Windows2022", ""), info, dottedNode)), "<powershell>")
	f.Fuzz(func(t *testing.T, own string) {
		if document, err := userdata.Render(classOf("Windows2022", own), info, dottedNode); err == nil {
			g := NewWithT(t)
			g.Expect(document).To(HaveSuffix(plain))
			g.Expect(strings.Count(strings.ToLower(document), "</powershell>")).To(Equal(1))
		}
	})
}
