package convert_test

import (
	"os"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"sigs.k8s.io/yaml"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/classes"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/convert"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/offline"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/manifests"
	"github.com/stowage-sh/stowage/pkg/internal/model"
)

func TestConvert(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Convert")
}

func run(input string) (string, []string, error) {
	text, warnings, err := convert.Files([]string{"-"}, strings.NewReader(input))
	return string(text), warnings, err
}

func converted(input string) string {
	GinkgoHelper()
	text, _, err := run(input)
	Expect(err).NotTo(HaveOccurred())
	return text
}

func read(text string) *manifests.Input {
	GinkgoHelper()
	input, err := manifests.Read(offline.Provider{}, []string{"-"}, strings.NewReader(text))
	Expect(err).NotTo(HaveOccurred())
	return input
}

func file(name string) string { return string(lo.Must(os.ReadFile("testdata/" + name))) }

func pool(name, spec string) string {
	return `{apiVersion: karpenter.sh/v1beta1, kind: NodePool, metadata: {name: ` + name + `}, spec: {template: {spec: {nodeClassRef: {name: c}, ` + spec + "}}}}\n---\n"
}

func class(spec string) string {
	return `{apiVersion: karpenter.k8s.aws/v1beta1, kind: EC2NodeClass, metadata: {name: c}, spec: {` + spec + "}}\n---\n"
}

// maxPods returns each pool's setting, or 0.
func maxPods(text string) map[string]int32 {
	input := read(text)
	named := lo.KeyBy(input.Classes, model.NodeClass.GetName)
	settings := map[string]int32{}
	for _, pool := range input.Cluster.NodePools {
		settings[pool.Name] = lo.FromPtr(lo.FromPtr(classes.EC2(named[pool.Spec.Template.Spec.NodeClassRef.Name]).Spec.Kubelet).MaxPods)
	}
	return settings
}

