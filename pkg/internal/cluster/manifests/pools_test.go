package manifests_test

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/classes"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/convert"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
	"github.com/stowage-sh/stowage/pkg/internal/model"
)

const classRef = "nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: main}, "

var mainClass = object("karpenter.k8s.aws/v1", "EC2NodeClass", "main", "spec: {amiSelectorTerms: [{alias: bottlerocket@latest}]}")

func pool(metadata, spec, nodeSpec string) string {
	return object("karpenter.sh/v1", "NodePool", metadata, "spec: {template: {spec: {"+nodeSpec+"}}, "+spec+"}")
}

func oldPool(name, spec, nodeSpec string) string {
	return object("karpenter.sh/v1beta1", "NodePool", name, "spec: {template: {metadata: {labels: {a: b}}, spec: {nodeClassRef: {name: main}, "+nodeSpec+"}}, "+spec+"}")
}

func oldClass(spec string) string {
	return object("karpenter.k8s.aws/v1beta1", "EC2NodeClass", "main", "spec: {"+spec+"}")
}

var _ = Describe("pools", func() {
	It("get the CRD's defaults, and are usable whatever their status", func() {
		input := read(withStatus(pool("a", "", classRef), "conditions: [{type: Ready, status: 'False'}]"), mainClass)
		spec := input.Cluster.NodePools[0].Spec
		Expect(spec.Template.Spec.ExpireAfter).To(BeEquivalentTo("720h"))
		Expect(spec.Disruption).To(Equal(karpv1.Disruption{
			ConsolidateAfter: "0s", ConsolidationPolicy: "WhenEmptyOrUnderutilized", Budgets: []karpv1.Budget{{Nodes: "10%"}},
		}))
		Expect(input.Cluster.UnusablePools).To(BeEmpty())
		Expect(input.Warnings).To(BeEmpty())
	})

	It("get an AL2023 class if theirs is missing", func() {
		input := read(pool("a", "", classRef))
		Expect(input.Classes).To(ConsistOf(WithTransform(nodeclass.Family, Equal(awsv1.AMIFamilyAL2023))))
		Expect(input.Warnings).To(ConsistOf(ContainSubstring(`NodePool "a": EC2NodeClass "main" is not in the input`)))
	})

	DescribeTable("launch nothing, and leave the others usable",
		func(bad, warning string) {
			input := read(bad, pool("good", "", classRef), mainClass)
			Expect(lo.Keys(input.Cluster.UnusablePools)).To(ConsistOf("bad"))
			Expect(namesIn(input.Classes)).To(ConsistOf("main"))
			Expect(input.Warnings).To(ConsistOf(ContainSubstring(warning)))
		},
		Entry("with a restricted label", pool("bad", "", classRef+"requirements: [{key: kubernetes.io/hostname, operator: Exists}]"),
			`document 1: NodePool "bad": is invalid and launches nothing: spec.template.spec.requirements[0].key`),
		Entry("without a class", pool("bad", "", ""), `spec.template.spec.nodeClassRef.name is "", but should be at least 1 chars long`),
		Entry("with another provider's class", pool("bad", "", "nodeClassRef: {group: eks.amazonaws.com, kind: NodeClass, name: a}"), "NodeClass of eks.amazonaws.com"),
		Entry("with a weight out of range", pool("bad", "weight: 101", classRef), "spec.weight is 101, but should be less than or equal to 100"),
		Entry("with a weight and replicas", pool("bad", "weight: 1, replicas: 1", classRef), "spec.weight cannot be set together with spec.replicas"),
		Entry("with a schedule but no duration", pool("bad", "disruption: {budgets: [{schedule: '@daily'}]}", classRef), "needs both schedule and duration"),
		Entry("with a budget for no known reason", pool("bad", "disruption: {budgets: [{reasons: [Drift]}]}", classRef),
			`spec.disruption.budgets[0].reasons[0] is "Drift", but should be one of [Underutilized Empty Drifted]`),
		Entry("with a grace period in days", pool("bad", "", classRef+"terminationGracePeriod: 2d"), `terminationGracePeriod is "2d", but should match '^([0-9]+[smh])+$'`),
		Entry("with a duration in days", pool("bad", "", classRef+"expireAfter: 30d"), `expireAfter is "30d"`),
		Entry("with a policy of v1beta1", pool("bad", "disruption: {consolidationPolicy: WhenUnderutilized}", classRef), "should be one of [WhenEmpty "),
		Entry("with bad kubelet settings", oldPool("bad", "", "kubelet: {kubeReserved: {cpu: lots}}"), "kubeReserved"),
		Entry("with an invalid class", pool("bad", "", "nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: odd}")+"\n---\n"+
			object("karpenter.k8s.aws/v1", "EC2NodeClass", "odd", "spec: {amiFamily: Plan9}"), `EC2NodeClass "odd": is invalid, so NodePool "bad" launches nothing`),
	)
})

