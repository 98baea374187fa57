package validation_test

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
	"github.com/stowage-sh/stowage/pkg/internal/model/validation"
)

func poolWith(template string) *karpv1.NodePool {
	pool := &karpv1.NodePool{}
	pool.Name = "default"
	Expect(yaml.UnmarshalStrict([]byte(template), &pool.Spec.Template)).To(Succeed())
	return pool
}

var _ = DescribeTable("a valid pool",
	func(template string) { Expect(validation.NodePool(nodeclass.Cloud, poolWith(template))).To(Succeed()) },
	Entry("may be empty", `{}`),
	Entry("may use Kubernetes' domains", `metadata: {labels: {node-role.kubernetes.io/worker: ""}}`),
	Entry("may use a domain that only ends like Karpenter's", `metadata: {labels: {notkarpenter.sh/a: b}}`),
	Entry("may require well-known labels", `spec: {requirements: [{key: karpenter.k8s.aws/instance-cpu, operator: Gt, values: ["2"]}]}`),
	Entry("may list an unknown capacity type beside a known one", `spec: {requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot, future]}]}`),
	Entry("may repeat a taint's key with another effect", `spec: {taints: [{key: a, effect: NoSchedule}], startupTaints: [{key: a, effect: NoExecute}]}`),
)

var _ = DescribeTable("an invalid pool's error names the field and the fix",
	func(template, field, fix string) {
		Expect(validation.NodePool(nodeclass.Cloud, poolWith(template))).To(MatchError(And(ContainSubstring(field+":"), ContainSubstring(fix))))
	},
	Entry("label key", `metadata: {labels: {"a b": c}}`, "spec.template.metadata.labels", "use a name"),
	Entry("label value", `metadata: {labels: {a: "b c"}}`, "labels[a]", "at most 63"),
	Entry("annotation key", `metadata: {annotations: {"a b": c}}`, "metadata.annotations", "use a name"),
	Entry("pool label", `metadata: {labels: {karpenter.sh/nodepool: a}}`, "labels", "remove it"),
	Entry("subdomain of Karpenter's", `metadata: {labels: {x.karpenter.sh/a: b}}`, "labels", "remove it"),
	Entry("class label", `spec: {requirements: [{key: karpenter.k8s.aws/ec2nodeclass, operator: Exists}]}`, "requirements[0].key", "remove it"),
	Entry("hostname", `spec: {requirements: [{key: kubernetes.io/hostname, operator: Exists}]}`, "requirements[0].key", "remove it"),
	Entry("taint in both lists", `spec: {taints: [{key: a, effect: NoSchedule}], startupTaints: [{key: a, value: b, effect: NoSchedule}]}`, "startupTaints[0]", "remove one"),
	Entry("taint effect", `spec: {taints: [{key: a, effect: Never}]}`, "taints[0].effect", "use NoSchedule"),
	Entry("the reservation's taint", `spec: {taints: [{key: stowage.sh/reserved, effect: NoSchedule}]}`, "taints[0].key", "another key"),
	Entry("capacity type", `spec: {requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [ondemand]}]}`, "requirements[0].values", "use on-demand or spot"),
	Entry("minValues above the known values", `spec: {requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot, x], minValues: 2}]}`, "minValues", "lower it"),
	Entry("minValues above the distinct values", `spec: {requirements: [{key: a, operator: In, values: [b, b], minValues: 2}]}`, "minValues", "lower it"),
	Entry("empty In", `spec: {requirements: [{key: a, operator: In}]}`, "values", "add one"),
	Entry("two bounds", `spec: {requirements: [{key: a, operator: Lte, values: ["1", "2"]}]}`, "values", "exactly one"),
	Entry("operator", `spec: {requirements: [{key: a, operator: Equals}]}`, "operator", "use In"),
)

var _ = It("reports every fault of a pool in one line", func() {
	pool := poolWith(`metadata: {labels: {a: "b c"}}`)
	pool.Name = strings.Repeat("a", 64)
	pool.Spec.Template.Spec.Taints = []corev1.Taint{{Key: "a"}}
	Expect(validation.NodePool(nodeclass.Cloud, pool)).To(MatchError(MatchRegexp(`^metadata.name: .*labels\[a\]: .*effect: .*$`)))
})
