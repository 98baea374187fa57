package lifecycle

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/yaml"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/apis/stowage"
	"github.com/stowage-sh/stowage/pkg/internal/cloud"
	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/nodeclass"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
	"github.com/stowage-sh/stowage/pkg/plan"
)

func claimWith(spec string) *karpv1.NodeClaim {
	claim := &karpv1.NodeClaim{}
	Expect(yaml.UnmarshalStrict([]byte(spec), &claim.Spec)).To(Succeed())
	return claim
}

func instanceType(name, cpu string, price float64) *catalog.InstanceType {
	return &catalog.InstanceType{
		Name: name, Labels: map[string]string{corev1.LabelInstanceTypeStable: name},
		Allocatable: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)},
		Offerings: []catalog.Offering{
			{Zone: "a", CapacityType: "on-demand", Price: price},
			{Zone: "b", CapacityType: "on-demand", Price: price},
			{Zone: "a", CapacityType: "spot", Price: price / 3},
			{Zone: "b", CapacityType: "spot", Price: price / 4, Unavailable: "no capacity"},
		},
	}
}

var _ = DescribeTable("the offerings of a claim that no plan made",
	func(spec string, want ...string) {
		claim := claimWith(spec)
		offerings := cheapestOfferings(nodeclass.Cloud, claim, ownLabels(nodeclass.Cloud, claim), []*catalog.InstanceType{instanceType("big", "8", 2), instanceType("small", "2", 1)})
		Expect(lo.Map(offerings, func(o plan.Offering, _ int) string { return o.InstanceType + " " + o.Zone + " " + o.CapacityType })).To(HaveExactElements(want))
	},
	Entry("are the cheapest available, of one capacity type", `{}`, "small a spot", "big a spot"),
	Entry("hold its requests", `resources: {requests: {cpu: 3}}`, "big a spot"),
	Entry("meet its requirements", `requirements: [{key: topology.kubernetes.io/zone, operator: In, values: [b]}]`, "small b on-demand", "big b on-demand"),
	Entry("do not depend on custom keys", `requirements: [{key: team, operator: In, values: [x]}]`, "small a spot", "big a spot"),
	Entry("never get a well-known label made up", `requirements: [{key: karpenter.k8s.aws/instance-gpu-count, operator: Exists}]`),
)

var _ = DescribeTable("a claim that no plan made, for a type with choices and reservations",
	func(key, value, want string) {
		kind := instanceType("small", "2", 1)
		kind.Choices = map[string][]string{awsv1.InstanceTenancyLabelKey: {"default", "dedicated"}}
		kind.Offerings = append(kind.Offerings,
			catalog.Offering{Zone: "a", CapacityType: "reserved", Price: 1e-7, Reservation: catalog.Reservation{ID: "cr-full"}},
			catalog.Offering{Zone: "b", CapacityType: "reserved", Price: 1e-7, Reservation: catalog.Reservation{ID: "cr-open", Available: 1}})
		claim := claimWith("requirements: [{key: " + key + ", operator: In, values: [" + value + "]}]")
		first := lo.FirstOrEmpty(cheapestOfferings(nodeclass.Cloud, claim, ownLabels(nodeclass.Cloud, claim), []*catalog.InstanceType{kind}))
		Expect(first.Zone + " " + first.CapacityType).To(Equal(want))
	},
	Entry("takes a reservation with room first", "team", "x", "b reserved"),
	Entry("may name it", awsv1.CapacityReservationIDLabelKey, "cr-open", "b reserved"),
	Entry("gets nothing from one that is full", awsv1.CapacityReservationIDLabelKey, "cr-full", " "),
	Entry("may ask for another tenancy", awsv1.InstanceTenancyLabelKey, "dedicated", "a spot"),
)

var _ = DescribeTable("the subnets of a launch",
	func(planned string, want map[string][]string) {
		claim := &karpv1.NodeClaim{}
		claim.Annotations = map[string]string{stowage.SubnetsAnnotation: planned}
		selected := []cloud.Subnet{{ID: "s1", Zone: "a"}, {ID: "s2", Zone: "a"}, {ID: "s3", Zone: "b"}}
		Expect(plannedSubnets(claim, selected)).To(Equal(want))
	},
	Entry("are those of the plan", "s2,s3", map[string][]string{"a": {"s2"}, "b": {"s3"}}),
	Entry("are any if the plan names none", "", map[string][]string(nil)),
	Entry("are none if the class has dropped them", "s4", map[string][]string{}),
)

var _ = DescribeTable("the label for a custom requirement",
	func(rules, want string) {
		Expect(ownLabels(nodeclass.Cloud, claimWith("requirements: "+rules))["k"]).To(Equal(want))
	},
	Entry("meets every rule", `[{key: k, operator: In, values: [a, b]}, {key: k, operator: NotIn, values: [a]}]`, "b"),
	Entry("meets a bound", `[{key: k, operator: Gt, values: ["4"]}]`, "5"),
	Entry("is absent if it may be", `[{key: k, operator: NotIn, values: [a]}]`, ""),
)