var _ = Describe("v1beta1", func() {
	It("converts a pool", func() {
		const node = "requirements: [{key: a, operator: Exists}], taints: [{key: t, effect: NoSchedule}], startupTaints: [{key: s, effect: NoSchedule}]"
		old := read(oldPool("a", "weight: 5, limits: {cpu: 9}, disruption: {consolidationPolicy: WhenUnderutilized, expireAfter: Never, budgets: [{nodes: '2'}]}", node), mainClass)
		want := read(pool("a", "weight: 5, limits: {cpu: 9}, disruption: {budgets: [{nodes: '2'}]}", classRef+node+", expireAfter: Never")).Cluster.NodePools[0]
		want.Spec.Template.Labels = map[string]string{"a": "b"}
		Expect(old.Cluster.NodePools[0].Spec).To(Equal(want.Spec))
		Expect(old.Warnings).To(BeEmpty())
	})

	It("converts a claim", func() {
		claims := read(object("karpenter.sh/v1beta1", "NodeClaim", "a",
			"spec: {nodeClassRef: {apiVersion: karpenter.k8s.aws/v1beta1, name: main}}, status: {providerID: p}")).Cluster.NodeClaims
		Expect(claims[0].Spec.NodeClassRef).To(Equal(karpv1.NodeClassReference{Group: "karpenter.k8s.aws", Kind: "EC2NodeClass", Name: "main"}))
		Expect(claims[0].Status.ProviderID).To(Equal("p"))
	})

	It("gives a class without image terms its family's alias", func() {
		spec := classes.EC2(read(oldPool("a", "", ""), oldClass("amiFamily: Windows2022")).Classes[0]).Spec
		Expect(spec.AMISelectorTerms).To(Equal([]awsv1.AMISelectorTerm{{Alias: "windows2022@latest"}}))
		Expect(spec.MetadataOptions.HTTPPutResponseHopLimit).To(HaveValue(BeEquivalentTo(2)))
	})

	It("turns Ubuntu into AL2 with Ubuntu's disk", func() {
		spec := classes.EC2(read(oldPool("a", "", ""), oldClass("amiFamily: Ubuntu, amiSelectorTerms: [{id: ami-1}]")).Classes[0]).Spec
		Expect(spec.AMIFamily).To(Equal(awsv1.AMIFamilyAL2))
		Expect(spec.BlockDeviceMappings).To(ConsistOf(HaveField("DeviceName", "/dev/sda1")))
	})

	It("launches nothing from Ubuntu without image terms, and plans the other pools", func() {
		input := read(oldPool("a", "", ""), oldClass("amiFamily: Ubuntu"), strings.Replace(oldPool("b", "", ""), "main", "other", 1))
		Expect(input.Cluster.UnusablePools).To(Equal(map[string]string{"a": `refers to EC2NodeClass "main", which is invalid`}))
		Expect(input.Warnings).To(ContainElement(`standard input:3: document 2: EC2NodeClass "main": is invalid, so NodePool "a" launches nothing: ` +
			`v1 has no image of its own for the amiFamily "Ubuntu"; add spec.amiSelectorTerms that select yours`))
	})

	It("keeps a pool's kubelet settings when its class is missing, or given twice", func() {
		for warning, given := range map[string][]string{`EC2NodeClass "main" is not in the input`: nil, "counts once": {mainClass, mainClass}} {
			input := read(append(given, oldPool("a", "", "kubelet: {maxPods: 8}"))...)
			Expect(input.Classes).To(ConsistOf(HaveField("Spec.Kubelet.MaxPods", HaveValue(BeEquivalentTo(8)))))
			Expect(input.Warnings).To(ConsistOf(ContainSubstring(warning)))
		}
	})

	It("leaves kubelet settings in a v1 pool as an unknown field", func() {
		input := read(pool("a", "", classRef+"kubelet: {maxPods: 8}"), mainClass)
		Expect(input.Classes).To(ConsistOf(HaveField("Spec.Kubelet", BeNil())))
		Expect(input.Warnings).To(ConsistOf(ContainSubstring(`the unknown field "spec.template.spec.kubelet" is ignored`)))
	})

	It("gives the copy of a class its status", func() {
		input := read(oldPool("a", "", ""), oldPool("b", "", "kubelet: {maxPods: 8}"), withStatus(mainClass, "subnets: [{id: s, zone: z}]"))
		Expect(input.Classes).To(And(HaveLen(2), HaveEach(HaveField("Status.Subnets", HaveLen(1)))))
	})

	It("keeps JSON's escapes and types, and reports a repeated field", func() {
		input := read(`{"apiVersion": "karpenter.sh\/v1beta1", "kind": "NodePool", "metadata": {"name": "no", "annotations": {"<<": "\ud83d\ude00", "n": "1"}},
			"spec": {"weight": 1, "weight": 2, "limits": null, "template": {"spec": {"nodeClassRef": {"name": "main"}}}}}`, mainClass)
		Expect(input.Cluster.NodePools).To(ConsistOf(And(HaveField("Name", "no"), HaveField("Annotations", map[string]string{"<<": "😀", "n": "1"}))))
		Expect(input.Warnings).To(ConsistOf(ContainSubstring(`"spec.weight" appears twice`)))
	})

	DescribeTable("moves kubelet settings to a class",
		func(pools []string, count int, maxPods ...int32) {
			input := read(append(pools, mainClass)...)
			Expect(input.Classes).To(HaveLen(count))
			byName := lo.KeyBy(input.Classes, model.NodeClass.GetName)
			Expect(lo.Map(input.Cluster.NodePools, func(p *karpv1.NodePool, _ int) int32 {
				return lo.FromPtr(lo.FromPtr(classes.EC2(byName[p.Spec.Template.Spec.NodeClassRef.Name]).Spec.Kubelet).MaxPods)
			})).To(Equal(maxPods))
		},
		Entry("that equal pools share", []string{oldPool("a", "", "kubelet: {maxPods: 8}"), oldPool("b", "", "kubelet: {maxPods: 8}")}, 1, int32(8), int32(8)),
		Entry("that is split if pools differ", []string{oldPool("a", "", "kubelet: {maxPods: 8}"), oldPool("b", "", ""), oldPool("c", "", "kubelet: {maxPods: 9}")},
			3, int32(8), int32(0), int32(9)),
		Entry("from the annotation of a converted pool", []string{pool("a, annotations: {"+convert.KubeletConversionAnnotation+`: '{"maxPods": 7}'}`, "", classRef)}, 1, int32(7)),
	)
})
