package cni_test

import (
	"strconv"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/cni"
	"github.com/stowage-sh/stowage/pkg/internal/planner/plantest"
	"github.com/stowage-sh/stowage/test/sandbox/fakeaws"
)

func TestCNI(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "cni")
}

func settings(env ...string) cni.Settings {
	return cni.Read([]*appsv1.DaemonSet{plantest.VPCCNI(env...)})
}

var _ = DescribeTable("the addresses of a node",
	func(instanceType string, pods, want int, env ...string) {
		Expect(settings(env...).Draw(cni.InterfacesOf(instanceType), pods)).To(Equal(want))
	},
	Entry("start at one interface", "m5.large", 0, 10),
	Entry("keep a whole interface warm", "m5.large", 1, 20),
	Entry("of a large type too", "p3dn.24xlarge", 3, 100),
	Entry("stop at the type's interfaces", "m5.large", 27, 30),
	Entry("stop at MAX_ENI", "m5.large", 12, 20, "MAX_ENI", "2"),
	Entry("may keep none warm", "m5.large", 9, 10, "WARM_ENI_TARGET", "0"),
	Entry("follow a warm IP target, with one for each interface", "m5.large", 8, 12, "WARM_IP_TARGET", "2"),
	Entry("reach the minimum", "m5.large", 1, 14, "WARM_IP_TARGET", "2", "MINIMUM_IP_TARGET", "12"),
	Entry("keep a prefix warm", "m5.large", 17, 49, "ENABLE_PREFIX_DELEGATION", "true"),
	Entry("round an IP target up to prefixes", "m5.large", 12, 33, "ENABLE_PREFIX_DELEGATION", "true", "WARM_IP_TARGET", "5"),
	Entry("have no prefixes on Xen", "m4.large", 1, 20, "ENABLE_PREFIX_DELEGATION", "true"),
	Entry("are one with custom networking", "m5.large", 9, 1, "AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG", "true"),
	Entry("are one with IPv6", "m5.large", 9, 1, "ENABLE_IPv6", "true", "ENABLE_PREFIX_DELEGATION", "true"),
	Entry("ignore malformed settings", "m5.large", 1, 20, "WARM_ENI_TARGET", "-1", "WARM_IP_TARGET", "99999999999", "ENABLE_IPv6", "maybe"),
	Entry("are one for each pod on a type that is not known", "z9.large", 7, 8),
)

var _ = DescribeTable("the estimate equals what the simulated plugin draws, pod by pod",
	func(simulated fakeaws.CNI, env ...string) {
		for _, instanceType := range []string{"t3.medium", "m4.large", "m5.4xlarge"} {
			cloud := lo.Must(fakeaws.New(fakeaws.Options{}))
			subnet, size := cloud.Subnets()[0].ID, cloud.Subnets()[0].Addresses
			cloud.RunCNI(subnet, simulated)
			instance := lo.Must(cloud.AddInstance(instanceType, fakeaws.Zones()[0], 0, nil))
			for pods := 1; pods <= 100 && cloud.AssignAddress(instance, strconv.Itoa(pods)); pods++ {
				Expect(settings(env...).Draw(cni.InterfacesOf(instanceType), pods)).To(Equal(size-cloud.FreeAddresses(subnet)), "%d pods on %s", pods, instanceType)
			}
			Expect(cloud.FreeAddresses(subnet)).To(BeNumerically("<", size-15))
		}
	},
	Entry("by default", fakeaws.CNI{WarmENIs: 1}),
	Entry("with IP targets", fakeaws.CNI{WarmIPs: 3, MinimumIPs: 10}, "WARM_IP_TARGET", "3", "MINIMUM_IP_TARGET", "10"),
	Entry("with prefixes", fakeaws.CNI{WarmENIs: 1, WarmPrefixes: 1}, "ENABLE_PREFIX_DELEGATION", "true"),
)
