package userdata_test

import (
	"io"
	"mime"
	"mime/multipart"
	"net/mail"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/userdata"
)

func TestUserData(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "userdata")
}

const (
	nodeConfig = "application/node.eks.aws"
	twoParts   = "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"//\"\n\n" +
		"--//\nContent-Type: text/x-shellscript\n\necho 1\n--//\nContent-Type: application/node.eks.aws\n\nkind: NodeConfig\n--//--\n"
)

var info = userdata.Cluster{Name: "demo", Endpoint: "https://api.example", CABundle: "Q0E=", ServiceCIDR: "10.100.0.0/16", DNS: "10.100.0.10"}

type part struct{ Type, Body string }

func render(text string) (string, error) {
	return userdata.Render(&awsv1.EC2NodeClass{Spec: awsv1.EC2NodeClassSpec{UserData: text}}, info, userdata.Node{MaxPods: 29})
}

func partsOf(g Gomega, document string) []part {
	message, err := mail.ReadMessage(strings.NewReader(document))
	g.Expect(err).NotTo(HaveOccurred())
	_, parameters, err := mime.ParseMediaType(message.Header.Get("Content-Type"))
	g.Expect(err).NotTo(HaveOccurred())
	var parts []part
	reader := multipart.NewReader(message.Body, parameters["boundary"])
	for next, err := reader.NextRawPart(); err != io.EOF; next, err = reader.NextRawPart() {
		g.Expect(err).NotTo(HaveOccurred())
		body, err := io.ReadAll(next)
		g.Expect(err).NotTo(HaveOccurred())
		parts = append(parts, part{next.Header.Get("Content-Type"), string(body)})
	}
	return parts
}

