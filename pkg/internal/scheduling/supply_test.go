package scheduling_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/pkg/internal/model"
	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
	. "github.com/stowage-sh/stowage/pkg/internal/planner/plantest"
	"github.com/stowage-sh/stowage/pkg/internal/scheduling/supply"
)

var _ = DescribeTable("why a pool has no offers",
	func(want supply.Fault, problem string, pool *karpv1.NodePool, others ...any) {
		cluster, large := Cluster(append(others, pool)...), *Type("m5.large")
		large.Choices = map[string][]string{awsv1.InstanceTenancyLabelKey: {"default", "dedicated"}}
		cluster.InstanceTypes = map[string][]*catalog.InstanceType{pool.Spec.Template.Spec.NodeClassRef.Name: {&large}}

		listed := supply.New(model.New(cluster), nil, supply.Options{}).NodePools[0]
		Expect(listed.Fault).To(Equal(want))
		Expect(listed.Problem).To(ContainSubstring(problem))
		Expect(listed.Offers).To(lo.Ternary(want == supply.NoFault, Not(BeEmpty()), BeEmpty()))
	},
	Entry("it has some", supply.NoFault, "", Pool("p")),
	Entry("it is static", supply.Unusable, "is static", Pool("p", func(pool *karpv1.NodePool) { pool.Spec.Replicas = new(int64(1)) })),
	Entry("a requirement contradicts a label", supply.Contradiction, "on team",
		Pool("p", Allowing("team", "a"), func(pool *karpv1.NodePool) { pool.Spec.Template.Labels = map[string]string{"team": "b"} })),
	Entry("no type is in its zone", supply.NoTypeLeft, Zone+"=nowhere", Pool("p", Allowing(Zone, "nowhere"))),
	Entry("no type meets a requirement that follows one on a choice", supply.NoTypeLeft, "instance-family=m55",
		Pool("p", Allowing(awsv1.InstanceTenancyLabelKey, "dedicated"), Allowing(awsv1.InstanceFamilyLabelKey, "m55"))),
	Entry("it has too few zones", supply.TooFewValues, "of the 9 values",
		Pool("p", Require(karpv1.Requirement{Key: Zone, Operator: corev1.NodeSelectorOpExists, MinValues: new(9)}))),
	Entry("a DaemonSet fits no type", supply.DaemonSetsDoNotFit, "enough cpu", Pool("p"), DaemonSet("agent", Size("64", "1Gi"))),
)
