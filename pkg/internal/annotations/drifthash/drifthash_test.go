package drifthash_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/annotations/drifthash"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/classes"
)

func ofPool(spec string) drifthash.Stamp {
	var pool karpv1.NodePool
	Expect(yaml.UnmarshalStrict([]byte(spec), &pool.Spec.Template.Spec)).To(Succeed())
	return drifthash.OfPool(&pool)
}

func ofClass(spec string) drifthash.Stamp {
	var class awsv1.EC2NodeClass
	Expect(yaml.UnmarshalStrict([]byte(spec), &class.Spec)).To(Succeed())
	return classes.Kind{}.Stamp(&class)
}

var _ = DescribeTable("two specs hash alike",
	func(of func(string) drifthash.Stamp, a, b string, alike bool) {
		same := of(a) == of(b)
		Expect(same).To(Equal(alike))
	},
	Entry("whatever the requirements", ofPool, `{}`, `requirements: [{key: a, operator: Exists}]`, true),
	Entry("whatever the order of a list", ofPool, `taints: [{key: a}, {key: b}]`, `taints: [{key: b}, {key: a}]`, true),
	Entry("whether a list is empty or absent", ofPool, `{}`, `taints: []`, true),
	Entry("however a duration is written", ofPool, `expireAfter: 1h`, `expireAfter: 60m0s`, true),
	Entry("but not if a taint changes lists", ofPool, `taints: [{key: a}]`, `startupTaints: [{key: a}]`, false),
	Entry("whatever the image's version", ofClass, `amiSelectorTerms: [{alias: al2023@latest}]`, `{amiFamily: AL2023, amiSelectorTerms: [{id: ami-1}]}`, true),
	Entry("but not its family", ofClass, `amiSelectorTerms: [{alias: al2023@latest}]`, `amiSelectorTerms: [{alias: al2@latest}]`, false),
	Entry("nor if false replaces unset", ofClass, `{}`, `associatePublicIPAddress: false`, false),
)

var _ = DescribeTable("adopting Karpenter's claim",
	func(version, hash string, drifted bool) {
		stamped := func(version, hash string) *metav1.ObjectMeta {
			return &metav1.ObjectMeta{Annotations: map[string]string{karpv1.NodePoolHashVersionAnnotationKey: version, karpv1.NodePoolHashAnnotationKey: hash}}
		}
		stamp, pool, claim := ofPool(`{}`), stamped("v3", "1"), stamped(version, hash)
		Expect(stamp.Foreign(claim)).To(BeTrue())
		adopted := func() bool { return drifthash.Adopted(&karpv1.NodeClaim{ObjectMeta: *claim}) }
		Expect(adopted()).To(Equal(version != "stowage-v0"))
		stamp.Adopt(claim, pool)
		Expect(adopted()).To(Equal(version != "stowage-v0"))
		stamp.Apply(pool)
		Expect(stamp.Foreign(claim)).To(BeFalse())
		differs := claim.Annotations[karpv1.NodePoolHashAnnotationKey] != pool.Annotations[karpv1.NodePoolHashAnnotationKey]
		Expect(differs).To(Equal(drifted))
	},
	Entry("drifts none that was current", "v3", "1", false),
	Entry("keeps one drifted", "v3", "2", true),
	Entry("does not compare across versions", "v2", "2", false),
	Entry("is not what happens to the claim of another release", "stowage-v0", "2", false),
)
