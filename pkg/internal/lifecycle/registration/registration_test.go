package registration_test

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/yaml"

	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/lifecycle/registration"
)

func TestRegistration(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Registration")
}

func claimWith(spec string) *karpv1.NodeClaim {
	claim := &karpv1.NodeClaim{}
	Expect(yaml.UnmarshalStrict([]byte(spec), &claim.Spec)).To(Succeed())
	return claim
}

var _ = DescribeTable("what keeps a Ready node from being initialised",
	func(spec, taint, want string) {
		node := &corev1.Node{}
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		node.Status.Allocatable = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")}
		node.Spec.Taints = []corev1.Taint{{Key: taint, Effect: corev1.TaintEffectNoSchedule}}
		reason, cause := registration.Obstacle(claimWith(spec), node)
		Expect(reason).To(Equal(want))
		Expect([]bool{cause.Problem != "", cause.Fix != ""}).To(HaveEach(want != ""))
	},
	Entry("is not the reservation's taint", `resources: {requests: {cpu: 1}}`, "stowage.sh/reserved", ""),
	Entry("is not a cordon", `{}`, corev1.TaintNodeUnschedulable, ""),
	Entry("is a startup taint", `startupTaints: [{key: cni, effect: NoSchedule}]`, "cni", "StartupTaintsExist"),
	Entry("is a readiness taint", `{}`, "readiness.k8s.io/network", "KnownEphemeralTaintsExist"),
	Entry("is a device that is not offered yet", `resources: {requests: {nvidia.com/gpu: 1}}`, "data", "ResourceNotRegistered"),
)