var _ = Describe("Render", func() {
	It("tells nodeadm the cluster, the kubelet's settings, and the pool's labels and taints", func() {
		claim := &karpv1.NodeClaim{Spec: karpv1.NodeClaimSpec{
			Taints: []corev1.Taint{
				{Key: "team", Value: "true", Effect: "NoSchedule", TimeAdded: new(metav1.Now())},
				{Key: stowage.ReservedTaintKey, Value: "claim-1", Effect: "NoSchedule"},
			},
			StartupTaints: []corev1.Taint{{Key: "cni", Effect: "NoExecute"}, {Key: karpv1.UnregisteredTaintKey, Effect: "NoExecute"}},
		}}
		claim.Labels = map[string]string{
			"team": "a", karpv1.NodePoolLabelKey: "p", awsv1.NodeClassLabelKey: "c", "node-role.kubernetes.io/x": "", "x.k8s.io/y": "z",
			corev1.LabelTopologyZone: "z", awsv1.ZoneIDLabelKey: "z", awsv1.InstanceCPULabelKey: "2",
		}
		class := &awsv1.EC2NodeClass{Spec: awsv1.EC2NodeClassSpec{InstanceStorePolicy: "RAID0", Kubelet: &awsv1.KubeletConfiguration{
			MaxPods: new(int32(99)), CPUCFSQuota: new(false), KubeReserved: map[string]string{"cpu": "1"},
			EvictionSoftGracePeriod: map[string]metav1.Duration{"memory.available": {Duration: time.Minute}},
		}}}
		node := userdata.NodeOf(claim, "spot")
		node.MaxPods = 8
		document, err := userdata.Render(class, info, node)
		Expect(err).NotTo(HaveOccurred())
		Expect(partsOf(Default, document)).To(HaveExactElements(And(HaveField("Type", nodeConfig), HaveField("Body", MatchYAML(`
apiVersion: node.eks.aws/v1alpha1
kind: NodeConfig
spec:
  cluster: {name: demo, apiServerEndpoint: "https://api.example", certificateAuthority: Q0E=, cidr: 10.100.0.0/16}
  instance: {localStorage: {strategy: RAID0}}
  kubelet:
    flags: ["--node-labels=karpenter.k8s.aws/ec2nodeclass=c,karpenter.sh/capacity-type=spot,karpenter.sh/do-not-sync-taints=true,karpenter.sh/nodepool=p,team=a"]
    config:
      maxPods: 8
      clusterDNS: [10.100.0.10]
      cpuCFSQuota: false
      kubeReserved: {cpu: "1"}
      evictionSoftGracePeriod: {memory.available: 1m0s}
      registerWithTaints:
      - {key: team, value: "true", effect: NoSchedule}
      - {key: cni, effect: NoExecute}
      - {key: karpenter.sh/unregistered, effect: NoExecute}
`)))))
	})

	DescribeTable("puts the class's own user data first",
		func(text string, want ...part) {
			document, err := render(text)
			Expect(err).NotTo(HaveOccurred())
			parts := partsOf(Default, document)
			Expect(parts[:len(parts)-1]).To(Equal(want))
			Expect(parts[len(parts)-1].Body).To(ContainSubstring("maxPods: 29"))
		},
		Entry("a script", "echo hello\n", part{"text/x-shellscript", "echo hello\n"}),
		Entry("a script that is also YAML", "#!/bin/sh\necho a: b\n", part{"text/x-shellscript", "#!/bin/sh\necho a: b\n"}),
		Entry("a script saved on Windows", "\ufeff#!/bin/sh\r\nls\r\n", part{"text/x-shellscript", "#!/bin/sh\nls\n"}),
		Entry("a script with our boundary", "ls\n--stowage-0--\n", part{"text/x-shellscript", "ls\n--stowage-0--\n"}),
		Entry("a NodeConfig", "kind: NodeConfig\n", part{nodeConfig, "kind: NodeConfig\n"}),
		Entry("an indented NodeConfig", "\n  kind: NodeConfig\n  spec: {}\n", part{nodeConfig, "  kind: NodeConfig\n  spec: {}\n"}),
		Entry("cloud-config", "#cloud-config\nruncmd: [ls]\n", part{"text/cloud-config", "#cloud-config\nruncmd: [ls]\n"}),
		Entry("MIME", twoParts, part{"text/x-shellscript", "echo 1"}, part{nodeConfig, "kind: NodeConfig"}),
		Entry("one MIME part", "Content-Type: text/x-shellscript\n\nls\n", part{"text/x-shellscript", "ls\n"}),
	)

	It("refuses MIME that is cut short", func() {
		Expect(render(strings.TrimSuffix(twoParts, "--//--\n"))).Error().To(MatchError(ContainSubstring("spec.userData")))
		Expect(render(strings.Replace(twoParts, `"//"`, `"other"`, 1))).Error().To(MatchError(ContainSubstring("spec.userData")))
	})

	It("counts the generated part against the limit", func() {
		Expect(render(strings.Repeat("x", userdata.MaxBytes-100))).Error().To(MatchError(ContainSubstring("EC2 allows 16384")))
	})

	It("refuses a label that would become a flag", func() {
		node := userdata.Node{Labels: map[string]string{"a": "b --max-pods=1"}}
		Expect(userdata.Render(&awsv1.EC2NodeClass{}, info, node)).Error().To(MatchError(ContainSubstring(`the label "a"`)))
	})

	It("leaves Custom user data as it is", func() {
		class := &awsv1.EC2NodeClass{Spec: awsv1.EC2NodeClassSpec{AMIFamily: "Custom", UserData: " x\r\n"}}
		Expect(userdata.Render(class, info, userdata.Node{})).To(Equal(" x\r\n"))
	})
})

// FuzzRender checks that no user data can displace or change the generated part.
func FuzzRender(f *testing.F) {
	for _, seed := range []string{twoParts, "a: b", "#!/bin/sh\n--stowage-0\n", "Content-Type: a/b\nX: y\n\nz"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		document, err := render(text)
		if err != nil {
			return
		}
		g := NewWithT(t)
		plain, err := render("")
		g.Expect(err).NotTo(HaveOccurred())
		parts := partsOf(g, document)
		g.Expect(parts[len(parts)-1]).To(Equal(partsOf(g, plain)[0]))
		g.Expect(len(document)).To(BeNumerically("<=", userdata.MaxBytes))
	})
}