var _ = Describe("converting", func() {
	It("keeps comments, order and other documents", func() {
		Expect(converted(file("v1beta1.yaml"))).To(Equal(file("v1.yaml")))
	})

	It("leaves v1 as it is, and says so", func() {
		text, warnings, err := run(file("v1.yaml"))
		Expect(err).NotTo(HaveOccurred())
		Expect(text).To(Equal(file("v1.yaml")))
		Expect(warnings).To(ContainElement(ContainSubstring("nothing was changed")))
	})

	DescribeTable("gives the objects that planning makes of v1beta1", func(input string) {
		text := converted(input)
		Expect(text).NotTo(ContainSubstring("/v1beta1"))
		before, after := read(input), read(text)
		Expect(after.Warnings).To(BeEmpty())
		Expect(after.Cluster.NodePools[0].Spec).To(Equal(before.Cluster.NodePools[0].Spec))
		Expect(classes.EC2(after.Classes[0]).Spec).To(Equal(classes.EC2(before.Classes[0]).Spec))
	},
		Entry("with defaults", pool("a", "")+class("amiFamily: Bottlerocket")),
		Entry("with a kubelet", pool("a", "kubelet: {maxPods: 20, evictionHard: {memory.available: 5%}}")+class("amiFamily: AL2")),
		Entry("for Ubuntu", pool("a", "")+class("amiFamily: Ubuntu, amiSelectorTerms: [{id: ami-1}], metadataOptions: {httpPutResponseHopLimit: 3}")),
		Entry("from JSON", string(lo.Must(yaml.YAMLToJSON([]byte(pool("a", `taints: [{key: "on", value: "no", effect: NoSchedule}]`)))))+"\n--- "+class("amiFamily: AL2")),
		Entry("from a list of the API server", `{apiVersion: karpenter.sh/v1beta1, kind: NodePoolList, items: [
			{metadata: {name: a}, spec: {template: {spec: {nodeClassRef: {name: c}}}}}]}`+"\n---\n"+class("amiFamily: AL2")),
	)

	DescribeTable("gives each pool its own kubelet settings", func(pools string, classes int, want map[string]int32) {
		text := converted(pools + class("amiFamily: AL2"))
		Expect(text).NotTo(ContainSubstring("v1beta1"))
		Expect(maxPods(text)).To(Equal(want))
		Expect(strings.Count(text, "amiFamily")).To(Equal(classes))
	},
		Entry("that agree", pool("a", "kubelet: {maxPods: 9, podsPerCore: 5}")+pool("b", "kubelet: {podsPerCore: 5, maxPods: 9}"), 1, map[string]int32{"a": 9, "b": 9}),
		Entry("that differ", pool("a", "kubelet: {maxPods: 9}")+pool("b", "kubelet: {maxPods: 8}")+pool("d", "kubelet: {maxPods: 8}"), 2, map[string]int32{"a": 9, "b": 8, "d": 8}),
		Entry("beside a pool without any", pool("a", "kubelet: {maxPods: 9}")+pool("b", ""), 2, map[string]int32{"a": 9, "b": 0}),
		Entry("from Karpenter 1.0's annotation", pool(`a, annotations: {`+convert.KubeletConversionAnnotation+`: '{"maxPods":7}'}`, ""), 1, map[string]int32{"a": 7}),
		Entry("through aliases and merges", "kind: List\nitems:\n- &a "+strings.TrimSuffix(pool("a", "kubelet: {maxPods: 9}"), "---\n")+"- {<<: *a, metadata: {name: b}}\n---\n",
			1, map[string]int32{"a": 9, "b": 9}),
	)

	It("keeps a claim's kubelet settings in an annotation", func() {
		text := converted(`{apiVersion: karpenter.sh/v1beta1, kind: NodeClaim, metadata: {name: a}, spec: {nodeClassRef: {name: c}, kubelet: {maxPods: 9}}}`)
		claim := read(text).Cluster.NodeClaims[0]
		Expect(claim.Annotations).To(HaveKeyWithValue(convert.KubeletConversionAnnotation, `{"maxPods":9}`))
		Expect(claim.Spec.NodeClassRef.Group).To(Equal(awsv1.Group))
		Expect(claim.Spec.ExpireAfter).To(BeEquivalentTo("Never"))
	})

	It("warns of what it passes through that v1 will not honour", func() {
		_, warnings, err := run(file("v1beta1.yaml") + "---\n{apiVersion: karpenter.sh/v1alpha5, kind: Provisioner, metadata: {name: p}}")
		Expect(err).NotTo(HaveOccurred())
		Expect(warnings).To(ConsistOf(
			ContainSubstring("document 4: is passed through, but names karpenter.sh/do-not-evict"),
			ContainSubstring(`Provisioner "p": is passed through`),
			ContainSubstring(`NodePool "dense": now refers to "default-dense"`),
		))
	})

	DescribeTable("refuses to lose or guess", func(input, message string) {
		_, _, err := run(input)
		Expect(err).To(MatchError(And(ContainSubstring("standard input:1: document 1"), ContainSubstring(message))))
	},
		Entry(nil, pool("a", "kubelet: {maxPods: 9}"), `EC2NodeClass "c", which is not in the input`),
		Entry(nil, class("amiFamily: Ubuntu"), "add spec.amiSelectorTerms"),
		Entry(nil, pool("a", "kubelet: 5"), "must be a mapping"),
		Entry(nil, "apiVersion: karpenter.sh/v1beta1\nkind: NodePool\nspec: 1", "nodeClassRef.name is missing"),
		Entry(nil, "apiVersion: karpenter.sh/v1beta1\nmetadata: {{ .Values.a }}", "render it first"),
		Entry(nil, "apiVersion: karpenter.sh/v1beta1\na: &a [*a]", "contains itself"),
	)
})

func FuzzFiles(f *testing.F) {
	f.Add(file("v1beta1.yaml"))
	f.Add(pool("a", "kubelet: {maxPods: 9}") + pool("b", "<<: {kubelet: {}}") + class("amiFamily: AL2"))
	f.Fuzz(func(t *testing.T, input string) {
		once, _, err := run(input)
		if err != nil {
			return
		}
		if _, _, err := run(once); err != nil {
			t.Fatalf("the output does not convert: %v\n%s", err, once)
		}
	})
}
